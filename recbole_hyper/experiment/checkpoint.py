"""The state of an unfinished training."""

import json
import time
from pathlib import Path
from typing import Any

from recbole_hyper.errors import UserError
from recbole_hyper.settings.run import FORMAT_VERSION
from recbole_hyper.tensor_files import (
    DamagedError,
    Tensors,
    read_tensors,
    verify,
    with_arrays,
    without_arrays,
    write_tensors,
)

# Saving may take one part in this many of the run's time. Short epochs are saved less often.
_TIME_SHARE = 30


class Checkpoint:
    """A tree of dictionaries, lists, numbers and tensors, with a `header` that says what it belongs to."""

    def __init__(self, path: Path, header: dict[str, Any] | None = None) -> None:
        self.path, self.header = path, header
        self._due = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, state: dict[str, Any] | None) -> None:
        started = time.monotonic()
        tensors: Tensors = {}
        parts = {
            part: json.dumps(without_arrays(tree, tensors))
            for part, tree in (("header", self.header), ("state", state))
        }
        write_tensors(self.path, tensors, {"format_version": str(FORMAT_VERSION), **parts})
        self._due = started + (time.monotonic() - started) * _TIME_SHARE

    def read(self, part: str) -> Any:
        """The saved `header` or `state`, or None if nothing was saved."""
        if not self.path.is_file():
            return None
        try:
            tensors, metadata = read_tensors(self.path)
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise UserError(f"{self.path} is from a newer recbole-hyper. Upgrade to resume it.")
            verify(tensors, metadata)
            return with_arrays(json.loads(metadata[part]), tensors)
        except (DamagedError, KeyError, json.JSONDecodeError) as error:
            raise UserError(f"{self.path} is damaged ({error}). Start again with --overwrite.") from None
