"""Rank held-out rows in batches of bounded size."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy import special
from torch import Tensor

from recbole_hyper import processes
from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.integration.metrics import Ranking, mean_metric
from recbole_hyper.layers.ranking import top_candidates, top_unseen, users_per_batch
from recbole_hyper.layers.scoring import Popularity, Scorer
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.trained import Trained
from recbole_hyper.randomness import seeded


class Evaluation:
    """One model and its held-out rows, ready to be ranked after each epoch.

    A user whom the model cannot serve gets the items that are most popular at that moment.
    """

    def __init__(self, trained: Trained, held_out: HeldOut) -> None:
        self._trained, self._held_out, device = trained, held_out, trained.device
        self._known, self._positives = (
            SparseMatrix.from_scipy(each, device) for each in (held_out.known, held_out.positives)
        )
        self._query = trained.query(held_out.inputs)
        if held_out.candidates is not None:
            self._query = replace(
                self._query, candidates=SparseMatrix.from_scipy(held_out.candidates, device)
            )
        users = held_out.users
        is_served = trained.can_serve(held_out.inputs)[users]
        popular = Popularity(torch.tensor(held_out.known.getnnz(axis=0), dtype=torch.float32, device=device))
        self.users = np.r_[users[is_served], users[~is_served]]
        self._batches: list[tuple[Scorer, Tensor]] = [
            (scorer, batch)
            for scorer, members in ((trained, users[is_served]), (popular, users[~is_served]))
            for batch in torch.from_numpy(members).to(device).split(users_per_batch(trained.n_items))
            if len(batch)
        ]

    def measure(self, metrics: list[str]) -> tuple[dict[str, float], Ranking]:
        """The mean of these metrics at each configured list length, and the ranking behind them."""
        config = self._trained.config
        with seeded(config.settings.seed):
            ranking = self._rank(self._length(max(config["topk"])))
        item_counts = np.bincount(self._trained.learned.target.pairs.item, minlength=self._trained.n_items)
        means = [mean_metric(config, name, ranking, item_counts) for name in metrics]
        return {key: value for each in means for key, value in each.items()}, ranking

    def _length(self, k: int) -> int:
        """Of lists that hold each row with a chance above 10⁻⁴ of a top-k place among its negatives."""
        if (n_negatives := self._held_out.expected_negatives) is None:
            return k
        share = special.betaincinv(k, n_negatives - k + 1, 1 - 1e-4) if k <= n_negatives else 1
        n_items = self._trained.n_items
        return max(k, min(n_items, math.ceil(share * n_items) + int(self._held_out.n_relevant.max())))

    def _rank(self, k: int) -> Ranking:
        """Several processes take turns at the batches."""
        self._trained.model.eval()
        own = [self._top(*batch, k) for batch in self._batches[processes.rank() :: processes.count()]]
        shares = processes.gathered(own)
        lists = [shares[number % len(shares)][number // len(shares)] for number in range(len(self._batches))]
        scores, items = (torch.cat(each) for each in zip(*lists, strict=True))
        device = self._trained.device
        hits = self._positives.contains(torch.from_numpy(self.users).to(device)[:, None], items.to(device))
        ranking = Ranking(
            self.users,
            items.numpy(),
            scores.numpy(),
            hits.cpu().numpy(),
            self._held_out.n_relevant[self.users],
        )
        if (n_negatives := self._held_out.expected_negatives) is None:
            return ranking
        own = (self._held_out.known + self._held_out.positives).getnnz(axis=1)[self.users]
        others = np.maximum(self._trained.n_items - 1 - own, 1)
        return replace(ranking, sampling=(n_negatives, (~ranking.hits).cumsum(axis=1) / others[:, None]))

    def _top(self, scorer: Scorer, users: Tensor, k: int) -> list[Tensor]:
        query = self._query[users]
        scores = scorer.scores(query)
        best = (
            top_unseen(scores, self._known[users], k)
            if query.candidates is None
            else top_candidates(scores, query.candidates, k)
        )
        return [torch.nn.functional.pad(each, (0, k - each.shape[1])).cpu() for each in best]
