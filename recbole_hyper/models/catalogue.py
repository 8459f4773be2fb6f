"""Models by name: ours, RecBole's general recommenders, and users' own as `module:Class`."""

import functools
import hashlib
import importlib
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import recbole
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import get_model
from torch import nn

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.integration import stock_settings
from recbole_hyper.integration.capabilities import Audience, capabilities_of
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.cross_domain import CrossDomainRecommender
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.integration.fixes import mend_built
from recbole_hyper.integration.phases import begin_phase
from recbole_hyper.models import version_2
from recbole_hyper.models.base import Model
from recbole_hyper.models.baselines import stock
from recbole_hyper.models.polar import version_1
from recbole_hyper.randomness import seeded
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import SearchSpace, overridden

_HYPERBOLIC = ("PolarAE", "HCTS", "HGCF", "HICF", "AE", "HAE", "HVAE")
_BASELINES = (
    "Pop", "CrossKNN", "CrossEASE", "ChebyCF", "SLIM", "PureSVD", "iALS", "NMF", "SASRec",
    "GCF", "BiTGCF", "CMF", "CLFM", "CoNet", "DTCDR", "DeepAPF", "EMCDR", "CCDR", "ARTCAT",
)  # fmt: skip
MODELS: dict[str, type[Model]] = {
    name: getattr(importlib.import_module(f"recbole_hyper.{package}.{name.lower()}"), name)
    for package, names in (("models", _HYPERBOLIC), ("models.baselines", _BASELINES))
    for name in names
}

_OF_FORMAT_2: dict[type, type] = {MODELS[each.__name__]: each for each in version_2.MODELS}
_EARLIER = {1: _OF_FORMAT_2 | {MODELS["PolarAE"]: version_1.PolarAE}, 2: _OF_FORMAT_2}

# RecBole-CDR's other models, which run from its own source. Its wheel has none of them.
_OF_RECBOLE_CDR = ("DCDCSR", "NATR", "SSCDR")
# Packages that some of RecBole's models import, but that it does not install.
_EXTRA_PACKAGES = {"NCL": ("faiss", "faiss-cpu"), "LDiffRec": ("kmeans_pytorch", "kmeans-pytorch")}


def find_model(name: str | type) -> type:
    """The class with this name. Letter case and hyphens do not matter, except in `module:Class`."""
    if isinstance(name, type) or ":" in name:
        model = name if isinstance(name, type) else _import(name)
        if not (isinstance(model, type) and issubclass(model, (GeneralRecommender, CrossDomainRecommender))):
            raise UserError(f"{name} is no subclass of GeneralRecommender or CrossDomainRecommender.")
        return model
    names = [*MODELS, *_stock_names(), *_OF_RECBOLE_CDR]
    found = next((each for each in names if each.lower() == re.sub(r"[-_\s]", "", name.lower())), None)
    if found is None:
        raise UserError(
            f"Unknown model {name!r}.{did_you_mean(name, names)} Choose from {', '.join(MODELS)}, "
            "one of RecBole's general recommenders, such as LightGCN, or your own as module:Class."
        )
    if found in _OF_RECBOLE_CDR:
        return _from_recbole_cdr(found)
    if found in _EXTRA_PACKAGES and not find_spec(_EXTRA_PACKAGES[found][0]):
        raise UserError(f"RecBole's {found} needs another package: pip install {_EXTRA_PACKAGES[found][1]}")
    return MODELS.get(found) or get_model(found)


def in_format(model: type, format_version: int) -> type:
    """The class that gives the model's stored files and settings of this format their meaning."""
    return _EARLIER.get(format_version, {}).get(model, model)


def is_foreign(model: type) -> bool:
    """Whether a user wrote it."""
    is_stock = model.__module__.startswith("recbole.") and model.__name__ not in MODELS
    return not is_stock and model not in (MODELS.get(model.__name__), *_EARLIER[1].values())


def name_of(model: type) -> str:
    """The name that `find_model` finds it by."""
    return f"{model.__module__}:{model.__qualname__}" if is_foreign(model) else model.__name__


def code_version(model: type) -> str:
    """Changes whenever this package is edited, or a file that the model's class comes from."""
    modules = (sys.modules.get(each.__module__) for each in model.__mro__)
    files = {Path(file) for module in modules if (file := getattr(module, "__file__", None))}
    files = {file for file in files if file.is_file()} | set(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def build_model(config: Config, dataset: AnyDataset) -> nn.Module:
    """The configured model, with initial weights that depend on the seed alone."""
    with seeded(config["seed"]):
        model = config.model_class(config, dataset).to(config["device"])
    mend_built(model)
    return model


def end_training(model: nn.Module) -> None:
    """Leave a user's two-domain model in the phase that RecBole-CDR's trainer would."""
    if capabilities_of(model).domains == "two" and not isinstance(model, Model):
        begin_phase(model, "OVERLAP")


def settings_class(model: Any) -> type[Strict]:
    if issubclass(model, Model):
        return model.Settings
    return stock_settings.settings_class(model, allow_extra=is_foreign(model))


def training_defaults(model: type) -> dict[str, Any]:
    inherited = {} if issubclass(model, Model) else stock_settings.training_defaults(model)
    return inherited | getattr(model, "training_defaults", {})


def search_space(model: type) -> SearchSpace:
    if (declared := getattr(model, "search_space", None)) is not None:
        return overridden({}, declared)
    return stock.search_space(model, not capabilities_of(model).is_solved)


def able_to_serve(audience: Audience) -> list[str]:
    return [name for name, model in MODELS.items() if audience in model.capabilities.serves]


def keys_of_any_model() -> set[str]:
    return stock_settings.model_keys().union(*(model.Settings.model_fields for model in MODELS.values()))


def _from_recbole_cdr(name: str) -> type:
    try:
        return _import(f"recbole_cdr.model.cross_domain_recommender.{name.lower()}:{name}")
    except UserError:
        raise UserError(
            f"{name} runs from RecBole-CDR's own source, which its wheel lacks. Clone "
            "https://github.com/RUCAIBox/RecBole-CDR, put that folder on PYTHONPATH, and run this again."
        ) from None


def _import(reference: str) -> Any:
    module, _, name = reference.partition(":")
    # As under `python -m`, a module in the working folder can be named, however we were started.
    sys.path.append(str(Path.cwd()))
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import the model {reference}: {error}.") from None
    finally:
        sys.path.pop()


@functools.cache
def _stock_names() -> list[str]:
    files = sorted((Path(recbole.__file__).parent / "model/general_recommender").glob("*.py"))
    pattern = r"(?im)^class ({})\("
    return [name for file in files for name in re.findall(pattern.format(file.stem), file.read_text("utf-8"))]
