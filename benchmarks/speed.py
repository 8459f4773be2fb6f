"""Time each feature beside its peer, in one run. Prints the table of docs/speed.md.

Usage: RECBOLE_HYPER_DATA=folder python benchmarks/speed.py [case ...]
The folder holds DoubanBook, DoubanMusic and Gowalla as atomic files.
"""

import contextlib
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model

import recbole_hyper
from recbole_hyper.data.public import locate
from recbole_hyper.experiment.evaluation import evaluate
from recbole_hyper.experiment.training import Training

DATA = Path(os.environ.get("RECBOLE_HYPER_DATA", "dataset")).absolute()
DOUBAN = Path(__file__).absolute().parent.parent / "properties/douban_book_music.yaml"
ROUNDS = 5

# The work, our seconds, the peer, and its seconds.
Row = tuple[str, float, str, float]


def race(*contenders: Callable[[], Any], rounds: int = ROUNDS) -> list[float]:
    """Each one's median seconds. They take turns, so that a slow spell of the machine hits all alike."""
    seconds: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for times, contender in zip(seconds, contenders, strict=True):
            started = time.perf_counter()
            contender()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times.append(time.perf_counter() - started)
    return [statistics.median(times[1:]) for times in seconds]


def stock_config(model: str, dataset: str, **settings: Any) -> Config:
    folder = locate(dataset, DATA).parent.parent
    with mock.patch.object(sys, "argv", ["benchmark"]):
        return Config(model, dataset, config_dict={"data_path": f"{folder}/", **settings})


def stock(model: str, dataset: str, **settings: Any) -> tuple[Trainer, Any, Any]:
    config = stock_config(model, dataset, **settings)
    train, valid, _ = data_preparation(config, create_dataset(config))
    return Trainer(config, get_model(model)(config, train.dataset).to(config["device"])), train, valid


def ours(model: str, **settings: Any) -> tuple[Callable[[], None], Training]:
    """A function that trains one more epoch, as `run` does, and the training that it drives."""
    config = recbole_hyper.configure(model, data_path=DATA, show_progress=False, eval_step=0, **settings)
    train, valid, _ = recbole_hyper.load_data(config)
    training = Training(config, train, valid)

    def epoch() -> None:
        training.fit([("BOTH", len(training.record.history) + 1)])

    return epoch, training


def hcts_step() -> Iterator[Row]:
    epoch, training = ours("HCTS", config_files=DOUBAN)
    filters = {
        "load_col": {"inter": ["user_id", "item_id", "rating"]},
        "val_interval": {"rating": "[3,inf)"},
        "user_inter_num_interval": "[5,inf)",
        "item_inter_num_interval": "[5,inf)",
    }
    trainer, train, _ = stock("LightGCN", "DoubanMusic", n_layers=3, train_batch_size=4096, **filters)
    own, peer = race(epoch, lambda: trainer._train_epoch(train, 0), rounds=15)
    yield (
        "HCTS step, Douban pair",
        own / len(training.train),
        "LightGCN step, target alone",
        peer / len(train),
    )


def hae_epoch() -> Iterator[Row]:
    epoch, training = ours("HAE", dataset="ml-1m")
    config = training.config

    def epoch_and_evaluation() -> None:
        epoch()
        evaluate(config, training.model, training.valid, config["metrics"])

    for label, scores in (("MultiVAE", 4096), ("MultiVAE, `eval_batch_size` tuned", 2**22)):
        trainer, train, valid = stock(
            "MultiVAE", "ml-1m", train_batch_size=config["train_batch_size"], eval_batch_size=scores
        )

        def peer_epoch(trainer: Trainer = trainer, train: Any = train, valid: Any = valid) -> None:
            trainer._train_epoch(train, 0)
            trainer.evaluate(valid, load_best_model=False)

        own, peer = race(epoch_and_evaluation, peer_epoch, rounds=3)
        yield "HAE epoch and evaluation, ML-1M", own, label, peer


def loading() -> Iterator[Row]:
    config, peer_config = (
        recbole_hyper.configure("BPR", dataset="ml-1m", data_path=DATA),
        stock_config("BPR", "ml-1m"),
    )
    own, peer = race(
        lambda: recbole_hyper.load_data(config),
        lambda: data_preparation(peer_config, create_dataset(peer_config)),
        rounds=3,
    )
    yield "load and split ML-1M", own, "`create_dataset`, `data_preparation`", peer


def recommending() -> Iterator[Row]:
    for model in ("HGCF", "HAE"):
        recbole_hyper.run(
            model, dataset="Gowalla", data_path=DATA, epochs=1, eval_step=0, output=model, show_progress=False
        )
        recommender, folder = recbole_hyper.load(model), recbole_hyper.export(model)
        users, items = (torch.from_numpy(np.load(folder / f"{kind}.npy")) for kind in ("users", "items"))

        def bare(users: torch.Tensor, items: torch.Tensor = items) -> None:
            for batch in users.split(256):
                (batch @ items.T).topk(10)

        own, peer = race(
            lambda each=recommender: each.recommend(all=True), lambda each=users: bare(each), rounds=3
        )
        memory = peak_megabytes("recommend", model, "--all")
        yield (
            f"top 10 for all Gowalla users, {model} (the command peaks at {memory} MB)",
            own,
            "bare product and `topk`",
            peer,
        )
        own, peer = race(
            lambda each=recommender: each.recommend("7"), lambda each=users: bare(each[:1]), rounds=200
        )
        yield f"top 10 for one Gowalla user, {model}", own, "bare product and `topk`", peer


def peak_megabytes(*arguments: str) -> int:
    """Linux only. `ru_maxrss` would also count the memory of this process, from which the child forks."""
    script = (
        "import sys, recbole_hyper.cli as cli; cli.main(); sys.stderr.write(open('/proc/self/status').read())"
    )
    finished = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return int(finished.stderr.split("VmHWM:")[1].split()[0]) // 1024


def curvature() -> Iterator[Row]:
    def plain_delta(distances: torch.Tensor) -> float:
        table = distances.numpy()
        products = (table[0, :, None] + table[0] - table) / 2
        return max(float((np.minimum(row[:, None], products).max(0) - row).max()) for row in products)

    def with_plain_delta() -> None:
        with mock.patch("recbole_hyper.geometry.curvature.gromov_delta", plain_delta):
            recbole_hyper.curvature(dataset="ml-1m", data_path=DATA)

    own, peer = race(
        lambda: recbole_hyper.curvature(dataset="ml-1m", data_path=DATA), with_plain_delta, rounds=1
    )
    yield "`curvature` of ML-1M, with loading", own, "the same with NumPy's plain max-min product", peer


CASES = {case.__name__: case for case in (hcts_step, hae_epoch, loading, recommending, curvature)}


def readable(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    recbole_hyper.register()
    print("| work | ours | peer | its time | ours ÷ peer |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)  # stock RecBole writes logs where it runs
        for name in sys.argv[1:] or CASES:
            for work, own, peer_name, peer in CASES[name]():
                print(
                    f"| {work} | {readable(own)} | {peer_name} | {readable(peer)} | {own / peer:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
