from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from recbole_hyper.models.baselines.solved import FactorModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import log_range


class IALSSettings(Strict):
    embedding_size: PositiveInt = 64
    regularisation: PositiveFloat = 20.0
    confidence: PositiveFloat = 5.0
    iterations: PositiveInt = 15


class iALS(FactorModel):
    """Weighted matrix factorisation by alternating least squares (Hu et al., 2008), from `implicit`."""

    Settings = IALSSettings
    search_space = {
        "embedding_size": [32, 64, 128],
        "regularisation": log_range(1.0, 200.0),
        "confidence": log_range(1.0, 30.0),
    }

    def factorise(self, rows: sparse.csr_matrix) -> np.ndarray:
        with self._solver() as solver:
            solver.fit(rows, show_progress=False)
        return solver.item_factors

    def fit_users(self, rows: sparse.csr_matrix, item_factors: np.ndarray) -> np.ndarray:
        with self._solver() as solver:
            solver.item_factors = item_factors
            return solver.recalculate_user(np.arange(rows.shape[0]), rows)

    @contextmanager
    def _solver(self) -> Iterator[Any]:
        from implicit.cpu.als import AlternatingLeastSquares
        from threadpoolctl import threadpool_limits

        settings = self.settings
        with threadpool_limits(1, "blas"):  # `implicit` runs threads of its own
            yield AlternatingLeastSquares(
                self.rank,
                settings.regularisation,
                settings.confidence,
                iterations=settings.iterations,
                random_state=self.seed,
            )
