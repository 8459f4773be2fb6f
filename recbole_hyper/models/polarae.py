"""PolarAE: an autoencoder whose users and items are directions, compared in hyperbolic space."""

import math
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.numerics import norm
from recbole_hyper.layers.sampled_softmax import SampledSoftmax
from recbole_hyper.layers.smoothing import ItemSmoothing
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Audience, VectorModel, cached_in_eval
from recbole_hyper.models.histories import JoinedRows, histories_in, ordered_rows, recency_weights
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range

Auto = Literal["auto"]

_INITIAL_STD = 0.006  # Only directions count, so this sets how far a step of Adam's turns one.
_TRAINING_POPULARITY = 0.4  # Training inflates its own rows' likeness, so lists need more than this.
_KEY_SMOOTHING = 20  # Items are found by their users far more than by their own vectors.
_VISIBLE_WEIGHT = 0.5
_FLAT_RADIUS = 1e-3  # Here the logit is the cosine's, to six digits.


class PolarAESettings(Strict):
    embedding_size: PositiveInt | Auto = "auto"
    radius: Annotated[float, Field(ge=0, le=2)] | Auto = "auto"
    temperature: PositiveFloat | Auto = "auto"
    smoothing: NonNegativeFloat | Auto = "auto"
    smoothing_hops: Annotated[int, Field(ge=1, le=8)] | Auto = "auto"
    user_dropout: float = Field(default=0.4, ge=0, lt=1)
    hidden_share: float = Field(default=0.55, gt=0, lt=1)
    sampled_items: PositiveInt = 2048
    popularity_weight: Annotated[float, Field(ge=-2, le=2)] | Auto = "auto"
    user_balance: NonNegativeFloat = 0.15
    source_weight: NonNegativeFloat = 0.6
    link_weight: NonNegativeFloat | Auto = "auto"
    recency: float = Field(default=0.75, ge=0, le=4)

    def fitted_to(self, rows: JoinedRows) -> "PolarAESettings":
        """With a value for each `auto`. Sparser rows get softer scores, and more smoothing."""
        per_user, per_item = (
            rows.target.nnz / int(np.count_nonzero(rows.target.getnnz(axis))) for axis in (1, 0)
        )
        fitted = {
            "embedding_size": 64 * int(np.clip(6e5 / sum(rows.joined.shape), 1, 4)),
            "radius": 1.0 if per_user < 16 else 0.5,
            "popularity_weight": float(np.clip(0.6 + 0.14 * math.log(per_user / per_item), 0.4, 0.85)),
            "temperature": 0.33 * per_user**-0.22 * max(rows.target.nnz / 1e5, 1) ** -0.15,
            "link_weight": 36 * float(np.clip((40 - per_item) / 30, 0, 1)),
            "smoothing": min((25 / per_item) ** 1.3, 1.2),
            "smoothing_hops": 1 + (per_user < 16) + (per_user < 4),
        }
        return self.model_copy(update={key: fitted[key] for key in fitted if getattr(self, key) == "auto"})


class PolarAE(VectorModel, GeneralRecommender):
    """For one domain or two. It has no table of users, and learns by predicting hidden parts of histories.

    A user points along the weighted sum of their items. Users and items all lie at `radius` from the
    origin, and an item's logit is its bias − log cosh(distance) / τ. Sparse item links add to the score.
    """

    Settings = PolarAESettings
    trains_on_users = True
    serves = frozenset(Audience)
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

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.rows = rows = JoinedRows(dataset, self.settings.source_weight)
        self.settings = settings = self.settings.fitted_to(rows)
        self.serves = rows.serves
        self.histories = self._joined(rows.target, rows.source)
        self.smooth = ItemSmoothing(self.histories.to_scipy(), settings.smoothing_hops, self.device)
        popularity = torch.tensor(rows.target.getnnz(axis=0), device=self.device).to(self.histories.values)
        self.log_popularity = popularity.clamp_min(0.5).log()
        self.softmax = SampledSoftmax(popularity.clamp_min(0.5).sqrt(), settings.sampled_items)
        self.radius = max(settings.radius, _FLAT_RADIUS)
        # At right angles the logit then rises with the cosine by 1 / temperature, whatever the radius.
        self.tau = settings.temperature * math.tanh(self.radius) ** 2

        shape = (self.histories.width, settings.embedding_size)
        self.embeddings = nn.Parameter(torch.randn(shape) * _INITIAL_STD)
        # Training weighs a history's items alike. Only recommending favours the latest.
        ordered = ordered_rows(dataset, settings.recency, rows.target.shape)
        self.reads_order = ordered is not None
        self.inputs = self.histories if ordered is None else self._joined(ordered, rows.source)
        self.link_items(rows.joined, self.n_items, self.inputs)

    def loss(self, interaction: Interaction) -> Tensor:
        histories = histories_in(interaction, self.USER_ID, self.histories)
        is_hidden = torch.rand_like(histories.values) < self.settings.hidden_share
        visible = histories.where(~is_hidden)
        inputs, keys = self._tables()
        queries = lorentz.as_queries(self._points(visible @ inputs))

        has_input = visible.row_norms() > 0
        user_weights = has_input * histories.counts.clamp_min(1) ** -self.settings.user_balance
        is_target = histories.columns < self.n_items
        weights = user_weights[histories.rows] * is_target * torch.where(is_hidden, 1, _VISIBLE_WEIGHT)
        targets = SparseMatrix(histories.offsets, histories.columns * is_target, weights, self.n_items)
        biases = _TRAINING_POPULARITY * self.log_popularity
        return self.softmax.loss(queries, keys, biases, targets, self._logits)

    def user_vectors(self, users: Tensor) -> Tensor:
        return self._queries(self.inputs[users])

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        return self._queries(self.inputs_of(target, source))

    def inputs_of(self, target: SparseMatrix, source: SparseMatrix | None) -> SparseMatrix:
        weights = recency_weights(target.to_scipy(), self.settings.recency)
        return self._joined(weights, None if source is None else source.to_scipy())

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
        return self.settings.model_dump()

    @cached_in_eval
    def _tables(self) -> tuple[Tensor, Tensor]:
        """What each item adds to a history's sum, and each target item's point."""
        own, smoothing = self.embeddings, self.settings.smoothing
        smoothed = self.smooth(own, self.settings.user_dropout * self.training)
        keys = own[: self.n_items].add(smoothed[: self.n_items], alpha=_KEY_SMOOTHING * smoothing)
        return own.add(smoothed, alpha=smoothing), self._points(keys)

    def _points(self, vectors: Tensor) -> Tensor:
        return lorentz.keys(vectors * (self.radius / norm(vectors)), 1.0)

    def _logits(self, products: Tensor, biases: Tensor) -> Tensor:
        return biases.sub((-products).log1p(), alpha=1 / self.tau)

    def _joined(self, target: sparse.csr_matrix, source: sparse.csr_matrix | None) -> SparseMatrix:
        return SparseMatrix.from_scipy(self.rows.weighted(self.rows.join(target, source)), self.device)

    def _queries(self, histories: SparseMatrix) -> Tensor:
        queries = lorentz.as_queries(self._points(histories @ self._tables()[0]))
        return nn.functional.pad(queries, (0, 1), value=1.0)
