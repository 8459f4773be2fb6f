"""DuckDB, which parses files and finds a column's distinct values without a Python string for each cell."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from recbole_hyper.errors import UserError
from recbole_hyper.memory import require_memory
from recbole_hyper.reading.column import Column, Place

Database = duckdb.DuckDBPyConnection

_BYTES_PER_CELL = 60
# Up to here, Python strings cost less than the queries that avoid them.
_FEW_ROWS = 50_000


@contextmanager
def database(origin: str) -> Iterator[Database]:
    """A connection, whose temporary tables last as long as the block."""
    try:
        with _instance(os.getpid()).cursor() as connection:
            yield connection
    except duckdb.OutOfMemoryException:
        raise UserError(f"Reading {origin} needs more memory than is free. Keep fewer rows in it.") from None


@functools.cache
def _instance(process: int) -> Database:
    """Starting one takes longer than reading a small file. Its threads do not survive a fork."""
    offline: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "temp_directory": "",
        "threads": min(os.cpu_count() or 1, 4),
    }
    return duckdb.connect(config=offline)


def require_room(origin: str, rows: int, columns: int) -> None:
    require_memory(_BYTES_PER_CELL * rows * columns, f"Reading {origin}", "Keep fewer rows in it.")


def fetch_column(connection: Database, field: str, rows: int, name: str, place: Place) -> Column:
    """The first `rows` cells of this field of the table `cells`."""
    cells = f"(SELECT rowid AS place, {field} AS cell FROM cells WHERE rowid < {rows})"
    relation = connection.sql(f"SELECT cell FROM {cells}")
    if relation.types[0].id != "varchar":
        return Column.of(name, relation.df()["cell"], place)
    if rows <= _FEW_ROWS:
        return Column.of(name, np.ma.filled(np.ma.asarray(relation.fetchnumpy()["cell"]), ""), place)
    # Whole numbers, as most ids and times are, need no strings at all. 007 is none: it would not come back.
    others = (
        f"SELECT 1 FROM {cells} WHERE cell IS NULL OR TRY_CAST(cell AS BIGINT)::VARCHAR IS DISTINCT FROM cell"
    )
    if connection.execute(f"{others} LIMIT 1").fetchone() is None:
        return Column.of(
            name, connection.execute(f"SELECT cell::BIGINT AS cell FROM {cells}").df()["cell"], place
        )
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE distinct_cells AS SELECT cell FROM {cells} WHERE cell IS NOT NULL "
        "GROUP BY cell ORDER BY min(place)"
    )
    found = connection.execute(
        f"SELECT place, distinct_cells.rowid AS code FROM {cells} JOIN distinct_cells USING (cell)"
    ).fetchnumpy()
    codes = np.full(rows, -1)
    codes[found["place"]] = found["code"]
    values = connection.execute("SELECT cell FROM distinct_cells").fetchnumpy()["cell"]
    return Column(name, codes, pd.Index(values, dtype=object), place)
