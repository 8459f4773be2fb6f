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
    # Penalties on the cross connections: on their absolute values, and on their norms.
    sparsity_weight: NonNegativeFloat = 1e-4
    reg_weight: NonNegativeFloat = 0.0


class CoNet(TwoDomainModel):
    """Collaborative cross networks (Hu et al., 2018): an MLP for each domain, over shared user vectors.

    In every layer each network also hears the other, through one sparse matrix for both directions, if the
    user or the item is shared. The other network is fed a shared item itself. For any other, the paper
    feeds it one of the user's items there, drawn at random. Here it gets their mean, so that scores repeat.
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
        self.input_crossing = self.build_input_crossing(size, widths[0])
        self._means = {
            name: SparseMatrix.from_scipy(scaled_by_degree(self.rows[name], 1, 0), self.device)
            for name in DOMAINS
        }

    def build_input_crossing(self, size: int, width: int) -> nn.Parameter | None:
        """Its user half and its item half."""
        return nn.Parameter(torch.randn(2, size, width) / size)

    def crosses(self, users: Tensor, items: Tensor) -> Tensor:
        return self.is_shared[users] | self.is_shared_item[items]

    def loss(self, interaction: Interaction) -> Tensor:
        total = self.no_loss()
        for each in (self.input_crossing, *self.crossings.parameters()):
            if each is not None:
                total = total + self.settings.sparsity_weight * each.abs().sum()
                total = total + self.settings.reg_weight * each.norm()
        for name, users, items, negatives in self.triples(interaction):
            distinct, rows = users.unique(return_inverse=True)
            of_users = self._user_parts(name, distinct).index_select(1, rows)
            both = torch.stack([items, negatives])
            of_items = self._item_parts(name, self.items(both.flatten())).unflatten(1, both.shape)
            total = total + pointwise_loss(*self._logits(name, users, both, of_users, of_items))
        return total

    def scores(self, query: Query) -> Tensor:
        items = torch.arange(self.target_num_items, device=self.device)
        of_items = self._item_parts("target", self.items(items))
        users = zip(query.users, self._user_parts("target", query.users).unbind(1), strict=True)
        # One user at a time, which keeps the hidden layers in the processor's cache.
        return torch.stack([self._logits("target", user, items, own, of_items) for user, own in users])

    def _user_parts(self, name: str, users: Tensor) -> Tensor:
        """What users add to the first layer: of this network, of the other, and through the crossing.

        The last two of the five are the same for the mean of their items in the other domain.
        """
        vectors, other = self.users(users), _OTHER[name]
        own = [self.user_inputs[name](vectors), self.user_inputs[other](vectors), self._crossed(vectors, 0)]
        mean_item = self._means[other][users] @ self.items.weight
        return torch.cat([torch.stack(own), self._item_parts(name, mean_item)[1:]])

    def _item_parts(self, name: str, vectors: Tensor) -> Tensor:
        parts = [self.item_inputs[each](vectors) for each in (name, _OTHER[name])]
        return torch.stack([*parts, self._crossed(vectors, 1)])

    def _crossed(self, vectors: Tensor, half: int) -> Tensor:
        if self.input_crossing is None:
            return vectors.new_zeros(len(vectors), self.settings.mlp_hidden_size[0])
        return vectors @ self.input_crossing[half]

    def _logits(self, name: str, users: Tensor, items: Tensor, of_users: Tensor, of_items: Tensor) -> Tensor:
        user_own, user_other, user_crossed, fed, fed_crossed = of_users
        item_own, item_other, item_crossed = of_items
        if len(self.shared_items):
            is_shared = self.is_shared_item[items, None]
            fed, fed_crossed = item_other.where(is_shared, fed), item_crossed.where(is_shared, fed_crossed)
        gate = self.crosses(users, items)[..., None].to(item_own)
        own = (user_own + item_own).addcmul(gate, user_crossed + fed_crossed)
        other = (user_other + fed).addcmul(gate, user_crossed + item_crossed)
        own_layers, other_layers = self.hidden[name], self.hidden[_OTHER[name]]
        for depth, crossing in enumerate(self.crossings):
            own, other = own.relu(), other.relu()
            own, other = (
                own_layers[depth](own).addcmul(gate, crossing(other)),
                other_layers[depth](other).addcmul(gate, crossing(own)),
            )
        return own_layers[-1](own.relu()).squeeze(-1)
