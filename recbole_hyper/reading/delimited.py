"""Read the rows of a CSV file, or of its kin, with DuckDB."""

import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from recbole_hyper.errors import UserError
from recbole_hyper.reading import text
from recbole_hyper.reading.column import Column
from recbole_hyper.reading.database import Database, database, fetch_column, require_room
from recbole_hyper.reading.header import Header

# Ends the text. DuckDB lets a quote that is never closed swallow the rest of a file, and then this is
# missing.
_END = "\x02"
_BAD_QUOTE = (
    'an unclosed quote, or text after a closing one. Close the quote, and write a quote inside a value as "".'
)
_TOO_MANY = (
    "more cells than the {} columns. Put quotes around a value that holds the separator. "
    "If each line is a user and their items, set --layout=lists."
)
_UNSPLIT = (
    "this line has another separator than the others. For spaces and tabs alike, set --field_separator=' '."
)
_FULLY_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')


def read_delimited(
    path: Path, header: Header, chosen: dict[str, int], encoding: str | None
) -> dict[str, Column]:
    """Quotes are read as CSV has them, or else as escaped by backslashes, or else, among tabs, as text."""
    with tempfile.TemporaryDirectory() as folder:
        rows = _Rows(Path(folder) / "rows.csv", header, chosen)
        n_lines, has_quotes, is_rectangular = rows.write(text.blocks(path, encoding))
        require_room(header.origin, n_lines, len(chosen))
        # Tab-separated files are often written with no quoting at all.
        if not has_quotes or (header.separator == "\t" and is_rectangular):
            return _unquoted(rows.read(quoted=False)) if has_quotes else rows.read(quoted=False)
        try:
            return rows.read(quoted=True)
        except UserError as error:
            rows.write(re.sub(r'\\(["\\])', _doubled_quote, block) for block in text.blocks(path, encoding))
            try:
                return rows.read(quoted=True)
            except UserError:
                if header.separator != "\t":
                    raise error from None
        rows.write(text.blocks(path, encoding))
        return _unquoted(rows.read(quoted=False))


class _Rows:
    """A copy of the text below the header, in UTF-8 with one kind of line end, as DuckDB needs it."""

    def __init__(self, copy: Path, header: Header, chosen: dict[str, int]) -> None:
        self.copy, self.header, self.chosen, self.width = copy, header, chosen, len(header.names)
        self.separator = header.separator if len(header.separator.encode()) == 1 else "\x1f"

    def write(self, blocks: Iterator[str]) -> tuple[int, bool, bool]:
        """Returns the number of lines, whether any has a quote, and whether each has all its tabs."""
        to_skip, n_lines, n_separators, has_quotes = self.header.lines_before_rows, 0, 0, False
        with self.copy.open("w", encoding="utf-8", newline="") as file:
            for block in blocks:
                *skipped, block = block.split("\n", to_skip)
                to_skip -= len(skipped)
                block = self._tidy(block)
                n_lines += block.count("\n")
                n_separators += block.count("\t") if self.separator == "\t" else 0
                has_quotes |= '"' in block
                file.write(block)
            file.write(_END + "\n")
        return n_lines, has_quotes, n_separators == n_lines * (self.width - 1)

    def _tidy(self, block: str) -> str:
        separator = self.separator
        if separator != self.header.separator:
            block = block.replace(self.header.separator, separator)
        if separator == " " and (block.startswith(" ") or any(each in block for each in ("\t", "  ", "\n "))):
            block = re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", block))
        if '"' in block and '  "' in block:  # DuckDB sees a quote after one space, but not after two
            block = re.sub(rf'(?<={re.escape(separator)}) +(?="[^"\n {re.escape(separator)}])', "", block)
        if (
            block.startswith("\n") or "\n\n" in block
        ):  # it would skip empty lines, and line numbers would be lost
            block = re.sub(r"(?m)^\n", (separator * (self.width - 1) or " ") + "\n", block)
        return block

    def read(self, *, quoted: bool) -> dict[str, Column]:
        with database(self.header.origin) as connection:
            self._load(connection, quoted)
            marked = connection.execute(
                "SELECT rowid, breaks, flaw FROM cells WHERE breaks > 0 OR flaw > ''"
            ).df()
            n_rows = connection.execute("SELECT count(*) - 1 FROM cells").fetchall()[0][0]

            def place(row: int) -> str:
                line = self.header.lines_before_rows + 1 + row + marked["breaks"][marked["rowid"] < row].sum()
                return f"{self.header.origin}, line {line}"

            self._refuse_flaws(marked.set_index("rowid")["flaw"], n_rows, place)
            return {
                role: fetch_column(connection, f"c{number}", n_rows, self.header.names[number], place)
                for role, number in self.chosen.items()
            }

    def _load(self, connection: Database, quoted: bool) -> None:
        fields = [f"c{number}" for number in range(self.width + 1)]  # the spare lets rows end in a separator
        whole = f"concat({', '.join(fields)})"
        breaks = f"strlen({whole}) - strlen(replace({whole}, chr(10), ''))" if quoted else "0"
        chosen = ", ".join(dict.fromkeys(fields[number] for number in self.chosen.values()))
        query = f"""
            CREATE TEMP TABLE cells AS
            SELECT {chosen}, {breaks} AS breaks,
                CASE WHEN c1 IS NULL AND c0 = $end THEN 'end'
                    WHEN trim({fields[-1]}) <> '' THEN 'too many'
                    WHEN c1 IS NULL AND {self.width > 1} AND regexp_matches(trim(c0), '^[^#].*[\\t ,;|]')
                        THEN 'unsplit'
                END AS flaw
            FROM read_csv($path, auto_detect = false, header = false, columns = $columns, delim = $separator,
                quote = $quote, escape = $quote, nullstr = chr(1), null_padding = true,
                parallel = {not quoted}, max_line_size = {text.MAX_LINE_BYTES},
                buffer_size = {4 * text.MAX_LINE_BYTES})
        """
        options = {"path": str(self.copy), "columns": dict.fromkeys(fields, "VARCHAR"), "end": _END}
        try:
            connection.execute(query, options | {"separator": self.separator, "quote": '"' * quoted})
        except duckdb.InvalidInputException as error:
            raise self._explained(str(error)) from None

    def _refuse_flaws(self, flaws: pd.Series, n_rows: int, place: Callable[[int], str]) -> None:
        if len(too_long := flaws.index[flaws == "too many"]):
            raise UserError(f"{place(too_long[0])}: {_TOO_MANY.format(self.width)}")
        if flaws.get(n_rows) != "end":
            raise UserError(f"{place(n_rows)}: {_BAD_QUOTE}")
        # A few such lines at the end are a footer, and are dropped for their empty ids.
        if len(unsplit := flaws.index[flaws == "unsplit"]) and (
            unsplit[0] < n_rows - 5 or unsplit[0] < n_rows / 2
        ):
            raise UserError(f"{place(unsplit[0])}: {_UNSPLIT}")

    def _explained(self, message: str) -> UserError:
        """DuckDB counts a row of several lines as one, so the text that it quotes is looked up."""
        if not (match := re.search(r"Error on Line: (\d+)\nOriginal Line: (.{0,200})", message)):
            return UserError(f"{self.header.origin} cannot be read as a table: {message.splitlines()[0]}")
        with self.copy.open(encoding="utf-8", newline="\n") as file:
            lines = (n for n, line in enumerate(file, 1) if n >= int(match[1]) and line.startswith(match[2]))
            line = next(lines, int(match[1])) + self.header.lines_before_rows
        problem = _TOO_MANY.format(self.width) if "Expected Number of Columns" in message else _BAD_QUOTE
        return UserError(f"{self.header.origin}, line {line}: {problem}")


def _doubled_quote(escape: re.Match[str]) -> str:
    return '""' if escape[1] == '"' else "\\"


def _unquoted(columns: dict[str, Column]) -> dict[str, Column]:
    """Where quotes were read as text, take off those that enclose a whole cell."""

    def bare(value: object) -> object:
        match = _FULLY_QUOTED.fullmatch(value) if isinstance(value, str) else None
        return match[1].replace('""', '"') if match else value

    return {
        role: replace(
            each, values=pd.Index(np.array(list(map(bare, each.values)), dtype=object), dtype=object)
        )
        if each.values.dtype == object
        else each
        for role, each in columns.items()
    }
