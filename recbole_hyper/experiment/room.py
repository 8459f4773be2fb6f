"""Refuse a training that cannot fit, before anything is built."""

from typing import Any

from recbole_hyper.data.datasets import CrossDomainDataset
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.traits import solves_at_once, trains_on_users
from recbole_hyper.memory import require_memory

# Weights, gradients, two moments, their moving average, the best so far, and what a step works with.
_TABLE_COPIES = 8
_LOGIT_COPIES = 3


def require_room_to_train(config: Config, dataset: Any) -> None:
    if solves_at_once(config.model_class):
        return  # these know their own needs
    domains = [dataset]
    if isinstance(dataset, CrossDomainDataset):
        domains = [dataset.source_domain_dataset, dataset.target_domain_dataset]
    users, items = sum(each.user_num for each in domains), sum(each.item_num for each in domains)
    key = "latent_dimension" if config["latent_dimension"] else "embedding_size"
    size = config[key] if isinstance(config[key], int) else 64
    if not trains_on_users(config):
        entries = _TABLE_COPIES * (users + items) * size
    elif key == "embedding_size":
        entries = (_TABLE_COPIES * items + users) * size
    else:
        entries = items * (2 * _TABLE_COPIES * size + _LOGIT_COPIES * min(config["train_batch_size"], users))
    require_memory(
        4 * entries,
        f"Training {config.model_class.__name__} on {users:,} users and {items:,} items",
        f"Lower {key}, or filter with user_inter_num_interval and item_inter_num_interval.",
        config["device"],
    )
