"""A table's rows in order of series and time, and which of them are history."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.forecast.series.keys import Key, series_of_rows
from sapwood.forecast.series.layout import named_columns
from sapwood.forecast.series.times.column import TimeColumn
from sapwood.forecast.series.times.spacing import Steps
from sapwood.runtime.errors import DataError
from sapwood.table.columns import Categorical, Numbers, RawColumn, as_numbers
from sapwood.table.frames import RawTable


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table, by series, then time, then `positions` in the table."""

    keys: list[Key]
    positions: np.ndarray
    series: np.ndarray  # positions in `keys`
    time_codes: np.ndarray  # positions in `times`
    times: np.ndarray  # distinct and rising

    def take(self, chosen: np.ndarray) -> "Rows":
        return Rows(
            self.keys, self.positions[chosen], self.series[chosen], self.time_codes[chosen], self.times
        )

    def time_of(self, rows: np.ndarray | int) -> np.ndarray:
        return np.asarray(self.times[self.time_codes[rows]])

    def present_times(self) -> np.ndarray:
        return np.asarray(self.times[np.bincount(self.time_codes, minlength=len(self.times)) > 0])

    def step_codes(self) -> np.ndarray:
        """For each row after the first, a number for its time and the one before; -1 if it is no step."""
        earlier, later = self.time_codes[:-1], self.time_codes[1:]
        codes: np.ndarray = earlier.astype(np.int64) * len(self.times) + later
        codes[(self.series[1:] != self.series[:-1]) | (earlier == later)] = -1
        return codes

    def steps(self) -> Steps:
        codes, counts = np.unique(self.step_codes(), return_counts=True)
        earlier, later = np.divmod(codes[codes >= 0], len(self.times))
        return Steps(self.times[earlier], self.times[later], counts[codes >= 0])


def sorted_rows(table: RawTable, time: TimeColumn, series_names: Sequence[str]) -> Rows:
    keys, series = series_of_rows(named_columns(table, series_names, "series"), table.n_rows)
    times, codes = time.read(named_columns(table, [time.name], "time")[time.name])
    order = np.argsort(series.astype(np.int64) * len(times) + codes, kind="stable")
    return Rows(keys, order, series[order], codes[order], times)


def history_and_future(rows: Rows, targets: np.ndarray) -> tuple[Rows, Rows]:
    """The rows up to each series' last target, and those after it."""
    is_known = ~np.isnan(targets)[rows.positions]
    if is_known.all():
        return rows, rows.take(np.empty(0, int))
    last = np.full(len(rows.keys), -1, np.int32)
    np.maximum.at(last, rows.series[is_known], rows.time_codes[is_known])
    is_history = rows.time_codes <= last[rows.series]
    return rows.take(is_history), rows.take(~is_history)


def target_values(table: RawTable, name: str) -> np.ndarray:
    """As float64, with NaN where blank."""
    column: RawColumn = named_columns(table, [name], "target")[name]
    if isinstance(column, Categorical) and not column.has_text:
        column = as_numbers(column)
    if not isinstance(column, Numbers):
        held = "dates or durations"
        if isinstance(column, Categorical):
            texts = [level for level in column.levels if isinstance(level, str)]
            held = f"text such as {min(texts, key=lambda text: any(map(str.isdigit, text)))[:60]!r}"
        raise DataError(f"A forecast's target must be numbers, but {name!r} holds {held}.")
    values = column.values.astype(np.float64, copy=False)
    values = values if column.mask is None else np.where(column.mask, np.nan, values)
    if np.isinf(values).any():
        raise DataError(f"The target {name!r} holds infinite values; leave them blank if they are unknown.")
    return values
