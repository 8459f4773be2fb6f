"""What a model can do. Ours declare it, and for any other it is worked out here, once."""

import enum
from dataclasses import dataclass
from typing import Any, Literal

from recbole.data import get_dataloader
from recbole.data.dataloader import UserDataLoader
from recbole.utils import ModelType

from recbole_hyper.integration.cross_domain import CrossDomainRecommender


class Audience(enum.Enum):
    """Whom a model can serve, besides the target users that it was trained on."""

    HISTORY = "new users from a history of target items"
    SOURCE = "users known only from the source domain"
    SOURCE_HISTORY = "new users from a history of source items"


@dataclass(frozen=True)
class Capabilities:
    # The target alone; exactly one source, into which several are pooled; or any number of sources.
    domains: Literal["one", "two", "any"] = "one"
    # What a batch is made of, or "nothing" for a model that is solved at once.
    trains_on: Literal["rows", "users", "nothing"] = "rows"
    serves: frozenset[Audience] = frozenset()
    # Whether a known user is scored from their history, and not from a vector of their own.
    reads_histories: bool = False
    reads_weights: bool = False
    needs_order: bool = False
    # Whether it learns from `item_data`, and so can offer items that have no rows.
    reads_tags: bool = False
    # Whether it can be rebuilt around new rows and items in seconds, with no training.
    regrows: bool = False
    # The setting that holds the length of its vectors, and whether a step scores every item.
    size_setting: str = "embedding_size"
    scores_all_items: bool = False

    @property
    def is_solved(self) -> bool:
        return self.trains_on == "nothing"


def capabilities_of(model: Any) -> Capabilities:
    """Of a model, or of any model of a class. An instance may serve fewer, as without a source."""
    if isinstance(declared := getattr(model, "capabilities", None), Capabilities):
        return declared
    model_class = model if isinstance(model, type) else type(model)
    if issubclass(model_class, CrossDomainRecommender):
        return Capabilities("two")
    if model.type == ModelType.TRADITIONAL:
        return Capabilities(trains_on="nothing")
    # RecBole knows its autoencoders by name.
    if get_dataloader({"model": model_class.__name__, "MODEL_TYPE": model.type}, "train") is UserDataLoader:
        return Capabilities(trains_on="users", size_setting="latent_dimension", scores_all_items=True)
    return Capabilities()
