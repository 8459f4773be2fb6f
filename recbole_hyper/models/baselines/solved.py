"""The bases of models that are solved at once, and that score a user from their history."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import ModelType
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Audience, Model, VectorModel, binary


class Solved(Model):
    """`solve` runs on first use. A model whose solution is a buffer skips that when it is loaded."""

    solves_at_once = True
    keeps_solution = False
    training_defaults = {"train_batch_size": 2**30}

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.seed = config["seed"]
        self.unused = nn.Parameter(torch.zeros(1))  # RecBole's trainers need something to optimise
        self.register_buffer("is_solved", torch.tensor(False), persistent=self.keeps_solution)

    def solve(self) -> None:
        raise NotImplementedError

    def ensure_solved(self) -> None:
        if not self.is_solved:
            with torch.no_grad():
                self.solve()
            self.is_solved.fill_(True)

    def loss(self, interaction: Interaction) -> Tensor:
        self.ensure_solved()
        return 0 * self.unused.sum()


class HistoryModel(Solved, GeneralRecommender):
    """`rows` has a column for each target item and then, with a `source_weight`, for each source item."""

    type = ModelType.TRADITIONAL
    trains_on_users = True
    serves = frozenset({Audience.HISTORY})

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.rows = binary(dataset.inter_matrix())
        source = getattr(dataset, "source_rows", None)
        self._source_items = None
        if source is not None:
            self.rows.resize(source.shape[0], self.n_items)
            if getattr(self.settings, "source_weight", 0):
                self._source_items = np.flatnonzero(source.getnnz(axis=0))
                self.rows = self._joined(self.rows, source)
        if hasattr(self.settings, "source_weight") and self._source_items is None:
            self.serves = frozenset({Audience.HISTORY})
        self.popularity = self.as_tensor(self.rows.getnnz(axis=0)[: self.n_items])

    def score_rows(self, rows: sparse.csr_matrix) -> Tensor:
        raise NotImplementedError

    def scores(self, users: Tensor) -> Tensor:
        self.ensure_solved()
        return self.score_rows(self.rows[users.cpu().numpy()])

    def history_scores(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        self.ensure_solved()
        return self.score_rows(self._joined(target.to_scipy(), None if source is None else source.to_scipy()))

    def column_weights(self) -> np.ndarray:
        """1 for each target item, and `source_weight` for each source item."""
        return np.where(np.arange(self.rows.shape[1]) < self.n_items, 1.0, self.settings.source_weight)

    def as_tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def _joined(self, target: sparse.csr_matrix, source: sparse.csr_matrix | None) -> sparse.csr_matrix:
        if self._source_items is None:
            return target
        if source is None:
            return sparse.hstack(
                [target, sparse.csr_matrix((target.shape[0], len(self._source_items)))], "csr"
            )
        return sparse.hstack([target, source[:, self._source_items]], "csr")


class FactorModel(VectorModel, HistoryModel):
    """A library finds the item factors. Every user, known or new, is then fitted to them."""

    keeps_solution = True

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.rank = min(self.settings.embedding_size, self.n_users, self.n_items)
        self.register_buffer("item_factors", torch.zeros(self.n_items, self.rank))

    def factorise(self, rows: sparse.csr_matrix) -> np.ndarray:
        """The item factors."""
        raise NotImplementedError

    def fit_users(self, rows: sparse.csr_matrix, item_factors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def solve(self) -> None:
        self.item_factors.copy_(
            self.as_tensor(np.ascontiguousarray(self.factorise(self.rows[: self.n_users])))
        )

    def user_vectors(self, users: Tensor) -> Tensor:
        return self._vectors(self.rows[users.cpu().numpy()])

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        return self._vectors(target.to_scipy())

    def item_vectors(self) -> Tensor:
        self.ensure_solved()
        return self.item_factors

    def _vectors(self, rows: sparse.csr_matrix) -> Tensor:
        return self.as_tensor(self.fit_users(rows, self.item_vectors().cpu().numpy()))
