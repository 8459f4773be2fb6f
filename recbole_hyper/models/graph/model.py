"""What the graph models share: their vectors, their loss, and how they choose their settings."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.data.held_out import HeldOut, split_off
from recbole_hyper.integration.loaders import distinct_users_in
from recbole_hyper.layers import losses
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.spaces import Space
from recbole_hyper.models.base import Choices, SelfFitting, VectorModel
from recbole_hyper.models.choosing import (
    FEWEST_FOR_LISTS,
    FEWEST_FOR_TRAINING,
    MOST_USERS,
    ValidationSample,
    climbed,
    climbed_in_turn,
    train_briefly,
)
from recbole_hyper.models.graph.embedded import Distances, Embedded, Triples
from recbole_hyper.models.graph.settings import SEARCH_SPACE, GraphSettings
from recbole_hyper.models.graph.spread import DomainGraph
from recbole_hyper.models.smoothed import HOPS
from recbole_hyper.randomness import seeded

_TRIAL_SIZE, _TRIAL_NEGATIVES, _TRIAL_STEPS, _TRIAL_RATE = 48, 280, 64, 0.006


class GraphModel(SelfFitting, VectorModel):
    """`asked` holds the settings as they were given, and `settings` those in force."""

    Settings: ClassVar[type[GraphSettings]]
    search_space = SEARCH_SPACE
    asked: Any

    @property
    def graphs(self) -> list[DomainGraph]:
        """The target's comes first."""
        raise NotImplementedError

    def embedded(self) -> Embedded:
        """The target."""
        raise NotImplementedError

    def ranking_loss(self, distances: Distances, settings: Any) -> Tensor:
        batch = distances.near, distances.far, distances.pairs, distances.weights
        if settings.ranking_loss == "softmax":
            return losses.softmax_loss(*batch, settings.softmax_temperature)
        over_active = settings.loss_average == "active"
        return losses.margin_loss(
            *batch, settings.margin, row_balance=settings.row_balance, over_active=over_active
        )

    def user_vectors(self, query: Query) -> Tensor:
        return self.embedded().space.queries(self.user_tangents(query))

    def user_tangents(self, query: Query) -> Tensor:
        return self.embedded().tangents_for(query.users, query.histories.between(0, self.graphs[0].n_items))

    def item_vectors(self) -> Tensor:
        return self.embedded().item_keys

    def item_tangents(self) -> Tensor:
        return self.embedded().item_tangents

    def resolved_settings(self) -> dict[str, Any]:
        return self.settings.model_dump() | {"layer_weights": self.settings.hop_weights}

    def begin_with(self, asked: GraphSettings) -> None:
        self.asked, self.settings = asked, asked.settled({})
        self.capabilities = replace(
            self.capabilities, reads_histories=not asked.user_embeddings, regrows=not asked.user_embeddings
        )

    def take_choices(self, choices: Choices) -> None:
        self.settings = self.asked.settled(choices)
        for graph in self.graphs:
            graph.settings = self.settings

    def choose_for_training(self, valid: HeldOut | None) -> Choices:
        """Short trainings of the target's graph, with short vectors, choose one setting after another."""
        ladders: dict[str, Sequence[object]] = {}
        if self.asked.smoothing_hops == "auto" and not self.asked.user_embeddings:
            ladders["smoothing_hops"] = HOPS
        if self.asked.margin == "auto" and self.asked.ranking_loss == "margin":
            ladders["margin"] = self.asked.margins
        if not ladders:
            return {}
        graph = self.graphs[0]
        if valid is None:
            valid = split_off(self.data, MOST_USERS, self.seed)
            graph = DomainGraph(valid.known[: graph.n_users], self.settings, self.device)
        sample = ValidationSample(Query.of(valid.inputs.target.matrix(), None, self.device), valid, self.seed)
        if sample.n_rows < FEWEST_FOR_TRAINING:
            return {}

        def gain(choices: Choices) -> float:
            return self._trial(graph, self.asked.settled(choices), sample)

        return climbed_in_turn(ladders, self.asked.starting_values(), gain, sample.worth_a_step)

    def choose_for_lists(self, valid: HeldOut) -> Choices:
        if self.asked.radius == "free":
            return {}
        sample = ValidationSample(self.query_of(valid.inputs), valid, self.seed)
        return self._chosen_by_lists("radius_exponent_in_lists", self.asked.radius_exponents, sample)

    def _chosen_by_lists(self, key: str, ladder: Sequence[float], sample: ValidationSample) -> Choices:
        """The choice takes effect at once, so that the next is made beside it."""
        if getattr(self.asked, key) != "auto" or sample.n_rows < FEWEST_FOR_LISTS:
            return {}
        earlier = self.eval().chosen or {}

        def gain(value: float) -> float:
            self.chosen = earlier | {key: value}
            return sample.ndcg(self.scorer.scores)

        choice: Choices = {key: climbed(ladder, getattr(self.asked.settled({}), key), gain)}
        self.chosen = earlier | choice
        return choice

    def _trial(self, graph: DomainGraph, settings: Any, sample: ValidationSample) -> float:
        graph, space = copy.copy(graph), self._trial_space()
        graph.settings = settings.model_copy(update={"shared_negatives": _TRIAL_NEGATIVES})
        with seeded(self.seed):
            size = min(settings.embedding_size, _TRIAL_SIZE)
            network = nn.ParameterList([graph.initial_embeddings(size).to(self.device)])

            def loss_of(users: Tensor) -> Tensor:
                rows = graph.items_of[users]
                negatives = torch.randint(1, graph.n_items, (_TRIAL_NEGATIVES,), device=self.device)
                batch = Triples(users[rows.rows], rows.columns, negatives, users)
                distances = Embedded(graph, network[0], space, training=True).distances(batch)
                return self.ranking_loss(distances, settings)

            train_briefly(network, loss_of, graph.items_of.counts.nonzero()[:, 0], _TRIAL_STEPS, _TRIAL_RATE)
        with torch.no_grad():
            points = Embedded(graph, network[0], space, training=False)
        return sample.ndcg(
            lambda query: inner_products(
                space.queries(points.tangents_for(query.users, query.histories)), points.item_keys
            )
        )

    def _trial_space(self) -> Space:
        raise NotImplementedError


def triples_in(interaction: Interaction, user_field: str, item_field: str, negative_field: str) -> Triples:
    users, items, negatives = (interaction[field] for field in (user_field, item_field, negative_field))
    return Triples(users, items, negatives, distinct_users_in(interaction, user_field))
