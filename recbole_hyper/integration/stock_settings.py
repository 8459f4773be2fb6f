"""The settings that RecBole and RecBole-CDR declare, read from the installed packages."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import recbole
from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveInt, create_model, model_validator

from recbole_hyper.integration.capabilities import capabilities_of
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.run import RunSettings
from recbole_hyper.settings.yaml_files import parse_value, parse_yaml

_PROPERTIES = Path(recbole.__file__).parent / "properties"

# Listed here because RecBole-CDR need not be installed for its YAML files to be read.
_CDR_MODEL_KEYS = {"map_batch_size", "max_inter_length"}
_UNDECLARED_KEYS = {
    "drop_filter_field",
    "config_file",
    "nproc",
    "world_size",
    "ip",
    "port",
    "offset",
    "loss_type",
    "wandb_project",
    "valid_metric_bigger",
}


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


def training_defaults(model: type) -> dict[str, Any]:
    """The run settings that a model's file in RecBole or RecBole-CDR asks for."""
    return {key: value for key, value in _declared(model).items() if key in RunSettings.model_fields}


class _Open(Strict):
    """For a user's model, which may read keys that nothing declares."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _read_extra_values(self) -> "_Open":
        # No type says what the text of a flag means, so YAML's reading stands.
        extra = self.model_extra or {}
        extra |= {key: parse_value(value) for key, value in extra.items() if isinstance(value, str)}
        return self


@functools.cache
def settings_class(model: type, *, allow_extra: bool) -> type[Strict]:
    """Typed settings for a model that is not ours, with types that follow its declared defaults."""
    fields: dict[str, Any] = {
        key: (_type_like(key, default), default)
        for key, default in ({"require_pow": False} | _declared(model)).items()
        if key not in RunSettings.model_fields
    }
    return create_model(f"{model.__name__}Settings", __base__=_Open if allow_extra else Strict, **fields)


def _declared(model: type) -> dict[str, Any]:
    """The defaults in the files named after the model and after the classes that it derives from."""
    folder = _PROPERTIES
    if capabilities_of(model).domains == "two" and (package := find_spec("recbole_cdr")) and package.origin:
        folder = Path(package.origin).parent / "properties"
    files = [folder / f"model/{each.__name__}.yaml" for each in reversed(model.__mro__)]
    return {key: value for file in files for key, value in _read(file).items()}


def _type_like(key: str, default: Any) -> Any:
    if isinstance(default, bool | str | list):
        return type(default)
    if isinstance(default, int) and key.endswith(("size", "dimension")):
        return PositiveInt
    if isinstance(default, int | float) and default >= 0:
        # A whole default may stand for a real number, as in `reg_weight: 250`.
        return NonNegativeInt | NonNegativeFloat if isinstance(default, int) else NonNegativeFloat
    return Any
