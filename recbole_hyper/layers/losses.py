"""Ranking, contrastive and reconstruction losses."""

import torch
from torch import Tensor
from torch.nn import functional

from recbole_hyper.layers.sparse import SparseMatrix

# Added to a distance to rule the pair out. Infinity would turn gradients into NaN.
OUT_OF_REACH = 1e9


def margin_loss(
    positive: Tensor, negatives: Tensor, weights: Tensor, margin: float, *, over_active: bool
) -> Tensor:
    """The weighted mean of max(0, d²₊ − d²₋ + margin), for one column of d²₊ and rows of d²₋.

    With `over_active`, triples that already keep the margin do not count towards the mean, so that the
    gradient does not fade as they become the majority.
    """
    hinges = ((positive + margin) - negatives).relu_()
    if over_active:
        total = weights @ hinges.detach().sign().sum(1)
    else:
        total = weights.sum() * negatives.shape[1]
    return weights @ hinges.sum(1) / total.clamp_min(weights.min())


def softmax_loss(positive: Tensor, negatives: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """The weighted mean cross-entropy of the positive among its negatives, on logits −d²/temperature."""
    logits = torch.cat([positive, negatives], dim=1) / -temperature
    return -(weights @ logits.log_softmax(1)[:, 0]) / weights.sum()


def contrastive_loss(similarities: Tensor, excluded: Tensor, temperature: float) -> Tensor:
    """The mean over anchors of −log(exp(s₊/τ) / Σ exp(s₋/τ)). As in the paper, the sum leaves out s₊.

    The last axis holds s₊ and then each s₋. `excluded` marks false negatives. An anchor that is left
    with no negative adds nothing.
    """
    positive, negatives = (similarities / temperature).split([1, excluded.shape[-1]], dim=-1)
    losses = negatives.sub(excluded.to(negatives.dtype), alpha=OUT_OF_REACH).logsumexp(-1) - positive[..., 0]
    return (losses * ~excluded.all(-1)).mean(-1)


def multinomial_loss(logits: Tensor, targets: SparseMatrix) -> Tensor:
    """Each row's negative log-likelihood of its items under a softmax over the catalogue."""
    return -_sum_at(logits.log_softmax(1), targets)


def cross_entropy_loss(logits: Tensor, targets: SparseMatrix) -> Tensor:
    """Each row's binary cross-entropy, summed over the catalogue."""
    return functional.softplus(logits).sum(1) - _sum_at(logits, targets)


def _sum_at(dense: Tensor, entries: SparseMatrix) -> Tensor:
    picked = dense.flatten().index_select(0, entries.rows * dense.shape[1] + entries.columns)
    return dense.new_zeros(len(dense)).index_add(0, entries.rows, picked)
