"""What the trained baselines share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import SearchSpace, log_range

TRAINING_DEFAULTS: dict[str, Any] = {"learning_rate": 0.005, "train_batch_size": 4096, "weight_decay": 1e-6}
SEARCH_SPACE: SearchSpace = {"learning_rate": log_range(1e-3, 2e-2), "weight_decay": log_range(1e-7, 1e-4)}


class EmbeddingSettings(Strict):
    embedding_size: PositiveInt = 64


class Embeddings(nn.Module):
    """An embedding table whose backward pass is several times faster on CPU than `nn.Embedding`'s."""

    def __init__(self, count: int, size: int, std: float = 0.02) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(count, size) * std)

    def forward(self, ids: Tensor) -> Tensor:
        return self.weight.index_select(0, ids)


def mlp(sizes: Sequence[int], activation: type[nn.Module] = nn.ReLU, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers of these sizes, with the activation between them, and any dropout before each."""
    layers = [
        layer
        for pair in pairwise(sizes)
        for layer in (*[nn.Dropout(dropout)] * bool(dropout), nn.Linear(*pair), activation())
    ]
    return nn.Sequential(*layers[:-1])


def embedding_penalty(weight: float, *picks: tuple[Tensor, Tensor]) -> Tensor | float:
    """RecBole's `EmbLoss` of a batch's rows in some tables, which RecBole-CDR's `reg_weight` multiplies."""
    if not weight:
        return 0.0
    return weight * sum(table.index_select(0, ids).norm() / len(ids) for table, ids in picks)


def pair_scores(users: Tensor, item_table: Tensor, items: Tensor, negatives: Tensor) -> tuple[Tensor, Tensor]:
    """The inner products of each user's vector with those of their item and their negative."""
    vectors = item_table.index_select(0, torch.cat([items, negatives])).unflatten(0, (2, -1))
    positive, negative = (vectors * users).sum(-1)
    return positive, negative
