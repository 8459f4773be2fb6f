"""What a request's lists may hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError, did_you_mean, some
from recbole_hyper.layers.sparse import positions_in
from recbole_hyper.log import logger
from recbole_hyper.reading.items import read_item_ids, tag_name
from recbole_hyper.serving.histories import read_table
from recbole_hyper.serving.request import Asked, id_list, is_bare_list, lists_by_user
from recbole_hyper.serving.shelf import Shelf

_IDS_ALONE = {
    "user_col",
    "item_col",
    "USER_ID_FIELD",
    "ITEM_ID_FIELD",
    "field_separator",
    "encoding",
    "header",
    "layout",
}


@dataclass(frozen=True)
class ItemsByUser:
    """Each user's distinct items: `ids[offsets[n] : offsets[n + 1]]` are those of user n.

    Without `users`, all are in row 0, and are everyone's.
    """

    users: Vocabulary | None
    offsets: np.ndarray
    ids: np.ndarray
    # The model's number for each, or 0.
    numbers: np.ndarray

    def of(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of these users' items, and for each the place of its user among them."""
        rows = np.zeros(len(names), np.int64) if self.users is None else self.users.numbers(names)
        return positions_in(self.offsets, rows)


@dataclass(frozen=True)
class Offer:
    # For each item of the model, whether any list may have it.
    is_allowed: np.ndarray | None
    candidates: ItemsByUser | None
    excluded: ItemsByUser | None


def offer_of(shelf: Shelf, asked: Asked) -> Offer:
    masks = [_listed(shelf, asked.given["items"])] if "items" in asked.given else []
    if not isinstance(where := asked.given.get("where", {}), Mapping):
        raise UserError("where maps columns of item_data to values, as in --where={genre: jazz}.")
    masks += [_tagged(shelf, str(column), wanted) for column, wanted in where.items()]
    candidates, excluded = (_by_user(shelf, asked, key) for key in ("candidates", "exclude"))
    return Offer(np.logical_and.reduce(masks) if masks else None, candidates, excluded)


def _listed(shelf: Shelf, items: str | Path | pd.DataFrame | list[object]) -> np.ndarray:
    names = id_list(read_item_ids(items) if isinstance(items, str | Path | pd.DataFrame) else items, "items")
    if not (numbers := shelf.trained.learned.items.numbers(names)).any():
        raise UserError(f"The model knows none of the allowed items: {some(names)}.")
    if len(unknown := names[numbers == 0]):
        logger.warning(
            "Allowed items unknown to the model are left out (%d): %s.", len(unknown), some(unknown)
        )
    return _mask(shelf, numbers)


def _tagged(shelf: Shelf, column: str, wanted: object) -> np.ndarray:
    if (tags := shelf.served.tags) is None:
        raise UserError("where needs tags, and this model was trained without item_data.")
    spelt = [
        tag_name(column, each) for each in (wanted if isinstance(wanted, list | tuple | set) else [wanted])
    ]
    if not (numbers := tags.tags.numbers(spelt)).all():
        lacking = spelt[numbers.argmin()]
        raise UserError(f"No item has the tag {lacking}.{did_you_mean(lacking, tags.tags.names[1:10_000])}")
    by_tag = shelf.items_by_tag
    return _mask(shelf, by_tag.indices[positions_in(by_tag.indptr, numbers)[0]])


def _mask(shelf: Shelf, items: np.ndarray) -> np.ndarray:
    mask = np.zeros(shelf.trained.n_items, bool)
    mask[items] = True
    mask[0] = False
    return mask


def _by_user(shelf: Shelf, asked: Asked, key: str) -> ItemsByUser | None:
    if (given := asked.given.get(key)) is None:
        return None
    if isinstance(given, str | Path | pd.DataFrame):
        reading = shelf.saved.readings[0]
        reading = reading.checked(reading.model_dump(include=_IDS_ALONE, exclude_none=True))
        columns = {"rating_col": False, "time_col": False} | {
            name: asked.reading[name] for name in asked.reading.keys() & _IDS_ALONE
        }
        rows = read_table(given, reading, columns, "optional").rows
        rows = rows[rows.first_of_each_pair()]
        rows = rows[rows.user.argsort(kind="stable")]
        users, ids = rows.users, rows.items.names[rows.item]
        offsets = rows.user.searchsorted(np.arange(len(users) + 1))
    else:
        lists = {user: list(dict.fromkeys(own)) for user, own in lists_by_user(given, "", key).items()}
        users, ids = (
            Vocabulary.of(list(lists)),
            np.array([item for own in lists.values() for item in own], object),
        )
        offsets = np.cumsum([0] * (2 - is_bare_list(given)) + [len(own) for own in lists.values()])
    numbers = shelf.trained.learned.items.numbers(ids)
    return ItemsByUser(None if is_bare_list(given) else users, offsets, ids, numbers)
