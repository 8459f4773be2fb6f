from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveInt
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pairwise_loss
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel, some_of

_MAPPED_PER_STEP = 1024


class EMCDRSettings(blocks.EmbeddingSettings):
    source_embedding_size: PositiveInt | None = None
    target_embedding_size: PositiveInt | None = None
    latent_factor_model: Literal["BPR", "MF"] = "BPR"
    mapping_function: Literal["non_linear", "linear"] = "non_linear"
    mlp_hidden_size: list[PositiveInt] = [128]
    reg_weight: NonNegativeFloat = 0.0

    def size_in(self, domain: str) -> int:
        return getattr(self, f"{domain}_embedding_size") or self.embedding_size

    @property
    def hidden_sizes(self) -> list[int]:
        return self.mlp_hidden_size if self.mapping_function == "non_linear" else []


class EMCDR(VectorModel, TwoDomainModel):
    """Embedding and mapping (Man et al., 2017): factors for each domain, and MLPs from source to target.

    Each user who has source rows, and each shared item, is served through a mapping. The paper's three steps
    share no gradient, so a joint epoch takes them side by side. The phases SOURCE, TARGET and OVERLAP take
    them in turn.
    """

    Settings = EMCDRSettings
    capabilities = Capabilities("two", serves=frozenset({Audience.SOURCE}))
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {**blocks.SEARCH_SPACE, "mlp_hidden_size": [[64], [128], [256]]}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        source_size, target_size = sizes = [self.settings.size_in(name) for name in DOMAINS]
        self.users: Any
        self.items: Any
        self.users, self.items = (
            nn.ModuleDict(
                {name: blocks.Embeddings(count, size) for name, size in zip(DOMAINS, sizes, strict=True)}
            )
            for count in (self.total_num_users, self.total_num_items)
        )
        layers = [source_size, *self.settings.hidden_sizes, target_size]
        self.mapping = blocks.mlp(layers, nn.Tanh) if len(self.shared_users) else None
        self.item_mapping = blocks.mlp(layers, nn.Tanh) if len(self.shared_items) else None
        self.register_buffer("is_mapping", torch.tensor(True))

    def set_phase(self, phase: str) -> None:
        self.is_mapping.fill_(phase in ("BOTH", "OVERLAP"))

    def loss(self, interaction: Interaction) -> Tensor:
        total = self.no_loss()
        for name, users, items, negatives in self.triples(interaction):
            scores = blocks.pair_scores(self.users[name](users), self.items[name].weight, items, negatives)
            picks = (self.users[name].weight, users), (self.items[name].weight, items)
            total = total + self._error(*scores) + blocks.embedding_penalty(self.settings.reg_weight, *picks)
        if (self.SOURCE_USER_ID in interaction) == (self.TARGET_USER_ID in interaction):
            for mapping, tables, shared in (
                (self.mapping, self.users, self.shared_users),
                (self.item_mapping, self.items, self.shared_items),
            ):
                if mapping is not None:
                    ids = some_of(shared, _MAPPED_PER_STEP)
                    source, target = (tables[name](ids).detach() for name in DOMAINS)
                    total = total + (mapping(source) - target).square().sum(1).mean()
        return total

    def user_vectors(self, query: Query) -> Tensor:
        if self.mapping is None:  # a user of the source alone is then known by their shared items
            own, in_source = self.users["target"](query.users), self.has_rows["source"][query.users, None]
            return self._by_shared_items(query.users).where(in_source, own)
        return self._mapped(self.mapping, self.users, query.users, self.has_rows["source"])

    @cached_in_eval
    def item_vectors(self) -> Tensor:
        items = torch.arange(self.target_num_items, device=self.device)
        if self.item_mapping is None:
            return self.items["target"](items)
        return self._mapped(self.item_mapping, self.items, items, self.is_shared_item)

    def _mapped(self, mapping: nn.Module, tables: Any, ids: Tensor, in_source: Tensor) -> Tensor:
        is_mapped = in_source[ids, None] & self.is_mapping
        return torch.where(is_mapped, mapping(tables["source"](ids)), tables["target"](ids))

    def _by_shared_items(self, users: Tensor) -> Tensor:
        rows = self.rows["source"][users.cpu().numpy()][:, : self.target_num_items]
        return SparseMatrix.from_scipy(rows, self.device) @ self.item_vectors()

    def _error(self, positive: Tensor, negative: Tensor) -> Tensor:
        if self.settings.latent_factor_model == "BPR":
            return pairwise_loss(positive, negative)
        return ((positive - 1).square().mean() + negative.square().mean()) / 2
