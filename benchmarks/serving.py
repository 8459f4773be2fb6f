"""The time of one request, against a bare matrix-vector product and `topk` of the same size."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from made_up import write_pair
from timing import print_table, readable, seconds_of

import recbole_hyper
from recbole_hyper.models.polar.terms import TERMS

CALLS = 300
FIXED = {"learns_order": True, "recency": 1, "temperature": 0.18, "smoothing_hops": 1, "epochs": 1}


def model_with(n_items: int, folder: Path) -> recbole_hyper.Recommender:
    """PolarAE at its slowest: with every term of the blend, on a log with times and tags."""
    kept = folder / f"{n_items}.safetensors"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as scratch:
            rows = pd.read_csv(write_pair(Path(scratch), 20 * n_items, n_items, 2 * n_items)["data"])
        ids = np.arange(n_items)
        items = pd.DataFrame({"item_id": ids, "shelf": ids // 100, "size": ids % 3, "title": ids})
        rows["timestamp"] = 1_790_000_000 + np.arange(len(rows))
        recbole_hyper.fit(
            rows, item_data=items, blend_weights=dict.fromkeys(TERMS, 0.1), **FIXED, show_progress=False
        ).save(kept)
    return recbole_hyper.load(kept)


def lines_of(model: recbole_hyper.Recommender) -> list[tuple[str, ...]]:
    random, users, items = np.random.default_rng(0), np.array(model.users), np.array(model.items)
    table = torch.randn(len(items), model.shelf.trained.config["embedding_size"])
    vector = torch.randn(table.shape[1])
    requests = {
        "a known user": dict,
        "with 3 fresh clicks, a tag and 20 items left out": lambda: {
            "recent": random.choice(items, 3).tolist(),
            "where": {"size": 1},
            "exclude": random.choice(items, 20).tolist(),
        },
        "100 candidates": lambda: {"candidates": random.choice(items, 100).tolist()},
        "with reasons": lambda: {"explain": True},
    }
    lines = []
    for name, request_of in requests.items():
        ours, bare = [], []
        for user in random.choice(users, CALLS).tolist():  # in turns, to share slow spells
            request = {"users": user, **request_of()}
            ours.append(seconds_of(lambda request=request: model.recommend(**request)))
            bare.append(seconds_of(lambda: (table @ vector).topk(10)))
        own, peer = statistics.median(ours), statistics.median(bare)
        lines.append((f"{len(items):,}", name, readable(own), readable(peer), f"{own / peer:.2f}"))
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", nargs="+", type=int, default=[10_000, 40_000])
    parser.add_argument("--output", type=Path, default=Path("saved/serving"))
    given = parser.parse_args()
    lines = [line for count in given.items for line in lines_of(model_with(count, given.output))]
    print_table(("items", "request", "recommend", "bare", "ratio"), lines)
