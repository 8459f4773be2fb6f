"""HCTS's way from a user's source items to a place in the target: through the shared users most like them."""

import torch
from torch import Tensor
from torch.nn import functional

from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.graph.embedded import Embedded

_NO_LIKENESS = -1e3


class Bridge:
    """Some shared users, with their directions in the source and their tangents in the target."""

    def __init__(self, source: Embedded, target: Embedded, users: Tensor) -> None:
        self._source = source
        self._directions = functional.normalize(source.fold_in(source.graph.items_of[users]))
        histories = target.graph.items_of[users]
        self._tangents = target.tangents_for(users, histories)
        self._by_item, self._lengths = histories.to_scipy().T.tocsr(), histories.counts.cpu().numpy()

    def across(
        self, in_source: SparseMatrix, in_target: SparseMatrix, count: int, temperature: float
    ) -> Tensor:
        """For users with these histories, the weighted mean tangent of their `count` neighbours."""
        directions, count = (
            functional.normalize(self._source.fold_in(in_source)),
            min(count, len(self._tangents)),
        )
        tangents = []
        for rows in torch.arange(len(directions), device=directions.device).split(
            users_per_batch(len(self._tangents))
        ):
            likeness = inner_products(directions[rows], self._directions)
            likeness[self._with_nothing_new(in_target[rows])] = _NO_LIKENESS
            likeness, neighbours = likeness.topk(count)
            weights = (likeness / temperature).softmax(1)
            tangents.append(
                functional.embedding_bag(neighbours, self._tangents, mode="sum", per_sample_weights=weights)
            )
        return torch.cat(tangents)

    def _with_nothing_new(self, in_target: SparseMatrix) -> tuple[Tensor, Tensor]:
        """The pairs in which a user has all of a shared user's target items, as they have of their own."""
        overlaps = (in_target.to_scipy().sign() @ self._by_item).tocoo()
        has_all = overlaps.data == self._lengths[overlaps.col]
        return torch.from_numpy(overlaps.row[has_all]), torch.from_numpy(overlaps.col[has_all])
