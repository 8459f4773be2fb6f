"""HCTS (Hyperbolic Knowledge Transfer in Cross-Domain Recommendation System, 2024)."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.errors import UserError
from recbole_hyper.geometry.curvature import LearnableCurvature
from recbole_hyper.integration.cross_domain import CrossDomainRecommender
from recbole_hyper.layers.alignment import Alignment
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.spaces import Flat, Hyperboloid
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import (
    Audience,
    VectorModel,
    binary,
    cached_in_eval,
    resolve_curvature,
    settings_from,
)
from recbole_hyper.models.graph import DomainGraph, Embedded, GraphSettings
from recbole_hyper.models.transfer import Draw, Task, transfer_loss
from recbole_hyper.settings.run import OneOrMany

_FOLD_IN_TEMPERATURE = 0.1


class HCTSSettings(GraphSettings):
    geometry: Literal["hyperbolic", "euclidean"] = "hyperbolic"
    share_curvature: bool = False
    transfer_directions: Annotated[list[Literal["source_to_target", "target_to_source"]], OneOrMany] = [
        "source_to_target",
        "target_to_source",
    ]
    transfer_tasks: Annotated[list[Task], OneOrMany] = ["user_user", "user_item", "item_item"]
    contrastive_weight: NonNegativeFloat = 0.005
    contrastive_temperature: PositiveFloat = 0.1
    contrastive_users: PositiveInt = 128
    contrastive_negatives: PositiveInt = 32
    calibration_weight: NonNegativeFloat = 0.01
    fold_in_neighbours: PositiveInt = 100


class Tower(nn.Module):
    """One domain's embeddings, graph and curvature. It numbers only that domain's users and items."""

    def __init__(self, rows: sparse.csr_matrix, users: np.ndarray, items: np.ndarray, config: Any) -> None:
        super().__init__()
        settings, device = settings_from(config, HCTSSettings), config["device"]
        self.user_number = _positions(users, rows.shape[0]).to(device)
        self.item_number = _positions(items, rows.shape[1]).to(device)
        rows = rows[users][:, items]
        self.graph = DomainGraph(rows, settings, device)
        self.embeddings = nn.Parameter(self.graph.initial_embeddings())
        self.curvature = LearnableCurvature(resolve_curvature(settings.curvature, rows, config["seed"]))
        self.is_flat = settings.geometry == "euclidean"

    def forward(self) -> Embedded:
        return Embedded(
            self.graph, self.embeddings, Flat() if self.is_flat else Hyperboloid(self.curvature())
        )


def _positions(ids: np.ndarray, size: int) -> Tensor:
    positions = torch.zeros(size, dtype=torch.int64)
    positions[ids] = torch.arange(len(ids))
    return positions


class HCTS(VectorModel, CrossDomainRecommender):
    """A skip-GCN and a learned curvature for each domain, joined by contrastive tasks.

    The paper cannot serve a user who has no target rows. Here that user takes the mean target vector
    of the shared users who are most alike in the source.
    """

    Settings = HCTSSettings
    input_type = InputType.PAIRWISE
    serves = frozenset(Audience)
    training_defaults = {"learning_rate": 0.00025, "train_batch_size": 4096, "weight_averaging": 0.99}

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.settings = settings = settings_from(config, HCTSSettings)
        self.USER_ID, self.ITEM_ID = self.TARGET_USER_ID, self.TARGET_ITEM_ID
        source, target = (
            binary(dataset.inter_matrix(form="coo", domain=name)) for name in ("source", "target")
        )
        # Ids run: padding, shared, target only, source only.
        source_users = np.r_[: self.overlapped_num_users, self.target_num_users : self.total_num_users]
        source_items = np.r_[: self.overlapped_num_items, self.target_num_items : self.total_num_items]
        target_users, target_items = np.arange(self.target_num_users), np.arange(self.target_num_items)
        self.source = Tower(source, source_users, source_items, config)
        self.target = Tower(target, target_users, target_items, config)
        if settings.share_curvature:
            self.source.curvature = self.target.curvature
        self.source_to_target = Alignment(settings.embedding_size)
        self.target_to_source = Alignment(settings.embedding_size)

        in_source, in_target = source.getnnz(axis=1) > 0, target.getnnz(axis=1) > 0
        self.shared_users = torch.tensor(np.flatnonzero(in_source & in_target), device=self.device)
        self._source_only = torch.tensor(in_source & ~in_target, device=self.device)
        if not len(self.shared_users):
            raise UserError(
                "HCTS needs users with training rows in both domains, and there are none. "
                "If the domains spell their users differently, pair them in user_link_file_path."
            )

    @cached_in_eval
    def source_embedded(self) -> Embedded:
        return self.source()

    @cached_in_eval
    def target_embedded(self) -> Embedded:
        return self.target()

    def loss(self, interaction: Interaction) -> Tensor:
        """Equation 6 for a joint batch. RecBole-CDR's other phases train their own part of it."""
        has_source, has_target = self.SOURCE_USER_ID in interaction, self.TARGET_USER_ID in interaction
        if has_source and not has_target:
            return self._source_loss(self.source(), interaction)
        if has_target and not has_source:
            return self._target_loss(self.target(), interaction)
        source, target = self.source(), self.target()
        transfer = self._transfer_loss(source, target)
        if not has_source:
            return transfer
        return self._source_loss(source, interaction) + self._target_loss(target, interaction) + transfer

    def draw_transfer_batch(self) -> tuple[Draw, Draw]:
        """The source's and the target's draw, for one random set of shared users."""
        order = torch.randperm(len(self.shared_users), device=self.device)
        users = self.shared_users[order[: self.settings.contrastive_users]]
        count = self.settings.contrastive_negatives
        return Draw.sample(self.source.graph, users, count), Draw.sample(self.target.graph, users, count)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        if self.TARGET_USER_ID in interaction:
            return super().full_sort_predict(interaction)
        # RecBole-CDR validates its SOURCE phase on the source, whose items it numbers as the tower does.
        source, users = self.source_embedded(), self.source.user_number[interaction[self.SOURCE_USER_ID]]
        return (source.space.queries(source.pick(users)) @ source.item_keys.T).view(-1)

    def user_vectors(self, users: Tensor) -> Tensor:
        target = self.target_embedded()
        tangents = target.pick(self.target.user_number[users])
        if (source_only := self._source_only[users]).any():
            source_rows = self.source.graph.items_of[self.source.user_number[users[source_only]]]
            tangents[source_only] = self._from_source(source_rows)
        return target.space.queries(tangents)

    def item_vectors(self) -> Tensor:
        return self.target_embedded().item_keys

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        embedded = self.target_embedded()
        tangents = embedded.fold_in(target)
        if source is not None and len(source_only := (target.counts == 0).nonzero().squeeze(1)):
            rows = source[source_only]
            rows = replace(
                rows, columns=self.source.item_number[rows.columns], width=self.source.graph.n_items
            )
            tangents[source_only] = self._from_source(rows)
        return embedded.space.queries(tangents)

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.target_embedded().similar_item_vectors(items)

    def curvatures(self) -> dict[str, float]:
        towers = {"source": self.source, "target": self.target}
        return {name: tower.curvature().item() for name, tower in towers.items() if not tower.is_flat}

    def resolved_settings(self) -> dict[str, Any]:
        # The setting is only where the curvatures start. The weights hold where they are now.
        return {"curvature": 1.0, "layer_weights": self.settings.hop_weights}

    def _source_loss(self, source: Embedded, interaction: Interaction) -> Tensor:
        users = self.source.user_number[interaction[self.SOURCE_USER_ID]]
        items = self.source.item_number[interaction[self.SOURCE_ITEM_ID]]
        return source.ranking_loss(
            users, items, self.source.item_number[interaction[self.SOURCE_NEG_ITEM_ID]]
        )

    def _target_loss(self, target: Embedded, interaction: Interaction) -> Tensor:
        users, items = interaction[self.TARGET_USER_ID], interaction[self.TARGET_ITEM_ID]
        ranking = target.ranking_loss(users, items, interaction[self.TARGET_NEG_ITEM_ID])
        return ranking + self.settings.calibration_weight * target.centre().square().sum()

    def _transfer_loss(self, source: Embedded, target: Embedded) -> Tensor:
        settings = self.settings
        total = torch.zeros((), device=self.device, requires_grad=True)
        if not (settings.contrastive_weight and settings.transfer_tasks):
            return total
        source_draw, target_draw = self.draw_transfer_batch()
        in_source, in_target = source_draw.vectors(source), target_draw.vectors(target)
        directions = {
            "source_to_target": (source_draw, in_source, in_target, self.source_to_target, target.space),
            "target_to_source": (target_draw, in_target, in_source, self.target_to_source, source.space),
        }
        for name in settings.transfer_directions:
            total = total + transfer_loss(
                *directions[name], settings.transfer_tasks, settings.contrastive_temperature
            )
        return settings.contrastive_weight * total

    def _from_source(self, histories: SparseMatrix) -> Tensor:
        """Target tangent vectors for users with these source items."""
        shared_in_source, shared_in_target = self._bridge()
        directions = functional.normalize(self.source_embedded().fold_in(histories))
        count = min(self.settings.fold_in_neighbours, len(self.shared_users))
        tangents = []
        for batch in directions.split(users_per_batch(len(self.shared_users))):
            likeness, neighbours = (batch @ shared_in_source.T).topk(count)
            weights = (likeness / _FOLD_IN_TEMPERATURE).softmax(1)
            tangents.append(
                functional.embedding_bag(neighbours, shared_in_target, mode="sum", per_sample_weights=weights)
            )
        return torch.cat(tangents)

    @cached_in_eval
    def _bridge(self) -> tuple[Tensor, Tensor]:
        """The shared users' directions in the source, and their tangent vectors in the target."""
        in_source = self.source_embedded().fold_in(self.source.graph.items_of[self.shared_users])
        return functional.normalize(in_source), self.target_embedded().pick(self.shared_users)
