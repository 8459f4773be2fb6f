"""Turn config files and keywords into a checked `Config`, before any data is read."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_hyper.data.public import DEMO_PAIR
from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.integration import stock_settings
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.cross_domain import needs_two_domains
from recbole_hyper.integration.traits import needs_negatives
from recbole_hyper.log import logger
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import Audience
from recbole_hyper.settings.base import unknown_key
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.layering import DATA_KEYS, DOMAIN_BLOCKS, PROTOCOLS, combine, read_yaml
from recbole_hyper.settings.run import RunSettings, defaults_beside

ConfigFiles = str | Path | Iterable[str | Path] | None

COMMAND_KEYS = ("models", "variants", "seeds", "trials", "search_space", "baselines", "reference")
# Keys that are flags of a command or shorthands, and so are worth suggesting too.
_OTHER_KEYS = ("config_files", "output", "overwrite", "resume", "protocol", "source_data")
_DATA_FILES = ("valid_data", "test_data", "test_negatives")
_NOT_ABOUT_LEARNING = {
    *DATA_KEYS, "show_progress", "checkpoint_dir", "use_gpu", "gpu_id", "metrics", "topk", "refit", "retrain",
}  # fmt: skip


def configure(model: str | type | None = None, config_files: ConfigFiles = None, **settings: Any) -> Config:
    """A RecBole config from defaults, then `config_files` in order, then keywords."""
    return resolve(layers_of(model, config_files, settings))


def layers_of(
    model: str | type | None, config_files: ConfigFiles, settings: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    if isinstance(config_files, str | Path):
        config_files = [config_files]
    files = [each for entry in config_files or [] for each in _paths_in(entry)]
    return [*map(read_yaml, files), {**settings, **({} if model is None else {"model": model})}]


def resolve(layers: Sequence[Mapping[str, Any]]) -> Config:
    values = combine(layers)
    model = values.get("model", RunSettings.model_fields["model"].default)
    model_class = catalogue.find_model(model if isinstance(model, type) else str(model))
    defaults = defaults_beside(catalogue.training_defaults(model_class), values)
    if values.get("test_negatives") is not None:
        # The protocol of published negatives, whose tested models have seen all rows but the test rows.
        defaults |= {"eval_args": PROTOCOLS["leave_one_out"], "retrain": values.get("valid_data") is None}
    values = combine([defaults, values, {"model": catalogue.name_of(model_class)}])
    values = with_demo_data(values, two_domains=needs_source(model_class, values))
    for key in COMMAND_KEYS:  # so that one file can serve `run`, `tune` and `compare`
        values.pop(key, None)

    own_settings = catalogue.settings_class(model_class)
    own_values = {key: values.pop(key) for key in own_settings.model_fields if key in values}
    undeclared = [key for key in values if key not in RunSettings.model_fields]
    if undeclared and own_settings.model_config["extra"] == "allow":
        logger.info("These settings go to %s unchecked: %s.", model_class.__name__, ", ".join(undeclared))
        own_values |= {key: values.pop(key) for key in undeclared}
    known = [*own_settings.model_fields, *DomainSettings.model_fields, *RunSettings.paths()]
    _set_aside_foreign_keys(values, [*known, *_OTHER_KEYS, *COMMAND_KEYS])
    config = Config(model_class, RunSettings.checked(values), own_settings.checked(own_values))
    _check_fit(config)
    return config


def names_data(values: Mapping[str, Any]) -> bool:
    locators = [values[domain].get(key) for domain in DOMAIN_BLOCKS for key in ("dataset", "data")]
    return any(each is not None for each in [*locators, *map(values.get, _DATA_FILES)])


def with_demo_data(values: dict[str, Any], *, two_domains: bool) -> dict[str, Any]:
    """Name the demo data, if no data is named."""
    if names_data(values):
        return values
    if not two_domains:
        logger.info("No data was named, so this is the demo: ml-100k.")
        return combine([values, {"dataset": "ml-100k"}])
    logger.info("No data was named, so this is the demo: ml-100k, cut by genre into two domains.")
    return combine([values, {"source_dataset": DEMO_PAIR[0], "dataset": DEMO_PAIR[1]}])


def needs_source(model_class: type, values: dict[str, Any]) -> bool:
    merges = str(values.get("merge_domains")).lower() == "true"
    match values.get("eval_args"):
        case {"split": {"cold_start": share}} if share is not None:
            return True
    return needs_two_domains(model_class) or merges


def as_values(config: Config) -> dict[str, Any]:
    """Plain values from which `resolve` makes the same config."""
    values = config.settings.model_dump(mode="json") | config.model_settings.model_dump(mode="json")
    for domain in DOMAIN_BLOCKS:
        values[domain] = {key: value for key, value in values[domain].items() if value is not None}
    values["eval_args"]["split"] = config["eval_args"]["split"]
    return values


def learning_values(config: Config) -> dict[str, Any]:
    """The settings that decide what a model learns from given data."""
    values = {key: value for key, value in as_values(config).items() if key not in _NOT_ABOUT_LEARNING}
    return values | {"valid_metric": config.settings.chosen_by}


def _paths_in(entry: str | Path) -> list[str | Path]:
    """RecBole separates several files by spaces, but one path may hold spaces too."""
    parts = str(entry).split()
    if Path(entry).exists() or not all(part.lower().endswith((".yaml", ".yml")) for part in parts):
        return [entry]
    return [*parts]


def _set_aside_foreign_keys(values: dict[str, Any], known_paths: list[str]) -> None:
    """Keys that mean something elsewhere in RecBole are reported. Keys that mean nothing are refused."""
    unused = []
    blocks = {"": values} | {f"{domain}.": values[domain] for domain in DOMAIN_BLOCKS}
    for prefix, block in blocks.items():
        fields = (DomainSettings if prefix else RunSettings).model_fields
        for key in [key for key in block if key not in fields]:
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
    lacks_source = not settings.source_domain.is_named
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
    split = settings.eval_args.split
    needed = Audience.HISTORY if split.strong else Audience.SOURCE if split.cold_start else None
    if needed and needed not in catalogue.audiences(model_class):
        able = [each for each, model in catalogue.MODELS.items() if needed in model.serves]
        raise UserError(
            f"This protocol tests {needed.value}, whom {name} cannot serve. These can: {', '.join(able)}."
        )
    if split.cold_start and lacks_source:
        raise UserError("The cold_start protocol needs a source domain. Give --source_data=FILE.")
