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
    relation = connection.sql(f"SELECT {field} AS cell FROM cells WHERE rowid < {rows}")
    if relation.types[0].id != "varchar":
        return Column.of(name, relation.df()["cell"], place)
    texts = relation.project("coalesce(cell, '') AS cell")
    if rows > _FEW_ROWS:
        if _whole_numbers(texts.limit(1000)) is not None and (numbers := _whole_numbers(texts)) is not None:
            return Column.of(name, numbers, place)
        distinct = texts.distinct().project("cell, hash(cell) AS digest").fetchnumpy()
        if (digests := pd.Index(distinct["digest"])).is_unique:  # so a digest stands for exactly one text
            codes, in_order = pd.factorize(_fetched(texts.project("hash(cell)")))
            values = np.asarray(distinct["cell"])[digests.get_indexer(pd.Index(in_order))]
            return Column(name, codes, pd.Index(values, dtype=object), place)
    return Column.of(name, _fetched(texts), place)


def _whole_numbers(texts: duckdb.DuckDBPyRelation) -> np.ndarray | None:
    """Most ids and times are such, and need no strings at all. 007 is none: it would not come back."""
    cast = texts.project("cell, TRY_CAST(cell AS BIGINT) AS number")
    numbers = _fetched(cast.project("CASE WHEN number::VARCHAR = cell THEN number END"))
    return None if np.ma.is_masked(numbers) else np.asarray(numbers)


def _fetched(relation: duckdb.DuckDBPyRelation) -> np.ndarray:
    (cells,) = relation.fetchnumpy().values()
    return np.asanyarray(cells)
