"""The base of the models that need two domains."""

from collections.abc import Iterator

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor

from recbole_hyper.errors import UserError
from recbole_hyper.integration.capabilities import Capabilities
from recbole_hyper.integration.config import AnyConfig
from recbole_hyper.integration.cross_domain import CrossDomainRecommender
from recbole_hyper.integration.datasets import AnyDataset
from recbole_hyper.integration.id_ranges import IdRanges
from recbole_hyper.models.base import Model

DOMAINS = ("source", "target")


class TwoDomainModel(Model, CrossDomainRecommender):
    """`rows` holds each domain's training rows, as all users × all items."""

    capabilities = Capabilities("two")
    transfers_through_items = True

    def __init__(self, config: AnyConfig, dataset: AnyDataset) -> None:
        super().__init__(config, dataset)
        self.USER_ID, self.ITEM_ID = self.TARGET_USER_ID, self.TARGET_ITEM_ID
        users, items = IdRanges.of_model(self, "users"), IdRanges.of_model(self, "items")
        self.rows = {"source": self.data.sources[0].rows.matrix(), "target": self.data.target.matrix()}
        self.rows["target"].resize(users.total, items.total)
        self.has_rows = {
            name: torch.tensor(rows.getnnz(axis=1) > 0, device=self.device)
            for name, rows in self.rows.items()
        }
        self.own_ids = {
            "source": (users.source, items.source),
            "target": (np.arange(users.target), np.arange(items.target)),
        }
        self.source_user = _positions(users.source, users.total).to(self.device)
        self.source_item = _positions(items.source, items.total).to(self.device)
        self.is_shared = self.has_rows["source"] & self.has_rows["target"]
        self.shared_users = self.is_shared.nonzero().squeeze(1)
        in_both = np.logical_and(*(rows.getnnz(axis=0) > 0 for rows in self.rows.values()))
        self.is_shared_item = torch.tensor(in_both & self.transfers_through_items, device=self.device)
        self.shared_items = self.is_shared_item.nonzero().squeeze(1)
        if not (len(self.shared_users) or len(self.shared_items)):
            raise UserError(
                f"{type(self).__name__} needs users or items with training rows in both domains, and there "
                "are none. If the domains spell their users differently, pair them in user_link_file_path."
            )

    def shared_nodes(self, name: str) -> Tensor:
        """The shared users and then the shared items, as nodes of one domain's graph."""
        return torch.cat([self.shared_users, self.shared_items + len(self.own_ids[name][0])])

    def own_rows(self, name: str) -> sparse.csr_matrix:
        """One domain's rows in its own numbering, which skips the other domain's users and items."""
        users, items = self.own_ids[name]
        return self.rows[name][users][:, items]

    def own_triples(self, interaction: Interaction) -> Iterator[tuple[str, Tensor, Tensor, Tensor]]:
        """`triples` in each domain's own numbering."""
        for name, users, items, negatives in self.triples(interaction):
            if name == "source":
                users, items, negatives = (
                    self.source_user[users],
                    self.source_item[items],
                    self.source_item[negatives],
                )
            yield name, users, items, negatives

    def triples(self, interaction: Interaction) -> Iterator[tuple[str, Tensor, Tensor, Tensor]]:
        """The name, users, items and negatives of each domain that the batch has rows of."""
        for name in DOMAINS:
            user, item, negative = (
                getattr(self, f"{name.upper()}_{role}_ID") for role in ("USER", "ITEM", "NEG_ITEM")
            )
            if user in interaction:
                yield name, interaction[user], interaction[item], interaction[negative]

    def no_loss(self) -> Tensor:
        """A zero to add terms to, which a trainer can differentiate even if no term is added."""
        return torch.zeros((), device=self.device, requires_grad=True)


def some_of(ids: Tensor, count: int) -> Tensor:
    """At most this many, drawn at random."""
    return ids[torch.randperm(len(ids), device=ids.device)[:count]]


def _positions(ids: np.ndarray, size: int) -> Tensor:
    positions = torch.zeros(size, dtype=torch.int64)
    positions[ids] = torch.arange(len(ids))
    return positions
