"""The rows that a model is judged on, and the items that they are ranked among."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse

from recbole_hyper.data.logs import Log
from recbole_hyper.data.numbered import TrainingData, target_numbers, to_matrix
from recbole_hyper.data.sampler import NegativeSampler, item_weights
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger


@dataclass(frozen=True)
class HeldOut:
    """Rows to find, among all items but the `known` ones, or else among the `candidates`."""

    positives: sparse.csr_matrix
    # For each user. It also counts items that training never saw, which no model can find.
    n_relevant: np.ndarray
    known: sparse.csr_matrix
    candidates: sparse.csr_matrix | None = None
    # Users who are absent from training are scored from their `known` rows, and from their source rows.
    users_are_new: bool = False
    source_histories: sparse.csr_matrix | None = None

    @classmethod
    def of(
        cls, label: str, log: Log, training: TrainingData, known: sparse.csr_matrix, can_serve: np.ndarray
    ) -> "HeldOut":
        """The rows of `log`, for the users marked in `can_serve`."""
        users, items = target_numbers(log, training.users, training.items)
        is_served = can_serve[users]
        if len(users) and not is_served.any():
            raise UserError(
                f"No user of the {label} rows in {log.origin} has training rows. Do the ids match?"
            )
        if count := int((~is_served).sum()):
            logger.warning("%d %s rows are left out: their users have no training rows.", count, label)
        users, items = users[is_served], items[is_served]
        if count := int((training.target.getnnz(axis=0)[items] == 0).sum()):
            logger.info("%s %s rows have items unknown to training. They still count.", f"{count:,}", label)
        return cls(to_matrix(users, items, known.shape), np.bincount(users, minlength=known.shape[0]), known)

    @property
    def users(self) -> np.ndarray:
        return np.flatnonzero(self.n_relevant)

    def of_at_most(self, count: int, seed: int) -> "HeldOut":
        """The rows of a fixed sample of the users."""
        if len(self.users) <= count:
            return self
        logger.info("Validation uses a fixed sample of %d of its %d users.", count, len(self.users))
        n_relevant = self.n_relevant.copy()
        n_relevant[np.random.default_rng(seed).permutation(self.users)[count:]] = 0
        return replace(self, n_relevant=n_relevant)

    def in_mode(self, mode: str, training: TrainingData, generator: torch.Generator) -> "HeldOut":
        """As RecBole's `full`, `uniN` or `popN` ranks them. Negatives are drawn once, for all epochs."""
        if mode == "full":
            return self
        distribution = "uniform" if mode.startswith("uni") else "popularity"
        weights = item_weights(training.target, np.arange(1, self.known.shape[1]), distribution)
        users = np.repeat(np.arange(len(self.n_relevant)), self.n_relevant * int(mode[3:]))
        drawn = NegativeSampler(self.known + self.positives, weights).sample(
            torch.from_numpy(users), generator
        )
        return self._among(to_matrix(users, drawn.numpy(), self.known.shape))

    def against(self, log: Log, training: TrainingData) -> "HeldOut":
        """Ranked against the fixed negatives in `log`."""
        negatives = training.matrix_of(log)
        if len(lacking := np.flatnonzero((self.n_relevant > 0) & (negatives.getnnz(axis=1) == 0))):
            raise UserError(
                f"{log.origin} has no negatives for test user {training.users.names[lacking[0]]!r}."
            )
        if count := len(log) - negatives.nnz + negatives.multiply(self.positives + self.known).nnz:
            logger.info("%d negatives are dropped: they are their user's own rows, or unknown items.", count)
        return self._among(negatives)

    def _among(self, negatives: sparse.csr_matrix) -> "HeldOut":
        is_candidate = self.positives.maximum(negatives) > self.known
        return replace(self, candidates=sparse.csr_matrix(is_candidate, dtype=np.float32))
