"""What is reported of one data set."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_hyper.experiment.compare import Comparison, read_result
from recbole_hyper.experiment.significance import COLUMNS, paired_tests
from recbole_hyper.experiment.transfer import transfer_table
from recbole_hyper.reporting.tables import Results, summary_table

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Section:
    """`first_runs` holds each model's run on the first seed, from which curves and points are drawn."""

    label: str
    results: Results
    first_runs: dict[str, Path]
    per_user: pd.DataFrame = field(default_factory=pd.DataFrame)
    trials: dict[str, pd.DataFrame] = field(default_factory=dict)
    index: dict[str, Any] = field(default_factory=dict)
    transfer: pd.DataFrame | None = None

    @classmethod
    def of_run(cls, folder: Path) -> "Section":
        result = read_result(folder)
        return cls("", {result["model"]: [result]}, {result["model"]: folder})

    @classmethod
    def of_comparison(cls, label: str, comparison: Comparison) -> "Section":
        results, per_user, index = comparison.results(), comparison.per_user(), comparison.index
        metric = next(iter(results.values()))[0]["chosen_by"]
        transfer = (
            transfer_table(comparison, metric) if index.get("transfer") and metric in per_user else None
        )
        first_runs = {label: runs[0] for label, runs in comparison.runs.items()}
        return cls(label, results, first_runs, per_user, comparison.trials(), index, transfer)

    @property
    def run(self) -> dict[str, Any]:
        """One result, for what all have in common."""
        return next(iter(self.results.values()))[0]

    @property
    def metric(self) -> str:
        return self.run["chosen_by"]

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summary_table(self.results)

    @cached_property
    def significance(self) -> pd.DataFrame:
        if self.per_user.empty:
            return pd.DataFrame(columns=COLUMNS)
        return paired_tests(self.per_user, self.index["reference"])

    def p_value(self, first: str, second: str, metric: str) -> float | None:
        """After Holm's correction. None if the pair was not tested."""
        tests, pair = self.significance, [first, second]
        found = tests[tests["model"].isin(pair) & tests["against"].isin(pair) & (tests["metric"] == metric)]
        return float(found["p_adjusted"].iloc[0]) if len(found) else None

    def differ(self, first: str, second: str, metric: str) -> bool:
        return (p_value := self.p_value(first, second, metric)) is not None and p_value < SIGNIFICANT
