import numpy as np
from pydantic import PositiveInt
from scipy import sparse

from recbole_hyper.models.baselines.solved import FactorModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import log_range


class PureSVDSettings(Strict):
    embedding_size: PositiveInt = 32


class PureSVD(FactorModel):
    """PureSVD (Cremonesi et al., 2010): a history projected on the leading right singular vectors."""

    Settings = PureSVDSettings
    search_space = {"embedding_size": log_range(4, 256)}

    def factorise(self, rows: sparse.csr_matrix) -> np.ndarray:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        return randomized_svd(rows, self.rank, random_state=self.seed)[2].T

    def fit_users(self, rows: sparse.csr_matrix, item_factors: np.ndarray) -> np.ndarray:
        return rows @ item_factors
