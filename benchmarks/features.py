"""Every feature through every interface, with its memory."""

import functools
import gc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from contenders import Ours, Stock, part
from made_up import write_pair
from timing import in_a_new_process, print_table, readable, seconds_of

import recbole_hyper
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.memory import PeakMemory
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.serving.model_file import save_model
from recbole_hyper.serving.saved import SavedModel

# Rows, users and items.
SHAPES = {
    "small": (20_000, 1_000, 1_000),
    "wide": (200_000, 2_000, 60_000),
    "large": (1_000_000, 100_000, 20_000),
}
MODELS = ("PolarAE", "HCTS", "HGCF", "HAE", "HVAE")
COMPARISON = {"models": "HGCF", "baselines": "Pop", "seeds": "0", "epochs": 1}

Cell = tuple[str, str]


def measured(work: Callable[[], Any]) -> str:
    gc.collect()
    with PeakMemory() as memory:
        return f"{readable(seconds_of(work))}, +{memory.megabytes:.0f} MB"


def python_api(files: dict[str, Path]) -> Iterator[Cell]:
    config = recbole_hyper.configure("HCTS", **files)
    yield "load", measured(lambda: read_corpus(config.settings))
    corpus = read_corpus(config.settings)
    yield "split", measured(lambda: prepare(corpus, config))
    yield "curvature", measured(lambda: recbole_hyper.curvature(data=files["data"]))
    for model in reversed(MODELS):
        ours = Ours(model, **files)
        yield f"epoch of {model}", measured(ours.epoch)
    yield "evaluation", measured(ours.evaluate)
    path, served = (
        files["data"].with_name("model.safetensors"),
        ours.corpus.data.renumbered(ours.data.training),
    )
    saved = SavedModel(ours.training.trained, served, ours.corpus.readings, {}, None)
    yield "save", measured(lambda: save_model(path, saved))
    yield "load model", measured(lambda: recbole_hyper.load(path))
    recommender = recbole_hyper.load(path)
    yield "recommend for one", measured(functools.partial(recommender.recommend, recommender.users[0]))
    yield "recommend for all", measured(lambda: recommender.recommend(all=True))
    yield "export", measured(lambda: recbole_hyper.export(path))
    yield "fit, of one epoch", measured(lambda: recbole_hyper.fit(**files, epochs=1))
    folder = path.with_name("comparison")
    yield "compare", measured(lambda: recbole_hyper.compare(output=folder, **files, **COMPARISON))
    yield "report", measured(lambda: recbole_hyper.report(folder))


def command_line(files: dict[str, Path]) -> Iterator[Cell]:
    def command(*words: Any, **flags: Any) -> str:
        script = "import recbole_hyper.cli as cli; assert cli.main() == 0"
        _, seconds, peak = in_a_new_process(
            script, *words, *(f"--{key}={each}" for key, each in flags.items())
        )
        return f"{readable(seconds)}, {peak * 1024:.0f} MB"

    folder = files["data"].parent
    yield "curvature", command("curvature", data=files["data"])
    for model in MODELS:
        yield f"epoch of {model}", command(model=model, epochs=1, output=folder / model, **files)
    user = recbole_hyper.load(folder / MODELS[0]).users[0]
    yield "recommend for one", command("recommend", folder / MODELS[0], users=user)
    yield "recommend for all", command("recommend", folder / MODELS[0], "--all")
    yield "export", command("export", folder / MODELS[0])
    yield "fit, of one epoch", command("fit", epochs=1, output=folder / "fitted", **files)
    yield "compare", command("compare", output=folder / "compared", **files, **COMPARISON)
    yield "report", command("report", folder / "compared")


def stock_pipeline(files: dict[str, Path]) -> Iterator[Cell]:
    folder = files["data"].parent
    rows = pd.read_csv(files["data"]).rename(columns=lambda name: f"{name}:token")
    rows.to_csv(folder / f"{folder.name}.inter", sep="\t", index=False)
    for model in (each for each in reversed(MODELS) if each != "HCTS"):  # it has no loaders for two domains
        stock = Stock(model, folder.name, folder.parent)
        yield f"epoch of {model}", measured(stock.epoch)
    yield "evaluation", readable(part(stock.evaluate, stock.valid, 10))


INTERFACES = {"Python": python_api, "command": command_line, "stock": stock_pipeline}


def report(shapes: list[str]) -> None:
    for shape in shapes:
        files = write_pair(Path(shape).absolute(), *SHAPES[shape])
        columns = {name: dict(cells(files)) for name, cells in INTERFACES.items()}
        rows = ([work, *(each.get(work, "") for each in columns.values())] for work in columns["Python"])
        print_table(["{}: {:,} rows, {:,} users, {:,} items".format(shape, *SHAPES[shape]), *columns], rows)
