"""A run's folder: which files it has, and when they may be replaced."""

import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from recbole_hyper.errors import UserError
from recbole_hyper.experiment.checkpoint import Checkpoint
from recbole_hyper.files import write_csv, write_text
from recbole_hyper.serving.model_file import MODEL_FILE
from recbole_hyper.settings.layering import DOMAIN_BLOCKS, read_yaml

CONFIG_FILE, RESULT_FILE, PER_USER_FILE = "config.yaml", "result.json", "per_user.csv"
CHECKPOINT_FILE = "checkpoint.safetensors"

# A resumed run may change these. Where the data lies may change too, if its fingerprint does not.
_FREE_ON_RESUME = {
    "epochs", "stopping_step", "refit", "retrain", "metrics", "show_progress", "use_gpu", "gpu_id",
    "checkpoint_dir", "valid_data", "test_data", "user_link_file_path", "item_link_file_path", *DOMAIN_BLOCKS,
}  # fmt: skip


def new_folder(parent: Path, label: str) -> Path:
    """A folder that no other run can have, even one started in the same second."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{label}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=parent))
    folder.chmod(parent.stat().st_mode & 0o777)
    return folder


def write_yaml(path: Path, values: Mapping[str, Any]) -> None:
    write_text(path, yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists() and not path.is_dir():
            raise UserError(f"{path} is a file, but output names a folder.")

    def require_unused(self, advice: str, also: tuple[str, ...] = ()) -> None:
        names = (RESULT_FILE, MODEL_FILE, CHECKPOINT_FILE, CONFIG_FILE, PER_USER_FILE, *also)
        if found := next((name for name in names if (self.path / name).exists()), None):
            raise UserError(f"{self.path} already holds {found}. {advice}")

    def settings_to_resume(self) -> dict[str, Any]:
        """The settings of the run in this folder. Empty if none has begun."""
        if header := Checkpoint(self.path / CHECKPOINT_FILE).read("header"):
            return header["settings"]
        if (self.path / RESULT_FILE).exists() or (self.path / MODEL_FILE).exists():
            raise UserError(f"{self.path} holds a finished run, but no {CHECKPOINT_FILE} to continue from.")
        return read_yaml(self.path / CONFIG_FILE) if (self.path / CONFIG_FILE).exists() else {}

    def begin(self, settings: dict[str, Any], fingerprint: str, *, resume: bool) -> Checkpoint:
        """The checkpoint to train with. An earlier run's results stay until new ones replace them."""
        self.path.mkdir(parents=True, exist_ok=True)
        checkpoint = Checkpoint(self.path / CHECKPOINT_FILE, {"settings": settings, "data": fingerprint})
        if not resume:
            checkpoint.path.unlink(missing_ok=True)
            self._remove_refit_checkpoints()
        elif saved := checkpoint.read("header"):
            self._require_same_run(saved, settings, fingerprint)
        if not (self.path / RESULT_FILE).exists():
            write_yaml(self.path / CONFIG_FILE, settings)
        return checkpoint

    def refit_checkpoint(self, rows: int, epochs: int) -> Checkpoint:
        return Checkpoint(self.path / f"refit-{rows}-{epochs}.{CHECKPOINT_FILE}")

    def finish(self, settings: dict[str, Any], result: dict[str, Any], per_user: pd.DataFrame) -> None:
        write_yaml(self.path / CONFIG_FILE, settings)
        write_csv(self.path / PER_USER_FILE, per_user)
        write_text(self.path / RESULT_FILE, json.dumps(result, indent=2) + "\n")
        self._remove_refit_checkpoints()

    def _remove_refit_checkpoints(self) -> None:
        for path in self.path.glob(f"refit-*.{CHECKPOINT_FILE}"):
            path.unlink()

    def _require_same_run(self, saved: dict[str, Any], settings: dict[str, Any], fingerprint: str) -> None:
        for key, value in settings.items():
            before, now = saved["settings"].get(key, value), value
            if key == "train_epochs" and before and now:  # the last phase may grow
                before, now = ([*steps[:-1], steps[-1].partition(":")[0]] for steps in (before, now))
            if before != now and key not in _FREE_ON_RESUME:
                raise UserError(
                    f"The run in {self.path} has {key}: {before}, so it cannot resume with {now}."
                )
        if saved["data"] != fingerprint:
            raise UserError(
                f"The run in {self.path} was started on other data or another split, so it cannot resume."
            )
