"""`layout=lists`: each line is a user, and then their items in order."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_hyper.errors import UserError
from recbole_hyper.reading import text
from recbole_hyper.reading.column import Column
from recbole_hyper.reading.database import require_room
from recbole_hyper.reading.header import SEPARATORS, split_line
from recbole_hyper.reading.roles import candidates
from recbole_hyper.reading.tables import TableSource, files_of, origin_of, start_of
from recbole_hyper.settings.domain import DomainSettings

# Where a line is, its user, and their items.
_Line = tuple[str, object, list[object]]


def read_lists(source: TableSource, settings: DomainSettings) -> dict[str, Column]:
    """The columns user, item and time, which is an item's place among its user's."""
    if isinstance(source, pd.DataFrame):
        lines = _of_frame(source)
    else:
        lines = [line for path in files_of(source) for line in _of_file(path, settings)]
    if not lines:
        raise UserError(f"{origin_of(source)} has no rows.")
    places, users, lists = zip(*lines, strict=True)
    line_of = np.repeat(np.arange(len(lines)), [len(each) or 1 for each in lists])
    user = pd.Series(users, dtype=object).to_numpy()[line_of]
    columns: dict[str, pd.Series | np.ndarray] = {
        "user": user,
        "item": pd.Series(itertools.chain.from_iterable(each or [""] for each in lists), dtype=object),
        "time": pd.Series(line_of).groupby(pd.factorize(user)[0]).cumcount(),
    }
    return {role: Column.of(role, cells, lambda row: places[line_of[row]]) for role, cells in columns.items()}


def _of_frame(frame: pd.DataFrame) -> list[_Line]:
    if frame.shape[1] != 2 or not frame.iloc[:, 1].map(pd.api.types.is_list_like).all():
        raise UserError(
            "With layout=lists, a DataFrame has two columns: users, and a list of items for each."
        )
    rows = enumerate(frame.itertuples(index=False), 1)
    return [(f"{origin_of(frame)}, row {number}", user, list(items)) for number, (user, items) in rows]


def _of_file(path: Path, settings: DomainSettings) -> Iterator[_Line]:
    if text.first_bytes(path).startswith(b"PAR1"):
        raise UserError(f"{path} is a Parquet file, and layout=lists reads text. Give it as a DataFrame.")
    text.require_readable(path)
    early = [line for line in start_of(path, settings.encoding).split("\n")[:50] if line.strip()]
    common = (each for each in SEPARATORS if 2 * sum(each in line for line in early) > len(early))
    separator = settings.field_separator or next(common, " ")
    # A user, a separator, and then items with spaces between them, as in RecBole's token_seq.
    has_one_cell = separator != " " and all(len(split_line(line, separator)) <= 2 for line in early)
    has_header = settings.header
    if has_header is None:
        has_header = bool(early and candidates(split_line(early[0], separator)[:1], "user"))
    number = 0
    for block in text.blocks(path, settings.encoding):
        require_room(str(path), block.count(separator) + block.count(" "), 3)
        for line in block.split("\n")[:-1]:
            number += 1
            if not line.replace(separator, "").strip():
                continue
            if has_header:
                has_header = False
                continue
            user, *items = (
                split_line(line, separator) if '"' in line else line.split(separator.strip(" ") or None)
            )
            items = " ".join(items).split() if has_one_cell else [item for item in items if item.strip()]
            yield f"{path}, line {number}", user, [*items]
