import torch
from pydantic import NonNegativeFloat, PositiveFloat
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import info_nce_loss, pairwise_loss
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel, some_of
from recbole_hyper.settings.search import log_range


class ARTCATSettings(blocks.EmbeddingSettings):
    contrastive_weight: NonNegativeFloat = 0.2
    contrastive_temperature: PositiveFloat = 0.1


class ARTCAT(VectorModel, TwoDomainModel):
    """CAT-ART (Li et al., 2023), which the HCTS paper calls ART-CAT. It has three stages.

    1. BPR in each domain.
    2. CAT: an autoencoder makes one global vector of a user's two, and must give the same with one masked.
    3. ART: the target vector, plus the adapted global one, plus what attention takes from the source's.

    Later stages send no gradient to earlier ones, so all train side by side. With a single other domain
    the paper's attention has nothing to choose from, so here it chooses between that domain and nothing.
    """

    Settings = ARTCATSettings
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {**blocks.SEARCH_SPACE, "contrastive_weight": log_range(0.01, 1.0)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.users = nn.ModuleDict({name: blocks.Embeddings(self.total_num_users, size) for name in DOMAINS})
        self.items = blocks.Embeddings(self.total_num_items, size)
        self.mask = nn.Parameter(torch.zeros(size))
        self.encoder, self.decoder = (
            blocks.mlp([2 * size, 2 * size, size]),
            blocks.mlp([size, 2 * size, 2 * size]),
        )
        self.adapt_global, self.adapt_source = (blocks.mlp([size, size, size]) for _ in range(2))

    def loss(self, interaction: Interaction) -> Tensor:
        shared = some_of(self.shared_users, 256)
        total = self._autoencoder_loss(shared) if len(shared) else self.no_loss()
        for name, users, items, negatives in self.triples(interaction):
            scores = blocks.pair_scores(self.users[name](users), self.items.weight, items, negatives)
            total = total + pairwise_loss(*scores)
            if name == "target":
                distinct, rows = users.unique(return_inverse=True)
                fused = self._fused(distinct).index_select(0, rows)
                total = total + pairwise_loss(
                    *blocks.pair_scores(fused, self.items.weight.detach(), items, negatives)
                )
        return total

    def user_vectors(self, query: Query) -> Tensor:
        return self._fused(query.users)

    def _fused(self, users: Tensor) -> Tensor:
        both = self._both(users)
        source, target = both.detach().unbind(1)
        offer = self.adapt_source(source)
        attention = ((target * offer).sum(1, keepdim=True) / target.shape[1] ** 0.5).sigmoid()
        return target + self.adapt_global(self.encoder(both.flatten(1)).detach()) + attention * offer

    def item_vectors(self) -> Tensor:
        return self.items.weight[: self.target_num_items]

    def _both(self, users: Tensor) -> Tensor:
        """Users × domains × size, with the mask where a user has no rows."""
        vectors = [
            torch.where(self.has_rows[name][users, None], self.users[name](users).detach(), self.mask)
            for name in DOMAINS
        ]
        return torch.stack(vectors, dim=1)

    def _autoencoder_loss(self, users: Tensor) -> Tensor:
        both = self._both(users)
        hidden = nn.functional.one_hot(torch.randint(2, users.shape, device=self.device), 2).bool()
        codes = self.encoder(torch.stack([both, torch.where(hidden[..., None], self.mask, both)]).flatten(2))
        reconstruction = (self.decoder(codes) - both.flatten(1)).square().sum(-1).mean()
        contrast = info_nce_loss(codes[0], codes[1], self.settings.contrastive_temperature)
        return reconstruction + self.settings.contrastive_weight * contrast
