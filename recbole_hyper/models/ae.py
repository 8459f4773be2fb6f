"""AE: the Euclidean autoencoder of the HAE paper, and the base of its hyperbolic kin."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.layers import losses
from recbole_hyper.layers.hyperbolic_linear import Linear
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Audience, VectorModel, binary, cached_in_eval, settings_from
from recbole_hyper.settings.base import Strict


class AESettings(Strict):
    latent_dimension: PositiveInt = 192
    activation: Literal["linear", "tanh"] = "linear"
    reconstruction_loss: Literal["multinomial", "cross_entropy"] = "multinomial"
    dropout_prob: float = Field(default=0.55, ge=0, lt=1)
    input_exponent: float = Field(default=0.25, ge=0, le=1)
    user_balance: NonNegativeFloat = 0.5
    init_std: PositiveFloat = 0.005


class AE(VectorModel, GeneralRecommender):
    """One hidden layer between a user's items and their reconstruction. It has no table of users."""

    Settings: ClassVar[type[AESettings]] = AESettings
    input_type = InputType.PAIRWISE
    trains_on_users = True
    serves = frozenset({Audience.HISTORY})
    training_defaults = {"learning_rate": 0.002, "train_batch_size": 256}

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.settings: Any = settings_from(config, self.Settings)
        rows = binary(dataset.inter_matrix())
        self.histories = SparseMatrix.from_scipy(rows, self.device)
        self.encoder, self.decoder = self.build_layers(rows, config["seed"])

    def build_layers(self, rows: sparse.csr_matrix, seed: int) -> tuple[Linear, Linear]:
        shape = (self.n_items, self.settings.latent_dimension, self.settings.init_std)
        return Linear(*shape, encodes=True), Linear(*shape, encodes=False)

    def encode(self, inputs: SparseMatrix) -> tuple[Tensor, Tensor | float]:
        """Each row's code, and the penalty that it adds to that row's loss."""
        return self.activate(self.encoder.encode(inputs)), 0.0

    def activate(self, codes: Tensor) -> Tensor:
        return codes.tanh() if self.settings.activation == "tanh" else codes

    def loss(self, interaction: Interaction) -> Tensor:
        # A stock loader hands over interactions, in which users repeat.
        targets = self.histories[interaction[self.USER_ID].unique()]
        codes, penalty = self.encode(self._inputs(targets))
        logits = self.decoder.queries(codes) @ self.decoder.keys().T
        if self.settings.reconstruction_loss == "multinomial":
            errors = losses.multinomial_loss(logits, targets)
        else:
            errors = losses.cross_entropy_loss(logits, targets)
        counts = targets.counts.to(errors.dtype)
        weights = counts.clamp_min(1) ** -self.settings.user_balance
        return weights @ (errors + penalty) / (weights @ counts).clamp_min(1)

    def user_vectors(self, users: Tensor) -> Tensor:
        return self.history_vectors(self.histories[users])

    @cached_in_eval
    def item_vectors(self) -> Tensor:
        return self.decoder.keys()

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        return self.decoder.queries(self.encode(self._inputs(target))[0])

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        directions = nn.functional.normalize(self.decoder.weight)
        return directions[items], directions

    def _inputs(self, histories: SparseMatrix) -> SparseMatrix:
        """Each item of a history of n counts n^−input_exponent. Dropout keeps the expected sum."""
        scales = histories.counts.clamp_min(1) ** -float(self.settings.input_exponent)
        if self.training and (dropout := self.settings.dropout_prob):
            histories = histories.keep(torch.rand_like(histories.values) >= dropout)
            scales = scales / (1 - dropout)
        return histories.scale_rows(scales)
