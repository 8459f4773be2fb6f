"""The `compare` and `report` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_hyper.errors import UserError
from recbole_hyper.experiment.compare import INDEX_FILE
from recbole_hyper.experiment.configure import ConfigFiles, layers_of
from recbole_hyper.experiment.data_sets import Comparisons, run_comparisons
from recbole_hyper.experiment.folder import PER_USER_FILE, RESULT_FILE
from recbole_hyper.files import for_spreadsheets, write_csv, write_text
from recbole_hyper.models.catalogue import find_model
from recbole_hyper.reporting.latex import latex_table
from recbole_hyper.reporting.page import write_page
from recbole_hyper.reporting.sections import Section
from recbole_hyper.reporting.tables import headline_metrics
from recbole_hyper.reporting.verdict import overall_winner, verdicts
from recbole_hyper.settings.run import as_list, require_measured

TABLE_FILE = "table.tex"


def compare(
    models: str | Sequence[str | type] | None = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    jobs: int | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Run models on the same splits, with the same tuning budget, and write tables and a report.

    Returns `results`, `significance` and any `transfer` as DataFrames, the `winner`, the `verdict` in
    words, what `failed` and why, and the folder as `output`.
    """
    layers = layers_of(None, config_files, settings if models is None else settings | {"models": models})
    with run_comparisons(layers, None if output is None else Path(output).expanduser(), jobs) as comparisons:
        folder, sections = comparisons.folder, _sections_of(comparisons)
        results = _together(sections, [each.summary.reset_index() for each in sections])
        significance = _together(sections, [each.significance for each in sections])
        transfer = _together(sections, [each.transfer for each in sections])
        write_csv(folder / "results.csv", for_spreadsheets(results))
        write_csv(folder / PER_USER_FILE, _together(sections, [each.per_user for each in sections]))
        write_csv(folder / "significance.csv", significance)
        if len(transfer):
            write_csv(folder / "transfer.csv", for_spreadsheets(transfer))
        else:
            (folder / "transfer.csv").unlink(missing_ok=True)
        _write_table(folder, sections, None)
        write_page(folder, sections, comparisons.failed, comparisons.classes, None)
    failed = {
        f"{each.label}: " * bool(each.label) + label: problem
        for each in sections
        for label, problem in each.index["failed"].items()
    }
    return {
        "results": results.set_index(["dataset", "model"] if sections[0].label else "model"),
        "significance": significance,
        "transfer": transfer,
        "winner": overall_winner(sections),
        "verdict": verdicts(sections),
        "headline_metrics": list(
            dict.fromkeys(m for each in sections for m in headline_metrics(each.results))
        ),
        "failed": comparisons.failed | failed,
        "output": str(folder),
    }


def report(
    path: str | Path,
    *,
    table_metrics: str | Sequence[str] | None = None,
    colour_by: str | None = None,
    model: str | type | Sequence[str | type] | None = None,
) -> Path:
    """Write report.html for a run or a comparison, with its figures as PNG and PDF. Returns the page.

    With `table_metrics`, table.tex is written with those columns. `colour_by` names the column of
    `item_data` that colours the disks. A class of your own gets a disk if it is named as `model`.
    """
    folder, failed = Path(path).expanduser(), {}
    if (folder / INDEX_FILE).is_file():
        comparisons = Comparisons.open(folder)
        sections, failed = _sections_of(comparisons), comparisons.failed
    elif (folder / RESULT_FILE).is_file():
        sections = [Section.of_run(folder)]
    else:
        raise UserError(
            f"{folder} holds no finished run or comparison. Name the folder that `run` or `compare` wrote."
        )
    if table_metrics is not None:
        _write_table(folder, sections, as_list(table_metrics))
    return write_page(
        folder, sections, failed, [find_model(each) for each in as_list(model) or []], colour_by
    )


def _sections_of(comparisons: Comparisons) -> list[Section]:
    return [Section.of_comparison(label, each) for label, each in comparisons.by_label.items()]


def _together(sections: list[Section], tables: Sequence[pd.DataFrame | None]) -> pd.DataFrame:
    """One below another, under a first column `dataset` if there are several."""
    present = {each.label: table for each, table in zip(sections, tables, strict=True) if table is not None}
    if not present or "" in present:
        return present.get("", pd.DataFrame())
    return pd.concat(present, names=["dataset"]).reset_index(level=0).reset_index(drop=True)


def _write_table(folder: Path, sections: list[Section], asked: list[str] | None) -> None:
    metrics = [
        require_measured(asked or each.index.get("table_metrics") or [], list(each.run["test"]))
        or headline_metrics(each.results)
        for each in sections
    ]
    write_text(folder / TABLE_FILE, latex_table(sections, metrics))
