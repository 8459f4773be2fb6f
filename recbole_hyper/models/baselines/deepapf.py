import torch
from pydantic import PositiveInt
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import pointwise_loss
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.baselines import blocks
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel


class DeepAPFSettings(blocks.EmbeddingSettings):
    attention_size: PositiveInt = 64


class DeepAPF(TwoDomainModel):
    """Deep attentive probabilistic factorisation (Yan et al., 2019).

    A user has a common vector and one for each domain. For each item, an attention network weighs the
    two by their products with the item's vector. A user of one domain has only that domain's.
    """

    Settings = DeepAPFSettings
    training_defaults = {**blocks.TRAINING_DEFAULTS, "eval_step": 2, "stopping_step": 5}  # scoring is dear
    search_space = {**blocks.SEARCH_SPACE, "attention_size": [16, 64]}

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        size, width = self.settings.embedding_size, self.settings.attention_size
        self.users = nn.ModuleDict(
            {name: blocks.Embeddings(self.total_num_users, size) for name in ("common", *DOMAINS)}
        )
        self.items = blocks.Embeddings(self.total_num_items, size)
        # Row 0 reads the prediction off a product of vectors. The others are the attention's hidden layer.
        self.readouts = nn.ParameterDict(
            {name: torch.cat([torch.ones(1, size), torch.randn(width, size) / size**0.5]) for name in DOMAINS}
        )
        self.attention_bias = nn.ParameterDict({name: torch.zeros(width, 1) for name in DOMAINS})
        self.attention_output = nn.ParameterDict({name: torch.randn(width) / width**0.5 for name in DOMAINS})

    def loss(self, interaction: Interaction) -> Tensor:
        total = self.no_loss()
        for name, users, items, negatives in self.triples(interaction):
            vectors = self.items(torch.cat([items, negatives])).unflatten(0, (2, -1))
            read = [self.readouts[name] @ (self.users[kind](users) * vectors).mT for kind in ("common", name)]
            total = total + pointwise_loss(*self._attend(name, read[0], read[1], self.is_shared[users]))
        return total

    def scores(self, query: Query) -> Tensor:
        items, rows = self.items.weight[: self.target_num_items], []
        for batch in query.users.split(4):  # keeps the attention layer in the processor's cache
            read = [
                (self.readouts["target"] * self.users[kind](batch)[:, None]) @ items.T
                for kind in ("common", "target")
            ]
            rows.append(self._attend("target", read[0], read[1], self.is_shared[batch, None]))
        return torch.cat(rows)

    def _attend(self, name: str, common: Tensor, own: Tensor, is_shared: Tensor) -> Tensor:
        """Blend two predictions. The readouts run along the last axis but one."""
        hidden = [(each[..., 1:, :] + self.attention_bias[name]).relu_() for each in (common, own)]
        # A softmax over two is the sigmoid of their difference.
        share = (self.attention_output[name] @ (hidden[0] - hidden[1])).sigmoid() * is_shared
        return torch.lerp(own[..., 0, :], common[..., 0, :], share)
