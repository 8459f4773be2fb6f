"""Curvature: its bounds, a learnable form, and the estimate from data."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

MIN_CURVATURE = 1e-6
MAX_CURVATURE = 10.0

# Gromov's δ of the unit Poincaré ball relative to its diameter (Khrulkov et al., 2020).
_BALL_DELTA = 0.144
# With fewer entries an item than this, a sample shows isolated points instead of the data's shape.
_MIN_ENTRIES_PER_ITEM = 4
_PAIRS_IN_FULL = 16


class LearnableCurvature(nn.Module):
    """A curvature that starts at `c` and cannot leave the bounds, whatever the optimiser does."""

    _LOW = math.log(MIN_CURVATURE)
    _SPAN = math.log(MAX_CURVATURE / MIN_CURVATURE)

    def __init__(self, c: float) -> None:
        super().__init__()
        position = torch.tensor((math.log(c) - self._LOW) / self._SPAN, dtype=torch.float64)
        self.logit = nn.Parameter(position.logit(eps=1e-7).float())

    def forward(self) -> Tensor:
        return (self._LOW + self._SPAN * self.logit.sigmoid()).exp()


@dataclass(frozen=True)
class CurvatureEstimate:
    """δ averaged over the trials, the c that it implies, and the spread of both between trials."""

    delta: float
    c: float
    delta_std: float
    c_std: float
    trials: int
    # 2δ ÷ the diameter: 0 for a tree, and at most 1.
    relative_delta: float
    # The users and items in each sample.
    sample_size: dict[str, int]


def curvature_from_delta(delta: float) -> float:
    """c = (0.144/δ)², within the bounds. A tree (δ = 0) gets the upper bound."""
    smallest_delta = _BALL_DELTA / math.sqrt(MAX_CURVATURE)
    return MAX_CURVATURE if delta <= smallest_delta else max((_BALL_DELTA / delta) ** 2, MIN_CURVATURE)


def gromov_delta(distances: Tensor) -> float:
    """Gromov's δ of a finite metric space, at the base point 0.

    This is the largest entry of (G ⊗ G) − G, for the Gromov products G and the max-min product ⊗.
    """
    products = (distances[0, :, None] + distances[0] - distances) / 2
    # The pairs with the smallest products are tried in full. That gives a good first value, and a floor
    # under every other product in each row.
    lowest, partners = products.topk(min(_PAIRS_IN_FULL, len(products)), largest=False)
    delta, highest = 0.0, products.clone().fill_diagonal_(0).amax(1)
    for own, others in zip(lowest.T, partners.T, strict=True):
        # No pivot lifts a pair above the highest product that either of its points has with another.
        rows = (torch.minimum(highest, highest[others]) - own > delta).nonzero().squeeze(1)
        if len(rows):
            through = products.index_select(0, rows).clamp_max_(products.index_select(0, others[rows]))
            delta = max(delta, float((through.amax(1) - own[rows]).max()))
    # Through a pivot k, any other pair (i, j) yields at most G[k, i] − floor[i] and, by the triangle
    # inequality, at most G[k, k] − G[k, i]. Rows that cannot beat the best value so far are left out,
    # which keeps the result exact and skips nearly all the work.
    headroom = torch.minimum(products - lowest[:, -1], products.diagonal()[:, None] - products)
    bounds, pivots = headroom.topk(min(2, len(products))).values[:, -1].sort(descending=True)
    for bound, pivot in zip(bounds.tolist(), pivots.tolist(), strict=True):
        if bound <= delta:
            break
        rows = (headroom[pivot] > delta).nonzero().squeeze(1)
        through = products[pivot, rows]
        direct = products.index_select(0, rows).index_select(1, rows)
        delta = max(delta, float(torch.minimum(through[:, None], through).sub_(direct).max()))
    return delta


def estimate_curvature(
    interactions: sparse.spmatrix,
    *,
    trials: int = 10,
    sample_size: int = 1500,
    rank: int = 100,
    seed: int = 0,
) -> CurvatureEstimate:
    """Estimate c from a users × items matrix, by the HAE paper's method.

    Each trial samples a square submatrix, takes its truncated SVD, and measures δ on the rows of VS.
    """
    matrix = sparse.csr_matrix(interactions > 0, dtype=np.float32)
    matrix = matrix[matrix.getnnz(axis=1) > 0][:, matrix.getnnz(axis=0) > 0]
    random = np.random.default_rng(seed)
    deltas, relative = [], []
    for _ in range(trials):
        block = _submatrix(matrix, sample_size, random)
        points = _item_points(block, rank, random)
        distances = torch.cdist(points, points).fill_diagonal_(0).float()
        deltas.append(gromov_delta(distances))
        relative.append(2 * deltas[-1] / (float(distances.max()) or 1))
    delta = float(np.mean(deltas))
    c_std = float(np.std([curvature_from_delta(each) for each in deltas]))
    size = dict(zip(("users", "items"), block.shape, strict=True))
    c, delta_std = curvature_from_delta(delta), float(np.std(deltas))
    return CurvatureEstimate(delta, c, delta_std, c_std, trials, float(np.mean(relative)), size)


def _submatrix(matrix: sparse.csr_matrix, size: int, random: np.random.Generator) -> sparse.csr_matrix:
    """A uniform sample or, where that would be nearly empty, one that follows the interactions."""

    def draw(weights: np.ndarray) -> np.ndarray:
        count = min(size, int(np.count_nonzero(weights)))
        return random.choice(len(weights), count, replace=False, p=weights / weights.sum())

    n_users, n_items = matrix.shape
    if matrix.nnz / n_items * min(1, size / n_users) >= _MIN_ENTRIES_PER_ITEM:
        return matrix[draw(np.ones(n_users))][:, draw(np.ones(n_items))]
    rows = matrix[draw(matrix.getnnz(axis=1))]
    return rows[:, draw(rows.getnnz(axis=0))]


def _item_points(block: sparse.csr_matrix, rank: int, random: np.random.Generator) -> Tensor:
    """The rows of VS for the SVD truncated at `rank`, in float64 so that equal rows stay equal."""
    if min(block.shape) <= rank:
        return torch.from_numpy(block.T.toarray()).double()
    dense = torch.from_numpy(block.toarray())
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**31)))
        _, values, vectors = torch.svd_lowrank(dense, q=min(rank + 20, *block.shape), niter=4)
    return (vectors * values)[:, :rank].double()
