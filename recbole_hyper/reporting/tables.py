"""A comparison's numbers, summed up over the seeds."""

from typing import Any, get_args

import numpy as np
import pandas as pd
from recbole.evaluator import smaller_metrics
from scipy import stats

from recbole_hyper.settings.run import Metric

Results = dict[str, list[dict[str, Any]]]

_SPELLINGS = {name.lower(): name for name in get_args(Metric)}
_WITHOUT_A_CEILING = ("averagepopularity", "shannonentropy")


def summary_table(results: Results) -> pd.DataFrame:
    """A row for each model: each test metric with its spread, then means for groups, time and memory."""
    rows = {}
    for label, runs in results.items():
        row: dict[str, float] = {"seeds": len(runs)}
        for metric, values in pd.DataFrame([run["test"] for run in runs]).items():
            margin = stats.t.ppf(0.975, len(runs) - 1) * values.sem()
            mean = values.mean()
            row |= {str(metric): mean, f"{metric} std": values.std()}
            ceiling = np.inf if str(metric).startswith(_WITHOUT_A_CEILING) else 1
            low, high = np.clip([mean - margin, mean + margin], 0, ceiling)
            row |= {f"{metric} ci_low": low, f"{metric} ci_high": high}
        rows[label] = row | pd.DataFrame(map(_other_figures, runs)).mean().to_dict()
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def headline_metrics(results: Results) -> list[str]:
    """The metric that chose the models, and then Hit and Recall at its cut-off."""
    run = next(iter(results.values()))[0]
    cutoff = run["chosen_by"].partition("@")[2]
    wanted = dict.fromkeys([run["chosen_by"], f"hit@{cutoff}", f"recall@{cutoff}"])
    return [metric for metric in wanted if metric in run["test"]]


def spelt(metric: str) -> str:
    """As a paper spells it, such as NDCG@10."""
    name, _, length = metric.partition("@")
    return f"{_SPELLINGS[name]}@{length}"


def is_better_if_lower(metric: str) -> bool:
    return metric.partition("@")[0] in smaller_metrics


def ranked(summary: pd.DataFrame, metric: str, prefix: str = "") -> list[str]:
    """The models, from best to worst."""
    return list(
        summary[prefix + metric].sort_values(ascending=is_better_if_lower(metric), kind="stable").index
    )


def _other_figures(run: dict[str, Any]) -> dict[str, float]:
    return {
        **{f"valid {metric}": value for metric, value in run["valid"].items()},
        **{
            f"{group} {metric}": value
            for group, each in run["groups"].items()
            for metric, value in each.items()
        },
        **run["coverage"],
        "best epoch": run["best_epoch"],
        "train seconds": run["seconds"]["train"],
        "evaluate seconds": run["seconds"]["evaluate"],
        "memory MB": run["memory_mb"],
    }
