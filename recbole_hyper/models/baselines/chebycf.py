from dataclasses import replace

import numpy as np
import torch
from numpy.polynomial import chebyshev
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Solution, cached_in_eval
from recbole_hyper.models.baselines.solved import HistoryModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range

_POWER_ITERATIONS = 12  # The spectrum of a sparse graph is flat, so the usual four are too few.


class ChebyCFSettings(Strict):
    order: PositiveInt = 8
    flatness: PositiveFloat = 1.5
    ideal_weight: NonNegativeFloat = 0.2
    ideal_rank: NonNegativeInt = 512
    degree_exponent: NonNegativeFloat = 0.4


class ChebyCF(HistoryModel):
    """ChebyCF (Kim et al., 2025): a history x, filtered on the graph to D^β [g(I − 2NᵀN) + αVVᵀ] D^−β x.

    N is the degree-normalised matrix, V its `ideal_rank` leading right singular vectors, and D the items'
    degrees. g is the Chebyshev interpolant of ½ − ½ sign(t)|t|^φ. φ is `flatness`, α is `ideal_weight`, and β
    is `degree_exponent`. The defaults are the paper's for Gowalla. V has at most a tenth of the full rank.
    """

    Settings = ChebyCFSettings
    search_space = {
        "flatness": log_range(1.0, 20.0),
        "ideal_weight": Range(low=0.0, high=0.6),
        "ideal_rank": [32, 128, 512],
        "degree_exponent": Range(low=0.0, high=0.6),
    }

    def solve(self) -> Solution:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        rows = self.data.target.matrix()
        users, items = (sparse.diags(degree_scale(rows, axis, 0.5)) for axis in (1, 0))
        normalised = (users @ rows @ items).tocsr().astype(np.float32)
        rank = min(self.settings.ideal_rank, min(rows.shape) // 10)
        vectors = np.zeros((1, self.n_items))
        if rank:
            vectors = randomized_svd(normalised, rank, n_iter=_POWER_ITERATIONS, random_state=self.seed)[2]
        return {
            "normalised": normalised,
            "vectors": self.as_tensor(vectors.T).contiguous(),
            "scale": self.as_tensor(degree_scale(rows, 0, self.settings.degree_exponent)),
        }

    def scores(self, query: Query) -> Tensor:
        vectors, scale = self.solution["vectors"], self.solution["scale"]
        histories, to_users = (
            replace(query.histories, values=scale[query.histories.columns]),
            self._normalised(),
        )
        signal = torch.zeros(self.n_items, len(query), device=self.device)
        signal[histories.columns, histories.rows] = histories.values

        def shifted(values: Tensor) -> Tensor:
            return (to_users.transposed @ (to_users @ values)).mul_(-2).add_(values)

        first, second, *others = chebyshev.Chebyshev.interpolate(
            self._plateau, self.settings.order
        ).coef.tolist()
        earlier, current = signal, shifted(signal)
        total = first * earlier + second * current
        for coefficient in others:
            earlier, current = current, shifted(current).mul_(2).sub_(earlier)
            total.add_(current, alpha=coefficient)
        ideal = inner_products(histories @ vectors, vectors)
        return ideal.mul_(self.settings.ideal_weight).add_(total.T).div_(scale)

    def _plateau(self, points: np.ndarray) -> np.ndarray:
        return 0.5 - 0.5 * np.sign(points) * np.abs(points) ** self.settings.flatness

    @cached_in_eval
    def _normalised(self) -> SparseMatrix:
        return SparseMatrix.from_scipy(self.solution["normalised"], self.device)
