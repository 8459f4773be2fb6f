"""The `fit` command: from a log to a recommender that has learned from all of it."""

import time
from pathlib import Path

import pandas as pd
from scipy import sparse

from recbole_hyper.data.parts import TRAIN
from recbole_hyper.data.split import split_corpus, without_sources
from recbole_hyper.errors import UserError
from recbole_hyper.experiment.configure import ConfigFiles, layers_of
from recbole_hyper.experiment.earlier import with_learned_rows
from recbole_hyper.experiment.folder import RunFolder
from recbole_hyper.experiment.prepared import prepare_split
from recbole_hyper.experiment.run import Result, carry_out, configure_run
from recbole_hyper.experiment.tracking import OnEpoch
from recbole_hyper.log import logger
from recbole_hyper.processes import together
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.serving.recommender import Recommender
from recbole_hyper.serving.saved import SavedModel

_DEFAULTS = {"eval_args": {"order": "auto"}}


def fit(
    data: str | Path | pd.DataFrame | sparse.spmatrix | None = None,
    model: str | type | None = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_epoch: OnEpoch | None = None,
    **settings: object,
) -> Recommender:
    """Learn from a log: a path, a DataFrame, or a SciPy matrix of users × items.

    It holds out each user's latest rows, or random ones if there are no times. One part chooses the number
    of epochs, and another gives the recommender's `estimate`. Then it learns from all rows.
    Files are written only in `output`, from which `resume` continues. `on_epoch` is called after each epoch.
    """
    given = settings if data is None else settings | {"data": data}
    _, saved = fit_and_report(
        model,
        config_files,
        output=output,
        resume=resume,
        overwrite=overwrite,
        on_epoch=on_epoch,
        settings=given,
    )
    saved.trained.model.eval()
    return Recommender(saved)


@together()
def fit_and_report(
    model: str | type | None = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_epoch: OnEpoch | None = None,
    settings: dict[str, object],
    always_saves: bool = False,
) -> tuple[Result, SavedModel]:
    if str(settings.get("refit", True)).lower() != "true":
        raise UserError(
            "fit always ends by learning from all rows, so refit cannot be off. Use run for that."
        )
    layers = [*layers_of(model, config_files, settings), {"refit": True}]
    config, folder, earlier = configure_run(layers, output, resume, overwrite, _DEFAULTS)
    started = time.perf_counter()
    corpus = with_learned_rows(read_corpus(config.settings), earlier)
    split = split_corpus(corpus, config.settings)
    untimed = [
        each.name for each in corpus.data.sources if not each.can_be_placed_in_time(corpus.data.target)
    ]
    if untimed and corpus.follows_time and not config.settings.sources_are_earlier:
        logger.info(
            "The estimate is made without %s, which has no times. The final model learns from it.",
            ", ".join(untimed),
        )
        if config.capabilities.domains == "two" and not any(mask.any() for mask in split.up_to(TRAIN)[1:]):
            split = without_sources(split, needs_one=True)
    prepared = prepare_split(corpus, split, config, to_test=earlier is None)
    folder = folder or (RunFolder(None) if always_saves else None)
    return carry_out(
        config, corpus, prepared, folder, time.perf_counter() - started, "fit", earlier, on_epoch
    )
