"""Spread item vectors to the items that share users with them."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.propagation import degree_scale
from recbole_hyper.layers.sparse import SparseMatrix


class ItemSmoothing:
    """x ↦ Σₖ growthᵏ⁻¹ (NᵀN)ᵏ x for k from 1 to `hops`.

    N is the weighted users × items matrix, normalised by degrees and scaled to a norm of about 1.
    Each hop shrinks what it spreads, so a further one needs more weight to be heard.
    """

    def __init__(
        self, rows: sparse.csr_matrix, growth: float, user_exponent: float, device: torch.device
    ) -> None:
        self.growth = growth
        lengths = np.asarray(rows.sum(axis=1)).ravel()
        user_scale = np.where(lengths > 0, lengths, 1) ** -user_exponent
        user_scale /= np.sqrt(np.square(user_scale * lengths).sum() / lengths.sum())
        normalised = sparse.diags(user_scale) @ rows @ sparse.diags(degree_scale(rows, 0, 0.5))
        self.to_users = SparseMatrix.from_scipy(normalised, device)

    def __call__(self, items: Tensor, hops: int, dropout: float = 0.0) -> Tensor:
        """With `dropout`, each hop leaves out that share of the users."""
        total = self._hop(items, dropout)
        for _ in range(hops - 1):
            total = self._hop(items.add(total, alpha=self.growth), dropout)
        return total

    def _hop(self, items: Tensor, dropout: float) -> Tensor:
        to_users = self.to_users
        if dropout:
            stays = torch.rand(len(to_users), device=items.device) >= dropout
            to_users = to_users.scale_rows(stays.to(items.dtype) / (1 - dropout))
        return _Hop.apply(items, to_users, self.to_users.transposed)


class _Hop(torch.autograd.Function):
    """The map is symmetric, and so its own backward pass. No users × size table outlives it."""

    @staticmethod
    def forward(ctx: Any, items: Tensor, to_users: SparseMatrix, to_items: SparseMatrix) -> Tensor:
        ctx.matrices = to_users, to_items
        return to_items @ (to_users @ items)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Hop.apply(gradient, *ctx.matrices), None, None
