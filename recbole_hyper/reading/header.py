"""Find the line that names a text file's columns, which also settles the separator.

DuckDB's own guess is not used: it passes over first rows that are unlike the later ones, without a word.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass

from recbole_hyper.errors import UserError, some
from recbole_hyper.settings.domain import DomainSettings

MAX_COLUMNS = 2000

SEPARATORS = ("\t", ",", ";", "|", "::", " ")  # a space stands for any run of spaces and tabs
LISTS_ADVICE = "If each line is a user and their items, set --layout=lists."

_EARLY_LINES = 50


@dataclass(frozen=True)
class Header:
    """The columns' names, which are numbers from 1 if the file has none."""

    origin: str
    names: list[str]
    separator: str = ""
    lines_before_rows: int = 0


@dataclass(frozen=True)
class Wanted:
    """What a reader looks for in a table."""

    is_header: Callable[[list[str]], bool]
    # The number of the column that plays each role.
    choose: Callable[[Header], dict[str, int]]
    # The fewest columns that a file with no header needs, if it may have none.
    headerless_width: int | None = None


def find_header(origin: str, start: str, wanted: Wanted, settings: DomainSettings) -> Header:
    """From the `start` of the text. A title may stand above the header."""
    early = [(number, line) for number, line in enumerate(start.split("\n", 1000)[:1000], 1) if line.strip()]
    if not (early := early[:_EARLY_LINES]):
        raise UserError(f"{origin} has no rows.")
    separators = [settings.field_separator] if settings.field_separator else SEPARATORS
    lines = {separator: [split_line(line, separator) for _, line in early] for separator in separators}
    if settings.header is not False and (found := _named_line(lines, wanted)):
        place, separator = found
        number, (names, *below) = early[place][0], lines[separator][place:]
        header = _header(origin, names, separator, number)
        if not settings.header and _is_like(names, below, wanted.choose(header)):
            raise UserError(
                f"{origin}, line {number}: {some(names)} look like a row, not like column names. "
                "If the file has no header, give numbers, as in --user_col=1 --item_col=2. "
                "Otherwise set --header=true."
            )
        return header
    separator = _best_separator(lines, wanted.headerless_width or 2)
    widths = [len(cells) for cells in lines[separator]]
    width, (first, *below) = _usual_width(lines[separator]), lines[separator]
    if settings.header:
        return _header(origin, first, separator, early[0][0])
    if settings.header is None and wanted.headerless_width is None:
        place = widths.index(width)  # so that the message can list the columns that were found
        return _header(origin, lines[separator][place], separator, early[place][0])
    if settings.header is None and width > 1 and _stands_out(first, below):
        problem = "may be column names, or a row. Set --header=true or false."
        raise UserError(f"{origin}, line {early[0][0]}: {some(first)} {problem}")
    if settings.header is None and len(set(widths)) > 2:
        raise UserError(f"{origin} has lines of many lengths. {LISTS_ADVICE}")
    return _header(origin, [str(n + 1) for n in range(width)], separator, early[0][0] - 1)


def split_line(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    if len(separator) > 1:
        line, separator = line.replace(separator, "\x1f"), "\x1f"
    cells = csv.reader([line[: csv.field_size_limit() - 1]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(cells)]


def _named_line(lines: dict[str, list[list[str]]], wanted: Wanted) -> tuple[int, str] | None:
    """The place and separator of the first line that has the wanted names and is no title."""
    named = sorted(
        (
            (place, separator)
            for separator, rows in lines.items()
            for place, cells in enumerate(rows)
            if wanted.is_header(cells)
        ),
        key=lambda found: found[0],
    )

    def is_title(place: int) -> bool:
        # "My items" reads as names too, but is a single cell to the table that starts below it.
        return any(
            later > place
            and sum(map(bool, lines[separator][place])) == 1 < sum(map(bool, lines[separator][later]))
            and len(lines[separator][later]) == _usual_width(lines[separator][later:])
            for later, separator in named
            if separator != " "
        )

    return next(((place, separator) for place, separator in named if not is_title(place)), None)


def _header(origin: str, names: list[str], separator: str, lines_before_rows: int) -> Header:
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{origin} has {len(names):,} columns. {LISTS_ADVICE}")
    return Header(origin, names, separator, lines_before_rows)


def _best_separator(lines: dict[str, list[list[str]]], fewest_columns: int) -> str:
    """The one that gives enough columns on most lines, and then the most. Spaces come last: ids hold them."""

    def merit(separator: str) -> tuple[bool, bool, float, int]:
        width = _usual_width(lines[separator])
        share = sum(len(cells) == width for cells in lines[separator]) / len(lines[separator])
        return width >= fewest_columns, separator != " ", round(share, 1), width

    return max(lines, key=merit)


def _usual_width(lines: list[list[str]]) -> int:
    widths = [len(cells) for cells in lines]
    return max(widths, key=lambda width: (widths.count(width), width))


def _is_like(names: list[str], below: list[list[str]], chosen: dict[str, int]) -> bool:
    """Whether the supposed names of the id columns recur below, or are spelt as the ids there are."""
    rows = [cells for cells in below if len(cells) == len(names) and cells != names]
    columns = [number for role, number in chosen.items() if role in ("user", "item")]
    if not (rows and columns) or any(re.fullmatch(r"(?i)\D*(user|item|id\b)\D*", names[n]) for n in columns):
        return False
    recurs = any(cells[n] == names[n] for cells in rows for n in columns)
    return recurs or all(
        2 * sum(_shape(cells[n]) == _shape(names[n]) for cells in rows) > len(rows) for n in columns
    )


def _stands_out(first: list[str], below: list[list[str]]) -> bool:
    """Whether the first line starts without a digit, and has none in a column where all the others have."""
    rows = [cells for cells in below if len(cells) >= len(first)]
    if len(rows) < 2 or "#" in _shape("".join(first[:2])):
        return False
    return any(
        cell and "#" not in _shape(cell) and all("#" in _shape(cells[n]) for cells in rows)
        for n, cell in enumerate(first)
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "#", cell)
