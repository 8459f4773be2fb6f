"""PolarAE's hyperbolic part: users and items as points at one radius."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.numerics import norm
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.sampled_softmax import SampledSoftmax, logits_of
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.polar import tasks
from recbole_hyper.models.polar.rows import PolarRows
from recbole_hyper.models.smoothed import inputs_and_keys

_INITIAL_STD = 0.006  # Only directions count, so this sets how far a step of Adam's turns one.
_TRAINING_POPULARITY = 0.4
_FLAT_RADIUS = 1e-3  # Here the logit is the cosine's, to six digits.
# The share of tagged items that a step places by their tags alone, as those with no rows must be.
_PLACED_BY_TAGS = 0.15


@dataclass(frozen=True)
class Tables:
    """What each column adds to a history's sum, what it adds if it is late there, and each item's point."""

    inputs: Tensor
    late_inputs: Tensor | None
    keys: Tensor


class PolarNetwork(nn.Module):
    """Its `settings` have no `auto` that it reads. All but the size may be replaced at any time."""

    def __init__(self, rows: PolarRows, settings: Any) -> None:
        super().__init__()
        self.rows, self.settings = rows, settings

        def table(length: int) -> nn.Parameter:
            return nn.Parameter((torch.randn(length, settings.embedding_size) * _INITIAL_STD).to(rows.device))

        width = rows.strengths.shape[1]
        self.embeddings = table(width)
        self.late_embeddings = table(width) if rows.in_order else None
        rival_weights = rows.popularity.clamp_min(0.5).sqrt()
        if rows.tags is not None:
            self.tag_embeddings = table(rows.tags.shape[1])
            self.late_tag_embeddings = table(rows.tags.shape[1]) if rows.in_order else None
            tags = (sparse.diags(settings.tag_weight * degree_scale(rows.tags, 1, 0.5)) @ rows.tags).tocsr()
            tags.resize(width, tags.shape[1])
            self._tags = SparseMatrix.from_scipy(tags, rows.device)
            self._is_tagged = self._tags.counts[:, None] > 0
            self._has_own_vector = ~self._is_tagged | (
                rows.as_tensor(rows.strengths.getnnz(axis=0))[:, None] > 0
            )
            # An item with no rows could only ever lose, which would turn its tags away from everyone.
            rival_weights = rival_weights * self._has_own_vector[: rows.n_items, 0]
        self.softmax = SampledSoftmax(rival_weights, settings.sampled_items)

    @property
    def radius(self) -> float:
        return max(self.settings.radius, _FLAT_RADIUS)

    @property
    def tau(self) -> float:
        """At right angles the logit then rises with the cosine by 1 / temperature, whatever the radius."""
        return self.settings.temperature * math.tanh(self.radius) ** 2

    @property
    def learns_order(self) -> bool:
        return self.rows.in_order and self.settings.learns_order

    def loss(self, histories: SparseMatrix) -> Tensor:
        """`histories` are some rows of `rows.histories`."""
        task = (tasks.next_items if self.learns_order else tasks.hidden_items)(
            histories, self.rows.n_items, self.settings
        )
        tables, biases = self.tables(), _TRAINING_POPULARITY * self.rows.log_popularity
        queries = self._queries(tables, task.inputs, task.late_inputs)
        return self.softmax.loss(queries, tables.keys, biases, self.tau, task.targets, task.no_rivals)

    def tables(self) -> Tables:
        settings, n_items = self.settings, self.rows.n_items
        own = self.embeddings
        late: Tensor | None = self.late_embeddings if self.learns_order else None
        inputs, keys = inputs_and_keys(
            self.rows.smooth, own, settings, training=self.training, n_keys=n_items
        )
        if self.rows.tags is not None:
            tagged, is_kept = self._tags @ self.tag_embeddings, self._has_own_vector[:n_items]
            if self.training:
                is_drawn = torch.rand(n_items, 1, device=own.device) < _PLACED_BY_TAGS
                is_kept = is_kept & ~(is_drawn & self._is_tagged[:n_items])
            inputs = tagged.addcmul(inputs, self._has_own_vector)
            keys = tagged[:n_items].addcmul(keys, is_kept)
            if late is not None and self.late_tag_embeddings is not None:
                late = (self._tags @ self.late_tag_embeddings).addcmul(late, self._has_own_vector)
        return Tables(inputs, late, self._points(keys))

    def user_points(self, tables: Tables, query: Query) -> Tensor:
        """In the form whose product with a key is 1 − cosh(distance)."""
        recency = self.settings.recency
        late = None if tables.late_inputs is None else query.favouring_latest(recency + 1)
        return self._queries(tables, query.favouring_latest(recency), late)

    def logits(self, tables: Tables, query: Query) -> Tensor:
        """For every item, without its bias."""
        return logits_of(inner_products(-self.user_points(tables, query), tables.keys), self.tau)

    def logits_at(self, tables: Tables, query: Query, items: Tensor) -> Tensor:
        return logits_of(
            (tables.keys[items] @ -self.user_points(tables, query)[:, :, None])[:, :, 0], self.tau
        )

    def _queries(self, tables: Tables, inputs: SparseMatrix, late_inputs: SparseMatrix | None) -> Tensor:
        sums = inputs @ tables.inputs
        if late_inputs is not None and tables.late_inputs is not None:
            sums = sums.add(late_inputs @ tables.late_inputs, alpha=0.5)
        return lorentz.as_queries(self._points(sums))

    def _points(self, vectors: Tensor) -> Tensor:
        return lorentz.keys(vectors * (self.radius / norm(vectors)), 1.0)
