"""How rows are held out, and what they are ranked among."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from recbole_hyper.settings.base import Strict

Ratios = tuple[PositiveFloat, NonNegativeFloat, NonNegativeFloat]

_BY_RATIO, _LAST_TWO = {"RS": [0.8, 0.1, 0.1]}, {"LS": "valid_and_test"}
PROTOCOLS: dict[str, dict[str, Any]] = {
    name: {"split": split, "order": order, "mode": mode, "valid_is_input": name == "next_item"}
    for name, split, order, mode in (
        ("random", _BY_RATIO, "RO", "full"),
        ("temporal", _BY_RATIO, "TO", "full"),
        ("next_item", _LAST_TWO, "TO", "full"),
        ("leave_one_out", _LAST_TWO, "auto", "uni99"),
        ("strong", {"strong": 0.2}, "RO", "full"),
        ("cold_start", {"cold_start": 0.2}, "RO", "full"),
    )
}


def _mode(value: Any) -> str:
    if not re.fullmatch(r"full|(uni|pop|expected)[1-9]\d{0,4}", str(value).lower()):
        raise ValueError("use full, or uniN, popN or expectedN for N sampled negatives, as in uni99")
    return value.lower()


class SplitRule(Strict):
    """By ratio (RS), leave one out (LS), at a quantile of time (TS) or a given time, or by holding out users.

    `strong` keeps a share of the users out of training. `cold_start` hides the target rows of shared users.
    """

    RS: Ratios | None = None
    LS: Literal["valid_and_test", "valid_only", "test_only"] | None = None
    TS: Ratios | None = None
    cutoff: Annotated[str, BeforeValidator(str)] | None = None
    strong: float | None = Field(default=None, gt=0, lt=1)
    cold_start: float | None = Field(default=None, gt=0, lt=1)

    @property
    def has_valid(self) -> bool:
        return self.LS != "test_only" and (self.RS or self.TS or (1, 1, 1))[1] > 0

    @property
    def has_test(self) -> bool:
        return self.LS != "valid_only" and (self.RS or self.TS or (1, 1, 1))[2] > 0

    @model_validator(mode="after")
    def _exactly_one(self) -> "SplitRule":
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of RS, LS, TS, cutoff, strong and cold_start")
        return self


class Modes(Strict):
    valid: Annotated[str, BeforeValidator(_mode)]
    test: Annotated[str, BeforeValidator(_mode)]

    @model_validator(mode="before")
    @classmethod
    def _one_serves_both(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return dict.fromkeys(("valid", "test"), _mode(value))
        return dict.fromkeys(("valid", "test"), next(iter(value.values()), "full")) | value


class EvalArgs(Strict):
    split: SplitRule = SplitRule(RS=(0.8, 0.1, 0.1))
    # `auto` is time order where the data has times, unless rows that were held out elsewhere do not follow
    # it.
    order: Literal["RO", "TO", "auto"] = "RO"
    group_by: Literal["user", "none"] | None = "user"
    mode: Modes = Modes(valid="full", test="full")
    # Whether a user's history at the test includes their validation rows.
    valid_is_input: bool = False
    # Whether the held-out rows of users with no target rows for training count too.
    scores_new_users: bool = False
    # The share of the shared users whose target rows all go to the test, besides what `split` holds out.
    cold_users: float = Field(default=0.0, ge=0, lt=1)

    @property
    def needs_times(self) -> bool:
        return self.order == "TO" or self.split.TS is not None or self.split.cutoff is not None
