"""The training rows, in the forms that PolarAE's network and its blend read."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.logs import Data
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.smoothing import ItemSmoothing
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.histories import HistoryColumns
from recbole_hyper.models.polar.settings import PolarAESettings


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
        self.smooth = ItemSmoothing(
            weighted.astype(np.float64), settings.hop_growth, settings.smoothing_user_exponent, device
        )
        self.popularity = self.as_tensor(self.strengths[:, : self.n_items].sum(axis=0, dtype=np.float64).A1)
        self.log_popularity = self.popularity.clamp_min(0.5).log()
        self.tags = _shared_tags(data) if settings.tag_weight else None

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


def _shared_tags(data: Data) -> sparse.csr_matrix | None:
    """Target items × the tags that two or more of them have. Any other tag could tell nothing new."""
    matrix = data.item_tags()
    matrix = matrix[:, matrix.getnnz(axis=0) > 1]
    return matrix if matrix.nnz else None
