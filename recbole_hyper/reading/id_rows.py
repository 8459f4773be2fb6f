"""Tell a table's rows from the lines among them that are none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError
from recbole_hyper.reading import cells
from recbole_hyper.reading.column import Column

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt(ergebnis)?:?", re.IGNORECASE)
_UNIT = re.compile(r"[-–—]|[(\[].+[)\]]|id|text|string|int(eger)?|number", re.IGNORECASE)


@dataclass(frozen=True)
class IdRows:
    """A table's `columns` without the lines that are no rows, and those of ids as numbers."""

    columns: dict[str, Column]
    ids: dict[str, tuple[Vocabulary, np.ndarray]]
    # For each reason, how many lines went.
    dropped: dict[str, int]


def id_rows(origin: str, columns: dict[str, Column], roles: Sequence[str]) -> IdRows:
    """The columns of `roles` hold ids, and a row has them all."""
    ids = {role: cells.ids(columns[role]) for role in roles}
    is_empty = {role: numbers == 0 for role, (_, numbers) in ids.items()}
    is_row = ~np.logical_or.reduce(list(is_empty.values()))
    reasons = {"empty rows": np.logical_and.reduce(list(is_empty.values()))}
    reasons |= {f"rows with no {role} id": empty & ~reasons["empty rows"] for role, empty in is_empty.items()}
    if is_row.any():
        names = [(known.names, numbers, columns[role].name) for role, (known, numbers) in ids.items()]
        # Files joined with `cat` repeat their header.
        if all(
            columns[role].values.dtype.kind not in "iuf" and not columns[role].name.isdecimal()
            for role in roles
        ):
            repeats = [(known == name)[numbers] for known, numbers, name in names]
            reasons["repeats of the header"] = np.logical_and.reduce(repeats)
        if len(columns) > 1:
            first, last = int(is_row.argmax()), len(is_row) - 1 - int(is_row[::-1].argmax())
            reasons["a row of units"], reasons["a total"] = np.zeros((2, len(is_row)), bool)
            reasons["a row of units"][first] = all(_is_only_in(first, _UNIT, *each[:2]) for each in names)
            reasons["a total"][last] = any(_is_only_in(last, _TOTAL, *each[:2]) for each in names)
    is_row = ~np.logical_or.reduce(list(reasons.values()))
    if not is_row.any():
        lacking = [role for role, empty in is_empty.items() if len(empty) and empty.all()]
        raise UserError(
            f"{origin} has no rows" + (f" with a value for {columns[lacking[0]].name}." if lacking else ".")
        )
    if not is_row.all():
        columns = {role: column[is_row] for role, column in columns.items()}
        ids = {role: cells.ids(columns[role]) for role in roles}
    return IdRows(columns, ids, {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()})


def _is_only_in(row: int, pattern: re.Pattern[str], names: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether this row's id fits the pattern, and no other row has it."""
    return bool(pattern.fullmatch(names[numbers[row]])) and np.count_nonzero(numbers == numbers[row]) == 1
