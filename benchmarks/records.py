"""PolarAE with its defaults against the published records. Finished runs are kept, and not run again.

python benchmarks/records.py [ROW ...] [--seeds 0 1 2] [--output saved/records] [--data_path dataset]
"""

import argparse
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

import recbole_hyper

PROPERTIES = Path(__file__).parent.parent / "properties"


@dataclass(frozen=True)
class Row:
    benchmark: str
    record: dict[str, float]
    settings: dict[str, object] = field(default_factory=dict)


_GOWALLA, _CD = {"recall@20": 0.1941, "ndcg@20": 0.1616}, {"recall@20": 0.1586, "ndcg@10": 0.0848}
_BEAUTY, _TOYS = {"hit@10": 0.1008, "ndcg@10": 0.0611}, {"hit@10": 0.1089, "ndcg@10": 0.0685}
_GAME, _VIDEO = {"hit@10": 0.0919, "ndcg@10": 0.0463}, {"hit@10": 0.1317, "ndcg@10": 0.0649}
_KITCHEN = {"hit@10": 0.2438, "ndcg@10": 0.1427}
ROWS = {
    "gowalla": Row("gowalla-ngcf", _GOWALLA),
    "yelp": Row("yelp2018-ngcf", {"recall@20": 0.0744, "ndcg@20": 0.0617}),
    "cd": Row("amazon-cd-hgcf", _CD),
    "cd-50": Row("amazon-cd-hgcf", _CD, {"embedding_size": 50, "blend": "none"}),
    "beauty": Row("beauty-s3rec", _BEAUTY),
    "beauty-tags": Row("beauty-s3rec", _BEAUTY, {"item_data": True}),
    "toys": Row("toys-s3rec", _TOYS),
    "toys-tags": Row("toys-s3rec", _TOYS, {"item_data": True}),
    "game": Row("game-cdrib", _GAME),
    "game-no-twins": Row("game-cdrib", _GAME, {"remove_twins": True}),
    "video": Row("video-cdrib", _VIDEO),
    "video-no-twins": Row("video-cdrib", _VIDEO, {"remove_twins": True}),
    "food": Row("food-abxi", {"hit@10": 0.3243, "ndcg@10": 0.1971}),
    "kitchen": Row("kitchen-abxi", _KITCHEN),
    "kitchen-alone": Row("kitchen-abxi", _KITCHEN, {"source_weight": 0}),
    # Our rivals against their own published figures. ChebyCF's settings are fixed, so it needs no validation.
    "chebycf": Row("gowalla-ngcf", _GOWALLA, {"model": "ChebyCF", "eval_step": 0, "retrain": False}),
    "sasrec": Row("beauty-s3rec", {"hit@10": 0.0928, "ndcg@10": 0.0523}, {"model": "SASRec"}),
}


def result_of(name: str, seed: int, output: Path, data_path: Path) -> dict:
    row, kept = ROWS[name], output / f"{name}-seed{seed}.json"
    if not kept.exists():
        started = time.perf_counter()
        result = recbole_hyper.run(
            config_files=PROPERTIES / f"{row.benchmark}.yaml",
            output=kept.with_suffix(""),
            overwrite=True,
            seed=seed,
            data_path=data_path,
            show_progress=False,
            **row.settings,
        )
        kept.write_text(json.dumps(result | {"wall_seconds": time.perf_counter() - started}))
    return json.loads(kept.read_text())


def line_of(name: str, results: list[dict]) -> str:
    """Time and memory are the first seed's."""
    record = ROWS[name].record
    ours = {metric: mean(each["test"][metric] for each in results) for metric in record}
    cells = [
        name,
        " / ".join(record),
        " / ".join(f"{each:.4f}" for each in record.values()),
        " / ".join(f"{each:.4f}" for each in ours.values()),
        " / ".join(f"{ours[metric] / record[metric]:.3f}" for metric in record),
        f"{results[0]['wall_seconds']:.0f} s",
        f"{results[0]['memory_mb']:.0f} MB",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--output", type=Path, default=Path("saved/records"))
    parser.add_argument("--data_path", type=Path, default=Path("dataset"))
    given = parser.parse_args()
    for name in given.rows or ROWS:
        print(line_of(name, [result_of(name, seed, given.output, given.data_path) for seed in given.seeds]))
