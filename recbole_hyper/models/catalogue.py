"""Models by name: ours, and RecBole's general recommenders."""

import functools
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import recbole
from recbole.utils import get_model

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.integration import stock_settings
from recbole_hyper.models.ae import AE
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.hae import HAE
from recbole_hyper.models.hcts import HCTS
from recbole_hyper.models.hgcf import HGCF
from recbole_hyper.models.hvae import HVAE
from recbole_hyper.randomness import seeded
from recbole_hyper.settings.base import Strict

MODELS: dict[str, type[VectorModel]] = {model.__name__: model for model in (HCTS, HGCF, AE, HAE, HVAE)}

# Packages that some of RecBole's models import, but that it does not install.
_EXTRA_PACKAGES = {"NCL": ("faiss", "faiss-cpu"), "LDiffRec": ("kmeans_pytorch", "kmeans-pytorch")}


def register() -> None:
    """Let RecBole and RecBole-CDR find our models by name, with their trainers, loaders and defaults."""
    from recbole_hyper.integration.registry import register_models

    register_models(MODELS.values())


def find_model(name: str) -> type:
    """The class with this name. Letter case and hyphens do not matter."""
    names = [*MODELS, *_stock_names()]
    found = next((each for each in names if each.lower() == re.sub(r"[-_\s]", "", name.lower())), None)
    if found is None:
        raise UserError(
            f"Unknown model {name!r}.{did_you_mean(name, names)} "
            f"Choose from {', '.join(MODELS)}, or one of RecBole's general recommenders, such as LightGCN."
        )
    if found in _EXTRA_PACKAGES and not find_spec(_EXTRA_PACKAGES[found][0]):
        raise UserError(f"RecBole's {found} needs another package: pip install {_EXTRA_PACKAGES[found][1]}")
    return MODELS.get(found) or get_model(found)


def build_model(config: Any, dataset: Any) -> Any:
    """The configured model, with initial weights that depend on the seed alone."""
    with seeded(config["seed"]):
        return config.model_class(config, dataset).to(config["device"])


def settings_class(model: type) -> type[Strict]:
    return model.Settings if issubclass(model, VectorModel) else stock_settings.settings_class(model.__name__)


def training_defaults(model: type) -> dict[str, Any]:
    if issubclass(model, VectorModel):
        return model.training_defaults
    return stock_settings.training_defaults(model.__name__)


def keys_of_any_model() -> set[str]:
    return stock_settings.model_keys().union(*(model.Settings.model_fields for model in MODELS.values()))


@functools.cache
def _stock_names() -> list[str]:
    files = sorted((Path(recbole.__file__).parent / "model/general_recommender").glob("*.py"))
    pattern = r"(?im)^class ({})\("
    return [name for file in files for name in re.findall(pattern.format(file.stem), file.read_text("utf-8"))]
