"""The `run` command: train, choose the best epoch on validation, test, and save."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.parts import TEST, VALID
from recbole_hyper.errors import UserError
from recbole_hyper.experiment.configure import ConfigFiles, layers_of, resolve
from recbole_hyper.experiment.fingerprints import digest_of, fingerprint
from recbole_hyper.experiment.flags import require_order_if_asked
from recbole_hyper.experiment.folder import RunFolder
from recbole_hyper.experiment.notes import notes_on
from recbole_hyper.experiment.prepared import Prepared, all_rows, prepare, prepare_split
from recbole_hyper.experiment.summary import summarise
from recbole_hyper.experiment.training import Record, Training, planned_phases
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.id_ranges import Arranged
from recbole_hyper.log import logger, quietly
from recbole_hyper.memory import PeakMemory
from recbole_hyper.models.base import SelfFitting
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
    **settings: object,
) -> Result:
    """Train and test one model. Returns the contents of result.json, and the folder as `output`."""
    config, folder = configure_run(layers_of(model, config_files, settings), output, resume, overwrite)
    started = time.perf_counter()
    corpus = read_corpus(config.settings)
    prepared = prepare(corpus, config)
    return carry_out(config, corpus, prepared, folder or RunFolder(None), time.perf_counter() - started)[0]


def configure_run(
    layers: Sequence[Mapping[str, Any]],
    output: str | Path | None,
    resume: bool,
    overwrite: bool,
    defaults: Mapping[str, Any] | None = None,
) -> tuple[Config, RunFolder | None]:
    """A resumed run's stored settings lie between the command's `defaults` and the user's `layers`."""
    if resume and (output is None or overwrite):
        raise UserError("resume needs the run's folder as output, and cannot be combined with overwrite.")
    if output is None:
        if overwrite:
            raise UserError("overwrite needs the folder to replace as output.")
        return resolve([defaults or {}, *layers]), None
    folder = RunFolder(Path(output).expanduser(), resume=resume, overwrite=overwrite)
    config = resolve([defaults or {}, by_leader(folder.settings_to_resume) if resume else {}, *layers])
    by_leader(folder.require_usable)
    return config, folder


def carry_out(
    config: Config,
    corpus: Corpus,
    prepared: Prepared,
    folder: RunFolder | None,
    load_seconds: float,
    command: str = "run",
) -> tuple[Result, SavedModel]:
    """Train, test and, with a `folder`, save."""
    settings = config.settings
    require_order_if_asked(config, corpus)
    notes = notes_on(config, corpus)
    for note in notes:
        logger.warning("%s", note)
    with PeakMemory() as memory, ExitStack() as stack:
        training = tested = Training(config, prepared.training, prepared.valid)
        checkpoint = folder.begin(config, fingerprint(prepared, settings), stack) if folder else None
        try:
            record = training.fit(planned_phases(config), checkpoint)
            if isinstance(training.model, SelfFitting):
                logger.info("%s", training.model.account_of_choices())
            at_test = prepared
            if settings.retrain:
                with quietly():
                    at_test = prepare_split(corpus, prepared.split, config, VALID)
                tested = _train_again(config, at_test.training, record, folder)
            result, per_user, ranking = summarise(training, tested.trained, prepared, at_test, load_seconds)
            result |= {"memory_mb": memory.megabytes, "notes": notes}
            if settings.retrain:
                result["seconds"]["retrain"] = tested.record.train_seconds
            final, served = tested, corpus.data
            if settings.refit:
                del training, tested  # or their weights would be held beside the new ones
                final = _train_again(config, all_rows(corpus, config), record, folder)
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


def _train_again(config: Config, data: Arranged, record: Record, folder: RunFolder | None) -> Training:
    """A new model, trained on more rows for as many epochs as validation chose."""
    phases = [
        (name, done.best_epoch) for (name, _), done in zip(planned_phases(config), record.phases, strict=True)
    ]
    epochs = sum(count for _, count in phases)
    logger.info("Training again on %s rows, for %d epochs.", f"{len(data.target.pairs):,}", epochs)
    training = Training(config, data)
    training.record.chosen = record.chosen
    training.fit(phases, folder.refit_checkpoint(digest_of(data)[:12], epochs) if folder else None)
    return training
