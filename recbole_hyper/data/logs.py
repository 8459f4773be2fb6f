"""All the logs that a model may learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from recbole_hyper.data.interactions import LATEST, Interactions, pair_keys
from recbole_hyper.data.vocabulary import Vocabulary

AnyData = TypeVar("AnyData", bound="Data")


@dataclass(frozen=True, eq=False)
class Source:
    """A log that helps. For each of its items, `as_target` has the target's number for that item, or 0."""

    name: str
    rows: Interactions
    as_target: np.ndarray

    def can_be_placed_in_time(self, target: Interactions) -> bool:
        return self.rows.time is not None and self.rows.has_dates == target.has_dates

    def before(self, held_out: Interactions) -> Interactions:
        """Its rows, without those that could give these target rows away."""
        if held_out.time is None or not self.can_be_placed_in_time(held_out):
            return self.rows[~held_out.contains(pair_keys(self.rows.user, self.as_target[self.rows.item]))]
        moments = np.full(len(held_out.users), LATEST)
        np.minimum.at(moments, held_out.user, held_out.time)
        return self.rows[self.rows.time < moments[self.rows.user]]


@dataclass(frozen=True, eq=False)
class Tags:
    """What a table of items says. `matrix` is its items × `tags`, which are spelt column=value."""

    items: Vocabulary
    tags: Vocabulary
    matrix: sparse.csr_matrix
    titles: np.ndarray | None

    def updated_by(self, new: "Tags") -> "Tags":
        """An item of both tables has the new one's tags in that one's columns, and keeps its others."""
        (items, item_numbers), (tags, tag_numbers) = (
            self.items.extended(new.items),
            self.tags.extended(new.tags),
        )
        columns = np.array([name.partition("=")[0] for name in tags.names], dtype=object)
        before, added = self.matrix.tocoo(), new.matrix.tocoo()
        is_renewed = pd.Index(columns).isin(columns[tag_numbers])
        stays = ~(np.isin(before.row, item_numbers) & is_renewed[before.col])
        entries = (
            np.r_[before.row[stays], item_numbers[added.row]],
            np.r_[before.col[stays], tag_numbers[added.col]],
        )
        matrix = sparse.csr_matrix((np.ones(len(entries[0]), np.float32), entries), (len(items), len(tags)))
        titles = np.full(len(items), "", dtype=object)
        for numbers, given in ((np.arange(len(self.items)), self.titles), (item_numbers, new.titles)):
            if given is not None:
                titles[numbers[given != ""]] = given[given != ""]
        return Tags(items, tags, matrix, None if self.titles is None and new.titles is None else titles)


@dataclass(frozen=True, eq=False)
class Data:
    """A target, whose items get recommended, and any number of sources. All have one vocabulary of users."""

    target: Interactions
    sources: tuple[Source, ...] = ()
    tags: Tags | None = None

    @property
    def users(self) -> Vocabulary:
        return self.target.users

    @property
    def items(self) -> Vocabulary:
        """The target's."""
        return self.target.items

    @property
    def logs(self) -> list[Interactions]:
        """The target, and then the sources."""
        return [self.target, *(source.rows for source in self.sources)]

    def with_logs(self: AnyData, logs: Sequence[Interactions]) -> AnyData:
        sources = (replace(each, rows=rows) for each, rows in zip(self.sources, logs[1:], strict=True))
        return replace(self, target=logs[0], sources=tuple(sources))

    def with_tags(self, tags: Tags | None) -> "Data":
        """The target's vocabulary gains the items that have tags, but no rows."""
        if tags is None:
            return self
        items = self.items.extended(tags.items, tags.matrix.getnnz(axis=1) > 0)[0]
        return Data(replace(self.target, items=items), self.sources, tags)

    def item_tags(self) -> sparse.csr_matrix:
        """Target items × tags. Without a table of items it has no entries."""
        if self.tags is None:
            return sparse.csr_matrix((len(self.items), 1), dtype=np.float32)
        return self.tags.matrix[self.tags.items.numbers(self.items.names)]

    def item_titles(self) -> np.ndarray:
        """For each target item, its title or else an empty text."""
        if self.tags is None or self.tags.titles is None:
            return np.full(len(self.items), "", dtype=object)
        return self.tags.titles[self.tags.items.numbers(self.items.names)]

    def is_tagged(self) -> np.ndarray:
        """For each target item."""
        return self.item_tags().getnnz(axis=1) > 0

    def keeping(self: AnyData, masks: Sequence[np.ndarray]) -> AnyData:
        """The rows that a mask for each log picks."""
        return self.with_logs([log[mask] for log, mask in zip(self.logs, masks, strict=True)])

    def without_sources(self, *, needs_one: bool) -> "Data":
        """For a model that needs a source, the target stands in for it."""
        stand_in = Source("the target", self.target, np.zeros(len(self.items), np.int64))
        return replace(self, sources=(stand_in,) * needs_one)

    def without_times(self: AnyData) -> AnyData:
        return self.with_logs([log if log.time is None else replace(log, time=None) for log in self.logs])

    def has_source_rows(self) -> np.ndarray:
        """For each user, whether a source has a positive of theirs."""
        masks = [source.rows.positives.has_user for source in self.sources]
        return np.logical_or.reduce([np.zeros(len(self.users), bool), *masks])

    def renumbered(self, like: "Data") -> "Data":
        """In the vocabularies of `like`, each extended by the ids that it lacks and that have rows."""
        used = np.logical_or.reduce([log.has_user for log in self.logs])
        users, user_numbers = like.users.extended(self.users, used)
        logs, item_numbers = [], []
        for log, other in zip(self.logs, like.logs, strict=True):
            items, numbers = other.items.extended(log.items, log.has_item)
            logs.append(
                replace(log, users=users, items=items, user=user_numbers[log.user], item=numbers[log.item])
            )
            item_numbers.append(numbers)
        sources = []
        for source, rows, numbers in zip(self.sources, logs[1:], item_numbers[1:], strict=True):
            as_target = np.zeros(len(rows.items), np.int64)
            as_target[numbers] = item_numbers[0][source.as_target] * (numbers > 0)
            sources.append(Source(source.name, rows, as_target))
        return Data(logs[0], tuple(sources), self.tags)

    def with_items_of(self, earlier: "Data") -> "Data":
        """Without the items that its vocabularies have gained since `earlier`, and without their rows."""
        logs = [
            log if log.items is other.items else replace(log[log.item < len(other.items)], items=other.items)
            for log, other in zip(self.logs, earlier.logs, strict=True)
        ]
        return Data(earlier.target, earlier.sources, self.tags).with_logs(logs)
