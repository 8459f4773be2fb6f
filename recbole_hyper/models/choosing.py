"""What the models that choose settings on validation rows share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.integration.optimizers import OptimizerGroup
from recbole_hyper.layers.ranking import top_candidates, top_unseen, users_per_batch
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import Choices

Value = TypeVar("Value")

MOST_USERS = 12_000
# With fewer validation rows, a choice would follow chance more than the data.
FEWEST_FOR_TRAINING, FEWEST_FOR_LISTS = 1000, 300

_WORTH_A_STEP = 1.004
_STEPS_PER_PASS = 8
_JUDGED_LENGTH = 20


class ValidationSample:
    """A fixed sample of the users who have both a history and a held-out item that the model knows."""

    def __init__(self, query: Query, held_out: HeldOut, seed: int, among: Tensor | None = None) -> None:
        """`query` is for every user of `held_out`. The mask `among` narrows the sample."""
        self.query, device = query, query.users.device
        self.known, self.positives = (
            SparseMatrix.from_scipy(each, device) for each in (held_out.known, held_out.positives)
        )
        candidates = held_out.candidates
        self._candidates = None if candidates is None else SparseMatrix.from_scipy(candidates, device)
        is_usable = (self.positives.counts > 0) & (query.histories.counts > 0 if among is None else among)
        users = np.random.default_rng(seed).permutation(np.flatnonzero(is_usable.cpu()))
        self.users = torch.tensor(users[:MOST_USERS], device=device)
        self.n_rows = int(self.positives.counts[self.users].sum())

    @property
    def worth_a_step(self) -> float:
        """The ratio of scores by which two trainings differ by chance alone."""
        return 1 + len(self.users) ** -0.5

    def best_items(self, scores: Tensor, users: Tensor, count: int) -> Tensor:
        """Among those that these users' held-out rows are ranked against."""
        scores = scores[:, : self.known.width]  # with merged domains it has more
        if self._candidates is None:
            return top_unseen(scores, self.known[users], count)[1]
        return top_candidates(scores, self._candidates[users], count)[1]

    @torch.no_grad()
    def ndcg(self, scores_of: Callable[[Query], Tensor]) -> float:
        """At a length of 20, which is less noisy than 10."""
        discounts = torch.arange(2, _JUDGED_LENGTH + 2, device=self.users.device).log2().reciprocal()
        total = 0.0
        for users in self.users.split(users_per_batch(self.known.width)):
            items = self.best_items(scores_of(self.query[users]), users, _JUDGED_LENGTH)
            gains = (self.positives.contains(users[:, None], items) * discounts[: items.shape[1]]).sum(1)
            ideal = discounts.cumsum(0)[self.positives.counts[users].clamp_max(_JUDGED_LENGTH) - 1]
            total += float((gains / ideal).sum())
        return total / len(self.users)


def train_briefly(
    network: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    users: Tensor,
    steps: int,
    rate: float,
    batch_size: int | None = None,
) -> None:
    """`loss_of` is given a batch of the `users`, in order, which is by default an eighth of them.

    The network ends on its averaged weights.
    """
    if batch_size is None:
        batches = _batches(users, _STEPS_PER_PASS, steps // _STEPS_PER_PASS)
    else:
        batches = islice(_batches(users, -(-len(users) // batch_size), steps), steps)
    optimizer = OptimizerGroup([torch.optim.Adam(network.parameters(), rate, fused=True)], averaging=0.99)
    network.train()
    with torch.enable_grad(), optimizer.training():
        for batch in batches:
            optimizer.zero_grad()
            loss_of(batch).backward()
            optimizer.step()
    network.eval()


def climbed(
    ladder: Sequence[Value], start: Value, gain: Callable[[Value], float], worth_a_step: float = _WORTH_A_STEP
) -> Value:
    """The value reached by going up the ladder while that pays, or else down."""
    first = place = ladder.index(start)
    best = gain(start)
    for direction in (1, -1):
        while (
            0 <= place + direction < len(ladder)
            and (new := gain(ladder[place + direction])) > best * worth_a_step
        ):
            place, best = place + direction, new
        if place != first:
            break
    return ladder[place]


def climbed_in_turn(
    ladders: Mapping[str, Sequence[object]],
    start: Choices,
    gain: Callable[[Choices], float],
    worth_a_step: float,
) -> Choices:
    """One setting after another. No combination is tried twice."""
    choices, gains = {key: start[key] for key in ladders}, {}

    def gain_with(key: str, value: object) -> float:
        tried = choices | {key: value}
        if (name := tuple(tried.values())) not in gains:
            gains[name] = gain(tried)
        return gains[name]

    for key, ladder in ladders.items():
        choices[key] = climbed(ladder, choices[key], partial(gain_with, key), worth_a_step)
    return choices


def _batches(users: Tensor, per_pass: int, passes: int) -> Iterator[Tensor]:
    for _ in range(passes):
        for batch in users[torch.randperm(len(users))].chunk(per_pass):
            yield batch.sort().values
