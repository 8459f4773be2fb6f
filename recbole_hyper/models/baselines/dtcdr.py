from typing import Any, Literal

import torch
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pointwise_loss
from recbole_hyper.layers.propagation import scaled_by_degree
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel


class DTCDRSettings(blocks.EmbeddingSettings):
    combination: Literal["max", "mean"] = "max"


class _Domain(nn.Module):
    """A domain's rating embeddings, which are linear in a user's row or an item's column, and its MLPs."""

    def __init__(self, rows: sparse.csr_matrix, size: int, device: torch.device) -> None:
        super().__init__()
        self.by_user, self.by_item = (
            SparseMatrix.from_scipy(scaled_by_degree(each, 0.5, 0), device) for each in (rows, rows.T.tocsr())
        )
        self.of_items, self.of_users = (blocks.Embeddings(count, size, std=0.1) for count in rows.shape[::-1])
        self.user_mlp, self.item_mlp = (blocks.mlp([size, 2 * size, size]) for _ in range(2))

    def item_vectors(self) -> Tensor:
        return nn.functional.normalize(self.item_mlp(self.by_item @ self.of_users.weight))


class DTCDR(VectorModel, TwoDomainModel):
    """Dual-target CDR (Zhu et al., 2019), in its DMF form: pooled user embeddings, MLPs, and a cosine.

    There are no documents here, so only rating embeddings are pooled. The cosine becomes a logit through
    a learned scale and offset, where the paper clips it into a probability.
    """

    Settings = DTCDRSettings
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {**blocks.SEARCH_SPACE, "combination": ["max", "mean"]}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        size = self.settings.embedding_size
        self.domains: Any = nn.ModuleDict(
            {name: _Domain(self.own_rows(name), size, self.device) for name in DOMAINS}
        )
        self.scale, self.offset = nn.Parameter(torch.tensor(5.0)), nn.Parameter(torch.tensor(0.0))

    @cached_in_eval
    def vectors(self) -> dict[str, tuple[Tensor, Tensor]]:
        """Each domain's users and items, at unit length."""
        users = {name: domain.by_user @ domain.of_items.weight for name, domain in self.domains.items()}
        shared = torch.stack([each.index_select(0, self.shared_users) for each in users.values()])
        pooled = shared.amax(0) if self.settings.combination == "max" else shared.mean(0)
        return {
            name: (
                nn.functional.normalize(
                    domain.user_mlp(users[name].index_copy(0, self.shared_users, pooled))
                ),
                domain.item_vectors(),
            )
            for name, domain in self.domains.items()
        }

    def loss(self, interaction: Interaction) -> Tensor:
        total, vectors = self.no_loss(), self.vectors()
        for name, users, items, negatives in self.own_triples(interaction):
            cosines = blocks.pair_scores(
                vectors[name][0].index_select(0, users), vectors[name][1], items, negatives
            )
            total = total + pointwise_loss(*(self.scale * each + self.offset for each in cosines))
        return total

    def user_vectors(self, query: Query) -> Tensor:
        return self.vectors()["target"][0][query.users]

    def item_vectors(self) -> Tensor:
        return self.vectors()["target"][1]
