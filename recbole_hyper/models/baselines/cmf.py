from typing import Any

from pydantic import Field, NonNegativeFloat, create_model
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pointwise_loss
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import TwoDomainModel
from recbole_hyper.settings.search import Range

# `lambda` can be no name in a class's body.
_FIELDS: dict[str, Any] = {
    "alpha": (float, Field(default=0.3, ge=0, le=1)),
    "lambda": (NonNegativeFloat, 0.0),
    "gamma": (NonNegativeFloat, 0.0),
}
CMFSettings = create_model("CMFSettings", __base__=blocks.EmbeddingSettings, __module__=__name__, **_FIELDS)


class CMF(VectorModel, TwoDomainModel):
    """Collective matrix factorisation (Singh and Gordon, 2008): both domains share each user's vector.

    `alpha` is the source's share of the logistic loss. `lambda` and `gamma` weigh penalties on the source's
    and the target's vectors. Adam on sampled negatives replaces Newton steps.
    """

    Settings = CMFSettings
    capabilities = Capabilities("two", serves=frozenset({Audience.SOURCE}))
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {**blocks.SEARCH_SPACE, "alpha": Range(low=0.05, high=0.6)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.users = blocks.Embeddings(self.total_num_users, self.settings.embedding_size)
        self.items = blocks.Embeddings(self.total_num_items, self.settings.embedding_size)

    def loss(self, interaction: Interaction) -> Tensor:
        total, shares = self.no_loss(), {"source": self.settings.alpha, "target": 1 - self.settings.alpha}
        for domain, users, items, negatives in self.triples(interaction):
            scores = blocks.pair_scores(self.users(users), self.items.weight, items, negatives)
            weight = getattr(self.settings, "lambda" if domain == "source" else "gamma")
            penalty = blocks.embedding_penalty(weight, (self.users.weight, users), (self.items.weight, items))
            total = total + shares[domain] * (pointwise_loss(*scores) + penalty)
        return total

    def user_vectors(self, query: Query) -> Tensor:
        return self.users(query.users)

    def item_vectors(self) -> Tensor:
        return self.items.weight[: self.target_num_items]
