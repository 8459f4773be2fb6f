"""A saved model, with what every request needs of it worked out once."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.layers.scoring import Popularity
from recbole_hyper.layers.sparse import SparseMatrix, positions_in
from recbole_hyper.models import catalogue
from recbole_hyper.models.histories import median_weight
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.serving.similar import SimilarItems


class Shelf:
    """It never changes, so any number of threads may read it."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.trained, self.served = saved, saved.trained, saved.served
        self.name: str = self.trained.config["model"]
        self.in_target, self.in_source = self.served.target.positives.has_user, self.served.has_source_rows()
        self.can_serve = self.trained.can_serve(self.served)
        self.everyone, self.seen = self.trained.query(self.served), self.seen_in(self.served)

    def seen_in(self, data: Data) -> SparseMatrix:
        seen = data.target.seen()
        if seen.shape[1] != self.trained.n_items:
            seen.resize(len(data.users), self.trained.n_items)
        return SparseMatrix.from_scipy(seen, self.trained.device)

    def require(self, audience: Audience, asked_for: str = "") -> None:
        if audience not in self.trained.capabilities.serves:
            able = [name for name in catalogue.able_to_serve(audience) if name != self.name]
            raise UserError(
                f"{self.name} cannot serve {audience.value}{asked_for}: it has no way to place them "
                f"without training. Train a model that has, such as {', '.join(able[:3])}."
            )

    def require_reader_of_histories(self, purpose: str) -> None:
        if not self.trained.capabilities.reads_histories:
            raise UserError(
                f"{self.name} scores a known user from a vector of their own, so it cannot do {purpose}, "
                "which needs a model that reads their history, such as PolarAE, HCTS or HAE."
            )

    def stored_rows(self, users: Vocabulary) -> list[Interactions] | None:
        """Each log's rows of these users, in that vocabulary. None if all are strangers."""
        if not (numbers := self.served.users.numbers(users.names)).any():
            return None
        logs = []
        for log, offsets in self._by_user:
            places, owners = positions_in(offsets, numbers)
            logs.append(replace(log[places], users=users, user=owners))
        return logs

    @cached_property
    def _by_user(self) -> list[tuple[Interactions, np.ndarray]]:
        logs = self.served.with_items_of(self.trained.learned).logs
        logs = [log[log.user.argsort(kind="stable")] for log in logs]
        return [(log, log.user.searchsorted(np.arange(len(log.users) + 1))) for log in logs]

    @cached_property
    def usual_weights(self) -> list[np.float32]:
        """For each log, the weight of an event that is given without one."""
        logs = zip(self.trained.learned.logs, self.saved.readings, strict=True)
        return [np.float32(median_weight(log) if reading.is_weighted else 1) for log, reading in logs]

    @cached_property
    def popular(self) -> Popularity:
        counts = np.bincount(self.served.target.pairs.item, minlength=self.trained.n_items)
        return Popularity(self.as_tensor(counts[: self.trained.n_items]).float())

    @cached_property
    def similar(self) -> SimilarItems:
        return SimilarItems(self.trained)

    @cached_property
    def titles(self) -> np.ndarray | None:
        tags = self.served.tags
        return None if tags is None or tags.titles is None else self.served.item_titles()

    @cached_property
    def items_by_tag(self) -> sparse.csr_matrix:
        return self.served.item_tags()[: self.trained.n_items].T.tocsr()

    def as_tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.trained.device)
