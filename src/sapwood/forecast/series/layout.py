"""What a forecaster knows of its table: the role of each column, and how the periods run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sapwood.forecast.series.frames import FrameKind, typed_column
from sapwood.forecast.series.keys import Key, KeyColumn, key_label
from sapwood.forecast.series.times.column import TimeColumn
from sapwood.forecast.series.times.frequency import Frequency
from sapwood.runtime.errors import DataError, listed, suggestion
from sapwood.table.columns import RawColumn
from sapwood.table.encoding import encode
from sapwood.table.frames import RawTable
from sapwood.table.schema import Schema

Gaps = Literal["zero", "unknown"]
Repeats = Literal["sum", "mean", "last"]

_LARGEST = np.finfo(np.float32).max


@dataclass(frozen=True)
class TableLayout:
    target: str
    time: TimeColumn
    series: tuple[KeyColumn, ...]
    known: tuple[str, ...]
    frequency: Frequency
    seasons: tuple[int, ...]
    frame_kind: FrameKind
    gaps: Gaps | None = None
    repeats: Repeats | None = None
    blank_for_zero: tuple[str, ...] = ()  # of the known columns

    @property
    def series_names(self) -> list[str]:
        return [column.name for column in self.series]

    @property
    def role_names(self) -> list[str]:
        return [self.target, self.time.name, *self.series_names, *self.known]

    def key_columns(self, keys: Sequence[Key], rows: np.ndarray) -> dict[str, Any]:
        """The series columns in the user's types, for the series at these positions in `keys`."""
        cells = (column.cells([key[at] for key in keys])[rows] for at, column in enumerate(self.series))
        return {
            column.name: typed_column(values, column.dtype, column.zone, self.frame_kind)
            for column, values in zip(self.series, cells, strict=True)
        }

    def time_cells(self, periods: np.ndarray, anchors: np.ndarray) -> Any:
        """The time column in the user's type."""
        time, times = self.time, self.frequency.times(periods, anchors)
        return typed_column(
            time.cells(times), time.dtype, None if time.is_text else time.zone, self.frame_kind
        )

    def of_series(self, key: Key) -> str:
        """Such as " of store 12"; nothing if there is one series."""
        return f" of {key_label(self.series, key)}" if self.series else ""

    def period_label(self, period: int, anchor: int) -> str:
        return self.time.label(int(self.frequency.times(np.array([period]), np.array([anchor]))[0]))


def named_columns(table: RawTable, names: Sequence[str], role: str) -> dict[str, RawColumn]:
    return {name: table.column(position) for name, position in positions_of(table, names, role).items()}


def positions_of(table: RawTable, names: Sequence[str], role: str) -> dict[str, int]:
    present = table.column_names
    if absent := [name for name in names if name not in present]:
        raise DataError(
            f"The table lacks the {role} column{'s' if absent[1:] else ''} {listed(absent)}"
            f"{suggestion(absent[0], present)}; its columns are {listed(present)}."
        )
    return {name: present.index(name) for name in names}


def sub_table(table: RawTable, names: Sequence[str], rows: np.ndarray) -> RawTable:
    positions = list(positions_of(table, names, "fitted").values())
    return RawTable((len(rows), len(names)), lambda at: table.column(positions[at]).take(rows), list(names))


def encoded_columns(
    layout: TableLayout, schema: Schema, table: RawTable, rows: np.ndarray, used: Sequence[int]
) -> np.ndarray:
    """Those columns of the schema at some rows, as float32 columns x rows."""
    values = np.empty((len(used), len(rows)), np.float32)
    for line, index in enumerate(used):  # one at a time, since each is copied on the way
        column = schema.columns[index]
        cells = encode(Schema((column,), (), named=True), sub_table(table, [column.name], rows)).column(0)
        values[line] = cells.clip(-_LARGEST, _LARGEST) if cells.dtype.kind == "f" else cells
        if column.kind == "category":
            values[line, values[line] < 0] = np.nan
        elif column.name in layout.blank_for_zero:
            values[line, np.isnan(values[line])] = -column.origin
    return values
