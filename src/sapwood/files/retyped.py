"""Columns that a model learned as text, but that `read_table` now types, such as `58 bhp` or `2h 50m`."""

import functools
from typing import Any

import numpy as np
import polars as pl

from sapwood.files.cells.columns import ColumnReader
from sapwood.files.source import FileTable, ReadOptions
from sapwood.runtime.errors import DataError, unwarned
from sapwood.table.columns import Categorical, Level, Numbers, RawColumn, Times, from_codes
from sapwood.table.frames import as_column
from sapwood.table.schema import Column


def as_trained_text(column: Column, raw: Numbers | Times) -> RawColumn:
    """Each value as the category that reads as it; unchanged if the categories read as no such values."""
    kind, categories = _categories_by_value(column.name, column.categories)
    if kind != _kind(raw):
        return raw
    values = _values(raw)
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    levels = [
        categories.get(value, value if isinstance(raw, Numbers) else _shown(value, raw)) for value in codes
    ]
    return from_codes(np.array([codes[value] for value in values], np.int64), levels, column.name)


@functools.lru_cache(maxsize=64)
def _categories_by_value(name: str, categories: tuple[Level, ...]) -> tuple[str, dict[Any, Level | None]]:
    frame = pl.DataFrame({name: [str(category) for category in categories]})
    source = FileTable(name, frame, pl.int_range(frame.height, eager=True), separator=",")
    try:
        with unwarned():
            typed = as_column(ColumnReader(source, ReadOptions()).read(name), name)
    except DataError:
        return "text", {}
    if isinstance(typed, Categorical):
        return "text", {}
    # Of two categories with one value, the commoner comes first and is kept.
    by_value = dict(zip(reversed(_values(typed)), reversed(categories), strict=True))
    return _kind(typed), by_value | {None: None}


def _kind(raw: Numbers | Times) -> str:
    return "number" if isinstance(raw, Numbers) else "duration" if raw.is_duration else "date"


def _values(raw: Numbers | Times) -> list[Any]:
    """Numbers, or times in seconds; None where missing."""
    values = raw.values if isinstance(raw, Numbers) else raw.ticks / raw.per_second
    return [
        None if is_missing else value
        for value, is_missing in zip(values.tolist(), raw.missing(), strict=True)
    ]


def _shown(seconds: float | None, raw: Times) -> str | None:
    if seconds is None:
        return None
    return str((np.timedelta64 if raw.is_duration else np.datetime64)(int(seconds), "s"))
