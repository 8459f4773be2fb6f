"""Sparse links from each item to the few that most often come with it."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.sparse import SparseMatrix

LINKS_PER_ITEM = 10
SLOTS = 1024

_SHRINKAGE = 5
_SHARPNESS = 1.5
_USER_EXPONENT = 0.1
# A longer history says little about any pair, and its pairs would cost the square of its length.
_LONGEST_HISTORY = 1000


class ItemLinks(nn.Module):
    """A bonus for the items that a history links to. It finds small cliques, which dense vectors blur.

    The first `n_items` columns of `rows` can be linked to. Each of those items reads its bonus from one of
    `SLOTS` slots, so that the bonus is an inner product too. The most popular share no slot with each other.
    """

    neighbours: Tensor
    strengths: Tensor
    slot_of: Tensor
    is_found: Tensor

    def __init__(self, rows: sparse.csr_matrix, n_items: int, weight: float) -> None:
        super().__init__()
        self._rows, self._weight, self.n_slots = rows, weight, min(SLOTS, n_items)
        by_popularity = np.argsort(-rows.getnnz(axis=0)[:n_items], kind="stable")
        self.register_buffer("slot_of", torch.from_numpy(by_popularity.argsort() % self.n_slots))
        # Buffers, so that a loaded model need not search again.
        self.register_buffer("neighbours", torch.zeros(rows.shape[1], LINKS_PER_ITEM, dtype=torch.int64))
        self.register_buffer("strengths", torch.zeros(rows.shape[1], LINKS_PER_ITEM))
        self.register_buffer("is_found", torch.tensor(False))

    def train(self, mode: bool = True) -> "ItemLinks":
        self._find()
        return super().train(mode)

    def queries(self, histories: SparseMatrix) -> Tensor:
        """Each history's bonus in each slot."""
        self._find()
        rows, linked = histories.rows[:, None], self.neighbours[histories.columns]
        shares = histories.values * self._weight / histories.row_norms()[histories.rows]
        votes = self.strengths[histories.columns] * shares[:, None] * ~histories.contains(rows, linked)
        places = (rows * self.n_slots + self.slot_of[linked]).flatten()
        slots = votes.new_zeros(len(histories) * self.n_slots).index_add_(0, places, votes.flatten())
        return slots.view(-1, self.n_slots)

    def keys(self) -> Tensor:
        return self.strengths.new_zeros(len(self.slot_of), self.n_slots).scatter_(1, self.slot_of[:, None], 1)

    def forward(self, histories: SparseMatrix) -> Tensor:
        """`queries(histories) @ keys().T`, without the product."""
        return self.queries(histories).gather(1, self.slot_of.expand(len(histories), -1))

    def _find(self) -> None:
        if self.is_found:
            return
        rows, n_items = self._rows, len(self.slot_of)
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
