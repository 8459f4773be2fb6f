"""Why an item is in a list: the item of the history without which its score would fall most."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.scoring import Query, scores_at
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Model
from recbole_hyper.serving.shelf import Shelf

# Leaving out each item in turn costs the square of a history's length. So of a longer one only these are
# tried: for each listed item, those that give it the highest scores on their own; and the latest.
_LONGEST_TRIED_WHOLE, _LIKELIEST, _LATEST = 128, 12, 16


class Explainer:
    def __init__(self, shelf: Shelf) -> None:
        shelf.require_reader_of_histories("explain")
        self._shelf, model = shelf, shelf.trained.model
        assert isinstance(model, Model)
        by_log = model.column_items()
        self._by_column = {"because": np.concatenate(by_log)}
        if shelf.titles is not None:
            n_items = shelf.trained.n_items
            others = np.full(len(self._by_column["because"]) - n_items, "", dtype=object)
            self._by_column["because_title"] = np.r_[shelf.titles[:n_items], others]
        if sum(map(len, by_log[1:])):
            logs = np.array(["target", *(source.name for source in model.data.sources)], dtype=object)
            self._by_column["because_log"] = logs.repeat([len(each) for each in by_log])
            self._by_column["because_log"][0] = ""

    @property
    def columns(self) -> list[str]:
        return list(self._by_column)

    def reasons(self, query: Query, users: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
        """For pairs of a row of the query and an item, user by user. Item 0 gets no reason."""
        found, bounds = np.zeros(len(users), np.int64), users.searchsorted(np.arange(len(query) + 1))
        for row, (start, stop) in enumerate(pairwise(bounds)):
            if items[start:stop].any():
                own = query[self._shelf.as_tensor(np.array([row]))]
                found[start:stop] = self._reasons_of_one(
                    own, self._shelf.as_tensor(items[start:stop].astype(np.int64))
                )
        return {name: values[found * (items > 0)] for name, values in self._by_column.items()}

    def _reasons_of_one(self, query: Query, items: Tensor) -> np.ndarray:
        """A column of the history for each item, or 0 if none adds to its score."""
        columns = query.histories.columns
        if len(columns) < 2:
            return np.full(len(items), int(columns.sum()))
        tried = torch.arange(len(columns), device=columns.device)
        if len(columns) > _LONGEST_TRIED_WHOLE:
            tried = self._scores(_each_alone(query), items).topk(_LIKELIEST, dim=0).indices.flatten()
            latest = (
                [] if query.places is None else [query.places.values.topk(_LATEST, largest=False).indices]
            )
            tried = torch.cat([tried, *latest]).unique()
        lowest, which = self._scores(_each_without(query, tried), items).min(0)
        return (columns[tried[which]] * (lowest < self._scores(query, items)[0])).cpu().numpy()

    def _scores(self, query: Query, items: Tensor) -> Tensor:
        rows = torch.arange(len(query), device=items.device).split(
            users_per_batch(self._shelf.trained.n_items)
        )
        return torch.cat(
            [scores_at(self._shelf.trained, query[each], items.expand(len(each), -1)) for each in rows]
        )


def _each_alone(query: Query) -> Query:
    """A user for each item of one user's history."""
    history = query.histories
    alone = replace(history, offsets=torch.arange(len(history.columns) + 1).to(history.offsets))
    places = None if query.places is None else replace(alone, values=torch.ones_like(alone.values))
    return Query(query.users.expand(len(alone)), alone, places)


def _each_without(query: Query, entries: Tensor) -> Query:
    """A copy of one user for each of these entries of their history, who lacks it."""
    history, length = query.histories, len(query.histories.columns)
    is_kept = torch.arange(length).to(entries) != entries[:, None]
    kept = is_kept.nonzero()[:, 1]
    offsets = torch.arange(len(entries) + 1).to(entries) * (length - 1)
    histories, places = (
        SparseMatrix(offsets, history.columns[kept], history.values[kept], history.width),
        None,
    )
    if query.places is not None:  # earlier items move up by one place, and tied ones by a half
        before = query.places.values
        places = replace(
            histories, values=(before - ((before - before[entries, None]).sign() + 1) / 2)[is_kept]
        )
    return Query(query.users.expand(len(entries)), histories, places)
