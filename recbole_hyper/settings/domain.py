"""Where one domain's rows come from, and which of them to keep."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, field_validator

from recbole_hyper.settings.base import Strict

IN_MEMORY = "<DataFrame>"

_NUMBER = r"\s*([-+]?(?:inf|\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
_INTERVAL = re.compile(rf"\s*([\[(]){_NUMBER},{_NUMBER}([\])])\s*", re.IGNORECASE)


def within(values: np.ndarray, intervals: str) -> np.ndarray:
    """Which values lie in intervals written as RecBole writes them, such as "[1,2];(4,inf)"."""
    inside = np.zeros(len(values), dtype=bool)
    for part in intervals.split(";"):
        match = _INTERVAL.fullmatch(part)
        if not match or float(match[2]) > float(match[3]):
            raise ValueError('write an interval such as "[5,inf)" or "(0,10]", in quotes')
        low, high = float(match[2]), float(match[3])
        above = values >= low if match[1] == "[" else values > low
        inside |= above & (values <= high if match[4] == "]" else values < high)
    return inside


def _intervals(value: Any) -> str:
    # YAML reads an unquoted [5, 10] as a list.
    text = f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)
    within(np.empty(0), text)
    return text


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


def _table(value: Any) -> Path | pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if value == IN_MEMORY:
        raise ValueError("that run was given a DataFrame, so pass it again")
    if not isinstance(value, str | Path):
        raise ValueError("give a file's path or a pandas DataFrame")
    return _absolute(Path(value))


Intervals = Annotated[str, BeforeValidator(_intervals)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
TableSetting = Annotated[
    Path | pd.DataFrame,
    PlainValidator(_table),
    PlainSerializer(lambda value: IN_MEMORY if isinstance(value, pd.DataFrame) else str(value)),
]


class DomainSettings(Strict):
    """A `source_domain` or `target_domain` block. The upper-case keys are RecBole's."""

    dataset: str | None = None
    data_path: AbsolutePath = Field(default=Path("dataset"), validate_default=True)
    benchmark_filename: list[str] | None = None
    data: TableSetting | None = None

    user_col: str | None = None
    item_col: str | None = None
    rating_col: str | Literal[False] | None = None
    time_col: str | None = None
    USER_ID_FIELD: str | None = None
    ITEM_ID_FIELD: str | None = None
    RATING_FIELD: str | None = None
    TIME_FIELD: str | None = None
    field_separator: str | None = None
    encoding: str | None = None
    day_first: bool | None = None

    min_rating: float | None = None
    val_interval: dict[str, str | list[str]] | None = None
    user_inter_num_interval: Intervals | None = None
    item_inter_num_interval: Intervals | None = None
    rm_dup_inter: Literal["first", "last"] | None = None

    @property
    def is_named(self) -> bool:
        return self.dataset is not None or self.data is not None

    @field_validator("rating_col", mode="before")
    @classmethod
    def _switched_off(cls, value: Any) -> Any:
        return False if str(value).lower() == "false" else value

    @field_validator("val_interval", mode="before")
    @classmethod
    def _intervals_or_values(cls, value: Any) -> dict[str, str | list[str]] | None:
        if not isinstance(value, dict | None):
            raise ValueError('map each column to an interval or a list, as in {rating: "[3,inf)"}')
        return value and {
            str(column): [str(each) for each in allowed] if isinstance(allowed, list) else _intervals(allowed)
            for column, allowed in value.items()
        }

    @field_validator("field_separator")
    @classmethod
    def _typed_tab(cls, value: str | None) -> str | None:
        return "\t" if value in ("\\t", "tab") else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            return value and codecs.lookup(value).name
        except LookupError:
            raise ValueError("name an encoding such as utf-8, utf-16 or cp1252") from None
