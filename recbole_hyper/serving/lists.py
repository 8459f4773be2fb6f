"""From a checked request to its lists, in batches of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_hyper.data.interactions import pair_keys
from recbole_hyper.errors import UserError, some
from recbole_hyper.layers.ranking import top_k, top_unseen, users_per_batch
from recbole_hyper.layers.scoring import Query, scores_at
from recbole_hyper.log import logger
from recbole_hyper.serving.explain import Explainer
from recbole_hyper.serving.offer import ItemsByUser, offer_of
from recbole_hyper.serving.recipients import Group, recipients_of
from recbole_hyper.serving.request import Asked
from recbole_hyper.serving.shelf import Shelf

# An array for each column, with `place` for the recipient's among all.
Columns = dict[str, Any]

UNKNOWN_CANDIDATE = "unknown to the model"

# A candidate's vector is copied, where an item of the whole catalogue takes one score.
_SCORES_PER_CANDIDATE = 128
# By whether an item is allowed. Adding these is faster than filling by a mask.
_BARS = np.array([-np.inf, 0], np.float32)


class Lists:
    """Whatever is wrong with the request is raised at once, before any list is made."""

    def __init__(self, shelf: Shelf, asked: Asked) -> None:
        self._shelf, self._asked, self._offer = shelf, asked, offer_of(shelf, asked)
        self._explainer = Explainer(shelf) if asked.options.explain else None
        candidates = self._offer.candidates
        with_candidates = (
            None if candidates is None or candidates.users is None else candidates.users.names[1:]
        )
        is_for_no_one = asked.users is None and not (
            asked.has_events or asked.options.all or asked.options.source_only
        )
        if is_for_no_one and with_candidates is None and "similar_to" not in asked.given:
            raise UserError("A plain list of candidates names no one. Say whose they are, with users.")
        self._recipients = recipients_of(shelf, asked, with_candidates)
        self._batch_size = users_per_batch(shelf.trained.n_items)
        if candidates is not None:
            names = self._recipients.names
            if candidates.users is not None and len(lacking := names[candidates.users.numbers(names) == 0]):
                raise UserError(
                    f"There are no candidates for {some(lacking)}. Give some, or leave those out."
                )
            most = int(np.diff(candidates.offsets).max(initial=1))
            self._batch_size = max(
                self._batch_size // most, users_per_batch(most * _SCORES_PER_CANDIDATE) // 8
            )

    def __iter__(self) -> Iterator[pd.DataFrame]:
        """There is always one batch, if only to name the columns."""
        for start in range(0, max(len(self._recipients.names), 1), self._batch_size):
            parts = [self._of(*each) for each in self._recipients.between(start, start + self._batch_size)]
            yield self._table(parts)

    @torch.no_grad()
    def _of(self, group: Group, members: slice) -> Columns:
        rows, places = self._shelf.as_tensor(group.rows[members].astype(np.int64)), group.places[members]
        query, names = group.query[rows], self._recipients.names[places]
        if self._offer.candidates is None:
            columns = self._best(group, query, rows, names)
        else:
            columns = self._reranked(group, query, self._offer.candidates, names)
        if self._explainer is not None:
            items = columns["number"] * (not group.is_fallback)
            columns |= self._explainer.reasons(query, columns["place"], items)
        return columns | {
            "place": places[columns["place"]],
            "fallback": np.full(len(columns["place"]), group.is_fallback),
        }

    def _best(self, group: Group, query: Query, rows: torch.Tensor, names: np.ndarray) -> Columns:
        scores, offer, shelf = group.scorer.scores(query), self._offer, self._shelf
        if offer.is_allowed is not None:
            scores += shelf.as_tensor(_BARS.take(offer.is_allowed))
        if offer.excluded is not None:
            positions, owners = offer.excluded.of(names)
            scores[shelf.as_tensor(owners), shelf.as_tensor(offer.excluded.numbers[positions])] = -torch.inf
        seen = None if self._asked.options.include_seen else group.seen[rows]
        best, items = (each.cpu().numpy() for each in top_unseen(scores, seen, self._asked.length))
        return _entries(best, items) | {"item": shelf.served.items.names[items[items > 0]]}

    def _reranked(self, group: Group, query: Query, candidates: ItemsByUser, names: np.ndarray) -> Columns:
        """Those that the model does not know come last, with no score."""
        positions, owners = self._offered(candidates, names)
        counts = np.bincount(owners, minlength=len(names))
        # Column 0 stands for no candidate, as `top_k` expects.
        slots = 1 + np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        numbers, at = np.zeros((2, len(names), 1 + counts.max()), np.int64)
        offered = candidates.numbers[positions]
        numbers[owners, slots], at[owners, slots] = offered, positions
        scores = scores_at(group.scorer, query, items := self._shelf.as_tensor(numbers))
        scores.masked_fill_(items == 0, -torch.inf)
        lowest = torch.finfo(scores.dtype).min
        is_unknown = offered == 0
        scores[owners[is_unknown], slots[is_unknown]] = lowest
        columns = _entries(
            *(each.cpu().numpy() for each in top_k(scores, min(self._asked.length, scores.shape[1])))
        )
        listed = at[columns["place"], columns["number"]]
        number = candidates.numbers[listed]
        return columns | {
            "number": number,
            "item": candidates.ids[listed],
            "score": np.where(number > 0, columns["score"], np.nan),
            "note": np.where(number > 0, "", UNKNOWN_CANDIDATE).astype(object),
        }

    def _offered(self, candidates: ItemsByUser, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`candidates.of`, without those that the request itself rules out."""
        (positions, owners), offer = candidates.of(names), self._offer
        is_kept = (
            np.ones(len(owners), bool)
            if offer.is_allowed is None
            else offer.is_allowed[candidates.numbers[positions]]
        )
        if offer.excluded is not None:
            barred, their_owners = offer.excluded.of(names)
            codes = pd.factorize(np.r_[candidates.ids[positions], offer.excluded.ids[barred]])[0]
            keys = pair_keys(np.r_[owners, their_owners], codes)
            is_kept &= ~np.isin(keys[: len(owners)], keys[len(owners) :])
        return positions[is_kept], owners[is_kept]

    def _table(self, parts: list[Columns]) -> pd.DataFrame:
        names = ["item", "rank", "score", *["note"] * (self._offer.candidates is not None)]
        names += [] if self._explainer is None else self._explainer.columns
        names += ["fallback"] * (self._asked.options.on_unknown == "popular")
        columns = (
            parts[0] if parts else {name: np.empty(0, _TYPES.get(name, object)) for name in (*names, *_TYPES)}
        )
        if len(parts) > 1:
            columns = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
            order = columns["place"].argsort(kind="stable")
            columns = {name: values[order] for name, values in columns.items()}
        return _frame(self._shelf, self._recipients.names, columns, names)


def tested_lists(shelf: Shelf, asked: Asked) -> pd.DataFrame:
    if (tested := shelf.saved.tested) is None:
        raise UserError(
            "This model has no tested lists: its run had no test rows, or it has been updated since."
        )
    names, users, k = shelf.served.users.names[tested.users], asked.users, asked.length
    rows = names.argsort() if users is None else pd.Index(names, dtype=object).get_indexer(users)
    if users is not None and (rows < 0).any():
        raise UserError(f"The test scored no list of {some(users[rows < 0])}.")
    if asked.options.k and k > tested.items.shape[1]:
        logger.warning("The tested lists end at %d items, the run's largest topk.", tested.items.shape[1])
    columns = _entries(tested.scores[rows, :k], tested.items[rows, :k])
    columns["item"] = shelf.served.items.names[columns["number"]]
    return _frame(shelf, names[rows], columns, ["item", "rank", "score"])


_TYPES = {"place": np.int64, "number": np.int64, "rank": np.int64, "score": np.float32, "fallback": bool}


def _entries(scores: np.ndarray, items: np.ndarray) -> Columns:
    """Of tables with a row for each list. A short one ends in item 0."""
    rows, places = items.nonzero()
    return {"place": rows, "number": items[rows, places], "rank": places + 1, "score": scores[rows, places]}


def _frame(shelf: Shelf, recipients: np.ndarray, columns: Columns, names: list[str]) -> pd.DataFrame:
    table = {"user": recipients[columns["place"]]} | {name: columns[name] for name in names[:3]}
    if shelf.titles is not None:
        table["title"] = shelf.titles[columns["number"]]
    return pd.DataFrame(table | {name: columns[name] for name in names[3:]}, copy=False)
