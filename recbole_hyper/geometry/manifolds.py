"""The hyperboloid for geoopt's optimisers."""

import torch
from torch import Tensor

from recbole_hyper.geometry._geoopt import geoopt
from recbole_hyper.geometry.numerics import TINY, dot, norm

# On dense data, SGD overshoots at the busiest nodes and then runs away. A longer step is cut to this,
# and its momentum with it.
_LONGEST_STEP = 0.1


class UnitHyperboloid(geoopt.Lorentz):
    """Curvature −1, the only one for which geoopt's Riemannian gradient is right.

    A step is in closed form here. geoopt's own transport takes two logarithms, and many more passes.
    """

    def egrad2rgrad(self, x: Tensor, u: Tensor, *, dim: int = -1) -> Tensor:
        along = dot(x, u)
        u[..., 0].neg_()
        return u.addcmul_(x, along)

    def retr_transp(self, x: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        asked = _minkowski(u, u).clamp_min_(TINY).sqrt_()
        length = asked.clamp_max(_LONGEST_STEP)
        y = put_on_sheet_((x * length.cosh()).addcmul_(u, length.sinh() / asked))
        moved = torch.add(x, y).mul_(_minkowski(y, v) / (1 + length.cosh())).add_(v)
        return y, moved.mul_(length / asked)


def put_on_sheet_(points: Tensor) -> Tensor:
    """Set each point's time from its space coordinates, in place."""
    points[..., :1] = norm(points[..., 1:]).square_().add_(1).sqrt_()
    return points


def _minkowski(x: Tensor, y: Tensor) -> Tensor:
    return dot(x, y).addcmul_(x[..., :1], y[..., :1], value=-2)
