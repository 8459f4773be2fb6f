"""Items that are like a given one.

A model's own likeness leans to blockbusters, which go with everything. So it only adjusts another measure:
how many of an item's users have the given one too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from recbole_hyper.errors import UserError
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Model, VectorModel
from recbole_hyper.models.baselines.pop import Pop
from recbole_hyper.models.trained import Trained

_SHRINKAGE, _USER_EXPONENT = 5, 0.5
# Two items' common users are divided by the listed one's users to this power, and the other's to the rest.
_POPULARITY_EXPONENT = 0.8
# What the model's likeness is worth on its own, as it must be between items with no user in common.
_LIKENESS_ALONE = 0.03
_WHITENING = 0.25


class SimilarItems:
    """A scorer whose users are items. `everything` has a row for each, with itself as its history."""

    def __init__(self, trained: Trained) -> None:
        self._trained, n_items, device = trained, trained.n_items, trained.device
        self.everything = Query(torch.arange(n_items, device=device), SparseMatrix.identity(n_items, device))
        rows = trained.learned.target.matrix()
        weights = degree_scale(rows, 1, _USER_EXPONENT)
        counts = rows.T @ weights + _SHRINKAGE * weights[rows.getnnz(axis=1) > 0].mean()
        self._users_of = (sparse.diags(counts ** (_POPULARITY_EXPONENT - 1)) @ rows.T).tocsr()
        self._items_of = (sparse.diags(weights) @ rows @ sparse.diags(counts**-_POPULARITY_EXPONENT)).tocsr()
        self._damping = torch.tensor(
            (rows.getnnz(axis=0) + _SHRINKAGE) ** -0.5, dtype=torch.float32, device=device
        )
        self._likeness = self._likeness_of(trained.model)

    @torch.no_grad()
    def scores(self, query: Query) -> Tensor:
        likeness = self._likeness(query)
        shared = (self._users_of[query.users.cpu().numpy()] @ self._items_of).toarray()
        return torch.from_numpy(shared).to(likeness).mul_(1 + likeness).add_(likeness, alpha=_LIKENESS_ALONE)

    @torch.no_grad()
    def _likeness_of(self, model: Any) -> Callable[[Query], Tensor]:
        """From −1 to 1."""
        n_items = self._trained.n_items
        if isinstance(model, VectorModel) or isinstance(
            getattr(model, "item_embedding", None), torch.nn.Embedding
        ):
            vectors = model.item_tangents() if isinstance(model, VectorModel) else model.item_embedding.weight
            directions = _whitened(vectors[:n_items].detach())
            return lambda query: inner_products(directions[query.users], directions)
        if isinstance(model, Model) and model.capabilities.reads_histories and not isinstance(model, Pop):
            width = sum(map(len, model.column_items()))
            return lambda query: self._scaled(
                model.scores(replace(query, histories=replace(query.histories, width=width))), query
            )
        if (
            links := getattr(model, "item_similarity", getattr(model, "w", None))
        ) is not None:  # RecBole's own
            return lambda query: self._scaled(
                _dense(links[query.users.cpu().numpy()]).to(self._damping), query
            )
        raise UserError(
            f"{self._trained.config['model']} has neither item vectors nor item neighbours for similar_to."
        )

    def _scaled(self, votes: Tensor, query: Query) -> Tensor:
        votes = (votes[:, : len(self._damping)] * self._damping).scatter_(1, query.users[:, None], 0)
        return votes / votes.abs().amax(1, keepdim=True).clamp_min(1e-30)


def _whitened(vectors: Tensor) -> Tensor:
    """Directions, in which the few axes that most items share count for less."""
    centred = functional.normalize(vectors.float())
    centred -= centred[1:].mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    return functional.normalize(
        centred @ axes * (variances.abs() + 0.01 * variances.mean() + 1e-12) ** -_WHITENING
    )


def _dense(rows: Any) -> Tensor:
    return torch.from_numpy(rows.toarray() if sparse.issparse(rows) else np.array(rows))
