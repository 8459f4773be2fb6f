"""The base of the models that need two domains."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from scipy import sparse
from torch import Tensor

from recbole_hyper.errors import UserError
from recbole_hyper.integration.cross_domain import CrossDomainRecommender
from recbole_hyper.models.base import Model, binary

DOMAINS = ("source", "target")


class TwoDomainModel(Model, CrossDomainRecommender):
    """`rows` holds each domain's training rows, as all users × all items."""

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.USER_ID, self.ITEM_ID = self.TARGET_USER_ID, self.TARGET_ITEM_ID
        self.rows = {name: binary(dataset.inter_matrix(form="coo", domain=name)) for name in DOMAINS}
        self.has_rows = {
            name: torch.tensor(rows.getnnz(axis=1) > 0, device=self.device)
            for name, rows in self.rows.items()
        }
        # Ids run: padding, shared, target only, source only. So only the source's own numbers differ.
        source_users = np.r_[: self.overlapped_num_users, self.target_num_users : self.total_num_users]
        source_items = np.r_[: self.overlapped_num_items, self.target_num_items : self.total_num_items]
        target_ids = (np.arange(self.target_num_users), np.arange(self.target_num_items))
        self._own_ids = {"source": (source_users, source_items), "target": target_ids}
        self.source_user = _positions(source_users, self.total_num_users).to(self.device)
        self.source_item = _positions(source_items, self.total_num_items).to(self.device)
        self.is_shared = self.has_rows["source"] & self.has_rows["target"]
        self.shared_users = self.is_shared.nonzero().squeeze(1)
        if not len(self.shared_users):
            raise UserError(
                f"{type(self).__name__} needs users with training rows in both domains, and there are none. "
                "If the domains spell their users differently, pair them in user_link_file_path."
            )

    def own_rows(self, name: str) -> sparse.csr_matrix:
        """One domain's rows in its own numbering, which skips the other domain's users and items."""
        users, items = self._own_ids[name]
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

    def draw_shared_users(self, count: int) -> Tensor:
        return self.shared_users[torch.randperm(len(self.shared_users), device=self.device)[:count]]

    def no_loss(self) -> Tensor:
        """A zero to add terms to, which a trainer can differentiate even if no term is added."""
        return torch.zeros((), device=self.device, requires_grad=True)


def _positions(ids: np.ndarray, size: int) -> Tensor:
    positions = torch.zeros(size, dtype=torch.int64)
    positions[ids] = torch.arange(len(ids))
    return positions
