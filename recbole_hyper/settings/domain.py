"""Where one domain's rows come from, and which of them to keep."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)
from scipy import sparse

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
    if isinstance(value, list | tuple):
        raise ValueError(
            "give one table. For several files, name their folder, or a pattern such as logs/*.csv"
        )
    if not isinstance(value, str | Path):
        raise ValueError("give a file's path or a pandas DataFrame")
    if value == IN_MEMORY:
        raise ValueError("that run was given a DataFrame or a matrix, so pass it again")
    return _absolute(Path(value))


def _item_table(value: Any) -> Path | pd.DataFrame | bool:
    return True if isinstance(value, str | bool) and str(value).lower() == "true" else _table(value)


def _log(value: Any) -> Any:
    return value if sparse.issparse(value) else _table(value)


def _logs(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return _log(value)
    blocks = [each if isinstance(each, dict) else {"data": each} for each in value]
    return [block | ({"data": _log(block["data"])} if "data" in block else {}) for block in blocks] or None


def _stored(value: Any) -> Any:
    if isinstance(value, list):
        return [
            {key: _stored(each) if key in ("data", "data_path") else each for key, each in block.items()}
            for block in value
        ]
    if isinstance(value, bool):
        return value
    return str(value) if isinstance(value, str | Path) else IN_MEMORY


def _column(value: Any) -> Any:
    return False if str(value).lower() == "false" else value


Intervals = Annotated[str, BeforeValidator(_intervals)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
TableSetting = Annotated[Path | pd.DataFrame, PlainValidator(_table), PlainSerializer(_stored)]
# `true` is a named data set's own table.
ItemTableSetting = Annotated[
    Path | pd.DataFrame | bool, PlainValidator(_item_table), PlainSerializer(_stored)
]
LogSetting = Annotated[Any, PlainValidator(_log), PlainSerializer(_stored)]  # a table, or a SciPy matrix
ColumnOrNone = Annotated[str | Literal[False] | None, BeforeValidator(_column)]


class DomainSettings(Strict):
    """A `source_domain` or `target_domain` block. The upper-case keys are RecBole's."""

    dataset: str | None = None
    data_path: AbsolutePath = Field(default=Path("dataset"), validate_default=True)
    benchmark_filename: list[str] | None = None
    data: LogSetting | None = None

    user_col: str | None = None
    item_col: str | None = None
    rating_col: ColumnOrNone = None
    time_col: ColumnOrNone = None
    weight_col: str | None = None
    event_col: str | None = None
    event_weights: dict[str, NonNegativeFloat] | None = None
    USER_ID_FIELD: str | None = None
    ITEM_ID_FIELD: str | None = None
    RATING_FIELD: str | None = None
    TIME_FIELD: str | None = None
    layout: Literal["rows", "lists"] = "rows"
    header: bool | None = None
    field_separator: str | None = Field(default=None, min_length=1, max_length=8)
    encoding: str | None = None
    day_first: bool | None = None
    time_format: str | None = None

    min_rating: float | Literal["auto", "none"] = "auto"
    val_interval: dict[str, str | list[str]] | None = None
    user_inter_num_interval: Intervals | None = None
    item_inter_num_interval: Intervals | None = None
    rm_dup_inter: Literal["first", "last"] | None = None

    @property
    def is_named(self) -> bool:
        return self.dataset is not None or self.data is not None

    @property
    def is_weighted(self) -> bool:
        return bool(self.weight_col or self.event_weights)

    @property
    def column_settings(self) -> list[str]:
        """Those that are given, of the settings that only a table with columns can use."""
        named = [f"{role}_col" for role in ("user", "item", "rating", "time", "weight")]
        return [key for key in (*named, "event_weights", "val_interval", "time_format") if getattr(self, key)]

    def for_histories(self) -> "DomainSettings":
        """Where a log was, and filters on counts, say nothing about how to read a history."""
        located = {"data", "dataset", "benchmark_filename"}
        return self.model_copy(
            update=dict.fromkeys([*located, "user_inter_num_interval", "item_inter_num_interval"])
        )

    def column_for(self, role: str) -> tuple[str | None, str | None]:
        """The name that this role's column must have, and else the one to try first."""
        hints = {
            "user": self.USER_ID_FIELD,
            "item": self.ITEM_ID_FIELD,
            "rating": self.RATING_FIELD,
            "time": self.TIME_FIELD,
        }
        return getattr(self, f"{role}_col") or None, hints.get(role)

    @model_validator(mode="before")
    @classmethod
    def _no_filter_as_in_recbole(cls, values: Any) -> Any:
        if (
            isinstance(values, dict)
            and values.get("min_rating", None if values.get("dataset") else "auto") is None
        ):
            return values | {"min_rating": "none"}
        return values

    @model_validator(mode="after")
    def _each_has_an_effect(self) -> "DomainSettings":
        if self.event_col and not self.event_weights:
            raise ValueError(
                "event_col needs a weight for each event, as in --event_weights={view: 1, purchase: 5}"
            )
        if self.rating_col is False and isinstance(self.min_rating, float):
            raise ValueError("min_rating needs the ratings, which rating_col=false ignores")
        idle = self.column_settings + ["min_rating"] * isinstance(self.min_rating, float)
        if self.layout == "lists" and idle:
            raise ValueError(f"layout=lists has only users and items, so {idle[0]} does not apply")
        return self

    @field_validator("time_format")
    @classmethod
    def _pattern_or_unit(cls, value: str | None) -> str | None:
        if value is not None and "%" in value:
            pd.to_datetime(["0"], format=value, errors="coerce")  # raises for a directive that it lacks
        elif value not in (None, "s", "ms", "us", "ns", "excel"):
            raise ValueError("give a pattern such as %y/%m/%d, or a unit: s, ms, us, ns or excel")
        return value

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
        if value and re.search(r'["\n\r]', value):
            raise ValueError("a quote or a line end cannot separate cells")
        return {"\\t": "\t", "tab": "\t", "space": " "}.get(value or "", value)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            return value and codecs.lookup(value).name
        except LookupError:
            raise ValueError("name an encoding such as utf-8, utf-16 or cp1252") from None


class SourceSettings(DomainSettings):
    """Its `data` may be a list of logs, or of blocks that each change some of these settings for one log."""

    data: Annotated[Any, PlainValidator(_logs), PlainSerializer(_stored)] | None = None

    def by_name(self) -> dict[str, DomainSettings]:
        """Each source's settings. A source is named after its file or data set."""
        common = {key: value for key, value in self if key in self.model_fields_set}
        blocks = (
            [{"data": None} | block for block in self.data]
            if isinstance(self.data, list)
            else [{}] * self.is_named
        )
        sources: dict[str, DomainSettings] = {}
        for number, block in enumerate(blocks, 1):
            source = DomainSettings.checked(common | block)
            if not source.is_named:
                raise ValueError("each block of source_data needs a `data` or a `dataset`")
            name = source.dataset or (
                source.data.name.partition(".")[0] if isinstance(source.data, Path) else "source"
            )
            sources[
                f"{name} {number}" if name in sources or (name == "source" and len(blocks) > 1) else name
            ] = source
        return sources
