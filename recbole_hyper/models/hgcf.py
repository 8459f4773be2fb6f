"""HGCF (Sun et al., WWW 2021): graph convolution for embeddings that live on the hyperboloid."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor

from recbole_hyper import processes
from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry._geoopt import geoopt
from recbole_hyper.geometry.manifolds import UnitHyperboloid, put_on_sheet_
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.spaces import Hyperboloid
from recbole_hyper.models.base import (
    CurvatureSetting,
    VectorModel,
    cached_in_eval,
    resolve_curvature,
)
from recbole_hyper.models.graph import GRAPH_SEARCH_SPACE, DomainGraph, Embedded, GraphSettings


class HGCFSettings(GraphSettings):
    """Milder than HCTS's defaults, because SGD has no scaling of its own to offset a strong propagation."""

    tuned_weights = (0.05, 1.0, 1.0, 3.0)

    degree_exponents: tuple[NonNegativeFloat, NonNegativeFloat] = (0.55, 0.35)
    init_std: PositiveFloat = 0.03
    curvature: CurvatureSetting = 1.0
    loss_average: Literal["active", "all"] = "all"
    user_balance: NonNegativeFloat = 0.9
    row_balance: float = Field(default=0.0, ge=0, le=1)


class HGCF(VectorModel, GeneralRecommender):
    """Log at the origin, skip-GCN in the tangent space, Exp, and a margin loss on squared distance.

    The curvature is fixed, and the optimiser is Riemannian SGD. Unlike the paper, and like our HCTS,
    it has tuned propagation weights and shares many negatives across a batch.
    """

    Settings = HGCFSettings
    search_space = GRAPH_SEARCH_SPACE
    capabilities = Capabilities(serves=frozenset({Audience.HISTORY}))
    training_defaults = {
        "learner": "rsgd",
        "learning_rate": 0.0005,
        "momentum": 0.9,
        "train_batch_size": 4096,
        "max_epoch_steps": 32,
        "weight_averaging": 0.99,
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        rows = self.data.target.matrix()
        self.c = resolve_curvature(self.settings.curvature, rows, self.seed)
        self.graph = DomainGraph(rows, self.settings, self.device)
        # Stored scaled to curvature −1.
        points = lorentz.expmap0(self.graph.initial_embeddings() * self.c**0.5, 1.0)
        self.points = geoopt.ManifoldParameter(points, manifold=UnitHyperboloid().to(self.device))

    @cached_in_eval
    def embedded(self) -> Embedded:
        return Embedded(self.graph, lorentz.logmap0(self.points, 1.0) / self.c**0.5, Hyperboloid(self.c))

    def loss(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        # Scaled to a sum over the batch, so that SGD's step for a row does not shrink as batches grow.
        rows = len(users) * processes.count()
        return rows * self.embedded().ranking_loss(users, items, interaction[self.NEG_ITEM_ID])

    def user_vectors(self, query: Query) -> Tensor:
        embedded = self.embedded()
        tangents = embedded.pick(query.users)
        if len(new := (query.users == 0).nonzero().squeeze(1)):
            tangents[new] = embedded.fold_in(query.histories[new])
        return embedded.space.queries(tangents)

    def item_vectors(self) -> Tensor:
        return self.embedded().item_keys

    def item_tangents(self) -> Tensor:
        return self.embedded().item_tangents

    def similar_item_vectors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.embedded().similar_item_vectors(items)

    def curvatures(self) -> dict[str, float]:
        return {"target": self.c}

    def resolved_settings(self) -> dict[str, Any]:
        return {"curvature": self.c, "layer_weights": self.settings.hop_weights}

    def project_(self) -> None:
        put_on_sheet_(self.points.data)
