"""What all our models share: typed settings, a search space, their data, and RecBole's three methods."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.logs import Data
from recbole_hyper.geometry.curvature import MAX_CURVATURE, MIN_CURVATURE, estimate_curvature
from recbole_hyper.integration.capabilities import Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset, data_of
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.scoring import Blend, Query, Scorer
from recbole_hyper.log import logger
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import SearchSpace

Auto = Literal["auto"]
CurvatureSetting = Annotated[float, Field(ge=MIN_CURVATURE, le=MAX_CURVATURE)] | Auto
Result = TypeVar("Result")
# Tensors and SciPy matrices, by name.
Solution = dict[str, Any]
# Values for some of the settings that were left at `auto`.
Choices = dict[str, object]

LONGEST_VECTORS = 256


def size_for(n_nodes: int) -> int:
    """What `embedding_size: auto` comes to, for this many users and items."""
    return 64 * min(max(600_000 // n_nodes, 1), LONGEST_VECTORS // 64)


def resolve_curvature(setting: float | Auto, training_rows: sparse.spmatrix, seed: int) -> float:
    """The `curvature: auto` hook."""
    if setting != "auto":
        return setting
    estimate = estimate_curvature(training_rows, seed=seed)
    logger.info("Curvature from the training rows: δ = %.3g, c = %.3g", estimate.delta, estimate.c)
    return estimate.c


def cached_in_eval(method: Callable[[Any], Result]) -> Callable[[Any], Result]:
    """Compute a model's method once for each spell of evaluation."""

    @functools.wraps(method)
    def cached(model: "Model") -> Result:
        if model.training:
            return method(model)
        if method not in model.cache:
            with torch.no_grad():
                model.cache[method] = method(model)
        return model.cache[method]

    return cached


class Model(nn.Module):
    """The part of our models that RecBole's base classes lack. A model derives from one of those too."""

    Settings: ClassVar[type[Strict]] = Strict
    training_defaults: ClassVar[dict[str, Any]] = {}
    search_space: ClassVar[SearchSpace] = {}
    capabilities = Capabilities()
    input_type = InputType.PAIRWISE
    USER_ID: str
    ITEM_ID: str
    device: torch.device

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        given = {key: config[key] for key in self.Settings.model_fields if config[key] is not None}
        self.settings: Any = self.Settings.checked(given)
        self.seed: int = config["seed"]
        self.data = data_of(config, dataset)
        self.links: ItemLinks | None = None
        self.cache: dict[Callable[..., Any], Any] = {}

    def loss(self, interaction: Interaction) -> Tensor:
        """The number that training lowers, for one batch of rows."""
        raise NotImplementedError

    def scores(self, query: Query) -> Tensor:
        """The model's own part of `scorer`."""
        raise NotImplementedError

    @property
    def scorer(self) -> Scorer:
        """Its own scores, with whatever is added to them."""
        return self if self.links is None else Blend(self, [(self.settings.link_weight, self.links)])

    def histories_of(self, data: Data) -> sparse.csr_matrix:
        """What it reads of each user of `data`, whose items are numbered as its own are."""
        return data.target.matrix()

    def query_of(self, data: Data) -> Query:
        """For every user of `data`, under their numbers there."""
        return Query.of(self.histories_of(data), None, self.device)

    @property
    def solution(self) -> Solution | None:
        """What it has computed beside its weights. A model file keeps it, so that opening solves nothing."""
        return None

    def take_solution(self, solution: Solution) -> None:
        raise NotImplementedError

    def column_items(self) -> list[np.ndarray]:
        """The ids of the items that a history's columns stand for: the target's, and then each source's."""
        return [self.data.items.names]

    def row_ids(self) -> dict[str, np.ndarray]:
        """For each parameter that has a row for each user, item or tag, a distinct name for each row.

        With these, `start_from` can carry its weights over to other data.
        """
        return {}

    def take_over_from(self, earlier: nn.Module) -> None:
        """Get ready to score, once it has the weights of an earlier model that knew fewer rows."""
        _ = self.eval().solution

    def curvatures(self) -> dict[str, float]:
        """The curvature in use, by domain."""
        return {}

    def resolved_settings(self) -> dict[str, Any]:
        """The values that settings left open, such as `curvature: auto`, came to."""
        return {"curvature": c} if (c := self.curvatures().get("target")) else {}

    def project_(self) -> None:
        """Put manifold parameters back on their manifolds, from where a Euclidean optimiser left them."""

    @functools.cached_property
    def everyone(self) -> Query:
        """The users that it learns from, for callers that know them by number alone."""
        return self.query_of(self.data)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._weights_may_have_changed()
        return self.loss(interaction)

    def predict(self, interaction: Interaction) -> Tensor:
        users, rows = interaction[self.USER_ID].unique(return_inverse=True)
        return self.scorer.scores(self.everyone[users])[rows, interaction[self.ITEM_ID]]

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scorer.scores(self.everyone[interaction[self.USER_ID]]).reshape(-1)

    def train(self, mode: bool = True) -> "Model":
        self._weights_may_have_changed()
        return super().train(mode)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self.cache.clear()
        return super().load_state_dict(*arguments, **options)

    def _weights_may_have_changed(self) -> None:
        self.cache.clear()
        self.project_()


class SelfFitting(Model):
    """A model that chooses some of its settings on validation rows. They take effect once set as `chosen`."""

    other_parameter_name = ["chosen"]  # so that RecBole's checkpoints keep them
    _chosen: Choices | None = None

    @property
    def chosen(self) -> Choices | None:
        return self._chosen

    @chosen.setter
    def chosen(self, values: Choices | None) -> None:
        self._chosen = values
        self.take_choices(values or {})
        self.cache.clear()

    def take_choices(self, choices: Choices, /) -> None:
        raise NotImplementedError

    def choose_for_training(self, valid: HeldOut | None) -> Choices:
        """Given no validation rows, it holds out some of its own."""
        raise NotImplementedError

    def choose_for_lists(self, valid: HeldOut) -> Choices:
        """Once it is trained."""
        return {}

    def tell_choices(self) -> None:
        if account := self.account_of_choices():
            logger.info("%s", account)

    def account_of_choices(self) -> str:
        values = ", ".join(f"{key} {value}" for key, value in (self.chosen or {}).items())
        return values and f"{type(self).__name__} chose {values}."

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if self.chosen is None:  # a stock trainer shows it no validation rows
            self.chosen = self.choose_for_training(None)
            self.tell_choices()
        return super().calculate_loss(interaction)


class VectorModel(Model):
    """A model whose own score is the inner product of a user's vector and an item's.

    Subclasses give the vectors. Prediction, evaluation, `recommend` and `export` follow from them.
    """

    # False where its settings put a network between the vectors and the score.
    has_vectors = True

    def user_vectors(self, query: Query) -> Tensor:
        """One row for each user of the query. Its product with an item's vector is their score."""
        raise NotImplementedError

    def item_vectors(self) -> Tensor:
        """One row for each target item, the padding id included."""
        raise NotImplementedError

    def item_tangents(self) -> Tensor:
        """Each target item's place in the model's space, as a vector from the origin."""
        return self.item_vectors()

    def user_tangents(self, query: Query) -> Tensor | None:
        """Likewise for users, if they lie in the same space."""
        return None

    def scores(self, query: Query) -> Tensor:
        return inner_products(self.user_vectors(query), self.item_vectors())

    def scores_at(self, query: Query, items: Tensor) -> Tensor:
        if not self.has_vectors:
            return self.scores(query).gather(1, items)
        return (self.item_vectors()[items] @ self.user_vectors(query)[:, :, None])[:, :, 0]

    def predict(self, interaction: Interaction) -> Tensor:
        if self.scorer is not self or not self.has_vectors:
            return super().predict(interaction)
        users, rows = interaction[self.USER_ID].unique(return_inverse=True)
        return (
            self.user_vectors(self.everyone[users])[rows] * self.item_vectors()[interaction[self.ITEM_ID]]
        ).sum(1)
