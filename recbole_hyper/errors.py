"""The errors that users are meant to read."""

import difflib
import traceback
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from recbole_hyper.log import logger

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


class UserError(ValueError):
    """A mistake in settings, data or files. The message names the cause and the fix."""


class DivergedError(UserError):
    """Training produced numbers that are not finite."""

    def __init__(self, what: str) -> None:
        super().__init__(f"Training diverged: {what}. Lower learning_rate.")


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of, if any."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, or nothing if none is close."""
    choice = closest(word, choices)
    return f" Did you mean {choice}?" if choice else ""


def some(values: "Sequence[object] | np.ndarray | pd.Index", most: int = 5) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(str(value)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def describe(error: Exception) -> str:
    """A user's mistake in its own words.

    Any other error is logged with its traceback, and named by its type.
    """
    if isinstance(error, UserError):
        return str(error)
    logger.error("%s", "".join(traceback.format_exception(error)).rstrip())
    return f"{type(error).__name__}: {error}"


def require_known_arguments(command: str, given: Iterable[str], known: list[str]) -> None:
    if unknown := next((key for key in given if key not in known), None):
        raise UserError(f"{command} has no argument {unknown}.{did_you_mean(unknown, known)}")
