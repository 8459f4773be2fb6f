"""HGCF (Sun et al., WWW 2021): graph convolution for embeddings that live on the hyperboloid."""

from typing import Any, ClassVar

import numpy as np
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
from recbole_hyper.layers.spaces import Hyperboloid, Space
from recbole_hyper.models.base import cached_in_eval, resolve_curvature
from recbole_hyper.models.graph.embedded import Embedded
from recbole_hyper.models.graph.model import GraphModel, triples_in
from recbole_hyper.models.graph.settings import TRAINING_DEFAULTS, GraphSettings
from recbole_hyper.models.graph.spread import DomainGraph


class HGCF(GraphModel, GeneralRecommender):
    """Log at the origin, graph convolution in the tangent space, Exp, and a margin loss on squared distance.

    The curvature is fixed, and the optimiser is Riemannian.
    """

    Settings: ClassVar[type[GraphSettings]] = GraphSettings
    capabilities = Capabilities(serves=frozenset({Audience.HISTORY}), reads_histories=True)
    # Riemannian Adam's rate is for a whole point, and plain Adam's for each coordinate.
    training_defaults = {**TRAINING_DEFAULTS, "learner": "radam", "learning_rate": 0.025}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        rows = self.data.target.matrix()
        self.begin_with(self.settings.sized_for(sum(rows.shape)))
        self.c = resolve_curvature(self.settings.curvature, rows, self.seed)
        self.graph = DomainGraph(rows, self.settings, self.device)
        # Stored scaled to curvature −1.
        points = lorentz.expmap0(
            self.graph.initial_embeddings(self.settings.embedding_size) * self.c**0.5, 1.0
        )
        self.points = geoopt.ManifoldParameter(points, manifold=UnitHyperboloid().to(self.device))

    @property
    def graphs(self) -> list[DomainGraph]:
        return [self.graph]

    @cached_in_eval
    def embedded(self) -> Embedded:
        embeddings = lorentz.logmap0(self.points, 1.0) / self.c**0.5
        return Embedded(self.graph, embeddings, Hyperboloid(self.c), training=self.training)

    def loss(self, interaction: Interaction) -> Tensor:
        batch = triples_in(interaction, self.USER_ID, self.ITEM_ID, self.NEG_ITEM_ID)
        # Scaled to a sum over the batch, so that SGD's step for a row does not shrink as batches grow.
        rows = len(batch.users) * processes.count()
        return rows * self.ranking_loss(self.embedded().distances(batch), self.settings)

    def row_ids(self) -> dict[str, np.ndarray]:
        return {"points": self.graph.embedding_ids(self.data.users.names, self.data.items.names)}

    def curvatures(self) -> dict[str, float]:
        return {"target": self.c}

    def resolved_settings(self) -> dict[str, Any]:
        return super().resolved_settings() | {"curvature": self.c}

    def project_(self) -> None:
        put_on_sheet_(self.points.data)

    def _trial_space(self) -> Space:
        return Hyperboloid(self.c)
