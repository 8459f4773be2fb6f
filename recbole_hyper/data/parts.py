"""The part of a split that each target row goes to. For one seed, RS and LS give RecBole's own parts."""

import numpy as np
import torch

from recbole_hyper.data.interactions import Interactions, pair_keys
from recbole_hyper.errors import UserError
from recbole_hyper.settings.evaluation import EvalArgs, Ratios

# In the order in which they become known. SHOWN rows belong to users who are absent from training, and are
# those users' input at evaluation.
TRAIN, SHOWN, VALID, TEST = range(4)

_HIDDEN_SHARE_OF_A_NEW_USER = 0.2
_VALID_SHARE_BEFORE_A_CUTOFF = 0.1


def assign_parts(rows: Interactions, is_shared: np.ndarray, arguments: EvalArgs, seed: int) -> np.ndarray:
    """All rows of a pair go to one part. The split follows time if the rows have times.

    `is_shared` says of each user whether a source has them too.
    """
    split, pair = arguments.split, rows.pair_numbers
    users = np.empty(pair.max() + 1, dtype=np.int64)
    users[pair] = rows.user
    if rows.time is None:
        order = torch.randperm(len(users), generator=torch.Generator().manual_seed(seed)).numpy()
    else:
        by_time = rows.time.argsort(kind="stable")
        latest = np.zeros_like(users)
        np.maximum.at(latest, pair[by_time], np.arange(len(rows)))
        latest_rows = by_time[np.sort(latest)]
        order = pair[latest_rows]
        if split.TS:
            return _at_one_time(users, order, rows.time[latest_rows], split.TS)[pair]
    sizes = np.bincount(users, minlength=len(is_shared))
    if split.cold_start:
        return _hold_out_users(is_shared & (sizes > 0), split.cold_start, seed)[rows.user]
    if split.strong:
        parts = _hold_out_users(sizes > 1, split.strong, seed)[users]
        n_hidden = np.maximum(1, np.floor(sizes * _HIDDEN_SHARE_OF_A_NEW_USER))
        return np.where((parts == TRAIN) | (_rows_to_go(users, order) < n_hidden[users]), parts, SHOWN)[pair]
    if not split.LS and arguments.group_by != "user":
        users, sizes = np.zeros_like(users), np.array([len(users)])
    n_valid, n_test = _by_ratio(sizes, split.RS) if split.RS else _leave_one_out(sizes, str(split.LS))
    to_go = _rows_to_go(users, order)
    parts = (to_go < (n_valid + n_test)[users]) * np.int8(VALID) + (to_go < n_test[users])
    return parts[pair]


def validation_moment(times: np.ndarray, cutoff: int) -> int:
    """Under a cut-off, the rows after this moment and up to the cut-off are for validation."""
    earlier = times[times <= cutoff]
    moment = np.quantile(earlier, 1 - _VALID_SHARE_BEFORE_A_CUTOFF, method="lower")
    candidates = earlier[(earlier <= moment) & (earlier < earlier.max())]
    return int(candidates.max()) if len(candidates) else cutoff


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
    # Sorting a group and a place as one number is several times as fast as a stable argsort.
    keys = np.sort(pair_keys(groups[order], np.arange(len(order))))
    to_go = np.empty(len(groups), dtype=np.int64)
    to_go[order[keys & (2**32 - 1)]] = (
        np.bincount(keys >> 32).cumsum()[keys >> 32] - 1 - np.arange(len(order))
    )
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


def _at_one_time(
    users: np.ndarray, order: np.ndarray, sorted_times: np.ndarray, ratios: Ratios
) -> np.ndarray:
    """Test on all rows after one moment, and validate on each user's latest rows before it."""
    train_share, _, test_share = (ratio / sum(ratios) for ratio in ratios)
    earlier = order[sorted_times <= np.quantile(sorted_times, 1 - test_share, method="lower")]
    sizes = np.bincount(users[earlier])
    n_valid = sizes - (sizes * (train_share / (1 - test_share))).astype(np.int64)
    parts = np.full(len(users), TEST, dtype=np.int8)
    parts[earlier] = (_rows_to_go(users, earlier)[earlier] < n_valid[users[earlier]]) * VALID
    return parts
