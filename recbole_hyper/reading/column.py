"""One column of a table, as its distinct values and a code for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_hyper.errors import UserError

# Says where a row is, as in "log.csv, line 7".
Place = Callable[[int], str]


@dataclass(frozen=True)
class Column:
    """Each value is looked at once, however many rows have it. A row with no value has the code −1."""

    name: str
    codes: np.ndarray
    values: pd.Index
    place: Place

    @classmethod
    def of(cls, name: str, cells: pd.Series | np.ndarray, place: Place) -> "Column":
        try:
            codes, values = pd.factorize(cells)
        except TypeError:
            raise UserError(
                f"{place(0)}: {name} holds lists. If they are each user's items, set --layout=lists."
            ) from None
        if values.dtype == "category":
            values = np.asarray(values)
        return cls(name, codes, pd.Index(values, dtype=values.dtype), place)

    @classmethod
    def joined(cls, columns: Sequence["Column"]) -> "Column":
        """The same column of several files."""
        merged, values = pd.factorize(columns[0].values.append([each.values for each in columns[1:]]))
        shares = np.split(merged, np.cumsum([len(each.values) for each in columns])[:-1])
        starts = np.cumsum([0, *(len(each.codes) for each in columns)])

        def place(row: int) -> str:
            number = int(starts.searchsorted(row, side="right")) - 1
            return columns[number].place(row - starts[number])

        codes = [each.spread(share, -1) for each, share in zip(columns, shares, strict=True)]
        return cls(columns[0].name, np.concatenate(codes), values, place)

    def __getitem__(self, mask: np.ndarray) -> "Column":
        """These rows, and only their values."""
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        used = pd.unique(self.codes[rows])
        used = used[used >= 0]
        renumbered = np.full(len(self.values) + 1, -1)
        renumbered[used] = np.arange(len(used))
        return Column(
            self.name, renumbered[self.codes[rows]], self.values[used], lambda row: self.place(rows[row])
        )

    def spread(self, by_value: np.ndarray, if_empty: object) -> np.ndarray:
        """From an entry for each value to an entry for each row."""
        return np.concatenate([by_value, np.array([if_empty], dtype=by_value.dtype)])[self.codes]

    def refuse(self, wrong: Sequence[bool] | np.ndarray | pd.Series, problem: str) -> None:
        """Stop at the first row whose value is marked in `wrong`."""
        if (is_wrong := np.asarray(wrong, dtype=bool)).any():
            row = int(self.spread(is_wrong, False).argmax())
            value = str(self.values[self.codes[row]]).strip()[:60]
            raise UserError(f"{self.place(row)}: {self.name} {value!r} {problem}")

    def require(self, has_value: np.ndarray, advice: str = "") -> None:
        """Stop at the first row that is empty, or whose value is not marked in `has_value`."""
        if not (rows := self.spread(has_value, False)).all():
            raise UserError(
                f"{self.place(int(rows.argmin()))}: {self.name} is empty. Fill it in, or remove the "
                f"row.{advice}"
            )
