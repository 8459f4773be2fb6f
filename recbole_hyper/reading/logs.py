"""Read a log, with an account of every row that is dropped, or is only seen."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading import cells, values
from recbole_hyper.reading.column import Column, Place
from recbole_hyper.reading.header import Header, Wanted
from recbole_hyper.reading.id_rows import id_rows
from recbole_hyper.reading.lists import read_lists
from recbole_hyper.reading.roles import candidates, find_column, is_known_name, plain
from recbole_hyper.reading.tables import TableSource, origin_of, read_columns
from recbole_hyper.reading.times import clock_times, times
from recbole_hyper.settings.domain import DomainSettings, within

# A log must have times; or any that it has must be readable; or those that are not are done without.
TimeNeed = Literal["required", "if_any", "optional"]
# For a table that is read as another was, and may lack any of that one's other columns.
ALL_BUT_IDS = ("rating", "time", "weight", "event", "val_interval")


@dataclass(frozen=True)
class Log:
    origin: str
    rows: Interactions
    place: Place
    # The settings that it was read with, with `min_rating: auto` settled if it has ratings.
    reading: DomainSettings
    has_weights: bool
    n_read: int
    notes: tuple[str, ...] = ()
    # Why its times are left out, if they could not be read.
    time_error: UserError | None = None

    def only(self, mask: np.ndarray, reason: str) -> "Log":
        """The rows outside `mask` become only seen."""
        if not (count := int((self.rows.is_positive & ~mask).sum())):
            return self
        rows = replace(self.rows, is_positive=self.rows.is_positive & mask)
        return replace(self, rows=rows, notes=(*self.notes, f"{count:,} only seen, as {reason}"))

    def require_positives(self) -> "Log":
        if not self.rows.is_positive.any():
            raise UserError(f"No rows of {self.origin} are left to learn from: {'; '.join(self.notes)}.")
        return self

    def account_for_times(self, *, are_needed: bool) -> None:
        if self.time_error and are_needed:
            raise self.time_error
        if self.time_error:
            logger.warning("The times are not needed here, and are left out. %s", self.time_error)

    def within_counts(self) -> "Log":
        """Without the users and items that have too few or too many rows, until none is left."""
        limits = {role: getattr(self.reading, f"{role}_inter_num_interval") for role in ("user", "item")}
        if not (limits := {role: interval for role, interval in limits.items() if interval}):
            return self
        pairs = self.rows.pairs
        while len(pairs):
            numbers = {role: getattr(pairs, role) for role in limits}
            mask = np.logical_and.reduce(
                [within(np.bincount(each), limits[role])[each] for role, each in numbers.items()]
            )
            if mask.all():
                break
            pairs = pairs[mask]
        reason = "outside " + " or ".join(
            f"{role}_inter_num_interval {each}" for role, each in limits.items()
        )
        return self.only(pairs.has_user[self.rows.user] & pairs.has_item[self.rows.item], reason)

    def account(self) -> str:
        positives = self.rows.positives
        repeats = len(positives) - 1 - positives.pair_numbers.max(initial=-1)
        notes = [*self.notes, *[f"{repeats:,} repeats of a user-item pair"] * bool(repeats)]
        return "; ".join([f"{self.origin}: {self.n_read:,} rows read", *notes])


def read_log(
    source: TableSource | sparse.spmatrix,
    settings: DomainSettings,
    time_need: TimeNeed = "optional",
    may_lack: Collection[str] = (),
) -> Log:
    """`may_lack` holds the roles whose columns need not be there, though the settings ask for them."""
    if sparse.issparse(source):
        return _from_matrix(source, settings, time_need)
    origin = origin_of(source)
    if settings.layout == "lists":
        columns = read_lists(source, settings)
    else:
        columns = read_columns(source, _wanted(settings, time_need, may_lack), settings)
    table = id_rows(origin, columns, ("user", "item"))
    (users, user), (items, item) = table.ids.values()
    rows = Interactions.of(users, items, user, item)
    notes = tuple(f"{count:,} dropped as {reason}" for reason, count in table.dropped.items())
    log = Log(origin, rows, table.columns["user"].place, settings, False, len(columns["user"].codes), notes)
    log = _filtered(
        _weighed(_timed(log, table.columns, time_need), table.columns),
        table.columns,
        "rating" not in may_lack,
    )
    return _without_repeats(log) if settings.rm_dup_inter else log


def _wanted(settings: DomainSettings, time_need: TimeNeed, may_lack: Collection[str]) -> Wanted:
    named = {role: settings.column_for(role) for role in ("user", "item")}
    positions = [int(name) for name, _ in named.values() if name and name.isdecimal()]

    def is_header(names: list[str]) -> bool:
        found = [candidates(names, role, *choice) for role, choice in named.items()]
        # A column that is given by number is there in every line.
        return all(found) and (len(positions) < 2 or any(is_known_name(names[each[0]]) for each in found))

    return Wanted(
        is_header, lambda header: _choose(header, settings, time_need, may_lack), max(positions, default=None)
    )


def _choose(
    header: Header, settings: DomainSettings, time_need: TimeNeed, may_lack: Collection[str]
) -> dict[str, int]:
    chosen = {role: find_column(header, role, *settings.column_for(role)) for role in ("user", "item")}
    if chosen["user"] == chosen["item"]:
        raise UserError(f"user_col and item_col are the same column of {header.origin}.")
    if (name := header.names[chosen["item"]]).endswith(":token_seq"):
        raise UserError(f"{header.origin}: {name} holds a list of items in each row. Set --layout=lists.")

    def add(role: str, is_needed: bool) -> None:
        choice = settings.column_for(role)
        if (is_needed and role not in may_lack) or candidates(header.names, role, *choice):
            chosen[role] = find_column(header, role, *choice)

    if settings.rating_col is not False:
        add("rating", isinstance(settings.min_rating, float) or bool(settings.rating_col))
    if settings.weight_col:
        add("weight", True)
    if settings.event_weights:
        add("event", True)
    found = {
        plain(header.names[n]): n for n in candidates(header.names, "time", *settings.column_for("time"))
    }
    if settings.time_col is not False and found.keys() == {"date", "time"}:
        chosen |= {"time": found["date"], "clock": found["time"]}
    elif settings.time_col is not False and (len(found) < 2 or time_need != "optional"):
        add("time", time_need == "required" or bool(settings.time_col or settings.time_format))
    for name in settings.val_interval or {}:
        if plain(name) == "rating" and "rating" in chosen:
            chosen[f"filter {name}"] = chosen["rating"]
        elif "val_interval" not in may_lack or candidates(header.names, "val_interval", name):
            chosen[f"filter {name}"] = find_column(header, "val_interval", name)
    return chosen


def _timed(log: Log, columns: dict[str, Column], need: TimeNeed) -> Log:
    settings = log.reading
    if "time" not in columns or settings.time_col is False:
        return log
    try:
        time = times(columns["time"], settings) + (clock_times(columns["clock"]) if "clock" in columns else 0)
    except UserError as error:
        if need != "optional" or settings.time_col or settings.time_format or settings.rm_dup_inter:
            raise
        return replace(log, time_error=error.with_traceback(None))
    return replace(log, rows=replace(log.rows, time=time))


def _weighed(log: Log, columns: dict[str, Column]) -> Log:
    factors = [values.weights(columns["weight"])] if "weight" in columns else []
    if "event" in columns:
        factors.append(values.event_weights(columns["event"], log.reading.event_weights or {}))
    if not factors:
        return log
    weight = np.prod(factors, axis=0).astype(np.float32)
    return replace(log, rows=replace(log.rows, weight=weight), has_weights=True).only(
        weight > 0, "of weight 0"
    )


def _filtered(log: Log, columns: dict[str, Column], needs_ratings: bool) -> Log:
    ratings, lowest = columns.get("rating"), log.reading.min_rating
    for name, allowed in (log.reading.val_interval or {}).items():
        if column := columns.get(f"filter {name}"):
            is_rating = ratings is not None and column.name == ratings.name
            lowest = "none" if is_rating and lowest == "auto" else lowest
            mask = values.passes(column, allowed, is_rating or column.name.endswith(":float"))
            log = log.only(mask, f"outside val_interval {name}: {allowed}")
    if ratings is None:
        return log
    # Read even if no filter uses them: text among the ratings often means that a row's cells have shifted.
    advice = " To ignore the ratings, set --rating_col=false."
    scale = cells.numbers(ratings, required=needs_ratings and isinstance(lowest, float), advice=advice)
    if lowest == "auto":
        lowest = values.lowest_liked(ratings, scale)
    if lowest != "none":
        log = log.only(ratings.spread(~(scale < lowest), True), f"below min_rating {lowest:g}")
    return replace(
        log,
        reading=log.reading.model_copy(update={"min_rating": lowest if lowest == "none" else float(lowest)}),
    )


def _without_repeats(log: Log) -> Log:
    """RecBole's `rm_dup_inter`, which picks a pair's row whether or not that passes the filters."""
    kept = log.rows.first_of_each_pair(last=log.reading.rm_dup_inter == "last")
    notes = (
        *log.notes,
        *[f"{len(log.rows) - len(kept):,} dropped by rm_dup_inter"] * (len(kept) < len(log.rows)),
    )
    return replace(log, rows=log.rows[kept], place=lambda row: log.place(kept[row]), notes=notes)


def _from_matrix(matrix: sparse.spmatrix, settings: DomainSettings, time_need: TimeNeed) -> Log:
    """Users are rows and items are columns, named by their numbers. Values are weights, or ratings."""
    entries = sparse.coo_matrix(matrix)
    if idle := next(iter(settings.column_settings), None):
        raise UserError(f"A matrix has no named columns, so {idle} does not apply.")
    if time_need == "required" or not np.isfinite(entries.data).all():
        raise UserError(
            "The matrix has "
            + ("no times to split by." if time_need == "required" else "values that are not finite.")
        )
    users, items = (Vocabulary.of(list(map(str, range(count)))) for count in entries.shape)
    rows = Interactions.of(users, items, entries.row + 1, entries.col + 1)
    log = Log(
        "The matrix", rows, lambda row: f"The matrix, row {entries.row[row]}", settings, False, len(rows)
    )
    if isinstance(settings.min_rating, float):
        return log.only(entries.data >= settings.min_rating, f"below min_rating {settings.min_rating:g}")
    rows = replace(rows, weight=entries.data.astype(np.float32).clip(min=0))
    reading = settings.model_copy(update={"weight_col": "weight"})
    return replace(log, rows=rows, reading=reading, has_weights=True).only(rows.weight > 0, "of 0 or less")
