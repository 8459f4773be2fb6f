"""Read a table's column as ids, numbers or times. Each distinct value is looked at only once."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from recbole_hyper.data.tables import Table

_MISSING = ("", "na", "n/a", "nan", "null", "none")
_ROUNDED = re.compile(r"\d[.,]\d+E\+1\d")
_WHOLE_WITH_POINT = re.compile(r"(\d+\.0+)?")
_GROUPED = re.compile(r"\d{1,3}([,. ])\d{3}(\1\d{3})+")
_DAY_AND_MONTH = r"^(\d{1,2})[/.-](\d{1,2})[/.-](?:\d{4}|\d{2})(?!\d)"


def clean_id(value: Any) -> str:
    """An id as text. Spaces around it, and the way its accents are encoded, are not part of it."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip()


def ids(table: Table, column: int) -> pd.Categorical:
    """The column as ids. An empty cell is missing; `NA` and `null` are ids like any other."""
    codes, values, refuse = _distinct(table, column)
    if values.dtype.kind == "f":
        exact_up_to = 2.0 ** (np.finfo(getattr(values.dtype, "numpy_dtype", values.dtype)).nmant + 1)
        refuse(
            np.abs(values) >= exact_up_to, "is stored as a float, which has lost digits. Store ids as text"
        )
    texts = np.array([clean_id(value) for value in values.tolist()], dtype=object)
    refuse(np.array(["\n" in text for text in texts]), "spans several lines. Is a quote unclosed?")
    refuse(
        [bool(_ROUNDED.fullmatch(text)) for text in texts], "was rounded by a spreadsheet. Export ids as text"
    )
    if all(_WHOLE_WITH_POINT.fullmatch(text) for text in texts):  # a whole column that went through floats
        texts = np.array([text.partition(".")[0] for text in texts], dtype=object)
    texts[texts == ""] = None
    merged, categories = pd.factorize(texts)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(categories, dtype=object))


def numbers(table: Table, column: int, *, required: np.ndarray | None, advice: str = "") -> np.ndarray:
    """The column as floats. Only the rows marked in `required` must have a value."""
    codes, values, refuse = _distinct(table, column)
    texts = _texts(values)
    if required is not None:
        refuse(texts.str.fullmatch(r"[1-9]\d{0,2},\d{3}"), "has a comma that may mark decimals or thousands")
    parsed = pd.to_numeric(texts.str.replace(",", ".").replace({"True": "1", "False": "0"}), errors="coerce")
    refuse(~np.isfinite(parsed) & ~texts.str.lower().isin(_MISSING), f"is not a number.{advice}")
    result = np.append(parsed.to_numpy(dtype=float), np.nan)[codes]
    if required is not None:
        _refuse_empty(table, column, np.isnan(result) & required)
    return result


def times(table: Table, column: int, *, required: np.ndarray, day_first: bool | None) -> np.ndarray:
    """The column as numbers in time order. Whole numbers stay whole, so that no two events merge."""
    codes, values, refuse = _distinct(table, column)
    if values.dtype.kind == "M":
        present, moments = np.ones(len(values), dtype=bool), pd.DatetimeIndex(values).as_unit("ns").asi8
    elif (plain := _plain_numbers(values)) is not None:
        present, moments = np.ones(len(values), dtype=bool), plain
    else:
        texts = _texts(values)
        present = ~texts.str.lower().isin(_MISSING).to_numpy()
        parsed = _plain_numbers(texts[present].str.replace(",", "."))
        if parsed is None:
            dates = _dates(texts, day_first, refuse)
            refuse(dates.isna() & present, "is not a date or time. Write it as in 2024-01-31 18:30:00")
            parsed = pd.DatetimeIndex(dates[present]).as_unit("ns").asi8
        moments = np.zeros(len(values), dtype=parsed.dtype)
        moments[present] = parsed
    _refuse_empty(table, column, ~np.append(present, False)[codes] & required)
    return np.append(moments, 0)[codes]


Refuse = Callable[[Any, str], None]


def _distinct(table: Table, column: int) -> tuple[np.ndarray, pd.Index, Refuse]:
    """Each row's code (−1 if it has no value), the distinct values, and a way to refuse some of them."""
    try:
        codes, values = pd.factorize(table.cells[column])
    except TypeError:
        raise table.error(
            0, f"{table.names[column]} holds lists. Give one row for each interaction."
        ) from None

    def refuse(wrong: Any, problem: str) -> None:
        if len(numbers := np.flatnonzero(np.asarray(wrong, dtype=bool))):
            value = str(values[numbers[0]])[:60]
            ending = "" if problem.endswith((".", "?")) else "."
            raise table.error(
                int(np.argmax(codes == numbers[0])), f"{table.names[column]} {value!r} {problem}{ending}"
            )

    return codes, pd.Index(np.asarray(values)) if values.dtype == "category" else values, refuse


def _refuse_empty(table: Table, column: int, empty: np.ndarray) -> None:
    if empty.any():
        raise table.error(
            int(empty.argmax()), f"{table.names[column]} is empty. Fill it in, or remove the row."
        )


def _texts(values: pd.Index) -> pd.Series:
    texts = (unicodedata.normalize("NFKC", str(value)).strip() for value in values)
    return pd.Series(
        [re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text for text in texts], dtype=object
    )


def _plain_numbers(values: pd.Index | pd.Series) -> np.ndarray | None:
    try:
        parsed = np.asarray(pd.to_numeric(values.to_numpy()))
    except (ValueError, TypeError):
        return None
    return parsed if parsed.dtype.kind in "iuf" and np.isfinite(parsed).all() else None


def _dates(texts: pd.Series, day_first: bool | None, refuse: Refuse) -> pd.Series:
    texts = texts.where(texts.str.contains(r"\d"), "")  # pandas would take "now" and "today" for dates
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dt.as_unit("ns")
    others = texts[dates.isna()]
    if others.empty:
        return dates
    first, second = (
        others.str.extract(_DAY_AND_MONTH).reindex(texts.index).astype(float)[part] for part in (0, 1)
    )
    if day_first is None:
        if not ((first > 12) | (second > 12)).any():
            problem = (
                "is ambiguous: either the day or the month may come first. Set --day_first=true or false"
            )
            refuse(first.notna() & (first != second), problem)
        day_first = bool((first > 12).any())
    # pandas would quietly swap the two where the stated order is impossible.
    order = "the day before the month" if day_first else "the month before the day"
    refuse((second if day_first else first) > 12, f"does not put {order}, as this column does")
    others = others[
        others.str.contains(r"\d{4}|" + r"\d{1,2}[/.-]\w{1,9}[/.-]\d{2}")
    ]  # a clock time is no date
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        # The format of the first value is fast where it fits, and the rest are parsed one by one.
        for spelling in (None, "mixed"):
            for numeric, group in others[dates[others.index].isna()].groupby(first.notna()):
                parsed = pd.to_datetime(
                    group, format=spelling, dayfirst=day_first and numeric, utc=True, errors="coerce"
                )
                dates = dates.fillna(parsed.dt.as_unit("ns"))
    return dates
