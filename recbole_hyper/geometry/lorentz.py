"""The Lorentz model: the upper sheet of ⟨x, x⟩ = −1/c, with the time coordinate first.

A tangent vector at the origin is given without its time coordinate, which is always 0. Functions
derive a point's time from its space coordinates, so a point that drifted off the sheet does no harm.
"""

from typing import Any

import torch
from torch import Tensor

from recbole_hyper.geometry.numerics import TINY, Curvature, arcosh1p, dot, norm

# The cap on √c × the distance from the origin. Two points at the cap still have a finite cosh² of
# their distance in float32.
MAX_RADIUS = 15.0


def from_space(space: Tensor, c: Curvature) -> Tensor:
    """The point that has these space coordinates."""
    return torch.cat([(dot(space, space) + 1 / c).sqrt(), space], dim=-1)


def expmap0(tangent: Tensor, c: Curvature) -> Tensor:
    """The exponential map at the origin."""
    space, height, one = keys(tangent, c).split([tangent.shape[-1], 1, 1], dim=-1)
    return torch.cat([one + height, space], dim=-1) / c**0.5


def logmap0(point: Tensor, c: Curvature) -> Tensor:
    """The logarithmic map at the origin."""
    space = point[..., 1:]
    sinh = c**0.5 * norm(space)
    return space * (sinh.asinh() / sinh)


def distance(x: Tensor, y: Tensor, c: Curvature) -> Tensor:
    """The geodesic distance, exactly 0 for equal points at any radius.

    It subtracts the points' images on the unit ball, since their Minkowski product would cancel.
    """
    (x_space, x_time), (y_space, y_time) = _on_unit_sheet(x, c), _on_unit_sheet(y, c)
    gap = x_space / (1 + x_time) - y_space / (1 + y_time)
    excess = dot(gap, gap) * (1 + x_time) * (1 + y_time) / 2
    return arcosh1p(excess.squeeze(-1)) / c**0.5


def translate(point: Tensor, to: Tensor, c: Curvature) -> Tensor:
    """Move `point` by the isometry that slides the origin along a geodesic to `to`.

    `translate(expmap0(v), x)` is the exponential map at x of v transported there from the origin.
    """
    (space, time), (to_space, to_time) = _on_unit_sheet(point, c), _on_unit_sheet(to, c)
    moved = space + to_space * (time + dot(space, to_space) / (1 + to_time))
    return from_space(moved / c**0.5, c)


def opposite(point: Tensor) -> Tensor:
    """The reflection through the origin. Translating by it undoes translating by `point`."""
    return torch.cat([point[..., :1], -point[..., 1:]], dim=-1)


def keys(tangent: Tensor, c: Curvature) -> Tensor:
    """Exp(tangent) in the all-pairs form: `as_queries(keys(u)) · keys(v) = 1 − cosh(√c d(Exp u, Exp v))`.

    So one matrix product ranks all pairs by distance. A key is the point scaled to curvature −1, as
    (space, time − 1, 1). Leaving the 1 out of the time keeps the precision near the origin and at small c.
    """
    return _Keys.apply(tangent, torch.as_tensor(c, dtype=tangent.dtype))


def as_queries(keys: Tensor) -> Tensor:
    """The same points, for the other side of the product."""
    space, height, one = keys.split([keys.shape[-1] - 2, 1, 1], dim=-1)
    return torch.cat([space, -(one + height), -height], dim=-1)


def distance_from_product(product: Tensor, c: Curvature) -> Tensor:
    """The distance that an inner product of a query and a key stands for."""
    return arcosh1p(-product) * c**-0.5


def squared_distance_from_product(product: Tensor, c: Curvature) -> Tensor:
    """The square of `distance_from_product`, in half the passes."""
    return _SquaredDistance.apply(product, torch.as_tensor(c, dtype=product.dtype))


class _SquaredDistance(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, product: Tensor, c: Tensor) -> Tensor:
        product = product.clamp_max(-TINY)
        sinh = (product - 2).mul_(product).sqrt_()
        distance = torch.sub(sinh, product, out=product).log1p_()
        scaled = distance / c
        squared = distance.mul_(scaled)
        ctx.save_for_backward(scaled.div_(sinh).mul_(-2), squared, c)
        return squared

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        slope, squared, c = ctx.saved_tensors
        of_c = gradient.flatten() @ squared.flatten() / -c if ctx.needs_input_grad[1] else None
        return gradient * slope, of_c


class _Keys(torch.autograd.Function):
    """The hot spot of training. Its derivative is written out, which halves the passes over the batch."""

    @staticmethod
    def forward(ctx: Any, tangent: Tensor, c: Tensor) -> Tensor:
        length, root = norm(tangent), c.sqrt()
        radius = (length * root).clamp_max_(MAX_RADIUS)
        sinh = radius.sinh()
        stretch, cosh = sinh / length, radius.cosh()
        ctx.save_for_backward(tangent, root, length, radius, sinh, cosh, stretch)
        return torch.cat([tangent * stretch, sinh.square().div_(cosh + 1), torch.ones_like(sinh)], dim=-1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        tangent, root, length, radius, sinh, cosh, stretch = ctx.saved_tensors
        of_space, of_height = gradient[..., :-2], gradient[..., -2:-1]
        outward = dot(of_space, tangent).div_(length)
        of_radius = (outward * cosh).addcmul_(of_height, sinh).mul_(radius < MAX_RADIUS)
        of_length = (of_radius * root).sub_(outward.mul_(stretch))
        of_c = (of_radius * length).sum() / (2 * root) if ctx.needs_input_grad[1] else None
        return (of_space * stretch).addcmul_(tangent, of_length.div_(length)), of_c


def _on_unit_sheet(point: Tensor, c: Curvature) -> tuple[Tensor, Tensor]:
    space = c**0.5 * point[..., 1:]
    return space, (1 + dot(space, space)).sqrt()
