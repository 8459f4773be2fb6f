"""The report's figures. None uses pyplot, so none needs a screen or disturbs a notebook."""

import itertools
import math
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.id_ranges import pooled_source
from recbole_hyper.reporting.tables import spelt

STYLE: Any = {
    "text.parse_math": False,  # labels are users' text
    "pdf.fonttype": 42,  # TrueType, since publishers reject Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "figure.constrained_layout.use": True,
}
_BLUE, _ORANGE, GREY = "#2b6cb0", "#dd6b20", "#718096"
_LONGEST_LABEL = 32


def long_tail(data: Data) -> Figure:
    """How unequally training rows are spread over items and over users, in each domain and in both."""
    figure, panels = panels_of(2, columns=2, width=4.6, height=3.3)
    for panel, axis, kind in zip(panels, (0, 1), ("items", "users"), strict=True):
        counts = {"target": data.target.matrix().getnnz(axis=axis)}
        if data.sources:
            counts["source"] = pooled_source(data).rows.matrix().getnnz(axis=axis)
            padding = len(counts["source"]) - len(counts["target"])
            counts["merged"] = counts["source"] + np.pad(counts["target"], (0, padding))
        for (name, values), colour in zip(counts.items(), (_BLUE, _ORANGE, GREY), strict=False):
            values = np.sort(values[values > 0])[::-1]
            share = values[: math.ceil(len(values) / 10)].sum() / values.sum()
            panel.loglog(
                np.arange(len(values)) + 1, values, color=colour, label=f"{name}: top 10% hold {share:.0%}"
            )
        panel.set(xlabel=f"{kind}, by number of rows", ylabel="rows")
        plain_log_ticks(panel.xaxis, panel.yaxis)
        panel.legend()
    return figure


def learning_curves(histories: dict[str, list[dict[str, Any]]], metric: str) -> Figure:
    """Validation score by epoch, each model's loss, and the curvatures that are learned."""
    tables = {label: pd.json_normalize(history).set_index("epoch") for label, history in histories.items()}
    learned = {
        (label, str(column).partition(".")[2]): table[column]
        for label, table in tables.items()
        for column in table.filter(like="curvature.")
        if table[column].nunique() > 1
    }
    figure, panels = panels_of(2 + bool(learned), columns=3, width=3.6, height=3.2 + 0.06 * len(tables))
    paired = [each for name in ("tab20", "tab20b") for each in mpl.color_sequences[name]]
    colours = dict(zip(tables, itertools.cycle(paired[::2] + paired[1::2]), strict=False))
    lines = []
    for label, table in tables.items():
        if "valid" in table:
            panels[0].plot(table["valid"].dropna(), color=colours[label], marker=".", markersize=3)
        lines += panels[1].plot(table["loss"] / (abs(table["loss"].iloc[0]) or 1), color=colours[label])
    panels[0].set(xlabel="epoch", ylabel=f"validation {spelt(metric)}")
    panels[1].set(xlabel="epoch", ylabel="loss ÷ first epoch's")
    for (label, domain), values in learned.items():
        panels[2].plot(values, color=colours[label], linestyle="--" if domain == "source" else "-")
        panels[2].set(xlabel="epoch", ylabel="learned c (dashed: source)")
    figure.legend(
        lines,
        [f" {shortened(label)}" for label in tables],
        loc="outside lower center",
        ncols=min(len(tables), 4),
    )
    return figure


def transfer(table: pd.DataFrame, metric: str) -> Figure:
    """For each model, its score in each group of users with and without the source, and the paired gain."""
    by_model = list(table.groupby("model", sort=False))
    figure, panels = panels_of(2 * len(by_model), columns=2, width=5.0, height=3.3)
    for (label, rows), scores, gains in zip(by_model, panels[::2], panels[1::2], strict=True):
        places = np.arange(len(rows))
        scores.bar(places - 0.2, rows["without_source"], 0.4, color=GREY, label="without the source")
        scores.bar(places + 0.2, rows["with_source"], 0.4, color=_BLUE, label="with it")
        scores.set(ylabel=f"test {spelt(metric)}", title=label)
        scores.margins(y=0.2)
        scores.legend(ncols=2, loc="upper center")
        margins = (rows["ci_high"] - rows["difference"]).fillna(0)
        gains.axhline(0, color=GREY, linewidth=0.8)
        gains.errorbar(places, rows["difference"], margins, fmt="o", color=_BLUE, capsize=3)
        gains.set(ylabel="gain, with its 95% interval")
        names = [
            f"{fill(name, 10)}\n({n:,})" for name, n in zip(rows["target_rows"], rows["users"], strict=True)
        ]
        for panel in (scores, gains):
            panel.set_xticks(places, names, fontsize="small")
            panel.set(xlabel="target rows (users)")
    return figure


def results_with_intervals(summary: pd.DataFrame, metrics: list[str]) -> Figure:
    figure, panels = _ranked_panels(summary, metrics[0], len(metrics))
    for panel, metric in zip(panels, metrics, strict=True):
        ordered = summary.sort_values(metrics[0])
        margins = [
            (ordered[f"{metric} ci_{end}"] - ordered[metric]).abs().fillna(0) for end in ("low", "high")
        ]
        panel.errorbar(ordered[metric], range(len(ordered)), xerr=margins, fmt="o", color=_BLUE, capsize=3)
        panel.set(xlabel=f"test {spelt(metric)}")
    return figure


def head_and_tail(summary: pd.DataFrame, metric: str) -> Figure:
    figure, panels = _ranked_panels(summary, metric, 2)
    titles = {"head": "the most popular 10% of items", "tail": "the other 90%"}
    for panel, (group, title), colour in zip(panels, titles.items(), (_BLUE, _ORANGE), strict=True):
        panel.barh(range(len(summary)), summary.sort_values(metric)[f"{group} {metric}"], color=colour)
        panel.set(xlabel=f"part of test {spelt(metric)}", title=title)
    return figure


def sensitivity(label: str, trials: pd.DataFrame, metric: str) -> Figure:
    """Each trial's score against each tuned setting. A pruned trial shows its last score."""
    settings = list(trials.loc[:, "error":].columns[1:])
    figure, panels = panels_of(
        len(settings), columns=6, width=2.1 if len(settings) > 2 else 3, height=2.4, sharey=True
    )
    scored = trials.dropna(subset="value")
    for panel, setting in zip(panels, settings, strict=True):
        values = scored[setting]
        if values.dtype.kind not in "if":
            values = values.astype(str)
            panel.tick_params(axis="x", labelrotation=40, labelsize="x-small")
        elif 0 < 8 * values.min() < values.max():
            panel.set_xscale("log")
            if values.max() < 50 * values.min():  # powers of ten alone might give a single label
                panel.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 3)))
            panel.tick_params(axis="x", labelsize="x-small")
            plain_log_ticks(panel.xaxis)
        is_complete = scored["state"] == "complete"
        panel.scatter(
            list(values),
            scored["value"],
            s=18,
            edgecolors=_BLUE,
            facecolors=np.where(is_complete, _BLUE, "white"),
        )
        panel.set(xlabel=setting)
    panels[0].set(ylabel=f"validation {spelt(metric)}")
    figure.suptitle(label, x=0.01, horizontalalignment="left", fontsize="medium", fontweight="bold")
    return figure


def panels_of(
    count: int, *, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns + 0.8, height * rows))
    panels = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _ranked_panels(summary: pd.DataFrame, metric: str, count: int) -> tuple[Figure, list[Axes]]:
    figure, panels = panels_of(count, columns=count, width=3.3, height=1.1 + 0.24 * len(summary), sharey=True)
    panels[0].set_yticks(range(len(summary)), list(map(shortened, summary.sort_values(metric).index)))
    for panel in panels:
        panel.grid(color="#e2e8f0")
        panel.set_axisbelow(True)
        panel.locator_params(axis="x", nbins=5)
        panel.set_ylim(-0.7, len(summary) - 0.3)
    return figure, panels


def shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"


def plain_log_ticks(*axes: Any) -> None:
    """The default labels are mathematics, which the style turns off."""
    for axis in axes:
        axis.set_major_formatter(mpl.ticker.FormatStrFormatter("%g"))
        axis.set_minor_formatter(mpl.ticker.NullFormatter())
