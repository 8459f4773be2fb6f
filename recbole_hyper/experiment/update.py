"""The `update` command."""

from pathlib import Path
from typing import Any

from recbole_hyper.errors import UserError
from recbole_hyper.experiment.compare import INDEX_FILE
from recbole_hyper.experiment.folder import CHECKPOINT_FILE, RESULT_FILE
from recbole_hyper.files import claimed
from recbole_hyper.serving.export import EXPORT_FOLDER, remove_export
from recbole_hyper.serving.model_file import MODEL_FILE
from recbole_hyper.serving.recommender import load
from recbole_hyper.serving.request import Table


def update(
    path: str | Path,
    data: Table | None = None,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    model: str | type | None = None,
    **new: Any,
) -> Path:
    """`load(path).update(...)`, saved as `output`: a folder, or a .safetensors file. Returns the file."""
    if output is None:
        raise UserError("Say where to save the updated model, as in --output=saved/today.")
    output = Path(output).expanduser()
    file = output if output.suffix == ".safetensors" else output / MODEL_FILE
    _require_replaceable(file, overwrite)
    # Held from the start, so that a second update of the same file cannot drop this one's rows.
    with claimed(file.parent):
        _require_replaceable(file, overwrite)
        load(path, model=model).update(data, **new).save(file)
        if file.name == MODEL_FILE:
            remove_export(file.parent / EXPORT_FOLDER)
    return file


def _require_replaceable(file: Path, overwrite: bool) -> None:
    if file.name == MODEL_FILE and any(
        file.with_name(name).exists() for name in (RESULT_FILE, CHECKPOINT_FILE, INDEX_FILE)
    ):
        raise UserError(
            f"{file.parent} holds results that would no longer be its model's. Choose another output."
        )
    if file.exists() and not overwrite:
        raise UserError(f"{file} is there already. Choose another output, or replace it with --overwrite.")
