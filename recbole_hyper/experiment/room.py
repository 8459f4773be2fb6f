"""Refuse a training that cannot fit, before anything is built."""

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.config import Config
from recbole_hyper.memory import require_memory
from recbole_hyper.models.base import size_for
from recbole_hyper.models.baselines import stock

# Weights, gradients, two moments, their moving average, the best so far, and what a step works with.
_TABLE_COPIES = 8
_LOGIT_COPIES = 3


def require_room_to_train(config: Config, data: Data) -> None:
    """`data` is as the model sees it."""
    capabilities = config.capabilities
    stock.require_room(config.model_class, len(data.items))
    if capabilities.is_solved:
        return  # these know their own needs
    users = sum(int(log.has_user.sum()) for log in data.logs)
    items = sum(int(log.has_item.sum()) for log in data.logs)
    key = capabilities.size_setting
    size = config[key] if isinstance(config[key], int) else size_for(users + items)
    if config["learns_order"] and data.target.time is not None:
        size *= 2  # an item has a second vector, for when it is late in a history
    if capabilities.scores_all_items:
        entries = items * (2 * _TABLE_COPIES * size + _LOGIT_COPIES * min(config["train_batch_size"], users))
    else:
        entries = (
            _TABLE_COPIES * items + (_TABLE_COPIES if capabilities.trains_on == "rows" else 1) * users
        ) * size
    require_memory(
        4 * entries,
        f"Training {config.model_class.__name__} on {users:,} users and {items:,} items",
        f"Lower {key}, or filter with user_inter_num_interval and item_inter_num_interval.",
        config["device"],
    )
