"""report.html: one page that needs no other file."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import matplotlib as mpl
import pandas as pd
import torch
from matplotlib.figure import Figure

from recbole_hyper import __version__
from recbole_hyper.experiment.folder import FIGURES_FOLDER, REPORT_FILE
from recbole_hyper.files import replacing, write_text
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import VectorModel
from recbole_hyper.reporting import figures
from recbole_hyper.reporting.disks import Points, poincare_disks
from recbole_hyper.reporting.sections import SIGNIFICANT, Section
from recbole_hyper.reporting.tables import headline_metrics, ranked, spelt
from recbole_hyper.reporting.verdict import verdicts, was_still_rising
from recbole_hyper.serving.model_file import load_model, load_training_data

_DISKS_PER_FIGURE = 4


def write_page(
    folder: Path,
    sections: list[Section],
    failed: dict[str, str],
    classes: Sequence[type],
    colour_by: str | None,
) -> Path:
    """`classes` are those of the user's own that may be run, to draw their points."""
    (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
    images: list[dict[str, list[str]]] = []
    with mpl.rc_context(figures.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in a script that the font lacks
        for number, section in enumerate(sections, 1):
            own: dict[str, list[str]] = {}
            images.append(own)
            for name, figure in _figures(section, classes, colour_by):
                count = len(own.setdefault(name, [])) + 1
                stem = (
                    f"{number}-" * bool(section.label)
                    + name
                    + f"-{count}" * (name == "sensitivity" or count > 1)
                )
                own[name].append(_save(figure, folder / FIGURES_FOLDER / stem))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["figure"] = lambda value, spec=".4f": "" if pd.isna(value) else format(value, spec)
    environment.filters["spelt"] = spelt
    environment.tests["still_rising"] = was_still_rising
    page = environment.get_template("report.html.jinja").render(
        version=__version__,
        verdicts=verdicts(sections),
        failed=failed,
        sections=sections,
        all_images=images,
        significant=SIGNIFICANT,
        headline_metrics=headline_metrics,
        ranked=ranked,
    )
    write_text(folder / REPORT_FILE, page)
    return folder / REPORT_FILE


def _figures(
    section: Section, classes: Sequence[type], colour_by: str | None
) -> Iterator[tuple[str, Figure]]:
    summary, metric = section.summary, section.metric
    firsts = {label: runs[0] for label, runs in section.results.items()}
    if section.transfer is not None and len(section.transfer):
        yield "transfer", figures.transfer(section.transfer, metric)
    yield "long_tail", figures.long_tail(load_training_data(next(iter(section.first_runs.values()))))
    if metrics := headline_metrics(section.results):
        yield "results", figures.results_with_intervals(summary, metrics)
    if f"head {metric}" in summary:
        yield "head_and_tail", figures.head_and_tail(summary, metric)
    if histories := {label: run["history"] for label, run in firsts.items() if run["epochs"] > 1}:
        yield "learning_curves", figures.learning_curves(histories, metric)
    own = {catalogue.name_of(each): each for each in classes}
    curved = [
        label
        for label, run in firsts.items()
        if "target" in run["curvature"] and (run["model"] in catalogue.MODELS or run["model"] in own)
    ]
    for start in range(0, len(curved), _DISKS_PER_FIGURE):
        points = {
            label: found
            for label in curved[start : start + _DISKS_PER_FIGURE]
            if (found := _points(section.first_runs[label], own.get(firsts[label]["model"])))
        }
        if points:
            yield "poincare_disk", poincare_disks(points, colour_by)
    for label, table in section.trials.items():
        yield "sensitivity", figures.sensitivity(label, table, metric)


@torch.no_grad()
def _points(run: Path, model_class: type | None) -> Points | None:
    trained = load_model(run, model=model_class).trained
    if not isinstance(model := trained.model, VectorModel):
        return None
    tangents = model.item_tangents()[: trained.n_items].detach().numpy()
    return Points(tangents, model.curvatures()["target"], trained.learned)


def _save(figure: Figure, stem: Path) -> str:
    """Write the figure as PNG and PDF, and return it as a data URL."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    with replacing(stem.with_suffix(".png")) as partial:
        partial.write_bytes(png.getvalue())
    with replacing(stem.with_suffix(".pdf")) as partial:
        figure.savefig(partial, format="pdf", dpi=200)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
