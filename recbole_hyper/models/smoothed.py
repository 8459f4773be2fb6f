"""Item embeddings that are smoothed over the graph, which is what lets a model learn from few rows."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers.smoothing import ItemSmoothing
from recbole_hyper.models.base import Auto
from recbole_hyper.settings.base import Strict

HOPS = (1, 3)


class SmoothingSettings(Strict):
    smoothing_hops: Annotated[int, Field(ge=1, le=8)] | Auto = "auto"
    smoothing: NonNegativeFloat = 3.0
    key_smoothing: NonNegativeFloat = 8.0
    hop_growth: PositiveFloat = 3.0
    smoothing_user_exponent: NonNegativeFloat = 0.38
    user_dropout: float = Field(default=0.5, ge=0, lt=1)


def smoothing_of(rows: sparse.csr_matrix, settings: Any, device: torch.device) -> ItemSmoothing:
    return ItemSmoothing(
        rows.astype(np.float64), settings.hop_growth, settings.smoothing_user_exponent, device
    )


def inputs_and_keys(
    smooth: ItemSmoothing, embeddings: Tensor, settings: Any, *, training: bool, n_keys: int | None = None
) -> tuple[Tensor, Tensor]:
    """What each item adds to the sum of a history, and the vector by which it is found."""
    smoothed = smooth(embeddings, settings.smoothing_hops, settings.user_dropout * training)
    inputs = embeddings.add(smoothed, alpha=settings.smoothing)
    return inputs, embeddings[:n_keys].add(
        smoothed[:n_keys], alpha=settings.key_smoothing * settings.smoothing
    )
