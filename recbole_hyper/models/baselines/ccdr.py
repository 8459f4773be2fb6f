from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import info_nce_loss, pointwise_loss
from recbole_hyper.layers.propagation import normalised_graph
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel, some_of
from recbole_hyper.settings.search import log_range

_CONTRASTED = 256


class CCDRSettings(blocks.EmbeddingSettings):
    n_layers: int = Field(default=2, ge=1, le=16)
    sampled_neighbours: PositiveInt = 5
    intra_weight: NonNegativeFloat = 0.02
    inter_weight: NonNegativeFloat = 0.02
    contrastive_temperature: PositiveFloat = 0.2


class _AttentionNetwork(nn.Module):
    """GAT layers with a skip connection. Training attends to a new sample of neighbours at each call."""

    def __init__(self, rows: sparse.csr_matrix, settings: CCDRSettings, device: torch.device) -> None:
        super().__init__()
        self.n_users, self.settings, size = rows.shape[0], settings, settings.embedding_size
        edges = normalised_graph(rows, (0, 0))
        # A node with no neighbour attends to itself.
        self.edges = SparseMatrix.from_scipy(edges + sparse.diags(1.0 * (edges.getnnz(axis=1) == 0)), device)
        self.embeddings = blocks.Embeddings(sum(rows.shape), size)
        self.transforms = nn.Parameter(torch.eye(size).repeat(settings.n_layers, 1, 1))
        self.attention = nn.Parameter(torch.randn(settings.n_layers, 2, size) / size**0.5)

    def forward(self) -> Tensor:
        nodes, edges = self.embeddings.weight.clone(), self._sample() if self.training else self.edges
        for transform, attention in zip(self.transforms, self.attention, strict=True):
            messages = nodes @ transform
            of_receiver, of_sender = attention @ messages.T
            logits = of_receiver.index_select(0, edges.rows) + of_sender.index_select(0, edges.columns)
            weights = functional.leaky_relu(logits, 0.2).clamp(-30, 30).exp()
            weights = weights / weights.new_zeros(len(nodes)).index_add(0, edges.rows, weights).index_select(
                0, edges.rows
            )
            nodes = (
                nodes
                + functional.embedding_bag(
                    edges.columns,
                    messages,
                    edges.offsets,
                    mode="sum",
                    per_sample_weights=weights,
                    include_last_offset=True,
                ).tanh()
            )
        return nodes

    def _sample(self) -> SparseMatrix:
        count, device = self.settings.sampled_neighbours, self.edges.columns.device
        columns = self.edges.draw_columns(
            torch.arange(len(self.edges), device=device).repeat_interleave(count)
        )
        offsets = torch.arange(len(self.edges) + 1, device=device) * count
        return SparseMatrix(offsets, columns, torch.ones(len(columns), device=device), self.edges.width)


class CCDR(VectorModel, TwoDomainModel):
    """Contrastive cross-domain recommendation (Xie et al., 2022): a GAT for each domain, and two contrasts.

    Within the target, two sampled views of a node agree. Across domains, a shared user's target vector
    agrees with their source vector, and with those of their source items. If no user is shared, items take
    that role. The graphs hold only users and items, so there is no taxonomy contrast.
    """

    Settings = CCDRSettings
    training_defaults = blocks.TRAINING_DEFAULTS
    search_space = {
        **blocks.SEARCH_SPACE,
        "intra_weight": log_range(1e-3, 0.3),
        "inter_weight": log_range(1e-3, 0.3),
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.networks: Any = nn.ModuleDict(
            {name: _AttentionNetwork(self.own_rows(name), self.settings, self.device) for name in DOMAINS}
        )

    @cached_in_eval
    def target_nodes(self) -> Tensor:
        return self.networks["target"]()

    def loss(self, interaction: Interaction) -> Tensor:
        settings, nodes = self.settings, {name: network() for name, network in self.networks.items()}
        total = self.no_loss()
        for name, users, items, negatives in self.own_triples(interaction):
            offset = self.networks[name].n_users
            scores = blocks.pair_scores(
                nodes[name].index_select(0, users), nodes[name], items + offset, negatives + offset
            )
            total = total + pointwise_loss(*scores)

        def contrast(anchors: Tensor, view: Tensor, positives: Tensor) -> Tensor:
            vectors = nodes["target"].index_select(0, anchors), view.index_select(0, positives)
            return info_nce_loss(*vectors, settings.contrastive_temperature)

        some_nodes = torch.randperm(len(nodes["target"]), device=self.device)[:_CONTRASTED]
        intra = contrast(some_nodes, self.networks["target"](), some_nodes)
        if len(self.shared_users):
            in_target = in_source = some_of(self.shared_users, _CONTRASTED)
        else:
            items = some_of(self.shared_items, _CONTRASTED)
            in_source, in_target = (items + self.networks[name].n_users for name in DOMAINS)
        neighbours = self.networks["source"].edges.draw_columns(in_source)
        inter = sum(contrast(in_target, nodes["source"], each) for each in (in_source, neighbours))
        return total + settings.intra_weight * intra + settings.inter_weight * inter

    def user_vectors(self, query: Query) -> Tensor:
        return self.target_nodes()[query.users]

    def item_vectors(self) -> Tensor:
        return self.target_nodes()[self.target_num_users :]
