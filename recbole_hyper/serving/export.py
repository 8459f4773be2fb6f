"""The `export` command: vectors for a nearest-neighbour index."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_hyper.errors import UserError
from recbole_hyper.files import claimed, replacing
from recbole_hyper.geometry import lorentz
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.layers.ranking import top_unseen, users_per_batch
from recbole_hyper.log import logger
from recbole_hyper.memory import require_memory
from recbole_hyper.models.base import VectorModel
from recbole_hyper.serving.recommender import load
from recbole_hyper.serving.shelf import Shelf

EXPORT_FOLDER = "export"
EXPORT_FILES = (
    "users.npy", "items.npy", "users.csv", "items.csv", "known.csv",
    "user_points.npy", "item_points.npy", "geometry.json",
)  # fmt: skip

_USERS_PER_BATCH = 4096
_USERS_CHECKED = 1000


@torch.no_grad()
def export(
    path: str | Path,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    model: str | type | None = None,
) -> Path:
    """Write user and item vectors whose inner product is the model's own score. Returns their folder.

    Row n of `users.npy` belongs to row n of `users.csv`, and likewise for items. `known.csv` holds the
    pairs that `recommend` leaves out. A hyperbolic model also writes its points and their curvature. The
    folder defaults to `export` beside the model file.
    """
    path = Path(path).expanduser()
    recommender = load(path, model=model)
    shelf, trained, served = recommender.shelf, recommender.saved.trained, recommender.saved.served
    if not (isinstance(vectors := trained.model, VectorModel) and vectors.has_vectors):
        raise UserError(f"{shelf.name} gives scores but no user and item vectors, which export needs.")
    names = recommender.users + (
        recommender.source_only_users if Audience.SOURCE in recommender.serves else []
    )
    numbers = served.users.numbers(names)
    users = torch.from_numpy(numbers[trained.can_serve(served)[numbers]])
    item_vectors = vectors.item_vectors()[1 : trained.n_items].detach()
    require_memory(8 * item_vectors.shape[1] * len(users), "This export", "Train shorter vectors.")
    seen = shelf.seen
    contents: dict[str, Tensor | pd.DataFrame | dict[str, object]] = {
        "users.npy": torch.cat(
            [vectors.user_vectors(shelf.everyone[each]) for each in users.split(_USERS_PER_BATCH)]
        ),
        "items.npy": item_vectors,
        "users.csv": pd.DataFrame({"user": served.users.names[users.numpy()]}),
        "items.csv": pd.DataFrame({"item": trained.learned.items.names[1:]}),
        "known.csv": pd.DataFrame(
            {"user": served.users.names[seen.rows.numpy()], "item": served.items.names[seen.columns.numpy()]}
        ),
        **_geometry(vectors, shelf, users),
    }

    folder = (
        (path if path.is_dir() else path.parent) / EXPORT_FOLDER
        if output is None
        else Path(output).expanduser()
    )
    # All are written before any takes its place, so a full disk leaves an earlier export as it was.
    with claimed(folder), ExitStack() as stack:
        if not overwrite and (taken := [name for name in EXPORT_FILES if (folder / name).exists()]):
            raise UserError(
                f"{folder} already holds {taken[0]}. Choose another output, or replace it with --overwrite."
            )
        for name, content in contents.items():
            with stack.enter_context(replacing(folder / name)).open("wb") as file:
                if isinstance(content, Tensor):
                    np.save(file, content.numpy())
                elif isinstance(content, pd.DataFrame):
                    content.to_csv(file, index=False, lineterminator="\n", encoding="utf-8")
                else:
                    file.write(json.dumps(content, indent=2).encode())
        remove_export(folder)  # a kill may now leave a file out, but never one of another model
    if vectors.scorer is not vectors:
        logger.warning(
            "These vectors leave out the rest of the blend, such as item links. An index's top 100 holds "
            "%.1f%% of recommend's top 10. For vectors that give the lists exactly, train with %s.",
            100 * _share_found(vectors, shelf, users),
            "--blend=none" if "blend" in vectors.Settings.model_fields else "--link_weight=0",
        )
    return folder


def remove_export(folder: Path) -> None:
    for name in EXPORT_FILES:
        (folder / name).unlink(missing_ok=True)


def _geometry(model: VectorModel, shelf: Shelf, users: Tensor) -> dict[str, Tensor | dict[str, object]]:
    """In float64, since far from the origin float32 cannot keep a point on the hyperboloid."""
    if (c := model.curvatures().get("target")) is None:
        return {}
    contents: dict[str, Tensor | dict[str, object]] = {
        "item_points.npy": lorentz.expmap0(
            model.item_tangents()[1 : shelf.trained.n_items].detach().double(), c
        ),
        "geometry.json": {"model": "hyperboloid", "c": c, "sectional_curvature": -c, "time_coordinate": 0},
    }
    batches = (model.user_tangents(shelf.everyone[each]) for each in users.split(_USERS_PER_BATCH))
    if points := [lorentz.expmap0(each.double(), c) for each in batches if each is not None]:
        contents["user_points.npy"] = torch.cat(points)
    return contents


def _share_found(model: VectorModel, shelf: Shelf, users: Tensor) -> float:
    """Over evenly spaced users, and with seen items left out of both."""
    trained, found = shelf.trained, []
    for batch in users[:: -(-len(users) // _USERS_CHECKED)].split(users_per_batch(trained.n_items)):
        query, seen = shelf.everyone[batch], shelf.seen[batch]
        listed = top_unseen(trained.scores(query), seen, 10)[1]
        indexed = top_unseen(model.scores(query)[:, : trained.n_items], seen, 100)[1]
        found.append((listed[:, :, None] == indexed[:, None]).any(2)[listed > 0])
    return float(torch.cat(found).float().mean())
