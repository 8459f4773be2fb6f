"""Top-k lists under users' own ids. The command and the Python API both end here."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, overload

import pandas as pd
from typing_extensions import Unpack

from recbole_hyper.errors import UserError
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.serving.lists import Lists, tested_lists
from recbole_hyper.serving.model_file import MODEL_FILE, load_model, save_model
from recbole_hyper.serving.output import checked_output, write_lists
from recbole_hyper.serving.request import Asked, Ids, Request, Table
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.serving.shelf import Shelf
from recbole_hyper.serving.update import updated


class Recommender:
    """A trained model, ready to recommend. Get one from `fit` or `load`. Many threads may share it."""

    def __init__(self, saved: SavedModel) -> None:
        self.shelf = Shelf(saved)

    @property
    def saved(self) -> SavedModel:
        return self.shelf.saved

    @property
    def name(self) -> str:
        return self.shelf.name

    @property
    def serves(self) -> frozenset[Audience]:
        """Whom it can serve, besides the target's users."""
        return self.shelf.trained.capabilities.serves

    @property
    def estimate(self) -> dict[str, float]:
        """Metrics on held-out rows that chose nothing."""
        return dict(self.saved.estimate)

    @property
    def users(self) -> list[str]:
        """The users who have target rows, and whom it can serve."""
        shelf = self.shelf
        return sorted(shelf.served.users.names[shelf.in_target & shelf.can_serve])

    @property
    def source_only_users(self) -> list[str]:
        """The users who have rows in a source alone."""
        shelf = self.shelf
        return sorted(shelf.served.users.names[shelf.in_source & ~shelf.in_target])

    @property
    def items(self) -> list[str]:
        """The items that can be recommended."""
        return sorted(self.shelf.trained.learned.items.names[1:])

    def save(self, path: str | Path) -> Path:
        """Write the model file, which `load` opens. In a folder it is named model.safetensors."""
        path = Path(path).expanduser()
        path = path / MODEL_FILE if path.is_dir() else path
        path.parent.mkdir(parents=True, exist_ok=True)
        save_model(path, self.saved)
        return path

    @overload
    def recommend(
        self, users: Ids | None = None, k: int | None = None, **request: Unpack[Request]
    ) -> pd.DataFrame: ...

    @overload
    def recommend(
        self,
        users: Ids | None = None,
        k: int | None = None,
        *,
        output: str | Path,
        spreadsheet: bool = False,
        **request: Unpack[Request],
    ) -> Path: ...

    def recommend(
        self,
        users: Ids | None = None,
        k: int | None = None,
        *,
        output: str | Path | None = None,
        spreadsheet: bool = False,
        **request: Unpack[Request],
    ) -> pd.DataFrame | Path:
        """Each user's k best unseen items (10 by default), as a table of `user, item, rank, score`.

        `Request` lists the other keywords. With `output`, the table is written to that CSV or Parquet file
        instead. A CSV for a `spreadsheet` has no cell that would run as a formula.
        """
        if output is not None:
            path = checked_output(output, request.values(), spreadsheet=spreadsheet)
            write_lists(path, self.stream(users, k, **request), spreadsheet=spreadsheet)
            return path
        if spreadsheet:
            raise UserError("spreadsheet is about a CSV file. Name one as output.")
        batches = list(self.stream(users, k, **request))
        return batches[0] if len(batches) == 1 else pd.concat(batches, ignore_index=True)

    def stream(
        self, users: Ids | None = None, k: int | None = None, **request: Unpack[Request]
    ) -> Iterator[pd.DataFrame]:
        """The table of `recommend`, in batches. Mistakes are raised at once."""
        shelf, asked = self.shelf, Asked(users, k, request)
        # A file of format 1 has no other lists than the tested ones.
        if asked.options.as_tested and (
            shelf.saved.tested or shelf.trained.config.settings.format_version > 1
        ):
            return iter([tested_lists(shelf, asked)])
        return iter(Lists(shelf, asked))

    def update(
        self,
        data: Table | None = None,
        *,
        source_data: Table | None = None,
        source_name: str | None = None,
        item_data: Table | None = None,
        title_col: str | None = None,
        **reading: object,
    ) -> "Recommender":
        """Take in new rows, users and items, with no training. Returns itself.

        Until it has succeeded, and if it fails, every call gets the model as it was.
        """
        with _UPDATING:
            self.shelf.require_reader_of_histories("update")
            self.shelf = Shelf(
                updated(self.saved, data, source_data, source_name, item_data, title_col, reading)
            )
        return self


# Two updates at once would each miss the other's rows.
_UPDATING = threading.Lock()


def load(path: str | Path, *, use_gpu: bool = False, model: str | type | None = None) -> Recommender:
    """Open a run's folder, or a model file. If the class is your own, name it as `model`."""
    return Recommender(load_model(Path(path).expanduser(), use_gpu=use_gpu, model=model))


def recommend(
    path: str | Path,
    users: Ids | None = None,
    k: int | None = None,
    *,
    model: str | type | None = None,
    use_gpu: bool = False,
    **request: Any,
) -> pd.DataFrame:
    """`load(path).recommend(...)` in one call."""
    return load(path, model=model, use_gpu=use_gpu).recommend(users, k, **request)
