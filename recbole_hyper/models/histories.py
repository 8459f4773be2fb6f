"""Users' histories as the input of a model that has no table of users."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.interactions import EARLIEST, Interactions, pair_keys
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.layers.scoring import SameItems, Scorer


class HistoryColumns:
    """A column for each target item and then, with a `source_weight`, for each source item that has rows.

    A pair's strength is log₂(1 + its weight ÷ its log's median). So it is 1 where all weigh the same, the
    unit of the weights does not matter, and one item played a thousand times does not drown the rest.
    """

    def __init__(
        self, learned: Data, source_weight: float = 0.0, recency: float = 0.0, *, reads_weights: bool = True
    ) -> None:
        self._recency = 0.0 if learned.target.time is None else recency
        self._medians = [median_weight(log) if reads_weights else None for log in learned.logs]
        self._learned, self._source_weight = learned, source_weight
        self._source_items = [np.flatnonzero(log.has_item & bool(source_weight)) for log in learned.logs[1:]]
        widths = [len(learned.items), sum(map(len, self._source_items))]
        self.column_weights = np.repeat(np.array([1, source_weight], np.float32), widths)
        # With no user in common, a source's columns would never meet the target's. Its items must be the
        # link.
        in_target = learned.target.has_user
        self._joins_by_item = [
            bool(source_weight and each.as_target.any() and not in_target[each.rows.user].any())
            for each in learned.sources
        ]

    def narrowed(self, capabilities: Capabilities) -> Capabilities:
        """Without a source's columns, a model can serve no one from a source."""
        reads_sources = any(map(len, self._source_items))
        return capabilities if reads_sources else replace(capabilities, serves=frozenset({Audience.HISTORY}))

    def items(self) -> list[np.ndarray]:
        """The columns' ids, log by log."""
        of_sources = zip(self._learned.logs[1:], self._source_items, strict=True)
        return [self._learned.items.names, *(log.items.names[items] for log, items in of_sources)]

    def strengths(self, data: Data, *, favour_latest: bool = False) -> sparse.csr_matrix:
        """A row for each user of `data`. Training weighs early and late rows alike, and only lists do not."""
        target, *sources = (
            _strengths(log, median) for log, median in zip(data.logs, self._medians, strict=True)
        )
        if favour_latest and self._recency and data.target.time is not None:
            target.data *= recency_weights(data.target.pairs, self._recency)
        for source, rows, joins in zip(data.sources, sources, self._joins_by_item, strict=True):
            if joins:
                linked = np.flatnonzero(source.as_target)
                entries = (
                    np.full(len(linked), self._source_weight, np.float32),
                    (linked, source.as_target[linked]),
                )
                target = target + rows @ sparse.csr_matrix(entries, (rows.shape[1], target.shape[1]))
        blocks = [
            rows[:, items] for rows, items in zip(sources, self._source_items, strict=True) if len(items)
        ]
        return sparse.hstack([target, *blocks], "csr") if blocks else target

    def places(self, data: Data, strengths: sparse.csr_matrix) -> sparse.csr_matrix:
        """For each entry of `strengths`, its place among its user's, across all logs. The latest has 1.

        Ties share a place. Rows whose times do not compare with the target's count as the earliest.
        """
        strengths = strengths.sorted_indices()
        users = np.repeat(np.arange(strengths.shape[0]), np.diff(strengths.indptr))
        keys, times = pair_keys(users, strengths.indices), np.full(strengths.nnz, EARLIEST)
        for log, columns in self._timed_logs(data):
            pairs = log.pairs[columns[log.pairs.item] > 0]
            assert pairs.time is not None
            np.maximum.at(times, keys.searchsorted(pair_keys(pairs.user, columns[pairs.item])), pairs.time)
        places = places_from_latest(users, times).astype(np.float32)
        return sparse.csr_matrix((places, strengths.indices, strengths.indptr), strengths.shape)

    def _timed_logs(self, data: Data) -> Iterator[tuple[Interactions, np.ndarray]]:
        """Each log whose times count, with the column of each of its items, or 0."""
        start = len(data.items)
        if data.target.time is not None:
            yield data.target, np.arange(start)
        for source, learned, items, joins in zip(
            data.sources, self._learned.sources, self._source_items, self._joins_by_item, strict=True
        ):
            columns = np.zeros(len(source.rows.items), np.int64)
            columns[items], start = start + np.arange(len(items)), start + len(items)
            if source.rows.time is not None and learned.can_be_placed_in_time(self._learned.target):
                yield source.rows, columns
                if joins:
                    yield source.rows, source.as_target

    def with_same_items(self, scorer: Scorer, device: torch.device) -> Scorer:
        if not self._same_items:
            return scorer
        return SameItems(scorer, *(each.to(device) for each in self._same_items))

    @cached_property
    def _same_items(self) -> tuple[Tensor, ...]:
        """For each column, the target item that it is, and its source's share of the target's pairs."""
        target, sources = self._learned.target, self._learned.sources
        items = [
            source.as_target[columns] for source, columns in zip(sources, self._source_items, strict=True)
        ]
        lifts = [
            (own > 0) * (own.any() and _share_of_pairs(source, target))
            for source, own in zip(sources, items, strict=True)
        ]
        if not any(each.any() for each in lifts):
            return ()
        of_target = np.zeros(len(target.items), np.int64)
        return torch.tensor(np.concatenate([of_target, *items])), torch.tensor(
            np.concatenate([of_target, *lifts]), dtype=torch.get_default_dtype()
        )

    def weighted(self, strengths: sparse.csr_matrix) -> sparse.csr_matrix:
        """With `source_weight` applied."""
        values = strengths.data * self.column_weights[strengths.indices]
        return sparse.csr_matrix((values, strengths.indices, strengths.indptr), strengths.shape)


def median_weight(log: Interactions) -> float:
    return float(np.median(log.pairs.weight)) if len(log.pairs) else 1.0


def places_from_latest(users: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each row's place among its user's, where the latest has 1. Ties share the mean of their places."""
    order = np.lexsort((~times, users))
    users, times = users[order], times[order]
    is_first = np.ones(len(users), bool)
    is_first[1:] = (users[1:] != users[:-1]) | (times[1:] != times[:-1])
    starts = np.flatnonzero(is_first)
    sizes = np.diff(starts, append=len(users))
    places = np.empty(len(users))
    places[order] = np.repeat(starts - users.searchsorted(users[starts]) + (sizes + 1) / 2, sizes)
    return places


def recency_weights(pairs: Interactions, exponent: float) -> np.ndarray:
    """Weigh each user's kth latest item by k^−exponent, and keep their mean weight at 1.

    Ties share a place.
    """
    assert pairs.time is not None
    weights = places_from_latest(pairs.user, pairs.time) ** -exponent
    return weights * np.bincount(pairs.user)[pairs.user] / np.bincount(pairs.user, weights)[pairs.user]


def _share_of_pairs(source: Source, target: Interactions) -> float:
    """Of the target pairs of the source's users, the share that the source has too."""
    pairs, rows = target.pairs[source.rows.has_user[target.pairs.user]], source.rows
    return (
        float(replace(rows, item=source.as_target[rows.item]).contains(pairs.keys).mean())
        if len(pairs)
        else 0.0
    )


def _strengths(log: Interactions, median: float | None) -> sparse.csr_matrix:
    return log.matrix(
        None if median is None else np.log2(1 + log.pairs.weight / np.float32(median)).clip(1e-6, 100)
    )
