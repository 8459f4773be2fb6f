import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor, nn
from torch.nn import functional

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.capabilities import Audience, Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.layers.losses import OUT_OF_REACH
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range

_INITIAL_STD = 0.02
# Sequences are padded in groups of like length, or most of the work would be on padding.
_GROUP_LIMITS = (4, 8, 20, 64)


class SASRecSettings(Strict):
    embedding_size: PositiveInt = 64
    n_layers: PositiveInt = 2
    n_heads: PositiveInt = 2
    max_length: PositiveInt = 50
    dropout_prob: float = Field(default=0.5, ge=0, lt=1)
    sampled_items: PositiveInt = 1024

    @model_validator(mode="after")
    def _heads_divide_the_size(self) -> "SASRecSettings":
        if self.embedding_size % self.n_heads:
            raise ValueError("embedding_size must be a multiple of n_heads")
        return self


class SASRec(VectorModel, GeneralRecommender):
    """SASRec (Kang and McAuley, 2018): causal self-attention over a user's latest `max_length` items.

    Each next item must win a softmax against uniformly sampled ones, in place of the paper's logistic loss
    against one. Rows that tie in time, as all do without times, are shuffled anew in each step.
    """

    Settings = SASRecSettings
    capabilities = Capabilities(
        trains_on="users", serves=frozenset({Audience.HISTORY}), reads_histories=True, needs_order=True
    )
    training_defaults = {
        "train_batch_size": 256,
        "learning_rate": 0.002,
        "weight_averaging": 0.997,
        "eval_step": 4,
        "stopping_step": 2,
    }
    search_space = {
        "learning_rate": log_range(5e-4, 5e-3),
        "dropout_prob": Range(low=0.1, high=0.6),
        "n_layers": [1, 2],
    }

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        settings, size = self.settings, self.settings.embedding_size
        self.columns = HistoryColumns(self.data, reads_weights=False)
        self.items = nn.Parameter(torch.randn(self.n_items, size) * _INITIAL_STD)
        self.places = nn.Parameter(torch.randn(settings.max_length, size) * _INITIAL_STD)
        self.entry = nn.Sequential(nn.LayerNorm(size), nn.Dropout(settings.dropout_prob))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                size, settings.n_heads, 4 * size, settings.dropout_prob, "gelu", batch_first=True
            )
            for _ in range(settings.n_layers)
        )
        for weight in self.layers.parameters():
            if weight.dim() > 1:
                nn.init.normal_(weight, std=_INITIAL_STD)

    def loss(self, interaction: Interaction) -> Tensor:
        sequences = self._sequences(
            self.everyone[interaction[self.USER_ID].unique()], self.settings.max_length + 1
        )
        answers = sequences[:, 1:]
        states = self._states(sequences[:, :-1] * (answers > 0))[answers > 0]
        answers = answers[answers > 0]
        rivals = 1 + torch.randperm(self.n_items - 1, device=self.device)[: self.settings.sampled_items]
        logits = inner_products(states, self.items.index_select(0, rivals))
        mass = logits.masked_fill(rivals == answers[:, None], -OUT_OF_REACH).logsumexp(1)
        errors = functional.softplus(mass - torch.linalg.vecdot(states, self.items.index_select(0, answers)))
        return errors.sum() / max(len(errors), 1)

    def query_of(self, data: Data) -> Query:
        histories = self.columns.strengths(data)
        return Query.of(histories, self.columns.places(data, histories), self.device)

    def user_vectors(self, query: Query) -> Tensor:
        sequences = self._sequences(query, self.settings.max_length)
        latest = ((sequences > 0).sum(1) - 1).clamp_min(0)
        return self._states(sequences)[torch.arange(len(query), device=self.device), latest]

    def item_vectors(self) -> Tensor:
        return self.items

    def row_ids(self) -> dict[str, np.ndarray]:
        return {"items": self.data.items.names}

    def _sequences(self, query: Query, length: int) -> Tensor:
        """Each user's latest items, from early to late, and then zeros."""
        places = query.places
        assert places is not None
        # Places that differ do so by 1 or more.
        ages = places.values.double() + 0.5 * torch.rand_like(places.values) * self.training
        order = (places.rows.double() * 2**24 + ages).argsort(stable=True)
        n_later = torch.arange(len(order), device=self.device) - places.offsets[places.rows]
        is_kept = n_later < length
        rows, lengths = places.rows[is_kept], places.counts.clamp_max(length)
        sequences = order.new_zeros(len(query), length)
        sequences[rows, lengths[rows] - 1 - n_later[is_kept]] = places.columns[order][is_kept]
        return sequences

    def _states(self, sequences: Tensor) -> Tensor:
        """Users × positions × size. Padding follows the items, so the causal mask hides it."""
        lengths = (sequences > 0).sum(1)
        groups = torch.bucketize(lengths, lengths.new_tensor(_GROUP_LIMITS))
        states = self.items.new_zeros(*sequences.shape, self.items.shape[1])
        for group in groups.unique():
            members = (groups == group).nonzero()[:, 0]
            longest = max(int(lengths[members].max()), 1)
            n_later = (lengths[members, None] - 1 - torch.arange(longest, device=self.device)).clamp_min(0)
            inputs = functional.embedding(sequences[members, :longest], self.items)
            hidden = self.entry(inputs + functional.embedding(n_later, self.places))
            mask = nn.Transformer.generate_square_subsequent_mask(longest, self.device, hidden.dtype)
            for layer in self.layers:
                hidden = layer(hidden, mask, is_causal=True)
            states[members, :longest] = hidden
        return states
