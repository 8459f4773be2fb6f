"""The order in time of each user's rows."""

import numpy as np
import pandas as pd
from scipy import sparse


def matrix_of_times(
    users: np.ndarray, items: np.ndarray, times: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_matrix:
    """Times count from 1 here, since a sparse matrix would lose a 0."""
    return sparse.csr_matrix((times - times.min(initial=0) + 1.0, (users, items)), shape=shape)


def places_in_time(times: sparse.csr_matrix) -> sparse.csr_matrix:
    """Each row's place among its user's, from 1 for the earliest. Ties share their mean place."""
    places = pd.Series(times.data).groupby(times.tocoo().row).rank().to_numpy(np.float32)
    return sparse.csr_matrix((places, times.indices, times.indptr), shape=times.shape)
