"""report.html: one page that needs no other file."""

import base64
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from recbole_hyper import __version__
from recbole_hyper.experiment.folder import FIGURES_FOLDER, REPORT_FILE
from recbole_hyper.files import replacing, write_text
from recbole_hyper.models.catalogue import MODELS
from recbole_hyper.reporting import figures
from recbole_hyper.reporting.tables import Results, headline_metrics, summary_table
from recbole_hyper.serving.model_file import load_training_data
from recbole_hyper.serving.recommender import load

_GROUPS = (
    "head",
    "tail",
    "short_history",
    "long_history",
    "shared",
    "target_only",
    "known_users",
    "new_users",
)
_MOST_DISKS = 6


def write_page(
    folder: Path,
    results: Results,
    first_runs: dict[str, Path],
    trials: dict[str, pd.DataFrame],
    significance: pd.DataFrame | None,
    index: dict[str, Any],
) -> Path:
    """`first_runs` holds each model's run on the first seed, from which curves and embeddings are drawn."""
    summary, metrics = summary_table(results), headline_metrics(results)
    run = next(iter(results.values()))[0]
    metric = run["chosen_by"]
    images: dict[str, list[str]] = {}
    (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
    with mpl.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in a script that the font lacks
        for name, figure in _figures(results, first_runs, trials, summary, metrics):
            section = images.setdefault(name, [])
            section.append(
                _save(
                    figure,
                    folder
                    / FIGURES_FOLDER
                    / (f"{name}-{len(section) + 1}" if name == "sensitivity" else name),
                )
            )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.filters["figure"] = lambda value, spec=".4f": "" if pd.isna(value) else format(value, spec)
    page = environment.get_template("report.html.jinja").render(
        version=__version__,
        run=run,
        seeds=[each["seed"] for each in next(iter(results.values()))],
        metrics=list(dict.fromkeys([*metrics, *run["test"]])),
        groups=[group for group in _GROUPS if f"{group} {metric}" in summary],
        rows=(summary.sort_values(metric, ascending=False) if metrics else summary).to_dict("index"),
        tests=[]
        if significance is None
        else significance[significance["metric"] == metric].to_dict("records"),
        images=images,
        index=index,
    )
    write_text(folder / REPORT_FILE, page)
    return folder / REPORT_FILE


def _figures(
    results: Results,
    first_runs: dict[str, Path],
    trials: dict[str, pd.DataFrame],
    summary: pd.DataFrame,
    metrics: list[str],
) -> Iterator[tuple[str, Figure]]:
    firsts = {label: runs[0] for label, runs in results.items()}
    metric = next(iter(firsts.values()))["chosen_by"]
    data = load_training_data(next(iter(first_runs.values())))
    yield "long_tail", figures.long_tail(data)
    if metrics:
        yield "results", figures.results_with_intervals(summary, metrics)
    if f"head {metric}" in summary:
        yield "head_and_tail", figures.head_and_tail(summary, metric)
    if histories := {label: run["history"] for label, run in firsts.items() if run["epochs"] > 1}:
        yield "learning_curves", figures.learning_curves(histories, metric)
    curved = [label for label, run in firsts.items() if run["curvature"] and run["model"] in MODELS][
        :_MOST_DISKS
    ]
    if curved:
        embeddings = {label: _item_embedding(first_runs[label], len(data.items)) for label in curved}
        yield "poincare_disk", figures.poincare_disks(embeddings, data.target.matrix().getnnz(axis=0))
    for label, table in trials.items():
        yield "sensitivity", figures.sensitivity(label, table, metric)


@torch.no_grad()
def _item_embedding(run: Path, n_items: int) -> tuple[np.ndarray, float]:
    model = load(run).vector_model("the disk")
    return model.item_tangents()[:n_items].detach().numpy(), model.curvatures()["target"]


def _save(figure: Figure, stem: Path) -> str:
    """Write the figure as PNG and PDF, and return it as a data URL."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    with replacing(stem.with_suffix(".png")) as partial:
        partial.write_bytes(png.getvalue())
    with replacing(stem.with_suffix(".pdf")) as partial:
        figure.savefig(partial, format="pdf", dpi=200)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
