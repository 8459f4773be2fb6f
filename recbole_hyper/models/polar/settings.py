"""PolarAE's settings. One that is `auto` is chosen on validation rows, or else takes its starting value."""

import math
from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from recbole_hyper.models.base import LONGEST_VECTORS, Auto, size_for
from recbole_hyper.settings.base import Strict

Part = Literal["item_links", "graph_filter", "directed_links", "recent_popularity", "tags"]


class PolarAESettings(Strict):
    embedding_size: PositiveInt | Auto = "auto"
    radius: Annotated[float, Field(ge=0, le=3)] | Auto = "auto"
    temperature: PositiveFloat | Auto = "auto"
    smoothing: NonNegativeFloat = 1.2
    smoothing_hops: Annotated[int, Field(ge=1, le=8)] | Auto = "auto"
    hop_growth: PositiveFloat = 3.0
    smoothing_user_exponent: NonNegativeFloat = 0.38
    key_smoothing: NonNegativeFloat | Auto = "auto"
    user_dropout: float = Field(default=0.4, ge=0, lt=1)
    hidden_share: float = Field(default=0.4, gt=0, lt=1)
    sampled_items: PositiveInt = 1024
    user_balance: NonNegativeFloat = 0.15
    source_weight: NonNegativeFloat = 0.6
    tag_weight: NonNegativeFloat = 3.0
    learns_order: bool | Auto = "auto"
    recency: Annotated[float, Field(ge=0, le=4)] | Auto = "auto"
    blend: Literal["auto", "none"] | list[Part] = "auto"
    blend_weights: dict[str, float] | Auto = "auto"
    popularity_weight: Annotated[float, Field(ge=-2, le=2)] | Auto = "auto"
    link_weight: NonNegativeFloat | Auto = "auto"

    @property
    def parts(self) -> list[str]:
        """Those that the blend may have."""
        return (
            [*{"auto": get_args(Part), "none": ()}[self.blend]]
            if isinstance(self.blend, str)
            else [*self.blend]
        )

    def sized_for(self, n_nodes: int) -> "PolarAESettings":
        """With vectors as long as this many users and items allow. Shorter ones need more curvature."""
        size = size_for(n_nodes) if self.embedding_size == "auto" else self.embedding_size
        radius = 1 + max(math.log2(LONGEST_VECTORS / size), 0) / 4 if self.radius == "auto" else self.radius
        return self.model_copy(update={"embedding_size": size, "radius": radius})

    @field_validator("blend", mode="before")
    @classmethod
    def _as_typed(cls, value: object) -> object:
        if not isinstance(value, str):
            return "none" if value is None else value
        words = [word.strip() for word in value.lower().split(",")]
        return words[0] if words in (["auto"], ["none"]) else words

    @field_validator("smoothing", mode="before")
    @classmethod
    def _auto_is_the_default(cls, value: object) -> object:
        return cls.model_fields["smoothing"].default if str(value).lower() == "auto" else value

    @model_validator(mode="after")
    def _links_are_part_of_the_blend(self) -> "PolarAESettings":
        if "item_links" not in self.parts and self.link_weight not in ("auto", 0):
            raise ValueError(
                f"blend={self.blend} leaves the item links out, so link_weight cannot be above 0"
            )
        return self
