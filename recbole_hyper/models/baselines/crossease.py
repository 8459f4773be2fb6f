from dataclasses import replace

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy import sparse
from torch import Tensor

from recbole_hyper.errors import UserError
from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.ridge import inverse_gram_columns
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.memory import require_memory
from recbole_hyper.models.base import cached_in_eval
from recbole_hyper.models.baselines.solved import CrossModel, Solution
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range

_ILL_CONDITIONED = "CrossEASE cannot be solved in float32 with so little regularisation. Raise it."
# What an iterative solve costs for each row and item, in operations of a dense one.
_ITERATIVE_COST = 600


class CrossEASESettings(Strict):
    regularisation: PositiveFloat = 10.0
    user_exponent: NonNegativeFloat = 0.3
    input_exponent: NonNegativeFloat = 0.2
    popularity_exponent: float = 0.0
    source_weight: NonNegativeFloat = 0.2
    recency: float = Field(default=0.0, ge=0, le=4)


class CrossEASE(CrossModel):
    """EASE (Steck, 2019) on degree-normalised rows, for a target and any number of sources.

    Each target item is regressed on all other items, source items among them. `regularisation` is in
    units of the mean squared length of a target item's column, so that it carries over between data sets.
    The solve is in float32, in the smaller of the user space and the item space, or by conjugate
    gradients where the rows are so sparse that this is faster.
    """

    Settings = CrossEASESettings
    search_space = {
        "regularisation": log_range(1.0, 100.0),
        "user_exponent": Range(low=0.0, high=0.6),
        "input_exponent": Range(low=0.0, high=0.5),
        "popularity_exponent": Range(low=-0.25, high=0.15),
        "source_weight": [0.0, 0.1, 0.2, 0.4],
    }

    def solve(self) -> Solution:
        settings, n_items, rows = self.settings, self.n_items, self.columns.strengths(self.data)
        rows = rows[rows[:, :n_items].getnnz(axis=1) > 0]
        input_scale = degree_scale(rows, 0, settings.input_exponent) * self.columns.column_weights
        users = sparse.diags(degree_scale(rows[:, :n_items], 1, settings.user_exponent))
        X = (users @ rows @ sparse.diags(input_scale)).tocsr().astype(np.float32)
        ridge = settings.regularisation * float(X[:, :n_items].power(2).sum()) / n_items
        size = min(X.shape)
        iterates = size**3 > _ITERATIVE_COST * X.nnz * n_items
        advice = "Filter rare items with item_inter_num_interval, or use CrossKNN."
        entries = X.shape[1] * n_items if iterates else size * (2 * size + n_items)
        require_memory(4 * entries, f"CrossEASE on {size:,} users or items", advice, self.device)

        # Off its diagonal, EASE's weights are C / (1 − diag C), where C = Xᵀ(XXᵀ + λ)⁻¹X = I − λ(XᵀX + λ)⁻¹.
        in_user_space = X.shape[0] < X.shape[1] and not iterates
        if not in_user_space:
            weights = self._inverse_columns(X, ridge, iterates)
            diagonal = weights.mul_(-ridge).diagonal().add_(1).clone()
        else:
            columns = SparseMatrix.from_scipy(X[:, :n_items].T, self.device)
            weights = (columns @ self._inverse_gram(X, ridge)).T
            own = columns.values * weights[columns.columns, columns.rows]
            diagonal = own.new_zeros(n_items).index_add_(0, columns.rows, own)
        popularity = self.as_tensor(rows.getnnz(axis=0)[:n_items])
        output_scale = popularity.clamp_min(1) ** (settings.input_exponent + settings.popularity_exponent)
        return {
            "input_scale": self.as_tensor(input_scale),
            "users": X if in_user_space else None,
            "weights": weights.mul_(output_scale / (1 - diagonal).clamp_min(1e-6)).contiguous(),
            "tie_break": popularity
            * 1e-20,  # a history that the model makes nothing of falls back on popularity
        }

    def scores(self, query: Query) -> Tensor:
        solution, inputs = self.solution, query.histories
        inputs = replace(inputs, values=inputs.values * solution["input_scale"][inputs.columns])
        if solution["users"] is None:
            return (inputs @ solution["weights"]).add_(solution["tie_break"])
        by_user = self._users() @ self.as_tensor(inputs.to_scipy().T.toarray())
        return (by_user.T @ solution["weights"]).add_(solution["tie_break"])

    @cached_in_eval
    def _users(self) -> SparseMatrix:
        return SparseMatrix.from_scipy(self.solution["users"], self.device)

    def _inverse_columns(self, X: sparse.csr_matrix, ridge: float, iterates: bool) -> Tensor:
        """The target items' columns of (XᵀX + λ)⁻¹."""
        if not iterates:
            return self._inverse_gram(X.T.tocsr(), ridge)[:, : self.n_items]
        columns = inverse_gram_columns(SparseMatrix.from_scipy(X, self.device), ridge, self.n_items)
        if columns is None:
            raise UserError(_ILL_CONDITIONED)
        return columns

    def _inverse_gram(self, vectors: sparse.csr_matrix, ridge: float) -> Tensor:
        count, transposed = vectors.shape[0], vectors.T.tocsr()
        gram, step = torch.empty(count, count, device=self.device), users_per_batch(count)
        for start in range(0, count, step):
            gram[start : start + step] = self.as_tensor(
                (vectors[start : start + step] @ transposed).toarray()
            )
        gram.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            raise UserError(_ILL_CONDITIONED)
        del gram
        return torch.cholesky_inverse(factor).T  # symmetric, and in this order its rows are contiguous
