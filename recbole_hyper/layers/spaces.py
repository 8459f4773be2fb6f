"""The spaces in which graph models compare users and items, given as tangent vectors at the origin."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.numerics import Curvature, dot, norm


class Space(ABC):
    """The inner product of a query and a key grows as their points get nearer."""

    @abstractmethod
    def keys(self, tangent: Tensor) -> Tensor:
        """The points that tangent vectors lead to, in the form for the items' side of a product."""

    @abstractmethod
    def as_queries(self, keys: Tensor) -> Tensor:
        """The same points, in the form for the users' side."""

    def queries(self, tangent: Tensor) -> Tensor:
        """The points that tangent vectors lead to, in the form for the users' side."""
        return self.as_queries(self.keys(tangent))

    @abstractmethod
    def squared_distance(self, product: Tensor) -> Tensor:
        """The squared distance that an inner product of a query and a key stands for."""

    @abstractmethod
    def contrast_keys(self, tangent: Tensor) -> Tensor:
        """Keys for the contrastive tasks."""

    @abstractmethod
    def similarity(self, product: Tensor) -> Tensor:
        """The similarity that an inner product of a query and a key from `contrast_keys` stands for."""


@dataclass(frozen=True)
class Hyperboloid(Space):
    c: Curvature

    def keys(self, tangent: Tensor) -> Tensor:
        return lorentz.keys(tangent, self.c)

    def as_queries(self, keys: Tensor) -> Tensor:
        return lorentz.as_queries(keys)

    def squared_distance(self, product: Tensor) -> Tensor:
        return lorentz.squared_distance_from_product(product, self.c)

    def contrast_keys(self, tangent: Tensor) -> Tensor:
        return self.keys(tangent)

    def similarity(self, product: Tensor) -> Tensor:
        return -lorentz.distance_from_product(product, self.c)


class Flat(Space):
    """The paper's Euclidean ablation: no exponential map, and cosine similarity."""

    def as_queries(self, keys: Tensor) -> Tensor:
        return torch.cat([2 * keys[..., :-2], -keys[..., -2:].flip(-1)], dim=-1)

    def keys(self, tangent: Tensor) -> Tensor:
        squared = dot(tangent, tangent)
        return torch.cat([tangent, squared, torch.ones_like(squared)], dim=-1)

    def squared_distance(self, product: Tensor) -> Tensor:
        return -product

    def contrast_keys(self, tangent: Tensor) -> Tensor:
        # The squared length is set to 1 even for a zero vector, whose cosine with anything is 0.
        return functional.pad(tangent / norm(tangent), (0, 2), value=1.0)

    def similarity(self, product: Tensor) -> Tensor:
        return 1 + product / 2
