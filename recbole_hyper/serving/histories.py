"""New users' histories, read and put in the model's numbering."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from recbole_hyper.data.logs import Log, read_log
from recbole_hyper.data.order import matrix_of_times, places_in_time
from recbole_hyper.errors import some
from recbole_hyper.log import logger
from recbole_hyper.settings.domain import DomainSettings

# A file or DataFrame of users and items, each user's items by user, or the items of one user.
History: TypeAlias = str | Path | pd.DataFrame | Mapping[Any, Iterable[Any]] | Iterable[Any]

UNNAMED_USER = "new"


def read_history(history: History, settings: DomainSettings, *, with_time: bool) -> Log:
    """Rows that the run's rating filter would have dropped are dropped here too.

    `with_time` takes times if the table has any.
    """
    if not isinstance(history, str | Path | pd.DataFrame):
        by_user = history if isinstance(history, Mapping) else {UNNAMED_USER: history}
        pairs = [
            (user, item)
            for user, items in by_user.items()
            for item in ([items] if np.isscalar(items) else items)
        ]
        return read_log(pd.DataFrame(pairs, columns=["user", "item"], dtype=object), DomainSettings())
    log = read_log(history, settings, with_time=None if with_time else False, bare_passes=True)
    if log.dropped:
        logger.info("%s", log.account())
    return log if with_time else log.without_times()


def history_matrix(
    log: Log | None, users: pd.Index, number_items: Callable[[pd.Index], np.ndarray], width: int
) -> sparse.csr_matrix:
    """A row for each of `users`, of ones or of places in time. Unknown items are reported and left out."""
    if log is None:
        return sparse.csr_matrix((len(users), width), dtype=np.float32)
    rows, columns = log.lookup("user", users), number_items(log.names("item"))[log.codes("item")]
    if len(unknown := log.rows["item"][(rows >= 0) & (columns == 0)].unique()):
        logger.warning(
            "%s: items unknown to the model are left out (%d): %s.", log.origin, len(unknown), some(unknown)
        )
    kept = (rows >= 0) & (columns > 0)
    if "time" in log.rows:
        times = log.rows["time"].to_numpy()[kept]
        return places_in_time(matrix_of_times(rows[kept], columns[kept], times, (len(users), width)))
    ones = np.ones(kept.sum(), dtype=np.float32)
    return sparse.csr_matrix((ones, (rows[kept], columns[kept])), shape=(len(users), width))
