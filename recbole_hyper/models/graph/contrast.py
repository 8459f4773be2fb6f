"""HCTS's knowledge transfer: three contrastive tasks across aligned manifolds."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from recbole_hyper.geometry.numerics import dot
from recbole_hyper.layers.alignment import Alignment
from recbole_hyper.layers.losses import contrastive_loss
from recbole_hyper.layers.spaces import Space
from recbole_hyper.models.graph.embedded import Embedded
from recbole_hyper.models.graph.spread import DomainGraph

Task = Literal["user_user", "user_item", "item_item"]


@dataclass(frozen=True)
class Draw:
    """One domain's part of a step: shared users, an item of each, and negatives for all of them.

    Where the domains share no user, the paper's roles are swapped: shared items, and a user of each.
    """

    anchors: Tensor
    partners: Tensor
    negatives: Tensor
    # For each anchor, which of the negatives are in fact its partners.
    false_negatives: Tensor
    of_users: bool

    @classmethod
    def sample(cls, graph: DomainGraph, anchors: Tensor, n_negatives: int, *, of_users: bool) -> "Draw":
        rows = graph.items_of if of_users else graph.users_of
        negatives = torch.randint(1, rows.width, (n_negatives,), device=anchors.device)
        are_partners = rows.contains(anchors[:, None], negatives)
        return cls(anchors, rows.draw_columns(anchors), negatives, are_partners, of_users)

    def vectors(self, domain: Embedded) -> Tensor:
        """The tangents of the anchors, their partners and the negatives, in that order."""
        others = torch.cat([self.partners, self.negatives])
        if self.of_users:
            return torch.cat(
                [domain.user_tangents(self.anchors), domain.item_tangents.index_select(0, others)]
            )
        return torch.cat([domain.item_tangents.index_select(0, self.anchors), domain.user_tangents(others)])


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

    `sent` and `received` are the `Draw.vectors` of A and of B, for the same distinct anchors.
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
