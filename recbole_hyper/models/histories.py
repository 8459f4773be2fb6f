"""Users' histories as the input of a model that has no table of users."""

from typing import Any

import numpy as np
from recbole.data.interaction import Interaction
from scipy import sparse

from recbole_hyper.data.loaders import UserBatch
from recbole_hyper.data.order import places_in_time
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Audience, binary


class JoinedRows:
    """`joined` has a column for each target item and then, with a `source_weight`, for each source item."""

    def __init__(self, dataset: Any, source_weight: float) -> None:
        self.target, self.source = binary(dataset.inter_matrix()), getattr(dataset, "source_rows", None)
        self._source_items = np.empty(0, dtype=int)
        if self.source is not None:
            self.target.resize(self.source.shape[0], self.target.shape[1])
            if source_weight:
                self._source_items = np.flatnonzero(self.source.getnnz(axis=0))
        self.joined = self.join(self.target, self.source)
        self.column_weights = np.repeat([1.0, source_weight], [self.target.shape[1], len(self._source_items)])
        self.serves = frozenset(Audience if len(self._source_items) else {Audience.HISTORY})

    def join(self, target: sparse.csr_matrix, source: sparse.csr_matrix | None) -> sparse.csr_matrix:
        """Any users' rows in the columns of `joined`."""
        if not len(self._source_items):
            return target
        if source is None:
            return sparse.hstack(
                [target, sparse.csr_matrix((target.shape[0], len(self._source_items)))], "csr"
            )
        return sparse.hstack([target, source[:, self._source_items]], "csr")

    def weighted(self, joined: sparse.csr_matrix) -> sparse.csr_matrix:
        return joined @ sparse.diags(self.column_weights)


def ordered_rows(dataset: Any, recency: float, shape: tuple[int, int]) -> sparse.csr_matrix | None:
    """The target's rows with `recency_weights`, or None if they have no order or it is not wanted."""
    if not recency or getattr(dataset, "times", None) is None:
        return None
    rows = recency_weights(places_in_time(dataset.times), recency)
    rows.resize(shape)
    return rows


def histories_in(batch: Interaction, user_field: str, histories: SparseMatrix) -> SparseMatrix:
    """The histories of a batch's users, in the order of their numbers."""
    if isinstance(batch, UserBatch) and batch.histories is histories:
        return histories.take(batch[user_field].sort().values, batch.n_entries)
    return histories[batch[user_field].unique()]  # a stock loader's batches are rows, in which users repeat


def recency_weights(places: sparse.csr_matrix, exponent: float) -> sparse.csr_matrix:
    """Weigh each user's kth latest item by k^−exponent, and keep their mean weight at 1."""
    counts, users = np.diff(places.indptr), places.tocoo().row
    weights = (counts[users] + 1.0 - places.data) ** -exponent
    weights *= counts[users] / np.bincount(users, weights)[users]
    return sparse.csr_matrix((weights, places.indices, places.indptr), shape=places.shape)
