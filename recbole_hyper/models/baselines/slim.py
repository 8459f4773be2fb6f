import warnings

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.scoring import Query
from recbole_hyper.memory import require_memory
from recbole_hyper.models.baselines.solved import HistoryModel, Solution
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import log_range


class SLIMSettings(Strict):
    alpha: PositiveFloat = 0.05
    l1_ratio: float = Field(default=0.02, gt=0, le=1)
    neighbours: PositiveInt = 500


class SLIM(HistoryModel):
    """SLIM (Ning and Karypis, 2011): each item is a sparse, non-negative elastic net of the others.

    The problem is that of RecBole's SLIMElastic. This is far faster, because all items share one Gram
    matrix and, as in the paper's fsSLIM, each is regressed only on its `neighbours` nearest by cosine.
    """

    Settings = SLIMSettings
    search_space = {"alpha": log_range(0.005, 0.5), "l1_ratio": log_range(0.005, 0.2)}

    def solve(self) -> Solution:
        require_memory(12 * self.n_items**2, f"SLIM on {self.n_items:,} items", "Use CrossKNN.")
        settings, rows = self.settings, self.data.target.matrix()
        gram, by_item = np.ascontiguousarray((rows.T @ rows).toarray()), rows.T.tocsr()
        lengths = np.sqrt(gram.diagonal())
        weights = sparse.lil_matrix(gram.shape, dtype=np.float32)
        for item, overlaps in enumerate(gram):
            # An overlap below the L1 penalty can never earn a non-negative weight.
            others = np.flatnonzero(overlaps > self.n_users * settings.alpha * settings.l1_ratio)
            others = others[others != item]
            others = others[
                np.argsort(-overlaps[others] / lengths[others], kind="stable")[: settings.neighbours]
            ]
            if len(others):
                own_gram = gram.take(others, axis=0).take(others, axis=1)
                weights[item, others] = self._regress(by_item[item].toarray()[0], own_gram, overlaps[others])
        return {"weights": weights.T.tocsr()}

    def scores(self, query: Query) -> Tensor:
        return self.as_tensor((query.histories.to_scipy() @ self.solution["weights"]).toarray())

    def _regress(self, column: np.ndarray, gram: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import enet_path  # slow to import, and few runs need it

        # Given the Gram matrix, the solver reads nothing of the data but its shape and type.
        shape_only = np.broadcast_to(np.float32(0), (len(column), len(gram)))
        options = {"l1_ratio": self.settings.l1_ratio, "alphas": [self.settings.alpha], "max_iter": 50}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            path = enet_path(
                shape_only, column, precompute=gram, Xy=overlaps, positive=True, check_input=False, **options
            )
        return path[1][:, 0]
