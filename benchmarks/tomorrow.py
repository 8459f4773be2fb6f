"""What `update` and `start_from` recover of a full retraining, on Kitchen.

The last tenth of its rows is the test. Yesterday's model lacks the last tenth of the others.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from timing import print_table, readable

import recbole_hyper
from recbole_hyper.reading.public import locate


def kitchen(data_path: Path) -> pd.DataFrame:
    """With its dates, which the benchmark's own files replace by places."""
    folder = locate("kitchen-abxi", data_path, "inter").parent
    domains = dict(json.loads((folder / "afk-map_item_50.txt").read_bytes()).values())
    lines = map(str.split, (folder / "afk-afk_50_preprocessed.txt").read_text().splitlines())
    events = [(int(user), *map(int, event.split("|"))) for user, *own in lines for event in own]
    rows = pd.DataFrame(events, columns=["user_id", "item_id", "timestamp"])
    return rows[rows["item_id"].map(domains) == 1]


def measured(
    name: str, make: Callable[[], recbole_hyper.Recommender], test: pd.DataFrame, folder: Path
) -> dict:
    kept = folder / f"{name}.json"
    if not kept.exists():
        started = time.perf_counter()
        model = make()
        seconds = time.perf_counter() - started
        model.save(kept.with_suffix(".safetensors"))
        ndcg = recbole_hyper.evaluate(model, test, metrics="NDCG")["test"]["ndcg@10"]
        kept.write_text(json.dumps({"seconds": seconds, "ndcg": ndcg}))
    return json.loads(kept.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_path", type=Path, default=Path("dataset"))
    parser.add_argument("--output", type=Path, default=Path("saved/tomorrow"))
    given = parser.parse_args()
    rows = kitchen(given.data_path)
    cutoff = rows["timestamp"].quantile(0.9, interpolation="lower")
    known, test = rows[rows["timestamp"] <= cutoff], rows[rows["timestamp"] > cutoff]
    test = test[
        ~test.set_index(["user_id", "item_id"]).index.isin(known.set_index(["user_id", "item_id"]).index)
    ]
    is_old = known["timestamp"] <= known["timestamp"].quantile(0.9, interpolation="lower")
    old, quiet = given.output / "yesterday.safetensors", {"show_progress": False}
    results = {
        "yesterday": measured(
            "yesterday", lambda: recbole_hyper.fit(known[is_old], **quiet), test, given.output
        )
    }
    loaded = recbole_hyper.load(old)
    ways = {
        "retraining": lambda: recbole_hyper.fit(known, **quiet),
        "update": lambda: loaded.update(known[~is_old]),
        "start_from": lambda: recbole_hyper.fit(known, start_from=old, **quiet),
    }
    results |= {name: measured(name, make, test, given.output) for name, make in ways.items()}
    base, full = results["yesterday"]["ndcg"], results["retraining"]
    print_table(
        ("model", "NDCG@10", "share of the gain", "time", "share of the time"),
        (
            (
                name,
                f"{each['ndcg']:.4f}",
                f"{(each['ndcg'] - base) / (full['ndcg'] - base):.0%}",
                readable(each["seconds"]),
                f"{each['seconds'] / full['seconds']:.1%}",
            )
            for name, each in results.items()
        ),
    )
