"""A corpus numbered and split: what a model may learn from, and what it is judged on."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.ids import Ids
from recbole_hyper.data.logs import Log
from recbole_hyper.data.sampler import NegativeSampler, item_weights
from recbole_hyper.data.splits import TEST, TRAIN, VALID, assign_parts
from recbole_hyper.data.twins import union
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.settings.run import EvalArgs, Split


@dataclass(frozen=True)
class TrainingData:
    """`target` is target users × target items. `source` is all users × all items."""

    users: Ids
    items: Ids
    target: sparse.csr_matrix
    source: sparse.csr_matrix | None


@dataclass(frozen=True)
class HeldOut:
    """Rows to find, among all items but the `known` ones, or else among the `candidates`."""

    positives: sparse.csr_matrix
    # For each user. It also counts items that training never saw, which no model can find.
    n_relevant: np.ndarray
    known: sparse.csr_matrix
    candidates: sparse.csr_matrix | None

    @property
    def users(self) -> np.ndarray:
        return np.flatnonzero(self.n_relevant)


@dataclass(frozen=True)
class PreparedData:
    training: TrainingData
    valid: HeldOut
    test: HeldOut
    n_target_rows: int

    def summary(self) -> dict[str, Any]:
        """The `data` block of result.json. Counts leave out the padding id."""
        users, items, source = self.training.users, self.training.items, self.training.source
        summary: dict[str, Any] = {
            "users": users.n_target - 1,
            "items": items.n_target - 1,
            "interactions": self.n_target_rows,
            "shared_users": users.n_shared - 1,
            "split": {
                "train": self.training.target.nnz,
                "valid": int(self.valid.n_relevant.sum()),
                "test": int(self.test.n_relevant.sum()),
            },
        }
        if source is not None:
            summary["source"] = {
                "users": users.n_source - 1,
                "items": items.n_source - 1,
                "interactions": source.nnz,
            }
        return summary

    def account(self) -> str:
        summary = self.summary()
        sizes = "{users:,} users, {items:,} items, {interactions:,} rows".format
        split = "{train:,} training, {valid:,} validation, {test:,} test".format(**summary["split"])
        if "source" not in summary:
            return f"Data: {sizes(**summary)} ({split})"
        shared = summary["shared_users"]
        return (
            f"Source: {sizes(**summary['source'])}\nTarget: {sizes(**summary)} ({split})\n"
            f"Users: {shared:,} shared, {summary['source']['users'] - shared:,} source-only, "
            f"{summary['users'] - shared:,} target-only"
        )

    def fingerprint(self) -> str:
        """Changes whenever an id, a row or the split does."""
        digest = hashlib.sha256()
        for ids in (self.training.users, self.training.items):
            digest.update("\n".join(ids.names).encode())
        for matrix in (self.training.target, self.training.source, self.valid.positives, self.test.positives):
            for array in () if matrix is None else (matrix.indptr, matrix.indices):
                digest.update(array.astype(np.int64).tobytes())
        return digest.hexdigest()


def all_rows(corpus: Corpus) -> TrainingData:
    """Every row as training data, for a production fit."""
    return _training_data(corpus, corpus.target_logs, corpus.target_logs)


def prepare(corpus: Corpus, arguments: EvalArgs, seed: int) -> PreparedData:
    """Split whatever part of the corpus did not come split."""
    target, valid, test = corpus.target, corpus.valid, corpus.test
    n_rows = sum(map(len, corpus.target_logs))
    modes = arguments.mode.model_dump()
    if test is None and corpus.candidates and (test := corpus.candidates.test_rows):
        target = target.subset(~test.contains(target.rows["user"], target.rows["item"]))
        n_rows += len(target) + len(test) - len(corpus.target)
    if valid is None or test is None:
        times = target.rows["time"].to_numpy() if "time" in target.rows else None
        parts = assign_parts(target.codes("user"), times, _only(arguments, valid is None, test is None), seed)
        valid = target.subset(parts == VALID) if valid is None else valid
        test = target.subset(parts == TEST) if test is None else test
        target = target.subset(parts == TRAIN)
    # The catalogue is that of the main file, so that a separate held-out file cannot affect training.
    training = _training_data(corpus, [corpus.target], [target])

    generator = torch.Generator().manual_seed(seed)
    for_valid = _held_out("validation", valid, training, training.target, modes["valid"], generator)
    known = training.target + for_valid.positives
    fixed = corpus.candidates.negatives if corpus.candidates else None
    for_test = _held_out("test", test, training, known, fixed or modes["test"], generator)
    return PreparedData(training, for_valid, for_test, n_rows)


def _only(arguments: EvalArgs, valid: bool, test: bool) -> EvalArgs:
    """The split that holds out only the parts that were not given."""
    split = arguments.split
    if valid and test:
        return arguments
    if split.LS:
        split = Split(LS="valid_only" if valid else "test_only")
    else:
        ratios = split.RS or split.TS or (1, 0, 0)
        ratios = (ratios[0], ratios[1] * valid, ratios[2] * test)
        split = Split(RS=ratios) if split.RS else Split(TS=ratios)
    return arguments.model_copy(update={"split": split})


def _training_data(corpus: Corpus, catalogue: list[Log], rows: list[Log]) -> TrainingData:
    source, nothing = corpus.source, pd.Index([], dtype=object)
    source_users, source_items = (source.present(role) if source else nothing for role in ("user", "item"))
    target_users, target_items = (
        union([log.present(role) for log in catalogue]) for role in ("user", "item")
    )
    users = Ids.number(target_users, source_users, pd.Series(source_users, source_users, object))
    items = Ids.number(target_items, source_items, corpus.item_links)
    target = sum(to_matrix(*_numbers(log, users, items), (users.n_target, items.n_target)) for log in rows)
    if source is None:
        return TrainingData(users, items, target, None)
    rows_of_users = users.in_source(source.names("user"))[source.codes("user")]
    rows_of_items = items.in_source(source.names("item"))[source.codes("item")]
    return TrainingData(
        users, items, target, to_matrix(rows_of_users, rows_of_items, (len(users), len(items)))
    )


def _numbers(log: Log, users: Ids, items: Ids) -> tuple[np.ndarray, np.ndarray]:
    return users.in_target(log.names("user"))[log.codes("user")], items.in_target(log.names("item"))[
        log.codes("item")
    ]


def to_matrix(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    """A matrix of ones at these pairs, without those that hold the number 0 of an unknown id."""
    known = (users > 0) & (items > 0)
    matrix = sparse.csr_matrix(
        (np.ones(known.sum(), dtype=np.float32), (users[known], items[known])), shape=shape
    )
    matrix.data[:] = 1
    return matrix


def _held_out(
    label: str,
    log: Log,
    training: TrainingData,
    known: sparse.csr_matrix,
    mode: str | Log,
    generator: torch.Generator,
) -> HeldOut:
    users, items = _numbers(log, training.users, training.items)
    is_trained = training.target.getnnz(axis=1)[users] > 0
    if not is_trained.all():
        logger.warning(
            "%d %s rows are left out: their users have no training rows.", (~is_trained).sum(), label
        )
        if not is_trained.any():
            raise UserError(
                f"No user of the {label} rows in {log.origin} has training rows. Do the ids match?"
            )
    users, items = users[is_trained], items[is_trained]
    if count := int((training.target.getnnz(axis=0)[items] == 0).sum()):
        logger.info("%s %s rows have items unknown to training. They still count.", f"{count:,}", label)
    positives = to_matrix(users, items, known.shape)
    n_relevant = np.bincount(users, minlength=known.shape[0])

    if isinstance(mode, Log):
        negatives = to_matrix(*_numbers(mode, training.users, training.items), known.shape)
        if len(lacking := np.flatnonzero((n_relevant > 0) & (negatives.getnnz(axis=1) == 0))):
            raise UserError(
                f"{mode.origin} has no negatives for test user {training.users.names[lacking[0]]!r}."
            )
        if count := len(mode) - negatives.nnz + negatives.multiply(positives + known).nnz:
            logger.info("%d negatives are dropped: they are their user's own rows, or unknown items.", count)
    elif mode == "full":
        return HeldOut(positives, n_relevant, known, None)
    else:
        distribution = "uniform" if mode.startswith("uni") else "popularity"
        weights = item_weights(training.target, np.arange(1, known.shape[1]), distribution)
        repeated = np.repeat(np.sort(users), int(mode[3:]))
        drawn = NegativeSampler(known + positives, weights).sample(torch.from_numpy(repeated), generator)
        negatives = to_matrix(repeated, drawn.numpy(), known.shape)
    return HeldOut(
        positives, n_relevant, known, sparse.csr_matrix((positives + negatives) > 2 * known, dtype=np.float32)
    )
