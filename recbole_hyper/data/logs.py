"""An interaction log: read from a table, filtered as asked, with an account of every row dropped."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from recbole_hyper.data import cells
from recbole_hyper.data.columns import candidates, find_column, plain
from recbole_hyper.data.tables import Table, TableSource, open_table
from recbole_hyper.errors import UserError
from recbole_hyper.settings.domain import DomainSettings, within


@dataclass(frozen=True)
class Log:
    """`rows` has the categorical columns `user` and `item`, `number` (the row's place in its table),
    and `time` if that was asked for."""

    origin: str
    unit: str
    rows: pd.DataFrame
    dropped: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def codes(self, column: str) -> np.ndarray:
        return self.rows[column].cat.codes.to_numpy().astype(np.int64)

    def names(self, column: str) -> pd.Index:
        """What the codes stand for. Some of these may have no rows left."""
        return self.rows[column].cat.categories

    def present(self, column: str) -> pd.Index:
        """The users or items that have rows."""
        names = self.names(column)
        return names[np.bincount(self.codes(column), minlength=len(names)) > 0]

    def lookup(self, column: str, index: pd.Index) -> np.ndarray:
        """Each row's position in `index`, or −1."""
        return index.get_indexer(self.names(column))[self.codes(column)]

    def pair_keys(self, users: pd.Series, items: pd.Series) -> np.ndarray:
        """A number for each of these categorical pairs, or −1 where this log has no such user or item."""
        user, item = (
            np.append(self.names(column).get_indexer(values.cat.categories), -1)[values.cat.codes]
            for column, values in (("user", users), ("item", items))
        )
        return np.where((user >= 0) & (item >= 0), user * len(self.names("item")) + item, -1)

    @property
    def keys(self) -> np.ndarray:
        """The `pair_keys` of its own rows."""
        return self.codes("user") * len(self.names("item")) + self.codes("item")

    def contains(self, users: pd.Series, items: pd.Series) -> np.ndarray:
        """Which of these categorical pairs are rows of this log."""
        return pd.Index(self.pair_keys(users, items)).isin(self.keys)

    def subset(self, mask: np.ndarray) -> "Log":
        return replace(self, rows=self.rows[mask])

    def without_times(self) -> "Log":
        return replace(self, rows=self.rows.drop(columns="time", errors="ignore"))

    def keep(self, mask: np.ndarray, reason: str) -> "Log":
        """Drop the rows that are not in `mask`, and note why."""
        count = len(mask) - int(mask.sum())
        if not count:
            return self
        if count == len(mask):
            raise UserError(f"No rows of {self.origin} are left: the last {count:,} were {reason}.")
        dropped = {**self.dropped, reason: self.dropped.get(reason, 0) + count}
        return replace(self, rows=self.rows[mask], dropped=dropped)

    def without_repeats(self, keep: str = "first") -> "Log":
        """Count each user-item pair once: its first or last row, by time if there is any."""
        pairs = self.keys
        if (np.diff(np.sort(pairs)) > 0).all():
            return self
        order = (
            np.argsort(self.rows["time"].to_numpy(), kind="stable") if "time" in self.rows else slice(None)
        )
        repeated = np.empty(len(pairs), dtype=bool)
        repeated[order] = pd.Series(pairs[order]).duplicated(keep=keep).to_numpy()
        return self.keep(~repeated, "repeats of a user-item pair")

    def within_counts(self, settings: DomainSettings) -> "Log":
        """Drop users and items with too few or too many rows, until none is left to drop."""
        limits = {"user": settings.user_inter_num_interval, "item": settings.item_inter_num_interval}
        limits = {column: interval for column, interval in limits.items() if interval}
        reason = "outside " + " or ".join(
            f"{column}_inter_num_interval {each}" for column, each in limits.items()
        )
        log = self
        while limits:
            codes = {column: log.codes(column) for column in limits}
            allowed = [within(np.bincount(each), str(limits[column]))[each] for column, each in codes.items()]
            if (mask := np.logical_and.reduce(allowed)).all():
                break
            log = log.keep(mask, reason)
        return log

    def account(self) -> str:
        reasons = "".join(f"; {count:,} dropped as {reason}" for reason, count in self.dropped.items())
        return f"{self.origin}: {len(self) + sum(self.dropped.values()):,} rows read{reasons}"


def read_log(
    source: TableSource,
    settings: DomainSettings,
    *,
    with_time: bool | None = False,
    bare_passes: bool = False,
) -> Log:
    """Read a log, apply the filters on values, and drop repeats.

    `with_time=None` takes times if there are any. With `bare_passes`, a table that has no rating
    column is not filtered.
    """
    named = {
        "user": (settings.user_col, settings.USER_ID_FIELD),
        "item": (settings.item_col, settings.ITEM_ID_FIELD),
    }
    positions = [int(name) for name, _ in named.values() if name and name.isdecimal()]
    table = open_table(
        source,
        lambda names: (
            all(candidates(names, role, *choice) for role, choice in named.items()) and not positions
        ),
        headerless_width=max(positions, default=None),
        separator=settings.field_separator,
        encoding=settings.encoding,
    )
    columns = {role: find_column(table, role, *choice) for role, choice in named.items()}
    if columns["user"] == columns["item"]:
        raise UserError(f"user_col and item_col are the same column of {table.origin}.")
    rows = id_rows(table, columns)
    is_data = np.zeros(len(table.cells), dtype=bool)
    is_data[rows.index] = True
    table = _blank_out(table, is_data)

    time_choice = (settings.time_col, settings.TIME_FIELD)
    wanted = with_time is None or settings.rm_dup_inter is not None
    if with_time or settings.time_col or (wanted and candidates(table.names, "time", *time_choice)):
        column = find_column(table, "time", *time_choice)
        rows["time"] = cells.times(table, column, required=is_data, day_first=settings.day_first)[is_data]

    log = Log(table.origin, table.unit, rows)
    if settings.rm_dup_inter:  # asked for by name, it comes before the filters, as in RecBole
        log = log.without_repeats(settings.rm_dup_inter)
    for mask, reason in _value_filters(table, settings, is_data, bare_passes):
        log = log.keep(mask[log.rows.index], reason)
    return log.without_repeats()


def union(indexes: list[pd.Index]) -> pd.Index:
    return pd.Index(pd.unique(np.concatenate(indexes)), dtype=object)


def read_ids(source: TableSource, role: str) -> list[str]:
    """The ids in a table's user or item column, or in a file with one id on each line."""
    table = open_table(source, lambda names: bool(candidates(names, role)), headerless_width=1)
    column = 0 if len(table.names) == 1 else find_column(table, role)
    return list(id_rows(table, {role: column})[role].unique())


def id_rows(table: Table, columns: dict[str, int]) -> pd.DataFrame:
    """These columns as ids, without blank rows and repeats of the header. Any other gap is an error."""
    rows = pd.DataFrame({role: cells.ids(table, column) for role, column in columns.items()})
    gaps = table.cells[rows.isna().any(axis=1)]
    has_content = (gaps.notna() & (gaps.astype(str).map(lambda cell: str(cell).strip()) != "")).any(axis=1)
    if has_content.any():
        row = int(has_content.idxmax())
        role = next(role for role in columns if pd.isna(rows[role][row]))
        raise table.error(row, f"the {role} id is empty. Fill it in, or remove the row.")
    is_data = rows.notna().all(axis=1)
    if table.unit == "line" and not table.names[0].isdecimal():  # files joined with `cat` repeat their header
        is_data &= np.logical_or.reduce(
            [rows[role] != table.names[column] for role, column in columns.items()]
        )
    if not is_data.any():
        raise UserError(f"{table.origin} has no rows.")
    return rows.assign(number=table.numbers)[is_data].copy()


def _blank_out(table: Table, is_data: np.ndarray) -> Table:
    return table if is_data.all() else replace(table, cells=table.cells.where(pd.Series(is_data), axis=0))


def _value_filters(
    table: Table, settings: DomainSettings, is_data: np.ndarray, bare_passes: bool
) -> list[tuple[np.ndarray, str]]:
    filters = []
    rating_choice = (settings.rating_col or None, settings.RATING_FIELD)
    ratings = [] if settings.rating_col is False else candidates(table.names, "rating", *rating_choice)
    if bare_passes and not ratings:
        return []
    if settings.min_rating is not None:
        values = cells.numbers(table, find_column(table, "rating", *rating_choice), required=is_data)
        filters.append((values >= settings.min_rating, f"below min_rating {settings.min_rating:g}"))
    elif len(ratings) == 1 or settings.rating_col:
        # No rating is used, but text among them often means that a row's cells have shifted.
        advice = " To ignore the ratings, set --rating_col=false."
        cells.numbers(table, find_column(table, "rating", *rating_choice), required=None, advice=advice)
    for name, allowed in (settings.val_interval or {}).items():
        column = (
            ratings[0]
            if plain(name) == "rating" and len(ratings) == 1
            else find_column(table, "val_interval", name)
        )
        is_numeric = column in ratings or table.names[column].endswith(":float")
        if isinstance(allowed, list) and is_numeric and len(allowed) == 2:  # YAML's reading of [3, 5]
            allowed = f"[{allowed[0]},{allowed[1]}]"
        if isinstance(allowed, list):
            mask = cells.ids(table, column).isin(allowed)
        else:
            mask = within(cells.numbers(table, column, required=is_data), allowed)
        filters.append((mask, f"outside val_interval {name}: {allowed}"))
    return filters
