"""RecBole's metrics, computed from finished top-k lists."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from recbole.evaluator import metrics_dict
from recbole.evaluator.base_metric import TopkMetric
from recbole.evaluator.collector import DataStruct


@dataclass(frozen=True)
class Ranking:
    """For each user: the top items, their scores, which are held-out rows, and how many those are."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    hits: np.ndarray
    n_relevant: np.ndarray


def per_user_metric(config: Any, name: str, ranking: Ranking) -> dict[str, np.ndarray]:
    """One metric at each list length, for each user. Empty for a metric of the whole list of lists."""
    metric = metrics_dict[name](config)
    if not isinstance(metric, TopkMetric):
        return {}
    needs_counts = name in ("recall", "ndcg", "map")
    values = metric.metric_info(ranking.hits, *([ranking.n_relevant] if needs_counts else []))
    return {f"{name}@{k}": values[:, k - 1] for k in config["topk"]}


def mean_metric(config: Any, name: str, ranking: Ranking, item_counts: np.ndarray) -> dict[str, float]:
    """One metric at each list length. `item_counts` holds each item's number of training rows."""
    if per_user := per_user_metric(config, name, ranking):
        return {key: float(values.mean()) for key, values in per_user.items()}
    collected = DataStruct()
    collected["rec.items"] = torch.from_numpy(ranking.items)
    collected["data.num_items"] = len(item_counts)
    collected["data.count_items"] = Counter({item: count for item, count in enumerate(item_counts) if count})
    return {
        key: float(value) for key, value in metrics_dict[name](config).calculate_metric(collected).items()
    }
