"""Find products that both domains list, under different ids.

A held-out target row for such a product is also a training row of the source, which leaks the answer.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from recbole_hyper.data.logs import Log, union

# (users in common, Jaccard index) over the shared users. The loose rule also fires by chance, so it
# is used only once enough pairs pass the strict one.
STRICT = (4, 0.9)
LOOSE = (2, 0.5)
STRICT_PAIRS_AS_PROOF = 3

_PAIRS_PER_BLOCK = 2**24


def find_twins(source: Log, targets: list[Log], known_pairs: pd.Series) -> pd.Index:
    """The source items that seem to be target items. `known_pairs` are linked items, which are exempt."""
    shared = source.present("user").intersection(union([log.present("user") for log in targets]))
    source_items = source.present("item").difference(known_pairs.index)
    target_items = union([log.present("item") for log in targets]).difference(known_pairs.to_numpy())
    by_source_item = _matrix([source], shared, source_items).T.tocsr()
    pairs = _similar_pairs(by_source_item, _matrix(targets, shared, target_items))
    strict = pairs[(pairs.common >= STRICT[0]) & (pairs.jaccard >= STRICT[1])]
    # A product has one twin. Many equally good matches are a tight group of fans, not a listing error.
    strict = strict[~strict.source.duplicated(keep=False) & ~strict.target.duplicated(keep=False)]
    return source_items[(pairs if len(strict) >= STRICT_PAIRS_AS_PROOF else strict).source.unique()]


def _matrix(logs: list[Log], users: pd.Index, items: pd.Index) -> sparse.csr_matrix:
    rows = np.concatenate([log.lookup("user", users) for log in logs])
    columns = np.concatenate([log.lookup("item", items) for log in logs])
    known = (rows >= 0) & (columns >= 0)
    ones = np.ones(known.sum(), dtype=np.int32)
    return sparse.csr_matrix((ones, (rows[known], columns[known])), shape=(len(users), len(items)))


def _similar_pairs(by_source_item: sparse.csr_matrix, target: sparse.csr_matrix) -> pd.DataFrame:
    """All pairs that pass the loose rule, found in blocks of bounded size."""
    source_counts, target_counts = by_source_item.getnnz(axis=1), target.getnnz(axis=0)
    eligible = np.flatnonzero(source_counts >= LOOSE[0])
    work = np.minimum(by_source_item[eligible] @ target.getnnz(axis=1).astype(np.int64), target.shape[1])
    found = []
    for block in np.split(eligible, np.flatnonzero(np.diff(work.cumsum() // _PAIRS_PER_BLOCK)) + 1):
        common = (by_source_item[block] @ target).tocoo()
        often = common.data >= LOOSE[0]
        rows, columns, counts = block[common.row[often]], common.col[often], common.data[often]
        jaccard = counts / (source_counts[rows] + target_counts[columns] - counts)
        pairs = pd.DataFrame({"source": rows, "target": columns, "common": counts, "jaccard": jaccard})
        found.append(pairs[jaccard >= LOOSE[1]])
    return pd.concat(found)
