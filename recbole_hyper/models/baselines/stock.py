"""What the harness adds to RecBole's own models: search spaces, and limits on their size."""

from recbole_hyper.memory import require_memory
from recbole_hyper.settings.search import Range, SearchSpace, log_range

_ANY_TRAINED: SearchSpace = {"learning_rate": log_range(5e-4, 2e-2), "weight_decay": log_range(1e-8, 1e-4)}
_SEARCH_SPACES: dict[str, SearchSpace] = {
    "ItemKNN": {"k": log_range(20, 1000), "shrink": Range(low=0.0, high=100.0)},
    "EASE": {"reg_weight": log_range(10.0, 5000.0)},
    "SLIMElastic": {"alpha": log_range(0.005, 0.5), "l1_ratio": log_range(0.005, 0.2)},
    "LightGCN": {
        "learning_rate": log_range(1e-3, 2e-2),
        "n_layers": [1, 2, 3],
        "reg_weight": log_range(1e-5, 1e-1),
    },
    "NeuMF": {**_ANY_TRAINED, "dropout_prob": Range(low=0.0, high=0.5)},
    "MultiVAE": {
        "learning_rate": log_range(2e-4, 5e-3),
        "train_batch_size": [128, 512, 2048],
        "dropout_prob": Range(low=0.2, high=0.8),
        "total_anneal_steps": [2000, 20_000, 200_000],
    },
}
# Peak bytes for each pair of items, in models that hold dense items × items matrices.
_BYTES_PER_ITEM_PAIR = {"EASE": 28, "ADMMSLIM": 56}


def search_space(model: type, is_trained: bool) -> SearchSpace:
    return _SEARCH_SPACES.get(model.__name__, _ANY_TRAINED if is_trained else {})


def require_room(model: type, n_items: int) -> None:
    if size := _BYTES_PER_ITEM_PAIR.get(model.__name__):
        advice = "Filter rare items with item_inter_num_interval, or use CrossEASE or CrossKNN."
        require_memory(size * n_items**2, f"{model.__name__} on {n_items - 1:,} items", advice)
