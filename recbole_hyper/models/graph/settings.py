"""A graph model's settings. One that is `auto` is chosen on validation rows, or else starts as below."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from recbole_hyper.layers.propagation import skip_gcn_weights
from recbole_hyper.models.base import Auto, Choices, CurvatureSetting, size_for
from recbole_hyper.models.smoothed import SmoothingSettings
from recbole_hyper.settings.search import Range, SearchSpace, log_range

AnyGraphSettings = TypeVar("AnyGraphSettings", bound="GraphSettings")

SEARCH_SPACE: SearchSpace = {
    "margin": log_range(0.8, 3.5),
    "curvature": log_range(0.5, 2.0),
    "radius_exponent": Range(low=0.04, high=0.14),
    "user_balance": Range(low=0.1, high=0.8),
    "hidden_share": Range(low=0.2, high=0.7),
}
TRAINING_DEFAULTS: dict[str, Any] = {
    "train_batch_size": 512,
    "max_epoch_steps": 8,
    "batch_by_user": True,
    "weight_averaging": 0.99,
    "epochs": 64,
    "eval_step": 4,
    "stopping_step": 3,
}

_USUAL_RADIUS = 1.6
# Free radii end much nearer to the origin, as if they were held at this one.
_RADIUS_IF_FREE = 0.75


class GraphSettings(SmoothingSettings):
    # The weights of 0, 1, 2 and 3 hops when `layer_weights` is not set. Further hops weigh 1.
    tuned_weights: ClassVar[tuple[float, ...]] = (0.05, 0.1, 0.0, 1.0)
    # What `margin: auto` chooses from, at the usual radius. It starts at the last but one.
    usual_margins: ClassVar[tuple[float, ...]] = (0.8, 1.15, 1.6, 2.2, 2.8)

    embedding_size: PositiveInt | Auto = "auto"
    init_std: PositiveFloat = 0.01
    curvature: CurvatureSetting = 1.0
    user_embeddings: bool = False

    hidden_share: float = Field(default=0.5, ge=0, lt=1)

    # How embeddings spread if users have them too.
    n_layers: int = Field(default=3, ge=1, le=16)
    layer_weights: list[NonNegativeFloat] | Literal["skip_gcn"] | None = None
    degree_exponents: tuple[NonNegativeFloat, NonNegativeFloat] = (0.48, 0.2)

    radius: Annotated[float, Field(gt=0, le=5)] | Literal["free"] = _USUAL_RADIUS
    radius_exponent: float = Field(default=0.1, ge=0, le=0.5)
    radius_exponent_in_lists: Annotated[float, Field(ge=0, le=0.5)] | Auto = "auto"

    ranking_loss: Literal["margin", "softmax"] = "margin"
    margin: NonNegativeFloat | Auto = "auto"
    softmax_temperature: PositiveFloat = 0.9
    shared_negatives: NonNegativeInt = 512
    loss_average: Literal["active", "all"] = "active"
    user_balance: NonNegativeFloat = 0.3
    row_balance: float = Field(default=0.8, ge=0, le=1)

    @property
    def hop_weights(self) -> list[float]:
        if self.layer_weights == "skip_gcn":
            return skip_gcn_weights(self.n_layers)
        return self.layer_weights or [*self.tuned_weights, *[1.0] * self.n_layers][: self.n_layers + 1]

    @property
    def margins(self) -> list[float]:
        """The usual ones, scaled as the squared distance between two points at right angles is."""
        radius = _RADIUS_IF_FREE if self.radius == "free" else self.radius
        own, usual = (math.acosh(math.cosh(each) ** 2) ** 2 for each in (radius, _USUAL_RADIUS))
        return [float(f"{each * own / usual:.3g}") for each in self.usual_margins]

    @property
    def radius_exponents(self) -> list[float]:
        return [round(self.radius_exponent * factor, 4) for factor in (0.5, 0.8, 1.1, 1.4, 1.7, 2.1)]

    def starting_values(self) -> Choices:
        return {
            "smoothing_hops": 1,
            "margin": self.margins[-2],
            "radius_exponent_in_lists": self.radius_exponents[2],
        }

    def sized_for(self: AnyGraphSettings, n_nodes: int) -> AnyGraphSettings:
        return self.with_auto_as({"embedding_size": size_for(n_nodes)})

    def settled(self: AnyGraphSettings, choices: Choices) -> AnyGraphSettings:
        return self.with_auto_as(self.starting_values() | choices)

    @model_validator(mode="before")
    @classmethod
    def _layers_need_user_embeddings(cls, values: Mapping[str, object]) -> Mapping[str, object]:
        has_layers = values.keys() & {"n_layers", "layer_weights", "degree_exponents"}
        return {"user_embeddings": True, **values} if has_layers else values

    @model_validator(mode="after")
    def _a_weight_for_each_hop(self) -> "GraphSettings":
        if len(self.hop_weights) != self.n_layers + 1:
            raise ValueError(
                f"layer_weights needs n_layers + 1 = {self.n_layers + 1} numbers, from 0 hops up"
            )
        return self
