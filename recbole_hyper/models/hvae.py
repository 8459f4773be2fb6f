"""H-VAE: the variational autoencoder of the HAE paper, with a latent space on the hyperboloid."""

from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.geometry import lorentz, wrapped_normal
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.hyperbolic_linear import Linear
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.ae import AE, AESettings
from recbole_hyper.models.base import CurvatureSetting, resolve_curvature
from recbole_hyper.settings.search import log_range

_MIN_STD = 1e-4


class HVAESettings(AESettings):
    untied_input_exponent = 0.5

    curvature: CurvatureSetting = "auto"
    activation: Literal["linear", "tanh"] = "tanh"
    dropout_prob: float = Field(default=0.4, ge=0, lt=1)
    user_balance: NonNegativeFloat = 0.25
    anneal_cap: NonNegativeFloat = 0.1
    total_anneal_steps: NonNegativeInt = 2000


class HVAE(AE):
    """Euclidean layers around a wrapped normal posterior. The prior is the standard one at the origin.

    The KL term has no closed form, so it is estimated from the sample that is decoded.
    """

    Settings: ClassVar[type[AESettings]] = HVAESettings
    training_defaults = {**AE.training_defaults, "learning_rate": 0.003, "weight_averaging": 0.98}
    search_space = {**AE.search_space, "anneal_cap": log_range(0.02, 0.5)}
    steps_taken: Tensor

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.register_buffer("steps_taken", torch.zeros((), dtype=torch.int64))

    def build_layers(self, rows: sparse.csr_matrix) -> tuple[Linear, Linear]:
        self.c = resolve_curvature(self.settings.curvature, rows, self.seed)
        size, init_std = self.settings.latent_dimension, self.settings.init_std
        encoder = Linear(self.n_items, 2 * size, init_std, encodes=True)
        return encoder, Linear(self.n_items, size, init_std, encodes=False)

    @property
    def tied_code_length(self) -> float:
        """Half the prior's, so that the noise does not drown a code."""
        return self.settings.latent_dimension**0.5 / 2

    def encode(self, inputs: SparseMatrix, weight: Tensor) -> tuple[Tensor, Tensor | float]:
        location, spread = self.encoder.encode(inputs, weight).chunk(2, dim=1)
        location = self.activate(location)
        if not self.training:
            return location, 0.0
        std = nn.functional.softplus(spread) + _MIN_STD
        point, log_posterior = wrapped_normal.sample(lorentz.expmap0(location, self.c), std, self.c)
        code = lorentz.logmap0(point, self.c)
        log_prior = wrapped_normal.log_density_of_noise(code, code.new_ones(()), self.c)
        self.steps_taken += 1
        # As in RecBole's MultiVAE, the weight would reach 1 at `total_anneal_steps` if it had no cap.
        weight = (self.steps_taken / self.settings.total_anneal_steps).clamp_max(self.settings.anneal_cap)
        return code, weight * (log_posterior - log_prior)

    def curvatures(self) -> dict[str, float]:
        return {"target": self.c}
