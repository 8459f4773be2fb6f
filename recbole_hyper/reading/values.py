"""What a row's rating, weight and event type say about it."""

from typing import Literal

import numpy as np

from recbole_hyper.errors import some
from recbole_hyper.reading import cells
from recbole_hyper.reading.column import Column
from recbole_hyper.settings.domain import within


def lowest_liked(column: Column, ratings: np.ndarray) -> float | Literal["none"]:
    """`min_rating: auto`: where the upper part of the scale of these distinct `ratings` begins."""
    scale = set(ratings[np.isfinite(ratings)].tolist())
    low, high = min(scale, default=1), max(scale, default=1)
    if low <= 0 and (scale <= {0, 1} or scale <= {-1, 1}):
        return 1
    column.refuse(
        ratings <= 0,
        f"may be a dislike or no rating: the scale, {low:g} to {high:g}, is unclear. Say which are liked, "
        f"as in --min_rating={max((low + high) / 2, high / 2):g}, or keep all with --min_rating=none.",
    )
    if low >= 0.5 and 4 <= high <= 5:
        return 3
    return 5 if low >= 1 and 9 <= high <= 10 else "none"


def passes(column: Column, allowed: str | list[str], is_numeric: bool) -> np.ndarray:
    """Which rows a filter of `val_interval` keeps."""
    if isinstance(allowed, list) and is_numeric and len(allowed) == 2:  # YAML's reading of [3, 5]
        allowed = f"[{allowed[0]},{allowed[1]}]"
    if isinstance(allowed, str):
        return column.spread(within(cells.numbers(column, required=True), allowed), False)
    wanted = {each.casefold() for each in allowed}
    return column.spread(np.array([name in wanted for name in _folded(column)], dtype=bool), False)


def weights(column: Column) -> np.ndarray:
    values = cells.numbers(column, required=True)
    column.refuse(values < 0, "is negative. A weight is 0, for a row that is only seen, or more.")
    column.refuse(values > 1e30, "is too large for a weight.")
    return column.spread(values, 0)


def event_weights(column: Column, by_event: dict[str, float]) -> np.ndarray:
    events, known = _folded(column), {event.casefold(): weight for event, weight in by_event.items()}
    column.require(np.array([bool(event) for event in events], dtype=bool))
    lacking = [event for event in events if event not in known]
    column.refuse(
        [event not in known for event in events],
        f"has no weight. Give one in event_weights to each of {some(lacking, 12)}: 0 if it is only seen.",
    )
    return column.spread(np.array([known[event] for event in events]), 0)


def _folded(column: Column) -> list[str]:
    return [cells.clean_id(value).casefold() for value in column.values.tolist()]
