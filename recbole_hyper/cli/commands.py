"""One function for each command. Results go to standard output."""

import csv
import io
import json
import sys
from typing import Any

from rich.console import Console
from rich.table import Table

import recbole_hyper
from recbole_hyper.log import logger


def run(**options: Any) -> None:
    result = recbole_hyper.run(**options)
    title = f"{result['model']}, epoch {result['best_epoch']} of {result['epochs']}"
    table = Table("metric", "validation", "test", title=title)
    for metric in result["valid"] | result["test"]:
        values = (result[part].get(metric) for part in ("valid", "test"))
        table.add_row(metric, *("" if value is None else f"{value:.4f}" for value in values))
    Console().print(table)
    logger.info("Saved in %s", result["output"])


def recommend(path: str, use_gpu: bool = False, **request: Any) -> None:
    recommender = recbole_hyper.load(path, use_gpu=use_gpu)
    for flag, known in (("users", "users"), ("similar_to", "items")):
        # An id may hold a comma itself, as film titles do.
        if flag in request and ("," not in request[flag] or request[flag] not in getattr(recommender, known)):
            request[flag] = [each for each in next(csv.reader([request[flag]]), []) if each.strip()]
    batches = recommender.stream(**request)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    for number, batch in enumerate(batches):
        sys.stdout.write(batch.to_csv(index=False, header=number == 0, lineterminator="\n"))


def export(**options: Any) -> None:
    print(recbole_hyper.export(**options))


def curvature(**options: Any) -> None:
    print(json.dumps(recbole_hyper.curvature(**options), indent=2))
