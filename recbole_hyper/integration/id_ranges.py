"""RecBole-CDR's numbering: the padding, then shared ids, target-only ones and source-only ones.

A one-domain model needs only that the target's come first, so every model gets its data arranged in this way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class IdRanges:
    """Where the shared ids end, where the target's do, and where all do."""

    shared: int
    target: int
    total: int

    @classmethod
    def of_model(cls, model: Any, kind: str) -> "IdRanges":
        """Of a `CrossDomainRecommender`'s "users" or "items"."""
        return cls(*(getattr(model, f"{part}_num_{kind}") for part in ("overlapped", "target", "total")))

    @property
    def source(self) -> np.ndarray:
        """The source's numbers, the padding among them."""
        return np.r_[: self.shared, self.target : self.total]


@dataclass(frozen=True, eq=False)
class Arranged(Data):
    """The data that a model learns from, in that model's numbering."""

    user_ranges: IdRanges = IdRanges(1, 1, 1)

    @property
    def item_ranges(self) -> IdRanges:
        linked = np.unique(np.concatenate([[0], *(source.as_target for source in self.sources)]))
        own = sum(np.count_nonzero(source.as_target[1:] == 0) for source in self.sources)
        return IdRanges(len(linked), len(self.items), len(self.items) + int(own))


def arranged(
    data: Data, numbered: Sequence[np.ndarray], learned: Sequence[np.ndarray], *, with_tagged: bool
) -> Arranged:
    """The `learned` rows of each log, with numbers for the ids of its `numbered` rows.

    `with_tagged` adds the items that only have tags. They come last, and so change no other number.
    Within each range ids are in the order that breaks ties, since a tie goes to the lower number.
    """
    known = data.keeping(numbered)
    in_target, in_source, in_catalogue = (
        known.target.has_user,
        known.has_source_rows(),
        known.target.has_item,
    )
    users, user_numbers = _in_groups(
        data.users, in_target & in_source, in_target & ~in_source, in_source & ~in_target
    )
    is_linked = np.zeros(len(data.items), bool)
    for source in known.sources:
        is_linked[source.as_target[source.rows.has_item]] = True
    only_tagged = data.is_tagged() & ~in_catalogue & with_tagged
    items, item_numbers = _in_groups(
        data.items, in_catalogue & is_linked, in_catalogue & ~is_linked, only_tagged
    )

    def renumbered(rows: Interactions, own_items: Vocabulary, numbers: np.ndarray) -> Interactions:
        return replace(
            rows, users=users, items=own_items, user=user_numbers[rows.user], item=numbers[rows.item]
        )

    sources = []
    for source, present, mask in zip(data.sources, known.sources, learned[1:], strict=True):
        as_target = (item_numbers * in_catalogue)[source.as_target] * present.rows.has_item
        own = source.rows.items.in_tie_order(np.flatnonzero(present.rows.has_item & (as_target == 0)))
        order = np.r_[0, np.flatnonzero(as_target)[as_target[as_target > 0].argsort()], own]
        sources.append(
            Source(
                source.name,
                renumbered(source.rows[mask], *source.rows.items.picked(order)),
                as_target[order],
            )
        )
    ranges = IdRanges(1 + int((in_target & in_source).sum()), 1 + int(in_target.sum()), len(users))
    return Arranged(
        renumbered(data.target[learned[0]], items, item_numbers), tuple(sources), data.tags, ranges
    )


def pooled_source(data: Data) -> Source:
    """All sources as one, whose items are the target's and then each source's own."""
    names, logs = [data.items.names], []
    for source in data.sources:
        is_own = (source.as_target == 0) & (np.arange(len(source.as_target)) > 0)
        numbers = np.where(is_own, is_own.cumsum() - 1 + sum(map(len, names)), source.as_target)
        own = source.rows.items.names[is_own]
        names.append(own if len(data.sources) == 1 else f"{source.name}:" + own)
        logs.append(replace(source.rows, item=numbers[source.rows.item]))
    items = Vocabulary(np.concatenate(names))
    as_target = np.arange(len(items)) * (np.arange(len(items)) < len(data.items))
    return Source("source", replace(Interactions.joined(logs), items=items), as_target)


def _in_groups(ids: Vocabulary, *groups: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    return ids.picked(np.concatenate([[0], *(ids.in_tie_order(np.flatnonzero(group)) for group in groups)]))
