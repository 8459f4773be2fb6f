"""All that a run was given, before it is split."""

from dataclasses import dataclass

import numpy as np

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data
from recbole_hyper.settings.domain import DomainSettings


@dataclass(frozen=True, eq=False)
class Corpus:
    """The target of `data` holds the rows of the main log, and then those of a split made elsewhere."""

    data: Data
    # How each log was read, with what was left open now settled. Histories are later read in the same way.
    readings: list[DomainSettings]
    # Whether the split follows time, and so whether a model may read the order of a user's rows.
    follows_time: bool
    # For each target row: whether it is of the main log, and the part that it was given in, or TRAIN.
    is_main: np.ndarray
    given_parts: np.ndarray
    # The parts that were made elsewhere, and so are not drawn from the main log.
    given: frozenset[int]
    # The fixed items that each user's test rows are ranked against.
    negatives: Interactions | None = None
    cutoff: int | None = None
    # For each target row, whether the model that training starts from has learned it.
    is_learned: np.ndarray | None = None
