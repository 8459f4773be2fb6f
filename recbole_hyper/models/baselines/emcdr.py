from typing import Any

import torch
from pydantic import PositiveInt
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pairwise_loss
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel


class EMCDRSettings(blocks.EmbeddingSettings):
    mapping_size: PositiveInt = 128


class EMCDR(VectorModel, TwoDomainModel):
    """Embedding and mapping (Man et al., 2017): BPR in each domain, and an MLP from source to target users.

    Whoever has source rows is served through the mapping. The paper's three steps share no gradient, so
    a joint epoch takes them side by side. The phases SOURCE, TARGET and OVERLAP take them in turn.
    """

    Settings = EMCDRSettings
    capabilities = Capabilities("two", serves=frozenset({Audience.SOURCE}))
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {**blocks.SEARCH_SPACE, "mapping_size": [64, 128, 256]}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.users = nn.ModuleDict({name: blocks.Embeddings(self.total_num_users, size) for name in DOMAINS})
        self.items: Any = nn.ModuleDict(
            {name: blocks.Embeddings(self.total_num_items, size) for name in DOMAINS}
        )
        self.mapping = blocks.mlp([size, self.settings.mapping_size, size], nn.Tanh)
        self.register_buffer("is_mapping", torch.tensor(True))

    def set_phase(self, phase: str) -> None:
        self.is_mapping.fill_(phase in ("BOTH", "OVERLAP"))

    def loss(self, interaction: Interaction) -> Tensor:
        total = self.no_loss()
        for name, users, items, negatives in self.triples(interaction):
            scores = blocks.pair_scores(self.users[name](users), self.items[name].weight, items, negatives)
            total = total + pairwise_loss(*scores)
        if (self.SOURCE_USER_ID in interaction) == (self.TARGET_USER_ID in interaction):
            shared = self.draw_shared_users(1024)
            source, target = (self.users[name](shared).detach() for name in DOMAINS)
            total = total + (self.mapping(source) - target).square().sum(1).mean()
        return total

    def user_vectors(self, query: Query) -> Tensor:
        is_mapped = self.has_rows["source"][query.users, None] & self.is_mapping
        return torch.where(
            is_mapped, self.mapping(self.users["source"](query.users)), self.users["target"](query.users)
        )

    def item_vectors(self) -> Tensor:
        return self.items["target"].weight[: self.target_num_items]
