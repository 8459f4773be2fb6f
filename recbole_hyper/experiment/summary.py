"""What a finished training achieved: overall, for each user, and for groups of users and of items."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_hyper.data.loaders import HeldOutLoader
from recbole_hyper.data.prepared import PreparedData
from recbole_hyper.experiment.evaluation import evaluate
from recbole_hyper.experiment.training import Training
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.metrics import Ranking, per_user_metric
from recbole_hyper.models.base import Model
from recbole_hyper.randomness import seeded

HEAD_SHARE = 0.1


def summarise(
    training: Training,
    model: Any,
    data: PreparedData,
    valid: HeldOutLoader,
    test: HeldOutLoader,
    load_seconds: float,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The contents of result.json, and each user's test metrics. `model` is the one to test."""
    config, record = training.config, training.record
    started = time.perf_counter()
    with seeded(config.settings.seed):
        valid_metrics, _ = evaluate(config, training.model, valid, config["metrics"]) if valid else ({}, None)
        test_metrics, ranking = evaluate(config, model, test, config["metrics"]) if test else ({}, None)
    evaluate_seconds = record.evaluate_seconds + time.perf_counter() - started
    per_user = _per_user(config, ranking) if ranking else pd.DataFrame()
    result = {
        "model": config.settings.model,
        "seed": config.settings.seed,
        "best_epoch": record.best_epoch,
        "epochs": len(record.history),
        "steps": record.steps,
        "data": data.summary(),
        "chosen_by": config.settings.chosen_by,
        "valid": valid_metrics,
        "test": test_metrics,
        "groups": _item_groups(config, data, ranking) | _user_groups(data, per_user) if ranking else {},
        "coverage": _coverage(config, data, ranking) if ranking else {},
        "seconds": {"load": load_seconds, "train": record.train_seconds, "evaluate": evaluate_seconds},
        "curvature": model.curvatures() if isinstance(model, Model) else {},
        "history": record.history,
    }
    labels = {
        "model": result["model"],
        "seed": result["seed"],
        "user": data.training.users.names[data.test.users],
    }
    return result, pd.DataFrame(labels).join(per_user).sort_values("user")


def _per_user(config: Config, ranking: Ranking) -> pd.DataFrame:
    metrics = [per_user_metric(config, name, ranking) for name in config["metrics"]]
    return pd.DataFrame({key: values for each in metrics for key, values in each.items()})


def _item_groups(config: Config, data: PreparedData, ranking: Ranking) -> dict[str, dict[str, float]]:
    """One ranking, with each hit credited to its item's group, so that head and tail add up to the whole."""
    counts = data.training.target.getnnz(axis=0)
    head = np.argsort(-counts, kind="stable")[: max(1, round(HEAD_SHARE * (len(counts) - 1)))]
    in_head = np.isin(ranking.items, head)
    # Hit and MRR count only a user's first hit.
    first_hits = ranking.hits & (ranking.hits.cumsum(axis=1) == 1)
    groups: dict[str, dict[str, float]] = {"head": {}, "tail": {}}
    for group, members in (("head", in_head), ("tail", ~in_head)):
        for name in (each for each in config["metrics"] if each != "map"):  # MAP is no sum over hits
            hits = (first_hits if name in ("hit", "mrr") else ranking.hits) & members
            values = per_user_metric(config, name, replace(ranking, hits=hits))
            groups[group] |= {key: float(each.mean()) for key, each in values.items()}
    return groups


def _user_groups(data: PreparedData, per_user: pd.DataFrame) -> dict[str, dict[str, float]]:
    users = data.test.users
    lengths = data.valid.known.getnnz(axis=1)[users]
    is_short, is_shared = lengths <= np.median(lengths), users < data.training.users.n_shared
    members = {"short_history": is_short, "long_history": ~is_short}
    if data.training.source is not None:
        members |= {"shared": is_shared, "target_only": ~is_shared}
    return {
        name: per_user[mask].mean().to_dict()
        for name, mask in members.items()
        if mask.any() and len(per_user)
    }


def _coverage(config: Config, data: PreparedData, ranking: Ranking) -> dict[str, float]:
    """The share of the catalogue that is in anyone's list."""
    n_items = data.training.items.n_target - 1
    return {
        f"coverage@{k}": np.count_nonzero(np.unique(ranking.items[:, :k])) / n_items for k in config["topk"]
    }
