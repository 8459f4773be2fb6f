"""A split in the numbering of one model: what that model may learn from, and what it is judged on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from recbole_hyper.data import version_1
from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.held_out import HeldOut, sampling_of
from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data
from recbole_hyper.data.parts import SHOWN, TEST, TRAIN, VALID
from recbole_hyper.data.split import Split, require_timed_sources, split_corpus, without_sources
from recbole_hyper.errors import UserError
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.datasets import CrossDomainDataset, dataset_for
from recbole_hyper.integration.id_ranges import Arranged, arranged
from recbole_hyper.integration.loaders import HeldOutLoader, TrainLoader, train_loader
from recbole_hyper.log import logger
from recbole_hyper.reading.corpus import read_corpus


@dataclass(frozen=True, eq=False)
class Prepared:
    split: Split
    training: Arranged
    valid: HeldOut
    test: HeldOut

    def summary(self) -> dict[str, Any]:
        """The `data` block of result.json. Counts leave out the padding id."""
        users, items, target = (
            self.training.user_ranges,
            self.training.item_ranges,
            self.split.data.target.positives,
        )
        summary: dict[str, Any] = {
            "users": users.target - 1,
            "items": items.target - 1,
            "interactions": int(target.pair_numbers.max()) + 1,
            "shared_users": users.shared - 1,
            "split": {
                "train": len(self.training.target.pairs),
                "valid": int(self.valid.n_relevant.sum()),
                "test": int(self.test.n_relevant.sum()),
            },
        }
        if self.training.sources:
            rows = sum(len(log.pairs) for log in self.training.logs[1:])
            summary["source"] = {
                "users": len(users.source) - 1,
                "items": len(items.source) - 1,
                "interactions": rows,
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


def prepare(corpus: Corpus, config: Config, *, to_test: bool = True) -> Prepared:
    """The data of an experiment."""
    if config.uses_sources:
        require_timed_sources(corpus, config.settings)
    return prepare_split(corpus, split_corpus(corpus, config.settings), config, to_test=to_test)


def prepare_split(
    corpus: Corpus, split: Split, config: Config, learns: int = TRAIN, *, to_test: bool = True
) -> Prepared:
    """For a model that `learns` the training rows, or the validation rows too."""
    if not config.settings.use_sources:
        split = without_sources(split, needs_one=config.capabilities.domains == "two")
    settings, numbered = config.settings, split.up_to(max(learns, SHOWN))
    numbered[0] = numbered[0] | split.in_catalogue
    training = arranged(split.data, numbered, split.up_to(learns), with_tagged=config.uses_tags)
    data, arguments = split.data.renumbered(training), settings.eval_args
    shown = data.keeping(split.up_to(SHOWN))
    at_test = data.keeping(split.up_to(VALID)) if arguments.valid_is_input or learns == VALID else shown
    valid_rows, test_rows = (data.target[split.parts[0] == part].pairs for part in (VALID, TEST))
    known = _within(shown.target, training)
    known_at_test = known.maximum(_within(valid_rows, training))
    if corpus.cutoff is not None:  # the only split that can part a pair's rows
        valid_rows = valid_rows[~shown.target.contains(valid_rows.keys)]
        test_rows = test_rows[~data.target[split.up_to(VALID)[0]].contains(test_rows.keys)]
        valid_rows = valid_rows[shown.target.has_user[valid_rows.user]]
    elif not (arguments.split.cold_start or arguments.scores_new_users or arguments.cold_users):
        valid_rows, test_rows = (
            _of_known_users(valid_rows, shown, "validation"),
            _of_known_users(test_rows, shown, "test"),
        )
    valid = _held_out(valid_rows, shown, known, training, "validation")
    test = _held_out(test_rows, at_test, known_at_test, training, "test")
    if to_test and not len(test.users) and (arguments.split.has_test or TEST in corpus.given):
        raise UserError(
            f"This split has no test rows: the rows of all {training.user_ranges.target - 1:,} users are "
            "needed for training, or repeat earlier ones. Is the log read rightly, and is the protocol "
            "meant for it?"
        )

    sample = version_1.against_sample if settings.format_version == 1 else HeldOut.against_sample
    generator = torch.Generator().manual_seed(settings.seed)

    def in_mode(rows: HeldOut, mode: str) -> HeldOut:
        if mode.startswith("expected"):
            return replace(rows, expected_negatives=int(mode.removeprefix("expected")))
        if mode == "full":
            return rows
        # The same items for every model, and so none that only a table of items names.
        in_logs = np.flatnonzero(data.target[numbered[0]].has_item)
        return sample(rows, *sampling_of(mode, training.target, in_logs), generator)

    valid = in_mode(valid, arguments.mode.valid)
    test = (
        in_mode(test, arguments.mode.test)
        if corpus.negatives is None
        else test.against_given(corpus.negatives)
    )
    prepared = Prepared(split, training, valid, test)
    logger.info("%s", prepared.account())
    return prepared


def all_rows(corpus: Corpus, config: Config) -> Arranged:
    """Every positive, for a model that will serve."""
    data = corpus.data if corpus.follows_time else corpus.data.without_times()
    positives = [log.is_positive for log in data.logs]
    return arranged(data, positives, positives, with_tagged=config.uses_tags)


def load_data(config: Config) -> tuple[TrainLoader, HeldOutLoader, HeldOutLoader]:
    """Training, validation and test loaders, as RecBole's `create_dataset` and `data_preparation` give."""
    settings = config.settings
    prepared = prepare(read_corpus(settings), config)
    dataset = dataset_for(config, prepared.training)
    target = dataset.target_domain_dataset if isinstance(dataset, CrossDomainDataset) else dataset
    valid = prepared.valid.of_at_most(settings.max_valid_users, settings.seed)
    return (
        train_loader(config, dataset),
        HeldOutLoader(config, target, valid),
        HeldOutLoader(config, target, prepared.test),
    )


def _of_known_users(rows: Interactions, shown: Data, label: str) -> Interactions:
    is_known = shown.target.has_user[rows.user]
    if len(rows) and not is_known.any():
        raise UserError(f"No user of the {label} rows has training rows. Do the ids match?")
    if count := int((~is_known).sum()):
        logger.warning("%d %s rows are left out: their users have no training rows.", count, label)
    return rows[is_known]


def _held_out(
    rows: Interactions, inputs: Data, known: sparse.csr_matrix, training: Data, label: str
) -> HeldOut:
    is_learned = np.pad(training.target.has_item, (0, len(rows.items) - len(training.items)))
    if count := int((~is_learned[rows.item]).sum()):
        logger.info("%s %s rows have items unknown to training. They still count.", f"{count:,}", label)
    return HeldOut(inputs, known, _within(rows, training), np.bincount(rows.user, minlength=len(rows.users)))


def _within(rows: Interactions, training: Data) -> sparse.csr_matrix:
    """Their matrix, without the items that the model has no number for."""
    matrix = rows.matrix()
    matrix.resize(len(rows.users), len(training.items))
    return matrix
