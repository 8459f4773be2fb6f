"""HICF (Yang et al., KDD 2022): HGCF with a margin for each pair, and with hard negatives."""

from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from recbole_hyper.layers import losses
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.graph.embedded import Distances
from recbole_hyper.models.graph.settings import GraphSettings
from recbole_hyper.models.hgcf import HGCF
from recbole_hyper.settings.search import log_range

# With more candidates in a small catalogue, the hardest would always be an item that the user will like.
_ITEMS_PER_CANDIDATE = 100


class HICFSettings(GraphSettings):
    usual_margins = (2.0, 3.0, 4.0, 5.5, 7.5)

    ranking_loss: Literal["margin"] = "margin"
    shared_negatives: PositiveInt = 280
    negative_candidates: PositiveInt = 70


class HICF(HGCF):
    """The batch's shared negatives are cut into groups of `negative_candidates`.

    From each group a pair takes the one nearest to its item. The paper has one group, drawn for each pair.
    """

    Settings = HICFSettings
    search_space = {**HGCF.search_space, "margin": log_range(2.5, 10.0)}

    def ranking_loss(self, distances: Distances, settings: Any) -> Tensor:
        pairs, far = distances.pairs, distances.far
        with torch.no_grad():
            size = min(settings.negative_candidates, -(-pairs.width // _ITEMS_PER_CANDIDATE))
            hardest = _nearest_negatives(distances, size)
            margins = settings.margin * self._margin_shares(distances)
        own_far = far.view(-1).index_select(0, (hardest + pairs.rows[:, None] * far.shape[1]).view(-1))
        return losses.margin_loss(
            distances.near,
            own_far.view_as(hardest),
            SparseMatrix.identity(len(hardest), far.device),
            distances.weights.index_select(0, pairs.rows),
            margins,
            row_balance=settings.row_balance,
            over_active=settings.loss_average == "active",
        )

    def _margin_shares(self, distances: Distances) -> Tensor:
        """sigmoid((u₀ + i₀ + ⟨u, i⟩ − 1) / (u₀ i₀)), for the points scaled to curvature −1."""
        user_times = 1 + distances.user_keys[:, -2].index_select(0, distances.pairs.rows)
        item_times = 1 + distances.item_keys[:, -2].index_select(0, distances.pairs.columns)
        minkowski = -(self.c * distances.near).sqrt().cosh()
        return ((user_times + item_times + minkowski - 1) / (user_times * item_times)).sigmoid()


def _nearest_negatives(distances: Distances, group_size: int) -> Tensor:
    """For each pair and group, the negative whose coordinates are nearest to the item's."""
    pairs, group_size = distances.pairs, min(group_size, len(distances.negative_keys))
    count = len(distances.negative_keys) // group_size * group_size
    negatives = distances.negative_keys[:count]
    nearness = inner_products(distances.item_keys.index_select(0, pairs.columns), negatives)
    nearness.sub_(negatives.square().sum(1), alpha=0.5)
    is_own = distances.far[:, :count] > losses.OUT_OF_REACH / 2
    nearness.masked_fill_(is_own.index_select(0, pairs.rows), -torch.inf)
    starts = torch.arange(0, count, group_size, device=nearness.device)
    return nearness.unflatten(1, (-1, group_size)).argmax(2) + starts
