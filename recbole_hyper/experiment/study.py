"""An Optuna study that several processes can share, and that survives any of them dying."""

import contextlib
import logging
import socket
import time
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

import optuna
import pandas as pd
import psutil
from optuna.trial import FrozenTrial, TrialState

from recbole_hyper.errors import UserError, describe
from recbole_hyper.experiment.journal import open_storage
from recbole_hyper.experiment.proposals import Point, distributions, first_point, next_point, settings_at
from recbole_hyper.settings.run import FORMAT_VERSION
from recbole_hyper.settings.search import SearchSpace

Objective = Callable[[optuna.Trial, dict[str, Any]], float]

_EPOCHS_BEFORE_PRUNING = 12
_TIME_TO_NAME_AN_OWNER = timedelta(seconds=2)


class _NotNeededError(Exception):
    """Ends a trial that gives its place in the budget back."""


@contextlib.contextmanager
def optuna_silenced() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(level)


@optuna_silenced()
def stored_formats(location: str) -> dict[str, int]:
    """The format of each study in this storage, by name."""
    storage = open_storage(location)
    studies = (
        optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)
    )
    return {study.study_name: study.user_attrs.get("format_version", FORMAT_VERSION) for study in studies}


class Study:
    """`identity` says what is being tuned. A stored study with another one is never added to.

    If it `is_private`, no other process is at work on it, so a trial that has not ended never will.
    """

    def __init__(
        self,
        location: str,
        name: str,
        identity: dict[str, Any],
        *,
        budget: int,
        maximise: bool,
        is_private: bool,
        format_version: int,
    ) -> None:
        self._budget, self._best_of = budget, max if maximise else min
        self._study = optuna.create_study(
            storage=open_storage(location),
            study_name=name,
            direction="maximize" if maximise else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=_EPOCHS_BEFORE_PRUNING),
            load_if_exists=True,
        )
        if self._study.user_attrs.get("format_version", 0) > FORMAT_VERSION:
            raise UserError(f"The study {name!r} is from a newer recbole-hyper. Upgrade to continue it.")
        stored = self._study.user_attrs.get("identity")
        if stored is None:
            self._study.set_user_attr("format_version", format_version)
            self._study.set_user_attr("identity", identity)
        elif key := next((key for key in stored if stored[key] != identity.get(key)), None):
            raise UserError(
                f"The study {name!r} was begun with another {key}, "
                "so its trials would not compare with new ones. Choose another output or study_name."
            )
        for trial in (
            self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]) if is_private else []
        ):
            self._study.tell(trial.number, state=TrialState.FAIL)

    @property
    def trials(self) -> list[FrozenTrial]:
        """The first trials, up to the budget, among those that ended or that a living process runs."""
        return [trial for trial in self._study.get_trials(deepcopy=False) if _counts(trial)][: self._budget]

    @property
    def best(self) -> FrozenTrial:
        if complete := [trial for trial in self.trials if trial.state == TrialState.COMPLETE]:
            return self._best_of(complete, key=lambda trial: trial.values[0])
        errors = [trial.user_attrs["error"] for trial in self.trials if "error" in trial.user_attrs]
        raise UserError(f"No trial has succeeded. {errors[0] if errors else 'Others are still running.'}")

    def add_trial(
        self, objective: Objective, space: SearchSpace, defaults: dict[str, Any], seed: int
    ) -> FrozenTrial | None:
        """Run the next trial, of which the first tries the defaults.

        None if the budget or the space is spent.
        """
        if len(self.trials) >= self._budget:
            return None
        numbers = []

        def attempt(trial: optuna.Trial) -> float:
            settings = self._claim(trial, space, defaults, seed)
            numbers.append(trial.number)
            try:
                return objective(trial, settings)
            except (optuna.TrialPruned, OSError):  # a full disk says nothing about the settings
                raise
            except Exception as error:  # whatever a model raises ends only its own trial
                trial.set_user_attr("error", describe(error))
                raise _NotNeededError from error

        # Not `ask` and `tell`, since only `optimize` keeps a database's heartbeat.
        self._study.optimize(attempt, n_trials=1, catch=_NotNeededError)
        return self._study.get_trials(deepcopy=False)[numbers[0]] if numbers else None

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "trial": place,
                "state": trial.state.name.lower(),
                "value": trial.value,
                "seconds": trial.duration and trial.duration.total_seconds(),
                "error": trial.user_attrs.get("error"),
                **trial.user_attrs.get("settings", {}),
            }
            for place, trial in enumerate(self.trials)
        )

    def _claim(
        self, trial: optuna.Trial, space: SearchSpace, defaults: dict[str, Any], seed: int
    ) -> dict[str, Any]:
        trial.set_user_attr(
            "owner", [socket.gethostname(), psutil.Process().pid, psutil.Process().create_time()]
        )
        while any(
            each.number < trial.number and _is_starting(each)
            for each in self._study.get_trials(deepcopy=False)
        ):
            time.sleep(0.02)
        earlier = [each for each in self.trials if each.number < trial.number]
        if len(earlier) >= self._budget:  # another process took the last place at the same moment
            raise _NotNeededError
        point: Point | None = first_point(space, defaults)
        if earlier:
            point = next_point(space, earlier, self._study.direction, (seed * 1000 + len(earlier)) % 2**32)
        if point is None:
            raise _NotNeededError
        # Optuna's own way to fix a trial is a queue, from which another process might take it.
        self._study.sampler = _FixedSampler(point)
        for key, distribution in distributions(space).items():
            if key in point:
                _record(trial, key, distribution)
        trial.set_user_attr("settings", settings_at(point, space))
        return settings_at(point, space)


class _FixedSampler(optuna.samplers.RandomSampler):
    def __init__(self, point: Point) -> None:
        super().__init__()
        self._point = point

    def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> Any:
        return self._point[param_name]


def _record(trial: optuna.Trial, key: str, distribution: optuna.distributions.BaseDistribution) -> None:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        trial.suggest_categorical(key, distribution.choices)
    elif isinstance(distribution, optuna.distributions.IntDistribution):
        trial.suggest_int(key, distribution.low, distribution.high, log=distribution.log)
    elif isinstance(distribution, optuna.distributions.FloatDistribution):
        trial.suggest_float(key, distribution.low, distribution.high, log=distribution.log)


def _is_starting(trial: FrozenTrial) -> bool:
    """Whether its process may be about to say what it tries."""
    age = abs(datetime.now() - (trial.datetime_start or datetime.min))
    return (
        trial.state == TrialState.RUNNING
        and "settings" not in trial.user_attrs
        and age < _TIME_TO_NAME_AN_OWNER
    )


def _counts(trial: FrozenTrial) -> bool:
    """A trial that was interrupted, or whose process died, has failed without an error of its own."""
    if trial.state.is_finished():
        return trial.state != TrialState.FAIL or "error" in trial.user_attrs
    if "owner" not in trial.user_attrs:
        return False
    host, pid, started = trial.user_attrs["owner"]
    if host != socket.gethostname():
        return True
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
