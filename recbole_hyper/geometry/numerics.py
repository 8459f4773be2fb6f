"""Scalar functions whose values and gradients stay finite in float32."""

from typing import Any

import torch
from torch import Tensor

Curvature = float | Tensor

# Far below what float32 resolves next to 1, yet its cube is still a normal float32.
TINY = 1e-12


def norm(vectors: Tensor) -> Tensor:
    """Lengths along the last axis, which is kept. Safe to divide by."""
    return torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min(TINY)


def dot(left: Tensor, right: Tensor) -> Tensor:
    """Inner products along the last axis, which is kept."""
    return (left * right).sum(-1, keepdim=True)


class _Arcosh1p(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, excess: Tensor) -> Tensor:
        excess = excess.clamp_min(0)
        sinh = (excess + 2).mul_(excess).sqrt_()
        ctx.save_for_backward(sinh)
        return excess.add_(sinh).log1p_()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (sinh,) = ctx.saved_tensors
        # The slope is infinite where two points meet; 0 is a subgradient of their distance there.
        return sinh.reciprocal().nan_to_num_(posinf=0, neginf=0).mul_(gradient)


def arcosh1p(excess: Tensor) -> Tensor:
    """arcosh(1 + excess), accurate for small arguments. Negative rounding errors count as 0."""
    return _Arcosh1p.apply(excess)
