"""Negative sampling, on the model's device."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_WEIGHT_RESOLUTION = 2**36


def item_weights(
    rows: sparse.csr_matrix, items: np.ndarray, distribution: str, alpha: float = 1.0
) -> np.ndarray:
    """Whole-number weights over all columns of `rows`, and 0 outside `items`."""
    weights = np.zeros(rows.shape[1], dtype=np.int64)
    if distribution == "uniform":
        weights[items] = 1
    else:
        popularity = rows.getnnz(axis=0)[items].astype(np.float64) ** alpha
        weights[items] = np.ceil(popularity / popularity.sum() * _WEIGHT_RESOLUTION)
    return weights


class NegativeSampler:
    """Draws items that a user does not have, in proportion to their weights.

    Lay the items end to end, each as long as its weight, and cut out the user's own. A uniform point
    on what remains is an exact draw. It needs no retries, however much of the catalogue the user has.
    """

    def __init__(
        self, used: sparse.csr_matrix, weights: np.ndarray, device: torch.device | str = "cpu"
    ) -> None:
        used = used.sorted_indices()
        ends = weights.cumsum()
        self._length = int(ends[-1])
        users = np.repeat(np.arange(used.shape[0]), np.diff(used.indptr))
        cut = np.concatenate([[0], weights[used.indices].cumsum()])
        cut_before_user = cut[used.indptr]
        # Where each cut lies on its user's shortened line, with the users' lines laid end to end too.
        cuts = (
            (ends - weights)[used.indices] - (cut[:-1] - cut_before_user[users]) + users * (self._length + 1)
        )
        free = self._length - np.diff(cut_before_user)
        self._ends, self._cuts, self._cut, self._cut_before_user, self._free = (
            torch.from_numpy(each).to(device) for each in (ends, cuts, cut, cut_before_user, free)
        )
        self._last_item = int(np.flatnonzero(weights)[-1])

    def sample(self, users: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """One item for each entry of `users`. A user who has every item gets one of their own."""
        points = torch.randint(2**62, users.shape, device=users.device, generator=generator)
        points %= self._free[users].clamp_min(1)
        passed = torch.searchsorted(self._cuts, points + users * (self._length + 1), right=True)
        points += self._cut[passed] - self._cut_before_user[users]
        return torch.searchsorted(self._ends, points, right=True).clamp_max_(self._last_item)
