"""The `export` command: vectors for a nearest-neighbour index."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_hyper.errors import UserError
from recbole_hyper.files import claimed, replacing
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.layers.ranking import top_unseen, users_per_batch
from recbole_hyper.log import logger
from recbole_hyper.memory import require_memory
from recbole_hyper.serving.recommender import Recommender, load

EXPORT_FOLDER = "export"
EXPORT_FILES = ("users.npy", "items.npy", "users.csv", "items.csv", "known.csv")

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
    pairs that `recommend` leaves out. The folder defaults to `export` beside the model file.
    """
    path = Path(path).expanduser()
    recommender = load(path, model=model)
    vectors, trained, served = (
        recommender.vector_model("export"),
        recommender.saved.trained,
        recommender.saved.served,
    )
    names = recommender.users + (
        recommender.source_only_users if Audience.SOURCE in recommender.serves else []
    )
    numbers = served.users.numbers(names)
    users = torch.from_numpy(numbers[trained.can_serve(served)[numbers]])
    item_vectors = vectors.item_vectors()[1 : trained.n_items].detach()
    require_memory(4 * item_vectors.shape[1] * len(users), "This export", "Train shorter vectors.")
    user_vectors = torch.empty(len(users), item_vectors.shape[1])
    for batch, place in zip(users.split(_USERS_PER_BATCH), user_vectors.split(_USERS_PER_BATCH), strict=True):
        place.copy_(vectors.user_vectors(recommender.everyone[batch]))
    seen = recommender.seen
    contents: tuple[Tensor | dict[str, np.ndarray], ...] = (
        user_vectors,
        item_vectors,
        {"user": served.users.names[users.numpy()]},
        {"item": trained.learned.items.names[1:]},
        {"user": served.users.names[seen.rows.numpy()], "item": served.items.names[seen.columns.numpy()]},
    )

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
        for name, content in zip(EXPORT_FILES, contents, strict=True):
            with stack.enter_context(replacing(folder / name)).open("wb") as file:
                if isinstance(content, Tensor):
                    np.save(file, content.numpy())
                else:
                    pd.DataFrame(content).to_csv(file, index=False, lineterminator="\n", encoding="utf-8")
        remove_export(folder)  # a kill may now leave a file out, but never one of another model
    if vectors.scorer is not vectors:
        logger.warning(
            "These vectors leave out the rest of the blend, such as item links. An index's top 100 holds "
            "%.1f%% of recommend's top 10. For vectors that give the lists exactly, train with %s.",
            100 * _share_found(recommender, users),
            "--blend=none" if "blend" in vectors.Settings.model_fields else "--link_weight=0",
        )
    return folder


def remove_export(folder: Path) -> None:
    for name in EXPORT_FILES:
        (folder / name).unlink(missing_ok=True)


def _share_found(recommender: Recommender, users: Tensor) -> float:
    """Over evenly spaced users, and with seen items left out of both."""
    trained, found = recommender.saved.trained, []
    for batch in users[:: -(-len(users) // _USERS_CHECKED)].split(users_per_batch(trained.n_items)):
        query, seen = recommender.everyone[batch], recommender.seen[batch]
        listed = top_unseen(trained.scores(query), seen, 10)[1]
        indexed = top_unseen(
            recommender.vector_model("export").scores(query)[:, : trained.n_items], seen, 100
        )[1]
        found.append((listed[:, :, None] == indexed[:, None]).any(2)[listed > 0])
    return float(torch.cat(found).float().mean())
