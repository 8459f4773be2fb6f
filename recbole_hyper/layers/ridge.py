"""Columns of (XᵀX + λ)⁻¹ for a large, very sparse X."""

import torch
from torch import Tensor

from recbole_hyper.layers.sparse import SparseMatrix

_COLUMNS_AT_ONCE = 32  # few enough to stay in a processor's cache
_TOLERANCE = 1e-6
_MOST_ITERATIONS = 500


def inverse_gram_columns(X: SparseMatrix, ridge: float, count: int) -> Tensor | None:
    """The first `count` columns by conjugate gradients, or None if float32 cannot resolve them."""
    inverse = X.values.new_empty(X.width, count)
    diagonal = X.transposed.row_norms().square()[:, None] + ridge
    for start in range(0, count, _COLUMNS_AT_ONCE):
        wanted = torch.zeros_like(inverse[:, start : start + _COLUMNS_AT_ONCE])
        wanted.diagonal(-start).fill_(1)
        if (solution := _solve(X, ridge, diagonal, wanted)) is None:
            return None
        inverse[:, start : start + _COLUMNS_AT_ONCE] = solution
    return inverse


def _solve(X: SparseMatrix, ridge: float, diagonal: Tensor, residual: Tensor) -> Tensor | None:
    """All columns side by side, preconditioned by the diagonal. SciPy's solver takes one at a time."""
    solution, direction = torch.zeros_like(residual), residual / diagonal
    error = first_error = torch.linalg.vecdot(residual, direction, dim=0)
    for _ in range(_MOST_ITERATIONS):
        image = (X.transposed @ (X @ direction)).add_(direction, alpha=ridge)
        step = (error / torch.linalg.vecdot(direction, image, dim=0)).nan_to_num_(posinf=0)
        solution.addcmul_(direction, step)
        scaled = torch.div(residual.addcmul_(image, -step), diagonal, out=image)
        error, previous = torch.linalg.vecdot(residual, scaled, dim=0), error
        if (error <= _TOLERANCE**2 * first_error).all():
            return solution
        direction = scaled.addcmul_(direction, (error / previous).nan_to_num_(posinf=0))
    return None
