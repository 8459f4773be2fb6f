"""Write lists as CSV or Parquet, a batch at a time."""

import csv
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import duckdb
import pandas as pd

from recbole_hyper.errors import UserError
from recbole_hyper.files import for_spreadsheets, replacing

_MEMORY_LIMIT = "256MB"  # for DuckDB, which keeps the rest on disk


def checked_output(output: str | Path, inputs: Iterable[object], *, spreadsheet: bool) -> Path:
    path = Path(output).expanduser()
    endings = (".csv",) if spreadsheet else (".csv", ".parquet")
    if path.suffix.lower() not in endings or path.is_dir():
        raise UserError(f"output names a file that ends in {' or '.join(endings)}, which {path} is not.")
    files = (Path(each).expanduser() for each in inputs if isinstance(each, str | Path))
    if path.exists() and any(each.exists() and each.samefile(path) for each in files):
        raise UserError(f"{path} is an input of this request too. Choose another output.")
    return path


def write_lists(path: Path, batches: Iterable[pd.DataFrame], *, spreadsheet: bool) -> None:
    """The file appears, or replaces an earlier one, only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            _write_parquet(partial, batches)
            return
        # Without the byte order mark, Excel takes UTF-8 for the local code page.
        with partial.open("w", encoding="utf-8-sig" if spreadsheet else "utf-8", newline="") as file:
            write_csv_to(file, batches, spreadsheet=spreadsheet)


def write_csv_to(file: TextIO, batches: Iterable[pd.DataFrame], *, spreadsheet: bool) -> None:
    for number, batch in enumerate(batches):
        (for_spreadsheets(batch) if spreadsheet else batch).to_csv(
            file,
            index=False,
            header=number == 0,
            lineterminator="\n",
            quoting=csv.QUOTE_NONNUMERIC if spreadsheet else csv.QUOTE_MINIMAL,
        )


def _write_parquet(path: Path, batches: Iterable[pd.DataFrame]) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(
            Path(folder) / "lists.db", config={"memory_limit": _MEMORY_LIMIT, "threads": 1}
        ) as database,
    ):
        try:
            for number, batch in enumerate(batches):
                if number == 0:  # declared, since DuckDB guesses the type of an empty column of text
                    types = (f'"{name}" {_SQL_TYPES.get(str(name), "VARCHAR")}' for name in batch)
                    database.execute(f"CREATE TABLE lists ({', '.join(types)})")
                database.append(
                    "lists", batch.astype({name: object for name in batch if name not in _SQL_TYPES})
                )
            database.table("lists").write_parquet(str(path), use_tmp_file=False)
        except duckdb.IOException as error:  # such as a full disk
            raise OSError(str(error)) from None


_SQL_TYPES = {"rank": "BIGINT", "score": "FLOAT", "fallback": "BOOLEAN"}
