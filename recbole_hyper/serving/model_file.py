"""`model.safetensors`: all that recommending needs. docs/recommending.md describes the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from scipy import sparse
from torch import Tensor

from recbole_hyper import __version__
from recbole_hyper.data.datasets import dataset_for
from recbole_hyper.data.ids import Ids
from recbole_hyper.data.numbered import TrainingData
from recbole_hyper.data.order import places_in_time
from recbole_hyper.errors import DivergedError, UserError
from recbole_hyper.files import replacing
from recbole_hyper.integration.any_model import copy_weights, restore_weights, score_items
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.traits import reads_order
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import Model
from recbole_hyper.settings.layering import DOMAIN_BLOCKS
from recbole_hyper.settings.run import RunSettings

MODEL_FILE = "model.safetensors"
FORMAT_VERSION = 1

_FORMAT = "recbole-hyper"
# What a model's constructor may read, and what tells how to read users' histories.
_RUN_KEYS = {"model", "seed", "merge_domains", "train_neg_sample_args", "train_batch_size"}
_DOMAIN_KEYS = {
    "min_rating",
    "val_interval",
    "USER_ID_FIELD",
    "ITEM_ID_FIELD",
    "RATING_FIELD",
    "TIME_FIELD",
    "day_first",
}


@dataclass(frozen=True)
class SavedModel:
    config: Config
    model: Any
    data: TrainingData
    known: sparse.csr_matrix


def save_model(path: Path, config: Config, model: Any, data: TrainingData, known: sparse.csr_matrix) -> None:
    """`known` holds the rows that are never recommended to their users."""
    tensors = {f"weights.{name}": value.cpu() for name, value in copy_weights(model).items()}
    tensors["probe"] = _probe(model, data, config["device"])
    if not all(value.isfinite().all() for value in tensors.values()):
        raise DivergedError("some weights are not finite")
    for name, ids in (("users", data.users), ("items", data.items)):
        tensors |= {
            f"{name}.names": _pack(ids.names[1:]),
            f"{name}.source_names": _pack(ids.shared_source_names),
        }
    for name, matrix in (("target", data.target), ("source", data.source), ("known", known)):
        if matrix is not None:
            tensors[f"rows.{name}.offsets"] = torch.tensor(matrix.indptr, dtype=torch.int64)
            tensors[f"rows.{name}.items"] = torch.tensor(matrix.indices, dtype=torch.int32)
    if reads_order(model):
        tensors["rows.target.places"] = torch.from_numpy(places_in_time(data.times).data.copy())
    metadata = {
        "format": _FORMAT,
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "target_shape": json.dumps(data.target.shape),
        "settings": json.dumps(_run_settings(config.settings)),
        "model_settings": json.dumps(_model_settings(config, model)),
    }
    with replacing(path) as partial:
        save_file(tensors, partial, metadata)


def load_model(path: Path, *, use_gpu: bool = False, model: str | type | None = None) -> SavedModel:
    """Rebuild the model in a run's folder or a model file. A user's own class must be named as `model`."""
    with _contents(path) as (metadata, tensors):
        saved = _rebuild(metadata, tensors, use_gpu, model)
        expected, scores = tensors["probe"], _probe(saved.model, saved.data, saved.config["device"])
    if not torch.allclose(scores, expected, rtol=0, atol=1e-3 * float(expected.abs().max())):
        raise UserError(
            f"{saved.config['model']} cannot be restored from {path}: "
            "it does not give the scores that it was saved with. Either the file is damaged, "
            "or the model scores at random or keeps state outside its weights."
        )
    return saved


def load_training_data(path: Path) -> TrainingData:
    """The ids and training rows alone, with no model built."""
    with _contents(path) as (metadata, tensors):
        return _training_data(metadata, tensors)


@contextmanager
def _contents(path: Path) -> Iterator[tuple[dict[str, str], dict[str, Tensor]]]:
    """The file's metadata and tensors. Whatever goes wrong in using them is put down to the file."""
    path = _locate(path)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            _require_known_format(path, metadata)
            yield metadata, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (no dict)
    except UserError:
        raise
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{path} is damaged or truncated, or is no model file ({error}). Copy it again."
        ) from None


def _locate(path: Path) -> Path:
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        advice = (
            "If that run was stopped, finish it with --resume." if path.is_dir() else "Name a run's folder."
        )
        raise UserError(f"There is no model at {file}. {advice}")
    return file


def _require_known_format(path: Path, metadata: dict[str, str]) -> None:
    if metadata.get("format") != _FORMAT:
        raise UserError(f"{path} is not a model file of recbole-hyper.")
    if int(metadata["format_version"]) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {metadata['format_version']}, which is newer than the "
            f"{FORMAT_VERSION} that recbole-hyper {__version__} reads. Upgrade recbole-hyper."
        )


def _training_data(metadata: dict[str, str], tensors: dict[str, Tensor]) -> TrainingData:
    def ids(kind: str, n_target: int) -> Ids:
        names = np.array(["", *_unpack(tensors[f"{kind}.names"])], dtype=object)
        return Ids(names, _unpack(tensors[f"{kind}.source_names"]), n_target)

    shape = tuple(json.loads(metadata["target_shape"]))
    users, items = ids("users", shape[0]), ids("items", shape[1])
    source = _rows(tensors, "source", (len(users), len(items))) if "rows.source.items" in tensors else None
    target, times = _rows(tensors, "target", shape), None
    if "rows.target.places" in tensors:
        times = target.sorted_indices()
        times.data[:] = tensors["rows.target.places"].numpy()
    return TrainingData(users, items, target, source, times)


def _rows(tensors: dict[str, Tensor], name: str, shape: tuple[int, ...]) -> sparse.csr_matrix:
    columns, offsets = (tensors[f"rows.{name}.{part}"].numpy().copy() for part in ("items", "offsets"))
    rows = sparse.csr_matrix((np.ones(len(columns), dtype=np.float32), columns, offsets), shape=shape)
    rows.check_format()
    return rows


def _rebuild(
    metadata: dict[str, str], tensors: dict[str, Tensor], use_gpu: bool, given: str | type | None
) -> SavedModel:
    data = _training_data(metadata, tensors)
    settings = RunSettings.checked(json.loads(metadata["settings"]) | {"use_gpu": use_gpu})
    # A file is data, so it never decides which module gets imported.
    if ":" in settings.model and given is None:
        raise UserError(
            f"This model's class is not part of recbole-hyper. If you trust it, add --model={settings.model}"
        )
    model_class = catalogue.find_model(given or settings.model)
    model_settings = catalogue.settings_class(model_class).checked(json.loads(metadata["model_settings"]))
    config = Config(model_class, settings, model_settings)
    model = catalogue.build_model(config, dataset_for(config, data))
    weights = {
        name.removeprefix("weights."): value for name, value in tensors.items() if name.startswith("weights.")
    }
    restore_weights(model, weights)
    catalogue.end_training(model)
    return SavedModel(config, model.eval(), data, _rows(tensors, "known", data.target.shape))


def _run_settings(settings: RunSettings) -> dict[str, Any]:
    values = settings.model_dump(mode="json", include=_RUN_KEYS)
    for name in DOMAIN_BLOCKS:
        domain = getattr(settings, name)
        chosen = {
            "USER_ID_FIELD": domain.user_col,
            "ITEM_ID_FIELD": domain.item_col,
            "RATING_FIELD": domain.rating_col,
            "TIME_FIELD": domain.time_col,
        }
        values[name] = domain.model_dump(mode="json", include=_DOMAIN_KEYS, exclude_none=True)
        values[name] |= {key: column for key, column in chosen.items() if column}
    return values


def _model_settings(config: Config, model: Any) -> dict[str, Any]:
    """With derived values written out, so that loading neither estimates them nor depends on defaults."""
    values = config.model_settings.model_dump(mode="json")
    if isinstance(model, Model):
        values |= model.resolved_settings()
    return values


@torch.no_grad()
def _probe(model: Any, data: TrainingData, device: torch.device) -> Tensor:
    """A few scores, by which loading proves that it rebuilt the same model."""
    model.eval()
    users = torch.from_numpy(np.flatnonzero(data.target.getnnz(axis=1))[:4]).to(device)
    return score_items(model, users, data.items.n_target)[:, 1:257].cpu().contiguous()


def _pack(names: np.ndarray) -> Tensor:
    return torch.from_numpy(
        np.frombuffer("".join(name + "\n" for name in names).encode(), dtype=np.uint8).copy()
    )


def _unpack(packed: Tensor) -> np.ndarray:
    return np.array(packed.numpy().tobytes().decode().split("\n")[:-1], dtype=object)
