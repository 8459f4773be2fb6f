"""Top-k lists under users' own ids. The command and the Python API both end here."""

import inspect
import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import PositiveInt
from torch import Tensor

from recbole_hyper.data.logs import Data
from recbole_hyper.errors import UserError, did_you_mean, some
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.ranking import top_unseen, users_per_batch
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.log import logger
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import VectorModel
from recbole_hyper.serving.model_file import MODEL_FILE, load_model, save_model
from recbole_hyper.serving.requests import History, Ids, Items, allowed_items, id_list, read_histories
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.domain import DomainSettings

# Some lists in the making: whose they are, all their scores, and what they must leave out.
_Scored = tuple[np.ndarray, Tensor, SparseMatrix]

_DEFAULT_LENGTH = 10


class _Length(Strict):
    k: PositiveInt


class Recommender:
    """A trained model, ready to recommend. Get one from `fit` or `load`."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self._trained, self._served = saved, saved.trained, saved.served
        self.name: str = self._trained.config["model"]
        self.serves: frozenset[Audience] = self._trained.capabilities.serves
        self._in_target, self._in_source = (
            self._served.target.positives.has_user,
            self._served.has_source_rows(),
        )
        self._can_serve = self._trained.can_serve(self._served)
        self.everyone: Query = self._trained.query(self._served)
        self.seen = self._seen_in(self._served)

    @property
    def estimate(self) -> dict[str, float]:
        """Metrics on held-out rows that chose nothing."""
        return dict(self.saved.estimate)

    @property
    def users(self) -> list[str]:
        """The users who have target rows, and whom it can serve."""
        return sorted(self._served.users.names[self._in_target & self._can_serve])

    @property
    def source_only_users(self) -> list[str]:
        """The users who have rows in a source alone."""
        return sorted(self._served.users.names[self._in_source & ~self._in_target])

    @property
    def items(self) -> list[str]:
        """The items that can be recommended."""
        return sorted(self._trained.learned.items.names[1:])

    def save(self, path: str | Path) -> Path:
        """Write the model file, which `load` opens. In a folder it is named model.safetensors."""
        path = Path(path).expanduser()
        path = path / MODEL_FILE if path.is_dir() else path
        path.parent.mkdir(parents=True, exist_ok=True)
        save_model(path, self.saved)
        return path

    def recommend(
        self,
        users: Ids | None = None,
        k: int | None = None,
        *,
        all: bool = False,
        source_only: bool = False,
        history: History | None = None,
        source_history: History | None = None,
        source_name: str | None = None,
        similar_to: Ids | None = None,
        items: Items | None = None,
        where: Mapping[str, object] | None = None,
        as_tested: bool = False,
        **reading: object,
    ) -> pd.DataFrame:
        """A table of `user, item, rank, score`. It takes the arguments of `stream`."""
        batches = self.stream(
            users,
            k,
            all=all,
            source_only=source_only,
            history=history,
            source_history=source_history,
            source_name=source_name,
            similar_to=similar_to,
            items=items,
            where=where,
            as_tested=as_tested,
            **reading,
        )
        return pd.concat(batches, ignore_index=True)

    def stream(
        self,
        users: Ids | None = None,
        k: int | None = None,
        *,
        all: bool = False,
        source_only: bool = False,
        history: History | None = None,
        source_history: History | None = None,
        source_name: str | None = None,
        similar_to: Ids | None = None,
        items: Items | None = None,
        where: Mapping[str, object] | None = None,
        as_tested: bool = False,
        **reading: object,
    ) -> Iterator[pd.DataFrame]:
        """Each user's k best unseen items (10 by default), in batches. Mistakes are raised at once.

        Say whose lists to make with `users`, `all` (the target's users), `source_only`, the users of
        `history` and `source_history`, or the items of `similar_to`. `items` and `where` limit what is
        offered. `as_tested` gives the lists that the run's test scored. `reading` holds settings such as
        `user_col`, for the histories.
        """
        length = _DEFAULT_LENGTH if k is None else _Length.checked({"k": k}).k
        has_history = history is not None or source_history is not None
        if [users is not None or has_history, all or source_only, similar_to is not None].count(True) != 1:
            raise UserError(
                "Say whose lists to make, in one of these ways: users and/or history, all, or similar_to."
            )
        if unknown := next((key for key in reading if key not in DomainSettings.model_fields), None):
            choices = [*inspect.signature(self.stream).parameters, *DomainSettings.model_fields]
            raise UserError(f"recommend has no argument {unknown}.{did_you_mean(unknown, choices)}")
        if (reading or source_name) and not has_history:
            raise UserError(f"{next(iter(reading), 'source_name')} is about a history, and none is given.")
        asked = None if users is None else id_list(users, "users")
        if as_tested and (has_history or source_only or not (similar_to is items is where is None)):
            raise UserError(
                "as_tested gives the lists that the test scored, so it takes only users or all, and k."
            )
        # A file of format 1 has no other lists than the tested ones.
        if as_tested and (self.saved.tested or self._trained.config.settings.format_version > 1):
            return iter([self._as_tested(asked, length, k is not None)])
        barred = None
        if items is not None or where is not None:
            barred = torch.where(torch.from_numpy(allowed_items(self.saved, items, where)), 0, -torch.inf).to(
                self._trained.device
            )
        if similar_to is not None:
            batches = self._similar(id_list(similar_to, "similar_to"))
        elif has_history:
            for given, audience in ((history, Audience.HISTORY), (source_history, Audience.SOURCE_HISTORY)):
                if given is not None:
                    self._require(audience)
            batches = self._from_histories(
                read_histories(self.saved, history, source_history, source_name, asked, reading), asked
            )
        else:
            batches = self._known_users(self._chosen(all, source_only) if asked is None else asked)
        return (self._best(*batch, length, barred) for batch in batches)

    def vector_model(self, purpose: str) -> VectorModel:
        if not isinstance(self._trained.model, VectorModel):
            raise UserError(f"{self.name} gives scores but no user and item vectors, which {purpose} needs.")
        return self._trained.model

    def _require(self, audience: Audience, asked_for: str = "") -> None:
        if audience not in self.serves:
            able = [name for name in catalogue.able_to_serve(audience) if name != self.name]
            raise UserError(
                f"{self.name} cannot serve {audience.value}{asked_for}: it has no way to place them "
                f"without training. Train a model that has, such as {', '.join(able[:3])}."
            )

    def _chosen(self, in_target: bool, source_only: bool) -> np.ndarray:
        is_chosen = (self._in_target & in_target) | (self._in_source & ~self._in_target & source_only)
        if source_only and not is_chosen[~self._in_target].any() and not in_target:
            raise UserError("No user is known only from a source.")
        if source_only and not self._trained.config.settings.merge_domains:
            self._require(Audience.SOURCE)
        if count := int((is_chosen & ~self._can_serve).sum()):
            logger.warning(
                "%d users get no list: the model has learned nothing of them or their items. See --refit.",
                count,
            )
        return np.sort(self._served.users.names[is_chosen & self._can_serve])

    def _known_users(self, names: np.ndarray) -> Iterator[_Scored]:
        numbers = self._served.users.numbers(names)
        if len(unknown := names[~(self._in_target | self._in_source)[numbers]]):
            raise UserError(
                f"Unknown user {some(unknown)}: no liked row is theirs. For a new user, give their items "
                "as history."
            )
        if len(unserved := numbers[~self._can_serve[numbers]]):
            whom = some(self._served.users.names[unserved])
            self._require(
                Audience.HISTORY if self._in_target[unserved[0]] else Audience.SOURCE, f", such as {whom}"
            )
            raise UserError(
                f"The model has learned none of the items of {whom}. Train it on all rows, with fit or "
                "--refit."
            )
        return self._scored(names, numbers, self.everyone, self.seen)

    def _from_histories(self, data: Data, asked: np.ndarray | None) -> Iterator[_Scored]:
        names, usable = data.users.names, data.target.positives.has_user | data.has_source_rows()
        others = () if asked is None else self._known_users(asked[data.users.numbers(asked) == 0])
        if len(names) == 1 and asked is not None:
            raise UserError(
                f"The history has no row of {some(asked)}. Leave out either users or the history."
            )
        if not usable[1:].all():
            problem = (
                f"The model knows none of the items of {some(names[1:][~usable[1:]])}, or they liked none"
            )
            if asked is not None or not usable.any():
                raise UserError(f"{problem}. Are the ids spelt as in the training data?")
            logger.warning("%s, so they get no list.", problem)
        own = self._scored(
            names[usable],
            np.flatnonzero(usable),
            self._trained.query(data, are_new=True),
            self._seen_in(data),
        )
        return itertools.chain(own, others)

    def _scored(
        self, names: np.ndarray, rows: np.ndarray, query: Query, seen: SparseMatrix
    ) -> Iterator[_Scored]:
        for labels, batch in self._in_batches(names, rows):
            yield labels, self._trained.scores(query[batch]), seen[batch]

    def _similar(self, names: np.ndarray) -> Iterator[_Scored]:
        model, numbers = self.vector_model("similar_to"), self._trained.learned.items.numbers(names)
        if len(unknown := names[numbers == 0]):
            raise UserError(f"Unknown item {some(unknown)}. similar_to takes items of the target domain.")
        n_items = self._trained.n_items
        themselves = SparseMatrix.identity(n_items, self._trained.device)

        @torch.no_grad()
        def scores(items: Tensor) -> Tensor:
            return inner_products(*model.similar_item_vectors(items))[:, :n_items]

        return (
            (labels, scores(items), themselves[items]) for labels, items in self._in_batches(names, numbers)
        )

    def _in_batches(self, names: np.ndarray, numbers: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
        size = users_per_batch(self._trained.n_items)
        for start in range(0, len(names), size):
            yield (
                names[start : start + size],
                torch.from_numpy(numbers[start : start + size]).to(self._trained.device),
            )

    def _seen_in(self, data: Data) -> SparseMatrix:
        seen = data.target.seen()
        seen.resize(len(data.users), self._trained.n_items)
        return SparseMatrix.from_scipy(seen, self._trained.device)

    def _as_tested(self, asked: np.ndarray | None, k: int, k_is_given: bool) -> pd.DataFrame:
        if (tested := self.saved.tested) is None:
            raise UserError("This model's run had no test rows, so there are no tested lists.")
        names = self._served.users.names[tested.users]
        rows = names.argsort() if asked is None else pd.Index(names, dtype=object).get_indexer(asked)
        if asked is not None and (rows < 0).any():
            raise UserError(f"The test scored no list of {some(asked[rows < 0])}.")
        if k_is_given and k > tested.items.shape[1]:
            logger.warning("The tested lists end at %d items, the run's largest topk.", tested.items.shape[1])
        return self._table(names[rows], tested.scores[rows, :k], tested.items[rows, :k])

    def _best(
        self, labels: np.ndarray, scores: Tensor, seen: SparseMatrix, k: int, barred: Tensor | None
    ) -> pd.DataFrame:
        best, items = top_unseen(scores if barred is None else scores.add_(barred), seen, k)
        return self._table(labels, best.cpu().numpy(), items.cpu().numpy())

    def _table(self, labels: np.ndarray, scores: np.ndarray, items: np.ndarray) -> pd.DataFrame:
        rows, places = items.nonzero()
        listed = items[rows, places]
        columns = {
            "user": labels[rows],
            "item": self._served.items.names[listed],
            "rank": places + 1,
            "score": scores[rows, places],
        }
        return pd.DataFrame(columns if self._titles is None else columns | {"title": self._titles[listed]})

    @cached_property
    def _titles(self) -> np.ndarray | None:
        tags = self._served.tags
        return (
            None
            if tags is None or tags.titles is None
            else tags.titles[tags.items.numbers(self._served.items.names)]
        )


def load(path: str | Path, *, use_gpu: bool = False, model: str | type | None = None) -> Recommender:
    """Open a run's folder, or a model file. If the class is your own, name it as `model`."""
    return Recommender(load_model(Path(path).expanduser(), use_gpu=use_gpu, model=model))


def recommend(
    path: str | Path,
    users: Ids | None = None,
    k: int | None = None,
    *,
    model: str | type | None = None,
    **request: Any,
) -> pd.DataFrame:
    """`load(path).recommend(...)` in one call."""
    return load(path, model=model).recommend(users, k, **request)
