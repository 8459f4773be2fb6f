"""One domain's user-item graph and its ranking loss: all of HGCF, and each half of HCTS."""

from functools import cached_property
from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from scipy import sparse
from torch import Tensor

from recbole_hyper.geometry.numerics import dot
from recbole_hyper.layers import losses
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
        self.user_weights = self.items_of.counts.clamp_min(1) ** -float(settings.user_balance)

    def initial_embeddings(self) -> Tensor:
        return torch.randn(self.n_users + self.n_items, self.settings.embedding_size) * self.settings.init_std

    def has(self, users: Tensor, items: Tensor) -> Tensor:
        """A users × items table that is true where the user has the item."""
        return self.items_of.transposed[items].to_mask().T.index_select(0, users)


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
        return (self.nodes.sum(0) - self.nodes[0] - self.nodes[self.graph.n_users]) / (len(self.nodes) - 2)

    def ranking_loss(self, users: Tensor, items: Tensor, negatives: Tensor) -> Tensor:
        """The loss of a batch of triples.

        With `shared_negatives`, that many of the batch's negatives serve every row, which costs one
        matrix product. Each user is then mapped once, however many rows are theirs.
        """
        graph, space, settings = self.graph, self.space, self.graph.settings
        negatives = negatives[: settings.shared_negatives or None]
        owners = torch.arange(len(users), device=users.device)
        if settings.shared_negatives:
            users, owners = users.unique(return_inverse=True)
        keys = space.keys(self.pick(users, items, negatives))
        user_keys, positive_keys, negative_keys = keys.split([len(users), len(items), len(negatives)])
        queries = space.as_queries(user_keys)

        near = space.squared_distance(dot(queries.index_select(0, owners), positive_keys))
        if settings.shared_negatives:
            far = space.squared_distance(queries @ negative_keys.T)
            far = far.add(graph.has(users, negatives).to(far.dtype), alpha=losses.OUT_OF_REACH)
        else:
            far = space.squared_distance(dot(queries, negative_keys))

        weights = graph.user_weights.index_select(0, users).to(near.dtype)
        if settings.ranking_loss == "softmax":
            return losses.softmax_loss(near, far, owners, weights, settings.softmax_temperature)
        over_active = settings.loss_average == "active"
        return losses.margin_loss(
            near,
            far,
            owners,
            weights,
            settings.margin,
            row_balance=settings.row_balance,
            over_active=over_active,
        )

    @cached_property
    def _item_messages(self) -> Tensor:
        return self.graph.propagate.item_messages(self.embeddings)
