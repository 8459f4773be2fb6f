"""Combine YAML files and keyword settings. A later layer overrides an earlier one, key by key."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.settings.domain import DomainSettings

PROTOCOLS: dict[str, dict[str, Any]] = {
    "random": {"split": {"RS": [0.8, 0.1, 0.1]}, "order": "RO", "mode": "full"},
    "temporal": {"split": {"RS": [0.8, 0.1, 0.1]}, "order": "TO", "mode": "full"},
    "leave_one_out": {"split": {"LS": "valid_and_test"}, "order": "auto", "mode": "uni99"},
    "strong": {"split": {"strong": 0.2}, "order": "RO", "mode": "full"},
    "cold_start": {"split": {"cold_start": 0.2}, "order": "RO", "mode": "full"},
}
DOMAIN_BLOCKS = ("source_domain", "target_domain")
# The settings that decide the rows and their split.
DATA_KEYS = (
    *DOMAIN_BLOCKS, "valid_data", "test_data", "test_negatives", "user_link_file_path", "item_link_file_path",
    "remove_twins", "eval_args",
)  # fmt: skip

_MAX_FILE_BYTES = 2**20
# The keys that say which data a domain is. At the top level they mean the target; other keys mean both.
_LOCATORS = ("dataset", "data", "benchmark_filename")


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as RecBole and YAML 1.2 do."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


def parse_value(text: str) -> Any:
    """The text as YAML if it is that, and else as it is, as for an interval such as [5,inf)."""
    try:
        return parse_yaml(text)
    except yaml.YAMLError:
        return text


def read_yaml(path: str | Path) -> dict[str, Any]:
    """One file's settings."""
    path = Path(path).expanduser()
    if not path.is_file():
        hint = did_you_mean(str(path), map(str, path.parent.glob("*.y*ml")))
        raise UserError(f"There is no config file {path}.{hint}")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for a config file. Is it a data file?")
    try:
        # Text copied from a web page brings no-break spaces.
        values = parse_yaml(path.read_text(encoding="utf-8-sig").replace("\u00a0", " "))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = 'Indent with spaces, and put intervals such as "[5,inf)" in quotes.'
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}. {advice}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} holds no settings. Write one `key: value` on each line.")
    return values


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
        # A new `split`, or a new set of `variants`, replaces the old one whole.
        deep = (
            key not in ("split", "variants")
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
