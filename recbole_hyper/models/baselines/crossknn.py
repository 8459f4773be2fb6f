from pydantic import NonNegativeFloat, PositiveInt
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.links import strongest_votes
from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.models.base import Audience
from recbole_hyper.models.baselines.solved import HistoryModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range


class CrossKNNSettings(Strict):
    neighbours: PositiveInt = 400
    input_exponent: NonNegativeFloat = 0.7
    user_exponent: NonNegativeFloat = 0.6
    output_exponent: NonNegativeFloat = 0.25
    source_weight: NonNegativeFloat = 0.2


class CrossKNN(HistoryModel):
    """Degree-normalised item neighbours, for one domain or two.

    Item i votes for a target item j with Σ_u degree(u)^−user_exponent over the users who have both,
    times degree(i)^−input_exponent and degree(j)^−output_exponent. It keeps its strongest `neighbours`.
    """

    Settings = CrossKNNSettings
    serves = frozenset(Audience)
    search_space = {
        "neighbours": log_range(50, 2000),
        "input_exponent": Range(low=0.2, high=1.1),
        "user_exponent": Range(low=0.0, high=1.2),
        "output_exponent": Range(low=0.0, high=0.6),
        "source_weight": [0.0, 0.05, 0.2, 0.5],
    }

    def solve(self) -> None:
        settings, target = self.settings, self.rows[:, : self.n_items]
        users = sparse.diags(degree_scale(target, 1, settings.user_exponent))
        outputs = (users @ target @ sparse.diags(degree_scale(target, 0, settings.output_exponent))).tocsr()
        input_scale = degree_scale(self.rows, 0, settings.input_exponent) * self.domains.column_weights
        inputs = (sparse.diags(input_scale) @ self.rows.T).tocsr()
        self._votes = strongest_votes(inputs, outputs, settings.neighbours)
        # Far below any vote, so that popularity orders only the items that got none.
        self._tie_break = self.popularity * (1e-3 * self._votes.data.min(initial=1) / self.popularity.max())

    def score_rows(self, rows: sparse.csr_matrix) -> Tensor:
        return self.as_tensor((rows @ self._votes).toarray()).add_(self._tie_break)
