"""AE: the Euclidean autoencoder of the HAE paper, and the base of its hyperbolic kin."""

from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.integration.loaders import histories_in
from recbole_hyper.layers import losses
from recbole_hyper.layers.hyperbolic_linear import Decoding, Linear
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range


class AESettings(Strict):
    latent_dimension: PositiveInt = 192
    activation: Literal["linear", "tanh"] = "linear"
    reconstruction_loss: Literal["multinomial", "cross_entropy"] = "multinomial"
    dropout_prob: float = Field(default=0.55, ge=0, lt=1)
    input_exponent: float = Field(default=0.25, ge=0, le=1)
    user_balance: NonNegativeFloat = 0.5
    init_std: PositiveFloat = 0.005
    link_weight: NonNegativeFloat = 0.0
    recency: float = Field(default=0.0, ge=0, le=4)


class AE(VectorModel, GeneralRecommender):
    """One hidden layer between a user's items and their reconstruction. It has no table of users."""

    Settings: ClassVar[type[AESettings]] = AESettings
    capabilities = Capabilities(
        trains_on="users",
        serves=frozenset({Audience.HISTORY}),
        reads_histories=True,
        size_setting="latent_dimension",
        scores_all_items=True,
    )
    training_defaults = {"learning_rate": 0.002, "train_batch_size": 256}
    search_space = {
        "learning_rate": log_range(5e-4, 1e-2),
        "latent_dimension": [64, 128, 192, 256],
        "dropout_prob": Range(low=0.2, high=0.8),
        "input_exponent": Range(low=0.1, high=0.6),
        "user_balance": Range(low=0.0, high=1.0),
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        rows = self.data.target.matrix()
        self.histories = SparseMatrix.from_scipy(rows, self.device)
        self.encoder, self.decoder = self.build_layers(rows)
        self.columns = HistoryColumns(self.data, recency=self.settings.recency, reads_weights=False)
        self.links = ItemLinks(rows, self.n_items) if self.settings.link_weight else None

    def build_layers(self, rows: sparse.csr_matrix) -> tuple[Linear, Linear]:
        shape = (self.n_items, self.settings.latent_dimension, self.settings.init_std)
        return Linear(*shape, encodes=True), Linear(*shape, encodes=False)

    def encode(self, inputs: SparseMatrix) -> tuple[Tensor, Tensor | float]:
        """Each row's code, and the penalty that it adds to that row's loss."""
        return self.activate(self.encoder.encode(inputs)), 0.0

    def activate(self, codes: Tensor) -> Tensor:
        return codes.tanh() if self.settings.activation == "tanh" else codes

    def loss(self, interaction: Interaction) -> Tensor:
        targets = histories_in(interaction, self.USER_ID, self.histories)
        codes, penalty = self.encode(self._scaled(targets))
        decoding = self.decoder.decoding()
        logits = inner_products(decoding.queries(codes), decoding.keys)
        if self.settings.reconstruction_loss == "multinomial":
            errors = losses.multinomial_loss(logits, targets)
        else:
            errors = losses.cross_entropy_loss(logits, targets)
        counts = targets.counts.to(errors.dtype)
        weights = counts.clamp_min(1) ** -self.settings.user_balance
        return weights @ (errors + penalty) / (weights @ counts).clamp_min(1)

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        return self.columns.strengths(data, favour_latest=True)

    def user_vectors(self, query: Query) -> Tensor:
        return self._decoding().queries(self.encode(self._scaled(query.histories))[0])

    def item_vectors(self) -> Tensor:
        return self._decoding().keys

    def item_tangents(self) -> Tensor:
        return self.decoder.weight

    @cached_in_eval
    def _decoding(self) -> Decoding:
        return self.decoder.decoding()

    def _scaled(self, histories: SparseMatrix) -> SparseMatrix:
        """Each item of a history of n counts n^−input_exponent. Dropout keeps the expected sum."""
        scales = histories.counts.clamp_min(1) ** -float(self.settings.input_exponent)
        if self.training and (dropout := self.settings.dropout_prob):
            histories = histories.where(torch.rand_like(histories.values) >= dropout)
            scales = scales / (1 - dropout)
        return histories.scale_rows(scales)
