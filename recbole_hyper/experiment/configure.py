"""Turn config files and keywords into a checked `Config`, before any data is read."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from recbole_hyper.data.loaders import needs_negatives
from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.integration import stock_settings
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.cross_domain import needs_two_domains
from recbole_hyper.log import logger
from recbole_hyper.models import catalogue
from recbole_hyper.settings.base import unknown_key
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.layering import DOMAINS, PROTOCOLS, combine, read_yaml
from recbole_hyper.settings.run import RunSettings

ConfigFiles = str | Path | Iterable[str | Path] | None

# Keys that are settings of a command or shorthands, and so are worth suggesting too.
_OTHER_KEYS = [
    "config_files",
    "output",
    "overwrite",
    "resume",
    "protocol",
    "source_data",
    *DomainSettings.model_fields,
]


def configure(model: str | None = None, config_files: ConfigFiles = None, **settings: Any) -> Config:
    """A RecBole config from defaults, then `config_files` in order, then keywords."""
    return resolve(layers_of(model, config_files, settings))


def layers_of(
    model: str | None, config_files: ConfigFiles, settings: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    if isinstance(config_files, str | Path):
        config_files = [config_files]
    files = [each for entry in config_files or [] for each in _paths_in(entry)]
    name = getattr(model, "__name__", model)
    return [*map(read_yaml, files), {**settings, **({} if name is None else {"model": name})}]


def resolve(layers: list[Mapping[str, Any]]) -> Config:
    values = combine(layers)
    model_class = catalogue.find_model(str(values.get("model", RunSettings.model_fields["model"].default)))
    defaults = dict(catalogue.training_defaults(model_class))
    if values.get("test_negatives") is not None:
        defaults["eval_args"] = PROTOCOLS["leave_one_out"]
    values = combine([defaults, values, {"model": model_class.__name__}])

    own_settings = catalogue.settings_class(model_class)
    own_values = {key: values.pop(key) for key in own_settings.model_fields if key in values}
    _set_aside_foreign_keys(values, [*own_settings.model_fields, *_OTHER_KEYS, *RunSettings.paths()])
    settings = RunSettings.checked(values)
    config = Config(model_class, settings, own_settings.checked(own_values))
    _check_fit(config)
    return config


def as_values(config: Config) -> dict[str, Any]:
    """Plain values from which `resolve` makes the same config."""
    values = config.settings.model_dump(mode="json") | config.model_settings.model_dump(mode="json")
    for domain in DOMAINS:
        values[domain] = {key: value for key, value in values[domain].items() if value is not None}
    values["eval_args"]["split"] = config["eval_args"]["split"]
    return values


def _paths_in(entry: str | Path) -> list[str | Path]:
    """RecBole separates several files by spaces, but one path may hold spaces too."""
    parts = str(entry).split()
    if Path(entry).exists() or not all(part.lower().endswith((".yaml", ".yml")) for part in parts):
        return [entry]
    return [*parts]


def _set_aside_foreign_keys(values: dict[str, Any], known_paths: list[str]) -> None:
    """Keys that mean something elsewhere in RecBole are reported. Keys that mean nothing are refused."""
    unused = []
    blocks = {"": values} | {f"{domain}.": values[domain] for domain in DOMAINS}
    for prefix, block in blocks.items():
        for key in [
            key for key in block if key not in (DomainSettings if prefix else RunSettings).model_fields
        ]:
            bare = key.removeprefix("source_").removeprefix("target_")
            if bare in stock_settings.harness_keys() and bare not in RunSettings.model_fields:
                unused.append(key)
            elif not prefix and key in catalogue.keys_of_any_model():
                hint = did_you_mean(key, [path for path in known_paths if "." not in path])
                logger.warning(
                    "%s belongs to another model, and has no effect on %s.%s", key, values["model"], hint
                )
            else:
                raise UserError(unknown_key(prefix + key, known_paths))
            del block[key]
    if isinstance(values.get("eval_args"), Mapping) and "split_valid" in values["eval_args"]:
        values["eval_args"] = {
            key: value for key, value in values["eval_args"].items() if key != "split_valid"
        }
        unused.append("eval_args.split_valid")
    if unused:
        logger.info("These RecBole settings have no effect here: %s.", ", ".join(dict.fromkeys(unused)))


def _check_fit(config: Config) -> None:
    model_class, settings = config.model_class, config.settings
    name = model_class.__name__
    lacks_source = settings.target_domain.is_named and not settings.source_domain.is_named
    if lacks_source and (needs_two_domains(model_class) or settings.merge_domains):
        raise UserError(
            f"{name if needs_two_domains(model_class) else 'merge_domains'} needs a source domain too. Give "
            "--source_data=FILE or --source_domain.dataset=NAME, or choose a one-domain model such as HAE."
        )
    sampling = settings.train_neg_sample_args
    has_negatives = sampling is not None and sampling.distribution not in (None, "none")
    if not has_negatives and needs_negatives(config):
        raise UserError(
            f"{name} learns from sampled negatives, so train_neg_sample_args cannot be switched off."
        )
    if sampling and sampling.dynamic and needs_two_domains(model_class):
        raise UserError(
            f"Dynamic sampling needs scores in both domains, which {name} does not give. Switch it off."
        )
