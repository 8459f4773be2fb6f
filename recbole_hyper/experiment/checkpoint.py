"""The state of an unfinished training, saved without pickle."""

import json
import time
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from recbole_hyper.errors import UserError
from recbole_hyper.files import replacing

FORMAT_VERSION = 1

# Saving may take one part in this many of the run's time. Short epochs are saved less often.
_TIME_SHARE = 30


class Checkpoint:
    """A tree of dictionaries, lists, numbers and tensors, with a `header` that says what it belongs to."""

    def __init__(self, path: Path, header: dict[str, Any] | None = None) -> None:
        self.path, self.header = path, header
        self._due = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, state: dict[str, Any]) -> None:
        started = time.monotonic()
        tensors: dict[str, Tensor] = {}
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "header": json.dumps(_without_tensors(self.header, tensors)),
            "state": json.dumps(_without_tensors(state, tensors)),
        }
        with replacing(self.path) as partial:
            save_file(tensors, partial, metadata)
        self._due = started + (time.monotonic() - started) * _TIME_SHARE

    def read(self, part: str) -> Any:
        """The saved `header` or `state`, or None if nothing was saved."""
        if not self.path.is_file():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                if int(file.metadata()["format_version"]) > FORMAT_VERSION:
                    raise UserError(f"{self.path} is from a newer recbole-hyper. Upgrade to resume it.")
                return _with_tensors(json.loads(file.metadata()[part]), file)
        except (SafetensorError, KeyError, TypeError) as error:
            raise UserError(f"{self.path} is damaged ({error}). Start again with --overwrite.") from None


def _without_tensors(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().as_subclass(Tensor).contiguous().cpu()
        return {"tensor": name}
    if isinstance(value, dict):  # as pairs, because JSON would turn an optimiser's integer keys into text
        return {"items": [[key, _without_tensors(each, tensors)] for key, each in value.items()]}
    return [_without_tensors(each, tensors) for each in value] if isinstance(value, list | tuple) else value


def _with_tensors(value: Any, file: Any) -> Any:
    if isinstance(value, dict):
        if "tensor" in value:
            return file.get_tensor(value["tensor"]).clone()
        return {key: _with_tensors(each, file) for key, each in value["items"]}
    return [_with_tensors(each, file) for each in value] if isinstance(value, list) else value
