"""The settings that RecBole and RecBole-CDR declare, read from the installed packages."""

import functools
from pathlib import Path
from typing import Any

import recbole
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, create_model

from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.layering import parse_yaml
from recbole_hyper.settings.run import RunSettings

_PROPERTIES = Path(recbole.__file__).parent / "properties"

# Listed here because RecBole-CDR need not be installed for its YAML files to be read.
_CDR_MODEL_KEYS = {
    "base_model", "connect_way", "drop_rate", "lambda", "lambda_source", "lambda_target",
    "latent_factor_model", "map_batch_size", "mapping_function", "max_inter_length",
    "share_embedding_size", "source_embedding_size", "source_item_embedding_size",
    "target_embedding_size", "target_item_embedding_size",
}  # fmt: skip
_UNDECLARED_KEYS = {"drop_filter_field", "config_file", "nproc", "world_size", "ip", "port", "offset"}


def _read(path: Path) -> dict[str, Any]:
    return (parse_yaml(path.read_text(encoding="utf-8")) or {}) if path.is_file() else {}


@functools.cache
def harness_keys() -> set[str]:
    """RecBole's keys that belong to no one model."""
    return {
        *_read(_PROPERTIES / "overall.yaml"),
        *_read(_PROPERTIES / "dataset/sample.yaml"),
        *_UNDECLARED_KEYS,
    }


@functools.cache
def model_keys() -> set[str]:
    """The keys of all models of RecBole and RecBole-CDR."""
    return _CDR_MODEL_KEYS.union(*map(_read, _PROPERTIES.glob("model/*.yaml")))


def training_defaults(model: str) -> dict[str, Any]:
    """The run settings that one of RecBole's models asks for."""
    declared = _read(_PROPERTIES / f"model/{model}.yaml")
    return {key: value for key, value in declared.items() if key in RunSettings.model_fields}


@functools.cache
def settings_class(model: str) -> type[Strict]:
    """Typed settings for one of RecBole's models, with types that follow its defaults."""
    declared = {"require_pow": False} | _read(_PROPERTIES / f"model/{model}.yaml")
    fields: dict[str, Any] = {
        key: (_type_like(key, default), default)
        for key, default in declared.items()
        if key not in RunSettings.model_fields
    }
    return create_model(f"{model}Settings", __base__=Strict, **fields)


def _type_like(key: str, default: Any) -> Any:
    if isinstance(default, bool | str | list):
        return type(default)
    if isinstance(default, int) and key.endswith(("size", "dimension")):
        return PositiveInt
    if isinstance(default, int | float) and default >= 0:
        # A whole default may stand for a real number, as in `reg_weight: 250`.
        return NonNegativeInt | NonNegativeFloat if isinstance(default, int) else NonNegativeFloat
    return Any
