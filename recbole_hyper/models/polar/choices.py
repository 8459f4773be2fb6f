"""How PolarAE chooses, on validation rows, whatever its settings leave at `auto`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from recbole_hyper.data.held_out import split_off
from recbole_hyper.models.base import Choices
from recbole_hyper.models.choosing import (
    FEWEST_FOR_LISTS,
    FEWEST_FOR_TRAINING,
    MOST_USERS,
    climbed,
    train_briefly,
)
from recbole_hyper.models.polar.blend import STARTING_WEIGHTS, PolarBlend
from recbole_hyper.models.polar.network import PolarNetwork
from recbole_hyper.models.polar.rows import PolarRows
from recbole_hyper.models.polar.settings import PolarAESettings
from recbole_hyper.models.polar.terms import Terms
from recbole_hyper.models.polar.validation import Validation
from recbole_hyper.models.smoothed import HOPS
from recbole_hyper.randomness import seeded

_UNFITTED_WEIGHTS = STARTING_WEIGHTS | {"no_rows": -1.0, "any_link": 0.5, "one_step": 0.5}

# For a radius of 1. A short training overrates high temperatures, so they end where full ones stop gaining,
# which with order is one step sooner.
_TEMPERATURES = (0.11, 0.14, 0.18, 0.23)
# Never 0, which as a setting means that no order is read.
_RECENCIES = (0.1, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
# An item that must say what follows it needs more of a vector of its own.
_KEY_SMOOTHING, _KEY_SMOOTHING_IN_ORDER = 20.0, 5.0

_TRIAL_SIZE, _TRIAL_RIVALS, _TRIAL_STEPS, _TRIAL_RATE = 32, 512, 48, 0.006
_REHEARSAL_STEPS, _REHEARSAL_RATE = 128, 0.003


def settled(settings: PolarAESettings, choices: Choices, rows: PolarRows) -> PolarAESettings:
    """With each `auto` replaced by its choice, or else by its starting value."""
    values: Choices = {
        "learns_order": rows.in_order,
        "smoothing_hops": 1,
        "temperature": _temperatures(settings)[2],  # small logs, where nothing is chosen, need soft scores
        "recency": 1.0,
        "blend_weights": STARTING_WEIGHTS,
    }
    values = {key: value for key, value in (values | choices).items() if getattr(settings, key) == "auto"}
    if settings.key_smoothing == "auto":
        in_order = rows.in_order and values.get("learns_order", settings.learns_order)
        values["key_smoothing"] = _KEY_SMOOTHING_IN_ORDER if in_order else _KEY_SMOOTHING
    return settings.model_copy(update=values)


def _temperatures(settings: PolarAESettings) -> list[float]:
    """A larger radius spreads the logits further, which a higher temperature makes up for."""
    return [round(each * max(float(settings.radius), 1) ** 0.6, 3) for each in _TEMPERATURES]


def for_training(rows: PolarRows, settings: PolarAESettings, validation: Validation, seed: int) -> Choices:
    """Short trainings of a small network choose one setting after another."""
    choices: Choices = {}
    if validation.n_rows < FEWEST_FOR_TRAINING:
        return choices
    small = settings.model_copy(
        update={
            "embedding_size": min(int(settings.embedding_size), _TRIAL_SIZE),
            "sampled_items": min(settings.sampled_items, _TRIAL_RIVALS),
        }
    )

    gains: dict[str, float] = {}

    def gain(key: str, value: object) -> float:
        tried = settled(small, choices | {key: value}, rows)
        if (name := tried.model_dump_json()) not in gains:
            network = _trained(rows, tried, _TRIAL_STEPS, _TRIAL_RATE, seed)
            gains[name] = _plain(network, Terms(rows)).gain(validation)
        return gains[name]

    def climb(key: str, ladder: Sequence[object]) -> None:
        if getattr(settings, key) == "auto":
            choices[key] = climbed(ladder, getattr(settled(settings, choices, rows), key), partial(gain, key))

    temperatures = _temperatures(settings)
    if settings.temperature == "auto":
        choices["temperature"] = temperatures[1]
    if rows.in_order:
        climb("learns_order", (False, True))
    climb("smoothing_hops", HOPS)
    with_order = rows.in_order and settled(settings, choices, rows).learns_order
    climb("temperature", temperatures[:-1] if with_order else temperatures)
    return choices


@torch.no_grad()
def for_lists(
    network: PolarNetwork, terms: Terms, settings: PolarAESettings, validation: Validation
) -> PolarBlend:
    """The blend for a trained network. It sets that network's `recency`."""
    blend = _plain(network, terms)
    if validation.n_rows < FEWEST_FOR_LISTS:
        return replace(blend, weights=_UNFITTED_WEIGHTS)

    def gain(recency: object) -> float:
        network.settings = network.settings.model_copy(update={"recency": recency})
        return blend.gain(validation)

    if settings.recency == "auto" and network.rows.in_order:
        recency = climbed(_RECENCIES, network.settings.recency, gain)
        network.settings = network.settings.model_copy(update={"recency": recency})
    return blend.refitted(validation, terms.open_to(settings)) if settings.blend_weights == "auto" else blend


def of_blend(blend: PolarBlend) -> Choices:
    recency = {"recency": blend.network.settings.recency} if blend.network.rows.in_order else {}
    return {**recency, "blend_weights": dict(blend.weights)}


def rehearsed(rows: PolarRows, settings: PolarAESettings, seed: int) -> Choices:
    """All choices, for a model that is given no validation rows. It holds out some of its own."""
    held_out = split_off(rows.data, MOST_USERS, seed)
    if held_out.positives.nnz < FEWEST_FOR_LISTS:
        return {"blend_weights": _UNFITTED_WEIGHTS}
    fewer = PolarRows(held_out.inputs, settings, rows.device, in_order=rows.in_order)
    validation = Validation(fewer, held_out, seed)
    choices = for_training(fewer, settings, validation, seed)
    if settings.blend_weights != "auto" and not (settings.recency == "auto" and rows.in_order):
        return choices
    network = _trained(fewer, settled(settings, choices, fewer), _REHEARSAL_STEPS, _REHEARSAL_RATE, seed)
    return choices | of_blend(for_lists(network, Terms(fewer), settings, validation))


def _trained(rows: PolarRows, settings: PolarAESettings, steps: int, rate: float, seed: int) -> PolarNetwork:
    with seeded(seed):
        network = PolarNetwork(rows, settings)
        train_briefly(
            network, lambda users: network.loss(rows.histories[users]), rows.target_users, steps, rate
        )
    return network


@torch.no_grad()
def _plain(network: PolarNetwork, terms: Terms) -> PolarBlend:
    return PolarBlend(network, network.tables(), terms, STARTING_WEIGHTS)
