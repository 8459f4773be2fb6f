"""Skip-GCN propagation, as a polynomial in the normalised adjacency matrix."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.sparse import SparseMatrix


def skip_gcn_weights(n_layers: int) -> list[float]:
    """The coefficients of Σₖ (I + A)ᵏ for k from 1 to `n_layers`: the HCTS paper's layers, expanded."""
    return [sum(math.comb(k, hop) for k in range(1, n_layers + 1)) for hop in range(n_layers + 1)]


def normalised_graph(interactions: sparse.csr_matrix, exponents: tuple[float, float]) -> sparse.csr_matrix:
    """The adjacency matrix of a users × items matrix. Nodes are users, then items.

    An edge from j to i weighs degree(i)^−exponents[0] × degree(j)^−exponents[1]. So (1, 0) averages
    over neighbours, and (0.5, 0.5) is the symmetric normalisation.
    """
    edges = sparse.bmat([[None, interactions], [interactions.T, None]], format="csr")
    return scaled_by_degree(edges, *exponents)


def scaled_by_degree(
    matrix: sparse.csr_matrix, row_exponent: float, column_exponent: float
) -> sparse.csr_matrix:
    rows, columns = degree_scale(matrix, 1, row_exponent), degree_scale(matrix, 0, column_exponent)
    return (sparse.diags(rows) @ matrix @ sparse.diags(columns)).tocsr()


def degree_scale(matrix: sparse.csr_matrix, axis: int, exponent: float) -> np.ndarray:
    """The number of entries along `axis`, to the power of −`exponent`. No entries count as one."""
    return np.maximum(matrix.getnnz(axis=axis), 1).astype(np.float64) ** -exponent


class Propagation:
    """x ↦ Σₖ weights[k] Aᵏ x, where A is the `normalised_graph` of a users × items matrix."""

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
        adjacency = normalised_graph(interactions, exponents)
        self._adjacency = SparseMatrix.from_scipy(adjacency, device)
        # Each edge runs both ways, so the transpose differs in its values alone.
        values = torch.from_numpy(adjacency.T.tocsr().data).to(self._adjacency.values)
        self._transposed = replace(self._adjacency, values=values)
        self._item_sending = torch.tensor(degree_scale(interactions, 0, exponents[1])).to(
            self._adjacency.values
        )

    def __call__(self, nodes: Tensor) -> Tensor:
        return _Polynomial.apply(nodes, self._adjacency, self._transposed, self.weights)

    def item_messages(self, nodes: Tensor) -> Tensor:
        """What each item adds to the output of a user who has it. The input of `fold_in`."""
        messages = _Polynomial.apply(nodes, self._adjacency, self._transposed, self.weights[1:])
        return messages[self.n_users :] * self._item_sending[:, None]

    def fold_in(self, histories: SparseMatrix, item_messages: Tensor) -> Tensor:
        """The output for new users, who receive from their items and have no embedding of their own."""
        receiving = histories.counts.clamp_min(1) ** -float(self._receiver_exponent)
        return (histories @ item_messages) * receiving[:, None]


class _Polynomial(torch.autograd.Function):
    """Horner's rule. The map is linear, so its backward pass is the same rule on the transpose."""

    @staticmethod
    def forward(
        ctx: Any, nodes: Tensor, matrix: SparseMatrix, transposed: SparseMatrix, weights: tuple[float, ...]
    ) -> Tensor:
        ctx.reversed = transposed, matrix, weights
        result = nodes if weights[-1] == 1 and len(weights) > 1 else nodes * weights[-1]
        for weight in reversed(weights[:-1]):
            result = matrix @ result
            if weight:
                result.add_(nodes, alpha=weight)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return _Polynomial.apply(gradient, *ctx.reversed), None, None, None
