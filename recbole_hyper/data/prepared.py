"""A corpus numbered and split: what a model may learn from, and what it is judged on."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.logs import Log
from recbole_hyper.data.numbered import TrainingData
from recbole_hyper.data.splits import SHOWN, TEST, TRAIN, VALID, assign_parts
from recbole_hyper.settings.run import EvalArgs, Split


@dataclass(frozen=True)
class PreparedData:
    training: TrainingData
    valid: HeldOut
    test: HeldOut
    n_target_rows: int
    training_and_validation_logs: list[Log]

    def with_validation_rows(self) -> TrainingData:
        return replace(self.training, target=self.test.known).timed_by(self.training_and_validation_logs)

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

    def fingerprint(self, *, with_test: bool = True) -> str:
        """Changes whenever an id, a row, the split or a candidate does."""
        digest = hashlib.sha256()
        for ids in (self.training.users, self.training.items):
            digest.update("\n".join(ids.names).encode())
        matrices = [self.training.target, self.training.source]
        for part in (self.valid, self.test)[: 1 + with_test]:
            digest.update(part.n_relevant.astype(np.int64).tobytes())
            matrices += [part.positives, part.known, part.candidates]
        for matrix in (each.sorted_indices() for each in matrices if each is not None):
            digest.update(np.r_[matrix.indptr, matrix.indices].astype(np.int64).tobytes())
        return digest.hexdigest()


def prepare(corpus: Corpus, arguments: EvalArgs, seed: int) -> PreparedData:
    """Split whatever part of the corpus did not come split."""
    parts = _parts(corpus, arguments, seed)
    # The catalogue is that of the main file, so that a separate held-out file cannot affect training.
    training = TrainingData.of(corpus, [corpus.target], [parts[TRAIN]])
    known = training.target + training.matrix_of(parts[SHOWN])
    can_serve = known.getnnz(axis=1) > 0
    if arguments.split.cold_start:
        can_serve[1 : training.users.n_shared] = True
    valid = HeldOut.of("validation", parts[VALID], training, known, can_serve)
    test = HeldOut.of("test", parts[TEST], training, known + valid.positives, can_serve)

    generator = torch.Generator().manual_seed(seed)
    valid = valid.in_mode(arguments.mode.valid, training, generator)
    if corpus.candidates:
        test = test.against(corpus.candidates.negatives, training)
    else:
        test = test.in_mode(arguments.mode.test, training, generator)
    if arguments.split.strong:
        valid, test = (
            replace(each, users_are_new=True, source_histories=training.source) for each in (valid, test)
        )
        if training.source is not None:
            stays = np.isin(np.arange(len(training.users)), np.r_[valid.users, test.users], invert=True)
            training = replace(
                training, source=sparse.diags(stays.astype(np.float32)).tocsr() @ training.source
            )
    return PreparedData(training, valid, test, sum(map(len, parts.values())), [parts[TRAIN], parts[VALID]])


def _parts(corpus: Corpus, arguments: EvalArgs, seed: int) -> dict[int, Log]:
    target, valid, test = corpus.target, corpus.valid, corpus.test
    if test is None and corpus.candidates and (test := corpus.candidates.test_rows):
        target = target.subset(~test.contains(target.rows["user"], target.rows["item"]))
    given = {part: log for part, log in ((VALID, valid), (TEST, test)) if log is not None}
    times = target.rows["time"].to_numpy() if "time" in target.rows else None
    is_shared = target.names("user").isin(corpus.source.present("user") if corpus.source else [])
    assigned = assign_parts(
        target.codes("user"), times, is_shared, _only(arguments, valid is None, test is None), seed
    )
    return {part: target.subset(assigned == part) for part in (TRAIN, VALID, TEST, SHOWN)} | given


def _only(arguments: EvalArgs, valid: bool, test: bool) -> EvalArgs:
    """The split that holds out only the parts that were not given."""
    split = arguments.split
    if valid and test:
        return arguments
    if not (valid or test):
        return EvalArgs(split=Split(RS=(1, 0, 0)))
    if split.LS:
        split = Split(LS="valid_only" if valid else "test_only")
    else:
        ratios = split.RS or split.TS or (1, 0, 0)
        ratios = (ratios[0], ratios[1] * valid, ratios[2] * test)
        split = Split(RS=ratios) if split.RS else Split(TS=ratios)
    return arguments.model_copy(update={"split": split})
