"""HAE (Performance of Hyperbolic Geometry Models on Top-N Recommendation Tasks, 2020)."""

from typing import Any, ClassVar, Literal

from scipy import sparse
from torch import Tensor

from recbole_hyper.geometry import poincare
from recbole_hyper.geometry._geoopt import geoopt
from recbole_hyper.layers.hyperbolic_linear import HypLinear, Linear, MobiusLinear
from recbole_hyper.models.ae import AE, AESettings
from recbole_hyper.models.base import CurvatureSetting, resolve_curvature


class HAESettings(AESettings):
    curvature: CurvatureSetting = "auto"
    layer: Literal["mobius", "hyplinear"] = "mobius"


class HAE(AE):
    """AE with both layers on the Poincaré ball.

    The input is mapped onto the ball first. A raw history would lie outside it once it has 1/c items.
    """

    Settings: ClassVar[type[AESettings]] = HAESettings

    def build_layers(self, rows: sparse.csr_matrix) -> tuple[Linear, Linear]:
        self.c = resolve_curvature(self.settings.curvature, rows, self.seed)
        layer = MobiusLinear if self.settings.layer == "mobius" else HypLinear
        shape = (self.n_items, self.settings.latent_dimension, self.settings.init_std, self.c)
        layers = layer(*shape, encodes=True), layer(*shape, encodes=False)
        for each in layers:  # a parameter's manifold is no submodule, so `to` would leave it behind
            if isinstance(each.bias, geoopt.ManifoldParameter):
                each.bias.manifold.to(self.device)
        return layers

    def activate(self, codes: Tensor) -> Tensor:
        if self.settings.activation == "linear":
            return codes
        return poincare.expmap0(super().activate(poincare.logmap0(codes, self.c)), self.c)

    def curvatures(self) -> dict[str, float]:
        return {"target": self.c}

    def project_(self) -> None:
        if self.settings.layer == "mobius":
            layer: Any
            for layer in (self.encoder, self.decoder):
                layer.bias.data.copy_(layer.bias.manifold.projx(layer.bias.data))
