"""`model.safetensors`: all that recommending needs. docs/recommending.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from recbole_hyper import __version__
from recbole_hyper.data.logs import Data
from recbole_hyper.errors import DivergedError, UserError
from recbole_hyper.integration.any_model import (
    copy_weights,
    restore_weights,
    solution_of,
    solves_when_built,
    with_solution,
)
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.datasets import dataset_for
from recbole_hyper.integration.id_ranges import Arranged
from recbole_hyper.integration.phases import begin_phase, planned_phases
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import Model
from recbole_hyper.models.baselines.solved import Solved
from recbole_hyper.models.trained import Trained
from recbole_hyper.randomness import seeded
from recbole_hyper.serving import version_1
from recbole_hyper.serving.saved import SavedModel, TestedLists
from recbole_hyper.serving.stored_data import data_as_tensors, data_from_tensors
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import FORMAT_VERSION, RunSettings
from recbole_hyper.tensor_files import (
    DamagedError,
    Tensors,
    read_tensors,
    verify,
    with_arrays,
    without_arrays,
    write_tensors,
)

MODEL_FILE = "model.safetensors"

_FORMAT = "recbole-hyper"
# What a model's constructor may read.
_RUN_KEYS = {
    "format_version",
    "model",
    "seed",
    "merge_domains",
    "use_sources",
    "train_neg_sample_args",
    "train_batch_size",
    "train_epochs",
}
_TESTED = ("users", "items", "scores")


def save_model(path: Path, saved: SavedModel) -> None:
    trained = saved.trained
    config, model = trained.config, trained.model
    tensors = {f"weights.{name}": value.cpu() for name, value in copy_weights(model).items()} | {
        "probe": _probe(trained)
    }
    if not all(value.isfinite().all() for value in tensors.values()):
        raise DivergedError("some weights are not finite")
    rows, description = data_as_tensors(trained.learned, saved.served)
    tensors |= rows | {
        f"tested.{name}": torch.tensor(getattr(saved.tested, name)) for name in _TESTED if saved.tested
    }
    solution = (
        model.solution
        if isinstance(model, Model)
        else solution_of(model)
        if solves_when_built(type(model))
        else None
    )
    values = {
        "settings": config.settings.model_dump(mode="json", include=_RUN_KEYS),
        # With derived values written out, so that loading neither estimates them nor depends on defaults.
        "model_settings": trained.resolved_settings(),
        "readings": [
            each.model_dump(mode="json", exclude={"data_path"}, exclude_none=True) for each in saved.readings
        ],
        "estimate": saved.estimate,
        "solution": without_arrays(solution, tensors, "solution."),
    }
    metadata = {
        "format": _FORMAT,
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "data": description,
    }
    write_tensors(path, tensors, metadata | {key: json.dumps(value) for key, value in values.items()})


def load_model(path: Path, *, use_gpu: bool = False, model: str | type | None = None) -> SavedModel:
    """Rebuild the model in a run's folder or a model file. A user's own class must be named as `model`."""
    with _contents(path) as (tensors, metadata):
        learned, served = data_from_tensors(tensors, metadata["data"])
        config = _config(metadata, use_gpu, model)
        readings = [DomainSettings.checked(each).for_histories() for each in json.loads(metadata["readings"])]
        tested = (
            TestedLists(*(tensors[f"tested.{name}"].numpy().copy() for name in _TESTED))
            if "tested.users" in tensors
            else None
        )
        solution = with_arrays(json.loads(metadata["solution"]), tensors, config["device"])
    trained = Trained(config, _rebuilt(config, learned, tensors, solution, path).eval(), learned)
    if "probe" in tensors:
        expected, scores = tensors["probe"], _probe(trained)
        if not torch.allclose(scores, expected, rtol=0, atol=1e-3 * float(expected.abs().max())):
            raise UserError(
                f"{config['model']} cannot be restored from {path}: it does not give the scores that it "
                "was saved with. "
                "Either the file or the class has changed, or the model keeps state "
                "outside its weights."
            )
    return SavedModel(trained, served, readings, json.loads(metadata["estimate"]), tested)


def load_training_data(path: Path) -> Data:
    """The ids and training rows alone, with no model built."""
    with _contents(path) as (tensors, metadata):
        return data_from_tensors(tensors, metadata["data"])[0]


@contextmanager
def _contents(path: Path) -> Iterator[tuple[Tensors, dict[str, str]]]:
    """The file's tensors and metadata, in today's format.

    Whatever goes wrong in reading them is put down to the file.
    """
    path = _locate(path)
    try:
        tensors, metadata = read_tensors(path)
        if metadata.get("format") != _FORMAT:
            raise UserError(f"{path} is not a model file of recbole-hyper.")
        if (version := int(metadata["format_version"])) > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, which is newer than the "
                f"{FORMAT_VERSION} that recbole-hyper {__version__} reads. Upgrade recbole-hyper."
            )
        verify(tensors, metadata)
        yield version_1.migrated(tensors, metadata) if version == 1 else (tensors, metadata)
    except UserError:
        raise
    except (DamagedError, KeyError, ValueError, IndexError) as error:
        raise UserError(
            f"{path} is damaged or truncated, or is no model file ({error}). Copy it again."
        ) from None


def _locate(path: Path) -> Path:
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        advice = (
            "If that run was stopped, finish it with --resume." if path.is_dir() else "Name a run's folder."
        )
        if (path / "datasets").is_dir():
            advice = f"Each data set's winner is in a folder of its own, under {path / 'datasets'}."
        raise UserError(f"There is no model at {file}. {advice}")
    with file.open("rb") as stream:
        start = stream.read(9)
    if start.startswith((b"PK\x03\x04", b"\x80")) and start[8:] != b"{":
        raise UserError(
            f"{file} is a pickle, such as a RecBole .pth checkpoint, which is never opened here. "
            "Use RecBole's load_data_and_model for it, or train the model with fit."
        )
    return file


def _config(metadata: dict[str, str], use_gpu: bool, given: str | type | None) -> Config:
    settings = RunSettings.checked(json.loads(metadata["settings"]) | {"use_gpu": use_gpu})
    # A file is data, so it never decides which module gets imported.
    if ":" in settings.model and given is None:
        raise UserError(
            f"This model's class is not part of recbole-hyper. If you trust it, add --model={settings.model}"
        )
    model_class = catalogue.find_model(given or settings.model)
    if ":" not in settings.model and model_class is not catalogue.find_model(settings.model):
        raise UserError(f"This file holds {settings.model}, not {model_class.__name__}. Leave out `model`.")
    if not catalogue.is_foreign(model_class) and ":" in settings.model:
        raise UserError(
            f"This file holds {settings.model}, not {model_class.__name__}. Name that class as `model`."
        )
    model_class = catalogue.in_format(model_class, settings.format_version)
    return Config(
        model_class,
        settings,
        catalogue.settings_class(model_class).checked(json.loads(metadata["model_settings"])),
    )


def _rebuilt(
    config: Config, learned: Arranged, tensors: Tensors, solution: dict[str, object] | None, path: Path
) -> nn.Module:
    if solution and solves_when_built(config.model_class):
        return with_solution(config.model_class, solution, config["device"])
    model = catalogue.build_model(config, dataset_for(config, learned))
    if isinstance(model, Solved):
        model.found = solution
        return model
    try:
        restore_weights(
            model,
            {
                name.removeprefix("weights."): value
                for name, value in tensors.items()
                if name.startswith("weights.")
            },
        )
    except RuntimeError as error:
        raise UserError(
            f"The weights in {path} are those of {config.settings.model}, and do not fit "
            f"{catalogue.name_of(config.model_class)} as it is now: {' '.join(str(error).split())[:300]}"
        ) from None
    if isinstance(model, Model) and solution is not None:
        model.take_solution(solution)
    if not isinstance(model, Model):  # it may keep, outside its weights, what a phase began with
        for name, _ in planned_phases(config):
            begin_phase(model, name)
    catalogue.end_training(model)
    return model


def _probe(trained: Trained) -> Tensor:
    """A few scores, by which loading proves that it rebuilt the same model."""
    trained.model.eval()
    learned = trained.learned
    users = np.flatnonzero(learned.target.has_user)[:4]
    query = trained.query(learned.keeping([np.isin(log.user, users) for log in learned.logs]))
    with seeded(0):  # for a model that scores at random
        return trained.scores(query[torch.from_numpy(users).to(trained.device)])[:, 1:257].cpu().contiguous()
