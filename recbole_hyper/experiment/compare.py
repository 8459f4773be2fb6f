"""Tune and run every entrant on the same splits, and keep what is finished."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from pydantic import PositiveInt

from recbole_hyper import processes
from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.prepared import PreparedData, prepare
from recbole_hyper.errors import UserError
from recbole_hyper.experiment.configure import learning_values
from recbole_hyper.experiment.entrants import Entrant, plan
from recbole_hyper.experiment.folder import CHECKPOINT_FILE, PER_USER_FILE, RESULT_FILE, RunFolder, new_folder
from recbole_hyper.experiment.pipeline import read_corpus, split_corpus
from recbole_hyper.experiment.run import run_on
from recbole_hyper.experiment.tune import TRIALS_FILE, Search
from recbole_hyper.files import write_text
from recbole_hyper.log import logger, quietly
from recbole_hyper.models.catalogue import code_version
from recbole_hyper.settings.base import Strict

INDEX_FILE = "comparison.json"
FORMAT_VERSION = 1


class _Jobs(Strict):
    jobs: PositiveInt


@dataclass(frozen=True)
class Comparison:
    """A comparison's folder. Its index names the runs and studies that belong to its latest settings."""

    folder: Path
    index: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Comparison":
        return cls(folder, json.loads((folder / INDEX_FILE).read_text(encoding="utf-8")))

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


class _Pool:
    """Runs tasks side by side. Each task's first argument is its entrant."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self.failed: dict[str, str] = {}

    def map(self, work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[str, Any]]:
        """Each task's label and outcome, as they finish. A task that fails is entered in `failed`."""
        parallel = joblib.Parallel(self._jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        for label, outcome, problem in parallel(joblib.delayed(_guarded)(work, *task) for task in tasks):
            if problem is None:
                yield label, outcome
            elif label not in self.failed:
                self.failed[label] = problem
                logger.warning("%s failed, and is left out: %s", label, problem)


def read_result(folder: Path) -> dict[str, Any]:
    return json.loads((folder / RESULT_FILE).read_text(encoding="utf-8"))


def run_comparison(layers: Sequence[Mapping[str, Any]], output: Path | None, jobs: int | None) -> Comparison:
    if processes.launched():
        raise UserError("compare starts its own processes. Run it without torchrun, and set --jobs.")
    options, entrants = plan(layers)
    seed, config = options.seeds[0], entrants[0].config(options.seeds[0])
    with quietly():
        to_tune = [each for each in entrants if options.trials and not each.tuned_as]
        to_tune = [each for each in to_tune if Search(each.layers(seed)).space]
    if jobs is None:
        jobs = 1 if config["device"].type == "cuda" else min(joblib.cpu_count(only_physical_cores=True), 8)
    pool = _Pool(_Jobs.checked({"jobs": jobs}).jobs)
    if output and not (output / INDEX_FILE).exists():
        RunFolder(output).require_unused("Choose another output.", also=("results.csv", "report.html"))

    corpus = read_corpus(config)
    first_split = split_corpus(config, corpus)
    if not len(first_split.test.users):
        raise UserError("This split has no test rows to compare on.")
    folder = output or new_folder(config.settings.checkpoint_dir, "compare")

    studies, tuned = {}, {}
    for label, outcome in pool.map(
        _tune, [(each, seed, first_split, options.trials, folder) for each in to_tune]
    ):
        studies[label], tuned[label] = outcome
        logger.info("%s is tuned: %s", label, tuned[label])
    for each in entrants:
        if each.tuned_as in pool.failed:
            pool.failed[each.label] = f"It takes its settings from {each.tuned_as}, which failed."
    runs = _run_all(pool, entrants, options.seeds, tuned, corpus, folder)
    if not runs:
        raise UserError("Every model failed. {}: {}".format(*next(iter(pool.failed.items()))))

    index = {
        "format_version": FORMAT_VERSION,
        **options.model_dump(include={"seeds", "trials", "reference"}),
        "tuned": {label: tuned[label] for label in runs if label in tuned},
        "studies": {label: studies[label] for label in runs if label in studies},
        "runs": runs,
        "failed": pool.failed,
    }
    write_text(folder / INDEX_FILE, json.dumps(index, indent=2) + "\n")
    return Comparison(folder, index)


def _run_all(
    pool: _Pool, entrants: list[Entrant], seeds: list[int], tuned: dict[str, Any], corpus: Corpus, root: Path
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


def _guarded(work: Callable[..., Any], entrant: Entrant, *arguments: Any) -> tuple[str, Any, str | None]:
    try:
        return entrant.label, work(entrant, *arguments), None
    except Exception as error:  # one model's failure must not cost the others their results
        return entrant.label, None, str(error) if isinstance(error, UserError) else repr(error)


def _tune(
    entrant: Entrant, seed: int, data: PreparedData, trials: int, root: Path
) -> tuple[str, dict[str, Any]]:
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
        data = prepare(corpus, config.settings.eval_args, seed)
        reported = [config["metrics"], config["topk"], config.settings.refit, config.settings.retrain]
        identity = [learning_values(config), reported, data.fingerprint(), code_version(config.model_class)]
        name = _name("runs", f"{entrant.label}-seed{seed}", identity)
        is_finished = (root / name / RESULT_FILE).exists()
        if not is_finished:
            run_on(
                config,
                corpus,
                data,
                RunFolder(root / name),
                resume=True,
                load_seconds=time.perf_counter() - started,
            )
            (root / name / CHECKPOINT_FILE).unlink()
    return seed, name, is_finished


def _name(kind: str, label: str, identity: Any) -> str:
    """A folder's name. It changes with whatever the folder's contents depend on, so none is ever stale."""
    digest = hashlib.sha256(json.dumps([label, identity], sort_keys=True).encode()).hexdigest()
    return f"{kind}/{re.sub(r'[^A-Za-z0-9]+', '-', label).strip('-')[:60]}-{digest[:12]}"
