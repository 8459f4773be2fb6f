"""The `evaluate` command: score a saved model on rows that it has never learned from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.interactions import Interactions
from recbole_hyper.errors import UserError, require_known_arguments
from recbole_hyper.experiment.evaluation import Evaluation
from recbole_hyper.integration.config import Config
from recbole_hyper.log import logger
from recbole_hyper.serving.histories import read_as_trained
from recbole_hyper.serving.recommender import Recommender, load
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings


def evaluate(
    path: str | Path | Recommender,
    test_data: str | Path | pd.DataFrame | None = None,
    *,
    model: str | type | None = None,
    use_gpu: bool = False,
    **settings: object,
) -> dict[str, Any]:
    """The `metrics` at each `topk` of the lists that `recommend` would give, had it not seen these rows.

    Other `settings`, such as `user_col`, say how to read them. Returns the metrics as `test`, with the
    numbers of rows and users that were scored.
    """
    measures: dict[str, object] = {
        key: settings.pop(key) for key in ("metrics", "topk", "tail_ratio") if key in settings
    }
    require_known_arguments("evaluate", settings, ["metrics", "topk", *DomainSettings.model_fields])
    if test_data is None:
        raise UserError("Give the rows to score the model on, as in --test_data=FILE.")
    asked = RunSettings.checked(measures)
    saved = (path if isinstance(path, Recommender) else load(path, use_gpu=use_gpu, model=model)).saved
    trained, served = saved.trained, saved.served
    log = read_as_trained(test_data, saved, 0, settings)
    rows = log.require_positives().rows.renumbered(served.users, served.items).pairs
    _refuse_learned(rows, trained.learned.target, log.origin)

    logs = [served.target[~rows.contains(served.target.keys)], *served.logs[1:]]
    inputs = served.with_logs([replace(each, users=rows.users) for each in logs])
    known, positives = inputs.target.seen(), rows.matrix()
    for matrix in (known, positives):
        matrix.resize(len(rows.users), trained.n_items)
    held_out = HeldOut(inputs, known, positives, np.bincount(rows.user, minlength=len(rows.users)))
    n_unserved = int((~trained.can_serve(inputs)[held_out.users]).sum())
    if n_unserved == len(held_out.users) or not positives.nnz:
        raise UserError(
            f"The model knows none of the users, or of the items, of {log.origin}. Do the ids match?"
        )
    if n_unserved:
        logger.info("%d users are new to the model, and get the most popular items.", n_unserved)
    if count := len(rows) - positives.nnz:
        logger.info("%d rows have items that are new to the model, and count as misses.", count)

    before = trained.config
    changes = {key: getattr(asked, key) for key in ("metrics", "topk", "tail_ratio", "valid_metric")}
    config = Config(before.model_class, before.settings.model_copy(update=changes), before.model_settings)
    test = Evaluation(replace(trained, config=config), held_out).measure([*map(str.lower, asked.metrics)])[0]
    return {
        "model": config.settings.model,
        "test": test,
        "rows": len(rows),
        "users_scored": len(held_out.users),
    }


def _refuse_learned(rows: Interactions, learned: Interactions, origin: str) -> None:
    if len(leaked := rows[learned.contains(rows.keys)]):
        user, item = rows.users.names[leaked.user[0]], rows.items.names[leaked.item[0]]
        raise UserError(
            f"The model has learned from {len(leaked):,} of the {len(rows):,} user-item pairs of {origin}, "
            f"such as {user!r} with {item!r}, so they are no test. Take those out. A model from fit has "
            "learned from all rows that it was given."
        )
