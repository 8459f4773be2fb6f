"""What the harness must know of any model, whether ours, RecBole's or a user's."""

from typing import Any

from recbole.data import get_dataloader
from recbole.data.dataloader import UserDataLoader
from recbole.utils import ModelType


def solves_at_once(model: Any) -> bool:
    return model.type == ModelType.TRADITIONAL or getattr(model, "solves_at_once", False)


def trains_on_users(config: Any) -> bool:
    """Whether a batch is a set of users, and not of rows."""
    is_declared = getattr(config.model_class, "trains_on_users", False)
    return is_declared or get_dataloader(config, "train") is UserDataLoader


def needs_negatives(config: Any) -> bool:
    """Whether the model would fail, or learn from positives alone, without sampled negatives."""
    return not solves_at_once(config.model_class) and not trains_on_users(config)


def reads_order(model: Any) -> bool:
    """Whether the values of a history are its items' places in time. Otherwise they are 1."""
    return getattr(model, "reads_order", False)
