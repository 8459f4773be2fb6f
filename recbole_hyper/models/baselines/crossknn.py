from dataclasses import replace

from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.links import strongest_votes
from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.baselines.solved import CrossModel, Solution
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range


class CrossKNNSettings(Strict):
    neighbours: PositiveInt = 400
    input_exponent: NonNegativeFloat = 0.7
    user_exponent: NonNegativeFloat = 0.6
    output_exponent: NonNegativeFloat = 0.25
    source_weight: NonNegativeFloat = 0.2
    recency: float = Field(default=0.0, ge=0, le=4)


class CrossKNN(CrossModel):
    """Degree-normalised item neighbours, for a target and any number of sources.

    Item i votes for a target item j with Σ_u degree(u)^−user_exponent over the users who have both,
    times degree(i)^−input_exponent and degree(j)^−output_exponent. It keeps its strongest `neighbours`.
    """

    Settings = CrossKNNSettings
    capabilities = replace(CrossModel.capabilities, regrows=True)
    search_space = {
        "neighbours": log_range(50, 2000),
        "input_exponent": Range(low=0.2, high=1.1),
        "user_exponent": Range(low=0.0, high=1.2),
        "output_exponent": Range(low=0.0, high=0.6),
        "source_weight": [0.0, 0.05, 0.2, 0.5],
    }

    def solve(self) -> Solution:
        settings, rows = self.settings, self.columns.strengths(self.data)
        target = rows[:, : self.n_items]
        users = sparse.diags(degree_scale(target, 1, settings.user_exponent))
        outputs = (users @ target @ sparse.diags(degree_scale(target, 0, settings.output_exponent))).tocsr()
        input_scale = degree_scale(rows, 0, settings.input_exponent) * self.columns.column_weights
        votes = strongest_votes((sparse.diags(input_scale) @ rows.T).tocsr(), outputs, settings.neighbours)
        # Far below any vote, so that popularity orders only the items that got none.
        popularity = self.as_tensor(target.getnnz(axis=0))
        return {
            "votes": votes,
            "tie_break": popularity * (1e-3 * votes.data.min(initial=1) / popularity.max()),
        }

    def scores(self, query: Query) -> Tensor:
        votes = query.histories.to_scipy() @ self.solution["votes"]
        return self.as_tensor(votes.toarray()).add_(self.solution["tie_break"])
