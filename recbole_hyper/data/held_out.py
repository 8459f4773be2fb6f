"""The rows that a model is judged on, and the items that they are ranked among."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data
from recbole_hyper.data.parts import VALID, assign_parts
from recbole_hyper.data.sampler import NegativeSampler, item_weights
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.settings.evaluation import EvalArgs, SplitRule


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows to find from `inputs`, among all items but the `known` ones, or else among the `candidates`.

    The matrices have a row for each user of `inputs`, and a column for each item that the model has.
    """

    inputs: Data
    known: sparse.csr_matrix
    positives: sparse.csr_matrix
    # For each user. It also counts items that the model lacks, and so cannot find.
    n_relevant: np.ndarray
    candidates: sparse.csr_matrix | None = None
    # If given, each row is scored by what its full rank would come to against so many uniform negatives.
    expected_negatives: int | None = None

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

    def against_sample(self, weights: np.ndarray, count: int, generator: torch.Generator) -> "HeldOut":
        """Ranked against `count` distinct items for each row, or all that are left, drawn by `weights`."""
        # Drawn in an order of names, because a source changes the numbers.
        users = self.inputs.users.in_tie_order(self.users)
        items = self.inputs.items.in_tie_order(np.flatnonzero(weights))
        own = used = (self.known + self.positives)[users][:, items]
        wanted = np.minimum(own.getnnz(axis=1) + self.n_relevant[users] * count, len(items))
        while len(rows := np.repeat(np.arange(len(users)), wanted - used.getnnz(axis=1))):
            drawn = NegativeSampler(used, weights[items]).sample(torch.from_numpy(rows), generator).numpy()
            used = used + ones_at(rows, drawn, used.shape)
        rows, columns = (used - own).nonzero()
        return self.among(ones_at(users[rows], items[columns], self.known.shape))

    def against_given(self, negatives: Interactions) -> "HeldOut":
        """Ranked against fixed negatives."""
        users = self.inputs.users.numbers(negatives.users.names)[negatives.user]
        items = self.inputs.items.numbers(negatives.items.names)[negatives.item]
        is_known = (users > 0) & (items > 0) & (items < self.known.shape[1])
        matrix = ones_at(users[is_known], items[is_known], self.known.shape)
        if len(lacking := np.flatnonzero((self.n_relevant > 0) & (matrix.getnnz(axis=1) == 0))):
            raise UserError(
                f"test_negatives has no negatives for test user {self.inputs.users.names[lacking[0]]!r}."
            )
        if count := int((~is_known).sum()) + matrix.multiply(self.positives + self.known).nnz:
            logger.info("%d negatives are dropped: they are their user's own rows, or unknown items.", count)
        return self.among(matrix)

    def among(self, negatives: sparse.csr_matrix) -> "HeldOut":
        is_candidate = self.positives.maximum(negatives) > self.known
        return replace(self, candidates=sparse.csr_matrix(is_candidate, dtype=np.float32))


def split_off(data: Data, most_users: int, seed: int) -> HeldOut:
    """Some users' latest row, or else a tenth of their rows. Source rows from that moment on go too."""
    target = data.target.pairs
    rule = SplitRule(RS=(0.9, 0.1, 0)) if target.time is None else SplitRule(LS="valid_only")
    is_held_out = assign_parts(target, data.has_source_rows(), EvalArgs(split=rule), seed) == VALID
    users = np.random.default_rng(seed).permutation(np.unique(target.user[is_held_out]))
    is_held_out &= np.isin(target.user, users[:most_users])
    held_out, kept = target[is_held_out], target[~is_held_out]
    inputs = data.with_logs([kept, *(source.before(held_out) for source in data.sources)])
    positives = held_out.matrix()
    return HeldOut(inputs, kept.matrix(), positives, positives.getnnz(axis=1))


def sampling_of(mode: str, training_rows: Interactions, items: np.ndarray) -> tuple[np.ndarray, int]:
    """The items' weights and the number of negatives that RecBole's `uniN` or `popN` asks for."""
    distribution = "uniform" if mode.startswith("uni") else "popularity"
    return item_weights(training_rows.matrix(), items, distribution), int(mode[3:])


def ones_at(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)
    matrix.data[:] = 1
    return matrix
