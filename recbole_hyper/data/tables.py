"""Open a delimited file, a Parquet file or a DataFrame as a table whose rows can be named in a message."""

import csv
import glob
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from recbole_hyper.errors import UserError, did_you_mean, some
from recbole_hyper.memory import require_memory

MAX_TEXT_BYTES = 2**31
MAX_COLUMNS = 2000

_SEPARATORS = ("\t", ",", ";", "|", "::", " ")
_LINES_ABOVE_HEADER = 50
# What parsing takes.
_BYTES_PER_LINE, _TEXT_COPIES = 100, 3

TableSource: TypeAlias = Path | str | pd.DataFrame
# Says of a row's cells whether they are the column names that the caller is looking for.
HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    """Cells from a text file are all strings. `cells` has numbered columns, since names may repeat."""

    origin: str
    names: list[str]
    cells: pd.DataFrame
    # The number by which the user knows each row: its line in a text file, else its position from 1.
    numbers: np.ndarray
    unit: str = "line"

    def error(self, row: int, problem: str) -> UserError:
        return UserError(f"{self.origin}, {self.unit} {self.numbers[row]}: {problem}")


def open_table(
    source: TableSource,
    is_header: HeaderTest,
    *,
    headerless_width: int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read `source` from its header on.

    If no line passes `is_header`, the widest early line is taken for it, so that the caller can list
    the columns found. With `headerless_width`, the file is instead taken to hold only data, in at
    least that many columns, and they are named 1, 2, 3 and so on.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "The DataFrame")
    path = Path(source).expanduser()
    if is_parquet(path):
        return _from_frame(_read_parquet(path), str(path))
    text = read_text(path, encoding)
    needed = _BYTES_PER_LINE * text.count("\n") + _TEXT_COPIES * len(text)
    require_memory(needed, f"Reading {path}", "Keep fewer rows or columns in it.")
    separators = [separator, *_SEPARATORS] if separator else _SEPARATORS
    # A title may stand above the header, so the header also settles the separator.
    early = [(number, each, _split(line, each)) for number, line in _early_lines(text) for each in separators]
    if not early:
        raise UserError(f"{path} has no rows.")
    if found := next((candidate for candidate in early if is_header(candidate[2])), None):
        return _parse(str(path), text, *found, has_header=True)
    if headerless_width is not None:
        first = [
            each for each in early if each[0] == early[0][0] and each[1] in (separator, *_SEPARATORS[:-1])
        ]
        number, chosen, cells = max(first, key=lambda each: len(each[2]))
        if len(cells) < headerless_width:
            number, chosen, cells = next(
                (each for each in early if len(each[2]) >= headerless_width), early[0]
            )
        return _parse(
            str(path), text, number, chosen, [str(n + 1) for n in range(len(cells))], has_header=False
        )
    widest = max(early, key=lambda each: 1 if each[1] == " " else len(each[2]))
    return _parse(str(path), text, *widest, has_header=True)


def is_parquet(path: Path) -> bool:
    return _first_bytes(path) == b"PAR1"


def read_text(path: Path, encoding: str | None = None) -> str:
    """A plain or gzipped file's text, with Unix line ends."""
    start = _first_bytes(path)
    if start == b"PK\x03\x04":
        raise UserError(f"{path} is a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV.")
    too_large = UserError(f"{path} holds over {MAX_TEXT_BYTES / 2**30:g} GB of text, which is the limit.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise too_large
    opener = gzip.open if start[:2] == b"\x1f\x8b" else open
    advice = "Save it as UTF-8, or name its encoding, as in --encoding=cp1252 or --encoding=utf-16."
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            text = file.read(MAX_TEXT_BYTES + 1).removeprefix("\ufeff")
    except UnicodeError:
        raise UserError(f"{path} is not {encoding or 'UTF-8'} text. {advice}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}.") from None
    if len(text) > MAX_TEXT_BYTES:
        raise too_large
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise UserError(f"{path}, line {line}: a NUL character, which text does not hold. {advice}")
    return text


def _first_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file, such as one of {some(sorted(path.iterdir()))}.")
    if not path.is_file():
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*")))
        raise UserError(f"There is no file {path}.{hint}")
    with path.open("rb") as file:
        return file.read(4)


def _read_parquet(path: Path) -> pd.DataFrame:
    import duckdb

    try:
        with duckdb.connect() as connection:
            relation = connection.read_parquet(glob.escape(str(path)), hive_partitioning=False)
            # As text, or pandas would get long decimal ids as rounded floats.
            columns = [
                f"#{number}::VARCHAR" if kind.id in ("decimal", "hugeint", "blob") else f"#{number}"
                for number, kind in enumerate(relation.types, 1)
            ]
            return relation.project(", ".join(columns)).df().set_axis(relation.columns, axis=1)
    except duckdb.Error as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from None


def _from_frame(frame: pd.DataFrame, origin: str) -> Table:
    cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    return Table(origin, [str(name) for name in frame.columns], cells, np.arange(1, len(frame) + 1), "row")


def _early_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = text[: 2**17 - 1].split("\n")[:_LINES_ABOVE_HEADER]
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _split(line: str, separator: str) -> list[str]:
    line, separator = _with_single_character(line, separator)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _with_single_character(text: str, separator: str) -> tuple[str, str]:
    return (text, separator) if len(separator.encode()) == 1 else (text.replace(separator, "\x1f"), "\x1f")


def _parse(origin: str, text: str, line: int, separator: str, names: list[str], *, has_header: bool) -> Table:
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{origin} has {len(names):,} columns. Give one row for each interaction instead.")
    skipped = line if has_header else line - 1
    body = "".join(text.split("\n", skipped)[skipped:])
    body, separator = _with_single_character(body, separator)
    starts = _record_starts(origin, body, separator, skipped) if '"' in body else None
    # A first row with one spare cell fixes the width, and lets rows end in a separator.
    ruler = separator.join("x" * (len(names) + 1)) + "\n"
    too_many = (
        f"more cells than the {len(names)} columns. Put quotes around a value that holds the separator."
    )
    try:
        cells = pd.read_csv(
            io.BytesIO((ruler + body).encode()),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            quoting=csv.QUOTE_NONE if starts is None else csv.QUOTE_MINIMAL,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if not (match := re.search(r"fields in line (\d+)", str(error))):
            raise UserError(f"{origin} cannot be read as a table: {error}") from None
        row = int(match[1]) - 2
        raise UserError(
            f"{origin}, line {starts[row] if starts else skipped + 1 + row}: {too_many}"
        ) from None
    numbers = np.arange(len(cells)) + skipped + 1 if starts is None else np.array(starts)
    table = Table(origin, names, cells.iloc[:, :-1].reset_index(drop=True), numbers)
    spare = cells.iloc[:, -1].to_numpy()
    for row in np.flatnonzero(spare != "").tolist():
        if spare[row].strip():
            raise table.error(row, too_many)
    return table


def _record_starts(origin: str, body: str, separator: str, skipped: int) -> Sequence[int] | None:
    """The line on which each record starts, or None if the quotes in the text are just text.

    pandas lets a stray quote swallow the rows after it, so this pass checks the quoting strictly.
    """
    lines = body.removesuffix("\n").split("\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    starts = [skipped + 1]
    try:
        for _ in reader:
            starts.append(skipped + 1 + reader.line_num)
    except csv.Error:
        # Tab-separated files are often written with no quoting at all.
        if separator == "\t" and all(line.count('"') % 2 == 0 for line in lines):
            return None
        raise UserError(
            f"{origin}, line {starts[-1]}: an unclosed quote, or text after a closing one. "
            'Close the quote, and write a quote inside a value as "".'
        ) from None
    return starts[:-1]
