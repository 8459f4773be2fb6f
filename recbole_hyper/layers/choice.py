"""Weights for some features, such that a softmax over each user's shortlist finds their held-out items."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

# A weight is believed to lie this near to its prior, in units of its feature's spread.
_PRIOR_STD = 0.5
# A feature stays if its weight is two standard errors from 0, and it gains this many nats for each row.
_LEAST_EVIDENCE, _LEAST_GAIN = 4.0, 5e-4
_NEWTON_STEPS, _HALVINGS = 12, 8
_CONVERGED = 2e-5
# Sharpening: how long a list is taken to be, and how far apart two scores must be for their order to be sure.
_LIST_LENGTH, _SOFTNESS = 12, 0.2
_SHARPENING_STEPS, _SHARPENING_RATE = 40, 0.04


@dataclass(frozen=True)
class Shortlists:
    """`features` is users × items × features. `wanted` weighs each held-out item, and is 0 for the others."""

    features: Tensor
    wanted: Tensor
    # False where a user has fewer items to choose from than the lists are long.
    is_listed: Tensor

    @classmethod
    def joined(cls, parts: list["Shortlists"]) -> "Shortlists":
        return cls(
            *map(
                torch.cat, zip(*((each.features, each.wanted, each.is_listed) for each in parts), strict=True)
            )
        )

    def standardised(self) -> tuple["Shortlists", Tensor]:
        """With features whose spread within a list is 1, and what each was divided by."""
        centred = (self.features - self.features[:, :1]) * self.is_listed[:, :, None]
        spread = centred.var(dim=1, correction=0).mean(0).sqrt()
        scale = torch.where(spread > 0, spread, 1)
        return replace(self, features=centred.div_(scale)), scale

    def scores(self, weights: Tensor) -> Tensor:
        return (self.features @ weights).masked_fill_(~self.is_listed, -1e4)

    def gain(self, weights: Tensor) -> float:
        """The discounted cumulative gain of the ranking by these weights, summed over the users."""
        ranked = self.wanted.gather(1, self.scores(weights).argsort(dim=1, descending=True, stable=True))
        return float(ranked.sum(0) @ torch.arange(2, ranked.shape[1] + 2).to(ranked).log2().reciprocal())


def fitted_weights(lists: Shortlists, prior: Tensor, is_optional: Tensor) -> Tensor:
    """The most probable weights. An optional feature that does not help gets exactly 0."""
    if not len(lists.wanted):
        return prior
    lists, scale = lists.standardised()
    n_rows = float(lists.wanted.sum().square() / lists.wanted.square().sum())
    wanted = lists.wanted * (n_rows / lists.wanted.sum())
    problem = _Problem(replace(lists, wanted=wanted), prior * scale)
    weights, covariance = problem.solve()
    # Dropping one feature moves the others' weights as their covariance says, so no pass is needed.
    is_open = is_optional.clone()
    while is_open.any():
        evidence = (weights.square() / covariance.diagonal()).masked_fill(~is_open, torch.inf)
        weakest = int(evidence.argmin())
        if evidence[weakest] >= max(_LEAST_EVIDENCE, 2 * _LEAST_GAIN * n_rows):
            break
        shift = covariance[weakest] / covariance[weakest, weakest]
        weights, covariance = (
            weights - shift * weights[weakest],
            covariance - shift.outer(covariance[weakest]),
        )
        is_open[weakest] = False
    return weights.to(prior) * (is_open | ~is_optional) / scale


@torch.enable_grad()
def sharpened(lists: Shortlists, weights: Tensor) -> Tensor:
    """These weights, moved to raise a smooth NDCG. A softmax cares as much for the 100th place as the 1st."""
    lists, scale = lists.standardised()
    users, places = lists.wanted.nonzero().T
    moving, is_used = (weights * scale).requires_grad_(), weights != 0
    spread = (lists.features @ moving.detach()).std()
    optimizer = torch.optim.Adam([moving])
    for step in range(_SHARPENING_STEPS):
        optimizer.param_groups[0]["lr"] = _SHARPENING_RATE * (1 - step / _SHARPENING_STEPS)
        scores = lists.features @ (moving * is_used)
        # At one scale, or the weights would just grow.
        scores = (scores * (spread / scores.std())).masked_fill(~lists.is_listed, -1e4)
        ranks = ((scores.index_select(0, users) - scores[users, places, None]) / _SOFTNESS).sigmoid().sum(
            1
        ) - 0.5
        gains = (3 - 3 * ranks / _LIST_LENGTH).sigmoid() / (2 + ranks).log2()
        optimizer.zero_grad()
        (-lists.wanted[users, places] @ gains).backward()
        optimizer.step()
    return moving.detach() / scale


@dataclass(frozen=True)
class _Problem:
    lists: Shortlists
    prior: Tensor

    def solve(self) -> tuple[Tensor, Tensor]:
        """By Newton's method. Returns the weights and their covariance."""
        weights, loss = self.prior, self._loss(self.prior)
        for _ in range(_NEWTON_STEPS):
            gradient, hessian = self._derivatives(weights)
            step = torch.linalg.solve(hessian, gradient).to(weights)
            for _ in range(_HALVINGS):
                if (lower := self._loss(weights - step)) < loss:
                    break
                step = step / 2
            else:
                break
            weights, gain, loss = weights - step, loss - lower, lower
            if gain < _CONVERGED * self.lists.wanted.sum():
                break
        return weights.double(), hessian.inverse()

    def _loss(self, weights: Tensor) -> float:
        errors = -(self.lists.wanted * self.lists.scores(weights).log_softmax(1)).sum()
        return float(errors + ((weights - self.prior) / _PRIOR_STD).square().sum() / 2)

    def _derivatives(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        features, wanted = self.lists.features, self.lists.wanted
        chances = self.lists.scores(weights).softmax(1)
        excess = (features - chances[:, None] @ features).flatten(0, 1)
        gradient = (weights - self.prior) / _PRIOR_STD**2 - wanted.flatten() @ excess
        excess *= (chances * wanted.sum(1, keepdim=True)).sqrt_().view(-1, 1)
        hessian = (excess.T @ excess).double()
        hessian.diagonal().add_(_PRIOR_STD**-2)
        return gradient.double(), hessian
