"""The rows of one log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from recbole_hyper.data.vocabulary import Vocabulary

EARLIEST, LATEST = np.iinfo(np.int64).min + 1, np.iinfo(np.int64).max - 2
# Times below this, in 1973, are taken for counts, such as places in a list, and not for dates.
FIRST_DATE = 10**17


@dataclass(frozen=True, eq=False)
class Interactions:
    """An entry in each array for each row. A user may have an item in several rows.

    `time` is in nanoseconds since 1970. A row that is no positive, such as a dislike, is only seen:
    no model learns from it, and its item is not recommended to its user.
    """

    users: Vocabulary
    items: Vocabulary
    user: np.ndarray
    item: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None
    is_positive: np.ndarray

    @classmethod
    def of(cls, users: Vocabulary, items: Vocabulary, user: np.ndarray, item: np.ndarray) -> "Interactions":
        """Positives of weight 1, without times."""
        return cls(users, items, user, item, np.ones(len(user), np.float32), None, np.ones(len(user), bool))

    @classmethod
    def joined(cls, logs: Sequence["Interactions"], *, untimed_at: int = EARLIEST) -> "Interactions":
        """One after another, in the vocabularies of the last. They have times if the first has."""
        if len(logs) == 1:
            return logs[0]
        user, item, weight, is_positive = (
            np.concatenate(each)
            for each in zip(*((log.user, log.item, log.weight, log.is_positive) for log in logs), strict=True)
        )
        times = [np.full(len(log), untimed_at) if log.time is None else log.time for log in logs]
        time = None if logs[0].time is None else np.concatenate(times)
        return cls(logs[-1].users, logs[-1].items, user, item, weight, time, is_positive)

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: np.ndarray) -> "Interactions":
        """The rows of a mask, or at these positions."""
        if rows.dtype == bool and rows.all():
            return self
        time = None if self.time is None else self.time[rows]
        arrays = self.user[rows], self.item[rows], self.weight[rows], time, self.is_positive[rows]
        return Interactions(self.users, self.items, *arrays)

    @property
    def positives(self) -> "Interactions":
        return self[self.is_positive]

    @property
    def has_dates(self) -> bool:
        return self.time is not None and self.time.max(initial=0) >= FIRST_DATE

    @property
    def keys(self) -> np.ndarray:
        """For each row, a number that stands for its user and item."""
        return pair_keys(self.user, self.item)

    @cached_property
    def has_user(self) -> np.ndarray:
        """For each user, whether they have a row."""
        return _marked(self.user, len(self.users))

    @cached_property
    def has_item(self) -> np.ndarray:
        return _marked(self.item, len(self.items))

    def contains(self, keys: np.ndarray) -> np.ndarray:
        return pd.Index(keys).isin(self.keys)

    def renumbered(self, users: Vocabulary, items: Vocabulary) -> "Interactions":
        """In these vocabularies, each extended by the ids that it lacks."""
        users, user_numbers = users.extended(self.users, self.has_user)
        items, item_numbers = items.extended(self.items, self.has_item)
        return replace(
            self, users=users, items=items, user=user_numbers[self.user], item=item_numbers[self.item]
        )

    @cached_property
    def pair_numbers(self) -> np.ndarray:
        """For each row, the number of its user-item pair, in order of first appearance."""
        keys = self.keys
        keys.sort()
        return (
            pd.factorize(self.keys)[0]
            if (keys[1:] == keys[:-1]).any()
            else np.arange(len(keys), dtype=np.int32)
        )

    @cached_property
    def pairs(self) -> "Interactions":
        """The positives, a row for each pair, by user and then item.

        Repeats add weight and refresh the time.
        """
        rows = self.positives
        keys = rows.keys
        if (keys[1:] > keys[:-1]).all():
            return replace(rows)  # a copy, or it would be its own attribute, and be freed late
        if (
            rows.time is None and (rows.weight == 1).all()
        ):  # then the keys say all, and sort several times as fast
            keys.sort()
            rows = replace(rows, user=(keys >> 32).astype(np.int32), item=keys.astype(np.int32))
        else:
            order = keys.argsort()
            rows, keys = rows[order], keys[order]
        is_first = np.r_[True, keys[1:] != keys[:-1]]
        if is_first.all():
            return rows
        starts = np.flatnonzero(is_first)
        time = None if rows.time is None else np.maximum.reduceat(rows.time, starts)
        weight = np.add.reduceat(rows.weight, starts, dtype=np.float64).astype(np.float32)
        return replace(rows[starts], weight=weight, time=time)

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_matrix:
        """Users × items, with a 1, or one of `values`, for each of its `pairs`."""
        pairs = self.pairs
        offsets = pairs.user.searchsorted(np.arange(len(self.users) + 1, dtype=pairs.user.dtype))
        values = np.ones(len(pairs), np.float32) if values is None else values
        return sparse.csr_matrix(
            (values, pairs.item.copy(), offsets), shape=(len(self.users), len(self.items))
        )

    def seen(self) -> sparse.csr_matrix:
        """`matrix` of all rows, positive or not."""
        rows = (
            self if self.is_positive.all() else Interactions.of(self.users, self.items, self.user, self.item)
        )
        return rows.matrix()

    def first_of_each_pair(self, *, last: bool = False) -> np.ndarray:
        """The positions of those rows, first or last by time if there is any."""
        order = np.arange(len(self)) if self.time is None else self.time.argsort(kind="stable")
        return np.sort(order[~pd.Index(self.keys[order]).duplicated("last" if last else "first")])


def pair_keys(user: np.ndarray, item: np.ndarray) -> np.ndarray:
    keys = np.left_shift(user, 32, dtype=np.int64)
    return np.bitwise_or(keys, item, out=keys)


def _marked(numbers: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[numbers] = True
    mask.flags.writeable = False
    return mask
