"""A model with the data that it learned from: what evaluation and `recommend` both ask for lists."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.any_model import RecBoleScorer
from recbole_hyper.integration.capabilities import Audience, Capabilities, capabilities_of
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.datasets import as_model_sees
from recbole_hyper.integration.id_ranges import Arranged
from recbole_hyper.layers.scoring import Query, Scorer, scores_at
from recbole_hyper.models.base import Model


@dataclass(frozen=True, eq=False)
class Trained:
    """Its methods take data whose vocabularies are those of `learned`, or have grown from them."""

    config: Config
    model: nn.Module
    learned: Arranged

    @property
    def capabilities(self) -> Capabilities:
        return capabilities_of(self.model)

    @property
    def device(self) -> torch.device:
        return self.config["device"]

    @property
    def n_items(self) -> int:
        return len(self.learned.items)

    def resolved_settings(self) -> dict[str, Any]:
        """The model's own settings, with what those that were left open came to."""
        resolved = self.model.resolved_settings() if isinstance(self.model, Model) else {}
        return self.config.model_settings.model_dump(mode="json") | resolved

    def query(self, data: Data, *, are_new: bool = False) -> Query:
        """For every user of `data`. If they `are_new`, its vocabulary of users may be any."""
        users = np.zeros(len(data.users), np.int64)
        if not are_new:
            known = np.flatnonzero(
                self._has_target_rows | (self._has_source_rows & self._serves(Audience.SOURCE))
            )
            users[known] = known
        if isinstance(self.model, Model):
            query = self.model.query_of(as_model_sees(self.config, data.with_items_of(self.learned)))
        else:
            query = Query.of(sparse.csr_matrix((len(users), 1)), None, self.device)
        return replace(query, users=torch.from_numpy(users).to(self.device))

    def can_serve(self, data: Data) -> np.ndarray:
        """For each user of `data`, whether the model has learned from them, or can read their history."""
        data = data.with_items_of(self.learned)
        able = data.target.positives.has_user & self._serves(Audience.HISTORY)
        able |= data.has_source_rows() & self._serves(Audience.SOURCE_HISTORY)
        able[: len(self.learned.users)] |= self._has_target_rows | (
            self._has_source_rows & self._serves(Audience.SOURCE)
        )
        return able

    @torch.no_grad()
    def scores(self, query: Query) -> Tensor:
        """The `Scorer` of the whole model, over the target's items. With merged domains it has more."""
        return self._scorer().scores(query)[:, : self.n_items]

    @torch.no_grad()
    def scores_at(self, query: Query, items: Tensor) -> Tensor:
        return scores_at(self._scorer(), query, items)

    def _scorer(self) -> Scorer:
        return self.model.scorer if isinstance(self.model, Model) else RecBoleScorer(self.model, self.n_items)

    def _serves(self, audience: Audience) -> bool:
        return audience in self.capabilities.serves

    @cached_property
    def _has_target_rows(self) -> np.ndarray:
        return self.learned.target.has_user | (self._has_source_rows & self.config.settings.merge_domains)

    @cached_property
    def _has_source_rows(self) -> np.ndarray:
        return self.learned.has_source_rows()
