"""The training rows, in the forms that PolarAE's network and its blend read."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recbole_hyper.data.logs import Data
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.models.polar.settings import PolarAESettings
from recbole_hyper.models.smoothed import smoothing_of


class PolarRows:
    """`strengths` is users × columns: the target's `n_items` items, and then the sources'."""

    def __init__(
        self, data: Data, settings: PolarAESettings, device: torch.device, *, in_order: bool
    ) -> None:
        self.data, self.device, self.n_items = data, device, len(data.items)
        self.in_order = in_order and data.target.time is not None
        self.columns = HistoryColumns(data, settings.source_weight)
        self.strengths = self.columns.strengths(data)
        weighted = self.columns.weighted(self.strengths)
        self.smooth = smoothing_of(weighted, settings, device)
        self.popularity = self.as_tensor(self.strengths[:, : self.n_items].sum(axis=0, dtype=np.float64).A1)
        self.log_popularity = self.popularity.clamp_min(0.5).log()
        # A tag that one item alone has could tell nothing new.
        tags = data.item_tags()
        is_shared = (tags.getnnz(axis=0) > 1) & bool(settings.tag_weight)
        self.tags = tags[:, is_shared] if is_shared.any() else None
        self.tag_names = (data.tags.tags if data.tags else Vocabulary.of()).names[is_shared]

    def as_tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.get_default_dtype(), device=self.device)

    def query(self, data: Data) -> Query:
        """For every user of `data`, whose items are numbered as its own are."""
        histories = self.columns.weighted(self.columns.strengths(data))
        places = self.columns.places(data, histories) if self.in_order else None
        return Query.of(histories, places, self.device)

    @cached_property
    def everyone(self) -> Query:
        return self.query(self.data)

    @cached_property
    def target_users(self) -> Tensor:
        return torch.tensor(
            np.flatnonzero(self.strengths[:, : self.n_items].getnnz(axis=1)), device=self.device
        )

    @cached_property
    def histories(self) -> SparseMatrix:
        """With order, a user's entries run from the earliest to the latest, and ties fall at random."""
        histories, places = self.everyone.histories, self.everyone.places
        if places is None:
            return histories
        chance = np.random.default_rng(0).random(len(places.values))
        order = np.lexsort((chance, -places.values.cpu().numpy(), places.rows.cpu().numpy()))
        return replace(histories, columns=histories.columns[order], values=histories.values[order])
