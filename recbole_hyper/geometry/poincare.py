"""The Poincaré ball of radius 1/√c.

Every Möbius operation rescales or mixes its arguments by factors that depend on norms and inner
products alone. The `*_scale` functions give those factors, so that a layer never has to form a
catalogue-wide vector just to measure it.
"""

from torch import Tensor

from recbole_hyper.geometry.numerics import TINY, Curvature, arcosh1p, dot, norm

# Norms are clipped at this share of the radius, as in the HAE paper.
EDGE = 1 - 1e-3


def project_scale(length: Tensor, c: Curvature) -> Tensor:
    """The factor that pulls a vector of this length back inside the ball."""
    return EDGE / (c**0.5 * length).clamp_min(EDGE)


def expmap0_scale(length: Tensor, c: Curvature) -> Tensor:
    """The factor that turns a tangent vector of this length into its image on the ball."""
    scaled = c**0.5 * length.clamp_min(TINY)
    return scaled.tanh().clamp_max(EDGE) / scaled


def logmap0_scale(length: Tensor, c: Curvature) -> Tensor:
    """The factor that turns a point of this norm into its tangent vector."""
    scaled = c**0.5 * length.clamp_min(TINY)
    return scaled.clamp_max(EDGE).atanh() / scaled


def matvec_scale(x_length: Tensor, mx_length: Tensor, c: Curvature) -> Tensor:
    """The factor s in M ⊗ x = s Mx, which is Exp(M Log x)."""
    stretch = logmap0_scale(x_length, c)
    return stretch * expmap0_scale(stretch * mx_length, c)


def add_scales(xx: Tensor, xy: Tensor, yy: Tensor, c: Curvature) -> tuple[Tensor, Tensor]:
    """The factors (a, b) in x ⊕ y = a x + b y, clipped to the ball, from the three inner products."""
    # ‖x + y‖², and a denominator written as a sum of terms that cannot cancel near the edge.
    joined = (xx + 2 * xy + yy).clamp_min(0)
    x_room, y_room = 1 - c * xx, 1 - c * yy
    denominator = x_room * y_room + c * joined
    clip = project_scale((joined / denominator).clamp_min(TINY).sqrt(), c) / denominator
    return (x_room + c * joined) * clip, x_room * clip


def project(x: Tensor, c: Curvature) -> Tensor:
    """Pull points back inside the ball."""
    return x * project_scale(norm(x), c)


def expmap0(tangent: Tensor, c: Curvature) -> Tensor:
    """The exponential map at the origin. The image lies at distance 2‖tangent‖."""
    return tangent * expmap0_scale(norm(tangent), c)


def logmap0(point: Tensor, c: Curvature) -> Tensor:
    """The logarithmic map at the origin."""
    return point * logmap0_scale(norm(point), c)


def mobius_add(x: Tensor, y: Tensor, c: Curvature) -> Tensor:
    """x ⊕ y, for points inside the ball."""
    a, b = add_scales(dot(x, x), dot(x, y), dot(y, y), c)
    return a * x + b * y


def distance(x: Tensor, y: Tensor, c: Curvature) -> Tensor:
    """The geodesic distance."""
    x, y = project(x, c), project(y, c)
    excess = 2 * c * dot(x - y, x - y) / ((1 - c * dot(x, x)) * (1 - c * dot(y, y)))
    return arcosh1p(excess.squeeze(-1)) / c**0.5
