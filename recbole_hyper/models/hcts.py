"""HCTS (Hyperbolic Knowledge Transfer in Cross-Domain Recommendation System, 2024)."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.logs import Data
from recbole_hyper.geometry.curvature import LearnableCurvature
from recbole_hyper.geometry.numerics import norm
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.integration.loaders import distinct_users_in
from recbole_hyper.layers.alignment import Alignment
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.spaces import Flat, Hyperboloid, Space
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Auto, Choices, cached_in_eval, resolve_curvature
from recbole_hyper.models.choosing import ValidationSample
from recbole_hyper.models.graph.bridge import Bridge
from recbole_hyper.models.graph.contrast import Draw, Task, transfer_loss
from recbole_hyper.models.graph.embedded import Embedded, Triples
from recbole_hyper.models.graph.model import GraphModel
from recbole_hyper.models.graph.settings import SEARCH_SPACE, TRAINING_DEFAULTS, GraphSettings
from recbole_hyper.models.graph.spread import DomainGraph
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel, some_of
from recbole_hyper.settings.run import OneOrMany
from recbole_hyper.settings.search import log_range

_FOLD_IN_WEIGHTS = (0.0, 0.3, 0.6, 1.0, 1.6, 2.5)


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
    fold_in_weight: NonNegativeFloat | Auto = "auto"
    fold_in_neighbours: PositiveInt = 100
    fold_in_temperature: PositiveFloat = 0.1
    fold_in_pool: PositiveInt = 20_000
    link_weight: NonNegativeFloat = 0.0

    def starting_values(self) -> Choices:
        return super().starting_values() | {"fold_in_weight": _FOLD_IN_WEIGHTS[2]}


class Tower(nn.Module):
    """One domain's embeddings, graph and curvature, in that domain's own numbering."""

    def __init__(self, rows: sparse.csr_matrix, settings: Any, config: AnyConfig) -> None:
        super().__init__()
        self.graph = DomainGraph(rows, settings, config["device"])
        self.embeddings = nn.Parameter(self.graph.initial_embeddings(settings.embedding_size))
        self.curvature = LearnableCurvature(resolve_curvature(settings.curvature, rows, config["seed"]))
        self.is_flat = settings.geometry == "euclidean"

    def forward(self) -> Embedded:
        space = Flat() if self.is_flat else Hyperboloid(self.curvature())
        return Embedded(self.graph, self.embeddings, space, training=self.training)


class HCTS(GraphModel, TwoDomainModel):
    """A graph and a learned curvature for each domain, joined by contrastive tasks.

    Beyond the paper, a user leans toward the shared users who are most like them in the source. The fewer
    target rows they have, the further they lean, and with none they are served from the source alone.
    """

    Settings: ClassVar[type[HCTSSettings]] = HCTSSettings
    search_space = {**SEARCH_SPACE, "contrastive_weight": log_range(0.005, 0.05)}
    capabilities = Capabilities("two", serves=frozenset(Audience), reads_histories=True)
    training_defaults = {**TRAINING_DEFAULTS, "learning_rate": 0.0025}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.begin_with(self.settings.sized_for(self.total_num_users + self.total_num_items))
        settings, self._uses_source = self.settings, config["use_sources"] is not False
        self.source = Tower(self.own_rows("source"), settings, config)
        self.target = Tower(self.own_rows("target"), settings, config)
        if settings.share_curvature:
            self.source.curvature = self.target.curvature
        self.source_to_target = Alignment(settings.embedding_size)
        self.target_to_source = Alignment(settings.embedding_size)
        self.links = (
            ItemLinks(self.own_rows("target"), self.target_num_items) if settings.link_weight else None
        )

    @property
    def graphs(self) -> list[DomainGraph]:
        return [self.target.graph, self.source.graph]

    @cached_in_eval
    def embedded(self) -> Embedded:
        return self.target()

    @cached_in_eval
    def source_embedded(self) -> Embedded:
        return self.source()

    def loss(self, interaction: Interaction) -> Tensor:
        """Equation 6 for a joint batch. RecBole-CDR's other phases train their own part of it."""
        batches = self.own_batches(interaction)
        if not self._uses_source:
            batches.pop("source", None)
        embedded = {name: getattr(self, name)() for name in batches or DOMAINS * self._uses_source}
        total = self._transfer_loss(**embedded) if len(embedded) == 2 else self.no_loss()
        for name, batch in batches.items():
            distances = embedded[name].distances(batch)
            total = total + self.ranking_loss(distances, self.settings)
            if name == "target":
                total = (
                    total + self.settings.calibration_weight * embedded[name].centre(distances).square().sum()
                )
        return total

    def own_batches(self, interaction: Interaction) -> dict[str, Triples]:
        batches = {}
        for name, users, items, negatives in self.own_triples(interaction):
            distinct = distinct_users_in(interaction, getattr(self, f"{name.upper()}_USER_ID"))
            batches[name] = Triples(
                users, items, negatives, self.source_user[distinct] if name == "source" else distinct
            )
        return batches

    def draw_transfer_batch(self) -> tuple[Draw, Draw]:
        """The source's and the target's draw, for one random set of shared users, or else of shared items."""
        of_users = len(self.shared_users) > 0
        anchors = some_of(
            self.shared_users if of_users else self.shared_items, self.settings.contrastive_users
        )
        source, target = (
            Draw.sample(tower.graph, anchors, self.settings.contrastive_negatives, of_users=of_users)
            for tower in (self.source, self.target)
        )
        return source, target

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        if self.TARGET_USER_ID in interaction:
            return super().full_sort_predict(interaction)
        # RecBole-CDR validates its SOURCE phase on the source, whose items it numbers as the tower does.
        source, users = self.source_embedded(), self.source_user[interaction[self.SOURCE_USER_ID]]
        return (source.space.queries(source.user_tangents(users)) @ source.item_keys.T).view(-1)

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        """The target tower's items, and then the source tower's."""
        source = data.sources[0].rows.matrix()[:, self.own_ids["source"][1]]
        return sparse.hstack([data.target.matrix(), source], "csr")

    def user_tangents(self, query: Query) -> Tensor:
        tangents, histories = super().user_tangents(query), query.histories
        in_target = histories.between(0, self.target_num_items)
        in_source = histories.between(self.target_num_items, histories.width)
        leans = (in_source.counts > 0) & ((in_target.counts == 0) | (self.settings.fold_in_weight > 0))
        if not self._uses_source or not len(rows := leans.nonzero().squeeze(1)):
            return tangents
        own, counts = tangents[rows], in_target.counts[rows, None]
        borrowed = self.embedded().held(self._from_source(in_source[rows], in_target[rows]))
        shares = self.settings.fold_in_weight / counts.clamp_min(1).sqrt()
        mixed = functional.normalize(functional.normalize(own) + shares * functional.normalize(borrowed))
        return tangents.index_copy(0, rows, torch.where(counts > 0, mixed * norm(own), borrowed))

    def choose_for_lists(self, valid: HeldOut) -> Choices:
        choices, query = super().choose_for_lists(valid), self.query_of(valid.inputs)
        in_target = query.histories.between(0, self.target_num_items).counts
        in_both = (in_target > 0) & (in_target < query.histories.counts)
        sample = ValidationSample(query, valid, self.seed, among=in_both)
        return choices | self._chosen_by_lists("fold_in_weight", _FOLD_IN_WEIGHTS, sample)

    def column_items(self) -> list[np.ndarray]:
        return [self.data.items.names, self.data.sources[0].rows.items.names[self.own_ids["source"][1]]]

    def row_ids(self) -> dict[str, np.ndarray]:
        return {
            f"{name}.embeddings": graph.embedding_ids(self.data.users.names[self.own_ids[name][0]], items)
            for name, graph, items in zip(("target", "source"), self.graphs, self.column_items(), strict=True)
        }

    def curvatures(self) -> dict[str, float]:
        towers = {"source": self.source, "target": self.target}
        return {name: tower.curvature().item() for name, tower in towers.items() if not tower.is_flat}

    def resolved_settings(self) -> dict[str, Any]:
        # The setting is only where the curvatures start. The weights hold where they are now.
        return super().resolved_settings() | {"curvature": 1.0}

    def _trial_space(self) -> Space:
        return Flat() if self.target.is_flat else Hyperboloid(self.target.curvature().item())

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

    def _from_source(self, in_source: SparseMatrix, in_target: SparseMatrix) -> Tensor:
        if not len(self.shared_users):  # shared items have the same numbers in both towers
            return self.embedded().fold_in(in_source.between(0, self.overlapped_num_items))
        settings = self.settings
        return self._bridge().across(
            in_source, in_target, settings.fold_in_neighbours, settings.fold_in_temperature
        )

    @cached_in_eval
    def _bridge(self) -> Bridge:
        step = -(-len(self.shared_users) // self.settings.fold_in_pool)
        return Bridge(self.source_embedded(), self.embedded(), self.shared_users[::step])
