"""Open a file as text, whatever compresses it."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from recbole_hyper.errors import UserError, did_you_mean

MAX_TEXT_BYTES = 2**31
MAX_LINE_BYTES = 2**21

_BLOCK = 2**22
_COMPRESSED: dict[bytes, tuple[str, Callable[..., IO]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh9": ("bzip2", bz2.open),
    b"\xfd7zXZ": ("xz", lzma.open),
}
_COMPRESSED |= {b"BZh%d" % level: _COMPRESSED[b"BZh9"] for level in range(1, 9)}
_UNREAD = {
    b"PK\x03\x04": "a zip archive or an Excel workbook", b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard", b"7z\xbc\xaf": "a 7z archive",
    b"SQLite format": "a SQLite database", b"ARROW1": "an Arrow (Feather) file", b"Obj\x01": "an Avro file",
    b"\x93NUMPY": "a NumPy array", b"\x89HDF": "an HDF5 file", b"%PDF": "a PDF document", b"\x80": "a pickle",
    b"<?xml": "an XML document", b"Rar!\x1a": "a RAR archive",
}  # fmt: skip


def first_bytes(path: Path) -> bytes:
    if not path.is_file():
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*")))
        raise UserError(f"There is no file {path}.{hint}")
    with path.open("rb") as file:
        return file.read(16)


def require_readable(path: Path) -> None:
    """Refuse another format, or too much text, without holding any of it."""
    start = first_bytes(path)
    if kind := next((kind for mark, kind in _UNREAD.items() if start.startswith(mark)), None):
        raise UserError(f"{path} is {kind}, which is not read here. Unpack it, or save it as CSV or Parquet.")
    with _opened(path, "rb") as file:
        file.seek(MAX_TEXT_BYTES)
        if file.read(1):
            raise UserError(
                f"{path} holds over {MAX_TEXT_BYTES / 2**30:g} GB of text, which is the limit for one file. "
                "Cut it into several, or save it as Parquet."
            )


def blocks(
    path: Path, encoding: str | None, size: int = _BLOCK, *, whole_lines: bool = True
) -> Iterator[str]:
    """The text in blocks, with \\n for every line end."""
    advice = "Save it as UTF-8, or name its encoding, as in --encoding=cp1252 or --encoding=utf-16."
    try:
        with _opened(path, "rt", encoding or "utf-8") as file:
            while block := file.read(size):
                block += (rest := file.readline(MAX_LINE_BYTES * whole_lines))
                if len(rest) == MAX_LINE_BYTES:
                    raise UserError(f"{path} has a line of over 2 MB. Give one row for each interaction.")
                if "\0" in block:
                    file.seek(0)
                    line = next(number for number, each in enumerate(file, 1) if "\0" in each)
                    raise UserError(
                        f"{path}, line {line}: a NUL character, which text does not hold. {advice}"
                    )
                # Files joined with `cat` have a byte order mark at each joint.
                yield block.replace("\n\ufeff", "\n").removeprefix("\ufeff") + "\n" * (
                    whole_lines and not block.endswith("\n")
                )
    except UnicodeError:
        raise UserError(f"{path} is not {encoding or 'UTF-8'} text. {advice}") from None


@contextmanager
def _opened(path: Path, mode: str, encoding: str | None = None) -> Iterator[IO]:
    start = first_bytes(path)
    kind, opener = next((each for mark, each in _COMPRESSED.items() if start.startswith(mark)), (None, open))
    try:
        with opener(path, mode, encoding=encoding) as file:
            yield file
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if kind is None or getattr(error, "errno", None):
            raise
        raise UserError(f"{path} is a damaged {kind} file: {error}.") from None
