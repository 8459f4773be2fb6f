"""Read a column as ids or as numbers."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.reading.column import Column

MISSING = ("", "na", "n/a", "nan", "null", "none", "nat", "\\n")
_ROUNDED = re.compile(r"\d[.,]\d+E\+1\d")
_GROUPED = re.compile(r"\d{1,3}([,. ])\d{3}(\1\d{3})+")


def clean_id(value: object) -> str:
    """An id as text. Spaces around it, and the way its accents are encoded, are not part of it."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip()


def ids(column: Column) -> tuple[Vocabulary, np.ndarray]:
    """The ids in order of first appearance, and each row's number: 0 if it is empty. `NA` is an id."""
    values = column.values
    if values.dtype.kind in "iu":
        return Vocabulary.of(list(map(str, values.tolist()))), np.add(column.codes, 1, dtype=np.int32)
    if values.dtype.kind == "f":
        exact_up_to = 2.0 ** (np.finfo(values.to_numpy().dtype).nmant + 1)
        column.refuse(
            np.abs(values) >= exact_up_to, "is stored as a float, which has lost digits. Store ids as text."
        )
    cells = values.tolist()
    names = cells if _are_clean(cells) else list(map(clean_id, cells))
    together = "\t".join(names)  # searched once, since there may be millions
    if "\n" in together:
        column.refuse(["\n" in name for name in names], "spans several lines. Is a quote unclosed?")
    if "E+1" in together:
        column.refuse(
            [bool(_ROUNDED.fullmatch(name)) for name in names],
            "was rounded by a spreadsheet. Export ids as text.",
        )
    if names is cells:
        return Vocabulary.of(names), np.add(column.codes, 1, dtype=np.int32)
    numbers, distinct = pd.factorize(np.array(["", *names], dtype=object))
    return Vocabulary(distinct), column.spread(numbers[1:].astype(np.int32), 0)


def _are_clean(cells: list[Any]) -> bool:
    """Whether all are texts that `clean_id` would leave as they are. It is far faster than cleaning each."""
    if set(map(type, cells)) != {str} or not all(cells):
        return False
    return list(map(str.strip, cells)) == cells and unicodedata.is_normalized("NFC", " ".join(cells))


def numbers(column: Column, *, required: bool, advice: str = "") -> np.ndarray:
    """A float for each distinct value, which is NaN where it stands for none."""
    if column.values.dtype.kind in "iufb":
        parsed, is_missing = column.values.to_numpy(dtype=float), np.zeros(len(column.values), bool)
    else:
        cells = texts(column)
        column.refuse(
            cells.str.fullmatch(r"[1-9]\d{0,2},\d{3}"), "has a comma that may mark decimals or thousands."
        )
        cells = (
            cells.str.lower().str.replace(",", ".").str.replace("−", "-").replace({"true": "1", "false": "0"})
        )
        parsed, is_missing = (
            pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float),
            cells.isin(MISSING).to_numpy(),
        )
    column.refuse(~(np.isfinite(parsed) | is_missing), f"is not a number.{advice}")
    if required:
        column.require(np.isfinite(parsed))
    return parsed


def texts(column: Column) -> pd.Series:
    """The distinct values in plain characters, without the marks between groups of digits."""
    plain = (unicodedata.normalize("NFKC", str(value)).strip() for value in column.values.tolist())
    return pd.Series(
        [re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text for text in plain], dtype=object
    )
