"""HCTS's knowledge transfer: three contrastive tasks across aligned manifolds."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from recbole_hyper.geometry.numerics import dot
from recbole_hyper.layers.alignment import Alignment
from recbole_hyper.layers.losses import contrastive_loss
from recbole_hyper.layers.spaces import Space
from recbole_hyper.models.graph import DomainGraph, Embedded

Task = Literal["user_user", "user_item", "item_item"]


@dataclass(frozen=True)
class Draw:
    """One domain's part of a step: shared users, an item of each, and negatives for all of them."""

    users: Tensor
    items: Tensor
    negatives: Tensor
    # For each user, which of the negatives are in fact theirs.
    false_negatives: Tensor

    @classmethod
    def sample(cls, graph: DomainGraph, users: Tensor, n_negatives: int) -> "Draw":
        negatives = torch.randint(1, graph.n_items, (n_negatives,), device=users.device)
        rows = graph.items_of
        return cls(users, rows.draw_columns(users), negatives, rows.contains(users[:, None], negatives))

    def vectors(self, domain: Embedded) -> Tensor:
        """The tangent vectors of the users, their items and the negatives, in that order."""
        return domain.pick(self.users, self.items, self.negatives)


def transfer_loss(
    sender: Draw,
    sent: Tensor,
    received: Tensor,
    alignment: Alignment,
    space: Space,
    tasks: list[Task],
    temperature: float,
) -> Tensor:
    """The summed tasks that carry knowledge from domain A, the sender, to domain B, on B's manifold.

    `sent` and `received` are the `Draw.vectors` of A and of B, for the same distinct users.
    """
    count, n_negatives = sender.false_negatives.shape
    keys = space.contrast_keys(torch.cat([alignment.send(sent), alignment.receive(received[: 2 * count])]))
    users_a, items_a, negatives_a, users_b, items_b = keys.split([count, count, n_negatives, count, count])

    # The first users of the draw are the user-user negatives. Places past the last user are left out.
    rivals = torch.arange(n_negatives, device=sent.device)
    not_a_rival = (rivals == torch.arange(count, device=sent.device)[:, None]) | (rivals >= count)
    by_task = {  # anchors, positives, negatives, and which of those to leave out
        "user_user": (users_a, users_b, users_b.index_select(0, rivals % count), not_a_rival),
        "user_item": (users_b, items_a, negatives_a, sender.false_negatives),
        "item_item": (items_b, items_a, negatives_a, sender.false_negatives),
    }
    anchors, positives, negatives, excluded = map(
        torch.stack, zip(*(by_task[task] for task in tasks), strict=True)
    )
    queries = space.as_queries(anchors)
    products = torch.cat([dot(queries, positives), queries @ negatives.mT], dim=-1)
    return contrastive_loss(space.similarity(products), excluded, temperature).sum()
