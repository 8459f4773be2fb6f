from scipy import sparse
from torch import Tensor

from recbole_hyper.models.base import Audience
from recbole_hyper.models.baselines.solved import HistoryModel


class Pop(HistoryModel):
    """Everyone gets the items with the most training rows.

    It stands in for RecBole's class, which counts an item once a batch, sampled negatives included.
    """

    serves = frozenset(Audience)

    def solve(self) -> None:
        """The counts are all there is to know."""

    def score_rows(self, rows: sparse.csr_matrix) -> Tensor:
        return self.popularity.repeat(rows.shape[0], 1)
