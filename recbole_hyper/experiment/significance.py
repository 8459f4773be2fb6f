"""Paired tests between models, with a correction for their number."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats

COLUMNS = ["model", "against", "metric", "difference", "ci_low", "ci_high", "p_value", "p_adjusted"]


def paired_tests(per_user: pd.DataFrame, reference: str | None = None) -> pd.DataFrame:
    """Two-sided t-tests on each user's mean over the seeds: every pair, or `reference` against the rest.

    `difference` is `model` minus `against`, with its 95% interval. Holm's correction is within each metric.
    """
    models = list(per_user["model"].unique())
    pairs = list(itertools.combinations(models, 2))
    if reference is not None:
        pairs = [(reference, other) for other in models if other != reference and reference in models]
    means = per_user.drop(columns="seed").groupby(["model", "user"]).mean()
    rows = []
    for metric in means:
        table = means[metric].unstack("model")
        tests = [paired_test(*table[list(pair)].dropna().to_numpy().T) for pair in pairs]
        adjusted = holm(np.array([test[-1] for test in tests]))
        rows += [(*pair, metric, *test, p) for pair, test, p in zip(pairs, tests, adjusted, strict=True)]
    return pd.DataFrame(rows, columns=COLUMNS)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment."""
    order = p_values.argsort()
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def paired_test(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float, float]:
    """The mean difference, its 95% interval, and the two-sided p-value."""
    differences = first - second
    if len(differences) < 2:
        return differences.mean(), np.nan, np.nan, 1.0
    if not differences.any():  # SciPy answers NaN
        return 0.0, 0.0, 0.0, 1.0
    test = stats.ttest_rel(first, second)
    low, high = test.confidence_interval()
    return differences.mean(), low, high, test.pvalue
