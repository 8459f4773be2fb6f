"""RecBole's ways to split rows, without its loops. For one seed, both give the same parts."""

import numpy as np
import torch

from recbole_hyper.errors import UserError
from recbole_hyper.settings.run import EvalArgs, Ratios

# SHOWN rows belong to users who are absent from training, and are those users' input at evaluation.
TRAIN, VALID, TEST, SHOWN = 0, 1, 2, 3

_HIDDEN_SHARE_OF_A_NEW_USER = 0.2


def assign_parts(
    users: np.ndarray, times: np.ndarray | None, is_shared: np.ndarray, arguments: EvalArgs, seed: int
) -> np.ndarray:
    """The part that each row goes to. `is_shared` says of each user whether the source has them too."""
    split = arguments.split
    if times is not None and arguments.order != "RO":
        order = times.argsort(kind="stable")
    else:
        order = torch.randperm(len(users), generator=torch.Generator().manual_seed(seed)).numpy()
    if split.TS:
        assert times is not None
        return _at_one_time(users, times, split.TS)
    if split.cold_start:
        return _hold_out_users(
            is_shared & (np.bincount(users, minlength=len(is_shared)) > 0), split.cold_start, seed
        )[users]
    if split.strong:
        sizes = np.bincount(users)
        parts = _hold_out_users(sizes > 1, split.strong, seed)[users]
        is_hidden = (
            _rows_to_go(users, order) < np.maximum(1, np.floor(sizes * _HIDDEN_SHARE_OF_A_NEW_USER))[users]
        )
        return np.where((parts == TRAIN) | is_hidden, parts, SHOWN)
    grouped = split.LS or arguments.group_by == "user"
    groups = users if grouped else np.zeros_like(users)
    sizes = np.bincount(groups)
    n_valid, n_test = _by_ratio(sizes, split.RS) if split.RS else _leave_one_out(sizes, str(split.LS))
    to_go = _rows_to_go(groups, order)
    return (to_go < (n_valid + n_test)[groups]).astype(np.int8) + (to_go < n_test[groups])


def _hold_out_users(is_eligible: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Each user's part. Half of the held-out users go to validation, and half to test."""
    eligible = np.random.default_rng(seed).permutation(np.flatnonzero(is_eligible))
    count = max(1, round(len(eligible) * share / 2))
    if 2 * count >= len(eligible):
        raise UserError(f"This protocol holds out whole users, and {len(eligible)} that qualify are too few.")
    parts = np.full(len(is_eligible), TRAIN, dtype=np.int8)
    parts[eligible[:count]], parts[eligible[count : 2 * count]] = VALID, TEST
    return parts


def _rows_to_go(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """How many rows of its group follow each row, in this order."""
    order = order[torch.from_numpy(groups[order]).argsort(stable=True).numpy()]
    to_go = np.empty(len(groups), dtype=np.int64)
    to_go[order] = np.bincount(groups).cumsum()[groups[order]] - 1 - np.arange(len(order))
    return to_go


def _by_ratio(sizes: np.ndarray, ratios: Ratios) -> tuple[np.ndarray, np.ndarray]:
    valid_share, test_share = (ratio / sum(ratios) * sizes for ratio in ratios[1:])
    n_valid, n_test = valid_share.astype(np.int64), test_share.astype(np.int64)
    # A part too small for one row still gets one, test first, while training keeps one.
    for count, share in ((n_test, test_share), (n_valid, valid_share)):
        count += (share > 0) & (share < 1) & (sizes - n_valid - n_test > 1)
    return n_valid, n_test


def _leave_one_out(sizes: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray]:
    n_test = (sizes > 1) * int(mode != "valid_only")
    return (sizes - n_test > 1) * int(mode != "test_only"), n_test


def _at_one_time(users: np.ndarray, times: np.ndarray, ratios: Ratios) -> np.ndarray:
    """Test on all rows after one moment, and validate on each user's latest rows before it."""
    train_share, _, test_share = (ratio / sum(ratios) for ratio in ratios)
    earlier = times <= np.quantile(times, 1 - test_share, method="lower")
    sizes = np.bincount(users[earlier])
    n_valid = sizes - (sizes * (train_share / (1 - test_share))).astype(np.int64)
    parts = np.full(len(users), TEST, dtype=np.int8)
    to_go = _rows_to_go(users[earlier], times[earlier].argsort(kind="stable"))
    parts[earlier] = to_go < n_valid[users[earlier]]
    return parts
