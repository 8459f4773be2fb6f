"""Ranking, contrastive and reconstruction losses."""

import torch
from torch import Tensor
from torch.nn import functional

from recbole_hyper.layers.sparse import SparseMatrix

# Added to a distance to rule the pair out. Infinity would turn gradients into NaN.
OUT_OF_REACH = 1e9
_LEAST_TOTAL = 1e-12  # of weights that may all be 0


def margin_loss(
    near: Tensor,
    far: Tensor,
    pairs: SparseMatrix,
    weights: Tensor,
    margin: float | Tensor,
    *,
    row_balance: float,
    over_active: bool,
) -> Tensor:
    """The weighted mean of max(0, near[e] − far[user of e, k] + margin) over all entries e and negatives k.

    `near` has a squared distance for each entry of `pairs`. `far` and `weights` have its rows. A triple is
    active while it breaks the margin. An entry with n active triples weighs n^−row_balance, so that the
    hardest do not drown the rest. With `over_active`, only active triples count towards the mean,
    so that the gradient does not fade as they become few.
    """
    reach, owners = near + margin, pairs.rows
    # Once the active triples are known the loss is linear, so the backward pass never sees them all.
    with torch.no_grad():
        active = far.index_select(0, owners).lt_(reach[:, None])
        counts = active.sum(1)
        row_weights = counts.clamp_min(1).pow_(-row_balance).mul_(weights.index_select(0, owners))
        near_weights = counts * row_weights
        far_weights = pairs.sum_by_row(active, row_weights)
        total = near_weights.sum() if over_active else row_weights.sum() * far.shape[1]
    return (near_weights @ reach - far_weights.view(-1) @ far.view(-1)) / total.clamp_min(_LEAST_TOTAL)


def softmax_loss(
    near: Tensor, far: Tensor, pairs: SparseMatrix, weights: Tensor, temperature: float
) -> Tensor:
    """The weighted mean cross-entropy of each row's positive among its negatives, on logits −d²/temperature.

    The arguments are those of `margin_loss`.
    """
    owners = pairs.rows
    rivals = (far / -temperature).logsumexp(1)[owners]
    return (
        weights[owners]
        @ functional.softplus(rivals + near / temperature)
        / weights[owners].sum().clamp_min(_LEAST_TOTAL)
    )


def contrastive_loss(similarities: Tensor, excluded: Tensor, temperature: float) -> Tensor:
    """The mean over anchors of −log(exp(s₊/τ) / Σ exp(s₋/τ)). As in the paper, the sum leaves out s₊.

    The last axis holds s₊ and then each s₋. `excluded` marks false negatives. An anchor that is left
    with no negative adds nothing.
    """
    positive, negatives = (similarities / temperature).split([1, excluded.shape[-1]], dim=-1)
    losses = negatives.sub(excluded.to(negatives.dtype), alpha=OUT_OF_REACH).logsumexp(-1) - positive[..., 0]
    return (losses * ~excluded.all(-1)).mean(-1)


def pointwise_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """The mean binary cross-entropy of these logits."""
    return (functional.softplus(-positive).mean() + functional.softplus(negative).mean()) / 2


def pairwise_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """The mean BPR loss of these scores."""
    return functional.softplus(negative - positive).mean()


def info_nce_loss(anchors: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """The mean cross-entropy of finding each anchor's own positive among all, by cosine."""
    logits = functional.normalize(anchors) @ functional.normalize(positives).T / temperature
    return -logits.log_softmax(1).diagonal().mean()


def multinomial_loss(logits: Tensor, targets: SparseMatrix) -> Tensor:
    """Each row's negative log-likelihood of its items under a softmax over the catalogue."""
    return -_sum_at(logits.log_softmax(1), targets)


def cross_entropy_loss(logits: Tensor, targets: SparseMatrix) -> Tensor:
    """Each row's binary cross-entropy, summed over the catalogue."""
    return functional.softplus(logits).sum(1) - _sum_at(logits, targets)


def _sum_at(dense: Tensor, entries: SparseMatrix) -> Tensor:
    picked = dense.flatten().index_select(0, entries.rows * dense.shape[1] + entries.columns)
    return dense.new_zeros(len(dense)).index_add(0, entries.rows, picked)
