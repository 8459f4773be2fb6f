"""What a training step asks of a batch of histories. No tensor's shape depends on a value."""

from dataclasses import dataclass

import torch
from torch import Tensor

from recbole_hyper.layers.sampled_softmax import NoRivals
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.polar.settings import PolarAESettings

WINDOW, LATE_WINDOW = 30, 6

_VISIBLE_WEIGHT = 0.5
# A step predicts this many rows, or this share of its batch's if that is more.
_ROWS_PER_STEP, _SHARE_PER_STEP = 8192, 8
_NEVER = torch.iinfo(torch.int16).max


@dataclass(frozen=True)
class Task:
    """A row for each question: the weighted items that it shows, and the weighted items to find."""

    inputs: SparseMatrix
    late_inputs: SparseMatrix | None
    targets: SparseMatrix
    no_rivals: NoRivals


def hidden_items(histories: SparseMatrix, n_items: int, settings: PolarAESettings) -> Task:
    """Find all of a user's target items from a random part of their history."""
    is_hidden = torch.rand_like(histories.values) < settings.hidden_share
    visible, is_target = histories.where(~is_hidden), histories.columns < n_items
    user_weights = (visible.row_norms() > 0) * histories.counts.clamp_min(1) ** -settings.user_balance
    weights = user_weights[histories.rows] * is_target * torch.where(is_hidden, 1, _VISIBLE_WEIGHT)
    targets = SparseMatrix(
        histories.offsets, histories.columns * is_target, weights * histories.values, n_items
    )

    def own_items(rivals: Tensor, start: int, stop: int) -> Tensor:
        rows, places = targets.rows - start, targets.places_among(rivals).index_select(0, targets.columns)
        entries = (rows * len(rivals) + places) * ((rows >= 0) & (rows < stop - start))
        mask = is_hidden.new_zeros((stop - start) * len(rivals))
        return mask.index_fill_(0, entries, True).view(-1, len(rivals))

    return Task(visible, None, targets, own_items)


def next_items(histories: SparseMatrix, n_items: int, settings: PolarAESettings) -> Task:
    """Find some target items, each from the entries before it. The histories run from early to late."""
    device, n_entries = histories.columns.device, len(histories.columns)
    n_earlier = torch.arange(n_entries, device=device) - histories.offsets[histories.rows]
    is_target = histories.columns < n_items
    weights = histories.values * (is_target & (n_earlier > 0))
    weights = weights * histories.counts[histories.rows] ** -settings.user_balance
    asked = _evenly_drawn(weights, max(min(n_entries, _ROWS_PER_STEP), n_entries // _SHARE_PER_STEP))
    questions = torch.arange(len(asked) + 1, device=device)

    def window(length: int, recency: float) -> SparseMatrix:
        places = torch.arange(1, length + 1, device=device)
        entries = (asked[:, None] - places).clamp_min_(0)
        shown = histories.values[entries] * (places <= n_earlier[asked, None]) * places**-recency
        return SparseMatrix(
            questions * length, histories.columns[entries].flatten(), shown.flatten(), histories.width
        )

    def items_so_far(rivals: Tensor, start: int, stop: int) -> Tensor:
        """Later items stay rivals, or nothing would teach which of two comes first."""
        positions = n_earlier.clamp_max(_NEVER - 1).short()
        table = positions.new_full((len(histories), len(rivals)), _NEVER)
        table[histories.rows, histories.places_among(rivals)[histories.columns]] = positions
        own = asked[start:stop]
        return table.index_select(0, histories.rows[own]) <= positions[own, None]

    answers = (histories.columns * is_target)[asked]
    targets = SparseMatrix(questions, answers, weights[asked].sign(), n_items)
    return Task(window(WINDOW, 1.0), window(LATE_WINDOW, 2.0), targets, items_so_far)


def _evenly_drawn(weights: Tensor, count: int) -> Tensor:
    """Positions, each drawn in proportion to its weight, with as few repeats as that allows."""
    ends = weights.double().cumsum(0)
    points = torch.arange(count, device=ends.device) + torch.rand((), dtype=ends.dtype, device=ends.device)
    return torch.searchsorted(ends, points * (ends[-1] / count), right=True).clamp_max_(len(ends) - 1)
