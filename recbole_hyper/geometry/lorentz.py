"""The Lorentz model: the upper sheet of ⟨x, x⟩ = −1/c, with the time coordinate first.

A tangent vector at the origin is given without its time coordinate, which is always 0. Functions
derive a point's time from its space coordinates, so a point that drifted off the sheet does no harm.
"""

import torch
from torch import Tensor

from recbole_hyper.geometry.numerics import Curvature, arcosh1p, dot, norm

# The cap on √c × the distance from the origin. Two points at the cap still have a finite cosh² of
# their distance in float32.
MAX_RADIUS = 15.0


def from_space(space: Tensor, c: Curvature) -> Tensor:
    """The point that has these space coordinates."""
    return torch.cat([(dot(space, space) + 1 / c).sqrt(), space], dim=-1)


def expmap0(tangent: Tensor, c: Curvature) -> Tensor:
    """The exponential map at the origin."""
    space, height = _unit_expmap0(tangent, c)
    return torch.cat([1 + height, space], dim=-1) / c**0.5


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


def queries(tangent: Tensor, c: Curvature) -> Tensor:
    """One side of the all-pairs form: `queries(u) · keys(v) = 1 − cosh(√c d(Exp u, Exp v))`.

    So one matrix product ranks all pairs by distance. Heights above the origin stand in for time
    coordinates, which keeps the precision near the origin and at small c.
    """
    space, height = _unit_expmap0(tangent, c)
    return torch.cat([space, -1 - height, -height], dim=-1)


def keys(tangent: Tensor, c: Curvature) -> Tensor:
    """The other side of `queries`."""
    space, height = _unit_expmap0(tangent, c)
    return torch.cat([space, height, torch.ones_like(height)], dim=-1)


def distance_from_product(product: Tensor, c: Curvature) -> Tensor:
    """The distance that an inner product of `queries` and `keys` stands for."""
    return arcosh1p(-product) / c**0.5


def _unit_expmap0(tangent: Tensor, c: Curvature) -> tuple[Tensor, Tensor]:
    """Exp(tangent), scaled to the sheet of curvature −1: its space coordinates, and its time − 1."""
    length = norm(tangent)
    radius = (c**0.5 * length).clamp_max(MAX_RADIUS)
    return tangent * (radius.sinh() / length), 2 * (radius / 2).sinh().square()


def _on_unit_sheet(point: Tensor, c: Curvature) -> tuple[Tensor, Tensor]:
    space = c**0.5 * point[..., 1:]
    return space, (1 + dot(space, space)).sqrt()
