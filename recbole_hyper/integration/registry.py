"""Enter models into the places where RecBole and RecBole-CDR look them up by name."""

import functools
import math
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import recbole.data.utils
import recbole.trainer
from recbole.config import Config

from recbole_hyper.integration import fixes
from recbole_hyper.integration.capabilities import capabilities_of
from recbole_hyper.integration.cross_domain import CDR_INSTALLED
from recbole_hyper.integration.trainer import RiemannianTrainer
from recbole_hyper.layers.ranking import SCORES_PER_BATCH
from recbole_hyper.settings.run import defaults_beside, epoch_steps


def register_models(models: Iterable[type]) -> None:
    for model in models:
        name, capabilities = model.__name__, capabilities_of(model)
        # Both libraries import `<package>.<lower-case name>`, and Python consults sys.modules first.
        two = capabilities.domains == "two"
        package = "recbole_cdr.model.cross_domain_recommender" if two else "recbole.model.general_recommender"
        if any(
            _is_taken(f"{each}.{name.lower()}") for each in (package, "recbole.model.sequential_recommender")
        ):
            continue
        sys.modules[f"{package}.{name.lower()}"] = sys.modules[model.__module__]
        if not two and not capabilities.is_solved:
            setattr(recbole.trainer, f"{name}Trainer", RiemannianTrainer)
    _install_hooks()


def _is_taken(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # RecBole-CDR's wheel has no package of models
        return False


@functools.cache
def _install_hooks() -> None:
    _add_training_defaults(Config)
    if CDR_INSTALLED:
        from recbole_cdr.config import CDRConfig

        _add_training_defaults(CDRConfig)
    _add_batches()
    fixes.allow_loading_checkpoints()


def _add_training_defaults(config_class: Any) -> None:
    """Give a model's defaults the rank of RecBole's own model files: below anything that the user sets."""
    stock = config_class._load_internal_config_dict

    def load(config: Config, model: str, model_class: type, dataset: str) -> None:
        stock(config, model, model_class, dataset)
        if hasattr(model_class, "training_defaults"):
            defaults = defaults_beside(model_class.training_defaults, config.external_config_dict)
            config.internal_config_dict.update(defaults, eval_batch_size=SCORES_PER_BATCH)

    config_class._load_internal_config_dict = load


def _add_batches() -> None:
    """Batches of users for the models that train on those, and batches that grow with the data."""
    stock = recbole.data.utils.get_dataloader

    def get_dataloader(config: Config, phase: str) -> Any:
        on_users = (
            hasattr(config.model_class, "capabilities")
            and config.model_class.capabilities.trains_on != "rows"
        )
        loader = (recbole.data.utils._get_AE_dataloader if on_users else stock)(config, phase)
        if phase != "train" or not config["max_epoch_steps"]:
            return loader

        def with_grown_batches(config: Config, dataset: Any, *arguments: Any, **options: Any) -> Any:
            size, asked = dataset.user_num if on_users else len(dataset), config["train_batch_size"]
            steps = epoch_steps(size, asked, config["max_epoch_steps"])
            config["train_batch_size"] = max(asked, math.ceil(size / steps))
            return loader(config, dataset, *arguments, **options)

        return with_grown_batches

    recbole.data.utils.get_dataloader = recbole.data.get_dataloader = get_dataloader
