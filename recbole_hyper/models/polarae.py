"""PolarAE: an autoencoder whose users and items are directions, compared in hyperbolic space."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.data.logs import Data
from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.numerics import norm
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.integration.loaders import histories_in
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.sampled_softmax import SampledSoftmax
from recbole_hyper.layers.scoring import Query, Scorer
from recbole_hyper.layers.smoothing import ItemSmoothing
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range

Auto = Literal["auto"]

_INITIAL_STD = 0.006  # Only directions count, so this sets how far a step of Adam's turns one.
_TRAINING_POPULARITY = 0.4  # Training inflates its own rows' likeness, so lists need more than this.
_VISIBLE_WEIGHT = 0.5
_FLAT_RADIUS = 1e-3  # Here the logit is the cosine's, to six digits.


class PolarAESettings(Strict):
    embedding_size: PositiveInt | Auto = "auto"
    radius: Annotated[float, Field(ge=0, le=2)] | Auto = "auto"
    temperature: PositiveFloat | Auto = "auto"
    smoothing: NonNegativeFloat | Auto = "auto"
    smoothing_hops: Annotated[int, Field(ge=1, le=8)] | Auto = "auto"
    hop_growth: PositiveFloat = 3.0
    smoothing_user_exponent: NonNegativeFloat = 0.38
    key_smoothing: NonNegativeFloat = (
        20.0  # items are found by their users far more than by their own vectors
    )
    user_dropout: float = Field(default=0.4, ge=0, lt=1)
    hidden_share: float = Field(default=0.55, gt=0, lt=1)
    sampled_items: PositiveInt = 2048
    popularity_weight: Annotated[float, Field(ge=-2, le=2)] | Auto = "auto"
    user_balance: NonNegativeFloat = 0.15
    source_weight: NonNegativeFloat = 0.6
    blend: Literal["auto", "none"] = "auto"
    link_weight: NonNegativeFloat | Auto = "auto"
    recency: float = Field(default=0.75, ge=0, le=4)

    @field_validator("blend", mode="before")
    @classmethod
    def _typed_as_null(cls, value: object) -> object:
        return "none" if value is None else value

    @model_validator(mode="after")
    def _links_are_part_of_the_blend(self) -> "PolarAESettings":
        if self.blend == "none" and self.link_weight not in ("auto", 0):
            raise ValueError("blend=none leaves the item links out, so link_weight cannot be above 0")
        return self

    def fitted_to(self, target: sparse.csr_matrix, n_columns: int) -> "PolarAESettings":
        """With a value for each `auto`. Sparser rows get softer scores, and more smoothing."""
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


class PolarAE(VectorModel, GeneralRecommender):
    """It has no table of users, and learns by predicting hidden parts of histories, in any number of logs.

    A user points along the weighted sum of their items. Users and items all lie at `radius` from the
    origin, and an item's logit is its bias − log cosh(distance) / τ. Sparse item links add to the score.
    """

    Settings = PolarAESettings
    capabilities = Capabilities("any", "users", frozenset(Audience), reads_histories=True, reads_weights=True)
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
        self.columns = columns = HistoryColumns(self.data, self.settings.source_weight, self.settings.recency)
        self.capabilities = columns.narrowed(self.capabilities)
        strengths = columns.strengths(self.data)
        target, weighted = strengths[:, : self.n_items], columns.weighted(strengths)
        self.settings = settings = self.settings.fitted_to(target, strengths.shape[1])
        self.histories = SparseMatrix.from_scipy(weighted, self.device)
        self.smooth = ItemSmoothing(
            weighted.astype(np.float64),
            settings.smoothing_hops,
            settings.hop_growth,
            settings.smoothing_user_exponent,
            self.device,
        )
        popularity = torch.tensor(target.sum(axis=0, dtype=np.float64).A1).to(self.histories.values)
        self.log_popularity = popularity.clamp_min(0.5).log()
        self.softmax = SampledSoftmax(popularity.clamp_min(0.5).sqrt(), settings.sampled_items)
        self.radius = max(settings.radius, _FLAT_RADIUS)
        # At right angles the logit then rises with the cosine by 1 / temperature, whatever the radius.
        self.tau = settings.temperature * math.tanh(self.radius) ** 2

        shape = (self.histories.width, settings.embedding_size)
        self.embeddings = nn.Parameter(torch.randn(shape) * _INITIAL_STD)
        self.links = ItemLinks(strengths, self.n_items) if settings.link_weight else None

    def loss(self, interaction: Interaction) -> Tensor:
        histories = histories_in(interaction, self.USER_ID, self.histories)
        is_hidden = torch.rand_like(histories.values) < self.settings.hidden_share
        visible = histories.where(~is_hidden)
        inputs, keys = self._tables()
        queries = lorentz.as_queries(self._points(visible @ inputs))

        has_input = visible.row_norms() > 0
        user_weights = has_input * histories.counts.clamp_min(1) ** -self.settings.user_balance
        is_target = histories.columns < self.n_items
        weights = (
            user_weights[histories.rows]
            * is_target
            * torch.where(is_hidden, 1, _VISIBLE_WEIGHT)
            * histories.values
        )
        targets = SparseMatrix(histories.offsets, histories.columns * is_target, weights, self.n_items)
        biases = _TRAINING_POPULARITY * self.log_popularity
        return self.softmax.loss(queries, keys, biases, targets, self._logits)

    @property
    def scorer(self) -> Scorer:
        if self.settings.blend == "none":
            return self
        return self.columns.with_same_items(super().scorer, self.device)

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        return self.columns.weighted(self.columns.strengths(data, favour_latest=True))

    def user_vectors(self, query: Query) -> Tensor:
        queries = lorentz.as_queries(self._points(query.histories @ self._tables()[0]))
        return nn.functional.pad(queries, (0, 1), value=1.0)

    @cached_in_eval
    def item_vectors(self) -> Tensor:
        """With a query they give (1 − exp(−τ × logit)) / τ, which ranks as the logit does."""
        biases = self.settings.popularity_weight * self.log_popularity[:, None]
        exponents = self.tau * (biases.max() - biases)
        keys = self._tables()[1] * exponents.exp()
        return torch.cat([keys, -exponents.expm1()], dim=1) / self.tau

    def item_tangents(self) -> Tensor:
        return self._tables()[1][:, :-2] * (self.radius / math.sinh(self.radius))

    def resolved_settings(self) -> dict[str, Any]:
        return self.settings.model_dump() | {"radius": self.radius}

    @cached_in_eval
    def _tables(self) -> tuple[Tensor, Tensor]:
        """What each item adds to a history's sum, and each target item's point."""
        own, smoothing = self.embeddings, self.settings.smoothing
        smoothed = self.smooth(own, self.settings.user_dropout * self.training)
        keys = own[: self.n_items].add(
            smoothed[: self.n_items], alpha=self.settings.key_smoothing * smoothing
        )
        return own.add(smoothed, alpha=smoothing), self._points(keys)

    def _points(self, vectors: Tensor) -> Tensor:
        return lorentz.keys(vectors * (self.radius / norm(vectors)), 1.0)

    def _logits(self, products: Tensor, biases: Tensor) -> Tensor:
        return biases.sub((-products).log1p(), alpha=1 / self.tau)
