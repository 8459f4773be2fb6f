"""The `run` command: train, choose the best epoch on validation, test, and save."""

import time
from pathlib import Path
from typing import Any

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.datasets import dataset_for
from recbole_hyper.data.loaders import train_loader
from recbole_hyper.data.numbered import TrainingData, all_rows
from recbole_hyper.data.prepared import PreparedData
from recbole_hyper.errors import UserError
from recbole_hyper.experiment.configure import ConfigFiles, as_values, layers_of, resolve
from recbole_hyper.experiment.folder import RunFolder, new_folder
from recbole_hyper.experiment.pipeline import loaders_for, read_corpus, split_corpus
from recbole_hyper.experiment.summary import summarise
from recbole_hyper.experiment.training import Record, Training, planned_phases
from recbole_hyper.integration.config import Config
from recbole_hyper.log import logger
from recbole_hyper.memory import PeakMemory
from recbole_hyper.processes import by_leader, together
from recbole_hyper.serving.model_file import MODEL_FILE, save_model


@together()
def run(
    model: str | type | None = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train and test one model. Returns the contents of result.json, and the folder as `output`."""
    layers = layers_of(model, config_files, settings)
    folder = None if output is None else RunFolder(Path(output).expanduser())
    if resume:
        if folder is None or overwrite:
            raise UserError("resume needs the run's folder as output, and cannot be combined with overwrite.")
        layers.insert(0, by_leader(folder.settings_to_resume))
    config = resolve(layers)
    if folder and not (resume or overwrite):
        advice = "Choose another output, continue it with --resume, or use --overwrite."
        by_leader(folder.require_unused, advice)

    started = time.perf_counter()
    corpus = read_corpus(config)
    data = split_corpus(config, corpus)
    return run_on(config, corpus, data, folder, resume=resume, load_seconds=time.perf_counter() - started)


def run_on(
    config: Config,
    corpus: Corpus,
    data: PreparedData,
    folder: RunFolder | None,
    *,
    resume: bool,
    load_seconds: float,
) -> dict[str, Any]:
    """`run`, from the point where the data is split."""
    with PeakMemory() as memory:
        started = time.perf_counter()
        train, valid, test = loaders_for(config, data)
        load_seconds += time.perf_counter() - started
        training = Training(config, train, valid)
        folder = folder or RunFolder(by_leader(new_folder, config.settings.checkpoint_dir, config["model"]))
        checkpoint = by_leader(folder.begin, as_values(config), data.fingerprint(), resume=resume)
        try:
            record = training.fit(planned_phases(config), checkpoint)
            final, learned_from = training, data.training
            if config.settings.retrain:
                learned_from = data.with_validation_rows()
                final = _train_again(config, learned_from, record, folder)
            result, per_user = summarise(training, final.model, data, valid, test, load_seconds)
            if config.settings.retrain:
                result["seconds"]["retrain"] = final.record.train_seconds
            result["memory_mb"] = memory.megabytes
            known = data.training.target if data.test.users_are_new else data.test.known
            if config.settings.refit:
                learned_from = all_rows(corpus)
                final, known = _train_again(config, learned_from, record, folder), learned_from.target
                result["refit"] = {"epochs": len(final.record.history), "interactions": known.nnz}
            by_leader(save_model, folder.path / MODEL_FILE, config, final.model, learned_from, known)
        except KeyboardInterrupt:
            logger.warning("Interrupted. Continue with: recbole-hyper --resume --output=%s", folder.path)
            raise
    by_leader(folder.finish, as_values(config), result, per_user)
    return result | {"output": str(folder.path)}


def _train_again(config: Config, data: TrainingData, record: Record, folder: RunFolder) -> Training:
    """A new model, trained on more rows for as many epochs as validation chose."""
    phases = [
        (name, done.best_epoch) for (name, _), done in zip(planned_phases(config), record.phases, strict=True)
    ]
    epochs = sum(count for _, count in phases)
    logger.info("Training again on %s rows, for %d epochs.", f"{data.target.nnz:,}", epochs)
    training = Training(config, train_loader(config, dataset_for(config, data)))
    training.fit(phases, folder.refit_checkpoint(data.target.nnz, epochs))
    return training
