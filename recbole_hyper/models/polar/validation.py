"""Validation rows, as the shortlists on which PolarAE makes its choices."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.layers.choice import Shortlists
from recbole_hyper.layers.ranking import top_candidates, top_unseen, users_per_batch
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.polar.rows import PolarRows

MOST_USERS = 12_000
SHORTLIST = 128

# For some users: the scores that choose their shortlists, and a way to get those items' features.
Rating = tuple[Tensor, Callable[[Tensor], Iterable[Tensor]]]

# As in NDCG, each row counts for less where a user has many.
_ROW_EXPONENT = 0.7
# A rarer item counts for a little more. Near the best weights, that helps the tail at almost no cost.
_TAIL_EXPONENT = 0.1


class Validation:
    """A fixed sample of the users who have both a history and a held-out item that the model knows."""

    def __init__(self, rows: PolarRows, held_out: HeldOut, seed: int) -> None:
        self._query = rows.query(held_out.inputs)
        self._known, self._positives = (
            SparseMatrix.from_scipy(each, rows.device) for each in (held_out.known, held_out.positives)
        )
        # Against expected negatives, a row far down the list still counts.
        self.judges_top_of_list = held_out.expected_negatives is None
        self._candidates = None
        if held_out.candidates is not None:
            self._candidates = SparseMatrix.from_scipy(held_out.candidates, rows.device)
        self._worth = (-_TAIL_EXPONENT * rows.log_popularity).exp()
        is_usable = (self._positives.counts > 0) & (self._query.histories.counts > 0)
        users = np.random.default_rng(seed).permutation(np.flatnonzero(is_usable.cpu()))
        self.users = torch.tensor(users[:MOST_USERS], device=rows.device)
        self.n_rows = int(self._positives.counts[self.users].sum())

    @torch.no_grad()
    def shortlists(self, rate: Callable[[Query], Rating], users: Tensor) -> Shortlists:
        """Only those that hold a held-out item, since the others say nothing about an order."""
        return Shortlists.joined(
            [self._shortlists(rate, batch) for batch in users.split(users_per_batch(self._known.width))]
        )

    def _shortlists(self, rate: Callable[[Query], Rating], users: Tensor) -> Shortlists:
        scores, features_of = rate(self._query[users])
        scores = scores[:, : self._known.width]  # with merged domains it has more
        if self._candidates is None:
            items = top_unseen(scores, self._known[users], SHORTLIST)[1]
        else:
            items = top_candidates(scores, self._candidates[users], SHORTLIST)[1]
        items = torch.nn.functional.pad(items, (0, SHORTLIST - items.shape[1]))
        is_wanted = self._positives.contains(users[:, None], items)
        wanted, kept = is_wanted * self._positives.counts[users, None] ** -_ROW_EXPONENT, is_wanted.any(1)
        wanted *= self._worth[items]
        features = torch.stack([each[kept] for each in features_of(items)], dim=2)
        return Shortlists(features, wanted[kept], items[kept] > 0)
