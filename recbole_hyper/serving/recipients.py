"""Whose lists a request makes, and what scores each of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recbole_hyper.data.logs import Data
from recbole_hyper.errors import UserError, some
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.layers.scoring import Query, Scorer
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.log import logger
from recbole_hyper.serving.histories import read_histories
from recbole_hyper.serving.request import Asked, id_list
from recbole_hyper.serving.shelf import Shelf


@dataclass(frozen=True)
class Group:
    """Recipients who are scored alike. `places` are theirs among all, and `rows` in `query` and `seen`."""

    places: np.ndarray
    rows: np.ndarray
    scorer: Scorer
    query: Query
    seen: SparseMatrix
    is_fallback: bool = False


@dataclass(frozen=True)
class Recipients:
    """A name that no group has gets no list."""

    names: np.ndarray
    groups: list[Group]

    def between(self, start: int, stop: int) -> Iterator[tuple[Group, slice]]:
        """The groups that have some of these places, and which of their members those are."""
        for group in self.groups:
            first, last = group.places.searchsorted([start, stop])
            if first < last:
                yield group, slice(first, last)


def recipients_of(shelf: Shelf, asked: Asked, with_candidates: np.ndarray | None) -> Recipients:
    """If the request names no one, they are the users who have events, or else candidates."""
    if "similar_to" in asked.given:
        return _items(shelf, asked)
    options, names = asked.options, asked.users
    if options.all or options.source_only:
        names = _everyone(shelf, options.all, options.source_only)
    elif names is None and not asked.given.keys() & {"history", "source_history"}:
        names = with_candidates
    data = _events(shelf, asked, names) if asked.has_events else None
    if names is None:
        assert data is not None
        names = data.users.names[1:]

    stored = shelf.served.users.numbers(names)
    fresh = np.zeros_like(stored) if data is None else data.users.numbers(names)
    groups, is_served = [], shelf.can_serve[stored] & (fresh == 0)
    sources = [(fresh == 0, stored, shelf.everyone, shelf.seen)]
    if data is not None and fresh.any():
        is_served |= (data.target.positives.has_user | data.has_source_rows())[fresh]
        sources.append((fresh > 0, fresh, shelf.trained.query(data, are_new=True), shelf.seen_in(data)))
    if not is_served.all() and options.on_unknown == "raise":
        _refuse(shelf, asked, names, stored, fresh > 0, is_served)
    for is_member, rows, query, seen in sources:
        if len(places := np.flatnonzero(is_member & is_served)):
            groups.append(Group(places, rows[places], shelf.trained, query, seen))
        if options.on_unknown == "popular" and len(places := np.flatnonzero(is_member & ~is_served)):
            groups.append(Group(places, rows[places], shelf.popular, query, seen, is_fallback=True))
    return Recipients(names, groups)


def _everyone(shelf: Shelf, in_target: bool, source_only: bool) -> np.ndarray:
    is_chosen = (shelf.in_target & in_target) | (shelf.in_source & ~shelf.in_target & source_only)
    if source_only and not is_chosen[~shelf.in_target].any() and not in_target:
        raise UserError("No user is known only from a source.")
    if source_only and not shelf.trained.config.settings.merge_domains:
        shelf.require(Audience.SOURCE)
    return np.sort(shelf.served.users.names[is_chosen])


def _events(shelf: Shelf, asked: Asked, names: np.ndarray | None) -> Data:
    if "recent" in asked.given:
        shelf.require_reader_of_histories("recent")
    for key, audience in (("history", Audience.HISTORY), ("source_history", Audience.SOURCE_HISTORY)):
        if key in asked.given:
            shelf.require(audience)
    data = read_histories(shelf, asked, names)
    if len(data.users) == 1 and names is not None and "recent" not in asked.given:
        raise UserError(f"The history has no row of {some(names)}. Leave out either users or the history.")
    return data


def _refuse(
    shelf: Shelf,
    asked: Asked,
    names: np.ndarray,
    stored: np.ndarray,
    has_events: np.ndarray,
    is_served: np.ndarray,
) -> None:
    """Users who were not asked for by name are only reported, as long as someone else gets a list."""
    may_pass = asked.users is None and is_served.any() and "candidates" not in asked.given
    advice = "With on_unknown, such users can be skipped, or get the popular items."
    if len(lost := names[has_events & ~is_served]):
        problem = f"The model knows none of the items of {some(lost)}, or they liked none"
        if not may_pass:
            raise UserError(f"{problem}. Are the ids spelt as in the training data? {advice}")
        logger.warning("%s, so they get no list.", problem)
    if not len(numbers := stored[is_lost := ~has_events & ~is_served]):
        return
    if may_pass:
        logger.warning(
            "%d users get no list: the model has learned nothing of them or their items. See --refit.",
            len(numbers),
        )
        return
    if len(unknown := names[is_lost][~(shelf.in_target[numbers] | shelf.in_source[numbers])]):
        raise UserError(
            f"Unknown user {some(unknown)}: no liked row is theirs. For a new user, give their items "
            f"as history. {advice}"
        )
    whom = some(names[is_lost])
    shelf.require(Audience.HISTORY if shelf.in_target[numbers[0]] else Audience.SOURCE, f", such as {whom}")
    raise UserError(
        f"The model has learned none of the items of {whom}. Train it on all rows, with fit or --refit."
    )


def _items(shelf: Shelf, asked: Asked) -> Recipients:
    names, similar = id_list(asked.given["similar_to"], "similar_to"), shelf.similar
    numbers, on_unknown = shelf.trained.learned.items.numbers(names), asked.options.on_unknown
    if on_unknown == "raise" and len(unknown := names[numbers == 0]):
        raise UserError(f"Unknown item {some(unknown)}. similar_to takes items of the target domain.")
    known, unknown = np.flatnonzero(numbers), np.flatnonzero(numbers == 0)
    themselves = similar.everything.histories
    groups = [Group(known, numbers[known], similar, similar.everything, themselves)]
    if on_unknown == "popular":
        groups.append(Group(unknown, numbers[unknown], shelf.popular, similar.everything, themselves, True))
    return Recipients(names, groups)
