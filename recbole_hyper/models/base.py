"""What all our models share: typed settings, a search space, their data, and RecBole's three methods."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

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

CurvatureSetting = Annotated[float, Field(ge=MIN_CURVATURE, le=MAX_CURVATURE)] | Literal["auto"]
Result = TypeVar("Result")
# Tensors and SciPy matrices, by name.
Solution = dict[str, Any]
# Values for some of the settings that were left at `auto`.
Choices = dict[str, object]


def resolve_curvature(setting: float | Literal["auto"], training_rows: sparse.spmatrix, seed: int) -> float:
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
    chosen: Choices | None

    def choose_for_training(self, valid: HeldOut | None) -> Choices:
        """Given no validation rows it holds out some of its own, and chooses for its lists too."""
        raise NotImplementedError

    def choose_for_lists(self, valid: HeldOut) -> Choices:
        """Once it is trained."""
        raise NotImplementedError

    def account_of_choices(self) -> str:
        raise NotImplementedError


class VectorModel(Model):
    """A model whose own score is the inner product of a user's vector and an item's.

    Subclasses give the vectors. Prediction, evaluation, `recommend` and `export` follow from them.
    """

    def user_vectors(self, query: Query) -> Tensor:
        raise NotImplementedError

    def item_vectors(self) -> Tensor:
        """One row for each target item, the padding id included."""
        raise NotImplementedError

    def item_tangents(self) -> Tensor:
        """Each target item's place in the model's space, as a vector from the origin."""
        return self.item_vectors()

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors for these items and for all items, whose inner products rank by similarity."""
        directions = nn.functional.normalize(self.item_tangents())
        return directions[items], directions

    def scores(self, query: Query) -> Tensor:
        return inner_products(self.user_vectors(query), self.item_vectors())

    def predict(self, interaction: Interaction) -> Tensor:
        if self.scorer is not self:
            return super().predict(interaction)
        users, rows = interaction[self.USER_ID].unique(return_inverse=True)
        return (
            self.user_vectors(self.everyone[users])[rows] * self.item_vectors()[interaction[self.ITEM_ID]]
        ).sum(1)
