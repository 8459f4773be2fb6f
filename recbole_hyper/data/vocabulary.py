"""Numbers for users' own ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

# Up to this many names are found sooner one by one.
_FEW = 32


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`names[n]` is the id with number n. Number 0 stands for no id: padding, or an unknown one.

    It grows only at its end, so a number never changes its meaning.
    """

    names: np.ndarray
    # The vocabulary that it was picked from, and the number here of each id there. It spares a search by
    # name.
    picked_from: "tuple[Vocabulary, np.ndarray] | None" = None

    @classmethod
    def of(cls, names: Sequence[str] | np.ndarray = ()) -> "Vocabulary":
        """From distinct names, none of them empty."""
        return cls(np.concatenate([[""], np.asarray(names, dtype=object)], dtype=object))

    def __len__(self) -> int:
        return len(self.names)

    def numbers(self, names: Sequence[str] | np.ndarray) -> np.ndarray:
        if len(names) <= _FEW:
            return np.array([self._number(name) for name in names], np.int32)
        return self._index.get_indexer(pd.Index(names, dtype=object)).clip(min=0).astype(np.int32)

    def extended(
        self, other: "Vocabulary", used: np.ndarray | None = None
    ) -> tuple["Vocabulary", np.ndarray]:
        """With the names of `other` that it lacks, or only the `used` ones, and each one's number in it."""
        if self.picked_from and self.picked_from[0] is other:
            numbers = self.picked_from[1].copy()
        else:  # one pass over both is faster than an index that would be used once
            numbers = pd.factorize(np.concatenate([self.names, other.names]))[0][len(self) :].astype(np.int32)
            numbers[numbers >= len(self)] = 0
        is_new = (numbers == 0) if used is None else (numbers == 0) & used
        is_new[0] = False
        if not is_new.any():
            return self, numbers
        numbers[is_new] = np.arange(is_new.sum()) + len(self)
        return Vocabulary(np.concatenate([self.names, other.names[is_new]])), numbers

    def picked(self, order: np.ndarray) -> tuple["Vocabulary", np.ndarray]:
        """The ids with these numbers, of which the first is 0, and each id's number among them."""
        numbers = np.zeros(len(self), np.int32)
        numbers[order] = np.arange(len(order))
        return Vocabulary(self.names[order], (self, numbers)), numbers

    def in_tie_order(self, numbers: np.ndarray) -> np.ndarray:
        """These numbers in an order that depends on their names alone, which is how ties are broken.

        The order of a file would favour popular items, and let the place of held-out rows affect training.
        """
        return numbers[pd.util.hash_array(self.names[numbers], categorize=False).argsort()]

    def _number(self, name: str) -> int:
        try:
            return cast(int, self._index.get_loc(name))
        except KeyError:
            return 0

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.names, dtype=object)
        index.get_loc("")  # builds its table now, which two threads must not do at once
        return index
