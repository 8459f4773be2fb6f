"""The `curvature` command."""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from recbole_hyper.experiment.configure import ConfigFiles, layers_of, resolve
from recbole_hyper.experiment.pipeline import read_corpus, split_corpus
from recbole_hyper.geometry.curvature import estimate_curvature
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.layering import combine


class _Sampling(Strict):
    trials: int = Field(ge=1, le=1000)
    sample_size: int = Field(ge=4, le=10_000)
    rank: int = Field(ge=1)


def curvature(
    config_files: ConfigFiles = None,
    *,
    trials: int = 10,
    sample_size: int = 1500,
    rank: int = 100,
    **settings: Any,
) -> dict[str, Any]:
    """δ and c of a data set, with their spread over the trials. A source's figures are under `source`.

    If the settings name a split, only its training rows are measured, as `curvature: auto` does.
    """
    sampling = _Sampling.checked({"trials": trials, "sample_size": sample_size, "rank": rank}).model_dump()
    layers = layers_of(None, config_files, settings)
    names_a_split = any(combine(layers).get(key) is not None for key in ("eval_args", "test_negatives"))
    no_split = {} if names_a_split else {"eval_args": {"split": {"RS": [1, 0, 0]}}}
    config = resolve([{"model": "Pop"}, *layers, no_split])
    data = split_corpus(config, read_corpus(config)).training
    result = asdict(estimate_curvature(data.target, seed=config["seed"], **sampling))
    if data.source is not None:
        result["source"] = asdict(estimate_curvature(data.source, seed=config["seed"], **sampling))
    return result
