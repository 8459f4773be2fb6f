"""Writing files so that a crash never leaves half of one, and two writers never meet."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from recbole_hyper.errors import UserError

LOCK_FILE = ".lock"

_FORMULA = r"^(?=\s*[-=+@＝＋－＠]|[\t\r])"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.touch()
        usual_mode = partial.stat().st_mode
        yield partial
        partial.chmod(usual_mode)  # safetensors makes its files private, whatever the umask
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.__cause__:  # from an inner block, which has said it
            raise
        raise OSError(
            f"Cannot write in {path.parent}: {error.strerror or error}. What was saved before is whole."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be the only process that writes in this folder. The system releases the lock if the process dies."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, but output names a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing to {folder}. Wait for it, or choose another output."
        ) from None
    try:
        for left_by_a_crash in folder.glob(".*.partial"):
            left_by_a_crash.unlink()
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as partial:
        table.to_csv(partial, index=False, lineterminator="\n", encoding="utf-8")


def for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before each text that a spreadsheet would run as a formula."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    return table.assign(**{str(name): texts[name].str.replace(_FORMULA, "'", regex=True) for name in texts})


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_text(path, json.dumps(values, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise UserError(
            f"{path} is damaged or cut short. Copy it again, or repeat the command that wrote it."
        ) from None
