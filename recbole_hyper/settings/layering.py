"""Combine YAML files and keyword settings. A later layer overrides an earlier one, key by key."""

from collections.abc import Iterable, Mapping
from typing import Any

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.evaluation import PROTOCOLS

DOMAIN_BLOCKS = ("source_domain", "target_domain")
# The settings that decide the rows and their split.
DATA_KEYS = (
    *DOMAIN_BLOCKS, "valid_data", "test_data", "test_negatives", "user_link_file_path", "item_link_file_path",
    "remove_twins", "eval_args", "shared_items", "sources_are_earlier", "item_data", "title_col",
    "format_version", "swap_links",
)  # fmt: skip

# The keys that say which data a domain is. At the top level they mean the target; other keys mean both.
_LOCATORS = ("dataset", "data", "benchmark_filename")


class Flags(dict[str, Any]):
    """The layer of a command's flags, or a function's keywords. Unlike a file's keys, each must be used."""


def flags_among(layers: Iterable[Mapping[str, Any]]) -> set[str]:
    return {key for layer in layers if isinstance(layer, Flags) for key in layer}


def combine(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """All layers as one nested dictionary, with every shorthand spelled out."""
    combined: dict[str, Any] = {}
    for layer in map(_spell_out, layers):
        for domain in DOMAIN_BLOCKS:
            if layer[domain].keys() & {"dataset", "data"}:
                for key in ("dataset", "data"):
                    combined.get(domain, {}).pop(key, None)
        if "epochs" in layer and "train_epochs" not in layer and combined.get("train_epochs"):
            steps = combined["train_epochs"]
            steps = steps if isinstance(steps, list) else str(steps).split(",")
            layer["train_epochs"] = [f"{str(step).partition(':')[0]}:{layer['epochs']}" for step in steps]
        combined = _merge(combined, layer)
    return combined


def _merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        # A new value of these replaces the old one whole.
        deep = (
            key not in ("split", "variants", "event_weights")
            and isinstance(value, Mapping)
            and isinstance(merged.get(key), Mapping)
        )
        merged[key] = _merge(merged[key], value) if deep else value
    return merged


def _spell_out(layer: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in layer.items():
        *blocks, name = str(key).split(".")
        nested = {name: value}
        for block in reversed(blocks):
            nested = {block: nested}
        values = _merge(values, nested)
    _move_into_domains(values)
    if (protocol := values.pop("protocol", None)) is not None:
        if str(protocol).lower() not in PROTOCOLS:
            hint = did_you_mean(str(protocol), PROTOCOLS)
            raise UserError(f"Unknown protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.{hint}")
        values = _merge({"eval_args": PROTOCOLS[protocol.lower()]}, values)
    if (cutoff := values.pop("cutoff", None)) is not None:
        if str(protocol).lower() not in ("none", "temporal"):
            raise UserError(
                f"cutoff makes its own split, at one moment for everyone. Leave out protocol {protocol}."
            )
        values = _merge(
            values, {"eval_args": {"split": {"cutoff": cutoff}, "order": "TO", "valid_is_input": True}}
        )
    if "neg_sampling" in values:
        values.setdefault("train_neg_sample_args", _negative_sampling(values.pop("neg_sampling")))
    if isinstance(values.get("gpu_id"), str) and not values["gpu_id"]:
        values["use_gpu"] = False
    return values


def _move_into_domains(values: dict[str, Any]) -> None:
    blocks = {domain: values.get(domain) or {} for domain in DOMAIN_BLOCKS}
    for domain, block in blocks.items():
        if not isinstance(block, Mapping):
            raise UserError(f"{domain} is a block of settings. Did you mean {domain}.dataset={block}?")
        values[domain] = dict(block)
    for key in DomainSettings.model_fields:
        for domain in DOMAIN_BLOCKS:
            prefixed = domain.removesuffix("domain") + key
            if prefixed in values:
                values[domain][key] = values.pop(prefixed)
            elif key in values and (key not in _LOCATORS or domain == "target_domain"):
                values[domain].setdefault(key, values[key])
        values.pop(key, None)


def _negative_sampling(value: Any) -> dict[str, Any] | None:
    """RecBole-CDR's `neg_sampling: {uniform: 1}`, in RecBole 1.2's words."""
    if value is None:
        return None
    counts = (
        {key: count for key, count in value.items() if key != "dynamic"} if isinstance(value, dict) else {}
    )
    if len(counts) != 1:
        raise UserError(f"Bad value {value!r} for neg_sampling: write {{uniform: N}} or {{popularity: N}}.")
    ((distribution, count),) = counts.items()
    candidates = value.get("dynamic", 0)
    return {
        "distribution": distribution,
        "sample_num": count,
        "dynamic": bool(candidates),
        "candidate_num": candidates,
    }
