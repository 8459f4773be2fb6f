"""The `run` command: train, choose the best epoch on validation, test, and save."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.parts import TEST, VALID
from recbole_hyper.errors import UserError
from recbole_hyper.experiment.configure import ConfigFiles, layers_of, resolve
from recbole_hyper.experiment.earlier import earlier_model, inherited_settings, with_learned_rows
from recbole_hyper.experiment.fingerprints import digest_of, fingerprint
from recbole_hyper.experiment.flags import require_order_if_asked
from recbole_hyper.experiment.folder import RunFolder
from recbole_hyper.experiment.notes import notes_on
from recbole_hyper.experiment.prepared import Prepared, all_rows, prepare, prepare_split
from recbole_hyper.experiment.summary import summarise
from recbole_hyper.experiment.tracking import OnEpoch, listeners_of
from recbole_hyper.experiment.training import Training
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.id_ranges import Arranged
from recbole_hyper.integration.phases import planned_phases
from recbole_hyper.log import logger, quietly
from recbole_hyper.memory import PeakMemory
from recbole_hyper.models.base import Choices, SelfFitting
from recbole_hyper.models.trained import Trained
from recbole_hyper.processes import by_leader, together
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.serving.saved import SavedModel, TestedLists

Result = dict[str, Any]


@together()
def run(
    model: str | type | None = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_epoch: OnEpoch | None = None,
    **settings: object,
) -> Result:
    """Train and test one model. Returns the contents of result.json, and the folder as `output`."""
    config, folder, earlier = configure_run(
        layers_of(model, config_files, settings), output, resume, overwrite
    )
    started = time.perf_counter()
    corpus = with_learned_rows(read_corpus(config.settings), earlier)
    prepared = prepare(corpus, config)
    seconds = time.perf_counter() - started
    return carry_out(config, corpus, prepared, folder or RunFolder(None), seconds, "run", earlier, on_epoch)[
        0
    ]


def configure_run(
    layers: Sequence[Mapping[str, Any]],
    output: str | Path | None,
    resume: bool,
    overwrite: bool,
    defaults: Mapping[str, Any] | None = None,
) -> tuple[Config, RunFolder | None, Trained | None]:
    """The config, the folder, and the model of `start_from`.

    That model's settings, and a resumed run's, lie between the command's `defaults` and the user's `layers`.
    """
    if resume and (output is None or overwrite):
        raise UserError("resume needs the run's folder as output, and cannot be combined with overwrite.")
    if output is None and overwrite:
        raise UserError("overwrite needs the folder to replace as output.")
    folder = (
        None if output is None else RunFolder(Path(output).expanduser(), resume=resume, overwrite=overwrite)
    )
    layers = [by_leader(folder.settings_to_resume) if folder and resume else {}, *layers]
    earlier = earlier_model(layers)
    config = resolve([defaults or {}, inherited_settings(earlier) if earlier else {}, *layers])
    if folder:
        by_leader(folder.require_usable)
    return config, folder, earlier


def carry_out(
    config: Config,
    corpus: Corpus,
    prepared: Prepared,
    folder: RunFolder | None,
    load_seconds: float,
    command: str = "run",
    earlier: Trained | None = None,
    on_epoch: OnEpoch | None = None,
) -> tuple[Result, SavedModel]:
    """Train, test and, with a `folder`, save."""
    settings = config.settings
    require_order_if_asked(config, corpus)
    corpus = _as_used(corpus, config)
    notes = notes_on(config, corpus)
    for note in notes:
        logger.warning("%s", note)
    with PeakMemory() as memory, ExitStack() as stack:
        listeners = listeners_of(config, on_epoch, stack)

        def training_on(data: Arranged, stage: str, valid: HeldOut | None = None) -> Training:
            return Training(config, data, valid, earlier=earlier, stage=stage, listeners=listeners)

        training = tested = training_on(prepared.training, "training", prepared.valid)
        checkpoint = folder.begin(config, fingerprint(prepared, settings), stack) if folder else None
        try:
            record = training.fit(planned_phases(config), checkpoint)
            if isinstance(training.model, SelfFitting):
                training.model.tell_choices()
            at_test = prepared
            if settings.retrain:
                with quietly():
                    at_test = prepare_split(corpus, prepared.split, config, VALID)
                tested = _train_again(
                    training_on(at_test.training, "retrain"), record.best_epochs, record.chosen, folder
                )
            result, per_user, ranking = summarise(training, tested.trained, prepared, at_test, load_seconds)
            result |= {"memory_mb": memory.megabytes, "notes": notes}
            if settings.retrain:
                result["seconds"]["retrain"] = tested.record.train_seconds
            final, served = tested, corpus.data
            if settings.refit:
                del training, tested  # or their weights would be held beside the new ones
                final = training_on(all_rows(corpus, config), "refit")
                _train_again(final, record.best_epochs, record.chosen, folder)
                result["refit"] = {
                    "epochs": len(final.record.history),
                    "interactions": len(final.trained.learned.target.pairs),
                }
            else:  # the rows of a separate test file stay unknown
                served = served.with_logs(
                    [served.target[corpus.is_main | (corpus.given_parts != TEST)], *served.logs[1:]]
                )
            served = served.renumbered(final.trained.learned)
            lists = TestedLists.of(ranking, at_test.test.inputs, served) if ranking else None
            saved = SavedModel(final.trained, served, corpus.readings, result["test"], lists)
            if folder:
                by_leader(folder.finish, config, saved, result, per_user)
                result = result | {"output": str(folder.path)}
        except KeyboardInterrupt:
            if folder:
                logger.warning(
                    "Interrupted. Continue with: recbole-hyper %s --resume --output=%s", command, folder.path
                )
            raise
    return result, saved


def refitted(config: Config, corpus: Corpus, result: Result) -> SavedModel:
    """The model of a finished run, trained again on all rows."""
    corpus = _as_used(corpus, config)
    training = Training(config, all_rows(corpus, config))
    trained = _train_again(training, result["best_epochs"], result["chosen"], None).trained
    return SavedModel(trained, corpus.data.renumbered(trained.learned), corpus.readings, result["test"], None)


def _as_used(corpus: Corpus, config: Config) -> Corpus:
    if config.settings.use_sources:
        return corpus
    data = corpus.data.without_sources(needs_one=config.capabilities.domains == "two")
    return replace(corpus, data=data, readings=corpus.readings[:1] * len(data.logs))


def _train_again(
    training: Training, best_epochs: list[int], chosen: Choices | None, folder: RunFolder | None
) -> Training:
    """A new model, on more rows, for as many epochs of each phase as validation chose."""
    names, data = [name for name, _ in planned_phases(training.config)], training.trained.learned
    epochs = sum(best_epochs)
    logger.info("Training again on %s rows, for %d epochs.", f"{len(data.target.pairs):,}", epochs)
    training.record.chosen = chosen
    checkpoint = folder.refit_checkpoint(digest_of(data)[:12], epochs) if folder else None
    training.fit(list(zip(names, best_epochs, strict=True)), checkpoint)
    return training
