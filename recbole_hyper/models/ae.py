"""AE: the Euclidean autoencoder of the HAE paper, and the base of its hyperbolic kin."""

from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.held_out import HeldOut, split_off
from recbole_hyper.data.logs import Data
from recbole_hyper.geometry.numerics import norm
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig, Changed
from recbole_hyper.integration.datasets import AnyDataset, dataset_of
from recbole_hyper.integration.loaders import histories_in
from recbole_hyper.layers import losses
from recbole_hyper.layers.hyperbolic_linear import AmplifiedDecoding, Decoding, Linear
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.sampled_softmax import ItemSample
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Auto, Choices, SelfFitting, VectorModel, cached_in_eval
from recbole_hyper.models.choosing import (
    FEWEST_FOR_TRAINING,
    MOST_USERS,
    ValidationSample,
    climbed_in_turn,
    train_briefly,
)
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.models.smoothed import HOPS, SmoothingSettings, inputs_and_keys, smoothing_of
from recbole_hyper.randomness import seeded
from recbole_hyper.settings.search import Range, log_range

_LOGIT_SCALES = (1.6, 2.3, 3.2, 4.4, 6.0, 8.0)
_POPULARITY_WEIGHT, _SAMPLED_ITEMS = 0.4, 1024
# With fewer rows for each item than the first, tied weights are far better, and with more than the second,
# free ones are. A trial of free weights is dear, so it is run only in between.
_ROWS_TO_TRY_FREE_WEIGHTS = (20, 150)
_TRIAL_SIZE = 64
# The steps, the learning rate and any batch size of a trial, by whether the weights are tied.
_TRIALS = {True: (48, 0.008, None), False: (320, 0.003, 256)}


class AESettings(SmoothingSettings):
    # What `input_exponent: auto` comes to if the weights are not tied.
    untied_input_exponent: ClassVar[float] = 0.25

    latent_dimension: PositiveInt = 192
    activation: Literal["linear", "tanh"] = "linear"
    reconstruction_loss: Literal["multinomial", "cross_entropy"] = "multinomial"
    dropout_prob: float = Field(default=0.55, ge=0, lt=1)
    input_exponent: Annotated[float, Field(ge=0, le=1)] | Auto = "auto"
    user_balance: NonNegativeFloat = 0.5
    init_std: PositiveFloat = 0.005
    link_weight: NonNegativeFloat = 0.0
    recency: float = Field(default=0.0, ge=0, le=4)
    tied_weights: bool | Auto = "auto"
    logit_scale: PositiveFloat | Auto = "auto"
    tied_epoch_steps: PositiveInt = 12
    sampled_items: PositiveInt | Literal["all"] | Auto = "auto"

    def settled(self, choices: Choices) -> "AESettings":
        start = {"tied_weights": False, "smoothing_hops": 1, "logit_scale": _LOGIT_SCALES[2]}
        settings = self.with_auto_as(start | choices)
        if settings.tied_weights:
            return settings.with_auto_as({"input_exponent": 0.5, "sampled_items": _SAMPLED_ITEMS})
        return settings.with_auto_as({"input_exponent": self.untied_input_exponent, "sampled_items": "all"})


class AE(SelfFitting, VectorModel, GeneralRecommender):
    """One hidden layer between a user's items and their reconstruction. It has no table of users.

    Free weights overfit sparse data. There, both layers are made from one table, smoothed over the graph.
    """

    Settings: ClassVar[type[AESettings]] = AESettings
    capabilities = Capabilities(
        trains_on="users",
        serves=frozenset({Audience.HISTORY}),
        reads_histories=True,
        size_setting="latent_dimension",
        scores_all_items=True,
    )
    training_defaults = {
        "learning_rate": 0.002,
        "train_batch_size": 256,
        "weight_averaging": 0.95,
        "stopping_step": 6,
    }
    search_space = {
        "learning_rate": log_range(5e-4, 1e-2),
        "latent_dimension": [64, 128, 192, 256],
        "dropout_prob": Range(low=0.2, high=0.8),
        "input_exponent": Range(low=0.1, high=0.6),
        "user_balance": Range(low=0.0, high=1.0),
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self._config, self.asked = config, self.settings
        rows = self.data.target.matrix()
        self.histories = SparseMatrix.from_scipy(rows, self.device)
        self._popularity = torch.tensor(rows.getnnz(axis=0), device=self.device).clamp_min(0.5)
        self.take_choices({})
        self.encoder, self.decoder = self.build_layers(rows)
        self.columns = HistoryColumns(self.data, recency=self.settings.recency, reads_weights=False)
        self.links = ItemLinks(rows, self.n_items) if self.settings.link_weight else None

    def build_layers(self, rows: sparse.csr_matrix) -> tuple[Linear, Linear]:
        shape = (self.n_items, self.settings.latent_dimension, self.settings.init_std)
        return Linear(*shape, encodes=True), Linear(*shape, encodes=False)

    def encode(self, inputs: SparseMatrix, weight: Tensor) -> tuple[Tensor, Tensor | float]:
        """Each row's code, and the penalty that it adds to that row's loss."""
        return self.activate(self.encoder.encode(inputs, weight)), 0.0

    def activate(self, codes: Tensor) -> Tensor:
        return codes.tanh() if self.settings.activation == "tanh" else codes

    def loss(self, interaction: Interaction) -> Tensor:
        targets = histories_in(interaction, self.USER_ID, self.histories)
        weight, decoding = self.layers()
        codes, penalty = self.encode(self._scaled(targets), weight)
        queries = decoding.queries(codes)
        if self.settings.reconstruction_loss == "cross_entropy":
            errors = losses.cross_entropy_loss(inner_products(queries, decoding.keys), targets)
        elif self._sample is None:
            errors = losses.multinomial_loss(inner_products(queries, decoding.keys), targets)
        else:
            errors = self._sample.multinomial_loss(queries, decoding.keys, targets)
        counts = targets.counts.to(errors.dtype)
        weights = counts.clamp_min(1) ** -self.settings.user_balance
        return weights @ (errors + penalty) / (weights @ counts).clamp_min(1)

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        return self.columns.strengths(data, favour_latest=True)

    def user_vectors(self, query: Query) -> Tensor:
        weight, decoding = self.layers()
        return decoding.queries(self.encode(self._scaled(query.histories), weight)[0])

    def item_vectors(self) -> Tensor:
        return self.layers()[1].keys

    def item_tangents(self) -> Tensor:
        return self.item_vectors()[:, : self.settings.latent_dimension]

    @property
    def tied_code_length(self) -> float:
        return 1.0

    @cached_in_eval
    def layers(self) -> tuple[Tensor, Decoding]:
        """The encoder's weight, and the decoder."""
        settings, size = self.settings, self.settings.latent_dimension
        if not settings.tied_weights:
            return self.encoder.weight, self.decoder.decoding(self.decoder.weight)
        own, rest = self.encoder.weight[:, :size], self.encoder.weight[:, size:]
        inputs, keys = inputs_and_keys(self._smooth, own, settings, training=self.training)
        gain = settings.logit_scale * self.n_items**0.5
        keys = keys / (norm(keys) * self.n_items**0.5 * self.tied_code_length)
        biases = _POPULARITY_WEIGHT * self._popularity.log()
        weight = torch.cat([inputs * (self.tied_code_length / norm(inputs)), rest], dim=1)
        return weight, AmplifiedDecoding(self.decoder.decoding(keys, 1 / gain), gain, biases)

    @property
    def most_epoch_steps(self) -> int | None:
        """A step with tied weights passes over the whole graph, so it pays only for a large batch."""
        return self.settings.tied_epoch_steps if self.settings.tied_weights else None

    def row_ids(self) -> dict[str, np.ndarray]:
        return dict.fromkeys(("encoder.weight", "decoder.weight", "decoder.bias"), self.data.items.names)

    def resolved_settings(self) -> dict[str, Any]:
        return self.settings.model_dump() | super().resolved_settings()

    def take_choices(self, choices: Choices) -> None:
        self.settings = settings = self.asked.settled(choices)
        count = settings.sampled_items
        self._sample = None if count == "all" else ItemSample(self._popularity.sqrt(), count)
        self.capabilities = replace(self.capabilities, regrows=settings.tied_weights is True)
        if settings.tied_weights:
            self._smooth = smoothing_of(self.histories.to_scipy(), settings, self.device)

    def choose_for_training(self, valid: HeldOut | None) -> Choices:
        """Short trainings with short codes choose whether to tie the weights, and then how."""
        asked, data = self.asked, self.data
        ladders = {"smoothing_hops": HOPS, "logit_scale": _LOGIT_SCALES}
        ladders = {key: each for key, each in ladders.items() if getattr(asked, key) == "auto"}
        rows_per_item = len(data.target.pairs) / data.target.has_item.sum()
        fewest, most = _ROWS_TO_TRY_FREE_WEIGHTS
        may_tie = asked.tied_weights == "auto" and asked.reconstruction_loss == "multinomial"
        if not ((may_tie and rows_per_item <= most) or (asked.tied_weights is True and ladders)):
            return {}
        if valid is None:
            data = (valid := split_off(data, MOST_USERS, self.seed)).inputs
        sample = ValidationSample(self.query_of(valid.inputs), valid, self.seed)
        if sample.n_rows < FEWEST_FOR_TRAINING:
            return {}
        dataset = dataset_of(self._config, data, self.n_users)

        @cache
        def score(settings: AESettings) -> float:
            return self._trial(dataset, settings, sample)

        def tied(choices: Choices) -> float:
            return score(asked.settled(choices | {"tied_weights": True}))

        if may_tie and rows_per_item >= fewest and tied({}) < score(asked.settled({})):
            return {"tied_weights": False}
        start = asked.settled({}).model_dump()
        return {"tied_weights": True} | climbed_in_turn(ladders, start, tied, sample.worth_a_step)

    def _trial(self, dataset: AnyDataset, settings: AESettings, sample: ValidationSample) -> float:
        size = min(settings.latent_dimension, _TRIAL_SIZE)
        changes = settings.model_dump() | super().resolved_settings()
        changes |= {"latent_dimension": size, "link_weight": 0}
        with seeded(self.seed):
            model = type(self)(Changed(self._config, changes), dataset).to(self.device)
            model.chosen = {}
            train_briefly(
                model,
                lambda users: model.calculate_loss(Interaction({self.USER_ID: users})),
                model.histories.counts.nonzero()[:, 0],
                *_TRIALS[settings.tied_weights is True],
            )
        return sample.ndcg(model.scores)

    def _scaled(self, histories: SparseMatrix) -> SparseMatrix:
        """Each item of a history of n counts n^−input_exponent. Dropout keeps the expected sum."""
        scales = histories.counts.clamp_min(1) ** -float(self.settings.input_exponent)
        if self.training and (dropout := self.settings.dropout_prob):
            histories = histories.where(torch.rand_like(histories.values) >= dropout)
            scales = scales / (1 - dropout)
        return histories.scale_rows(scales)
