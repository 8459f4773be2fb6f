"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable, Sequence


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


def some(values: Sequence[object], most: int = 5) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(str(value)) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
