"""Recognise which column of a table holds what."""

import re
import unicodedata

from recbole_hyper.errors import UserError, did_you_mean, some
from recbole_hyper.reading.header import Header


def _with_id(nouns: str) -> set[str]:
    return {noun + suffix for noun in nouns.split() for suffix in ("id", "ids", "idx")}


_USERS = "customer member client visitor reviewer account listener buyer reader"
_ITEMS = "product movie book song track article business video game anime recipe venue album content"

# For each role, names in falling order of certainty. Two of equal rank in one table are ambiguous.
_NAMES: dict[str, list[set[str]]] = {
    "user": [
        _with_id("user") | {"uid"},
        _with_id(_USERS),
        {"user", "users", "username"},
        set(_USERS.split()),
    ],
    "item": [
        _with_id("item") | {"iid"},
        _with_id(_ITEMS) | {"asin", "isbn", "sku", "stockcode"},
        {"item", "items", "parentasin", "artistid"},
        {*_ITEMS.split(), "artist"},
    ],
    "rating": [{"rating", "ratings"}, {"stars", "score", "overall", "bookrating"}],
    "time": [
        {"timestamp", "unixreviewtime"},
        {"datetime", "eventtime", "createdat", "ts", "tdat", "invoicedate"},
        {"time", "date"},
    ],
    "event": [
        {"event", "eventtype"},
        {"action", "behavior", "behaviour", "behaviortype", "interactiontype"},
        {"type"},
    ],
    "weight": [],
    "title": [{"title", "movietitle", "booktitle"}, {"name"}],
}


def plain(name: str) -> str:
    """A column's name without letter case, spaces, punctuation or the type of an atomic file."""
    name = re.sub(r":(token|float)(_seq)?$", "", unicodedata.normalize("NFKC", name).strip().casefold())
    return re.sub(r"[\W_]", "", name)


def candidates(names: list[str], role: str, chosen: str | None = None, hint: str | None = None) -> list[int]:
    """The columns that could play `role`. `chosen` is its name or number; `hint` is tried first."""
    if chosen and names.count(chosen) == 1:
        return [names.index(chosen)]
    if chosen and chosen.isdecimal():
        return [int(chosen) - 1] if 0 < int(chosen) <= len(names) else []
    ranks = [{plain(chosen)}] if chosen else [{plain(hint)} if hint else set(), *_NAMES.get(role, [])]
    plain_names = [plain(name) for name in names]
    matches = ([number for number, name in enumerate(plain_names) if name in rank] for rank in ranks)
    return next((match for match in matches if match), [])


def is_known_name(name: str) -> bool:
    return any(candidates([name], role) for role in _NAMES)


def find_column(header: Header, role: str, chosen: str | None = None, hint: str | None = None) -> int:
    """The number of the one column that plays `role`."""
    found = candidates(header.names, role, chosen, hint)
    if len(found) == 1:
        return found[0]
    flag = f"--{role}_col=NAME" if role in _NAMES else role
    if found:
        options = some([header.names[number] for number in found])
        raise UserError(
            f"{header.origin} has several possible {role} columns: {options}. Choose one with {flag}."
        )
    listing = f"The columns found are {some(header.names, 30)}."
    if len(header.names) == 1 and header.separator:
        listing += f" Is {header.separator!r} the field_separator?"
    if chosen:
        raise UserError(
            f"{header.origin} has no column {chosen!r}. {listing}{did_you_mean(chosen, header.names)}"
        )
    other_shapes = (
        " If those are a row and not a header, give numbers: --user_col=1 --item_col=2."
        " If each line is a user and their items, set --layout=lists."
    ) * (role in ("user", "item") and bool(header.separator))
    raise UserError(f"{header.origin} has no {role} column. {listing} Name it with {flag}.{other_shapes}")
