"""Find products that both domains list, under different ids.

A held-out target row for such a product is also a training row of the source, which leaks the answer.
"""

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
    is_shared = rows.has_user() & target.has_user()
    is_linked = np.isin(np.arange(len(target.items)), source.as_target[rows.has_item()])
    pairs = _similar_pairs(
        rows[is_shared[rows.user] & (source.as_target[rows.item] == 0)].matrix().T.tocsr(),
        target[is_shared[target.user] & ~is_linked[target.item]].matrix(),
    )
    strict = pairs[(pairs.common >= STRICT[0]) & (pairs.jaccard >= STRICT[1])]
    # A product has one twin. Many equally good matches are a tight group of fans, not a listing error.
    strict = strict[~strict.source.duplicated(keep=False) & ~strict.target.duplicated(keep=False)]
    return pairs if len(strict) >= STRICT_PAIRS_AS_PROOF else strict


def _similar_pairs(by_source_item: sparse.csr_matrix, target: sparse.csr_matrix) -> pd.DataFrame:
    """All pairs that pass the loose rule, found in blocks of bounded size."""
    source_counts, target_counts = by_source_item.getnnz(axis=1), target.getnnz(axis=0)
    eligible = np.flatnonzero(source_counts >= LOOSE[0])
    work = np.minimum(by_source_item[eligible] @ target.getnnz(axis=1).astype(np.int64), target.shape[1])
    found = []
    for block in np.split(eligible, np.flatnonzero(np.diff(work.cumsum() // _PAIRS_PER_BLOCK)) + 1):
        common = by_source_item[block] @ target
        often = np.flatnonzero(common.data >= LOOSE[0])
        rows = block[common.indptr.searchsorted(often, side="right") - 1]
        columns, counts = common.indices[often], common.data[often].astype(np.int64)
        jaccard = counts / (source_counts[rows] + target_counts[columns] - counts)
        pairs = pd.DataFrame({"source": rows, "target": columns, "common": counts, "jaccard": jaccard})
        found.append(pairs[jaccard >= LOOSE[1]])
    return pd.concat(found)
