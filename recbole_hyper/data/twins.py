"""Find products that both domains list, under different ids.

A held-out target row for such a product is also a training row of the source, which leaks the answer.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Source

# (users in common, Jaccard index) over the shared users. The loose rule also fires by chance, so it
# is used only once enough pairs pass the strict one.
STRICT = (4, 0.9)
LOOSE = (2, 0.5)
STRICT_PAIRS_AS_PROOF = 3

_PAIRS_PER_BLOCK = 2**24


def find_twins(source: Source, target: Interactions) -> pd.DataFrame:
    """The `source` and `target` numbers of items that seem to be one. Items known to be one are exempt."""
    rows, target = source.rows.positives, target.positives
    is_shared = rows.has_user & target.has_user
    is_linked = np.isin(np.arange(len(target.items)), source.as_target[rows.has_item])
    by_user = target[is_shared[target.user] & ~is_linked[target.item]].matrix()
    # With the lightest users first, an item's first few users are also the cheapest to look through.
    users = np.flatnonzero(is_shared)
    users = users[by_user.getnnz(axis=1)[users].argsort()]
    in_source = rows[is_shared[rows.user] & (source.as_target == 0)[rows.item]].matrix()
    by_source_item, by_user = in_source[users].T.tocsr(), by_user[users]
    source_items, target_items = _possible_strict_twins(by_source_item, by_user)
    pairs = _similar_pairs(by_source_item, by_user[:, target_items], source_items)
    pairs["target"] = target_items[pairs["target"]]
    strict = pairs[(pairs.common >= STRICT[0]) & (pairs.jaccard >= STRICT[1])]
    # A product has one twin. Many equally good matches are a tight group of fans, not a listing error.
    strict = strict[~strict.source.duplicated(keep=False) & ~strict.target.duplicated(keep=False)]
    if len(strict) < STRICT_PAIRS_AS_PROOF:
        return strict
    return _similar_pairs(by_source_item, by_user, np.flatnonzero(by_source_item.getnnz(axis=1) >= LOOSE[0]))


def _possible_strict_twins(by_source_item: sparse.csr_matrix, target: sparse.csr_matrix) -> list[np.ndarray]:
    """A strict twin lacks at most a tenth of an item's users, so a few more show whether it may be one."""
    counts, target_counts = by_source_item.getnnz(axis=1), target.getnnz(axis=0)
    lacking = (counts * (1 - STRICT[1]) + 1e-6).astype(np.int64)
    kept = np.where(counts >= STRICT[0], 2 * lacking + 2, 0)
    offsets = np.r_[0, kept.cumsum()]
    users = by_source_item.indices[
        np.repeat(by_source_item.indptr[:-1] - offsets[:-1], kept) + np.arange(offsets[-1])
    ]
    some_users = sparse.csr_matrix((np.ones(len(users), np.float32), users, offsets), by_source_item.shape)
    found = []
    for rows, columns, common in _often_together(some_users, target, np.flatnonzero(kept)):
        ratio = counts[rows] / target_counts[columns]
        may_be = (common >= (kept - lacking)[rows]) & (np.minimum(ratio, 1 / ratio) >= STRICT[1] - 1e-6)
        found.append((rows[may_be], columns[may_be]))
    return [np.unique(np.concatenate(side)) for side in zip(*found, strict=True)]


def _similar_pairs(
    by_source_item: sparse.csr_matrix, target: sparse.csr_matrix, eligible: np.ndarray
) -> pd.DataFrame:
    """The pairs of these source items that pass the loose rule."""
    source_counts, target_counts, found = by_source_item.getnnz(axis=1), target.getnnz(axis=0), []
    for rows, columns, counts in _often_together(by_source_item, target, eligible):
        jaccard = counts / (source_counts[rows] + target_counts[columns] - counts)
        pairs = pd.DataFrame({"source": rows, "target": columns, "common": counts, "jaccard": jaccard})
        found.append(pairs[jaccard >= LOOSE[1]])
    return pd.concat(found)


def _often_together(
    by_source_item: sparse.csr_matrix, target: sparse.csr_matrix, eligible: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Source items, target items and their two or more users in common, in blocks of bounded size."""
    work = np.minimum(by_source_item[eligible] @ target.getnnz(axis=1).astype(np.int64), target.shape[1])
    for block in np.split(eligible, np.flatnonzero(np.diff(work.cumsum() // _PAIRS_PER_BLOCK)) + 1):
        common = by_source_item[block] @ target
        often = np.flatnonzero(common.data >= LOOSE[0])
        rows = block[common.indptr.searchsorted(often, side="right") - 1]
        yield rows, common.indices[often], common.data[often].astype(np.int64)
