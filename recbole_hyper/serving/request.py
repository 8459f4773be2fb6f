"""What a caller may ask of `recommend`, and which of those things go together."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from recbole_hyper.errors import UserError, require_known_arguments
from recbole_hyper.reading.cells import clean_id
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.domain import DomainSettings

Ids: TypeAlias = str | int | Iterable[Any]
Table: TypeAlias = str | Path | pd.DataFrame
# A table of users and items, each user's items by user, or one list of items.
UserItems: TypeAlias = Table | Mapping[Any, Iterable[Any]] | Iterable[Any]
OnUnknown: TypeAlias = Literal["raise", "skip", "popular"]

DEFAULT_LENGTH = 10
_EVERY_CANDIDATE = sys.maxsize


class Request(TypedDict, total=False):
    """The keywords of `recommend`. docs/recommending.md has an example of each."""

    # Whose lists to make, besides `users`.
    all: bool
    source_only: bool
    history: UserItems | None
    source_history: UserItems | None
    source_name: str | None
    recent: UserItems | None
    similar_to: Ids | None
    on_unknown: OnUnknown
    # What they may hold.
    items: Table | Iterable[Any] | None
    where: Mapping[str, object] | None
    candidates: UserItems | None
    exclude: UserItems | None
    include_seen: bool
    explain: bool
    as_tested: bool
    # How to read the tables among them. Any other setting for reading a log may be given too.
    user_col: str | int
    item_col: str | int
    time_col: str | int | bool
    encoding: str


class Options(Strict):
    """The keywords that are plain values."""

    k: PositiveInt | None = None
    all: bool = False
    source_only: bool = False
    on_unknown: OnUnknown = "raise"
    include_seen: bool = False
    explain: bool = False
    as_tested: bool = False


_EVENTS = ("history", "source_history", "recent")
_TABLES = (*_EVENTS, "candidates", "exclude")


class Asked:
    """A request whose keywords are known, and go together. None of its tables has been read."""

    def __init__(self, users: Ids | None, k: int | None, request: Request) -> None:
        given: dict[str, Any] = {key: value for key, value in request.items() if value is not None}
        self.reading = {key: given.pop(key) for key in list(given) if key in DomainSettings.model_fields}
        require_known_arguments("recommend", given, [*Request.__annotations__, *DomainSettings.model_fields])
        self.options = options = Options.checked(
            {key: given.pop(key) for key in list(given) if key in Options.model_fields} | {"k": k}
        )
        for key in ("recent", "exclude"):  # a query for these often finds nothing
            if isinstance(given.get(key), pd.DataFrame) and given[key].empty:
                given[key] = {}
        self.given = given
        self.users = None if users is None else id_list(users, "users")
        self.has_events = any(key in given for key in _EVENTS)
        self.length = options.k or (_EVERY_CANDIDATE if "candidates" in given else DEFAULT_LENGTH)
        self._check()

    def _check(self) -> None:
        given, options = self.given, self.options
        is_everyone = options.all or options.source_only
        by_name = self.users is not None or "history" in given or "source_history" in given
        n_ways = [by_name, is_everyone, "similar_to" in given].count(True)
        if n_ways > 1 or not (n_ways or "recent" in given or "candidates" in given):
            raise UserError(
                "Say whose lists to make, in one of these ways: users and/or history, all, or similar_to."
            )
        if self.reading and not any(key in given for key in _TABLES):
            raise UserError(
                f"{next(iter(self.reading))} is about a table such as a history, and none is given."
            )
        if "source_name" in given and "source_history" not in given:
            raise UserError("source_name is about a source_history, and none is given.")
        if "recent" in given and "history" in given:
            raise UserError(
                "Give either history, which stands alone, or recent, which adds to the stored one."
            )
        switches = [key for key in ("include_seen", "explain") if getattr(options, key)]
        if "similar_to" in given and (idle := switches + ["recent"] * ("recent" in given)):
            raise UserError(f"{idle[0]} is about a user's history, and similar_to reads none.")
        if options.as_tested and (given or switches or options.source_only or options.on_unknown != "raise"):
            raise UserError(
                "as_tested gives the lists that the test scored, so it takes only users or all, and k."
            )


def id_list(values: Ids, what: str) -> np.ndarray:
    """Distinct ids as text, in the order given."""
    if isinstance(values, pd.DataFrame | Mapping):
        raise UserError(f"{what} is one list of ids, not a table or a dictionary.")
    if not (listed := ids_in(values, what)):
        raise UserError(f"The list of {what} is empty, so there is nothing to do.")
    return np.array(list(dict.fromkeys(listed)), dtype=object)


def ids_in(values: Ids, what: str) -> list[str]:
    listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if any(map(pd.api.types.is_list_like, listed[:1])):
        raise UserError(f"{what} is one list of ids, not a list of pairs.")
    return list(map(clean_id, listed))


def is_bare_list(items: UserItems | None) -> bool:
    return not isinstance(items, str | Path | pd.DataFrame | Mapping | None)


def lists_by_user(items: Any, owner: str, what: str) -> dict[str, list[str]]:
    """Of a dictionary, or of a plain list, which is the `owner`'s."""
    lists: dict[str, list[str]] = {}
    for user, own in items.items() if isinstance(items, Mapping) else [(owner, items)]:
        lists.setdefault(clean_id(user), []).extend(ids_in(own, what))
    return lists
