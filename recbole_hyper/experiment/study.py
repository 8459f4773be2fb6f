"""An Optuna study that several processes can share, and that survives any of them dying."""

import socket
from typing import Any

import optuna
import pandas as pd
import psutil
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from recbole_hyper.errors import UserError
from recbole_hyper.settings.search import Range, SearchSpace

FORMAT_VERSION = 1

_RANDOM_TRIALS = 5
_EPOCHS_BEFORE_PRUNING = 12


class Study:
    """`identity` says what is being tuned. A stored study with another one is never added to."""

    def __init__(
        self, storage: str, name: str, identity: dict[str, Any], *, budget: int, maximise: bool, seed: int
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._budget, self._seed, self._sign = budget, seed, 1 if maximise else -1
        try:
            self._study = optuna.create_study(
                storage=_open(storage),
                study_name=name,
                direction="maximize" if maximise else "minimize",
                pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=_EPOCHS_BEFORE_PRUNING),
                load_if_exists=True,
            )
        except (SQLAlchemyError, ImportError) as error:
            raise UserError(f"Cannot open the study's storage: {str(error).splitlines()[0]}") from None
        stored = self._study.user_attrs.get("identity")
        if stored is None:
            self._study.set_user_attr("identity", identity)
            self._study.set_user_attr("format_version", FORMAT_VERSION)
        elif key := next((key for key in stored if stored[key] != identity.get(key)), None):
            raise UserError(
                f"The study {name!r} was begun with another {key}, "
                "so its trials would not compare with new ones. Choose another output or study_name."
            )

    @property
    def trials(self) -> list[FrozenTrial]:
        """The first trials, up to the budget, among those that ended or that a living process runs."""
        return [trial for trial in self._study.get_trials(deepcopy=False) if _counts(trial)][: self._budget]

    @property
    def best(self) -> FrozenTrial:
        if complete := [trial for trial in self.trials if trial.state == TrialState.COMPLETE]:
            return max(complete, key=lambda trial: self._sign * trial.values[0])
        errors = [trial.user_attrs["error"] for trial in self.trials if "error" in trial.user_attrs]
        raise UserError(f"No trial has succeeded. {errors[0] if errors else 'Others are still running.'}")

    def ask(self, space: SearchSpace, defaults: dict[str, Any]) -> tuple[optuna.Trial, dict[str, Any]] | None:
        """The next trial and its settings, or None if the budget is spent. The first tries the defaults."""
        if len(self.trials) >= self._budget:
            return None
        trial = self._study.ask()
        trial.set_user_attr(
            "owner", [socket.gethostname(), psutil.Process().pid, psutil.Process().create_time()]
        )
        place = sum(each.number < trial.number for each in self.trials)
        if place >= self._budget:  # another process took the last place at the same moment
            self.abandon(trial)
            return None
        # Seeded by the place, so that a resumed study goes on as the unbroken one would.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(self._seed * 1000 + place) % 2**32
        )
        left_open = {}
        if not place:
            # No range holds `auto`, so Optuna is not told of such a default.
            left_open = {key: "auto" for key in space if defaults[key] == "auto"}
            positions = {
                key: choices.index(defaults[key]) if isinstance(choices, list) else defaults[key]
                for key, choices in space.items()
            }
            self._study.sampler = _FixedSampler(positions)
        values = {key: left_open.get(key) or _suggest(trial, key, choices) for key, choices in space.items()}
        trial.set_user_attr("settings", values)
        return trial, values

    def tell(self, trial: optuna.Trial, outcome: float | Exception) -> None:
        if isinstance(outcome, optuna.TrialPruned):
            self._study.tell(trial, state=TrialState.PRUNED)
        elif isinstance(outcome, Exception):
            trial.set_user_attr("error", str(outcome) or type(outcome).__name__)
            self._study.tell(trial, state=TrialState.FAIL)
        else:
            self._study.tell(trial, outcome)

    def abandon(self, trial: optuna.Trial) -> None:
        """Give the trial's place in the budget back."""
        trial.set_user_attr("abandoned", True)
        self._study.tell(trial, state=TrialState.FAIL)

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


class _FixedSampler(optuna.samplers.RandomSampler):
    """Optuna's own way to fix a trial is a queue, which two processes starting together would both fill."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__()
        self._values = values

    def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> Any:
        return self._values[param_name]


def _open(storage: str) -> str | optuna.storages.BaseStorage:
    """A database URL, or the path of a journal file, which also works on a shared drive."""
    if "://" in storage:
        return storage
    return JournalStorage(JournalFileBackend(storage, JournalFileOpenLock(storage)))


def _counts(trial: FrozenTrial) -> bool:
    if trial.state.is_finished():
        return not trial.user_attrs.get("abandoned")
    host, pid, started = trial.user_attrs.get("owner", (None, 0, 0))
    if host != socket.gethostname():
        return True
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _suggest(trial: optuna.Trial, key: str, choices: Range | list[Any]) -> Any:
    if isinstance(choices, list):  # by position, since Optuna stores only plain values
        return choices[trial.suggest_categorical(key, range(len(choices)))]
    if isinstance(choices.low, int) and isinstance(choices.high, int):
        return trial.suggest_int(key, choices.low, choices.high, log=choices.log)
    return float(f"{trial.suggest_float(key, choices.low, choices.high, log=choices.log):.3g}")
