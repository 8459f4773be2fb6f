"""One domain's graph, and the two ways in which embeddings spread along it."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from recbole_hyper.layers.propagation import Propagation
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.smoothed import inputs_and_keys, smoothing_of


class Spread(Protocol):
    """Each user's and each item's vector after propagation."""

    items: Tensor

    @property
    def users(self) -> Tensor: ...

    def fold_in(self, histories: SparseMatrix) -> Tensor:
        """Vectors for users who have these items, and no embedding of their own."""


class DomainGraph:
    """Who has what. Its `settings` have no `auto`, and may be replaced by others with other choices."""

    def __init__(self, rows: sparse.csr_matrix, settings: Any, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.n_users, self.n_items = rows.shape
        self.items_of = SparseMatrix.from_scipy(rows, device)
        self.users_of = self.items_of.transposed
        self.user_weights = self.items_of.counts.clamp_min(1) ** -float(settings.user_balance)
        counts = self.users_of.counts
        self.relative_popularity = counts.clamp_min(0.5) / counts[counts > 0].median()
        if settings.user_embeddings:
            self.propagate = Propagation(rows, settings.hop_weights, settings.degree_exponents, device)
        else:
            self.smooth = smoothing_of(rows, settings, device)

    def initial_embeddings(self, size: int) -> Tensor:
        """The users' come first, if they have any."""
        count = self.n_items + self.n_users * self.settings.user_embeddings
        return torch.randn(count, size) * self.settings.init_std

    def embedding_ids(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A name for each embedding, given those of the users and of the items."""
        return np.concatenate(["user:" + users, "item:" + items]) if self.settings.user_embeddings else items

    def spread(self, embeddings: Tensor, *, training: bool) -> Spread:
        if self.settings.user_embeddings:
            return _FromAllNodes(self, embeddings)
        return _FromItems(self, embeddings, training)

    def has(self, users: Tensor, items: Tensor) -> Tensor:
        """A table of these distinct users × these items, which is true where the user has the item."""
        rows, listed = self.items_of, functional.pad(items, (1, 0))
        # Row and column 0 take the entries of all other users and items.
        user_places = self.users_of.places_among(functional.pad(users, (1, 0)))
        item_places, width = rows.places_among(listed), len(listed)
        entries = item_places.index_select(0, rows.columns)
        entries.add_(user_places.index_select(0, rows.rows), alpha=width)
        table = torch.zeros((1 + len(users)) * width, dtype=torch.bool, device=users.device)
        table = table.index_fill_(0, entries, True).view(-1, width)[1:]
        return table.gather(1, item_places[items].expand(len(users), -1))


class _FromItems:
    """A user is the sum of their items, of which a training step hides a share."""

    def __init__(self, graph: DomainGraph, embeddings: Tensor, training: bool) -> None:
        self._messages, self.items = inputs_and_keys(
            graph.smooth, embeddings, graph.settings, training=training
        )
        self._visible = graph.items_of
        if hidden_share := graph.settings.hidden_share * training:
            self._visible = self._visible.where(torch.rand_like(self._visible.values) >= hidden_share)

    @cached_property
    def users(self) -> Tensor:
        return self.fold_in(self._visible)

    def fold_in(self, histories: SparseMatrix) -> Tensor:
        return histories @ self._messages


class _FromAllNodes:
    """The papers' skip-GCN."""

    def __init__(self, graph: DomainGraph, embeddings: Tensor) -> None:
        self._propagate, self._embeddings = graph.propagate, embeddings
        self.users, self.items = graph.propagate(embeddings).split([graph.n_users, graph.n_items])

    def fold_in(self, histories: SparseMatrix) -> Tensor:
        return self._propagate.fold_in(histories, self._messages)

    @cached_property
    def _messages(self) -> Tensor:
        return self._propagate.item_messages(self._embeddings)
