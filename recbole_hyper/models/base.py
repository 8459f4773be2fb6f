"""What all our models share: typed settings, a search space, and RecBole's three methods."""

import enum
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

import torch
from pydantic import Field
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.geometry.curvature import MAX_CURVATURE, MIN_CURVATURE, estimate_curvature
from recbole_hyper.layers.links import ItemLinks
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.log import logger
from recbole_hyper.settings.base import AnySettings, Strict
from recbole_hyper.settings.search import SearchSpace

CurvatureSetting = Annotated[float, Field(ge=MIN_CURVATURE, le=MAX_CURVATURE)] | Literal["auto"]
Result = TypeVar("Result")


class Audience(enum.Enum):
    """Whom a model can serve, besides the target users that it was trained on."""

    HISTORY = "new users from a history of target items"
    SOURCE = "users known only from the source domain"
    SOURCE_HISTORY = "new users from a history of source items"


def settings_from(config: Any, settings_class: type[AnySettings]) -> AnySettings:
    """A model's settings from any RecBole config, with defaults for what that lacks."""
    given = {key: config[key] for key in settings_class.model_fields if config[key] is not None}
    return settings_class.checked(given)


def resolve_curvature(setting: float | Literal["auto"], training_rows: sparse.spmatrix, seed: int) -> float:
    """The `curvature: auto` hook."""
    if setting != "auto":
        return setting
    estimate = estimate_curvature(training_rows, seed=seed)
    logger.info("Curvature from the training rows: δ = %.3g, c = %.3g", estimate.delta, estimate.c)
    return estimate.c


def binary(matrix: sparse.spmatrix) -> sparse.csr_matrix:
    """Stock loaders keep repeated rows, which must count once."""
    return sparse.csr_matrix(matrix.tocsr() > 0, dtype="float32")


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
    serves: frozenset[Audience] = frozenset()
    input_type = InputType.PAIRWISE
    USER_ID: str
    ITEM_ID: str
    device: torch.device

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.settings: Any = settings_from(config, self.Settings)
        self.cache: dict[Callable[..., Any], Any] = {}

    def loss(self, interaction: Interaction) -> Tensor:
        raise NotImplementedError

    def scores(self, users: Tensor) -> Tensor:
        """A row for each user, and a column for each target item, the padding id included."""
        raise NotImplementedError

    def history_scores(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        """`scores` for new users, from their target items and, if the model serves that, source items."""
        raise NotImplementedError

    def curvatures(self) -> dict[str, float]:
        """The curvature in use, by domain."""
        return {}

    def resolved_settings(self) -> dict[str, Any]:
        """The values that settings left open, such as `curvature: auto`, came to."""
        return {"curvature": c} if (c := self.curvatures().get("target")) else {}

    def project_(self) -> None:
        """Put manifold parameters back on their manifolds, from where a Euclidean optimiser left them."""

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._weights_may_have_changed()
        return self.loss(interaction)

    def predict(self, interaction: Interaction) -> Tensor:
        users, rows = interaction[self.USER_ID].unique(return_inverse=True)
        return self.scores(users)[rows, interaction[self.ITEM_ID]]

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.scores(interaction[self.USER_ID]).reshape(-1)

    def train(self, mode: bool = True) -> "Model":
        self._weights_may_have_changed()
        return super().train(mode)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        self.cache.clear()
        return super().load_state_dict(*arguments, **options)

    def _weights_may_have_changed(self) -> None:
        self.cache.clear()
        self.project_()


class VectorModel(Model):
    """A model whose score is the inner product of a user's vector and an item's.

    Subclasses give the vectors. Prediction, evaluation, `recommend` and `export` follow from them.
    `link_items` adds a sparse term, which makes the exported vectors longer.
    """

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.links: ItemLinks | None = None

    def link_items(self, rows: sparse.csr_matrix, n_items: int, histories: SparseMatrix) -> None:
        """Add links found in `rows`, if `link_weight` asks for them. Known users have these `histories`."""
        if self.settings.link_weight:
            self.links, self._linked = ItemLinks(rows, n_items, self.settings.link_weight), histories

    def inputs_of(self, target: SparseMatrix, source: SparseMatrix | None) -> SparseMatrix:
        """New users' histories, in the form of the known users'."""
        return target

    def user_vectors(self, users: Tensor) -> Tensor:
        raise NotImplementedError

    def item_vectors(self) -> Tensor:
        """One row for each target item, the padding id included."""
        raise NotImplementedError

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        raise NotImplementedError

    def item_tangents(self) -> Tensor:
        """Each target item's place in the model's space, as a vector from the origin."""
        return self.item_vectors()

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors for these items and for all items, whose inner products rank by similarity."""
        directions = nn.functional.normalize(self.item_tangents())
        return directions[items], directions

    def scores(self, users: Tensor) -> Tensor:
        scores = inner_products(self.user_vectors(users), self.item_vectors())
        return scores.add_(self.links(self._linked[users])) if self.links else scores

    def history_scores(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        scores = inner_products(self.history_vectors(target, source), self.item_vectors())
        return scores.add_(self.links(self.inputs_of(target, source))) if self.links else scores

    def exported_user_vectors(self, users: Tensor) -> Tensor:
        vectors = self.user_vectors(users)
        return torch.cat([vectors, self.links.queries(self._linked[users])], dim=1) if self.links else vectors

    def exported_item_vectors(self) -> Tensor:
        return (
            torch.cat([self.item_vectors(), self.links.keys()], dim=1) if self.links else self.item_vectors()
        )

    def predict(self, interaction: Interaction) -> Tensor:
        if self.links:
            return super().predict(interaction)
        users, rows = interaction[self.USER_ID].unique(return_inverse=True)
        return (self.user_vectors(users)[rows] * self.item_vectors()[interaction[self.ITEM_ID]]).sum(1)
