"""The epoch loop: phases, early stopping on validation, and resuming."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from torch import Tensor

from recbole_hyper import processes
from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.experiment.checkpoint import Checkpoint
from recbole_hyper.experiment.evaluation import Evaluation
from recbole_hyper.experiment.progress import EpochDisplay
from recbole_hyper.experiment.room import require_room_to_train
from recbole_hyper.experiment.tracking import Epoch, OnEpoch
from recbole_hyper.integration.any_model import copy_weights, restore_weights, solves_when_built
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.datasets import as_model_sees, dataset_for
from recbole_hyper.integration.id_ranges import Arranged
from recbole_hyper.integration.loaders import CrossDomainLoader, ShuffledLoader, TrainLoader, train_loader
from recbole_hyper.integration.phases import Phases, begin_phase, is_validated
from recbole_hyper.integration.trainer import RiemannianTrainer, folderless_trainer
from recbole_hyper.log import logger
from recbole_hyper.models.base import Choices, Model, SelfFitting
from recbole_hyper.models.baselines.solved import Solved
from recbole_hyper.models.carry_over import carry_over
from recbole_hyper.models.catalogue import build_model, end_training
from recbole_hyper.models.trained import Trained
from recbole_hyper.randomness import deterministic, seeded


@dataclass
class PhaseRecord:
    epochs: int = 0
    best_epoch: int = 0  # counted from 1; the last epoch where nothing is validated
    best_score: float | None = None
    validations_since_best: int = 0


@dataclass
class Record:
    """What a training has done so far."""

    phases: list[PhaseRecord] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    # What a self-fitting model chose on validation rows.
    chosen: Choices | None = None
    steps: int = 0
    train_seconds: float = 0.0
    evaluate_seconds: float = 0.0

    @property
    def best_epoch(self) -> int:
        return len(self.history) - self.phases[-1].epochs + self.phases[-1].best_epoch

    @property
    def best_epochs(self) -> list[int]:
        """Within each phase."""
        return [phase.best_epoch for phase in self.phases]


class Training:
    """Builds a model and trains it. `after_validation` gets each epoch's number and validation score."""

    def __init__(
        self,
        config: Config,
        learned: Arranged,
        valid: HeldOut | None = None,
        after_validation: Callable[[int, float], None] | None = None,
        *,
        earlier: Trained | None = None,
        stage: str = "training",
        listeners: Sequence[OnEpoch] = (),
    ) -> None:
        self._stage, self._listeners = stage, listeners
        self.config, self.after_validation, settings = config, after_validation, config.settings
        self._dataset = dataset_for(config, learned)
        require_room_to_train(config, self._dataset.data)
        started = time.perf_counter()
        self.model = build_model(config, self._dataset)
        self._needs_no_epoch = isinstance(self.model, Solved) or solves_when_built(config.model_class)
        if isinstance(self.model, Solved):
            with deterministic(settings.reproducibility), seeded(settings.seed, 0):
                self.model.found = self.model.solve()
        self.record = Record(
            train_seconds=time.perf_counter() - started if config.capabilities.is_solved else 0.0
        )
        self.trained = Trained(config, self.model, learned)
        if earlier is not None:
            carry_over(earlier, self.trained)
        self.validation, self.choosing_rows = None, None
        if valid is not None and len(valid.users):
            sample = valid.of_at_most(settings.max_valid_users, settings.seed)
            self.validation = Evaluation(self.trained, sample)
            if settings.eval_step and isinstance(self.model, SelfFitting):
                self.choosing_rows = replace(
                    valid, inputs=as_model_sees(config, valid.inputs.with_items_of(learned))
                )
        self._best_weights: dict[str, Tensor] | None = None

    @cached_property
    def loader(self) -> TrainLoader:
        loader = train_loader(self.config, self._dataset)
        if isinstance(loader, ShuffledLoader):
            loader.get_model(self.model)
        return loader

    @cached_property
    def trainer(self) -> RiemannianTrainer:
        return folderless_trainer(self.config, self.model)

    def fit(self, phases: Phases, checkpoint: Checkpoint | None = None) -> Record:
        """Train from the checkpoint's state, if it has one, and end on the last phase's best weights."""
        if self._needs_no_epoch:
            return self._record_solution()
        if checkpoint and (state := processes.by_leader(checkpoint.read, "state")):
            self._resume(state)
            logger.info("Resuming after epoch %d.", len(self.record.history))
        settings = self.config.settings
        if isinstance(self.model, SelfFitting):
            self._choose_for_training(self.model)
        with (
            deterministic(settings.reproducibility),
            EpochDisplay(settings.model, settings.show_progress and processes.is_leader()) as display,
        ):
            n_finished = max(len(self.record.phases) - 1, 0)
            for name, _ in phases[:n_finished]:  # a model may count its phases
                begin_phase(self.model, name)
            for number in range(n_finished, len(phases)):
                if number == len(self.record.phases):
                    self.record.phases.append(PhaseRecord())
                self._run_phase(*phases[number], checkpoint, display)
        end_training(self.model)
        if isinstance(self.model, SelfFitting) and self.choosing_rows is not None:
            self._choose_for_lists(self.model, self.choosing_rows)
        return self.record

    def final_score(self) -> float | None:
        """On validation rows, of the model as `fit` left it."""
        return self.record.phases[-1].best_score if self.choosing_rows is None else self._validation_score()

    def _choose_for_training(self, model: SelfFitting) -> None:
        if self.record.chosen is None:
            self.record.chosen = self._timed(model.choose_for_training, self.choosing_rows)
        model.chosen = self.record.chosen

    def _choose_for_lists(self, model: SelfFitting, valid: HeldOut) -> None:
        """No checkpoint holds these choices, since they would be wrong for a training that goes on."""
        model.chosen = self.record.chosen = (self.record.chosen or {}) | self._timed(
            model.choose_for_lists, valid
        )

    def _timed(self, choose: Callable[[Any], Choices], valid: HeldOut | None) -> Choices:
        started = time.perf_counter()
        with deterministic(self.config.settings.reproducibility):
            choices = processes.by_leader(choose, valid)
        self.record.train_seconds += time.perf_counter() - started
        return choices

    def _record_solution(self) -> Record:
        """Results count it as one epoch."""
        self.record.phases = [phase := PhaseRecord(epochs=1, best_epoch=1)]
        self.record.history = [entry := {"epoch": 1, "loss": 0.0, "seconds": self.record.train_seconds}]
        if self.validation and self.config.settings.eval_step:
            entry["valid"] = self._validate(phase)
        self._tell_listeners(entry)
        return self.record

    def _tell_listeners(self, entry: dict[str, Any]) -> None:
        for listener in self._listeners:
            listener(
                Epoch(
                    stage=self._stage,
                    epoch=entry["epoch"],
                    loss=entry["loss"],
                    seconds=entry["seconds"],
                    metric=self.config.settings.chosen_by,
                    valid=entry.get("valid"),
                    curvature=dict(entry.get("curvature", {})),
                )
            )

    def _run_phase(self, name: str, limit: int, checkpoint: Checkpoint | None, display: EpochDisplay) -> None:
        settings, phase = self.config.settings, self.record.phases[-1]
        if isinstance(self.loader, CrossDomainLoader):
            self.loader.set_mode(name)
        begin_phase(self.model, name)
        interval = min(settings.eval_step, limit) if self.validation and is_validated(self.model, name) else 0
        if interval and phase.best_epoch % interval:
            # A run too short for `eval_step` validated its last epoch, which the longer one would not have.
            phase.best_score, self._best_weights = None, None

        def goes_on() -> bool:
            return phase.epochs < limit and phase.validations_since_best < settings.stopping_step

        while goes_on():
            display.start_epoch(phase.epochs, limit, len(self.loader))
            entry = self._train_epoch(display)
            phase.epochs += 1
            if interval and phase.epochs % interval == 0:
                entry["valid"] = self._validate(phase)
            elif not interval:
                phase.best_epoch = phase.epochs
            display.end_epoch(entry, settings.chosen_by, phase.best_score)
            if checkpoint and processes.rank() == 0 and (checkpoint.is_due() or not goes_on()):
                checkpoint.save(self._state())
            self._tell_listeners(entry)
        if self._best_weights is not None:
            restore_weights(self.model, self._best_weights)
            self._best_weights = None

    def _train_epoch(self, display: EpochDisplay) -> dict[str, Any]:
        record = self.record

        def count_step() -> None:
            record.steps += 1
            display.step()

        self.trainer.after_step = count_step
        epoch, started = len(record.history), time.perf_counter()
        # A seed for each epoch makes a resumed run equal the unbroken one, with no random state to save.
        with seeded(self.config.settings.seed, epoch + (processes.rank() << 32)):
            loss = self.trainer.run_epoch(self.loader, epoch)
        record.train_seconds += time.perf_counter() - started
        entry: dict[str, Any] = {"epoch": epoch + 1, "loss": loss, "seconds": record.train_seconds}
        if isinstance(self.model, Model) and (curvatures := self.model.curvatures()):
            entry["curvature"] = curvatures
        record.history.append(entry)
        return entry

    def _validation_score(self) -> float:
        assert self.validation is not None
        metric, started = self.config.settings.chosen_by, time.perf_counter()
        score = self.validation.measure([metric.partition("@")[0]])[0][metric]
        self.record.evaluate_seconds += time.perf_counter() - started
        return score

    def _validate(self, phase: PhaseRecord) -> float:
        score = self._validation_score()
        sign = 1 if self.config["valid_metric_bigger"] else -1
        if phase.best_score is None or sign * score > sign * phase.best_score:
            phase.best_score, phase.best_epoch, phase.validations_since_best = score, phase.epochs, 0
            self._best_weights = None  # freed first, or large weights would be held twice
            self._best_weights = copy_weights(self.model)
        else:
            phase.validations_since_best += 1
        if self.after_validation:
            self.after_validation(len(self.record.history), score)
        return score

    def _state(self) -> dict[str, Any]:
        return {
            "record": asdict(self.record),
            "weights": copy_weights(self.model),
            "best_weights": self._best_weights,
            "optimizers": {name: each.state_dict() for name, each in self.trainer.optimizers.items()},
            # RecBole's autoencoders count their annealing steps in a plain attribute.
            "counters": {name: value for name, value in vars(self.model).items() if type(value) is int},
        }

    def _resume(self, state: dict[str, Any]) -> None:
        phases = [PhaseRecord(**each) for each in state["record"]["phases"]]
        self.record = Record(**state["record"] | {"phases": phases})
        for weights in (state["weights"], state["best_weights"] or {}):
            weights.pop("links.slot_of", None)  # of format 1
        restore_weights(self.model, state["weights"])
        self._best_weights = state["best_weights"]
        for name, optimizer in self.trainer.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        vars(self.model).update(state["counters"])
