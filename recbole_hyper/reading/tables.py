"""Read some columns of any table: a DataFrame, or files of text, JSON or Parquet."""

import glob
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import duckdb
import pandas as pd

from recbole_hyper.errors import UserError, some
from recbole_hyper.reading import text
from recbole_hyper.reading.column import Column
from recbole_hyper.reading.database import Database, database, fetch_column, require_room
from recbole_hyper.reading.delimited import read_delimited
from recbole_hyper.reading.header import Header, Wanted, find_header
from recbole_hyper.settings.domain import DomainSettings

TableSource: TypeAlias = Path | str | pd.DataFrame

_START = 2**17


def origin_of(source: TableSource) -> str:
    return "The DataFrame" if isinstance(source, pd.DataFrame) else str(source)


def read_columns(source: TableSource, wanted: Wanted, settings: DomainSettings) -> dict[str, Column]:
    """The column that plays each role. A folder or a pattern such as logs/*.csv is read as one table."""
    origin = origin_of(source)
    if isinstance(source, pd.DataFrame):
        names = [str(name) for name in source.columns]
        return {
            role: Column.of(names[number], source.iloc[:, number], _row_of(origin))
            for role, number in wanted.choose(Header(origin, names)).items()
        }
    paths = files_of(source)
    if all(text.first_bytes(path).startswith(b"PAR1") for path in paths):
        return _read_parquet(origin, paths, wanted)
    tables = [_read_text(path, wanted, settings) for path in paths]
    for path, table in zip(paths, tables, strict=True):
        if differing := table.keys() ^ tables[0].keys():
            raise UserError(
                f"Of {paths[0]} and {path}, only one has a {min(differing)} column. Give files of one kind."
            )
    return (
        tables[0]
        if len(tables) == 1
        else {role: Column.joined([each[role] for each in tables]) for role in tables[0]}
    )


def files_of(source: Path | str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        # Spark and its kin leave markers and checksums beside the parts.
        found = [
            each for each in path.rglob("*") if not re.search(r"(^|/)[._]", each.relative_to(path).as_posix())
        ]
    elif path.exists() or not re.search(r"[*?[]", str(path)):
        return [path]
    else:
        found = [Path(each) for each in glob.glob(str(path), recursive=True)]  # noqa: PTH207  (the pattern is absolute)
    # With numbers in their order, since the order of rows breaks ties in time.
    files = sorted(
        filter(Path.is_file, found), key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), str(each))
    )
    if not files:
        raise UserError(
            f"There is no file in {path}." if path.is_dir() else f"There is no file that matches {path}."
        )
    if path.is_dir() and len({each.suffix.lower() for each in files}) > 1:
        raise UserError(
            f"{path} is a folder with files of several kinds: {some([each.name for each in files])}. Name "
            "one."
        )
    return files


def start_of(path: Path, encoding: str | None) -> str:
    return next(text.blocks(path, encoding, _START, whole_lines=False), "")


def _read_text(path: Path, wanted: Wanted, settings: DomainSettings) -> dict[str, Column]:
    text.require_readable(path)
    start = start_of(path, settings.encoding)
    if re.match(r'\s*\[?\s*\{\s*"', start):
        return _read_json(path, wanted, settings.encoding)
    if re.match(r"\s*\{\s*'", start):
        raise UserError(
            f"{path} holds Python dictionaries, which are not read here. Save it as JSON Lines or CSV."
        )
    header = find_header(str(path), start, wanted, settings)
    return read_delimited(path, header, wanted.choose(header), settings.encoding)


def _read_json(path: Path, wanted: Wanted, encoding: str | None) -> dict[str, Column]:
    with tempfile.TemporaryDirectory() as folder, database(str(path)) as connection:
        copy = Path(folder) / "rows.json"
        with copy.open("w", encoding="utf-8") as file:
            file.writelines(text.blocks(path, encoding, whole_lines=False))
        try:
            # All as text, so that no id or time goes through a float.
            names = connection.read_json(str(copy), maximum_depth=1, sample_size=-1, records="true").columns
            relation = connection.read_json(
                str(copy), columns=dict.fromkeys(names, "VARCHAR"), records="true"
            )
            return _read_relation(connection, relation, str(path), wanted)
        except (duckdb.InvalidInputException, duckdb.BinderException) as error:
            problem = str(error).splitlines()[0].replace(f' in file "{copy}"', "").partition("Error: ")[2]
            raise UserError(f"{path} is not readable JSON, with an object for each row: {problem}") from None


def _read_parquet(origin: str, paths: list[Path], wanted: Wanted) -> dict[str, Column]:
    with database(origin) as connection:
        try:
            # Only a folder's own parts have columns in their paths, as in day=2024-01-31/part-0.parquet.
            in_paths = len({path.parent for path in paths}) > 1 and "=" in paths[0].parent.name
            files = [glob.escape(str(path.absolute())) for path in paths]
            relation = connection.read_parquet(files, union_by_name=True, hive_partitioning=in_paths)
            return _read_relation(connection, relation, origin, wanted)
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            raise UserError(
                f"{origin} is not a readable Parquet file: {str(error).splitlines()[0]}"
            ) from None


def _read_relation(
    connection: Database, relation: duckdb.DuckDBPyRelation, origin: str, wanted: Wanted
) -> dict[str, Column]:
    names = relation.columns
    chosen = wanted.choose(Header(origin, names))
    n_rows = relation.count("*").fetchall()[0][0]
    require_room(origin, n_rows, len(chosen))
    # As text, or pandas would get long decimal ids as rounded floats.
    is_inexact = [kind.id in ("decimal", "hugeint", "blob", "uuid") for kind in relation.types]
    fields = ", ".join(f"#{n + 1}{'::VARCHAR' * is_inexact[n]} AS c{n}" for n in set(chosen.values()))
    relation.project(fields).query("chosen", "CREATE TEMP TABLE cells AS FROM chosen")
    return {
        role: fetch_column(connection, f"c{n}", n_rows, names[n], _row_of(origin))
        for role, n in chosen.items()
    }


def _row_of(origin: str) -> Callable[[int], str]:
    return lambda row: f"{origin}, row {row + 1}"
