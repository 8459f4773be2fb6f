"""The spaces in which graph models compare users and items, given as tangent vectors at the origin."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.numerics import Curvature, dot, norm


class Space(ABC):
    """The inner product of a query and a key grows as their points get nearer."""

    @abstractmethod
    def queries(self, tangent: Tensor) -> Tensor: ...

    @abstractmethod
    def keys(self, tangent: Tensor) -> Tensor: ...

    @abstractmethod
    def squared_distance(self, product: Tensor) -> Tensor:
        """The squared distance that an inner product of a query and a key stands for."""

    @abstractmethod
    def similarities(self, anchors: Tensor, others: Tensor) -> Tensor:
        """Each anchor's contrastive similarity to its positive, and then to every negative.

        `others` holds one positive for each anchor, followed by the negatives that all anchors share.
        """


@dataclass(frozen=True)
class Hyperboloid(Space):
    c: Curvature

    def queries(self, tangent: Tensor) -> Tensor:
        return lorentz.queries(tangent, self.c)

    def keys(self, tangent: Tensor) -> Tensor:
        return lorentz.keys(tangent, self.c)

    def squared_distance(self, product: Tensor) -> Tensor:
        return lorentz.distance_from_product(product, self.c).square()

    def similarities(self, anchors: Tensor, others: Tensor) -> Tensor:
        return -lorentz.distance_from_product(_products(self.queries(anchors), self.keys(others)), self.c)


class Flat(Space):
    """The paper's Euclidean ablation: no exponential map, and cosine similarity."""

    def queries(self, tangent: Tensor) -> Tensor:
        squared = dot(tangent, tangent)
        return torch.cat([2 * tangent, -torch.ones_like(squared), -squared], dim=-1)

    def keys(self, tangent: Tensor) -> Tensor:
        squared = dot(tangent, tangent)
        return torch.cat([tangent, squared, torch.ones_like(squared)], dim=-1)

    def squared_distance(self, product: Tensor) -> Tensor:
        return -product

    def similarities(self, anchors: Tensor, others: Tensor) -> Tensor:
        return _products(anchors / norm(anchors), others / norm(others))


def _products(anchors: Tensor, others: Tensor) -> Tensor:
    count = anchors.shape[-2]
    positives, negatives = others.split([count, others.shape[-2] - count], dim=-2)
    return torch.cat([dot(anchors, positives), anchors @ negatives.mT], dim=-1)
