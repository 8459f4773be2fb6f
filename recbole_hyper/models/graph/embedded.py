"""A graph's users and items as points of a space, and the distances that a batch is judged by."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recbole_hyper.geometry.numerics import dot, norm
from recbole_hyper.layers.losses import OUT_OF_REACH
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.spaces import Space
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.graph.spread import DomainGraph


@dataclass(frozen=True)
class Triples:
    """Rows to learn from, with their negatives. `distinct_users` are in order."""

    users: Tensor
    items: Tensor
    negatives: Tensor
    distinct_users: Tensor


@dataclass(frozen=True)
class Distances:
    """A batch's squared distances: `near` for each entry of `pairs`, and `far` from each row to negatives.

    A negative that is in fact the user's own is out of reach.
    """

    pairs: SparseMatrix
    near: Tensor
    far: Tensor
    weights: Tensor
    user_tangents: Tensor
    # The keys of the rows of `pairs`, of its columns, and of the negatives.
    user_keys: Tensor
    item_keys: Tensor
    negative_keys: Tensor


class Embedded:
    """A tangent is a point, given as the vector from the origin that the exponential map turns into it."""

    def __init__(self, graph: DomainGraph, embeddings: Tensor, space: Space, *, training: bool) -> None:
        self.graph, self.space, settings = graph, space, graph.settings
        self._spread = graph.spread(embeddings, training=training)
        exponent = settings.radius_exponent if training else settings.radius_exponent_in_lists
        self.item_tangents = self.held(self._spread.items, graph.relative_popularity[:, None] ** -exponent)

    def held(self, vectors: Tensor, factors: Tensor | float = 1.0) -> Tensor:
        """At the `radius`, times these factors. Free radii overfit sparse data."""
        radius = self.graph.settings.radius
        return vectors if radius == "free" else vectors * (radius * factors / norm(vectors))

    def user_tangents(self, users: Tensor) -> Tensor:
        return self.held(self._spread.users.index_select(0, users))

    def fold_in(self, histories: SparseMatrix) -> Tensor:
        """Tangents for users who have these items."""
        return self.held(self._spread.fold_in(histories))

    def tangents_for(self, users: Tensor, histories: SparseMatrix) -> Tensor:
        """From a user's own embedding if they have learned one, and else from their history."""
        graph = self.graph
        if not graph.settings.user_embeddings:
            return self.fold_in(histories)
        users = users * (users < graph.n_users)
        tangents = self.user_tangents(users)
        if len(new := (graph.items_of.counts[users] == 0).nonzero().squeeze(1)):
            tangents[new] = self.fold_in(histories[new])
        return tangents

    @cached_property
    def item_keys(self) -> Tensor:
        return self.space.keys(self.item_tangents)

    def centre(self, distances: Distances) -> Tensor:
        """The mean tangent of all users and items, in which a batch's users stand for all."""
        n_users, n_items = self.graph.n_users - 1, self.graph.n_items - 1
        total = n_users * distances.user_tangents.mean(0) + self.item_tangents.sum(0) - self.item_tangents[0]
        return total / (n_users + n_items)

    def distances(self, batch: Triples) -> Distances:
        """With `shared_negatives`, that many of the batch's negatives serve every row."""
        graph, space, n_shared = self.graph, self.space, self.graph.settings.shared_negatives
        users = batch.distinct_users if n_shared else batch.users
        rows = torch.searchsorted(users, batch.users) if n_shared else torch.arange(len(users)).to(users)
        pairs = SparseMatrix.from_pairs(rows, batch.items, (len(users), graph.n_items))
        tangents, negatives = self.user_tangents(users), batch.negatives[: n_shared or None]
        user_keys, negative_keys = space.keys(tangents), self.item_keys.index_select(0, negatives)
        queries = space.as_queries(user_keys)

        near = space.squared_distance(pairs.products_at_entries(queries, self.item_keys))
        if n_shared:
            far = space.squared_distance(inner_products(queries, negative_keys))
            far = far.add(graph.has(users, negatives), alpha=OUT_OF_REACH)
        else:
            far = space.squared_distance(dot(queries, negative_keys))
        # A user whose whole history is hidden lies at the origin, and has nothing to learn.
        weights = (graph.user_weights.index_select(0, users) * (tangents[:, 0] != 0)).to(near.dtype)
        return Distances(pairs, near, far, weights, tangents, user_keys, self.item_keys, negative_keys)
