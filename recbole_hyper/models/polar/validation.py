"""Validation rows, as the shortlists on which PolarAE makes its choices."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.layers.choice import Shortlists
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.scoring import Query
from recbole_hyper.models.choosing import ValidationSample
from recbole_hyper.models.polar.rows import PolarRows

SHORTLIST = 128

# For some users: the scores that choose their shortlists, and a way to get those items' features.
Rating = tuple[Tensor, Callable[[Tensor], Iterable[Tensor]]]

# As in NDCG, each row counts for less where a user has many.
_ROW_EXPONENT = 0.7
# A rarer item counts for a little more. Near the best weights, that helps the tail at almost no cost.
_TAIL_EXPONENT = 0.1


class Validation(ValidationSample):
    def __init__(self, rows: PolarRows, held_out: HeldOut, seed: int) -> None:
        super().__init__(rows.query(held_out.inputs), held_out, seed)
        # Against expected negatives, a row far down the list still counts.
        self.judges_top_of_list = held_out.expected_negatives is None
        self._worth = (-_TAIL_EXPONENT * rows.log_popularity).exp()

    @torch.no_grad()
    def shortlists(self, rate: Callable[[Query], Rating], users: Tensor) -> Shortlists:
        """Only those that hold a held-out item, since the others say nothing about an order."""
        return Shortlists.joined(
            [self._shortlists(rate, batch) for batch in users.split(users_per_batch(self.known.width))]
        )

    def _shortlists(self, rate: Callable[[Query], Rating], users: Tensor) -> Shortlists:
        scores, features_of = rate(self.query[users])
        items = self.best_items(scores, users, SHORTLIST)
        items = torch.nn.functional.pad(items, (0, SHORTLIST - items.shape[1]))
        is_wanted = self.positives.contains(users[:, None], items)
        wanted, kept = is_wanted * self.positives.counts[users, None] ** -_ROW_EXPONENT, is_wanted.any(1)
        wanted *= self._worth[items]
        features = torch.stack([each[kept] for each in features_of(items)], dim=2)
        return Shortlists(features, wanted[kept], items[kept] > 0)
