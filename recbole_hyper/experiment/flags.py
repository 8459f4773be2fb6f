"""A flag is used, or refused. Only the keys of a YAML file, which many runs may share, are passed over."""

from collections.abc import Iterator

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.errors import UserError
from recbole_hyper.integration.config import Config
from recbole_hyper.models.smoothed import SmoothingSettings

_OF_AN_OPTIMISER = (
    "learner", "learning_rate", "learning_rate_decay", "momentum", "weight_decay", "weight_averaging",
    "clip_grad_norm",
)  # fmt: skip
_OF_A_SOURCE = (
    "user_link_file_path",
    "item_link_file_path",
    "shared_items",
    "sources_are_earlier",
    "use_sources",
)
_OF_LAYERS = ("n_layers", "layer_weights", "degree_exponents")
_OF_SMOOTHING = (*SmoothingSettings.model_fields, "hidden_share", "logit_scale")


def idle_flags(config: Config, flags: set[str]) -> Iterator[tuple[str, str]]:
    """The flags that are valid settings, but can have no effect on this run, each with the reason."""
    name, able, settings = config.model_class.__name__, config.capabilities, config.settings
    for flag in sorted(flags):
        key = flag.partition(".")[0]
        is_of_a_source = key in _OF_A_SOURCE or (key.startswith("source_") and key != "source_data")
        if is_of_a_source and not settings.source_domain.is_named:
            yield flag, "there is no source"
        elif key in _OF_AN_OPTIMISER and able.is_solved:
            yield flag, f"{name} is solved at once, with no optimiser"
        elif key == "momentum" and settings.learner not in ("sgd", "rsgd"):
            yield flag, f"only SGD has momentum, and the learner is {settings.learner}"
        elif (
            key in ("train_neg_sample_args", "neg_sampling")
            and able.trains_on != "rows"
            and config[key] != {"distribution": "none"}
        ):
            yield flag, f"{name} does not train on sampled pairs"
        elif key in ("overlap_batch_size", "train_epochs") and able.domains != "two":
            yield flag, f"{name} does not train in phases"
        elif key in _OF_LAYERS and config["user_embeddings"] is False:
            yield flag, "it is about users' own embeddings, which user_embeddings=false leaves out"
        elif key in _OF_SMOOTHING and (config["user_embeddings"] or config["tied_weights"] is False):
            yield flag, "with user_embeddings, or without tied_weights, nothing is smoothed"
        elif key == "batch_by_user" and able.trains_on != "rows":
            yield flag, f"{name} does not train on batches of rows"
        elif key == "tag_weight" and settings.item_data is None:
            yield flag, "there is no item_data"
        elif key == "learns_order" and config[key] is True and config["recency"] == 0:
            yield flag, "recency=0 leaves all order out"
        elif key == "tail_ratio" and "tailpercentage" not in config["metrics"]:
            yield flag, "only the metric TailPercentage reads it"
        elif key == "merge_domains" and settings.merge_domains and able.domains == "two":
            yield flag, f"{name} keeps its two domains apart"


def refuse_flag(flag: str, reason: str) -> UserError:
    return UserError(f"{flag} would have no effect: {reason}. Leave it out.")


def require_order_if_asked(config: Config, corpus: Corpus) -> None:
    for flag in ("recency", "learns_order"):
        if flag in config.flags and config[flag] not in (0, "auto") and not corpus.follows_time:
            raise refuse_flag(
                flag, "it needs times, and a split that follows them, such as --protocol=temporal"
            )
