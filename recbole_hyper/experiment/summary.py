"""What a finished training achieved: overall, for each user, and for groups of users and of items."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_hyper.experiment.evaluation import Evaluation
from recbole_hyper.experiment.prepared import Prepared
from recbole_hyper.experiment.protocol import protocol_of
from recbole_hyper.experiment.training import Record, Training
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.metrics import Ranking, per_user_metric
from recbole_hyper.models.base import Model
from recbole_hyper.models.trained import Trained

HEAD_SHARE = 0.1


def summarise(
    training: Training, tested: Trained, prepared: Prepared, data: Prepared, load_seconds: float
) -> tuple[dict[str, Any], pd.DataFrame, Ranking | None]:
    """The contents of result.json, each user's test metrics, and their lists.

    `data` is that of the `tested` model.
    """
    config, record, model = training.config, training.record, tested.model
    started = time.perf_counter()
    valid_metrics = training.validation.measure(config["metrics"])[0] if training.validation else {}
    test_metrics, ranking = (
        Evaluation(tested, data.test).measure(config["metrics"]) if len(data.test.users) else ({}, None)
    )
    evaluate_seconds = record.evaluate_seconds + time.perf_counter() - started
    per_user = _per_user(config, ranking) if ranking else pd.DataFrame()
    groups: dict[str, Any] = {}
    sizes = {}
    if ranking:
        head, members = _head_items(prepared, data), _user_groups(config, data, ranking)
        groups = _item_groups(config, head, ranking)
        groups |= {name: dict(per_user[mask].mean()) for name, mask in members.items() if per_user.size}
        sizes = {"head": len(head), "tail": len(data.training.items) - 1 - len(head)}
        sizes |= {name: int(mask.sum()) for name, mask in members.items()}
    result = {
        "model": config.settings.model,
        "seed": config.settings.seed,
        "best_epoch": record.best_epoch,
        "best_epochs": record.best_epochs,
        "epochs": len(record.history),
        "best_was_last": _was_still_rising(record),
        "steps": record.steps,
        "data": prepared.summary(),
        "protocol": protocol_of(config.settings, in_time=prepared.split.data.target.time is not None),
        "users_scored": {
            "valid": len(training.validation.users) if training.validation else 0,
            "test": len(per_user),
        },
        "chosen_by": config.settings.chosen_by,
        "valid": valid_metrics,
        "test": test_metrics,
        "groups": groups,
        "group_sizes": sizes,
        "coverage": _coverage(config, data, ranking) if ranking else {},
        "seconds": {"load": load_seconds, "train": record.train_seconds, "evaluate": evaluate_seconds},
        "curvature": model.curvatures() if isinstance(model, Model) else {},
        "chosen": record.chosen or {},
        "history": record.history,
    }
    labels = {
        "model": result["model"],
        "seed": result["seed"],
        "user": data.test.inputs.users.names[ranking.users if ranking else []],
    }
    return result, pd.DataFrame(labels).join(per_user).sort_values("user"), ranking


def _per_user(config: Config, ranking: Ranking) -> pd.DataFrame:
    metrics = [per_user_metric(config, name, ranking) for name in config["metrics"]]
    return pd.DataFrame({key: values for each in metrics for key, values in each.items()})


def _was_still_rising(record: Record) -> bool:
    """Whether the best of several epochs was the last, so that more might have helped."""
    phase = record.phases[-1]
    return phase.best_score is not None and 1 < phase.epochs == phase.best_epoch


def _head_items(prepared: Prepared, data: Prepared) -> np.ndarray:
    counts = prepared.training.target.matrix().getnnz(axis=0)
    counts = counts[prepared.training.items.numbers(data.training.items.names)]
    return np.argsort(-counts, kind="stable")[: max(1, round(HEAD_SHARE * (len(counts) - 1)))]


def _item_groups(config: Config, head: np.ndarray, ranking: Ranking) -> dict[str, dict[str, float]]:
    """One ranking, with each hit credited to its item's group, so that head and tail add up to the whole."""
    in_head = np.isin(ranking.items, head)
    # Hit and MRR count only a user's first hit.
    first_hits = ranking.hits & (ranking.hits.cumsum(axis=1) == 1)
    groups: dict[str, dict[str, float]] = {"head": {}, "tail": {}}
    for group, members in (("head", in_head), ("tail", ~in_head)):
        for name in (each for each in config["metrics"] if each != "map"):  # MAP is no sum over hits
            hits = (first_hits if name in ("hit", "mrr") and not ranking.sampling else ranking.hits) & members
            values = per_user_metric(config, name, replace(ranking, hits=hits))
            groups[group] |= {key: float(each.mean()) for key, each in values.items()}
    return groups


def _user_groups(config: Config, data: Prepared, ranking: Ranking) -> dict[str, np.ndarray]:
    """A mask of the ranking's users for each group that has any."""
    users, inputs = ranking.users, data.test.inputs
    is_known = (inputs.target.has_user | inputs.has_source_rows())[users]
    lengths = data.valid.known.getnnz(axis=1)[users]
    is_short, is_shared = (
        lengths <= np.median(lengths[is_known] if is_known.any() else 0),
        users < data.training.user_ranges.shared,
    )
    members = {"short_history": is_short & is_known, "long_history": ~is_short}
    if data.training.sources:
        members |= {"shared": is_shared, "target_only": ~is_shared & is_known}
    if config.settings.eval_args.split.cutoff is not None:
        members |= {"known_users": is_known, "new_users": ~is_known}
    return {name: mask for name, mask in members.items() if mask.any()}


def _coverage(config: Config, data: Prepared, ranking: Ranking) -> dict[str, float]:
    """The share of the catalogue that is in anyone's list."""
    n_items = len(data.training.items) - 1
    return {
        f"coverage@{k}": np.count_nonzero(np.unique(ranking.items[:, :k])) / n_items for k in config["topk"]
    }
