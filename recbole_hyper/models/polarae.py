"""PolarAE: an autoencoder whose users and items are directions, compared in hyperbolic space."""

from dataclasses import replace
from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.logs import Data
from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.scoring import Query, Scorer
from recbole_hyper.models.base import Choices, SelfFitting, Solution, cached_in_eval
from recbole_hyper.models.polar import choices
from recbole_hyper.models.polar.blend import PolarBlend
from recbole_hyper.models.polar.network import PolarNetwork
from recbole_hyper.models.polar.rows import PolarRows
from recbole_hyper.models.polar.settings import PolarAESettings
from recbole_hyper.models.polar.terms import TERMS, Terms, Votes
from recbole_hyper.models.polar.validation import Validation
from recbole_hyper.models.polar.vectors import PolarVectors
from recbole_hyper.settings.search import Range, log_range


class PolarAE(SelfFitting, PolarVectors):
    """It has no table of users, and learns by predicting parts of histories, in any number of logs.

    A user points along the weighted sum of their items. Users and items all lie at `radius` from the
    origin, and an item's logit is −log cosh(distance) / τ. A fitted blend adds biases and links to that.
    """

    Settings = PolarAESettings
    capabilities = replace(PolarVectors.capabilities, reads_tags=True, regrows=True)
    training_defaults = {
        "learning_rate": 0.002,
        "train_batch_size": 64,
        "max_epoch_steps": 8,
        "weight_averaging": 0.99,
        "epochs": 32,
        "eval_step": 8,
        "stopping_step": 2,
    }
    search_space = {
        "temperature": log_range(0.07, 0.45),
        "radius": Range(low=0.3, high=2.4),
        "user_balance": Range(low=0.0, high=0.5),
        "smoothing": log_range(0.2, 3.0),
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.rows = PolarRows(self.data, self.settings, self.device, in_order=self.settings.recency != 0)
        self.capabilities = self.rows.columns.narrowed(self.capabilities)
        self.settings = self.settings.sized_for(sum(self.rows.strengths.shape))
        self.network = PolarNetwork(self.rows, choices.settled(self.settings, {}, self.rows))
        self.terms = Terms(self.rows)
        self._own_biases: dict[str, Tensor] = {}
        if name := next((name for name in self.network.settings.blend_weights if name not in TERMS), None):
            raise UserError(f"blend_weights names no term {name}.{did_you_mean(name, TERMS)}")

    def take_choices(self, values: Choices) -> None:
        self.network.settings = choices.settled(self.settings, values, self.rows)

    def choose_for_training(self, valid: HeldOut | None) -> Choices:
        if valid is None:
            return choices.rehearsed(self.rows, self.settings, self.seed)
        return choices.for_training(
            self.rows, self.settings, Validation(self.rows, valid, self.seed), self.seed
        )

    def choose_for_lists(self, valid: HeldOut) -> Choices:
        validation = Validation(self.rows, valid, self.seed)
        blend = choices.for_lists(self.eval().network, self.terms, self.settings, validation)
        self._own_biases = blend.own_biases
        return choices.of_blend(blend)

    def account_of_choices(self) -> str:
        settings, weights = self.network.settings, self._blend_weights()
        by_part: dict[str, list[str]] = {}
        for name, weight in weights.items():
            by_part.setdefault(TERMS[name].part, []).append(f"{name} {weight:.2g}")
        dropped = {TERMS[name].part for name in self.terms.open_to(settings)} - by_part.keys()
        keys = ["temperature", "smoothing_hops", *["learns_order", "recency"] * self.rows.in_order]
        values = ", ".join(f"{key} {getattr(settings, key)}" for key in keys)
        blend = "; ".join(f"{part} ({', '.join(terms)})" for part, terms in by_part.items())
        left_out = f" Left out as no help: {', '.join(sorted(dropped))}." if dropped else ""
        return f"PolarAE has {values}. Its blend: {blend}.{left_out}"

    def loss(self, interaction: Interaction) -> Tensor:
        self._own_biases = {}
        return super().loss(interaction)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self._own_biases = {}
        return super().load_state_dict(*arguments, **options)

    @property
    def scorer(self) -> Scorer:
        own = self if self._blend().has_only_biases else self._blend()
        return own if self.settings.blend == "none" else self.rows.columns.with_same_items(own, self.device)

    @property
    def solution(self) -> Solution:
        blend = self._blend()
        names = (term.table if isinstance(term := TERMS[name], Votes) else name for name in blend.weights)
        return {name: blend.bias(name) if name == "demand" else self.terms[name] for name in names}

    def take_solution(self, solution: Solution) -> None:
        self._own_biases = {name: each for name, each in solution.items() if name == "demand"}
        self.terms.found |= {name: each for name, each in solution.items() if name != "demand"}
        self.chosen = {}

    def take_over_from(self, earlier: Any) -> None:
        """The items' demand is carried over too, since it would take longer than all the rest."""
        self.chosen = {}
        if (demand := earlier.solution.get("demand")) is not None:
            known = torch.from_numpy(earlier.data.items.numbers(self.data.items.names)).to(demand.device)
            is_rare = earlier.rows.popularity <= earlier.rows.popularity[1:].quantile(
                0.1, interpolation="lower"
            )
            self._own_biases = {"demand": demand[known].where(known > 0, demand[is_rare].median())}
        super().take_over_from(earlier)

    def query_of(self, data: Data) -> Query:
        return self.rows.everyone if data is self.data else self.rows.query(data)

    def item_biases(self) -> Tensor:
        return self._blend().biases

    @cached_in_eval
    def _blend(self) -> PolarBlend:
        return PolarBlend(self.network, self.tables(), self.terms, self._blend_weights(), self._own_biases)

    def _blend_weights(self) -> dict[str, float]:
        settings = self.network.settings
        given = {"rows": settings.popularity_weight, "links": settings.link_weight}
        weights = settings.blend_weights | {name: each for name, each in given.items() if each != "auto"}
        return {name: weights[name] for name in self.terms.open_to(settings) if weights.get(name)}
