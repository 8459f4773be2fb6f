"""PolarAE's network as one of our models."""

import math
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor, nn

from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.loaders import histories_in
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.polar.network import PolarNetwork, Tables


class PolarVectors(VectorModel, GeneralRecommender):
    """A subclass builds the `network`, and gives each item's bias."""

    capabilities = Capabilities("any", "users", frozenset(Audience), reads_histories=True, reads_weights=True)
    network: PolarNetwork

    def item_biases(self) -> Tensor:
        raise NotImplementedError

    @property
    def histories(self) -> SparseMatrix:
        return self.network.rows.histories

    @cached_in_eval
    def tables(self) -> Tables:
        return self.network.tables()

    def loss(self, interaction: Interaction) -> Tensor:
        return self.network.loss(histories_in(interaction, self.USER_ID, self.histories))

    def user_vectors(self, query: Query) -> Tensor:
        return nn.functional.pad(self.network.user_points(self.tables(), query), (0, 1), value=1.0)

    @cached_in_eval
    def item_vectors(self) -> Tensor:
        """With a user's they give (1 − exp(−τ × logit)) / τ, which ranks as the logit does."""
        biases, tau = self.item_biases()[:, None], self.network.tau
        exponents = tau * (biases.max() - biases)
        return torch.cat([self.tables().keys * exponents.exp(), -exponents.expm1()], dim=1) / tau

    def item_tangents(self) -> Tensor:
        return self._tangents(self.tables().keys)

    def column_items(self) -> list[np.ndarray]:
        return self.network.rows.columns.items()

    def row_ids(self) -> dict[str, np.ndarray]:
        columns = np.concatenate([f"{log}:" + names for log, names in enumerate(self.column_items())])
        tags = self.network.rows.tag_names
        return {
            f"network.{kind}{table}": ids
            for kind in ("", "late_")
            for table, ids in (("embeddings", columns), ("tag_embeddings", tags))
        }

    def curvatures(self) -> dict[str, float]:
        return {"target": 1.0} if self.network.settings.radius else {}

    def user_tangents(self, query: Query) -> Tensor:
        return self._tangents(self.network.user_points(self.tables(), query))

    def _tangents(self, points: Tensor) -> Tensor:
        return points[:, :-2] * (self.network.radius / math.sinh(self.network.radius))

    def resolved_settings(self) -> dict[str, Any]:
        return self.network.settings.model_dump()
