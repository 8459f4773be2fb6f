"""The `export` command: vectors for a nearest-neighbour index."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recbole_hyper.errors import UserError
from recbole_hyper.files import replacing, write_csv
from recbole_hyper.memory import require_memory
from recbole_hyper.models.base import Audience
from recbole_hyper.serving.recommender import load

_USERS_PER_BATCH = 4096


@torch.no_grad()
def export(path: str | Path, output: str | Path | None = None, *, overwrite: bool = False) -> Path:
    """Write user and item vectors whose inner product is the model's score. Returns their folder.

    Row n of `users.npy` belongs to row n of `users.csv`, and likewise for items. `known.csv` holds the
    pairs that `recommend` leaves out. The folder defaults to `export` beside the model file.
    """
    path = Path(path).expanduser()
    recommender = load(path)
    model, data = recommender.vector_model("export"), recommender.saved.data
    names = recommender.users + (
        recommender.source_only_users if Audience.SOURCE in recommender.serves else []
    )
    numbers = torch.from_numpy(pd.Index(data.users.names).get_indexer(names))
    users, items = recommender.saved.known.nonzero()
    size = model.exported_user_vectors(numbers[:1]).shape[1]
    require_memory(4 * size * (len(names) + 2 * data.items.n_target), "This export", "Train shorter vectors.")
    user_vectors = torch.empty(len(names), size)
    for batch, place in zip(
        numbers.split(_USERS_PER_BATCH), user_vectors.split(_USERS_PER_BATCH), strict=True
    ):
        place.copy_(model.exported_user_vectors(batch))
    arrays = {"users.npy": user_vectors, "items.npy": model.exported_item_vectors()[1 : data.items.n_target]}
    tables = {
        "users.csv": {"user": names},
        "items.csv": {"item": data.items.names[1 : data.items.n_target]},
        "known.csv": {"user": data.users.names[users], "item": data.items.names[items]},
    }

    folder = (
        (path if path.is_dir() else path.parent) / "export" if output is None else Path(output).expanduser()
    )
    if not overwrite and (taken := [name for name in (*arrays, *tables) if (folder / name).exists()]):
        raise UserError(
            f"{folder} already holds {taken[0]}. Choose another output, or replace it with --overwrite."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, vectors in arrays.items():
        with replacing(folder / name) as partial, partial.open("wb") as file:
            np.save(file, vectors.detach().numpy())
    for name, columns in tables.items():
        write_csv(folder / name, pd.DataFrame(columns))
    return folder
