"""The `curvature` command."""

from dataclasses import asdict
from typing import Any

from pydantic import Field

from recbole_hyper.experiment.configure import ConfigFiles, layers_of, resolve
from recbole_hyper.experiment.flags import refuse_flag
from recbole_hyper.experiment.prepared import all_rows, prepare
from recbole_hyper.geometry.curvature import estimate_curvature
from recbole_hyper.integration.id_ranges import pooled_source
from recbole_hyper.reading.corpus import read_corpus
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.layering import DATA_KEYS, combine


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
    if idle := combine([settings]).keys() - {*DATA_KEYS, "seed"}:
        resolve([{"model": "Pop"}, dict(settings)])  # a misspelt key gets its own message
        raise refuse_flag(min(idle), "curvature reads only the data, the split and the seed")
    names_a_split = any(
        combine(layers).get(key) is not None
        for key in ("eval_args", "test_negatives", "valid_data", "test_data")
    )
    config = resolve([{"model": "CrossKNN"}, *layers])  # any model that reads all logs
    corpus = read_corpus(config.settings)
    data = prepare(corpus, config).training if names_a_split else all_rows(corpus, config)
    result = asdict(estimate_curvature(data.target.matrix(), seed=config["seed"], **sampling))
    if data.sources:
        result["source"] = asdict(
            estimate_curvature(pooled_source(data).rows.matrix(), seed=config["seed"], **sampling)
        )
    return result
