"""The bases of models that are solved at once, and that score a user from their history."""

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import ModelType
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.scoring import Query, Scorer
from recbole_hyper.models.base import Model, Solution, VectorModel
from recbole_hyper.models.histories import HistoryColumns


class Solved(Model):
    """`solve` runs when its `solution` is first needed, unless a model file has given it one."""

    training_defaults = {"train_batch_size": 2**30}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.found: Solution | None = None
        self.unused = nn.Parameter(torch.zeros(1))

    def solve(self) -> Solution:
        raise NotImplementedError

    @property
    def solution(self) -> Solution:
        if self.found is None:
            with torch.no_grad():
                self.found = self.solve()
        return self.found

    def loss(self, interaction: Interaction) -> Tensor:
        """For RecBole's trainers alone, which cannot do without a loss and a parameter."""
        return 0 * self.unused.sum()


class HistoryModel(Solved, GeneralRecommender):
    type = ModelType.TRADITIONAL
    capabilities = Capabilities(
        trains_on="nothing", serves=frozenset({Audience.HISTORY}), reads_histories=True
    )

    def as_tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


class CrossModel(HistoryModel):
    """One that reads any number of sources, and weights. Its settings have `source_weight` and `recency`."""

    capabilities = Capabilities(
        "any", "nothing", frozenset(Audience), reads_histories=True, reads_weights=True
    )

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.columns = HistoryColumns(self.data, self.settings.source_weight, self.settings.recency)
        self.capabilities = self.columns.narrowed(self.capabilities)

    @property
    def scorer(self) -> Scorer:
        return self.columns.with_same_items(self, self.device)

    def column_items(self) -> list[np.ndarray]:
        return self.columns.items()

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        return self.columns.strengths(data, favour_latest=True)


class FactorModel(VectorModel, HistoryModel):
    """A library finds the item factors. Every user, known or new, is then fitted to them."""

    @property
    def rank(self) -> int:
        return min(self.settings.embedding_size, self.n_users, self.n_items)

    def factorise(self, rows: sparse.csr_matrix) -> np.ndarray:
        """The item factors."""
        raise NotImplementedError

    def fit_users(self, rows: sparse.csr_matrix, item_factors: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def solve(self) -> Solution:
        return {
            "item_factors": self.as_tensor(np.ascontiguousarray(self.factorise(self.data.target.matrix())))
        }

    def user_vectors(self, query: Query) -> Tensor:
        return self.as_tensor(self.fit_users(query.histories.to_scipy(), self.item_vectors().cpu().numpy()))

    def item_vectors(self) -> Tensor:
        return self.solution["item_factors"]
