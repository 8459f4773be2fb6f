"""Search spaces for `tune`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import model_validator

from recbole_hyper.errors import UserError
from recbole_hyper.settings.base import Strict


class Range(Strict):
    """All numbers from `low` to `high`. Two whole numbers make a range of whole numbers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> "Range":
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must be at most high, and above 0 on a log scale")
        return self


# For each setting, a range or a list of choices.
SearchSpace: TypeAlias = Mapping[str, Range | list[Any]]


def log_range(low: float, high: float) -> Range:
    return Range(low=low, high=high, log=True)


def overridden(space: SearchSpace, changes: Any) -> dict[str, Range | list[Any]]:
    """`space` with a user's `search_space` block applied. A null takes a setting out of the search."""
    if not isinstance(changes or {}, Mapping):
        raise UserError("search_space maps each setting to a list of choices, or to {low: ..., high: ...}.")
    result = dict(space)
    for key, value in (changes or {}).items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, list | tuple) and value:
            result[key] = list(value)
        else:
            try:
                result[key] = Range.checked(value)
            except UserError as error:
                raise UserError(
                    f"search_space.{key} takes a list of choices, or low and high. {error}"
                ) from None
    return result
