"""The wrapped normal distribution on the hyperboloid (Nagano et al., 2019).

Noise is drawn from a diagonal normal at the origin, transported to the mean and mapped to the sheet.
"""

import math

import torch
from torch import Tensor

from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.numerics import Curvature, norm


def sample(mean: Tensor, std: Tensor, c: Curvature) -> tuple[Tensor, Tensor]:
    """Draw one point for each mean, differentiably. Returns the points and their log-densities."""
    noise = std * torch.randn_like(mean[..., 1:])
    return lorentz.translate(lorentz.expmap0(noise, c), mean, c), log_density_of_noise(noise, std, c)


def log_density(point: Tensor, mean: Tensor, std: Tensor, c: Curvature) -> Tensor:
    """The log-density at `point`, with respect to the hyperbolic volume."""
    centred = lorentz.translate(point, lorentz.opposite(mean), c)
    return log_density_of_noise(lorentz.logmap0(centred, c), std, c)


def log_density_of_noise(noise: Tensor, std: Tensor, c: Curvature) -> Tensor:
    """The log-density at the point to which `noise` is wrapped, whatever the mean."""
    flat = (-0.5 * (noise / std).square() - std.log() - 0.5 * math.log(2 * math.pi)).sum(-1)
    radius = c**0.5 * norm(noise).squeeze(-1)
    # log(sinh r / r), in a form that cannot overflow.
    log_stretch = radius + (-torch.expm1(-2 * radius) / (2 * radius)).log()
    return flat - (noise.shape[-1] - 1) * log_stretch
