"""Turn what a caller gives, such as files, frames and lists, into typed ids and histories."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_hyper.data import version_1
from recbole_hyper.data.interactions import LATEST, Interactions
from recbole_hyper.data.logs import Data
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError, did_you_mean, some
from recbole_hyper.log import logger
from recbole_hyper.models.histories import median_weight
from recbole_hyper.reading.cells import clean_id
from recbole_hyper.reading.items import read_item_ids, tag_name
from recbole_hyper.reading.logs import ALL_BUT_IDS, Log, TimeNeed, read_log
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.settings.domain import DomainSettings

Ids: TypeAlias = str | int | Iterable[Any]
# A file or DataFrame of users and items, each user's items by user, or the items of one user.
History: TypeAlias = str | Path | pd.DataFrame | Mapping[Any, Iterable[Any]] | Iterable[Any]
Items: TypeAlias = str | Path | pd.DataFrame | Iterable[Any]

UNNAMED_USER = "new"


def id_list(values: Ids, what: str) -> np.ndarray:
    """Distinct ids as text, in the order given."""
    if isinstance(values, pd.DataFrame | Mapping):
        raise UserError(f"{what} is one list of ids, not a table or a dictionary.")
    listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
    if not listed:
        raise UserError(f"The list of {what} is empty, so there is nothing to do.")
    if any(map(pd.api.types.is_list_like, listed[:1])):
        raise UserError(f"{what} is one list of ids, not a list of pairs.")
    return np.array(list(dict.fromkeys(map(clean_id, listed))), dtype=object)


def allowed_items(saved: SavedModel, items: Items | None, where: Mapping[str, object] | None) -> np.ndarray:
    """For each item of the model, whether it may be offered."""
    catalogue = saved.trained.learned.items
    is_allowed = np.ones(len(catalogue), bool)
    if items is not None:
        names = id_list(
            read_item_ids(items) if isinstance(items, str | Path | pd.DataFrame) else items, "items"
        )
        if not (numbers := catalogue.numbers(names)).any():
            raise UserError(f"The model knows none of the allowed items: {some(names)}.")
        if len(unknown := names[numbers == 0]):
            logger.warning(
                "Allowed items unknown to the model are left out (%d): %s.", len(unknown), some(unknown)
            )
        is_allowed = np.isin(np.arange(len(catalogue)), numbers)
    if where is not None and not isinstance(where, Mapping):
        raise UserError("where maps columns of item_data to values, as in --where={genre: jazz}.")
    for column, wanted in (where or {}).items():
        if (tags := saved.served.tags) is None:
            raise UserError("where needs tags, and this model was trained without item_data.")
        spelt = [
            tag_name(str(column), each)
            for each in (wanted if isinstance(wanted, list | tuple | set) else [wanted])
        ]
        if not (numbers := tags.tags.numbers(spelt)).all():
            lacking = spelt[numbers.argmin()]
            raise UserError(
                f"No item has the tag {lacking}.{did_you_mean(lacking, tags.tags.names[1:10_000])}"
            )
        is_allowed &= (tags.matrix[:, numbers].getnnz(axis=1) > 0)[tags.items.numbers(catalogue.names)]
    return is_allowed


def read_histories(
    saved: SavedModel,
    history: History | None,
    source_history: History | None,
    source_name: str | None,
    users: np.ndarray | None,
    columns: Mapping[str, object],
) -> Data:
    """The given histories, with the model's items and a vocabulary of their own users.

    With `users`, only theirs are kept, each after whatever rows the model has stored for that user.
    """
    learned, sources = saved.trained.learned, [source.name for source in saved.trained.learned.sources]
    if source_name is not None and (source_history is None or source_name not in sources):
        raise UserError(
            f"source_name says which source a source_history is of. This model has {some(sources) or 'none'}."
        )
    if users is not None and len(users) > 1 and any(map(_is_bare_list, (history, source_history))):
        raise UserError(
            "A plain list of items is one user's history. For several users, give a dictionary or a table."
        )
    logs: dict[int, Log] = {}
    owner = UNNAMED_USER if users is None else users[0]
    if history is not None:
        logs[0] = _read(history, saved, 0, owner, columns)
    if source_history is not None and sources:
        number = 1 + sources.index(source_name) if source_name else 1
        logs[number] = _read(source_history, saved, number, owner, columns)
        if source_name is None and len(sources) > 1:
            names = logs.pop(1).rows.items.names
            if (
                len(
                    having := [
                        n for n, log in enumerate(learned.logs) if n and log.items.numbers(names).any()
                    ]
                )
                > 1
            ):
                raise UserError(f"Say which of {some(sources)} the source_history is of, with source_name.")
            number = having[0] if having else 1
            logs[number] = _read(source_history, saved, number, owner, columns)
    named = np.concatenate([[], *(log.rows.users.names[1:] for log in logs.values())])
    vocabulary = Vocabulary.of(pd.unique(named) if users is None else users[pd.Index(users).isin(named)])
    nothing = np.empty(0, np.int64)
    given = [
        _in_models_items(logs[n], vocabulary, own)
        if n in logs
        else Interactions.of(vocabulary, own.items, nothing, nothing)
        for n, own in enumerate(learned.logs)
    ]
    if users is not None and (numbers := vocabulary.numbers(saved.served.users.names)).any():
        stored = (log[numbers[log.user] > 0] for log in saved.served.with_items_of(learned).logs)
        given = [
            Interactions.joined([replace(old, user=numbers[old.user]), new], untimed_at=LATEST)
            for old, new in zip(stored, given, strict=True)
        ]
    return Data(learned.target, learned.sources).with_logs(given)


def _is_bare_list(history: History | None) -> bool:
    return not isinstance(history, str | Path | pd.DataFrame | Mapping | None)


def _read(history: History, saved: SavedModel, number: int, owner: str, columns: Mapping[str, object]) -> Log:
    """As the log with this number was read."""
    learned, reading = saved.trained.learned.logs[number], saved.readings[number]
    if isinstance(history, str | Path | pd.DataFrame):
        log = _read_table(history, reading, columns, "optional" if learned.time is None else "if_any")
    else:
        by_user = history if isinstance(history, Mapping) else {owner: history}
        lists = {user: [items] if np.isscalar(items) else list(items) for user, items in by_user.items()}
        if empty := [user for user, items in lists.items() if not items]:
            raise UserError(
                f"The history of {some(empty)} has no rows. Give each user some items, or leave them out."
            )
        pairs = [(clean_id(user), clean_id(item)) for user, items in lists.items() for item in items]
        log = read_log(pd.DataFrame(pairs, columns=["user", "item"], dtype=object), DomainSettings())
    if log.notes:
        logger.info("%s", log.account())
    rows = log.rows
    if reading.is_weighted and not log.has_weights:
        rows = replace(rows, weight=rows.weight * np.float32(median_weight(learned)))
    if saved.trained.config.settings.format_version == 1:
        rows = version_1.as_read(rows, by_time=True)
    return replace(log, rows=rows)


def _read_table(
    table: str | Path | pd.DataFrame, reading: DomainSettings, columns: Mapping[str, object], need: TimeNeed
) -> Log:
    """A history may be a plain table, though the log had a layout or column names of its own."""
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


def _in_models_items(log: Log, users: Vocabulary, learned: Interactions) -> Interactions:
    rows = log.rows
    user, item = (
        users.numbers(rows.users.names)[rows.user],
        learned.items.numbers(rows.items.names)[rows.item],
    )
    if len(unknown := rows.items.names[pd.unique(rows.item[(user > 0) & (item == 0)])]):
        logger.warning(
            "%s: items unknown to the model are left out (%d): %s.", log.origin, len(unknown), some(unknown)
        )
    return replace(rows, users=users, items=learned.items, user=user, item=item)[(user > 0) & (item > 0)]
