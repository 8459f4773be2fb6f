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

from recbole_hyper.errors import UserError
from recbole_hyper.geometry.curvature import LearnableCurvature
from recbole_hyper.integration.cross_domain import CrossDomainRecommender
from recbole_hyper.layers.alignment import Alignment
from recbole_hyper.layers.ranking import SCORES_PER_BATCH
from recbole_hyper.layers.spaces import Flat, Hyperboloid, Space
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import (
    Audience,
    VectorModel,
    binary,
    cached_in_eval,
    resolve_curvature,
    settings_from,
)
from recbole_hyper.models.graph import DomainGraph, GraphSettings
from recbole_hyper.models.transfer import Draw, Task, transfer_loss
from recbole_hyper.settings.run import OneOrMany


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
    contrastive_users: PositiveInt = 256
    contrastive_negatives: PositiveInt = 32
    calibration_weight: NonNegativeFloat = 0.01
    fold_in_neighbours: PositiveInt = 100


class Tower(nn.Module):
    """One domain's embeddings, graph and curvature. It numbers only that domain's users and items."""

    def __init__(
        self,
        rows: sparse.csr_matrix,
        users: np.ndarray,
        items: np.ndarray,
        settings: HCTSSettings,
        config: Any,
    ) -> None:
        super().__init__()
        device = config["device"]
        self.user_number, self.item_number = (
            torch.zeros(size, dtype=torch.int64)
            .index_put_((torch.tensor(ids),), torch.arange(len(ids)))
            .to(device)
            for size, ids in zip(rows.shape, (users, items), strict=True)
        )
        rows = rows[users][:, items]
        self.graph = DomainGraph(rows, settings, device)
        self.embeddings = nn.Parameter(self.graph.initial_nodes())
        self.curvature = LearnableCurvature(resolve_curvature(settings.curvature, rows, config["seed"]))
        self.is_flat = settings.geometry == "euclidean"

    def forward(self) -> tuple[Tensor, Space]:
        """Every user and item after propagation, in the tangent space, and the space to compare them in."""
        return self.graph.propagate(self.embeddings), Flat() if self.is_flat else Hyperboloid(
            self.curvature()
        )


class HCTS(VectorModel, CrossDomainRecommender):
    """A skip-GCN and a learned curvature for each domain, joined by contrastive tasks.

    The paper cannot serve a user who has no target rows. Here that user takes the mean target vector
    of the shared users who are most alike in the source.
    """

    Settings = HCTSSettings
    input_type = InputType.PAIRWISE
    needs_negatives = True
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
        self.source = Tower(source, source_users, source_items, settings, config)
        self.target = Tower(target, target_users, target_items, settings, config)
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

    def loss(self, interaction: Interaction) -> Tensor:
        """Each domain's own terms if the batch has its rows, and transfer unless it has only one's."""
        settings = self.settings
        has_source, has_target = self.SOURCE_USER_ID in interaction, self.TARGET_USER_ID in interaction
        total = torch.zeros((), device=self.device, requires_grad=True)
        if has_source or not has_target:
            source = self.source()
        if has_target or not has_source:
            target = self.target()
        if has_source:
            users = self.source.user_number[interaction[self.SOURCE_USER_ID]]
            items = self.source.item_number[interaction[self.SOURCE_ITEM_ID]]
            negatives = self.source.item_number[interaction[self.SOURCE_NEG_ITEM_ID]]
            total = total + self.source.graph.ranking_loss(*source, users, items, negatives)
        if has_target:
            fields = (self.TARGET_USER_ID, self.TARGET_ITEM_ID, self.TARGET_NEG_ITEM_ID)
            total = total + self.target.graph.ranking_loss(*target, *(interaction[field] for field in fields))
            total = total + settings.calibration_weight * self._calibration_loss(target[0])
        if has_source == has_target and settings.contrastive_weight and settings.transfer_tasks:
            total = total + settings.contrastive_weight * self._transfer_loss(source, target)
        return total

    def draw_transfer_batch(self) -> tuple[Draw, Draw]:
        """The source's and the target's draw, for one random set of shared users."""
        order = torch.randperm(len(self.shared_users), device=self.device)
        users = self.shared_users[order[: self.settings.contrastive_users]]
        count = self.settings.contrastive_negatives
        return Draw.sample(self.source.graph, users, count), Draw.sample(self.target.graph, users, count)

    def user_vectors(self, users: Tensor) -> Tensor:
        nodes, space = self._target_view()
        tangents = nodes[self.target.user_number[users]]
        if (source_only := self._source_only[users]).any():
            source_rows = self.source.graph.items_of[self.source.user_number[users[source_only]]]
            tangents[source_only] = self._from_source(source_rows)
        return space.queries(tangents)

    @cached_in_eval
    def item_vectors(self) -> Tensor:
        nodes, space = self._target_view()
        return space.keys(nodes[self.target_num_users :])

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        tangents = self.target.graph.propagate.fold_in(target, self._target_messages())
        if source is not None and len(source_only := (target.counts == 0).nonzero().squeeze(1)):
            rows = source[source_only]
            rows = replace(
                rows, columns=self.source.item_number[rows.columns], width=self.source.graph.n_items
            )
            tangents[source_only] = self._from_source(rows)
        return self._target_view()[1].queries(tangents)

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        nodes, space = self._target_view()
        return space.queries(nodes[self.target_num_users + items]), self.item_vectors()

    def curvatures(self) -> dict[str, float]:
        towers = {"source": self.source, "target": self.target}
        return {name: tower.curvature().item() for name, tower in towers.items() if not tower.is_flat}

    def resolved_settings(self) -> dict[str, Any]:
        # The setting is only where the curvatures start. The weights hold where they are now.
        return {"curvature": 1.0, "layer_weights": self.settings.hop_weights}

    def _calibration_loss(self, nodes: Tensor) -> Tensor:
        # Log undoes Exp, so the centre is the mean of the tangent vectors. Two rows are padding.
        centre = (nodes.sum(0) - nodes[0] - nodes[self.target_num_users]) / (len(nodes) - 2)
        return centre.square().sum()

    def _transfer_loss(self, source: tuple[Tensor, Space], target: tuple[Tensor, Space]) -> Tensor | float:
        source_draw, target_draw = self.draw_transfer_batch()
        from_source = source_draw.vectors(source[0], self.source.graph.n_users)
        from_target = target_draw.vectors(target[0], self.target.graph.n_users)
        directions = {
            "source_to_target": (source_draw, from_source, from_target, self.source_to_target, target[1]),
            "target_to_source": (target_draw, from_target, from_source, self.target_to_source, source[1]),
        }
        tasks, temperature = self.settings.transfer_tasks, self.settings.contrastive_temperature
        return sum(
            transfer_loss(*directions[name], tasks, temperature) for name in self.settings.transfer_directions
        )

    def _from_source(self, histories: SparseMatrix) -> Tensor:
        """Target tangent vectors for users with these source items."""
        messages, shared_directions, shared_in_target = self._bridge()
        directions = nn.functional.normalize(self.source.graph.propagate.fold_in(histories, messages))
        count = min(self.settings.fold_in_neighbours, len(self.shared_users))
        tangents = []
        for batch in directions.split(max(1, SCORES_PER_BATCH // len(self.shared_users))):
            likeness, neighbours = (batch @ shared_directions.T).topk(count)
            weights = (likeness / 0.1).softmax(1)
            tangents.append(
                nn.functional.embedding_bag(
                    neighbours, shared_in_target, mode="sum", per_sample_weights=weights
                )
            )
        return torch.cat(tangents)

    @cached_in_eval
    def _target_view(self) -> tuple[Tensor, Space]:
        return self.target()

    @cached_in_eval
    def _target_messages(self) -> Tensor:
        return self.target.graph.propagate.item_messages(self.target.embeddings)

    @cached_in_eval
    def _bridge(self) -> tuple[Tensor, Tensor, Tensor]:
        graph = self.source.graph
        messages = graph.propagate.item_messages(self.source.embeddings)
        shared = graph.propagate.fold_in(graph.items_of[self.shared_users], messages)
        return messages, nn.functional.normalize(shared), self._target_view()[0][self.shared_users]
