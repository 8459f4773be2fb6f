"""The numbering of users and items that models see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Ids:
    """As in RecBole-CDR, numbers run: padding, shared, target only, source only.

    `names[n]` is the id that the user knows. The padding's name is empty, which no real id can be.
    `shared_source_names` holds what the source calls numbers 1 to `n_shared - 1`.
    """

    names: np.ndarray
    shared_source_names: np.ndarray
    n_target: int

    @classmethod
    def number(cls, target: pd.Index, source: pd.Index, links: pd.Series) -> "Ids":
        """Number the ids of both domains. `links` maps the source ids that are target ids too."""
        links = links[links.index.isin(source) & links.isin(target)]
        links = links.iloc[_scrambled_order(links.to_numpy())]
        own = [
            target[~target.isin(links)].to_numpy(object),
            source[~source.isin(links.index)].to_numpy(object),
        ]
        names = [[""], links.to_numpy(object), *(each[_scrambled_order(each)] for each in own)]
        return cls(np.concatenate(names, dtype=object), links.index.to_numpy(object), 1 + len(target))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def n_shared(self) -> int:
        """Counts the padding, as `n_target` does."""
        return 1 + len(self.shared_source_names)

    @property
    def n_source(self) -> int:
        return self.n_shared + len(self) - self.n_target

    @property
    def target_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """The target's numbers, from the padding on, and their names."""
        return np.arange(self.n_target), self.names[: self.n_target]

    @cached_property
    def source_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """The source's numbers, from the padding on, and what it calls them."""
        names = np.concatenate([self.names[:1], self.shared_source_names, self.names[self.n_target :]])
        return np.r_[: self.n_shared, self.n_target : len(self)], names

    @cached_property
    def _target_index(self) -> pd.Index:
        return pd.Index(self.names[: self.n_target], dtype=object)

    def in_target(self, names: pd.Index) -> np.ndarray:
        """The number of each of the target's ids, or 0 if it is unknown."""
        return self._target_index.get_indexer(names).clip(min=0)

    def in_source(self, names: pd.Index) -> np.ndarray:
        """The number of each of the source's ids, or 0 if it is unknown."""
        return self.source_ids[0][self._source_index.get_indexer(names).clip(min=0)]

    @cached_property
    def _source_index(self) -> pd.Index:
        return pd.Index(self.source_ids[1], dtype=object)


def _scrambled_order(names: np.ndarray) -> np.ndarray:
    """An order that depends on nothing but the names.

    Tied scores go to the lower number. In the order of the file that would favour popular items, and
    would let the position of held-out rows affect training.
    """
    return pd.util.hash_array(names.astype(object), categorize=False).argsort(kind="stable")
