from itertools import pairwise
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pointwise_loss
from recbole_hyper.layers.propagation import scaled_by_degree
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel
from recbole_hyper.settings.search import log_range

_OTHER = dict((DOMAINS, DOMAINS[::-1]))


class CoNetSettings(blocks.EmbeddingSettings):
    mlp_hidden_size: list[PositiveInt] = Field(default=[64, 32, 16, 8], min_length=2)
    sparsity_weight: NonNegativeFloat = 1e-4


class CoNet(TwoDomainModel):
    """Collaborative cross networks (Hu et al., 2018): an MLP for each domain, over shared user vectors.

    Between hidden layers each network also hears the other, through one sparse matrix for both
    directions. The paper feeds the other network one of the user's items there, drawn at random.
    Here it gets their mean, so that scores are repeatable.
    """

    Settings = CoNetSettings
    training_defaults = {**blocks.TRAINING_DEFAULTS, "eval_step": 3, "stopping_step": 4}  # scoring is dear
    search_space = {**blocks.SEARCH_SPACE, "sparsity_weight": log_range(1e-6, 1e-2)}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        size, widths = self.settings.embedding_size, self.settings.mlp_hidden_size
        self.users = blocks.Embeddings(self.total_num_users, size, std=0.1)
        self.items = blocks.Embeddings(self.total_num_items, size, std=0.1)
        # The first layer acts on a concatenation, so its user half and item half can be applied apart.
        self.user_inputs = nn.ModuleDict({name: nn.Linear(size, widths[0]) for name in DOMAINS})
        self.item_inputs = nn.ModuleDict({name: nn.Linear(size, widths[0], bias=False) for name in DOMAINS})
        self.hidden: Any = nn.ModuleDict(
            {name: nn.ModuleList(nn.Linear(*pair) for pair in pairwise([*widths, 1])) for name in DOMAINS}
        )
        self.crossings = nn.ModuleList(nn.Linear(*pair, bias=False) for pair in pairwise(widths))
        self._means = {
            name: SparseMatrix.from_scipy(scaled_by_degree(self.rows[name], 1, 0), self.device)
            for name in DOMAINS
        }

    def loss(self, interaction: Interaction) -> Tensor:
        total = self.settings.sparsity_weight * sum(each.abs().sum() for each in self.crossings.parameters())
        for name, users, items, negatives in self.triples(interaction):
            distinct, rows = users.unique(return_inverse=True)
            own, other = (each.index_select(0, rows) for each in self._user_sides(name, distinct))
            item_side = self.item_inputs[name](self.items(torch.cat([items, negatives]))).unflatten(
                0, (2, -1)
            )
            total = total + pointwise_loss(*self._logits(name, own + item_side, other))
        return total

    def scores(self, query: Query) -> Tensor:
        item_side = self.item_inputs["target"](self.items.weight[: self.target_num_items])
        sides = zip(*self._user_sides("target", query.users), strict=True)
        # One user at a time, which keeps the hidden layers in the processor's cache.
        return torch.stack([self._logits("target", own + item_side, other) for own, other in sides])

    def _user_sides(self, name: str, users: Tensor) -> tuple[Tensor, Tensor]:
        """The users' part of this domain's first layer, and all of the other domain's."""
        vectors, other = self.users(users), _OTHER[name]
        mean_item = self._means[other][users] @ self.items.weight
        return self.user_inputs[name](vectors), self.user_inputs[other](vectors) + self.item_inputs[other](
            mean_item
        )

    def _logits(self, name: str, own: Tensor, other: Tensor) -> Tensor:
        own_layers, other_layers = self.hidden[name], self.hidden[_OTHER[name]]
        for depth, crossing in enumerate(self.crossings):
            own, other = own.relu(), other.relu()
            own, other = own_layers[depth](own) + crossing(other), other_layers[depth](other) + crossing(own)
        return own_layers[-1](own.relu()).squeeze(-1)
