"""Logs as matrices in the numbering that models see."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.ids import Ids
from recbole_hyper.data.logs import Log, union
from recbole_hyper.data.order import matrix_of_times


@dataclass(frozen=True)
class TrainingData:
    """`target` is target users × target items. `source` is all users × all items.

    `times` has the entries of `target`, and is known only where the split follows time.
    """

    users: Ids
    items: Ids
    target: sparse.csr_matrix
    source: sparse.csr_matrix | None
    times: sparse.csr_matrix | None = None

    @classmethod
    def of(cls, corpus: Corpus, catalogue: list[Log], rows: list[Log]) -> "TrainingData":
        """Number the ids of `catalogue` and of the source, and take `rows` as the target's."""
        source, nothing = corpus.source, pd.Index([], dtype=object)
        in_source = {role: source.present(role) if source else nothing for role in ("user", "item")}
        in_target = {role: union([log.present(role) for log in catalogue]) for role in ("user", "item")}
        same_names = pd.Series(in_source["user"], in_source["user"], object)
        users = Ids.number(in_target["user"], in_source["user"], same_names)
        items = Ids.number(in_target["item"], in_source["item"], corpus.item_links)
        shape = (users.n_target, items.n_target)
        target = sum(to_matrix(*target_numbers(log, users, items), shape) for log in rows)
        if source is None:
            return cls(users, items, target, None).timed_by(rows)
        user_numbers = users.in_source(source.names("user"))[source.codes("user")]
        item_numbers = items.in_source(source.names("item"))[source.codes("item")]
        source_rows = to_matrix(user_numbers, item_numbers, (len(users), len(items)))
        return cls(users, items, target, source_rows).timed_by(rows)

    def timed_by(self, logs: list[Log]) -> "TrainingData":
        """With the times that these logs, which hold all of `target`, give its rows."""
        if not all("time" in log.rows for log in logs):
            return replace(self, times=None)
        parts = [(*target_numbers(log, self.users, self.items), log.rows["time"].to_numpy()) for log in logs]
        users, items, times = map(np.concatenate, zip(*parts, strict=True))
        times = matrix_of_times(users, items, times, self.target.shape)
        return replace(self, times=times.multiply(self.target).tocsr().sorted_indices())

    def matrix_of(self, log: Log) -> sparse.csr_matrix:
        """More rows of the target, without those whose user or item has no number."""
        return to_matrix(*target_numbers(log, self.users, self.items), self.target.shape)


def all_rows(corpus: Corpus) -> TrainingData:
    """Every row as training data, for a production fit."""
    return TrainingData.of(corpus, corpus.target_logs, corpus.target_logs)


def target_numbers(log: Log, users: Ids, items: Ids) -> tuple[np.ndarray, np.ndarray]:
    """Each row's user and item, with 0 for an unknown id."""
    user_numbers = users.in_target(log.names("user"))[log.codes("user")]
    return user_numbers, items.in_target(log.names("item"))[log.codes("item")]


def to_matrix(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    """A matrix of ones at these pairs, without those that hold a 0."""
    known = (users > 0) & (items > 0)
    matrix = sparse.csr_matrix((np.ones(known.sum(), np.float32), (users[known], items[known])), shape=shape)
    matrix.data[:] = 1
    return matrix
