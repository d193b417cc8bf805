"""Reading a table as regular series: at fit, and when newer rows come."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.forecast.series.frames import cell_type, frame_kind
from sapwood.forecast.series.history.cells import Cells, check_grid, check_repeats, merged
from sapwood.forecast.series.history.gaps import ends_of, filled
from sapwood.forecast.series.history.grid import History
from sapwood.forecast.series.history.partial_periods import in_partial_periods, with_usual_pause
from sapwood.forecast.series.history.season_search import seasons_in
from sapwood.forecast.series.history.suspects import blank_for_zero, warn_of_copies, warn_of_final_zeros
from sapwood.forecast.series.keys import key_column
from sapwood.forecast.series.layout import (
    Gaps,
    Repeats,
    TableLayout,
    encoded_columns,
    positions_of,
    sub_table,
)
from sapwood.forecast.series.rows import Rows, history_and_future, sorted_rows, target_values
from sapwood.forecast.series.runs import first_of_runs, last_of_runs
from sapwood.forecast.series.times.choice import clock_and_frequency
from sapwood.forecast.series.times.column import TimeColumn, time_column
from sapwood.forecast.series.times.frequency import YEARS, Frequency
from sapwood.forecast.series.times.seasons import seasons_of
from sapwood.forecast.series.times.spacing import named_frequency
from sapwood.runtime.errors import DataError
from sapwood.table.frames import RawTable, as_table
from sapwood.table.index_names import index_positions
from sapwood.table.inference import Hints, infer_schema
from sapwood.table.schema import Schema

_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Settings:
    """What the user has said of a table."""

    target: str
    time: str
    series: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    frequency: str | int | None = None
    seasons: tuple[int, ...] | None = None
    gaps: Gaps | None = None
    repeats: Repeats | None = None


def read_series(data: Any, settings: Settings, horizon: int = 1) -> tuple[TableLayout, Schema, History]:
    """The schema has the known columns, and then those without a role."""
    table, named = as_table(data), named_frequency(settings.frequency)
    if not table.n_rows:
        raise DataError("The table has no rows.")
    targets = target_values(table, settings.target)
    [at] = positions_of(table, [settings.time], "time").values()
    time = time_column(table.column(at), settings.time, cell_type(data, at), named)
    series = positions_of(table, settings.series, "series")
    key_columns = tuple(
        key_column(table.column(at), name, cell_type(data, at)) for name, at in series.items()
    )
    positions_of(table, settings.known, "known")
    rows, future = _split_rows(table, time, settings.series, settings.target, targets)
    time, frequency = clock_and_frequency(time, rows.steps(), named)
    if time.on_clock:
        rows, future = _split_rows(table, time, settings.series, settings.target, targets)
    # Beside whole-number periods, a frequency of the calendar only says what the seasons are.
    seasons = seasons_of(frequency if time.are_dates or named is None else named)
    layout = TableLayout(
        settings.target,
        time,
        key_columns,
        settings.known,
        with_usual_pause(frequency, rows),
        seasons if settings.seasons is None else settings.seasons,
        frame_kind(data),
        settings.gaps,
        settings.repeats,
    )
    layout = replace(layout, blank_for_zero=blank_for_zero(layout, table, rows))
    rows, future, targets = _usable_rows(layout, table, rows, future, targets)
    schema = _schema_of(layout, table, rows)
    history = _history(layout, schema, table, rows, future, targets, None)[0]
    warn_of_copies([schema.columns[at].name for at in schema.used[: n_known_used(layout, schema)]], history)
    if settings.seasons is None and _has_no_calendar(time, rows.times, named):
        layout = replace(layout, seasons=seasons_in(history, horizon))
    return layout, schema, history


def with_newer_rows(
    layout: TableLayout, schema: Schema, kept: History, data: Any
) -> tuple[History, np.ndarray]:
    """Each series of the table takes its rows, from their first on, in place of the kept ones.

    Also returns the series that the table speaks of.
    """
    table = as_table(data)
    targets = target_values(table, layout.target)
    rows, future = _split_rows(table, layout.time, layout.series_names, layout.target, targets)
    return _history(layout, schema, table, *_usable_rows(layout, table, rows, future, targets), kept)


def n_known_used(layout: TableLayout, schema: Schema) -> int:
    return sum(index < len(layout.known) for index in schema.used)


def _schema_of(layout: TableLayout, table: RawTable, rows: Rows) -> Schema:
    names = table.column_names
    unused = {*layout.role_names, *(names[at] for at in index_positions(names))}
    columns = sub_table(
        table, [*layout.known, *(name for name in names if name not in unused)], rows.positions
    )
    schema = infer_schema(columns, Hints())
    return replace(
        schema, features=tuple(feature for feature in schema.features if feature.operation == "value")
    )


def _has_no_calendar(time: TimeColumn, times: np.ndarray, named: Frequency | None) -> bool:
    are_years = times[0] in YEARS and times[-1] in YEARS
    return not (time.are_dates or are_years) and (named is None or named.unit == "number")


def _split_rows(
    table: RawTable, time: TimeColumn, series: Any, target: str, targets: np.ndarray
) -> tuple[Rows, Rows]:
    rows, future = history_and_future(sorted_rows(table, time, series), targets)
    if not len(rows.positions):
        raise DataError(f"The target {target!r} has no value in any row, so there is no history.")
    return rows, future


def _usable_rows(
    layout: TableLayout, table: RawTable, rows: Rows, future: Rows, targets: np.ndarray
) -> tuple[Rows, Rows, np.ndarray]:
    """The history, the future and the targets, once checked, and with those of partial periods blank."""
    check_grid(layout, rows)
    if layout.repeats is None:
        periods = layout.frequency.periods(rows.times)[rows.time_codes]
        check_repeats(layout, rows, first_of_runs(rows.series, periods), table)
    warn_of_final_zeros(layout, rows, targets)
    if not len(partial := in_partial_periods(layout, rows)):
        return rows, future, targets
    targets = targets.copy()
    targets[partial] = np.nan
    return *_split_rows(table, layout.time, layout.series_names, layout.target, targets), targets


def _history(
    layout: TableLayout,
    schema: Schema,
    table: RawTable,
    rows: Rows,
    future: Rows,
    targets: np.ndarray,
    kept: History | None,
) -> tuple[History, np.ndarray]:
    is_last = last_of_runs(rows.series)
    present, last_times = rows.series[is_last], rows.time_of(is_last)
    keys, given = [rows.keys[at] for at in present], np.arange(len(present), dtype=np.int32)
    if kept is not None:
        keys, given = kept.positions_of(keys)
    renumbered = np.full(len(rows.keys), -1, np.int32)
    renumbered[present] = given
    periods = layout.frequency.periods(rows.times)
    columns = encoded_columns(layout, schema, table, rows.positions, schema.used)
    cells = Cells(renumbered[rows.series], periods[rows.time_codes], targets[rows.positions], columns)
    cells = merged(cells, layout.repeats or "mean", [schema.columns[index] for index in schema.used])
    latest, anchors = int(cells.periods.max()), np.zeros(len(keys), np.int64)
    anchors[given] = last_times
    if kept is not None:
        cells = _after_kept(layout, kept, cells, anchors, given)
    first_blank = np.full(len(keys) + 1, _NEVER)  # the last is for the series without a history
    np.minimum.at(first_blank, renumbered[future.series], periods[future.time_codes])
    ends = ends_of(layout, cells, latest, first_blank[:-1])
    return filled(layout, cells, keys, anchors, ends, n_known_used(layout, schema)), np.sort(given)


def _after_kept(
    layout: TableLayout, kept: History, cells: Cells, anchors: np.ndarray, given: np.ndarray
) -> Cells:
    """Also fills in the `anchors` of the series that were not `given`."""
    old = given[given < len(kept.anchors)]
    if len(off := old[~layout.frequency.fits(anchors[old], kept.anchors[old])]):
        raise DataError(
            f"The time {layout.time.label(int(anchors[off[0]]))}{layout.of_series(kept.keys[off[0]])} does "
            f"not fit the frequency ({layout.frequency.name}) and the times that the model was fitted on, "
            f"such as {layout.time.label(int(kept.anchors[off[0]]))}."
        )
    others = np.setdiff1d(np.arange(len(kept.anchors)), old)
    anchors[others] = kept.anchors[others]
    first_new = np.full(len(anchors), _NEVER)
    is_first = first_of_runs(cells.series)
    first_new[cells.series[is_first]] = cells.periods[is_first]
    earlier = kept.cells()
    earlier = earlier.take(earlier.periods < first_new[earlier.series])
    both = Cells(*(np.concatenate(pair, axis=-1) for pair in zip(earlier, cells, strict=True)))
    return both.take(np.argsort(both.series, kind="stable"))
