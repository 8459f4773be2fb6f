"""One domain's user-item graph and its ranking loss: all of HGCF, and each half of HCTS."""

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


class GraphSettings(Strict):
    # The weights of 0, 1, 2 and 3 hops when `layer_weights` is not set. Further hops weigh 1.
    tuned_weights: ClassVar[tuple[float, ...]] = (0.5, 1.0, 0.2, 3.5)

    embedding_size: PositiveInt = 64
    n_layers: int = Field(3, ge=1, le=16)
    layer_weights: list[NonNegativeFloat] | Literal["skip_gcn"] | None = None
    degree_exponents: tuple[NonNegativeFloat, NonNegativeFloat] = (0.5, 0.2)
    init_std: PositiveFloat = 0.003
    curvature: CurvatureSetting = 1.0
    ranking_loss: Literal["margin", "softmax"] = "margin"
    margin: NonNegativeFloat = 0.25
    softmax_temperature: PositiveFloat = 0.1
    shared_negatives: NonNegativeInt = 128
    loss_average: Literal["active", "all"] = "active"
    user_balance: NonNegativeFloat = 1.1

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
    """Methods take `nodes`: a table of tangent vectors with a row for each user, then for each item."""

    def __init__(self, rows: sparse.csr_matrix, settings: GraphSettings, device: torch.device) -> None:
        self.settings = settings
        self.n_users, self.n_items = rows.shape
        self.propagate = Propagation(rows, settings.hop_weights, settings.degree_exponents, device)
        self.items_of = SparseMatrix.from_scipy(rows, device)
        self._user_weights = self.items_of.counts.clamp_min(1) ** -float(settings.user_balance)

    def initial_nodes(self) -> Tensor:
        return torch.randn(self.n_users + self.n_items, self.settings.embedding_size) * self.settings.init_std

    def has(self, users: Tensor, items: Tensor) -> Tensor:
        """A users × items table that is true where the user has the item."""
        return self.items_of.transposed[items].to_mask().T.index_select(0, users)

    def ranking_loss(
        self, nodes: Tensor, space: Space, users: Tensor, items: Tensor, negatives: Tensor
    ) -> Tensor:
        """The loss of a batch of triples.

        With `shared_negatives`, that many of the batch's negatives serve every row, which costs one
        matrix product. Each user is mapped once, however many rows are theirs.
        """
        settings = self.settings
        negatives = negatives[: settings.shared_negatives or None]
        owners = torch.arange(len(users), device=users.device)
        if settings.shared_negatives:
            users, owners = users.unique(return_inverse=True)
        keys = space.keys(nodes.index_select(0, torch.cat([users, torch.cat([items, negatives]) + self.n_users])))
        user_keys, positive_keys, negative_keys = keys.split([len(users), len(items), len(negatives)])
        queries = space.as_queries(user_keys)

        near = space.squared_distance(dot(queries.index_select(0, owners), positive_keys))
        if settings.shared_negatives:
            far = space.squared_distance(queries @ negative_keys.T)
            far = far.add(self.has(users, negatives).to(far.dtype), alpha=losses.OUT_OF_REACH)
        else:
            far = space.squared_distance(dot(queries, negative_keys))

        weights = self._user_weights.index_select(0, users).to(near.dtype)
        if settings.ranking_loss == "softmax":
            return losses.softmax_loss(near, far, owners, weights, settings.softmax_temperature)
        over_active = settings.loss_average == "active"
        return losses.margin_loss(near, far, owners, weights, settings.margin, over_active=over_active)
