from dataclasses import replace

from torch import Tensor

from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.layers.scoring import Popularity, Query
from recbole_hyper.models.baselines.solved import HistoryModel, Solution


class Pop(HistoryModel):
    """Everyone gets the items with the most training rows.

    It stands in for RecBole's class, which counts an item once a batch, sampled negatives included.
    """

    capabilities = replace(HistoryModel.capabilities, serves=frozenset(Audience), regrows=True)

    def solve(self) -> Solution:
        return {"counts": self.as_tensor(self.data.target.matrix().getnnz(axis=0))}

    def scores(self, query: Query) -> Tensor:
        return Popularity(self.solution["counts"]).scores(query)
