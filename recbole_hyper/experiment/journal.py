"""Where a study is stored: a database, or a journal file that outlives a kill or a full disk."""

import json
from pathlib import Path

import filelock
import optuna
from optuna.storages.journal import JournalFileBackend
from sqlalchemy.exc import SQLAlchemyError

from recbole_hyper.errors import UserError
from recbole_hyper.files import replacing

_SQLITE, _JOURNAL = b"SQLite format 3", b'{"op_code"'
_HEARTBEAT_SECONDS = 30


def open_storage(location: str) -> optuna.storages.BaseStorage:
    """From a database URL, or the path of a SQLite file or a journal, which also works on a shared drive."""
    path = Path(location).expanduser()
    if "://" not in location:
        start = b""
        if path.exists():
            with path.open("rb") as file:
                start = file.read(len(_SQLITE))
        if not (start == _SQLITE or (not start and path.suffix in (".db", ".sqlite", ".sqlite3"))):
            if not _JOURNAL.startswith(start[: len(_JOURNAL)]):
                raise UserError(
                    f"{path} is neither a study's journal nor a SQLite database. Name another storage."
                )
            return _journal(path)
        location = f"sqlite:///{path}"
    try:
        return optuna.storages.RDBStorage(location, heartbeat_interval=_HEARTBEAT_SECONDS)
    except (SQLAlchemyError, ImportError) as error:
        raise UserError(f"Cannot open the study's storage: {str(error).splitlines()[0]}") from None


class _Lock:
    """Optuna's own locks are files, which a killed process leaves behind. The system releases this one."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._lock = journal, filelock.FileLock(journal.with_name(f".{journal.name}.lock"))

    def acquire(self) -> bool:
        self._lock.acquire()
        # A write that was cut short leaves half a line, to which the next must not be joined.
        with self._journal.open("a+b") as file:
            size = file.seek(0, 2)
            file.seek(max(size - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()


def _journal(path: Path) -> optuna.storages.JournalStorage:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = _Lock(path)
    lock.acquire()
    try:
        lines = path.read_bytes().splitlines(keepends=True)
        if (whole := [_last_entry(line, path) for line in lines]) != lines:
            with replacing(path) as partial:
                partial.write_bytes(b"".join(whole))
    finally:
        lock.release()
    return optuna.storages.JournalStorage(JournalFileBackend(str(path), lock))  # type: ignore[arg-type]


def _last_entry(line: bytes, path: Path) -> bytes:
    """A journal of format 1 may have an entry joined to the half of an earlier one."""
    entry = line[max(line.rfind(_JOURNAL), 0) :]
    try:
        json.loads(entry)
    except ValueError:
        raise UserError(
            f"{path} is damaged in the middle. Restore a copy, or begin a new study elsewhere."
        ) from None
    return entry
