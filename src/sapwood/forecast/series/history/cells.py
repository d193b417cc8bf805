"""From rows to one entry for each series and period: times off the grid, and repeated ones."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.files.source import option
from sapwood.forecast.series.keys import series_of_rows
from sapwood.forecast.series.layout import TableLayout, named_columns
from sapwood.forecast.series.rows import Rows
from sapwood.forecast.series.runs import first_of_runs
from sapwood.forecast.series.times.clock_changes import at_clock_change
from sapwood.forecast.series.times.frequency import YEARS
from sapwood.runtime.errors import DataError, counted, listed
from sapwood.table.columns import Numbers, RawColumn
from sapwood.table.frames import RawTable
from sapwood.table.schema import Column

_ROWS_SEARCHED, _COLUMNS_SEARCHED, _COLUMNS_PAIRED = 20_000, 100, 6
_WEEKS_IN_YEAR = 53


class Cells(NamedTuple):
    """Sorted by series and period. `columns` is float32 columns x cells."""

    series: np.ndarray
    periods: np.ndarray
    values: np.ndarray
    columns: np.ndarray

    def take(self, chosen: np.ndarray) -> "Cells":
        return Cells(self.series[chosen], self.periods[chosen], self.values[chosen], self.columns[:, chosen])


def check_grid(layout: TableLayout, rows: Rows) -> None:
    """Refuse a time that is not a whole number of periods after the one before it."""
    frequency, steps = layout.frequency, rows.steps()
    if frequency.is_binned or (is_kept := steps.keep_to(frequency)).all():
        return
    pair = np.searchsorted(rows.times, [steps.earlier[~is_kept][0], steps.later[~is_kept][0]])
    row = int(np.argmax(rows.step_codes() == pair[0] * len(rows.times) + pair[1]))
    earlier, later = (layout.time.label(int(time)) for time in rows.times[pair])
    raise DataError(
        f"The times{layout.of_series(rows.keys[rows.series[row]])} go from {earlier} to {later}, which does "
        f"not fit the table's frequency ({frequency.name}). Correct the time, or give {option('frequency')} "
        "to put each row in the period that holds it."
    )


def clock_repeats(layout: TableLayout, rows: Rows, is_first: np.ndarray) -> np.ndarray:
    """Which rows are the second of just two in an hour that the clock showed twice."""
    is_second: np.ndarray = ~is_first & np.roll(is_first, 1) & np.roll(is_first, -1)
    if layout.frequency.unit != "microsecond" or not is_second.any():
        return np.zeros(len(is_first), bool)
    is_second[is_second] = at_clock_change(layout.time, rows.time_of(is_second), forward=False)
    return is_second


def check_repeats(layout: TableLayout, rows: Rows, is_first: np.ndarray, table: RawTable) -> None:
    repeated = np.flatnonzero(~is_first & ~clock_repeats(layout, rows, is_first))
    if not len(repeated):
        return
    row = int(repeated[rows.time_codes[repeated].argmin()])
    when = layout.time.label(int(rows.time_of(row)))
    when = f"the {layout.frequency.name} of {when}" if layout.frequency.is_binned else when
    subject = f"There is more than one row{layout.of_series(rows.keys[rows.series[row]])} for {when}"
    subject += f", the first of {counted(len(repeated), 'repeated time')}."
    likely = _separating_columns(layout, rows, is_first, table)
    if year := _year_among(likely, layout, rows, table):
        raise DataError(
            f"{subject} The column {layout.time.name!r} starts again with each {year!r}, so join the two "
            "into one time column, such as 2024-W05, 2024-Q1 or 2024-05."
        )
    advice = "If the rows belong to different series, name the columns that tell them apart in"
    if likely:
        advice = f"The rows differ in {listed(likely)}: if each value is a series, add that to"
    raise DataError(
        f"{subject} {advice} {option('series')}. Otherwise give {option('repeats')} as 'sum', 'mean' or "
        "'last'."
    )


def _year_among(names: list[str], layout: TableLayout, rows: Rows, table: RawTable) -> str | None:
    """The column that holds years, where the times could be the weeks, months or quarters of a year."""
    if layout.time.are_dates or rows.times[-1] > _WEEKS_IN_YEAR:
        return None
    for name, column in named_columns(table, names, "other").items():
        if isinstance(column, Numbers) and np.isin(column.values, YEARS).all():
            return name
    return None


def _separating_columns(layout: TableLayout, rows: Rows, is_first: np.ndarray, table: RawTable) -> list[str]:
    """The column of fewest values, or else the pair, under which no time repeats in the first rows."""
    groups, positions = np.cumsum(is_first[:_ROWS_SEARCHED]), rows.positions[:_ROWS_SEARCHED]
    in_use = {layout.target, layout.time.name, *layout.series_names}
    candidates: dict[str, RawColumn] = {}
    for at, name in enumerate(table.column_names[:_COLUMNS_SEARCHED]):
        if name not in in_use and not (column := table.column(at).take(positions)).missing().any():
            candidates[name] = column

    def n_distinct(names: tuple[str, ...], **more: RawColumn) -> int:
        return len(
            series_of_rows({**more, **{f"_{name}": candidates[name] for name in names}}, len(groups))[0]
        )

    # A measurement tells rows apart too, but has far more values than a period has rows.
    most = 2 * np.bincount(groups).max()
    counts = {name: n_distinct((name,)) for name in candidates}
    names = sorted(
        (name for name in counts if counts[name] <= most * (1 + rows.series[len(groups) - 1])),
        key=counts.__getitem__,
    )
    choices = [*itertools.combinations(names, 1), *itertools.combinations(names[:_COLUMNS_PAIRED], 2)]
    return list(
        next((choice for choice in choices if n_distinct(choice, groups=Numbers(groups)) == len(groups)), ())
    )


def merged(cells: Cells, how: str, schema_columns: Sequence[Column]) -> Cells:
    """One cell for each series and period. Of other columns: the last value, or else the mean or the rarest
    category."""
    if (is_first := first_of_runs(cells.series, cells.periods)).all():
        return cells
    starts, runs = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    columns = np.empty((len(cells.columns), len(starts)), np.float32)
    for line, column in enumerate(cells.columns):
        rule = how if how == "last" else "max" if schema_columns[line].kind == "category" else "mean"
        columns[line] = _reduced(column, starts, runs, rule)
    return Cells(
        cells.series[starts], cells.periods[starts], _reduced(cells.values, starts, runs, how), columns
    )


def _reduced(values: np.ndarray, starts: np.ndarray, runs: np.ndarray, how: str) -> np.ndarray:
    """Of the values in each run that are not NaN; NaN if there is none."""
    if how == "max":
        return np.asarray(np.fmax.reduceat(values, starts))
    is_known = ~np.isnan(values)
    if how == "last":
        last = np.maximum.reduceat(np.where(is_known, np.arange(len(values)), -1), starts)
        return np.where(last < 0, np.nan, values[last])
    rising = values[np.lexsort((values, runs))]  # so that the sum does not depend on the rows' order
    totals = np.add.reduceat(np.where(np.isnan(rising), 0, rising), starts, dtype=np.float64)
    counts = np.add.reduceat(is_known, starts, dtype=np.int64)
    return np.where(counts == 0, np.nan, totals / (np.maximum(counts, 1) if how == "mean" else 1))
