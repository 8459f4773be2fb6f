"""Sparse links from each item to the few that most often come with it."""

from concurrent.futures import ThreadPoolExecutor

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
        links = item_links(self._rows, self._n_items)
        is_filled = torch.from_numpy(np.arange(LINKS_PER_ITEM) < np.diff(links.indptr)[:, None])
        for table, values in ((self.neighbours, links.indices), (self.strengths, links.data)):
            table.masked_scatter_(is_filled.to(table.device), torch.from_numpy(values).to(table))
        self.is_found.fill_(True)


def item_links(rows: sparse.csr_matrix, n_items: int) -> sparse.csr_matrix:
    return cosines(rows, n_items, LINKS_PER_ITEM, _SHRINKAGE, _USER_EXPONENT).power(_SHARPNESS)


def cosines(
    rows: sparse.csr_matrix, n_items: int, count: int, shrinkage: float, user_exponent: float
) -> sparse.csr_matrix:
    """Each column's `count` largest shrunk cosines to the first `n_items` columns."""
    shrunk = rows @ sparse.diags((rows.getnnz(axis=0) + shrinkage) ** -0.5)
    target = shrunk[:, :n_items]
    users = degree_scale(target, 1, user_exponent) * (target.getnnz(axis=1) <= _LONGEST_HISTORY)
    return strongest_votes(shrunk.T.tocsr(), (sparse.diags(users) @ target).tocsr(), count)


def successions(users: np.ndarray, columns: np.ndarray, width: int, reach: int) -> sparse.csr_matrix:
    """How often each column is followed by each other, shrunk as a cosine. One that comes k later counts 1/k.

    The entries run user by user, and from early to late.
    """
    counts = sparse.csr_matrix((width, width), dtype=np.float32)
    for lag in range(1, reach + 1):
        earlier = np.flatnonzero(users[lag:] == users[:-lag])
        entries = np.full(len(earlier), 1 / lag, np.float32), (columns[earlier], columns[earlier + lag])
        counts += sparse.csr_matrix(entries, counts.shape)
    scale = sparse.diags((np.bincount(columns, minlength=width) + np.float32(_SHRINKAGE)) ** -0.5)
    return (scale @ counts @ scale).tocsr()


def strongest_votes(inputs: sparse.csr_matrix, outputs: sparse.csr_matrix, count: int) -> sparse.csr_matrix:
    """The `count` largest entries in each row of `inputs @ outputs`, without the diagonal."""
    size = users_per_batch(outputs.shape[1])

    def block(start: int) -> sparse.csr_matrix:
        votes = inputs[start : start + size] @ outputs
        voters = np.repeat(np.arange(votes.shape[0]) + start, np.diff(votes.indptr))
        votes.data[votes.indices == voters] = 0
        return strongest_entries(votes, count)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return sparse.vstack(list(pool.map(block, range(0, inputs.shape[0], size))), "csr")


def strongest_entries(matrix: sparse.csr_matrix, count: int) -> sparse.csr_matrix:
    """The `count` largest in each row. It overwrites `matrix`."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[values.argpartition(-count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix.astype(np.float32)
