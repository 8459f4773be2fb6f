"""All that recommending needs, in memory."""

from dataclasses import dataclass

import numpy as np

from recbole_hyper.data.logs import Data
from recbole_hyper.integration.metrics import Ranking
from recbole_hyper.models.trained import Trained
from recbole_hyper.settings.domain import DomainSettings


@dataclass(frozen=True, eq=False)
class TestedLists:
    """The lists that the test metric scored. A short one ends in item 0."""

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, ranking: Ranking, tested: Data, served: Data) -> "TestedLists":
        """From the numbering of `tested` to that of `served`."""
        items = served.items.numbers(tested.items.names)[ranking.items]
        return cls(
            served.users.numbers(tested.users.names[ranking.users]), items.astype(np.int32), ranking.scores
        )


@dataclass(frozen=True, eq=False)
class SavedModel:
    trained: Trained
    # Every row that is known, learned from or not. Its vocabularies have grown from the model's.
    served: Data
    # How each log was read.
    readings: list[DomainSettings]
    estimate: dict[str, float]
    tested: TestedLists | None
