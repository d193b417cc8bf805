"""Which series each row belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.forecast.series.frames import CellType
from sapwood.forecast.series.runs import factorized
from sapwood.runtime.errors import DataError, shortened
from sapwood.table.columns import Categorical, Level, RawColumn, Times, check_present, spelled

Key = tuple[Level, ...]
"""A series' value in each of the series columns. A date is in microseconds."""


@dataclass(frozen=True)
class KeyColumn:
    name: str
    dtype: CellType
    are_dates: bool = False
    zone: str | None = None

    def cells(self, levels: Sequence[Level]) -> np.ndarray:
        return np.array(levels, "M8[us]") if self.are_dates else np.array(levels, object)


def key_column(column: RawColumn, name: str, dtype: CellType) -> KeyColumn:
    if not isinstance(column, Times):
        return KeyColumn(name, dtype)
    if column.is_duration:
        raise DataError(f"The series column {name!r} holds durations; make them text or numbers.")
    return KeyColumn(name, dtype, True, column.zone)


def identity(key: Key) -> tuple[str, ...]:
    """What keys are matched by, so that 7 is 7.0 and "7"."""
    return tuple(map(spelled, key))


def series_of_rows(columns: dict[str, RawColumn], n_rows: int) -> tuple[list[Key], np.ndarray]:
    """The keys that occur, sorted, and each row's position among them."""
    keys: list[Key] = [()] if n_rows else []
    series = np.zeros(n_rows, np.int32)
    for name, column in columns.items():
        check_present(column, f"series column {name!r}")
        levels, codes = _sorted_levels(column)
        pairs, series = factorized(series.astype(np.int64) * len(levels) + codes)
        keys = [(*keys[pair // len(levels)], levels[pair % len(levels)]) for pair in pairs.tolist()]
    return keys, series


def _sorted_levels(column: RawColumn) -> tuple[list[Level], np.ndarray]:
    if isinstance(column, Times):
        distinct, codes = factorized(column.to_numpy().astype("M8[us]").view(np.int64))
        return distinct.tolist(), codes
    labels = column if isinstance(column, Categorical) else column.exact
    if labels is None:
        assert not isinstance(column, Categorical)
        distinct, codes = factorized(column.values)
        return distinct.tolist(), codes
    in_order = sorted(labels.levels, key=lambda level: (isinstance(level, str), level))
    levels = {spelled(level): level for level in in_order}
    ranks = {text: rank for rank, text in enumerate(levels)}
    rank_of_code = np.array([ranks[spelled(level)] for level in labels.levels], np.int32)
    return list(levels.values()), rank_of_code[labels.codes]


def key_label(columns: Sequence[KeyColumn], key: Key) -> str:
    """Such as "store 12, item 'tea'"."""

    def shown(column: KeyColumn, level: Level) -> str:
        if column.are_dates:
            return str(column.cells([level])[0].item()).removesuffix(" 00:00:00")
        return repr(shortened(level, 60)) if isinstance(level, str) else spelled(level)

    return ", ".join(
        f"{column.name} {shown(column, level)}" for column, level in zip(columns, key, strict=True)
    )
