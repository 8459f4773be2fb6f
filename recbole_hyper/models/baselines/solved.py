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
from recbole_hyper.models.base import Audience, Model, VectorModel
from recbole_hyper.models.histories import JoinedRows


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
    """`rows` holds the training rows, as in `JoinedRows`."""

    type = ModelType.TRADITIONAL
    trains_on_users = True
    serves = frozenset({Audience.HISTORY})

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.domains = JoinedRows(dataset, getattr(self.settings, "source_weight", 0))
        self.rows = self.domains.joined
        if hasattr(self.settings, "source_weight"):
            self.serves = self.domains.serves
        self.popularity = self.as_tensor(self.rows.getnnz(axis=0)[: self.n_items])

    def score_rows(self, rows: sparse.csr_matrix) -> Tensor:
        raise NotImplementedError

    def scores(self, users: Tensor) -> Tensor:
        self.ensure_solved()
        return self.score_rows(self.rows[users.cpu().numpy()])

    def history_scores(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        self.ensure_solved()
        return self.score_rows(
            self.domains.join(target.to_scipy(), None if source is None else source.to_scipy())
        )

    def as_tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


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
