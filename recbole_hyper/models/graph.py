"""One domain's user-item graph and its ranking loss: all of HGCF, and each half of HCTS."""

from functools import cached_property
from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from recbole_hyper.geometry.numerics import dot
from recbole_hyper.layers import losses
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.propagation import Propagation, skip_gcn_weights
from recbole_hyper.layers.spaces import Space
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import CurvatureSetting
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, SearchSpace, log_range

GRAPH_SEARCH_SPACE: SearchSpace = {
    "learning_rate": log_range(2e-4, 3e-3),
    "margin": log_range(0.1, 1.0),
    "curvature": log_range(0.2, 2.0),
    "user_balance": Range(low=0.5, high=1.2),
    "degree_exponents": [[0.48, 0.2], [0.55, 0.35], [0.45, 0.3], [0.5, 0.5]],
}


class GraphSettings(Strict):
    # The weights of 0, 1, 2 and 3 hops when `layer_weights` is not set. Further hops weigh 1.
    tuned_weights: ClassVar[tuple[float, ...]] = (0.05, 0.1, 0.0, 1.0)

    embedding_size: PositiveInt = 64
    n_layers: int = Field(default=3, ge=1, le=16)
    layer_weights: list[NonNegativeFloat] | Literal["skip_gcn"] | None = None
    degree_exponents: tuple[NonNegativeFloat, NonNegativeFloat] = (0.48, 0.2)
    init_std: PositiveFloat = 0.01
    curvature: CurvatureSetting = 0.5
    ranking_loss: Literal["margin", "softmax"] = "margin"
    margin: NonNegativeFloat = 0.3
    softmax_temperature: PositiveFloat = 0.1
    shared_negatives: NonNegativeInt = 128
    loss_average: Literal["active", "all"] = "active"
    user_balance: NonNegativeFloat = 0.8
    row_balance: float = Field(default=0.5, ge=0, le=1)

    @property
    def hop_weights(self) -> list[float]:
        if self.layer_weights == "skip_gcn":
            return skip_gcn_weights(self.n_layers)
        return self.layer_weights or [*self.tuned_weights, *[1.0] * self.n_layers][: self.n_layers + 1]

    @model_validator(mode="after")
    def _a_weight_for_each_hop(self) -> "GraphSettings":
        if len(self.hop_weights) != self.n_layers + 1:
            raise ValueError(
                f"layer_weights needs n_layers + 1 = {self.n_layers + 1} numbers, from 0 hops up"
            )
        return self


class DomainGraph:
    """The constant part: who has what, and how embeddings spread along it."""

    def __init__(self, rows: sparse.csr_matrix, settings: GraphSettings, device: torch.device) -> None:
        self.settings = settings
        self.n_users, self.n_items = rows.shape
        self.propagate = Propagation(rows, settings.hop_weights, settings.degree_exponents, device)
        self.items_of = SparseMatrix.from_scipy(rows, device)
        self.node_shares = torch.full((sum(rows.shape),), 1 / (sum(rows.shape) - 2), device=device)
        self.node_shares[[0, self.n_users]] = 0
        self.user_weights = self.items_of.counts.clamp_min(1) ** -float(settings.user_balance)

    def initial_embeddings(self) -> Tensor:
        return torch.randn(self.n_users + self.n_items, self.settings.embedding_size) * self.settings.init_std

    def has(self, users: Tensor, items: Tensor) -> Tensor:
        """A users × items table that is true where the user has the item."""
        rows, listed = self.items_of, functional.pad(items, (1, 0))
        places, width = rows.places_among(listed), len(listed)
        table = torch.zeros(self.n_users * width, dtype=torch.bool, device=users.device)
        table.index_fill_(0, places.index_select(0, rows.columns).add_(rows.rows, alpha=width), True)
        return table.view(-1, width).index_select(0, users).gather(1, places[items].expand(len(users), -1))


class Embedded:
    """A graph's users and items after propagation. `nodes` holds their tangent vectors, users first."""

    def __init__(self, graph: DomainGraph, embeddings: Tensor, space: Space) -> None:
        self.graph, self.embeddings, self.space = graph, embeddings, space
        self.nodes = graph.propagate(embeddings)

    def pick(self, users: Tensor, *items: Tensor) -> Tensor:
        """The tangent vectors of these users, and then of these items, in one gather."""
        return self.nodes.index_select(0, torch.cat([users, *(each + self.graph.n_users for each in items)]))

    @property
    def item_tangents(self) -> Tensor:
        return self.nodes[self.graph.n_users :]

    @cached_property
    def item_keys(self) -> Tensor:
        return self.space.keys(self.item_tangents)

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.space.as_queries(self.item_keys[items]), self.item_keys

    def fold_in(self, histories: SparseMatrix) -> Tensor:
        """Tangent vectors for new users with these items."""
        return self.graph.propagate.fold_in(histories, self._item_messages)

    def centre(self) -> Tensor:
        """The mean tangent vector, without the two padding rows."""
        return self.graph.node_shares @ self.nodes

    def ranking_loss(self, users: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
        """The loss of a batch of triples.

        With `shared_negatives`, that many of the batch's negatives serve every row, which costs one
        matrix product.
        """
        graph, space, settings = self.graph, self.space, self.graph.settings
        negatives = negatives[: settings.shared_negatives or None]
        if settings.shared_negatives and graph.n_users <= len(users) and graph.n_items <= 2 * len(users):
            # The batch is about as large as the graph, so each node is mapped once.
            pairs = SparseMatrix.from_pairs(users, items, (graph.n_users, graph.n_items))
            users = torch.arange(graph.n_users, device=users.device)
            user_keys, item_keys = space.keys(self.nodes).split([graph.n_users, graph.n_items])
            negative_keys = item_keys.index_select(0, negatives)
        else:
            pairs = SparseMatrix.identity(len(users), users.device)
            keys = space.keys(self.pick(users, items, negatives))
            user_keys, item_keys, negative_keys = keys.split([len(users), len(items), len(negatives)])
        queries = space.as_queries(user_keys)

        near = space.squared_distance(pairs.products_at_entries(queries, item_keys))
        if settings.shared_negatives:
            far = space.squared_distance(inner_products(queries, negative_keys))
            far = far.add(graph.has(users, negatives), alpha=losses.OUT_OF_REACH)
        else:
            far = space.squared_distance(dot(queries, negative_keys))

        weights = graph.user_weights.index_select(0, users).to(near.dtype)
        if settings.ranking_loss == "softmax":
            return losses.softmax_loss(near, far, pairs, weights, settings.softmax_temperature)
        over_active = settings.loss_average == "active"
        return losses.margin_loss(
            near,
            far,
            pairs,
            weights,
            settings.margin,
            row_balance=settings.row_balance,
            over_active=over_active,
        )

    @cached_property
    def _item_messages(self) -> Tensor:
        return self.graph.propagate.item_messages(self.embeddings)
