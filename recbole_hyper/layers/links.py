"""Sparse links from each item to the few that most often come with it."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.scoring import Query

LINKS_PER_ITEM = 10

_SHRINKAGE = 5
_SHARPNESS = 1.5
_USER_EXPONENT = 0.1
# A longer history says little about any pair, and its pairs would cost the square of its length.
_LONGEST_HISTORY = 1000


class ItemLinks(nn.Module):
    """Scores the items that a history links to. It finds small cliques, which dense vectors blur.

    Each column of `rows` links to some of the first `n_items`. A history's further columns are not read.
    """

    neighbours: Tensor
    strengths: Tensor
    is_found: Tensor

    def __init__(self, rows: sparse.csr_matrix, n_items: int) -> None:
        super().__init__()
        self._rows, self._n_items = rows, n_items
        # Buffers, so that a loaded model need not search again.
        self.register_buffer("neighbours", torch.zeros(rows.shape[1], LINKS_PER_ITEM, dtype=torch.int64))
        self.register_buffer("strengths", torch.zeros(rows.shape[1], LINKS_PER_ITEM))
        self.register_buffer("is_found", torch.tensor(False))

    def train(self, mode: bool = True) -> "ItemLinks":
        self._find()
        return super().train(mode)

    def scores(self, query: Query) -> Tensor:
        self._find()
        histories = query.histories.between(0, len(self.neighbours))
        shares = histories.values / histories.row_norms()[histories.rows]
        votes = self.strengths[histories.columns] * shares[:, None]
        places = histories.rows[:, None] * self._n_items + self.neighbours[histories.columns]
        scores = votes.new_zeros(len(histories) * self._n_items).index_add_(
            0, places.flatten(), votes.flatten()
        )
        return scores.view(len(histories), -1)

    def _find(self) -> None:
        if self.is_found:
            return
        rows, n_items = self._rows, self._n_items
        shrunk = rows @ sparse.diags((rows.getnnz(axis=0) + _SHRINKAGE) ** -0.5)
        target = shrunk[:, :n_items]
        users = degree_scale(target, 1, _USER_EXPONENT) * (target.getnnz(axis=1) <= _LONGEST_HISTORY)
        cosines = strongest_votes(shrunk.T.tocsr(), (sparse.diags(users) @ target).tocsr(), LINKS_PER_ITEM)
        is_filled = torch.from_numpy(np.arange(LINKS_PER_ITEM) < np.diff(cosines.indptr)[:, None])
        for table, values in ((self.neighbours, cosines.indices), (self.strengths, cosines.data**_SHARPNESS)):
            table.masked_scatter_(is_filled.to(table.device), torch.from_numpy(values).to(table))
        self.is_found.fill_(True)


def strongest_votes(inputs: sparse.csr_matrix, outputs: sparse.csr_matrix, count: int) -> sparse.csr_matrix:
    """The `count` largest entries in each row of `inputs @ outputs`, without the diagonal."""
    size = users_per_batch(outputs.shape[1])
    blocks = []
    for start in range(0, inputs.shape[0], size):
        votes = inputs[start : start + size] @ outputs
        voters = np.repeat(np.arange(votes.shape[0]) + start, np.diff(votes.indptr))
        votes.data[votes.indices == voters] = 0
        for row in np.flatnonzero(np.diff(votes.indptr) > count):
            values = votes.data[votes.indptr[row] : votes.indptr[row + 1]]
            values[values.argpartition(-count)[:-count]] = 0
        votes.eliminate_zeros()
        blocks.append(votes.astype(np.float32))
    return sparse.vstack(blocks, "csr")
