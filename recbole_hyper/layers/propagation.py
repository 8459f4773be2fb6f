"""Skip-GCN propagation, as a polynomial in the normalised adjacency matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.sparse import SparseMatrix


def skip_gcn_weights(n_layers: int) -> list[float]:
    """The coefficients of Σₖ (I + A)ᵏ for k from 1 to `n_layers`: the HCTS paper's layers, expanded."""
    return [sum(math.comb(k, hop) for k in range(1, n_layers + 1)) for hop in range(n_layers + 1)]


class Propagation:
    """x ↦ Σₖ weights[k] Aᵏ x on the graph of a users × items matrix. Nodes are users, then items.

    An edge from j to i weighs degree(i)^−exponents[0] × degree(j)^−exponents[1]. So (1, 0) averages
    over neighbours, and (0.5, 0.5) is the symmetric normalisation.
    """

    def __init__(
        self,
        interactions: sparse.csr_matrix,
        weights: Sequence[float],
        exponents: tuple[float, float],
        device: torch.device | str = "cpu",
    ) -> None:
        self.weights = tuple(weights)
        self.n_users = interactions.shape[0]
        self._receiver_exponent = exponents[0]
        edges = sparse.bmat([[None, interactions], [interactions.T, None]], format="csr")
        degrees = np.maximum(edges.getnnz(axis=1), 1).astype(np.float64)
        receiving, sending = degrees ** -exponents[0], degrees ** -exponents[1]
        self._adjacency = SparseMatrix.from_scipy(
            sparse.diags(receiving) @ edges @ sparse.diags(sending), device
        )
        self._item_sending = torch.tensor(sending[self.n_users :], device=device).to(self._adjacency.values)

    def __call__(self, nodes: Tensor) -> Tensor:
        return _Polynomial.apply(nodes, self._adjacency, self.weights)

    def item_messages(self, nodes: Tensor) -> Tensor:
        """What each item adds to the output of a user who has it. The input of `fold_in`."""
        messages = _Polynomial.apply(nodes, self._adjacency, self.weights[1:])
        return messages[self.n_users :] * self._item_sending[:, None]

    def fold_in(self, histories: SparseMatrix, item_messages: Tensor) -> Tensor:
        """The output for new users, who receive from their items and have no embedding of their own."""
        receiving = histories.counts.clamp_min(1) ** -float(self._receiver_exponent)
        return (histories @ item_messages) * receiving[:, None]


class _Polynomial(torch.autograd.Function):
    """Horner's rule. The map is linear, so its backward pass is the same rule on the transpose."""

    @staticmethod
    def forward(ctx: Any, nodes: Tensor, matrix: SparseMatrix, weights: tuple[float, ...]) -> Tensor:
        ctx.matrix, ctx.weights = matrix, weights
        result = nodes * weights[-1]
        for weight in reversed(weights[:-1]):
            result = (matrix @ result).add_(nodes, alpha=weight)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Polynomial.apply(gradient, ctx.matrix.transposed, ctx.weights), None, None
