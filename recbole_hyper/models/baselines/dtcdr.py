from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pointwise_loss
from recbole_hyper.layers.propagation import scaled_by_degree
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel
from recbole_hyper.settings.search import Range


class DTCDRSettings(blocks.EmbeddingSettings):
    combination: Literal["max", "mean"] = "max"
    base_model: Literal["DMF", "NeuMF"] = "DMF"
    # By default twice the embedding size and then that size for DMF, and half and a quarter of it for NeuMF.
    mlp_hidden_size: Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    dropout_prob: float = Field(default=0.0, ge=0, lt=1)
    alpha: float = Field(default=0.5, ge=0, le=1)


class _Dmf(nn.Module):
    """Embeddings that are linear in a user's row or an item's column, and an MLP for each side."""

    def __init__(self, rows: sparse.csr_matrix, settings: DTCDRSettings, device: torch.device) -> None:
        super().__init__()
        size = settings.embedding_size
        self.by_user, self.by_item = (
            SparseMatrix.from_scipy(scaled_by_degree(each, 0.5, 0), device) for each in (rows, rows.T.tocsr())
        )
        self.of_items, self.of_users = (blocks.Embeddings(count, size, std=0.1) for count in rows.shape[::-1])
        sizes = [size, *(settings.mlp_hidden_size or [2 * size, size])]
        self.user_mlp, self.item_mlp = (blocks.mlp(sizes, dropout=settings.dropout_prob) for _ in range(2))

    def embeddings(self) -> Tensor:
        return torch.cat([self.by_user @ self.of_items.weight, self.by_item @ self.of_users.weight])

    def sides(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return functional.normalize(self.user_mlp(users)), functional.normalize(self.item_mlp(items))

    def likeness(self, users: Tensor, items: Tensor) -> Tensor:
        return (users * items).sum(-1)


class _NeuMf(nn.Module):
    """An embedding for each id, and an MLP over a pair. Its first layer is applied to each side apart."""

    def __init__(self, rows: sparse.csr_matrix, settings: DTCDRSettings, device: torch.device) -> None:
        super().__init__()
        size = settings.embedding_size
        widths = settings.mlp_hidden_size or [max(size // 2, 1), max(size // 4, 1)]
        self.table = blocks.Embeddings(sum(rows.shape), size)
        self.user_input, self.item_input = (
            blocks.mlp([size, widths[0]], dropout=settings.dropout_prob) for _ in range(2)
        )
        self.mlp = blocks.mlp([*widths, 1], dropout=settings.dropout_prob)

    def embeddings(self) -> Tensor:
        return self.table.weight

    def sides(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.user_input(users), self.item_input(items)

    def likeness(self, users: Tensor, items: Tensor) -> Tensor:
        return self.mlp((users + items).relu()).squeeze(-1)


class DTCDR(VectorModel, TwoDomainModel):
    """Dual-target CDR (Zhu et al., 2019): a shared user's or item's two embeddings are pooled.

    There are no documents here, so only rating embeddings are pooled. DMF's cosine becomes a logit through
    a learned scale and offset, where the paper clips it into a probability. `alpha` is the source's share
    of the loss.
    """

    Settings = DTCDRSettings
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {**blocks.SEARCH_SPACE, "combination": ["max", "mean"], "alpha": Range(low=0.1, high=0.7)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.has_vectors = self.settings.base_model == "DMF"
        network = _Dmf if self.has_vectors else _NeuMf
        self.domains: Any = nn.ModuleDict(
            {name: network(self.own_rows(name), self.settings, self.device) for name in DOMAINS}
        )
        self.scale, self.offset = nn.Parameter(torch.tensor(5.0)), nn.Parameter(torch.tensor(0.0))

    @cached_in_eval
    def sides(self) -> dict[str, tuple[Tensor, Tensor]]:
        """Each domain's users and items, as its network compares them."""
        nodes = {name: domain.embeddings() for name, domain in self.domains.items()}
        shared = torch.stack([nodes[name].index_select(0, self.shared_nodes(name)) for name in DOMAINS])
        pooled = shared.amax(0) if self.settings.combination == "max" else shared.mean(0)
        return {
            name: domain.sides(
                *nodes[name]
                .index_copy(0, self.shared_nodes(name), pooled)
                .split([*map(len, self.own_ids[name])])
            )
            for name, domain in self.domains.items()
        }

    def loss(self, interaction: Interaction) -> Tensor:
        total, sides = self.no_loss(), self.sides()
        shares = {"source": self.settings.alpha, "target": 1 - self.settings.alpha}
        for name, users, items, negatives in self.own_triples(interaction):
            of_users, of_items = sides[name]
            both = of_items.index_select(0, torch.cat([items, negatives])).unflatten(0, (2, -1))
            likeness = self.domains[name].likeness(of_users.index_select(0, users), both)
            total = total + 2 * shares[name] * pointwise_loss(*(self.scale * likeness + self.offset))
        return total

    def scores(self, query: Query) -> Tensor:
        if self.has_vectors:
            return super().scores(query)
        likeness, items = self.domains["target"].likeness, self.item_vectors()
        return torch.stack([likeness(user, items) for user in self.user_vectors(query)])

    def user_vectors(self, query: Query) -> Tensor:
        return self.sides()["target"][0][query.users]

    def item_vectors(self) -> Tensor:
        return self.sides()["target"][1]
