"""A softmax over a sample of the catalogue."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from recbole_hyper.layers.losses import OUT_OF_REACH
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.sparse import SparseMatrix

# From a table of inner products and its items' biases to logits.
Logits = Callable[[Tensor, Tensor], Tensor]

_LOGITS_AT_ONCE = 2**24


class SampledSoftmax:
    """Each of a user's items competes with `count` sampled items that are not theirs.

    Items are drawn without repeats, in proportion to `weights`, and a logit is corrected for its item's
    chance of being drawn. A catalogue of `count` items or fewer is taken whole. Item 0 is the padding.
    """

    def __init__(self, weights: Tensor, count: int) -> None:
        self.count = min(count, len(weights) - 1)
        self.chances = functional.pad(_capped_at_one(weights[1:].double(), self.count), (1, 0))
        self._ends = self.chances.cumsum(0)

    def draw(self) -> Tensor:
        """Evenly spaced points on the items laid end to end, each as long as its chance."""
        start = torch.rand((), dtype=torch.float64, device=self._ends.device)
        points = start + torch.arange(self.count, dtype=torch.float64, device=start.device)
        return torch.searchsorted(self._ends, points, right=True).clamp_max_(len(self._ends) - 1)

    def loss(
        self, queries: Tensor, keys: Tensor, biases: Tensor, targets: SparseMatrix, logits: Logits
    ) -> Tensor:
        """The mean cross-entropy of the entries of `targets`, weighted by their values."""
        # The padding leads, to take the mask of each target that was not drawn.
        rivals = functional.pad(self.draw(), (1, 0))
        rival_keys = keys.index_select(0, rivals)
        rival_biases = (biases[rivals] - self.chances[rivals].log().to(biases)).nan_to_num(
            posinf=-OUT_OF_REACH
        )
        places = targets.places_among(rivals).index_select(0, targets.columns)

        def rival_mass(part: Tensor, first_row: int) -> Tensor:
            table = logits(inner_products(part, rival_keys), rival_biases)
            rows = targets.rows - first_row
            is_here = (rows >= 0) & (rows < len(part))
            # A masked logit gets no gradient, so autograd need not know.
            table.detach().view(-1).index_fill_(0, (rows * len(rivals) + places) * is_here, -OUT_OF_REACH)
            return table.logsumexp(1)

        size = max(1, _LOGITS_AT_ONCE // len(rivals))
        if len(queries) <= size:
            mass = rival_mass(queries, 0)
        else:  # computed again in the backward pass, so that memory does not grow with the batch
            parts = enumerate(queries.split(size))
            mass = torch.cat(
                [checkpoint(rival_mass, part, n * size, use_reentrant=False) for n, part in parts]
            )
        own = logits(targets.products_at_entries(queries, keys), biases.index_select(0, targets.columns))
        errors = functional.softplus(mass.index_select(0, targets.rows) - own)
        return targets.values @ errors / targets.values.sum().clamp_min(1e-6)


def _capped_at_one(weights: Tensor, total: int) -> Tensor:
    """min(1, scale × weights), for the scale at which these add up to `total`."""
    largest = weights.sort(descending=True).values
    rest = largest.flip(0).cumsum(0).flip(0)[:total]
    # The scale that follows if the k largest are capped is never too large, and is right for one k.
    return (weights * ((total - torch.arange(total).to(rest)) / rest).max()).clamp_max(1)
