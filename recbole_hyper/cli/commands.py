"""One function for each command. Results go to standard output."""

import csv
import io
import json
import sys
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

import recbole_hyper
from recbole_hyper import processes
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger


def fit(**options: Any) -> None:
    from recbole_hyper.experiment.fit import fit_and_report

    own = {
        key: options.pop(key)
        for key in ("model", "config_files", "output", "resume", "overwrite")
        if key in options
    }
    result = fit_and_report(**own, settings=options, always_saves=True)[0]
    if not processes.is_leader():
        return
    _print_metrics(result, "estimate", "on held-out rows")
    logger.info(
        "It then learned from all %s rows. Saved in %s",
        f"{result['refit']['interactions']:,}",
        result["output"],
    )


def run(**options: Any) -> None:
    result = recbole_hyper.run(**options)
    if not processes.is_leader():
        return
    title = f"{result['model'].rpartition(':')[2]}, epoch {result['best_epoch']} of {result['epochs']}"
    table = Table("metric", "validation", "test", title=title)
    for metric in result["valid"] | result["test"]:
        values = (result[part].get(metric) for part in ("valid", "test"))
        table.add_row(metric, *("" if value is None else f"{value:.4f}" for value in values))
    Console().print(table)
    logger.info("Saved in %s", result["output"])


def recommend(path: str, use_gpu: bool = False, model: str | None = None, **request: Any) -> None:
    from recbole_hyper.serving.output import write_csv_to

    recommender = recbole_hyper.load(path, use_gpu=use_gpu, model=model)
    for flag, known in (("users", "users"), ("similar_to", "items")):
        # An id may hold a comma itself, as film titles do.
        if flag in request and ("," not in request[flag] or request[flag] not in getattr(recommender, known)):
            request[flag] = [each for each in next(csv.reader([request[flag]]), []) if each.strip()]
    if "output" in request:
        logger.info("Saved in %s", recommender.recommend(**request))
        return
    spreadsheet = request.pop("spreadsheet", False)
    batches = recommender.stream(**request)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    write_csv_to(sys.stdout, batches, spreadsheet=spreadsheet)


def update(**options: Any) -> None:
    if isinstance(options.get("source_data"), list):
        raise UserError("update takes the rows of one source at a time. Run it once for each.")
    logger.info("Saved in %s", recbole_hyper.update(**options))


def evaluate(**options: Any) -> None:
    as_json, result = options.pop("json", False), recbole_hyper.evaluate(**options)
    if as_json:
        print(json.dumps(result, indent=2))
        return
    _print_metrics(result, "test", f"on {result['rows']:,} rows of {result['users_scored']:,} users")


def _print_metrics(result: dict[str, Any], heading: str, on_what: str) -> None:
    table = Table("metric", heading, title=f"{result['model'].rpartition(':')[2]}, {on_what}", min_width=30)
    for metric, value in result["test"].items():
        table.add_row(metric, f"{value:.4f}")
    Console().print(table)


def export(**options: Any) -> None:
    print(recbole_hyper.export(**options))


def curvature(**options: Any) -> None:
    print(json.dumps(recbole_hyper.curvature(**options), indent=2))


def tune(**options: Any) -> None:
    result = recbole_hyper.tune(**options)
    table = Table(
        "setting", "best", title=f"validation {result['metric']} {result['value']:.4f}", min_width=30
    )
    for key, value in result["settings"].items():
        table.add_row(Text(key), Text(str(value)))
    Console().print(table)
    logger.info("Saved in %s. Run the winner with --config_files=%s/best.yaml", *[result["output"]] * 2)


def compare(**options: Any) -> None:
    result = recbole_hyper.compare(**options)
    metrics, failed, results = result["headline_metrics"], result["failed"], result["results"]
    table = Table(
        *results.index.names, *metrics, "seconds", title="test, mean ± standard deviation over the seeds"
    )
    for row in results.reset_index().to_dict("records"):
        cells = [
            f"{row[metric]:.4f} ± {row[f'{metric} std']:.4f}".removesuffix(" ± nan") for metric in metrics
        ]
        table.add_row(
            *(Text(row[name]) for name in results.index.names), *cells, f"{row['train seconds']:.1f}"
        )
    Console().print(table)
    if len(transfer := result["transfer"]):
        for (direction, model), rows in transfer.groupby(["dataset", "model"], sort=False):
            table = Table(
                "target rows", "users", "with", "without", "ratio", "p", title=Text(f"{model}, {direction}")
            )
            for row in rows.itertuples():
                scores = f"{row.with_source:.4f}", f"{row.without_source:.4f}", f"{row.ratio:.2f}"
                table.add_row(row.target_rows, f"{row.users:,}", *scores, f"{row.p_adjusted:.2g}")
            Console().print(table)
    print(*result["verdict"], sep="\n")
    logger.info("Saved in %s. Open report.html there.", result["output"])
    if failed:
        raise UserError("These failed, and are left out: " + "; ".join(map(": ".join, failed.items())))


def report(**options: Any) -> None:
    print(recbole_hyper.report(**options))
