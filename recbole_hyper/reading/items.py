"""Tables and lists of items."""

import numpy as np
import pandas as pd

from recbole_hyper.data.held_out import ones_at
from recbole_hyper.data.logs import Tags
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading import cells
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
    """Each other column of a table of items is a kind of tag.

    Its ids are named as in the `log`, or recognised.
    """
    hint = log.item_col or log.ITEM_ID_FIELD

    def id_columns(names: list[str]) -> list[int]:
        return candidates(names, "item", None, hint) or candidates(names, "item", "id")

    def choose(header: Header) -> dict[str, int]:
        chosen = {"item": (id_columns(header.names) or [find_column(header, "item")])[0]}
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
    titles, found = None, [pd.Series([], dtype=object)]
    for role, column in table.columns.items():
        words = pd.Series([_words(value) for value in column.values.tolist()], dtype=object)
        if role == "title":
            titles = np.full(len(items), "", dtype=object)
            titles[item] = column.spread(words.to_numpy(), "")
        elif role != "item":
            parts = words.str.split(" " if column.name.endswith("_seq") else "|").to_numpy()
            tags = pd.Series(column.spread(parts, None), item, dtype=object).explode().dropna()
            found.append(
                pd.Series([tag_name(column.name, each) for each in tags], tags.index, object)[
                    tags.str.strip().to_numpy() != ""
                ]
            )
    tagged = pd.concat(found)
    codes, names = pd.factorize(tagged.to_numpy(), sort=True)
    notes = "".join(f"; {count:,} dropped as {reason}" for reason, count in table.dropped.items())
    logger.info(
        "Items: %s: %s items with %s tags%s",
        origin_of(source),
        f"{len(items) - 1:,}",
        f"{len(names):,}",
        notes,
    )
    matrix = ones_at(tagged.index.to_numpy(np.int64), codes + 1, (len(items), len(names) + 1))
    return Tags(items, Vocabulary.of(names), matrix, titles)


def tag_name(column: str, value: object) -> str:
    return f"{plain(column)}={_words(value).casefold()}"


def _words(value: object) -> str:
    return " ".join(cells.clean_id(value).split())
