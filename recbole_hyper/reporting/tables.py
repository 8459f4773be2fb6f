"""A comparison's numbers, summed up over the seeds."""

import re
from typing import Any

import pandas as pd
from scipy import stats

Results = dict[str, list[dict[str, Any]]]

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ",
}  # fmt: skip


def summary_table(results: Results) -> pd.DataFrame:
    """A row for each model: each test metric with its spread, then means for groups, time and memory."""
    rows = {}
    for label, runs in results.items():
        row: dict[str, float] = {"seeds": len(runs)}
        for metric, values in pd.DataFrame([run["test"] for run in runs]).items():
            margin = stats.t.ppf(0.975, len(runs) - 1) * values.sem()
            mean = values.mean()
            row |= {str(metric): mean, f"{metric} std": values.std()}
            row |= {f"{metric} ci_low": mean - margin, f"{metric} ci_high": mean + margin}
        rows[label] = row | pd.DataFrame(map(_other_figures, runs)).mean().to_dict()
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def headline_metrics(results: Results) -> list[str]:
    """The metric that chose the models, and then Hit and Recall at its cut-off."""
    run = next(iter(results.values()))[0]
    cutoff = run["chosen_by"].partition("@")[2]
    wanted = dict.fromkeys([run["chosen_by"], f"hit@{cutoff}", f"recall@{cutoff}"])
    return [metric for metric in wanted if metric in run["test"]]


def for_spreadsheets(summary: pd.DataFrame) -> pd.DataFrame:
    """With labels that a spreadsheet would take for formulas marked as text."""
    return summary.rename(index=lambda label: re.sub(r"^(?=\s*[-=+@])", "'", label)).reset_index()


def latex_table(summary: pd.DataFrame, metrics: list[str]) -> str:
    """A `tabular` for the booktabs package, with each column's best in bold."""

    def cell(label: str, metric: str) -> str:
        mean, std = summary.loc[label, [metric, f"{metric} std"]]
        text = rf"\textbf{{{mean:.4f}}}" if mean == summary[metric].max() else f"{mean:.4f}"
        return text if pd.isna(std) else rf"{text} $\pm$ {std:.4f}"

    # The braces keep a label that starts with [ or * from being read as an option of the \\ before it.
    rows = [[f"{{{_latex(label)}}}", *(cell(label, metric) for metric in metrics)] for label in summary.index]
    header, *body = (" & ".join(row) + r" \\" for row in [["Model", *map(str.upper, metrics)], *rows])
    lines = [rf"\begin{{tabular}}{{l{'r' * len(metrics)}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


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


def _latex(text: str) -> str:
    return re.sub(r"[\\~^<>|\n&%$#_{}]", lambda match: _LATEX_ESCAPES.get(match[0], "\\" + match[0]), text)
