"""HCTS (Hyperbolic Knowledge Transfer in Cross-Domain Recommendation System, 2024)."""

from typing import Annotated, Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.data.logs import Data
from recbole_hyper.geometry.curvature import LearnableCurvature
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.alignment import Alignment
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.spaces import Flat, Hyperboloid
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import (
    VectorModel,
    cached_in_eval,
    resolve_curvature,
)
from recbole_hyper.models.graph import GRAPH_SEARCH_SPACE, DomainGraph, Embedded, GraphSettings
from recbole_hyper.models.transfer import Draw, Task, transfer_loss
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel
from recbole_hyper.settings.run import OneOrMany
from recbole_hyper.settings.search import log_range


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
    fold_in_temperature: PositiveFloat = 0.1
    link_weight: NonNegativeFloat = 0.0


class Tower(nn.Module):
    """One domain's embeddings, graph and curvature, in that domain's own numbering."""

    def __init__(self, rows: sparse.csr_matrix, settings: HCTSSettings, config: AnyConfig) -> None:
        super().__init__()
        self.graph = DomainGraph(rows, settings, config["device"])
        self.embeddings = nn.Parameter(self.graph.initial_embeddings())
        self.curvature = LearnableCurvature(resolve_curvature(settings.curvature, rows, config["seed"]))
        self.is_flat = settings.geometry == "euclidean"

    def forward(self) -> Embedded:
        return Embedded(
            self.graph, self.embeddings, Flat() if self.is_flat else Hyperboloid(self.curvature())
        )


class HCTS(VectorModel, TwoDomainModel):
    """A skip-GCN and a learned curvature for each domain, joined by contrastive tasks.

    The paper cannot serve a user who has no target rows. Here that user takes the mean target vector
    of the shared users who are most alike in the source.
    """

    Settings = HCTSSettings
    search_space = {**GRAPH_SEARCH_SPACE, "contrastive_weight": log_range(0.005, 0.05)}
    capabilities = Capabilities("two", serves=frozenset(Audience))
    training_defaults = {
        "learning_rate": 0.0007,
        "train_batch_size": 4096,
        "max_epoch_steps": 32,
        "weight_averaging": 0.995,
        "stopping_step": 15,
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        settings = self.settings
        self.source = Tower(self.own_rows("source"), settings, config)
        self.target = Tower(self.own_rows("target"), settings, config)
        if settings.share_curvature:
            self.source.curvature = self.target.curvature
        self.source_to_target = Alignment(settings.embedding_size)
        self.target_to_source = Alignment(settings.embedding_size)
        self.links = (
            ItemLinks(self.own_rows("target"), self.target_num_items) if settings.link_weight else None
        )

    @cached_in_eval
    def source_embedded(self) -> Embedded:
        return self.source()

    @cached_in_eval
    def target_embedded(self) -> Embedded:
        return self.target()

    def loss(self, interaction: Interaction) -> Tensor:
        """Equation 6 for a joint batch. RecBole-CDR's other phases train their own part of it."""
        batches = {name: triples for name, *triples in self.own_triples(interaction)}
        embedded = {name: getattr(self, name)() for name in batches or DOMAINS}
        total = self._transfer_loss(**embedded) if len(embedded) == 2 else self.no_loss()
        for name, triples in batches.items():
            total = total + embedded[name].ranking_loss(*triples)
        if "target" in batches:
            total = total + self.settings.calibration_weight * embedded["target"].centre().square().sum()
        return total

    def draw_transfer_batch(self) -> tuple[Draw, Draw]:
        """The source's and the target's draw, for one random set of shared users."""
        users = self.draw_shared_users(self.settings.contrastive_users)
        count = self.settings.contrastive_negatives
        return Draw.sample(self.source.graph, users, count), Draw.sample(self.target.graph, users, count)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        if self.TARGET_USER_ID in interaction:
            return super().full_sort_predict(interaction)
        # RecBole-CDR validates its SOURCE phase on the source, whose items it numbers as the tower does.
        source, users = self.source_embedded(), self.source_user[interaction[self.SOURCE_USER_ID]]
        return (source.space.queries(source.pick(users)) @ source.item_keys.T).view(-1)

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        """The target tower's items, and then the source tower's."""
        source = data.sources[0].rows.matrix()[:, self.own_ids["source"][1]]
        return sparse.hstack([data.target.matrix(), source], "csr")

    def user_vectors(self, query: Query) -> Tensor:
        target, n_items = self.target_embedded(), self.target_num_items
        has_own = self.has_rows["target"][query.users]
        tangents = target.pick(query.users * has_own)
        if len(others := (~has_own).nonzero().squeeze(1)):
            histories = query.histories[others]
            in_target = histories.between(0, n_items)
            tangents[others] = target.fold_in(in_target)
            if len(source_only := (in_target.counts == 0).nonzero().squeeze(1)):
                in_source = histories[source_only].between(n_items, histories.width)
                tangents[others[source_only]] = self._from_source(in_source)
        return target.space.queries(tangents)

    def item_vectors(self) -> Tensor:
        return self.target_embedded().item_keys

    def item_tangents(self) -> Tensor:
        return self.target_embedded().item_tangents

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.target_embedded().similar_item_vectors(items)

    def curvatures(self) -> dict[str, float]:
        towers = {"source": self.source, "target": self.target}
        return {name: tower.curvature().item() for name, tower in towers.items() if not tower.is_flat}

    def resolved_settings(self) -> dict[str, Any]:
        # The setting is only where the curvatures start. The weights hold where they are now.
        return {"curvature": 1.0, "layer_weights": self.settings.hop_weights}

    def _transfer_loss(self, source: Embedded, target: Embedded) -> Tensor:
        settings = self.settings
        total = self.no_loss()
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
            weights = (likeness / self.settings.fold_in_temperature).softmax(1)
            tangents.append(
                functional.embedding_bag(neighbours, shared_in_target, mode="sum", per_sample_weights=weights)
            )
        return torch.cat(tangents)

    @cached_in_eval
    def _bridge(self) -> tuple[Tensor, Tensor]:
        """The shared users' directions in the source, and their tangent vectors in the target."""
        in_source = self.source_embedded().fold_in(self.source.graph.items_of[self.shared_users])
        return functional.normalize(in_source), self.target_embedded().pick(self.shared_users)
