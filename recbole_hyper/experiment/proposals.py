"""The settings that a study tries next."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from recbole_hyper.settings.search import Range, SearchSpace

# What Optuna knows of a trial: each setting's number, or the position of its choice, since it stores only
# plain values.
Point = dict[str, Any]

_RANDOM_TRIALS = 5
_LARGEST_GRID = 100_000
_RETRIES = 20


def distributions(space: SearchSpace) -> dict[str, BaseDistribution]:
    def of(choices: Range | list[Any]) -> BaseDistribution:
        if isinstance(choices, list):
            return CategoricalDistribution(range(len(choices)))
        if isinstance(choices.low, int) and isinstance(choices.high, int):
            return IntDistribution(choices.low, choices.high, log=choices.log)
        return FloatDistribution(choices.low, choices.high, log=choices.log)

    return {key: of(choices) for key, choices in space.items()}


def settings_at(point: Point, space: SearchSpace) -> dict[str, Any]:
    def value(choices: Range | list[Any], number: Any) -> Any:
        if isinstance(choices, list):
            return choices[number]
        return float(f"{number:.3g}") if isinstance(number, float) else number

    # No range holds `auto`, so Optuna is not told of such a default.
    return {key: value(choices, point[key]) if key in point else "auto" for key, choices in space.items()}


def first_point(space: SearchSpace, defaults: dict[str, Any]) -> Point:
    return {
        key: choices.index(defaults[key]) if isinstance(choices, list) else defaults[key]
        for key, choices in space.items()
        if isinstance(choices, list) or defaults[key] != "auto"
    }


def next_point(
    space: SearchSpace, earlier: Sequence[FrozenTrial], direction: optuna.study.StudyDirection, seed: int
) -> Point | None:
    """TPE's choice, or another if that has been tried. None once every point has.

    It depends on nothing but its arguments, so a resumed study goes on as the unbroken one would.
    """
    tried = [trial.user_attrs.get("settings") for trial in earlier]
    ranges = distributions(space)
    scratch = optuna.create_study(
        direction=direction, sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    )
    scratch.add_trials(trial for trial in earlier if trial.state.is_finished())
    points = itertools.chain(
        (scratch.ask(ranges).params for _ in range(_RETRIES)), _shuffled_grid(ranges, seed)
    )
    return next((point for point in points if settings_at(point, space) not in tried), None)


def _shuffled_grid(ranges: dict[str, BaseDistribution], seed: int) -> Iterator[Point]:
    axes: list[Sequence[Any]] = []
    for each in ranges.values():
        if isinstance(each, CategoricalDistribution):
            axes.append(each.choices)
        elif isinstance(each, IntDistribution):
            axes.append(range(each.low, each.high + 1))
        elif isinstance(each, FloatDistribution):
            axes.append(sorted({each.low, each.high}))
    if math.prod(map(len, axes)) <= _LARGEST_GRID:
        grid = list(itertools.product(*axes))
        random.Random(seed).shuffle(grid)
        yield from (dict(zip(ranges, point, strict=True)) for point in grid)
