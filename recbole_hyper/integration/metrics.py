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
    # For `mode: expectedN`: N, and for each place in the lists, the share of its user's negatives above it.
    sampling: tuple[int, np.ndarray] | None = None


def per_user_metric(config: Any, name: str, ranking: Ranking) -> dict[str, np.ndarray]:
    """One metric at each list length, for each user. Empty for a metric of the whole list of lists."""
    metric = metrics_dict[name](config)
    if not isinstance(metric, TopkMetric):
        return {}
    needs_counts = name in ("recall", "ndcg", "map")
    if ranking.sampling is None:
        values = metric.metric_info(ranking.hits, *([ranking.n_relevant] if needs_counts else []))
    else:
        length = max(config["topk"])
        by_rank = metric.metric_info(
            np.eye(length, dtype=bool), *([np.ones(length, int)] if needs_counts else [])
        )
        values = _chances_of_ranks(ranking, *ranking.sampling, length) @ by_rank
    return {f"{name}@{k}": values[:, k - 1] for k in config["topk"]}


def _chances_of_ranks(
    ranking: Ranking, n_negatives: int, shares_above: np.ndarray, length: int
) -> np.ndarray:
    """Users × ranks among sampled negatives. It is scaled so that the mean over users is that over rows."""
    from scipy.stats import binom  # slow to import

    users, places = ranking.hits.nonzero()
    chances = np.zeros((len(ranking.users), length))
    np.add.at(chances, users, binom.pmf(np.arange(length), n_negatives, shares_above[users, places, None]))
    return chances / ranking.n_relevant.mean()


def mean_metric(config: Any, name: str, ranking: Ranking, item_counts: np.ndarray) -> dict[str, float]:
    """One metric at each list length. `item_counts` holds each item's number of training rows."""
    if per_user := per_user_metric(config, name, ranking):
        return {key: float(values.mean()) for key, values in per_user.items()}
    collected = DataStruct()
    collected["rec.items"] = torch.from_numpy(ranking.items[:, : max(config["topk"])])
    collected["data.num_items"] = len(item_counts)
    collected["data.count_items"] = Counter({item: count for item, count in enumerate(item_counts) if count})
    return {
        key: float(value) for key, value in metrics_dict[name](config).calculate_metric(collected).items()
    }
