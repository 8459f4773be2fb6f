"""Tune and run every entrant on the same splits, and keep what is finished."""

import gc
import hashlib
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import joblib
import pandas as pd
from pydantic import PositiveInt

from recbole_hyper import processes
from recbole_hyper.data.corpus import Corpus
from recbole_hyper.errors import UserError
from recbole_hyper.experiment.configure import learning_values
from recbole_hyper.experiment.entrants import Entrant, plan, with_reader_of_order
from recbole_hyper.experiment.fingerprints import digest_of, fingerprint
from recbole_hyper.experiment.folder import (
    CHECKPOINT_FILE,
    PER_USER_FILE,
    REPORT_FILE,
    RESULT_FILE,
    RunFolder,
    new_folder,
    require_unused,
)
from recbole_hyper.experiment.pool import Pool
from recbole_hyper.experiment.prepared import Prepared, prepare
from recbole_hyper.experiment.run import carry_out, refitted
from recbole_hyper.experiment.tune import TRIALS_FILE, Search
from recbole_hyper.files import claimed, read_json, write_json
from recbole_hyper.integration.config import Config
from recbole_hyper.log import logger, quietly
from recbole_hyper.models.catalogue import code_version
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.serving.export import EXPORT_FOLDER, remove_export
from recbole_hyper.serving.model_file import MODEL_FILE, save_model
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.run import FORMAT_VERSION

INDEX_FILE = "comparison.json"


class _Jobs(Strict):
    jobs: PositiveInt


@dataclass(frozen=True)
class Comparison:
    """A comparison's folder. Its index names the runs and studies that belong to its latest settings."""

    folder: Path
    index: dict[str, Any]
    # Those of its models, if it has just been run. Its files never decide what gets imported.
    classes: tuple[type, ...] = ()

    @classmethod
    def open(cls, folder: Path) -> "Comparison":
        return cls(folder, read_index(folder))

    @property
    def runs(self) -> dict[str, list[Path]]:
        return {label: [self.folder / run for run in runs] for label, runs in self.index["runs"].items()}

    def results(self) -> dict[str, list[dict[str, Any]]]:
        return {label: [read_result(run) for run in runs] for label, runs in self.runs.items()}

    def per_user(self) -> pd.DataFrame:
        tables = [
            pd.read_csv(run / PER_USER_FILE, dtype={"user": str}, keep_default_na=False).assign(model=label)
            for label, runs in self.runs.items()
            for run in runs
        ]
        return pd.concat(tables, ignore_index=True)

    def trials(self) -> dict[str, pd.DataFrame]:
        return {
            label: pd.read_csv(self.folder / study / TRIALS_FILE)
            for label, study in self.index["studies"].items()
        }


def read_index(folder: Path) -> dict[str, Any]:
    index = read_json(folder / INDEX_FILE)
    if index["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} is from a newer recbole-hyper. Upgrade to open it.")
    return index


def require_new(output: Path, *, of_several: bool) -> None:
    """Unless it holds a comparison of the same kind, which goes on."""
    if not (output / INDEX_FILE).exists():
        require_unused(output, "Choose another output.", also=("results.csv", REPORT_FILE))
        return
    is_of_several = of_several
    with suppress(UserError):  # a damaged index is written again
        is_of_several = "datasets" in read_json(output / INDEX_FILE)
    if is_of_several != of_several:
        kind = "several data sets" if is_of_several else "one data set"
        raise UserError(f"{output} holds a comparison on {kind}. Choose another output.")


def read_result(folder: Path) -> dict[str, Any]:
    return read_json(folder / RESULT_FILE)


@contextmanager
def run_comparison(
    layers: Sequence[Mapping[str, Any]], output: Path | None, jobs: int | None
) -> Iterator[Comparison]:
    """Its folder is held for the length of the block."""
    if processes.launched():
        raise UserError("compare starts its own processes. Run it without torchrun, and set --jobs.")
    earlier: dict[str, Any] = {}
    if output:
        require_new(output, of_several=False)
        with suppress(UserError, FileNotFoundError):
            earlier = read_json(output / INDEX_FILE)
            layers = [{"format_version": earlier["format_version"]}, *layers]
    options, entrants = plan(layers)
    seed, config = options.seeds[0], entrants[0].config(options.seeds[0])
    to_tune = _with_searches(entrants, options.trials, seed)
    if jobs is None:
        jobs = 1 if config["device"].type == "cuda" else min(joblib.cpu_count(only_physical_cores=True), 8)
    pool = Pool(_Jobs.checked({"jobs": jobs}).jobs)

    corpus = read_corpus(config.settings)
    if corpus.follows_time and config.settings.format_version > 1:
        entrants = with_reader_of_order(options, entrants)
        to_tune = _with_searches(entrants, options.trials, seed)
    # Whatever is wrong with the sources is told now, if any model reads them.
    configs = (each.config(seed) for each in entrants)
    first_split = prepare(corpus, next((each for each in configs if each.uses_sources), config))
    if not len(first_split.test.users):
        raise UserError("This split has no test rows to compare on.")
    folder = output or new_folder(config.settings.checkpoint_dir, "compare")

    def split_for(entrant: Entrant) -> Prepared:
        """A model that reads tags has more items than the others, and one without the sources fewer logs."""
        with quietly():
            own = entrant.config(seed)
            is_alike = corpus.data.tags is None and own.settings.use_sources and config.settings.use_sources
            return first_split if is_alike else prepare(corpus, own)

    with claimed(folder):
        studies, tuned = _tune_all(
            pool, entrants, [(each, seed, split_for(each), options.trials, folder) for each in to_tune]
        )
        runs = _run_all(pool, entrants, options.seeds, tuned, corpus, folder)
        if not runs:
            raise UserError("Every model failed. {}: {}".format(*next(iter(pool.failed.items()))))
        index = {
            "format_version": config.settings.format_version,
            **options.model_dump(include={"seeds", "trials", "reference", "transfer", "table_metrics"}),
            "tuned": {label: tuned[label] for label in runs if label in tuned},
            "studies": {label: studies[label] for label in runs if label in studies},
            "runs": runs,
            "failed": pool.failed,
        }
        index["winner"] = winner = _winner(Comparison(folder, index), config["valid_metric_bigger"])
        serves = winner is not None and (
            not options.transfer if options.serve_winner is None else options.serve_winner
        )
        index["served"] = runs[winner][0] if winner and serves else None
        if index["served"] != earlier.get("served"):
            (folder / MODEL_FILE).unlink(missing_ok=True)
            remove_export(folder / EXPORT_FOLDER)
        write_json(folder / INDEX_FILE, index)
        if serves and not (folder / MODEL_FILE).exists():
            entrant = next(each for each in entrants if each.label == winner)
            _serve(entrant.config(seed, tuned.get(entrant.tuned_as or entrant.label)), corpus, folder, index)
        yield Comparison(folder, index, tuple(each.config(seed).model_class for each in entrants))


def _winner(comparison: Comparison, bigger_is_better: bool) -> str | None:
    """By the mean over the seeds of the validation metric. Without validation rows there is none."""
    means = {
        label: mean(run["valid"][run["chosen_by"]] for run in runs)
        for label, runs in comparison.results().items()
        if all(run["valid"] for run in runs)
    }
    return (max if bigger_is_better else min)(means, key=means.__getitem__, default=None)


def _serve(config: Config, corpus: Corpus, folder: Path, index: dict[str, Any]) -> None:
    logger.info("%s is the winner, and now learns from all rows.", index["winner"])
    with quietly():
        save_model(folder / MODEL_FILE, refitted(config, corpus, read_result(folder / index["served"])))


def _with_searches(entrants: list[Entrant], trials: int, seed: int) -> list[Entrant]:
    with quietly():
        return [each for each in entrants if trials and not each.tuned_as and Search(each.layers(seed)).space]


def _tune_all(
    pool: Pool, entrants: list[Entrant], tasks: list[tuple[Any, ...]]
) -> tuple[dict[str, str], dict[str, Any]]:
    """Each tuned entrant's study folder, and its best settings."""
    studies, tuned = {}, {}
    for label, outcome in pool.map(_tune, tasks):
        studies[label], tuned[label] = outcome
        logger.info("%s is tuned: %s", label, tuned[label])
    for each in entrants:
        if each.tuned_as in pool.failed:
            pool.failed[each.label] = f"It takes its settings from {each.tuned_as}, which failed."
    return studies, tuned


def _run_all(
    pool: Pool, entrants: list[Entrant], seeds: list[int], tuned: dict[str, Any], corpus: Corpus, root: Path
) -> dict[str, list[str]]:
    """The run folders of each entrant that finished on every seed."""
    tasks = [
        (each, seed, tuned.get(each.tuned_as or each.label), corpus, root)
        for each in entrants
        for seed in seeds
        if each.label not in pool.failed
    ]
    finished: dict[tuple[str, int], str] = {}
    for label, (seed, run, was_kept) in pool.map(_run, tasks):
        finished[label, seed], result = run, read_result(root / run)
        score = f"test {result['chosen_by']} {result['test'][result['chosen_by']]:.4f}" + " (kept)" * was_kept
        logger.info("[%d/%d] %s, seed %d: %s", len(finished), len(tasks), label, seed, score)
    labels = [each.label for each in entrants if each.label not in pool.failed]
    return {label: [finished[label, seed] for seed in seeds] for label in labels}


def _tune(entrant: Entrant, seed: int, data: Prepared, trials: int, root: Path) -> tuple[str, dict[str, Any]]:
    with quietly():
        search = Search(entrant.layers(seed))
    # A study is shared between budgets: a larger one adds to it, and a smaller one reads its first trials.
    name = _name("studies", entrant.label, [search.identity(data), code_version(search.config.model_class)])
    return name, search.run(data, trials, root / name).best.user_attrs["settings"]


def _run(
    entrant: Entrant, seed: int, tuned: dict[str, Any] | None, corpus: Corpus, root: Path
) -> tuple[int, str, bool]:
    config, started = entrant.config(seed, tuned), time.perf_counter()
    with quietly():
        data, settings = prepare(corpus, config), config.settings
        reported = [config["metrics"], config["topk"], settings.refit, settings.retrain]
        rows = [fingerprint(data, settings), digest_of(corpus.data)]
        identity = [learning_values(config), reported, rows, code_version(config.model_class)]
        name = _name("runs", f"{entrant.label}-seed{seed}", identity)
        is_finished = False
        with suppress(UserError, FileNotFoundError):
            is_finished = bool(read_result(root / name))
        if not is_finished:
            gc.collect()  # what an earlier run left would hide this one's use of memory
            carry_out(
                config, corpus, data, RunFolder(root / name, resume=True), time.perf_counter() - started
            )
        (root / name / CHECKPOINT_FILE).unlink(missing_ok=True)
    return seed, name, is_finished


def _name(kind: str, label: str, identity: Any) -> str:
    """A folder's name. It changes with whatever the folder's contents depend on, so none is ever stale."""
    digest = hashlib.sha256(json.dumps([label, identity], sort_keys=True).encode()).hexdigest()
    return f"{kind}/{re.sub(r'[^A-Za-z0-9]+', '-', label).strip('-')[:60]}-{digest[:12]}"
