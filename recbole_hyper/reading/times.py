"""Read a column as exact times: nanoseconds since 1970, in UTC."""

import re
import threading
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd

from recbole_hyper.data.interactions import FIRST_DATE, LATEST
from recbole_hyper.reading import cells
from recbole_hyper.reading.column import Column
from recbole_hyper.settings.domain import DomainSettings

_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY, _EXCEL_EPOCH = 86_400 * 10**9, 25_569
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?"
_THREE_NUMBERS = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?!\d)"
_ZONE = r"(?<=[\d ])(?!AM|PM|SAT|OCT|AUGUST|SEPT)[A-Z]{1,4}T\b(?![+-])"
# Hours east of Greenwich. Names that several zones go by, such as CST, IST and BST, are left out.
_ZONES = {
    "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "SGT": 8, "HKT": 8, "JST": 9,
    "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6,
    "MST": -7, "PDT": -7, "PST": -8,
}  # fmt: skip
_WARNING_FILTERS = threading.Lock()  # they are the process's, and two logs may be read at once
_OUT_OF_RANGE = "is outside the years 1678 to 2261. If it stands for no date, remove the row."


def times(column: Column, settings: DomainSettings) -> np.ndarray:
    """Each row's time. A count, such as a place in a list, is read as seconds."""
    has_value = np.ones(len(column.values), bool)
    if column.values.dtype.kind not in "iufM":
        texts = cells.texts(column)
        has_value = ~texts.str.lower().isin(cells.MISSING).to_numpy()
    column.require(has_value, " To do without times, set --time_col=false.")
    spelling = settings.time_format
    if column.values.dtype.kind == "M":
        moments = _nanoseconds(column, pd.Series(pd.to_datetime(column.values, utc=True)))
    elif spelling and "%" in spelling:
        dates = pd.to_datetime(cells.texts(column), format=spelling, utc=True, errors="coerce")
        column.refuse(dates.isna(), f"does not fit time_format {spelling!r}.")
        moments = _nanoseconds(column, dates)
    elif column.values.dtype.kind in "iu":
        moments = _from_numbers(column, column.values.to_numpy(), spelling)
    elif column.values.dtype.kind == "f":
        column.refuse(~np.isfinite(column.values), "is not a time.")
        moments = _from_numbers(column, _exact(column, column.values.astype(str)), spelling)
    elif (is_number := texts.str.fullmatch(_NUMBER)).all():
        moments = _from_numbers(column, _exact(column, texts), spelling)
    else:
        column.refuse(
            ~is_number & bool(spelling), f"is not a number, which time_format {spelling!r} asks for."
        )
        moments = _nanoseconds(column, _dates(column, texts, settings.day_first))
    return column.spread(moments, 0)


def clock_times(column: Column) -> np.ndarray:
    """Each row's time of day, for a log that has its dates in another column."""
    texts = cells.texts(column)
    column.require((texts != "").to_numpy())
    advice = "is not a time of day. Say which column holds the times with --time_col=NAME."
    column.refuse(~texts.str.match(r"\d{1,2}:\d{2}"), advice)
    moments = pd.to_datetime("1970-01-01 " + texts, format="mixed", utc=True, errors="coerce")
    column.refuse(moments.isna(), advice)
    return column.spread(_nanoseconds(column, moments), 0)


def _exact(column: Column, texts: pd.Series | pd.Index) -> np.ndarray:
    """Decimals, since a float has too few digits for nanoseconds."""
    numbers = np.array([Decimal(text.replace(",", ".")) for text in texts], dtype=object)
    is_short = np.array([bool(re.fullmatch(r"\d([.,]\d{1,5})?[eE]\+?(0?[89]|1\d)", text)) for text in texts])
    if is_short.mean() > 0.25:  # a few exact times end in zeros by chance
        column.refuse(
            is_short, "was rounded by a spreadsheet, so events are out of order. Export times as text."
        )
    return numbers


def _from_numbers(column: Column, numbers: np.ndarray, unit: str | None) -> np.ndarray:
    sizes = np.abs(numbers.astype(float))
    if unit == "excel":
        column.refuse(np.abs(sizes - _EXCEL_EPOCH) * _DAY > LATEST, _OUT_OF_RANGE)
        # A spreadsheet's fraction of a day is exact to the millisecond only.
        return np.round((numbers.astype(float) - _EXCEL_EPOCH) * (_DAY // 10**6)).astype(np.int64) * 10**6
    if unit is None:
        for digits, spelling in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
            if 19 * 10 ** (digits - 2) <= sizes.min() and sizes.max() < 21 * 10 ** (digits - 2):
                dates = pd.to_datetime(
                    pd.Series([str(int(each)) for each in numbers]),
                    format=spelling,
                    utc=True,
                    errors="coerce",
                )
                if dates.notna().all() and not (numbers % 1).any():
                    return _nanoseconds(column, dates)
        if sizes.min() > 10**6 and sizes.max() < 32 * 10**6 and (np.abs(sizes % 10**4 - 2000) < 100).all():
            column.refuse(
                sizes > 0, "may be a date with its year last. Say how to read it, as in --time_format=%d%m%Y."
            )
        unit = next((name for name, scale in _UNITS.items() if sizes.max() * scale < LATEST), "ns")
        # A date in a coarser unit is at most a tenth of any date in this one.
        is_coarser = (sizes * _UNITS[unit] < FIRST_DATE / 10) & (sizes * _UNITS["s"] >= FIRST_DATE)
        if is_coarser.any():
            is_odd = is_coarser if is_coarser.mean() < 0.5 else ~is_coarser & (sizes > 10**9)
            problem = "is in another unit than the column's other times, such as milliseconds among seconds."
            column.refuse(is_odd, f"{problem} Convert them, or name their one unit, as in --time_format=ms.")
    column.refuse(sizes * _UNITS[unit] >= LATEST, _OUT_OF_RANGE)
    return ((numbers if numbers.dtype == object else numbers.astype(np.int64)) * _UNITS[unit]).astype(
        np.int64
    )


def _nanoseconds(column: Column, dates: pd.Series) -> np.ndarray:
    column.refuse(~dates.dt.year.between(1678, 2261), _OUT_OF_RANGE)
    return pd.DatetimeIndex(dates).as_unit("ns").asi8


def _dates(column: Column, texts: pd.Series, day_first: bool | None) -> pd.Series:
    column.refuse(texts.str.match(r"(0\d|1[0-5]|2[3-9]|[3-9]\d)\d\d[-/]\d"), _OUT_OF_RANGE)
    not_a_date = "is not a date or time. Write it as in 2024-01-31 18:30:00, or set --time_format."
    column.refuse(~texts.str.contains(r"\d{4}|\d{1,2}[/. -]\w{1,9}[/. -]\d{2}"), not_a_date)
    dates = _parsed(column, texts, "ISO8601")
    if dates.notna().all():
        return dates
    texts = texts.str.replace(
        _ZONE, lambda name: f"{_ZONES[name[0]]:+03}:00" if name[0] in _ZONES else name[0], regex=True
    )
    column.refuse(
        texts.str.contains(_ZONE),
        "names a time zone that is unknown or ambiguous. Write its offset, as in -06:00.",
    )
    fields = texts.str.extract(_THREE_NUMBERS)
    is_numeric = fields[0].notna()
    day_first = _is_day_first(column, fields, day_first)
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        # The format of the first value is fast where it fits, and the rest are parsed one by one.
        for spelling in (None, "mixed"):
            for numeric, group in texts[dates.isna()].groupby(is_numeric):
                dates = dates.fillna(_parsed(column, group, spelling, day_first and bool(numeric)))
    column.refuse(dates.isna(), not_a_date)
    return dates


def _parsed(column: Column, texts: pd.Series, spelling: str | None, day_first: bool = False) -> pd.Series:
    dates = pd.to_datetime(texts, format=spelling, dayfirst=day_first, utc=True, errors="coerce")
    is_outside = dates.notna() & ~dates.dt.year.between(1678, 2261)
    column.refuse(is_outside.reindex(range(len(column.values)), fill_value=False), _OUT_OF_RANGE)
    return dates.dt.as_unit("ns")


def _is_day_first(column: Column, fields: pd.DataFrame, stated: bool | None) -> bool:
    """`fields` holds the three numbers of each value that is written as such."""
    first, second, third = (fields[place].astype(float) for place in range(3))
    is_day_first = bool((first > 12).any()) if stated is None else stated
    if stated is None and first.notna().any():
        may_start_with_year = (
            (fields[0].dropna().str.len() == 2).all() and second.max() <= 12 and third.max() <= 31
        )
        # Read wrongly, the days of the month would be the years, and a log would span decades.
        if may_start_with_year and 3 * (third.max() - third.min()) >= first.max() - first.min():
            column.refuse(
                first.notna(),
                "is ambiguous: the year may come first or last. Say which, as in --time_format=%y/%m/%d.",
            )
        if not ((first > 12) | (second > 12)).any():
            problem = (
                "is ambiguous: either the day or the month may come first. Set --day_first=true or false."
            )
            column.refuse(first.notna() & (first != second), problem)
    # pandas would quietly swap the two where the stated order is impossible.
    order = "the day before the month" if is_day_first else "the month before the day"
    column.refuse((second if is_day_first else first) > 12, f"does not put {order}, as this column does.")
    return is_day_first
