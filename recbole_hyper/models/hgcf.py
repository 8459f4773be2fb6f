"""HGCF (Sun et al., WWW 2021): graph convolution for embeddings that live on the hyperboloid."""

from typing import Any

import geoopt
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from torch import Tensor

from recbole_hyper.geometry import lorentz
from recbole_hyper.layers.spaces import Hyperboloid
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import (
    Audience,
    VectorModel,
    binary,
    cached_in_eval,
    resolve_curvature,
    settings_from,
)
from recbole_hyper.models.graph import DomainGraph, GraphSettings


class HGCF(VectorModel, GeneralRecommender):
    """Log at the origin, skip-GCN in the tangent space, Exp, and a margin loss on squared distance.

    The curvature is fixed, and the optimiser is Riemannian SGD. The propagation's weights and the
    loss's averaging default to those tuned for HCTS, so that the two differ only in what they claim.
    """

    Settings = GraphSettings
    input_type = InputType.PAIRWISE
    needs_negatives = True
    serves = frozenset({Audience.HISTORY})
    training_defaults = {
        "learner": "rsgd",
        "learning_rate": 0.1,
        "train_batch_size": 4096,
        "weight_averaging": 0.99,
    }

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.settings = settings_from(config, GraphSettings)
        rows = binary(dataset.inter_matrix())
        self.c = resolve_curvature(self.settings.curvature, rows, config["seed"])
        self.space = Hyperboloid(self.c)
        self.graph = DomainGraph(rows, self.settings, self.device)
        # Stored scaled to curvature −1, the only one for which geoopt's Riemannian gradient is right.
        points = lorentz.expmap0(self.graph.initial_nodes() * self.c**0.5, 1.0)
        self.points = geoopt.ManifoldParameter(points, manifold=geoopt.Lorentz().to(self.device))

    def loss(self, interaction: Interaction) -> Tensor:
        triples = (interaction[field] for field in (self.USER_ID, self.ITEM_ID, self.NEG_ITEM_ID))
        return self.graph.ranking_loss(self.nodes(), self.space, *triples)

    def user_vectors(self, users: Tensor) -> Tensor:
        return self.space.queries(self.nodes()[users])

    @cached_in_eval
    def item_vectors(self) -> Tensor:
        return self.space.keys(self.nodes()[self.n_users :])

    def history_vectors(self, target: SparseMatrix, source: SparseMatrix | None = None) -> Tensor:
        return self.space.queries(self.graph.propagate.fold_in(target, self._item_messages()))

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.space.queries(self.nodes()[self.n_users + items]), self.item_vectors()

    def curvatures(self) -> dict[str, float]:
        return {"target": self.c}

    def resolved_settings(self) -> dict[str, Any]:
        return {"curvature": self.c, "layer_weights": self.settings.hop_weights}

    def project_(self) -> None:
        self.points.data.copy_(lorentz.from_space(self.points.data[:, 1:], 1.0))

    @cached_in_eval
    def nodes(self) -> Tensor:
        """Every user and item after propagation, in the tangent space."""
        return self.graph.propagate(self._tangents())

    @cached_in_eval
    def _item_messages(self) -> Tensor:
        return self.graph.propagate.item_messages(self._tangents())

    def _tangents(self) -> Tensor:
        return lorentz.logmap0(self.points, 1.0) / self.c**0.5
