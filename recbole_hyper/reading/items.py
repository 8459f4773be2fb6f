"""Tables and lists of items."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from recbole_hyper.data.held_out import ones_at
from recbole_hyper.data.logs import Tags
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading import cells
from recbole_hyper.reading.column import Column
from recbole_hyper.reading.header import Header, Wanted
from recbole_hyper.reading.id_rows import id_rows
from recbole_hyper.reading.roles import candidates, find_column, plain
from recbole_hyper.reading.tables import TableSource, origin_of, read_columns
from recbole_hyper.settings.domain import DomainSettings


def read_item_ids(source: TableSource) -> list[str]:
    """The ids in a table's item column, or in a file with one id on each line."""

    def choose(header: Header) -> dict[str, int]:
        if candidates(header.names, "user"):
            raise UserError(
                f"{header.origin} has users too, but `items` is one list for everyone. Give items alone."
            )
        return {"item": 0 if len(header.names) == 1 else find_column(header, "item")}

    columns = read_columns(
        source, Wanted(lambda names: bool(candidates(names, "item")), choose, 1), DomainSettings()
    )
    return list(id_rows(origin_of(source), columns, ["item"]).ids["item"][0].names[1:])


def read_tags(source: TableSource, log: DomainSettings, title_col: str | None) -> Tags:
    """Each other column of a table of items is a kind of tag. Its ids may be named as in the `log`."""

    def id_columns(names: list[str]) -> list[int]:
        return candidates(names, "item", None, log.item_col or log.ITEM_ID_FIELD) or candidates(
            names, "item", "id"
        )

    def choose(header: Header) -> dict[str, int]:
        found = id_columns(header.names)
        chosen = {"item": found[0] if len(found) == 1 else find_column(header, "item")}
        if title_col or candidates(header.names, "title"):
            chosen["title"] = find_column(header, "title", title_col)
        return chosen | {
            str(n): n for n, name in enumerate(header.names) if name and n not in chosen.values()
        }

    wanted = Wanted(lambda names: len(names) > 1 and bool(id_columns(names)), choose)
    table = id_rows(
        origin_of(source), read_columns(source, wanted, DomainSettings(encoding=log.encoding)), ["item"]
    )
    items, item = table.ids["item"]
    titles = None
    if column := table.columns.get("title"):
        titles = np.full(len(items), "", dtype=object)
        titles[item] = column.spread(np.array(list(map(_words, column.values)), dtype=object), "")
    by_column = [_tags_of(column, item) for role, column in table.columns.items() if role.isdecimal()]
    tagged = pd.concat(by_column) if by_column else pd.Series([], dtype=object)
    codes, names = pd.factorize(tagged.to_numpy(object), sort=True)
    notes = "".join(f"; {count:,} dropped as {reason}" for reason, count in table.dropped.items())
    logger.info("%s: %d items with %d tags%s", origin_of(source), len(items) - 1, len(names), notes)
    matrix = ones_at(tagged.index.to_numpy(np.int64), codes + 1, (len(items), len(names) + 1))
    return Tags(items, Vocabulary.of(names), matrix, titles)


def tag_name(column: str, value: object) -> str:
    """Letter case, spaces and the spelling of a number make no difference."""
    text = unicodedata.normalize("NFKC", _words(value)).casefold()
    if re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?(e[-+]?\d\d?)?", text) and not re.search(r",\d{3}$", text):
        text = f"{Decimal(text.replace(',', '.')).normalize():f}"
    return f"{plain(column)}={text}"


def _tags_of(column: Column, item: np.ndarray) -> pd.Series:
    """Indexed by item."""
    parts = (_words(value).split(" " if column.name.endswith("_seq") else "|") for value in column.values)
    names = [
        [tag_name(column.name, part) for part in each if part.strip().lower() not in ("", "nan", "n/a")]
        for each in parts
    ]
    return (
        pd.Series(column.spread(pd.Series(names, dtype=object).to_numpy(), None), item, object)
        .explode()
        .dropna()
    )


def _words(value: object) -> str:
    return " ".join(cells.clean_id(value).split())
