"""The `compare` and `report` commands."""

from pathlib import Path
from typing import Any

from recbole_hyper.errors import UserError
from recbole_hyper.experiment.compare import INDEX_FILE, Comparison, read_result, run_comparison
from recbole_hyper.experiment.configure import ConfigFiles, layers_of
from recbole_hyper.experiment.folder import PER_USER_FILE, RESULT_FILE
from recbole_hyper.experiment.significance import paired_tests
from recbole_hyper.files import write_csv, write_text
from recbole_hyper.reporting import tables
from recbole_hyper.reporting.page import write_page


def compare(
    models: Any = None,
    config_files: ConfigFiles = None,
    *,
    output: str | Path | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run models on the same splits, with the same tuning budget, and write tables and a report.

    Returns `results` and `significance` as DataFrames, what `failed` and why, and the folder as `output`.
    """
    layers = layers_of(None, config_files, settings if models is None else settings | {"models": models})
    with run_comparison(layers, None if output is None else Path(output).expanduser(), jobs) as comparison:
        folder, results, per_user = comparison.folder, comparison.results(), comparison.per_user()
        summary, significance = (
            tables.summary_table(results),
            paired_tests(per_user, comparison.index["reference"]),
        )
        metrics = tables.headline_metrics(results)
        write_csv(folder / "results.csv", tables.for_spreadsheets(summary))
        write_csv(folder / PER_USER_FILE, per_user)
        write_csv(folder / "significance.csv", significance)
        write_text(folder / "table.tex", tables.latex_table(summary, metrics))
        report(folder)
    return {
        "results": summary,
        "significance": significance,
        "headline_metrics": metrics,
        "failed": comparison.index["failed"],
        "output": str(folder),
    }


def report(path: str | Path) -> Path:
    """Write report.html for a run or a comparison, with its figures as PNG and PDF. Returns the page."""
    folder = Path(path).expanduser()
    if (folder / INDEX_FILE).is_file():
        comparison = Comparison.open(folder)
        first_runs = {label: runs[0] for label, runs in comparison.runs.items()}
        significance = paired_tests(comparison.per_user(), comparison.index["reference"])
        return write_page(
            folder, comparison.results(), first_runs, comparison.trials(), significance, comparison.index
        )
    if not (folder / RESULT_FILE).is_file():
        raise UserError(
            f"{folder} holds no finished run or comparison. Name the folder that `run` or `compare` wrote."
        )
    result = read_result(folder)
    return write_page(folder, {result["model"]: [result]}, {result["model"]: folder}, {}, None, {})
