"""Top-k lists under users' own ids. The command and the Python API both end here."""

import inspect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveInt
from torch import Tensor

from recbole_hyper.data.cells import clean_id
from recbole_hyper.data.logs import read_ids, union
from recbole_hyper.errors import UserError, did_you_mean, some
from recbole_hyper.integration.any_model import score_items
from recbole_hyper.integration.traits import reads_order
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.ranking import top_unseen, users_per_batch
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.log import logger
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import Audience, VectorModel
from recbole_hyper.serving.histories import History, history_matrix, read_history
from recbole_hyper.serving.model_file import SavedModel, load_model
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.domain import DomainSettings

IdList = str | int | Iterable[Any]


class _Length(Strict):
    k: PositiveInt


@dataclass(frozen=True)
class _Scored:
    """A batch of lists in the making: whose they are, all their scores, and what they must leave out."""

    labels: np.ndarray
    scores: Tensor
    seen: SparseMatrix


class Recommender:
    """A trained model, ready to recommend. Get one from `load`."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved = saved
        self.name: str = saved.config["model"]
        self.serves: frozenset[Audience] = catalogue.audiences(saved.model)
        self._device = saved.config["device"]
        self._users, self._items = saved.data.users, saved.data.items
        self._user_index = pd.Index(self._users.names, dtype=object)
        self._batch_size = users_per_batch(self._items.n_target)
        known = saved.known.copy()
        known.resize(len(self._users), self._items.n_target)
        self._in_target, self._in_source = (
            np.isin(np.arange(len(self._users)), [] if rows is None else np.flatnonzero(rows.getnnz(axis=1)))
            for rows in (saved.data.target, saved.data.source)
        )
        self._known = SparseMatrix.from_scipy(known, self._device)

    @property
    def users(self) -> list[str]:
        """The users who have training rows in the target."""
        return sorted(self._users.names[self._in_target])

    @property
    def source_only_users(self) -> list[str]:
        """The users who have training rows in the source alone."""
        return sorted(self._users.names[self._in_source & ~self._in_target])

    @property
    def items(self) -> list[str]:
        """The items that can be recommended."""
        return sorted(self._items.names[1 : self._items.n_target])

    def recommend(self, users: IdList | None = None, k: int = 10, **request: Any) -> pd.DataFrame:
        """A table of `user, item, rank, score`. It takes the arguments of `stream`."""
        return pd.concat(self.stream(users, k, **request), ignore_index=True)

    def stream(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        all: bool = False,
        source_only: bool = False,
        history: History | None = None,
        source_history: History | None = None,
        similar_to: IdList | None = None,
        items: str | Path | pd.DataFrame | Iterable[Any] | None = None,
        **columns: Any,
    ) -> Iterator[pd.DataFrame]:
        """Each user's k best unseen items, a batch of users at a time. Mistakes are raised at once.

        Say whose lists to make with `users`, `all` (the target's users), `source_only`, the new users of
        `history` and `source_history`, or the items of `similar_to`. `items` limits what is offered.
        `columns` are settings such as `user_col` for reading the histories.
        """
        k = _Length.checked({"k": k}).k
        has_history = history is not None or source_history is not None
        if [users is not None or has_history, all or source_only, similar_to is not None].count(True) != 1:
            raise UserError(
                "Say whose lists to make, in one of these ways: users and/or history, all, or similar_to."
            )
        if unknown := next((key for key in columns if key not in DomainSettings.model_fields), None):
            choices = [*inspect.signature(self.stream).parameters, *DomainSettings.model_fields]
            raise UserError(f"recommend has no argument {unknown}.{did_you_mean(unknown, choices)}")
        barred = None if items is None else self._barred(items)
        if similar_to is not None:
            batches = self._similar(_id_index(similar_to))
        elif has_history:
            batches = self._new_users(
                history, source_history, None if users is None else _id_index(users), columns
            )
        else:
            names = [*(self.users if all else []), *(self.source_only_users if source_only else [])]
            batches = self._known_users(_id_index(names if users is None else users))
        return (self._table(batch, k, barred) for batch in batches)

    def require(self, audience: Audience, asked_for: str = "") -> None:
        if audience not in self.serves:
            able = [
                name
                for name, model in catalogue.MODELS.items()
                if audience in model.serves and name != self.name
            ]
            raise UserError(
                f"{self.name} cannot serve {audience.value}{asked_for}: it has no way to place them "
                f"without training. Train a model that has, such as {', '.join(able[:3])}."
            )

    def vector_model(self, purpose: str) -> VectorModel:
        if not isinstance(self.saved.model, VectorModel):
            raise UserError(f"{self.name} gives scores but no user and item vectors, which {purpose} needs.")
        return self.saved.model

    def _known_users(self, names: pd.Index) -> Iterator[_Scored]:
        numbers = self._user_index.get_indexer(names).clip(min=0)
        in_target = self._in_target[numbers]
        if len(unknown := names[~in_target & ~self._in_source[numbers]]):
            raise UserError(f"Unknown user {some(unknown)}. For a new user, give their items as history.")
        if not in_target.all() and not self.saved.config.settings.merge_domains:
            self.require(Audience.SOURCE, f", such as {some(names[~in_target])}")

        def score(rows: Tensor) -> tuple[Tensor, SparseMatrix]:
            users = torch.from_numpy(numbers).to(self._device)[rows]
            return score_items(self.saved.model, users, self._items.n_target), self._known[users]

        return self._in_batches(names, score)

    def _new_users(
        self,
        history: History | None,
        source_history: History | None,
        asked: pd.Index | None,
        columns: dict[str, Any],
    ) -> Iterator[_Scored]:
        settings, logs = self.saved.config.settings, []
        for given, domain, audience in (
            (history, settings.target_domain, Audience.HISTORY),
            (source_history, settings.source_domain, Audience.SOURCE_HISTORY),
        ):
            if given is not None:
                self.require(audience)
            reading = DomainSettings.checked(dict(domain) | columns)
            with_time = audience is Audience.HISTORY and reads_order(self.saved.model)
            logs.append(None if given is None else read_history(given, reading, with_time=with_time))
        names = union([log.present("user") for log in logs if log is not None])
        others: Iterable[_Scored] = ()
        if asked is not None:
            names, rest = asked[asked.isin(names)], asked[~asked.isin(names)]
            others = self._known_users(rest) if len(rest) else ()
        target = history_matrix(logs[0], names, self._items.in_target, self._items.n_target)
        source = history_matrix(logs[1], names, self._items.in_source, len(self._items))
        usable = target.getnnz(axis=1) + source.getnnz(axis=1) > 0
        if not usable.all():
            problem = f"The model knows none of the items of {some(names[~usable])}"
            if asked is not None or not usable.any():
                raise UserError(f"{problem}. Are the ids spelt as in the training data?")
            logger.warning("%s, who get no list.", problem)
        target_rows, source_rows = (
            SparseMatrix.from_scipy(each[usable], self._device) for each in (target, source)
        )

        def score(rows: Tensor) -> tuple[Tensor, SparseMatrix]:
            seen = target_rows[rows]
            return self.saved.model.history_scores(seen, source_rows[rows]), seen

        return itertools.chain(self._in_batches(names[usable], score) if usable.any() else (), others)

    def _similar(self, names: pd.Index) -> Iterator[_Scored]:
        model, numbers = self.vector_model("similar_to"), self._items.in_target(names)
        if len(unknown := names[numbers == 0]):
            raise UserError(f"Unknown item {some(unknown)}. similar_to takes items of the target domain.")

        def score(rows: Tensor) -> tuple[Tensor, SparseMatrix]:
            items = torch.from_numpy(numbers).to(self._device)[rows]
            themselves = SparseMatrix(
                torch.arange(len(items) + 1).to(items), items, items.float(), self._items.n_target
            )
            queries, keys = model.similar_item_vectors(items)
            return inner_products(queries, keys), themselves

        return self._in_batches(names, score)

    def _in_batches(self, names: pd.Index, score: Any) -> Iterator[_Scored]:
        labels = names.to_numpy()
        for start in range(0, len(labels), self._batch_size):
            stop = min(start + self._batch_size, len(labels))
            with torch.no_grad():
                batch = _Scored(labels[start:stop], *score(torch.arange(start, stop, device=self._device)))
            yield batch

    def _barred(self, allowed: Any) -> Tensor:
        names = _id_index(
            read_ids(allowed, "item") if isinstance(allowed, str | Path | pd.DataFrame) else allowed
        )
        numbers = self._items.in_target(names)
        if not numbers.any():
            raise UserError(f"The model knows none of the allowed items: {some(names)}.")
        if len(unknown := names[numbers == 0]):
            logger.warning(
                "Allowed items unknown to the model are left out (%d): %s.", len(unknown), some(unknown)
            )
        penalty = torch.full((self._items.n_target,), -torch.inf, device=self._device)
        return penalty.index_fill_(0, torch.from_numpy(numbers).to(self._device), 0)

    def _table(self, batch: _Scored, k: int, barred: Tensor | None) -> pd.DataFrame:
        scores = batch.scores[:, : self._items.n_target]  # with merged domains, source items follow
        if barred is not None:
            scores += barred
        best, items = (each.cpu().numpy() for each in top_unseen(scores, batch.seen, k))
        rows, places = items.nonzero()
        return pd.DataFrame(
            {
                "user": batch.labels[rows],
                "item": self._items.names[items[rows, places]],
                "rank": places + 1,
                "score": best[rows, places],
            }
        )


def load(path: str | Path, *, use_gpu: bool = False, model: str | type | None = None) -> Recommender:
    """Open a run's folder, or its model file. If the class is your own, name it as `model`."""
    return Recommender(load_model(Path(path).expanduser(), use_gpu=use_gpu, model=model))


def recommend(
    path: str | Path,
    users: IdList | None = None,
    k: int = 10,
    *,
    model: str | type | None = None,
    **request: Any,
) -> pd.DataFrame:
    """`load(path).recommend(...)` in one call."""
    return load(path, model=model).recommend(users, k, **request)


def _id_index(values: Any) -> pd.Index:
    names = dict.fromkeys(map(clean_id, [values] if np.isscalar(values) else values))
    if not names:
        raise UserError("The list of ids is empty, so there is nothing to do.")
    return pd.Index(list(names), dtype=object)
