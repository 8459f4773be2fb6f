"""The one way in which anything is asked for scores: histories in, scores out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.sparse import SparseMatrix


@dataclass(frozen=True)
class Query:
    """Some users, each with a row of `histories` in the columns that the model reads."""

    # The model's number for each, which is 0 for one that it has not learned from.
    users: Tensor
    histories: SparseMatrix
    # For each entry of `histories`, its place in time, where the latest has 1. Ties share a place.
    places: SparseMatrix | None = None
    # If given, other items' scores may be left at 0.
    candidates: SparseMatrix | None = None

    @classmethod
    def of(
        cls, histories: sparse.csr_matrix, places: sparse.csr_matrix | None, device: torch.device
    ) -> "Query":
        """For users who are numbered by their rows."""
        return cls(
            torch.arange(histories.shape[0], device=device),
            SparseMatrix.from_scipy(histories, device),
            None if places is None else SparseMatrix.from_scipy(places, device),
        )

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Tensor) -> "Query":
        places, candidates = (None if each is None else each[rows] for each in (self.places, self.candidates))
        return Query(self.users[rows], self.histories[rows], places, candidates)

    def favouring_latest(self, recency: float) -> SparseMatrix:
        """The histories, in which the kth latest entry weighs k^−recency times as much."""
        if self.places is None or not recency:
            return self.histories
        return replace(self.histories, values=self.histories.values * self.places.values**-recency)


class Scorer(Protocol):
    """Anything that scores items for users. Evaluation and serving ask no more of a model."""

    def scores(self, query: Query) -> Tensor:
        """A new table, with a row for each user and a column for each target item, the padding included."""


def scores_at(scorer: Scorer, query: Query, items: Tensor) -> Tensor:
    """The scores of a table of items, which has a row for each user.

    A scorer that can find them without scoring the whole catalogue has a method of this name.
    """
    if own := getattr(scorer, "scores_at", None):
        return own(query, items)
    return scorer.scores(query).gather(1, items)


@dataclass(frozen=True)
class Blend:
    """The first scorer's scores, plus the others' times their weights."""

    first: Scorer
    others: Sequence[tuple[float, Scorer]]

    def scores(self, query: Query) -> Tensor:
        total = self.first.scores(query)
        for weight, scorer in self.others:
            total.add_(scorer.scores(query), alpha=weight)
        return total


@dataclass(frozen=True)
class SameItems:
    """Lifts the target items that a user has in a source, as one that was viewed is likely to be bought.

    For each column of a history, `items` has that target item and `lifts` the share of the way from the
    user's mean score to their best. Scores of any scale can be lifted in those terms.
    """

    scorer: Scorer
    items: Tensor
    lifts: Tensor

    def scores(self, query: Query) -> Tensor:
        scores, rows, columns = self.scorer.scores(query), query.histories.rows, query.histories.columns
        spread = scores[:, 1:].amax(1) - scores[:, 1:].mean(1)
        return scores.index_put_(
            (rows, self.items[columns]), self.lifts[columns] * spread[rows], accumulate=True
        )


@dataclass(frozen=True)
class Popularity:
    counts: Tensor

    def scores(self, query: Query) -> Tensor:
        return self.counts.repeat(len(query), 1)

    def scores_at(self, query: Query, items: Tensor) -> Tensor:
        return self.counts[items]
