import torch
from pydantic import Field
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from scipy import sparse
from torch import Tensor, nn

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
    dropout_prob: float = Field(default=0.1, ge=0, lt=1)


class FeaturePropagation(nn.Module):
    """One graph's embeddings, and the layer e ← e + Σ (n + n ⊙ e) / √(degrees) over its neighbours n."""

    def __init__(self, rows: sparse.csr_matrix, settings: GCFSettings, device: torch.device) -> None:
        super().__init__()
        self.n_users, self.dropout = rows.shape[0], settings.dropout_prob
        self.adjacency = SparseMatrix.from_scipy(normalised_graph(rows, (0.5, 0.5)), device)
        self.embeddings = blocks.Embeddings(sum(rows.shape), settings.embedding_size)

    def forward(self, nodes: Tensor) -> Tensor:
        messages = self.adjacency @ nodes
        messages = messages.addcmul(messages, nodes)
        if self.training and self.dropout:  # twice as fast as `dropout` on CPU
            messages = messages * torch.rand_like(messages).ge_(self.dropout).div_(1 - self.dropout)
        return nodes + messages

    def loss(self, nodes: Tensor, users: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
        offset = self.n_users
        return pointwise_loss(
            *blocks.pair_scores(nodes.index_select(0, users), nodes, items + offset, negatives + offset)
        )


class GCF(VectorModel, GeneralRecommender):
    """BiTGCF (Liu et al., 2020) without its transfer: the layers' outputs are concatenated and multiplied."""

    Settings = GCFSettings
    training_defaults = {**blocks.TRAINING_DEFAULTS, "learning_rate": 0.002}
    search_space = {**blocks.SEARCH_SPACE, "n_layers": [1, 2, 3], "dropout_prob": Range(low=0.0, high=0.5)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.layer = FeaturePropagation(self.data.target.matrix(), self.settings, self.device)

    @cached_in_eval
    def nodes(self) -> Tensor:
        outputs: list[Tensor] = [self.layer.embeddings.weight]
        for _ in range(self.settings.n_layers):
            outputs.append(self.layer(outputs[-1]))
        return torch.cat(outputs, dim=1)

    def loss(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        return self.layer.loss(self.nodes(), users, items, interaction[self.NEG_ITEM_ID])

    def user_vectors(self, query: Query) -> Tensor:
        return self.nodes()[query.users]

    def item_vectors(self) -> Tensor:
        return self.nodes()[self.n_users :]
