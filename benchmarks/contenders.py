"""Our harness and RecBole's own pipeline, ready to be timed."""

import itertools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer
from timing import race

import recbole_hyper
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.experiment.training import Training
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.reading.public import locate

DATA = Path(os.environ.get("RECBOLE_HYPER_DATA", "dataset")).absolute()
PROPERTIES = Path(__file__).absolute().parent.parent / "properties"


class Ours:
    def __init__(self, model: str, **settings: Any) -> None:
        quiet = {"data_path": DATA, "show_progress": False, "eval_step": 0}
        self.config = recbole_hyper.configure(model, **quiet | settings)
        self.corpus = read_corpus(self.config.settings)
        self.data = prepare(self.corpus, self.config)
        self.training = Training(self.config, self.data.training, self.data.valid)
        if not self.config.settings.eval_step:
            self.training.record.chosen = {}  # or PolarAE's first epoch would include its choices
        self.train, _ = (
            self.training.loader,
            self.training.trainer,
        )  # built now, so that no epoch pays for them

    def epoch(self) -> None:
        self.training.fit([("BOTH", len(self.training.record.history) + 1)])

    def evaluate(self) -> None:
        self.training.validation.measure(self.config["metrics"])


def stock_config(model: str, dataset: str, folder: Path = DATA, **settings: Any) -> Config:
    settings = {"data_path": f"{locate(dataset, folder).parent.parent}/", **settings}
    with mock.patch.object(sys, "argv", ["benchmark"]):
        return Config(model, dataset, config_dict=settings)


class Stock:
    """Some of its passes take many minutes, so `part` times their first batches and scales up."""

    def __init__(self, model: str, dataset: str, folder: Path = DATA, **settings: Any) -> None:
        self.config = config = stock_config(model, dataset, folder, **settings)
        self.train, self.valid, _ = data_preparation(config, create_dataset(config))
        instance = get_model(model)(config, self.train.dataset).to(config["device"])
        self.trainer = get_trainer(config["MODEL_TYPE"], model)(config, instance)

    def epoch(self) -> None:
        self.trainer._train_epoch(self.train, 0)

    def evaluate(self) -> None:
        self.trainer.evaluate(self.valid, load_best_model=False)

    def evaluation_seconds(self) -> tuple[float, float]:
        """With the default `eval_batch_size`, and with the best of three larger ones."""
        times = []
        for size, batches in ((4096, 150), (2**20, 40), (2**22, 10), (2**24, 3)):
            self.config["eval_batch_size"] = size
            self.valid = type(self.valid)(self.config, self.valid._dataset, self.valid._sampler)
            times.append(part(self.evaluate, self.valid, batches))
        return times[0], min(times[1:])


def part(work: Callable[[], Any], loader: Any, batches: int) -> float:
    """The seconds of a pass over `loader`, from those of its first batches."""
    whole, batches = type(loader).__iter__, min(batches, len(loader))
    with mock.patch.object(type(loader), "__iter__", lambda self: itertools.islice(whole(self), batches)):
        return race(work, rounds=1)[0] * len(loader) / batches
