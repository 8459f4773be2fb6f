import warnings

import numpy as np
from pydantic import PositiveInt
from scipy import sparse

from recbole_hyper.models.baselines.solved import FactorModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import log_range


class NMFSettings(Strict):
    embedding_size: PositiveInt = 32
    iterations: PositiveInt = 100


class NMF(FactorModel):
    """Non-negative matrix factorisation under the squared error, from scikit-learn."""

    Settings = NMFSettings
    search_space = {"embedding_size": log_range(4, 128)}

    def factorise(self, rows: sparse.csr_matrix) -> np.ndarray:
        return self._solve(rows, init="nndsvda", random_state=self.seed)[1].T

    def fit_users(self, rows: sparse.csr_matrix, item_factors: np.ndarray) -> np.ndarray:
        return self._solve(rows, H=np.ascontiguousarray(item_factors.T), update_H=False)[0]

    def _solve(self, rows: sparse.csr_matrix, **options: object) -> tuple[np.ndarray, ...]:
        from sklearn.decomposition import non_negative_factorization  # slow to import
        from sklearn.exceptions import ConvergenceWarning

        # With no tolerance, a user's factors do not depend on who else is in the batch.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return non_negative_factorization(
                rows, n_components=self.rank, max_iter=self.settings.iterations, tol=0, **options
            )
