"""A run's folder: which files it has, and when they may be replaced."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from recbole_hyper.errors import UserError
from recbole_hyper.experiment.checkpoint import Checkpoint
from recbole_hyper.experiment.configure import as_values
from recbole_hyper.files import LOCK_FILE, claimed, replacing, write_csv, write_json, write_text
from recbole_hyper.integration.config import Config
from recbole_hyper.processes import by_leader
from recbole_hyper.serving.export import EXPORT_FOLDER, remove_export
from recbole_hyper.serving.model_file import MODEL_FILE, save_model
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.settings.layering import DATA_KEYS
from recbole_hyper.settings.version_1 import versioned
from recbole_hyper.settings.yaml_files import read_yaml

CONFIG_FILE, RESULT_FILE, PER_USER_FILE = "config.yaml", "result.json", "per_user.csv"
CHECKPOINT_FILE = "checkpoint.safetensors"
REPORT_FILE, FIGURES_FOLDER = "report.html", "figures"
FIGURES = ("long_tail", "results", "head_and_tail", "learning_curves", "poincare_disk")

# A resumed run may change these. The data is judged by its fingerprint, so it may have moved.
_FREE_ON_RESUME = {
    "epochs", "stopping_step", "refit", "retrain", "metrics", "show_progress", "use_gpu", "gpu_id",
    "checkpoint_dir", "tensorboard", *DATA_KEYS,
}  # fmt: skip


def new_folder(parent: Path, label: str) -> Path:
    """A folder that no other run can have, even one started in the same second."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{label}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=parent))
    folder.chmod(parent.stat().st_mode & 0o777)
    return folder


def require_unused(folder: Path, advice: str, also: tuple[str, ...] = ()) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, but output names a folder.")
    names = (RESULT_FILE, MODEL_FILE, CHECKPOINT_FILE, CONFIG_FILE, PER_USER_FILE, *also)
    if found := next((name for name in names if (folder / name).exists()), None):
        raise UserError(f"{folder} already holds {found}. {advice}")


def write_yaml(path: Path, values: Mapping[str, Any]) -> None:
    write_text(path, yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True))


class RunFolder:
    """With no `path`, one is made when training begins."""

    def __init__(self, path: Path | None, *, resume: bool = False, overwrite: bool = False) -> None:
        self._path, self._resume, self._overwrite = path, resume, overwrite

    @property
    def path(self) -> Path:
        assert self._path is not None
        return self._path

    def require_usable(self) -> None:
        if not (self._resume or self._overwrite):
            require_unused(self.path, "Choose another output, continue it with --resume, or use --overwrite.")

    def settings_to_resume(self) -> dict[str, Any]:
        if header := Checkpoint(self.path / CHECKPOINT_FILE).read("header"):
            return versioned(header["settings"])
        if (self.path / RESULT_FILE).exists() or (self.path / MODEL_FILE).exists():
            raise UserError(f"{self.path} holds a finished run, but no {CHECKPOINT_FILE} to continue from.")
        if not (self.path / CONFIG_FILE).exists():
            raise UserError(
                f"There is nothing to resume in {self.path}: no run has begun there. Leave out --resume."
            )
        return read_yaml(self.path / CONFIG_FILE)

    def begin(self, config: Config, fingerprint: str, stack: ExitStack) -> Checkpoint:
        """Hold the folder until `stack` closes. An earlier run's results stay until new ones replace them."""
        self._path = self._path or by_leader(new_folder, config.settings.checkpoint_dir, config["model"])
        return by_leader(self._begin, as_values(config), fingerprint, stack)

    def _begin(self, settings: dict[str, Any], fingerprint: str, stack: ExitStack) -> Checkpoint:
        stack.enter_context(claimed(self.path))
        self.require_usable()  # again, since another run may have come and gone while the data was read
        header = {"settings": settings, "data": fingerprint}
        if self._resume and (saved := Checkpoint(self.path / CHECKPOINT_FILE).read("header")):
            self._require_same_run(saved, settings, fingerprint)
        else:
            self._remove_refit_checkpoints()
            Checkpoint(self.path / CHECKPOINT_FILE, header).save(None)
        if not (self.path / RESULT_FILE).exists():
            write_yaml(self.path / CONFIG_FILE, settings)
        return Checkpoint(self.path / CHECKPOINT_FILE, header)

    def refit_checkpoint(self, digest: str, epochs: int) -> Checkpoint:
        return Checkpoint(self.path / f"refit-{digest}-{epochs}.{CHECKPOINT_FILE}")

    def finish(
        self, config: Config, saved: SavedModel, result: dict[str, Any], per_user: pd.DataFrame
    ) -> None:
        """result.json comes last, so a folder that has one holds nothing of another model."""
        with replacing(self.path / MODEL_FILE) as partial:
            save_model(partial, saved)
            self._remove_results()
        write_yaml(self.path / CONFIG_FILE, as_values(config))
        write_csv(self.path / PER_USER_FILE, per_user)
        write_json(self.path / RESULT_FILE, result)
        self._remove_refit_checkpoints()

    def _remove_results(self) -> None:
        """Those of an earlier model, and what was made from it. Files of the user's own stay."""
        figures = [
            path for name in FIGURES for path in (self.path / FIGURES_FOLDER).glob(f"{name}.p[nd][gf]")
        ]
        for path in (
            self.path / RESULT_FILE,
            self.path / REPORT_FILE,
            self.path / EXPORT_FOLDER / LOCK_FILE,
            *figures,
        ):
            path.unlink(missing_ok=True)
        remove_export(self.path / EXPORT_FOLDER)
        for name in (EXPORT_FOLDER, FIGURES_FOLDER):
            with suppress(OSError):
                (self.path / name).rmdir()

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
