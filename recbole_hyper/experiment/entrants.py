"""Who takes part in a comparison, and under which settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.experiment.configure import format_of, names_data, needs_source, resolve, with_demo_data
from recbole_hyper.experiment.flags import idle_flags, refuse_flag
from recbole_hyper.integration.capabilities import capabilities_of
from recbole_hyper.integration.config import Config
from recbole_hyper.log import logger, quietly
from recbole_hyper.models import catalogue
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.layering import DATA_KEYS, combine, flags_among
from recbole_hyper.settings.run import OneOrMany, RunSettings, require_measured

DEMO_MODELS = ["PolarAE", "HCTS", "HGCF", "HAE", "HVAE", "CrossEASE"]

WITHOUT_SOURCE = " without the source"

_READER_OF_ORDER = "CrossKNN with recency"


class CompareOptions(Strict):
    models: Annotated[list[type | str], OneOrMany] = []
    variants: dict[str, dict[str, Any]] = {}
    baselines: Annotated[list[str] | None, OneOrMany] = ["Pop", "CrossKNN"]
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], OneOrMany] = Field(
        default=[0, 1, 2], min_length=1
    )
    trials: NonNegativeInt = 0
    reference: str | None = None
    transfer: bool = False
    table_metrics: Annotated[list[str], OneOrMany] = []
    # By default, unless it is a transfer.
    serve_winner: bool | None = None
    # For each label, the changes to its model's search space.
    search_space: dict[str, Any] = {}


class _Tuning(Strict):
    tune: bool


@dataclass(frozen=True)
class Entrant:
    """`shared` holds what all entrants get, and `own` this one's settings.

    With `tuned_as`, it takes the tuned settings of the entrant with that label, and has no search of its own.
    """

    label: str
    shared: dict[str, Any]
    own: dict[str, Any]
    tuned_as: str | None = None

    def config(self, seed: int, tuned: Mapping[str, Any] | None = None) -> Config:
        with quietly():
            return resolve(self.layers(seed, tuned))

    def layers(self, seed: int, tuned: Mapping[str, Any] | None = None) -> list[Mapping[str, Any]]:
        return [self.shared, tuned or {}, self.own, {"seed": seed, "show_progress": False}]


def plan(layers: Sequence[Mapping[str, Any]]) -> tuple[CompareOptions, list[Entrant]]:
    """Check every entrant's settings, before any data is read."""
    shared = combine(layers)
    given = {key: shared.pop(key) for key in CompareOptions.model_fields if key in shared}
    for one, many in (("seed", "seeds"), ("model", "models")):
        if one in flags_among(layers) and many in given and not (one == "model" and given.get("variants")):
            raise refuse_flag(one, f"{many} is given too")
    if "seed" in shared:
        given.setdefault("seeds", [shared.pop("seed")])
    if "model" in shared and not given.get("variants"):
        given.setdefault("models", [shared["model"]])
    if str(given.get("transfer")).lower() == "true":
        given.setdefault("baselines", None)
        given.setdefault("models", [] if given.get("variants") else [RunSettings().model])
    if not (given.get("models") or given.get("variants") or names_data(shared)):
        given["models"] = DEMO_MODELS
    options = CompareOptions.checked(given)
    if len(set(options.seeds)) < len(options.seeds):
        raise UserError(
            "A seed is listed twice. Equal seeds give equal runs, which would fake a small spread."
        )
    own = _own_settings(options, shared.pop("model", None))
    classes = {label: catalogue.find_model(values["model"]) for label, values in own.items()}
    two_domains = any(needs_source(classes[label], shared | values) for label, values in own.items())
    shared = with_demo_data(shared, two_domains=two_domains or options.transfer)
    if options.transfer:
        own |= _without_sources(own, classes, shared)
        classes = {label: catalogue.find_model(values["model"]) for label, values in own.items()}

    for label in [*options.search_space, *([options.reference] if options.reference else [])]:
        if label not in own:
            raise UserError(
                f"{label!r} is not among the compared: {', '.join(own)}.{did_you_mean(label, own)}"
            )
    entrants = []
    for label, values in own.items():
        tuned_as = values.pop("tuned_as", None)
        values.setdefault("search_space", options.search_space.get(label.removesuffix(WITHOUT_SOURCE)))
        if not _Tuning.checked({"tune": values.pop("tune", True)}).tune:
            model = catalogue.in_format(classes[label], format_of(shared))
            values["search_space"] = dict.fromkeys(catalogue.search_space(model))
        spelt_out = {key for key, value in combine([values]).items() if value != {}}
        if clash := spelt_out & {*DATA_KEYS, "seed", "metrics", "topk", "valid_metric"}:
            raise UserError(f"The variant {label!r} sets {min(clash)}, which must be the same for all.")
        entrants.append(Entrant(label, shared, values, tuned_as))
    _check(entrants, options.seeds[0], flags_among(layers) - {*CompareOptions.model_fields, "model", "seed"})
    config = entrants[0].config(options.seeds[0])
    require_measured(
        options.table_metrics, [f"{name}@{k}" for name in config["metrics"] for k in config["topk"]]
    )
    if any(each.config(0).settings.start_from for each in entrants):
        raise UserError("start_from belongs to run and fit. Every compared model begins from nothing.")
    return options, entrants


def with_reader_of_order(options: CompareOptions, entrants: list[Entrant]) -> list[Entrant]:
    """For a split in time. Order is worth so much there that a table needs a baseline that reads it."""
    if "baselines" in options.model_fields_set or any(each.label == _READER_OF_ORDER for each in entrants):
        return entrants
    own = {"model": "CrossKNN", "recency": 1.0, "search_space": {"recency": {"low": 0.25, "high": 2.0}}}
    return [*entrants, Entrant(_READER_OF_ORDER, entrants[0].shared, own)]


def _without_sources(
    own: dict[str, dict[str, Any]], classes: dict[str, type], shared: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """A twin of each entrant that reads the source."""
    if not any(shared["source_domain"].get(key) is not None for key in ("data", "dataset")):
        raise UserError("transfer asks whether a source helps, and there is none. Give --source_data=FILE.")
    readers = [
        label
        for label, values in own.items()
        if capabilities_of(classes[label]).domains != "one" or needs_source(classes[label], shared | values)
    ]
    if not readers:
        raise UserError("transfer needs a model that reads a source, such as PolarAE, HCTS or CrossKNN.")
    return {label + WITHOUT_SOURCE: own[label] | {"use_sources": False} for label in readers}


def _own_settings(options: CompareOptions, default_model: Any) -> dict[str, dict[str, Any]]:
    variants = {label: {"model": default_model} | values for label, values in options.variants.items()}
    if lacking := [label for label, values in variants.items() if values["model"] is None]:
        raise UserError(f"The variant {lacking[0]!r} needs a `model`.")
    own: dict[str, dict[str, Any]] = {}
    for model in options.models:
        if isinstance(model, str) and model in variants:
            own[model] = variants[model]
            continue
        label = name = catalogue.find_model(model).__name__
        while label in own:
            label = f"{name} ({len([each for each in own if each.startswith(name)]) + 1})"
        own[label] = {"model": model}
    own |= variants
    if not own:
        raise UserError("Say what to compare, as in --models=HCTS,HAE, or with a `variants` block.")
    for name in options.baselines or []:
        if name.lower() != "none":
            own.setdefault(catalogue.find_model(name).__name__, {"model": name})
    return own


def _check(entrants: list[Entrant], seed: int, flags: set[str]) -> None:
    searchers = [each.label for each in entrants if each.tuned_as is None]
    used = set(RunSettings.model_fields)
    idle_for_all: dict[str, str] | None = None
    for entrant in entrants:
        if entrant.tuned_as not in (None, *searchers):
            raise UserError(
                f"{entrant.label!r} is tuned_as {entrant.tuned_as!r}, "
                f"but only these are tuned: {', '.join(searchers)}."
            )
        try:
            config = entrant.config(seed)
        except UserError as error:
            raise UserError(f"{entrant.label}: {error}") from None
        used |= (known := config.model_settings.model_dump().keys())
        reasons = dict(idle_flags(config, flags))
        idle_for_all = (
            reasons
            if idle_for_all is None
            else {flag: idle_for_all[flag] for flag in reasons if flag in idle_for_all}
        )
        if idle := combine([entrant.own]).keys() - known - RunSettings.model_fields.keys() - {"search_space"}:
            logger.warning(
                "These settings of %s have no effect on its model: %s.",
                entrant.label,
                ", ".join(sorted(idle)),
            )
    idle = entrants[0].shared.keys() - used
    for flag, reason in (
        dict.fromkeys(sorted(idle & flags), "no compared model has it") | (idle_for_all or {})
    ).items():
        raise refuse_flag(flag, reason)
    if idle:
        logger.warning("These settings have no effect on any compared model: %s.", ", ".join(sorted(idle)))
