"""The `tune` command: a Bayesian search on validation data."""

import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import optuna
from pydantic import PositiveInt

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.experiment.configure import ConfigFiles, as_values, layers_of, learning_values, resolve
from recbole_hyper.experiment.fingerprints import fingerprint
from recbole_hyper.experiment.flags import require_order_if_asked
from recbole_hyper.experiment.folder import new_folder, write_yaml
from recbole_hyper.experiment.prepared import Prepared, prepare
from recbole_hyper.experiment.study import Study, optuna_silenced, stored_formats
from recbole_hyper.experiment.training import Training
from recbole_hyper.files import claimed, write_csv
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.phases import planned_phases
from recbole_hyper.log import logger, quietly
from recbole_hyper.models import catalogue
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.settings import version_1
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.layering import DATA_KEYS, combine
from recbole_hyper.settings.run import FORMAT_VERSION, RunSettings
from recbole_hyper.settings.search import Range, overridden

BEST_FILE, TRIALS_FILE, STUDY_FILE = "best.yaml", "trials.csv", "study.journal"

_COMMAND_KEYS = ("trials", "search_space")


class _Options(Strict):
    trials: PositiveInt = 20


class Search:
    """A model's settings and the space to search. A setting that the user fixed is not searched."""

    def __init__(self, layers: Sequence[Mapping[str, Any]]) -> None:
        self.layers, self.config = list(layers), resolve(layers, _COMMAND_KEYS)
        given = combine(layers)
        shipped = catalogue.search_space(self.config.model_class)
        if fixed := [key for key in shipped if key in given and key not in (given.get("search_space") or {})]:
            logger.info("%s keeps the given %s out of its search.", self.config["model"], ", ".join(fixed))
        open_to_search = {key: choices for key, choices in shipped.items() if key not in fixed}
        self.space = overridden(open_to_search, given.get("search_space"))
        for key, choices in self.space.items():
            name = key.partition(".")[0]
            if name in (*DATA_KEYS, *DomainSettings.model_fields, "protocol", "cutoff", "model", "seed"):
                raise UserError(f"{key} changes the data or the split, so trials with it would not compare.")
            if name not in (known := as_values(self.config)) and not catalogue.is_foreign(
                self.config.model_class
            ):
                raise UserError(
                    f"{self.config['model']} has no setting {key} to search.{did_you_mean(name, known)}"
                )
            for value in (choices.low, choices.high) if isinstance(choices, Range) else choices:
                self.with_values({key: value})
        if self.config.settings.start_from:
            raise UserError("start_from belongs to run and fit. Every trial begins from nothing.")
        if not self.config.settings.eval_step:
            raise UserError("Tuning chooses on validation, so eval_step cannot be 0.")

    def with_values(self, values: Mapping[str, Any]) -> Config:
        with quietly():
            return resolve([*self.layers, values], _COMMAND_KEYS)

    def run(
        self,
        data: Prepared,
        trials: int,
        folder: Path,
        storage: str | None = None,
        name: str | None = None,
    ) -> Study:
        """Add trials until the study has this many, and write its files."""
        if not len(data.valid.users):
            raise UserError("Tuning chooses on validation, and this split has no validation rows.")
        config, model = self.config, self.config["model"]
        # Processes that share a storage may share their output too.
        with claimed(folder) if storage is None else nullcontext(), optuna_silenced():
            study = Study(
                storage or str(folder / STUDY_FILE),
                name or model,
                self.identity(data),
                budget=trials,
                maximise=config["valid_metric_bigger"],
                is_private=storage is None,
                format_version=config.settings.format_version,
            )
            score = functools.partial(self._score, data=data)
            while trial := study.add_trial(score, self.space, self._defaults(), config["seed"]):
                said = (
                    f"{config.settings.chosen_by} {trial.value:.4f}"
                    if trial.state.name == "COMPLETE"
                    else "pruned"
                )
                settings, said = trial.user_attrs["settings"], trial.user_attrs.get("error", said)
                logger.info("%s trial %d of %d, %s: %s", model, len(study.trials), trials, settings, said)
            if len(study.trials) < trials:
                logger.info("%s has tried all %d points of its search space.", model, len(study.trials))
            folder.mkdir(parents=True, exist_ok=True)
            write_csv(folder / TRIALS_FILE, study.table())
            write_yaml(folder / BEST_FILE, as_values(self.with_values(study.best.user_attrs["settings"])))
        return study

    def identity(self, data: Prepared) -> dict[str, Any]:
        """All that a trial's score depends on, apart from its own settings."""
        space = {
            key: each.model_dump() if isinstance(each, Range) else each for key, each in self.space.items()
        }
        identity = {
            "data set or split": fingerprint(data, self.config.settings, with_test=False),
            "search_space": space,
        }
        return json.loads(json.dumps(identity | learning_values(self.config)))

    def _defaults(self) -> dict[str, Any]:
        """The first trial: the model's defaults, each moved into its range if it lies outside."""
        defaults = {}
        for key, choices in self.space.items():
            value: Any = as_values(self.config)
            for part in key.split("."):
                value = (value or {}).get(part)
            if isinstance(choices, Range) and value != "auto":
                value = (
                    min(max(value, choices.low), choices.high)
                    if isinstance(value, int | float)
                    else choices.low
                )
            defaults[key] = value if isinstance(choices, Range) or value in choices else choices[0]
        return defaults

    def _score(self, trial: optuna.Trial, values: dict[str, Any], data: Prepared) -> float:
        config = self.with_values(values | {"show_progress": False})
        phases = planned_phases(config)

        def prune_if_behind(epoch: int, score: float) -> None:
            trial.report(score, epoch)
            if epoch < sum(count for _, count in phases) and trial.should_prune():
                raise optuna.TrialPruned

        with quietly():
            training = Training(config, data.training, data.valid, prune_if_behind)
            training.fit(phases)
            score = training.final_score()
        if score is None:
            raise UserError("The last phase of train_epochs is SOURCE, which is never validated.")
        return score


def tune(
    model: str | type | None = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    storage: str | None = None,
    study_name: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Search until the study has `trials` trials. Given the same `output` or `storage`, it resumes.

    Returns the best trial's validation `value` and its `settings`, and the folder as `output`.
    """
    layers = layers_of(model, config_files, settings)
    options = _Options.checked({key: value for key, value in combine(layers).items() if key == "trials"})
    folder = None if output is None else Path(output).expanduser()
    search = Search([_stored_format(layers, folder, storage, study_name), *layers])
    config = search.config
    if not search.space:
        raise UserError(f"{config['model']} has nothing to tune. Give a search_space block.")
    if folder and storage is None and (folder / BEST_FILE).exists() and not (folder / STUDY_FILE).exists():
        raise UserError(
            f"{folder} already holds {BEST_FILE}, but no study to continue. Choose another output."
        )
    corpus = read_corpus(config.settings, to_test=False)
    require_order_if_asked(config, corpus)
    data = prepare(corpus, config, to_test=False)
    folder = folder or new_folder(config.settings.checkpoint_dir, f"tune-{config['model']}")
    study = search.run(data, options.trials, folder, storage, study_name)
    return {
        "model": config.settings.model,
        "metric": config.settings.chosen_by,
        "value": study.best.value,
        "settings": study.best.user_attrs["settings"],
        "trials": len(study.trials),
        "output": str(folder),
    }


def _stored_format(
    layers: Sequence[Mapping[str, Any]], folder: Path | None, storage: str | None, name: str | None
) -> dict[str, int]:
    """The setting by which a stored study goes on under the rules that it began with."""
    if storage is None and not (folder and (folder / STUDY_FILE).exists()):
        return {}
    formats = stored_formats(storage or f"{folder}/{STUDY_FILE}")
    for defaults in ({"model": RunSettings.model_fields["model"].default}, version_1.DEFAULTS):
        model = catalogue.find_model(combine([defaults, *layers])["model"])
        version = formats.get(name or model.__name__, FORMAT_VERSION)
        if version < FORMAT_VERSION and (version == 1) == (defaults is version_1.DEFAULTS):
            return {"format_version": version}
    return {}
