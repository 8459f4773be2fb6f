"""Turn config files and keywords into a checked `Config`, before any data is read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_hyper.errors import UserError, did_you_mean
from recbole_hyper.experiment.flags import idle_flags, refuse_flag
from recbole_hyper.integration import stock_settings
from recbole_hyper.integration.capabilities import Audience, capabilities_of
from recbole_hyper.integration.config import Config
from recbole_hyper.log import logger
from recbole_hyper.models import catalogue
from recbole_hyper.reading.public import DEMO_PAIR
from recbole_hyper.settings import version_1
from recbole_hyper.settings.base import unknown_key
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.evaluation import PROTOCOLS
from recbole_hyper.settings.layering import DATA_KEYS, DOMAIN_BLOCKS, Flags, combine, flags_among
from recbole_hyper.settings.run import RunSettings, defaults_beside
from recbole_hyper.settings.yaml_files import read_yaml

ConfigFiles = str | Path | Iterable[str | Path] | None

COMMAND_KEYS = (
    "models",
    "variants",
    "seeds",
    "trials",
    "search_space",
    "baselines",
    "reference",
    "datasets",
    "transfer",
    "table_metrics",
    "serve_winner",
)
# Keys that are flags of a command or shorthands, and so are worth suggesting too.
_OTHER_KEYS = ("config_files", "output", "overwrite", "resume", "protocol", "cutoff", "source_data")
_DATA_FILES = ("valid_data", "test_data", "test_negatives")
_NOT_ABOUT_LEARNING = {
    *DATA_KEYS, "show_progress", "checkpoint_dir", "use_gpu", "gpu_id", "metrics", "topk", "refit", "retrain",
    "tensorboard",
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
    return [*map(read_yaml, files), Flags(settings, **({} if model is None else {"model": model}))]


def resolve(layers: Sequence[Mapping[str, Any]], command_keys: Collection[str] = ()) -> Config:
    """`command_keys` are those of `COMMAND_KEYS` that the caller reads itself."""
    values, flags = combine(layers), flags_among(layers)
    version = format_of(values)
    is_version_1 = version == 1
    if is_version_1:
        values = combine([version_1.DEFAULTS, values])
    model = values.get("model", RunSettings.model_fields["model"].default)
    model_class = catalogue.find_model(model if isinstance(model, type) else str(model))
    model_class = catalogue.in_format(model_class, version)
    defaults = defaults_beside(catalogue.training_defaults(model_class), values)
    if values.get("test_negatives") is not None:
        # The protocol of published negatives, whose tested models have seen all rows but the test rows.
        defaults |= {"eval_args": PROTOCOLS["leave_one_out"], "retrain": values.get("valid_data") is None}
        defaults["target_min_rating"] = "none"  # the test rows are fixed, whatever their ratings
    elif _has_given_parts(values) and not is_version_1:
        defaults |= {"eval_args": {"order": "auto"}}
    values = combine([defaults, values, {"model": catalogue.name_of(model_class)}])
    for domain in DOMAIN_BLOCKS:
        # RecBole's YAML files say that its atomic files have tabs, which is no word on any other file.
        if values[domain].get("field_separator") == "\t" and not any(
            flag.endswith("field_separator") for flag in flags
        ):
            del values[domain]["field_separator"]
    values = with_demo_data(values, two_domains=needs_source(model_class, values))
    for key in COMMAND_KEYS:  # so that one file can serve `run`, `tune` and `compare`
        values.pop(key, None)
        if key not in command_keys and any(flag.partition(".")[0] == key for flag in flags):
            raise refuse_flag(
                key,
                "it belongs to " + ("tune and compare" if key in ("trials", "search_space") else "compare"),
            )

    own_settings = catalogue.settings_class(model_class)
    own_values = {key: values.pop(key) for key in own_settings.model_fields if key in values}
    undeclared = [key for key in values if key not in RunSettings.model_fields]
    if undeclared and own_settings.model_config["extra"] == "allow":
        logger.info("These settings go to %s unchecked: %s.", model_class.__name__, ", ".join(undeclared))
        own_values |= {key: values.pop(key) for key in undeclared}
    known = [*own_settings.model_fields, *DomainSettings.model_fields, *RunSettings.paths()]
    _set_aside_foreign_keys(values, [*known, *_OTHER_KEYS, *COMMAND_KEYS], flags)
    config = Config(model_class, RunSettings.checked(values), own_settings.checked(own_values), flags)
    _check_fit(config)
    for flag, reason in idle_flags(config, flags):
        raise refuse_flag(flag, reason)
    return config


def format_of(values: Mapping[str, Any]) -> int:
    return RunSettings.checked(
        {key: values[key] for key in values.keys() & {"format_version"}}
    ).format_version


def names_data(values: Mapping[str, Any]) -> bool:
    locators = [values[domain].get(key) for domain in DOMAIN_BLOCKS for key in ("dataset", "data")]
    return any(each is not None for each in [*locators, *map(values.get, _DATA_FILES)])


def _has_given_parts(values: Mapping[str, Any]) -> bool:
    parts = (
        values.get("valid_data"),
        values.get("test_data"),
        values["target_domain"].get("benchmark_filename"),
    )
    return any(each is not None for each in parts)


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
    return capabilities_of(model_class).domains == "two" or merges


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


def _set_aside_foreign_keys(values: dict[str, Any], known_paths: list[str], flags: set[str]) -> None:
    """A file's keys that mean something elsewhere in RecBole are reported.

    Flags, and keys that mean nothing, are refused.
    """
    unused = []
    blocks = {"": values} | {f"{domain}.": values[domain] for domain in DOMAIN_BLOCKS}
    for prefix, block in blocks.items():
        fields = (DomainSettings if prefix else RunSettings).model_fields
        for key in [key for key in block if key not in fields]:
            bare = key.removeprefix("source_").removeprefix("target_")
            if bare in stock_settings.harness_keys() and bare not in RunSettings.model_fields:
                if any(flag == prefix + key or flag.startswith(f"{prefix}{key}.") for flag in flags):
                    raise refuse_flag(key, "it is a setting of RecBole's own pipeline")
                unused.append(key)
            elif not prefix and key in catalogue.keys_of_any_model():
                hint = did_you_mean(key, [path for path in known_paths if "." not in path])
                if key in flags:
                    raise UserError(
                        f"{key} belongs to another model, and {values['model']} would not use it.{hint}"
                    )
                logger.warning(
                    "%s belongs to another model, and has no effect on %s.%s", key, values["model"], hint
                )
            elif not prefix and key in ("resume", "overwrite", "output", "config_files"):
                raise UserError(
                    f"{key} is no setting here. It is a flag of some commands, such as run and fit."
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
    name, able = model_class.__name__, config.capabilities
    lacks_source = not settings.source_domain.is_named
    if lacks_source and (able.domains == "two" or settings.merge_domains):
        raise UserError(
            f"{name if able.domains == 'two' else 'merge_domains'} needs a source domain too. Give "
            "--source_data=FILE or --source_domain.dataset=NAME, or choose a one-domain model such as HAE."
        )
    sampling = settings.train_neg_sample_args
    has_negatives = sampling is not None and sampling.distribution not in (None, "none")
    if not has_negatives and able.trains_on == "rows":
        raise UserError(
            f"{name} learns from sampled negatives, so train_neg_sample_args cannot be switched off."
        )
    if sampling and sampling.dynamic and able.domains == "two":
        raise UserError(
            f"Dynamic sampling needs scores in both domains, which {name} does not give. Switch it off."
        )
    split = settings.eval_args.split
    needed = Audience.HISTORY if split.strong else Audience.SOURCE if split.cold_start else None
    if needed and needed not in able.serves:
        others = ", ".join(catalogue.able_to_serve(needed))
        raise UserError(f"This protocol tests {needed.value}, whom {name} cannot serve. These can: {others}.")
    if split.cold_start and lacks_source:
        raise UserError("The cold_start protocol needs a source domain. Give --source_data=FILE.")
