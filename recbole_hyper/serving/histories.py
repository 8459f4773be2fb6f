"""Turn the events that a caller gives into histories in the model's numbering."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_hyper.data import version_1
from recbole_hyper.data.interactions import LATEST, Interactions
from recbole_hyper.data.logs import Data
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError, some
from recbole_hyper.log import logger
from recbole_hyper.models.histories import median_weight
from recbole_hyper.reading.logs import ALL_BUT_IDS, Log, TimeNeed, read_log
from recbole_hyper.serving.request import Asked, Table, UserItems, is_bare_list, lists_by_user
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.serving.shelf import Shelf
from recbole_hyper.settings.domain import DomainSettings

UNNAMED_USER = "new"

_PLAIN = DomainSettings()


def read_histories(shelf: Shelf, asked: Asked, users: np.ndarray | None) -> Data:
    """The given events, with the model's items and a vocabulary of their own users.

    With `users`, only theirs are kept. With those, or with `recent`, they follow each user's stored rows.
    """
    saved, given = shelf.saved, asked.given
    learned, logs = saved.trained.learned, {}
    for key in given.keys() & {"history", "recent", "source_history"}:
        if is_bare_list(given[key]) and (len(users) > 1 if users is not None else key == "recent"):
            raise UserError(
                "A plain list of items is one user's history. Name that user, or give a dictionary."
            )
        owner = UNNAMED_USER if users is None else users[0]
        number, log = _read(key, shelf, asked, owner)
        logs[number] = _after_all_else(log) if key == "recent" else log
    named = np.concatenate([[], *(logs[number].rows.users.names[1:] for number in sorted(logs))])
    wanted = None if users is None else set(users)
    vocabulary = Vocabulary.of([name for name in dict.fromkeys(named) if wanted is None or name in wanted])
    nothing = np.empty(0, np.int64)
    events = [
        _in_models_items(logs[number], vocabulary, own, tells=bool(number) or "recent" not in given)
        if number in logs
        else Interactions.of(vocabulary, own.items, nothing, nothing)
        for number, own in enumerate(learned.logs)
    ]
    if (users is not None or "recent" in given) and (stored := shelf.stored_rows(vocabulary)):
        events = [Interactions.joined(pair, untimed_at=LATEST) for pair in zip(stored, events, strict=True)]
    return Data(learned.target, learned.sources).with_logs(events)


def read_as_trained(table: Table, saved: SavedModel, number: int, columns: Mapping[str, object]) -> Log:
    """As the log with this number was read. The target's is 0."""
    learned, reading = saved.trained.learned.logs[number], saved.readings[number]
    log = read_table(table, reading, columns, "optional" if learned.time is None else "if_any")
    if log.notes:
        logger.debug("%s", log.account())
    if reading.is_weighted and not log.has_weights:
        return replace(
            log, rows=replace(log.rows, weight=log.rows.weight * np.float32(median_weight(learned)))
        )
    return log


def read_of_a_source(
    table: Table, saved: SavedModel, name: str | None, columns: Mapping[str, object]
) -> tuple[int, Log]:
    """The number of the source that it is of, and its rows."""
    number = source_number(saved, name, lambda: read_as_trained(table, saved, 1, columns).rows.items.names)
    return number, read_as_trained(table, saved, number, columns)


def source_number(saved: SavedModel, name: str | None, item_ids: Callable[[], np.ndarray]) -> int:
    """Among several sources, one that is not named is known by its items."""
    learned = saved.trained.learned
    names = [source.name for source in learned.sources]
    if not names or name not in (None, *names):
        raise UserError(
            f"source_name says which source the rows are of. This model has {some(names) or 'none'}."
        )
    if name is not None or len(names) == 1:
        return 1 + names.index(name or names[0])
    ids = item_ids()
    having = [number for number, log in enumerate(learned.logs) if number and log.items.numbers(ids).any()]
    if len(having) > 1:
        raise UserError(f"Say which of {some(names)} the source rows are of, with source_name.")
    return having[0] if having else 1


def _read(key: str, shelf: Shelf, asked: Asked, owner: str) -> tuple[int, Log]:
    saved, events, name = shelf.saved, asked.given[key], asked.given.get("source_name")
    is_of_a_source = key == "source_history"
    if not isinstance(events, str | Path | pd.DataFrame):
        log = _from_lists(events, owner, key)
        number = source_number(saved, name, lambda: log.rows.items.names) if is_of_a_source else 0
        log = replace(log, rows=replace(log.rows, weight=log.rows.weight * shelf.usual_weights[number]))
    elif is_of_a_source:
        number, log = read_of_a_source(events, saved, name, asked.reading)
    else:
        number, log = 0, read_as_trained(events, saved, 0, asked.reading)
    if saved.trained.config.settings.format_version == 1:
        log = replace(log, rows=version_1.as_read(log.rows, by_time=True))
    return number, log


def _from_lists(events: UserItems, owner: str, key: str) -> Log:
    """Each list runs from early to late."""
    lists = lists_by_user(events, owner, key)
    if key != "recent" and (empty := [user for user, items in lists.items() if not items]):
        raise UserError(
            f"The history of {some(empty)} has no rows. Give each user some items, or leave them out."
        )
    if "" in lists or any("" in items for items in lists.values()):
        raise UserError(f"{key} has an empty id.")
    numbers: dict[str, int] = {}
    item = np.array(
        [numbers.setdefault(each, len(numbers) + 1) for own in lists.values() for each in own], np.int64
    )
    user = np.repeat(np.arange(1, len(lists) + 1), [len(own) for own in lists.values()]).astype(np.int64)
    rows = Interactions.of(Vocabulary.of(list(lists)), Vocabulary.of(list(numbers)), user, item)
    return _after_all_else(Log(key, rows, str, _PLAIN, False, len(rows)))


def _after_all_else(log: Log) -> Log:
    """In the order of their times, or else as they were given."""
    rows = log.rows
    places = np.arange(len(rows)) if rows.time is None else np.unique(rows.time, return_inverse=True)[1]
    return replace(log, rows=replace(rows, time=LATEST - len(rows) + places))


def read_table(
    table: str | Path | pd.DataFrame, reading: DomainSettings, columns: Mapping[str, object], need: TimeNeed
) -> Log:
    """It may be a plain table, though the log had a layout or column names of its own."""
    exact = reading.model_dump(exclude_none=True)
    hints = {
        "user_col": "USER_ID_FIELD",
        "item_col": "ITEM_ID_FIELD",
        "rating_col": "RATING_FIELD",
        "time_col": "TIME_FIELD",
    }
    plain = {hints[key] if key in hints and value else key: value for key, value in exact.items()}
    plain |= {hints[key]: exact[key] for key in hints if exact.get(key)}
    plain = {
        key: value
        for key, value in plain.items()
        if key not in ("layout", "header", "field_separator", "encoding")
    }
    may_lack = [role for role in ALL_BUT_IDS if f"{role}_col" not in columns]
    try:
        return read_log(table, DomainSettings.checked(plain | dict(columns)), need, may_lack)
    except UserError as error:
        try:
            return read_log(table, DomainSettings.checked(exact | dict(columns)), need, may_lack)
        except UserError:
            raise error from None


def _in_models_items(log: Log, users: Vocabulary, learned: Interactions, *, tells: bool) -> Interactions:
    """Fresh clicks often have items that are newer than the model, which is nothing to tell."""
    rows = log.rows
    user, item = (
        users.numbers(rows.users.names)[rows.user],
        learned.items.numbers(rows.items.names)[rows.item],
    )
    if tells and len(unknown := rows.items.names[pd.unique(rows.item[(user > 0) & (item == 0)])]):
        logger.warning(
            "%s: items unknown to the model are left out (%d): %s.", log.origin, len(unknown), some(unknown)
        )
    return replace(rows, users=users, items=learned.items, user=user, item=item)[(user > 0) & (item > 0)]
