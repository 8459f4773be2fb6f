"""Repairs to RecBole for current NumPy, SciPy, pandas and torch. Each names the symptom that it cures."""

import functools
import os
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import recbole
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.trainer import trainer
from recbole.utils import FeatureType
from scipy import sparse

from recbole_hyper.integration.deferred import LazyModule, deferred, import_without

_UNPICKLE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


def apply() -> None:
    _restore_numpy_aliases()
    _restore_dok_update()
    _allow_own_checkpoints(trainer)
    if recbole.__version__ == "1.2.0":
        _import_general_recommenders()
    if int(pd.__version__.partition(".")[0]) >= 3:
        _fill_missing_values()
        _remap_token_sequences()


def import_quick_start() -> types.ModuleType:
    """Symptom: `import recbole.quick_start` fails, because ray is absent or wants `pkg_resources`.

    Only RecBole's tuning objective uses ray, so the import is put off until then.
    """
    quick_start = import_without("recbole.quick_start.quick_start", "ray", tune=LazyModule("ray.tune"))
    _allow_own_checkpoints(quick_start)
    return quick_start


def wrap_quick_start(name: str, wrapper: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """Replace one of its functions, in both places from which it is imported."""
    module = import_quick_start()
    if hasattr(module, name):
        vars(module)[name] = vars(sys.modules["recbole.quick_start"])[name] = wrapper(getattr(module, name))


def allow_loading_checkpoints() -> None:
    """Symptom: `load_data_and_model` raises "Weights only load failed".

    It imports torch anew, so torch's own switch is set for the length of the call.
    """

    @contextmanager
    def unpickling() -> Iterator[None]:
        was_set = _UNPICKLE in os.environ
        os.environ.setdefault(_UNPICKLE, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[_UNPICKLE]

    wrap_quick_start("load_data_and_model", unpickling())


def mend_built(model: Any) -> None:
    """Symptom: on small data, DGCF raises "Sample larger than population"."""
    if hasattr(model, "cor_batch_size"):
        model.cor_batch_size = min(model.cor_batch_size, model.n_users, model.n_items)


def _import_general_recommenders() -> None:
    """Symptom: on RecBole 1.2.0, every general model raises "No module named 'kmeans_pytorch'".

    Only LDiffRec uses that package, which RecBole does not install, so the import is put off until then.
    """

    name = "kmeans_pytorch"
    import_without("recbole.model.general_recommender", name, kmeans=deferred(name, "kmeans"))


def _restore_numpy_aliases() -> None:
    """Symptom: every `Config` raises "`np.float_` was removed", and the metrics miss `np.float`.

    RecBole-CDR's DTCDR misses `np.NINF`.
    """
    aliases = {"float": np.float64, "int": np.int_, "bool": np.bool_, "str": np.str_, "NINF": -np.inf}
    for name, alias in aliases.items():
        vars(np).setdefault(name, alias)
    Config.compatibility_settings = lambda self: None


def _restore_dok_update() -> None:
    """Symptom: LightGCN, NGCF and their kin raise "'dok_matrix' object has no attribute '_update'"."""

    def update(matrix: sparse.dok_matrix, entries: dict[tuple[int, int], float]) -> None:
        rows, columns = np.array(list(entries)).T
        matrix[rows, columns] = list(entries.values())

    if not hasattr(sparse.dok_matrix, "_update"):
        sparse.dok_matrix._update = update


def _allow_own_checkpoints(module: types.ModuleType) -> None:
    """Symptom: `Trainer.evaluate` raises "Weights only load failed" on the checkpoint that `fit` wrote.

    Only that module's `torch.load` changes. Everywhere else it stays restricted to weights.
    """
    vars(module)["torch"] = LazyModule("torch", load=functools.partial(torch.load, weights_only=False))


def _fill_missing_values() -> None:
    """Symptom: missing values stay NaN, and an empty list cell raises an AttributeError.

    RecBole fills them through `frame[column].fillna(inplace=True)`, which changes a copy in pandas 3.
    """

    def read_csv(*arguments: Any, **options: Any) -> pd.DataFrame:
        frame = pd.read_csv(*arguments, **options)
        return frame.fillna({column: "" for column in frame if column.endswith("_seq")})

    def fill_nan(dataset: Dataset) -> None:
        for frame in (getattr(dataset, name) for name in dataset.feat_name_list):
            for field in frame:
                kind = dataset.field2type[field]
                if kind in (FeatureType.TOKEN, FeatureType.FLOAT):
                    frame[field] = frame[field].fillna(
                        0 if kind == FeatureType.TOKEN else frame[field].mean()
                    )
                else:
                    empty = np.array([], dtype=np.int64 if kind == FeatureType.TOKEN_SEQ else np.float64)
                    frame[field] = [empty if isinstance(cell, float) else cell for cell in frame[field]]

    vars(sys.modules[Dataset.__module__])["pd"] = LazyModule("pandas", read_csv=read_csv)
    Dataset._fill_nan = fill_nan


def _remap_token_sequences() -> None:
    """Symptom: loading a `token_seq` column, such as ml-100k's genres, fails on a length mismatch.

    RecBole counts on `Series.agg(len)` to measure each cell. In pandas 3 it measures the column.
    """

    def remap(dataset: Dataset, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
        flat = [
            (pd.DataFrame({field: np.concatenate(frame[field].tolist())}), field, FeatureType.TOKEN)
            if kind == FeatureType.TOKEN_SEQ
            else (frame, field, kind)
            for frame, field, kind in remap_list
        ]
        stock_remap(dataset, flat)
        for (frame, field, kind), (remapped, _, _) in zip(remap_list, flat, strict=True):
            if kind == FeatureType.TOKEN_SEQ:
                lists: Any = np.split(
                    remapped[field].to_numpy(copy=True), np.cumsum(frame[field].map(len))[:-1]
                )
                frame[field] = lists

    stock_remap = Dataset._remap
    Dataset._remap = remap
