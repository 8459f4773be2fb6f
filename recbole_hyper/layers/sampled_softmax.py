"""A softmax over a sample of the catalogue."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from recbole_hyper.layers.losses import OUT_OF_REACH
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.sparse import SparseMatrix

# For the rivals, and the questions from a start to a stop: a mask of the rivals that do not count.
NoRivals = Callable[[Tensor, int, int], Tensor]

_LOGITS_KEPT = 2**24  # between the two passes
_LOGITS_IN_CACHE = 2**19


def logits_of(excess: Tensor, tau: float) -> Tensor:
    """−log cosh(distance) / τ, from cosh(distance) − 1, which it overwrites."""
    return excess.log1p_().mul_(-1 / tau)


class ItemSample:
    """Draws `count` items without repeats, in proportion to `weights`.

    A catalogue of `count` items or fewer is taken whole. Item 0 is the padding.
    """

    def __init__(self, weights: Tensor, count: int) -> None:
        self.count = min(count, int(weights[1:].count_nonzero()))
        self.chances = functional.pad(_capped_at_one(weights[1:].double(), self.count), (1, 0))
        self._ends = self.chances.cumsum(0)

    def draw(self) -> Tensor:
        """Evenly spaced points on the items laid end to end, each as long as its chance."""
        start = torch.rand((), dtype=torch.float64, device=self._ends.device)
        points = start + torch.arange(self.count, dtype=torch.float64, device=start.device)
        return torch.searchsorted(self._ends, points, right=True).clamp_max_(len(self._ends) - 1)

    def rivals(self) -> tuple[Tensor, Tensor]:
        """A draw, and what corrects each one's logit for its chance of being drawn.

        The padding leads, to take the mask of each item that was not drawn.
        """
        rivals = functional.pad(self.draw(), (1, 0))
        return rivals, self.chances[rivals].log().neg_().nan_to_num(posinf=-OUT_OF_REACH)

    def multinomial_loss(self, queries: Tensor, keys: Tensor, targets: SparseMatrix) -> Tensor:
        """Each row's cross-entropy of finding its items among a draw, by their inner products."""
        rivals, corrections = self.rivals()
        logits = inner_products(queries, keys.index_select(0, rivals)) + corrections.to(keys)
        own = targets.rows * len(rivals) + targets.places_among(rivals).index_select(0, targets.columns)
        mass = logits.view(-1).index_fill(0, own, -OUT_OF_REACH).view_as(logits).logsumexp(1)
        errors = functional.softplus(
            mass.index_select(0, targets.rows) - targets.products_at_entries(queries, keys)
        )
        return errors.new_zeros(len(targets)).index_add(0, targets.rows, errors)


class SampledSoftmax(ItemSample):
    """Each item to be found competes with a draw of others, by its bias − log cosh(distance) / τ."""

    def loss(
        self,
        queries: Tensor,
        keys: Tensor,
        biases: Tensor,
        tau: float,
        targets: SparseMatrix,
        no_rivals: NoRivals,
    ) -> Tensor:
        """The mean cross-entropy of the entries of `targets`, weighted by their values."""
        rivals, corrections = self.rivals()
        rival_keys, rival_biases = -keys.index_select(0, rivals), biases[rivals] + corrections.to(biases)

        def rival_mass(part: Tensor, start: int) -> Tensor:
            mask = no_rivals(rivals, start, start + len(part))
            return _RivalMass.apply(part, rival_keys, rival_biases, mask, tau)

        size = max(1, _LOGITS_KEPT // len(rivals))
        if len(queries) <= size:
            mass = rival_mass(queries, 0)
        else:  # computed again in the backward pass, so that memory does not grow with the batch
            parts = enumerate(queries.split(size))
            mass = torch.cat(
                [checkpoint(rival_mass, part, n * size, use_reentrant=False) for n, part in parts]
            )
        own = logits_of(-targets.products_at_entries(queries, keys), tau) + biases.index_select(
            0, targets.columns
        )
        errors = functional.softplus(mass.index_select(0, targets.rows) - own)
        return targets.values @ errors / targets.values.sum().clamp_min(1e-6)


class _RivalMass(torch.autograd.Function):
    """Each row's logsumexp of logits, a few rows at a time. A query times a key is cosh(distance) − 1."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, biases: Tensor, mask: Tensor, tau: float) -> Tensor:
        ctx.size = max(1, _LOGITS_IN_CACHE // len(keys)) if queries.is_cpu else len(queries)
        masses, slopes = [], []
        for part, is_masked in zip(queries.split(ctx.size), mask.split(ctx.size), strict=True):
            excess = inner_products(part, keys)
            logits = biases.sub(excess.log1p(), alpha=1 / tau).masked_fill_(is_masked, -OUT_OF_REACH)
            chances = logits.softmax(1)
            masses.append(logits.amax(1) - chances.amax(1).log())
            slopes.append(chances.div_(excess.add_(1)))
        ctx.tau = tau
        ctx.save_for_backward(queries, keys, *slopes)
        return torch.cat(masses)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        queries, keys, *slopes = ctx.saved_tensors
        factors, columns = gradient[:, None] * (-1 / ctx.tau), keys.T.contiguous()
        by_queries = torch.cat([inner_products(each, columns) for each in slopes]).mul_(factors)
        by_keys = torch.zeros_like(columns)
        for part, each in zip((queries * factors).split(ctx.size), slopes, strict=True):
            by_keys += inner_products(part.T, each.T)
        return by_queries, by_keys.T, None, None, None


def _capped_at_one(weights: Tensor, total: int) -> Tensor:
    """min(1, scale × weights), for the scale at which these add up to `total`."""
    largest = weights.sort(descending=True).values
    rest = largest.flip(0).cumsum(0).flip(0)[:total]
    # The scale that follows if the k largest are capped is never too large, and is right for one k.
    return (weights * ((total - torch.arange(total).to(rest)) / rest).max()).clamp_max(1)
