"""PolarAE as format 1 stored it. Its models keep their scores, and its runs and studies their meaning."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.models.base import Auto
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.models.polar.network import PolarNetwork
from recbole_hyper.models.polar.rows import PolarRows
from recbole_hyper.models.polar.settings import PolarAESettings
from recbole_hyper.models.polar.vectors import PolarVectors
from recbole_hyper.settings.search import Range, log_range


class _Settings(PolarAESettings):
    smoothing: NonNegativeFloat | Auto = "auto"  # type: ignore[assignment]
    key_smoothing: NonNegativeFloat = 20.0
    hidden_share: float = Field(default=0.55, gt=0, lt=1)
    sampled_items: PositiveInt = 2048
    tag_weight: NonNegativeFloat = 0.0
    recency: Annotated[float, Field(ge=0, le=4)] = 0.75

    def fitted_to(self, target: sparse.csr_matrix, n_columns: int) -> "_Settings":
        per_user, per_item = (target.nnz / int(np.count_nonzero(target.getnnz(axis))) for axis in (1, 0))
        fitted = {
            "embedding_size": 64 * int(np.clip(6e5 / (target.shape[0] + n_columns), 1, 4)),
            "radius": 1.0 if per_user < 16 else 0.5,
            "popularity_weight": float(np.clip(0.6 + 0.14 * math.log(per_user / per_item), 0.4, 0.85)),
            "temperature": 0.33 * per_user**-0.22 * max(target.nnz / 1e5, 1) ** -0.15,
            "link_weight": 36 * float(np.clip((40 - per_item) / 30, 0, 1)) * (self.blend == "auto"),
            "smoothing": min((25 / per_item) ** 1.3, 1.2),
            "smoothing_hops": 1 + (per_user < 16) + (per_user < 4),
        }
        return self.model_copy(update={key: fitted[key] for key in fitted if getattr(self, key) == "auto"})


class PolarAE(PolarVectors):
    Settings = _Settings
    training_defaults = {
        "learning_rate": 0.001,
        "train_batch_size": 64,
        "max_epoch_steps": 8,
        "weight_averaging": 0.99,
        "epochs": 48,
        "eval_step": 4,
        "stopping_step": 3,
    }
    search_space = {
        "temperature": log_range(0.07, 0.35),
        "popularity_weight": Range(low=0.25, high=0.9),
        "radius": Range(low=0.2, high=1.4),
        "user_balance": Range(low=0.0, high=0.5),
        "link_weight": Range(low=0.0, high=60.0),
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        rows = PolarRows(self.data, self.settings, self.device, in_order=False)
        self.columns = HistoryColumns(self.data, self.settings.source_weight, self.settings.recency)
        self.capabilities = self.columns.narrowed(self.capabilities)
        self.settings = self.settings.fitted_to(rows.strengths[:, : self.n_items], rows.strengths.shape[1])
        self.network = PolarNetwork(rows, self.settings)
        self.links = ItemLinks(rows.strengths, self.n_items) if self.settings.link_weight else None

    def item_biases(self) -> Tensor:
        return self.settings.popularity_weight * self.network.rows.log_popularity

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        return self.columns.weighted(self.columns.strengths(data, favour_latest=True))

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        renamed = {
            "network.embeddings" if name == "embeddings" else name: each for name, each in state_dict.items()
        }
        return super().load_state_dict(renamed, strict, assign)
