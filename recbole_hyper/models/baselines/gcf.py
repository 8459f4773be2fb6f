from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pointwise_loss
from recbole_hyper.layers.propagation import normalised_graph
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.baselines import blocks
from recbole_hyper.settings.search import Range


class GCFSettings(blocks.EmbeddingSettings):
    n_layers: int = Field(default=2, ge=1, le=16)
    drop_rate: float = Field(default=0.3, ge=0, lt=1)
    connect_way: Literal["concat", "mean"] = "concat"
    reg_weight: NonNegativeFloat = 0.0


class FeaturePropagation(nn.Module):
    """One graph's embeddings, and the layer e ← e + Σ (n + n ⊙ e) / √(degrees) over its neighbours n."""

    def __init__(self, rows: sparse.csr_matrix, settings: GCFSettings, device: torch.device) -> None:
        super().__init__()
        self.n_users, self.settings = rows.shape[0], settings
        self.adjacency = SparseMatrix.from_scipy(normalised_graph(rows, (0.5, 0.5)), device)
        self.embeddings = blocks.Embeddings(sum(rows.shape), settings.embedding_size)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.dropped(nodes + self.messages(nodes), self.settings.drop_rate)

    def messages(self, nodes: Tensor) -> Tensor:
        messages = self.adjacency @ nodes
        return messages.addcmul(messages, nodes)

    def dropped(self, values: Tensor, share: float) -> Tensor:
        """Twice as fast as `dropout` on a CPU."""
        return (
            values * torch.rand_like(values).ge_(share).div_(1 - share) if self.training and share else values
        )

    def joined(self, outputs: list[Tensor]) -> Tensor:
        """The embeddings with each layer's output, which is scaled to a length of 1."""
        parts = [outputs[0], *map(functional.normalize, outputs[1:])]
        return (
            torch.cat(parts, dim=1) if self.settings.connect_way == "concat" else torch.stack(parts).mean(0)
        )

    def loss(self, nodes: Tensor, users: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
        items, negatives, table = items + self.n_users, negatives + self.n_users, self.embeddings.weight
        error = pointwise_loss(*blocks.pair_scores(nodes.index_select(0, users), nodes, items, negatives))
        return error + blocks.embedding_penalty(self.settings.reg_weight, (table, users), (table, items))


class GCF(VectorModel, GeneralRecommender):
    """BiTGCF (Liu et al., 2020) without its transfer: the layers' outputs are concatenated and multiplied."""

    Settings = GCFSettings
    Layer = FeaturePropagation
    training_defaults = {**blocks.TRAINING_DEFAULTS, "learning_rate": 0.002}
    search_space = {**blocks.SEARCH_SPACE, "n_layers": [1, 2, 3], "drop_rate": Range(low=0.0, high=0.5)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.layer = self.Layer(self.data.target.matrix(), self.settings, self.device)

    @cached_in_eval
    def nodes(self) -> Tensor:
        outputs: list[Tensor] = [self.layer.embeddings.weight]
        for _ in range(self.settings.n_layers):
            outputs.append(self.layer(outputs[-1]))
        return self.layer.joined(outputs)

    def loss(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        return self.layer.loss(self.nodes(), users, items, interaction[self.NEG_ITEM_ID])

    def user_vectors(self, query: Query) -> Tensor:
        return self.nodes()[query.users]

    def item_vectors(self) -> Tensor:
        return self.nodes()[self.n_users :]
