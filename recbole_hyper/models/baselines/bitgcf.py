from typing import Any

from pydantic import Field
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.base import VectorModel, cached_in_eval
from recbole_hyper.models.baselines.gcf import GCF, FeaturePropagation, GCFSettings
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel
from recbole_hyper.settings.search import Range


class BiTGCFSettings(GCFSettings):
    lambda_source: float = Field(default=0.8, ge=0, le=1)
    lambda_target: float = Field(default=0.8, ge=0, le=1)


class BiTGCF(VectorModel, TwoDomainModel):
    """Bi-directional transfer GCF (Liu et al., 2020).

    After each layer, a shared user's or item's vector in a domain becomes the mean of two blends of its two
    vectors: one by its degrees in the domains, and one that keeps λ of that domain's own.
    """

    Settings = BiTGCFSettings
    Layer = FeaturePropagation
    training_defaults = GCF.training_defaults
    search_space = {**GCF.search_space, "lambda_target": Range(low=0.5, high=1.0)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.layers: Any = nn.ModuleDict(
            {name: self.Layer(self.own_rows(name), self.settings, self.device) for name in DOMAINS}
        )
        self._shared = {name: self.shared_nodes(name) for name in DOMAINS}
        layers: Any = self.layers
        degrees = {name: layers[name].adjacency.counts[self._shared[name]] for name in DOMAINS}
        self._own_share = {
            name: (degrees[name] / sum(degrees.values()) + getattr(self.settings, f"lambda_{name}"))[:, None]
            / 2
            for name in DOMAINS
        }

    @cached_in_eval
    def nodes(self) -> dict[str, Tensor]:
        outputs: dict[str, Any] = {name: [layer.embeddings.weight] for name, layer in self.layers.items()}
        for _ in range(self.settings.n_layers):
            new = {name: layer(outputs[name][-1]) for name, layer in self.layers.items()}
            shared = {name: nodes.index_select(0, self._shared[name]) for name, nodes in new.items()}
            for name, other in (DOMAINS, DOMAINS[::-1]):
                change = (shared[other] - shared[name]) * (1 - self._own_share[name])
                outputs[name].append(new[name].index_add(0, self._shared[name], change))
        return {name: self.layers[name].joined(each) for name, each in outputs.items()}

    def loss(self, interaction: Interaction) -> Tensor:
        total, nodes = self.no_loss(), self.nodes()
        for name, *triples in self.own_triples(interaction):
            total = total + self.layers[name].loss(nodes[name], *triples)
        return total

    def user_vectors(self, query: Query) -> Tensor:
        return self.nodes()["target"][query.users]

    def item_vectors(self) -> Tensor:
        return self.nodes()["target"][self.target_num_users :]
