"""Top-k selection, shared by evaluation and `recommend` so that the two always agree."""

import torch
from torch import Tensor

from recbole_hyper.errors import DivergedError
from recbole_hyper.layers.sparse import SparseMatrix

# Scores held at once, whatever the number of users: 16 MB, which stays in a processor's cache.
SCORES_PER_BATCH = 2**22
# With fewer, reading the items' vectors would take longer than multiplying them.
_FEWEST_USERS = 64

_BLOCK = 32


def users_per_batch(n_items: int) -> int:
    return max(_FEWEST_USERS, SCORES_PER_BATCH // n_items)


def top_candidates(scores: Tensor, candidates: SparseMatrix, k: int) -> tuple[Tensor, Tensor]:
    """`top_k` among each row's candidates."""
    places = torch.arange(len(candidates.columns), device=scores.device) - candidates.offsets[candidates.rows]
    columns = candidates.columns.new_zeros(len(candidates), 1 + int(candidates.counts.max()))
    columns[candidates.rows, 1 + places] = candidates.columns
    best, places = top_k(scores.gather(1, columns).masked_fill_(columns == 0, -torch.inf), k)
    return best, columns.gather(1, places)


def top_unseen(scores: Tensor, seen: SparseMatrix | None, k: int) -> tuple[Tensor, Tensor]:
    """`top_k` without the padding item and each row's seen items. Overwrites `scores`."""
    scores[:, 0] = -torch.inf
    if seen is not None:
        scores[seen.rows, seen.columns] = -torch.inf
    return top_k(scores, k)


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k best scores and their columns, best first. A tie goes to the lower column.

    A score of −inf rules a column out. Where fewer than k are left, the row ends in column 0.
    """
    width = scores.shape[1]
    columns = torch.arange(width, device=scores.device).expand_as(scores)
    if width > 4 * k * _BLOCK:
        # The k best scores lie in the k blocks with the best maxima, and a maximum is far cheaper to
        # find than a top k.
        blocks = _best_positions(_block_maxima(scores), k).sort().values
        columns = (blocks[:, :, None] * _BLOCK + columns[0, :_BLOCK]).flatten(1)
        scores = scores.gather(1, columns.clamp_max(width - 1)).masked_fill_(columns >= width, -torch.inf)
    best = _best_positions(scores, min(k, width))
    scores = scores.gather(1, best)
    return scores, columns.gather(1, best).masked_fill_(scores.isneginf(), 0)


def _block_maxima(scores: Tensor) -> Tensor:
    whole = (scores.shape[1] - 1) // _BLOCK * _BLOCK
    maxima = scores[:, :whole].unflatten(1, (-1, _BLOCK)).amax(2)
    return torch.cat([maxima, scores[:, whole:].amax(1, keepdim=True)], dim=1)


def _best_positions(scores: Tensor, k: int) -> Tensor:
    """`topk` with ties settled, by sorting integers made of a score's bits and then its position."""
    if not scores.max() < torch.inf:
        raise DivergedError("some scores are not finite")
    bits = (scores.float() + 0.0).view(torch.int32)  # adding 0 turns −0 into +0
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    positions = torch.arange(scores.shape[1], device=scores.device)
    return (ordered.long() << 32).sub_(positions).topk(k).indices
