"""What is asked of a forecaster: which series, for which periods, and from which origins."""

from dataclasses import dataclass, replace

import numpy as np

from sapwood.files.source import option
from sapwood.forecast.series.history.cells import Cells, check_repeats, merged
from sapwood.forecast.series.history.grid import History
from sapwood.forecast.series.history.suspects import warn_of_far_plans
from sapwood.forecast.series.keys import Key, key_label
from sapwood.forecast.series.layout import TableLayout, encoded_columns, named_columns
from sapwood.forecast.series.reading import n_known_used
from sapwood.forecast.series.rows import Rows, sorted_rows
from sapwood.forecast.series.runs import first_of_runs, last_of_runs
from sapwood.runtime.errors import DataError, counted, listed, warn
from sapwood.table.frames import RawTable
from sapwood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Request:
    """The series are those of the history, and then any new ones."""

    keys: list[Key]
    anchors: np.ndarray
    origins: np.ndarray  # the first period that each series is forecast for
    series: np.ndarray  # of each forecast that is wanted
    periods: np.ndarray
    positions: np.ndarray | None = None  # of each one's row in the table of the future
    known: Cells | None = None


def whole_horizon(layout: TableLayout, history: History, chosen: np.ndarray, horizon: int) -> Request:
    """The periods that follow each chosen series' own last."""
    if layout.known:
        raise DataError(
            f"The model needs the known column{'s' if layout.known[1:] else ''} {listed(layout.known)} for "
            "the periods to forecast: give `future`, with a row for each series and period, such as the "
            "table's rows after the last target."
        )
    periods = (history.ends[chosen, None] + np.arange(horizon)).ravel()
    outcome = f"Each is forecast for the periods after its own last. {_if_zeros(layout)}"
    _warn_of_ended(layout, history, chosen, int(history.ends[chosen].max()), outcome)
    return Request(history.keys, history.anchors, history.ends, np.repeat(chosen, horizon), periods)


def read_future(
    layout: TableLayout, schema: Schema, history: History, latest: int, table: RawTable, horizon: int
) -> Request:
    """`latest` is the period after the end of the history as a whole."""
    _check_known(layout, schema, table)
    rows = sorted_rows(table, layout.time, layout.series_names)
    request = _request_for(layout, history, latest, rows, horizon)
    series, periods, n_old = request.series, request.periods, len(history.keys)
    _check_times(layout, request, rows, horizon, latest)
    is_first = first_of_runs(series, periods)
    if layout.repeats is None:
        check_repeats(layout, rows, is_first, table)
    known = _known_cells(layout, schema, history, table, rows, request)
    shown = np.flatnonzero(is_first | (layout.repeats is None))
    shown = shown[np.argsort(rows.positions[shown])]
    asked = series[first_of_runs(series)]
    _warn_of_ended(
        layout, history, asked[asked < n_old], latest, "Their forecasts rest on those older values."
    )
    _warn_of_new(layout, request.keys[n_old:], history)
    return replace(
        request, series=series[shown], periods=periods[shown], positions=rows.positions[shown], known=known
    )


def _request_for(layout: TableLayout, history: History, latest: int, rows: Rows, horizon: int) -> Request:
    """A forecast for each row. A series that ended early is forecast across the gap if its rows need that."""
    keys, renumbered = history.positions_of(rows.keys)
    series, periods = renumbered[rows.series], layout.frequency.periods(rows.times)[rows.time_codes]
    is_first, is_last = first_of_runs(series), last_of_runs(series)
    asked, firsts = series[is_first], periods[is_first]
    is_new = asked >= len(history.keys)
    anchors = np.append(history.anchors, rows.time_of(is_first)[is_new])
    origins = np.append(history.ends, np.minimum(firsts[is_new], latest))
    across_gap = asked[(periods[is_last] >= origins[asked] + horizon) & (firsts >= latest)]
    origins[across_gap] = np.maximum(origins[across_gap], latest)
    return Request(keys, anchors, origins, series, periods)


def _known_cells(
    layout: TableLayout, schema: Schema, history: History, table: RawTable, rows: Rows, request: Request
) -> Cells:
    series, periods, used = request.series, request.periods, schema.used[: n_known_used(layout, schema)]
    values = encoded_columns(layout, schema, table, rows.positions, used)
    cells, columns = (
        Cells(series, periods, np.full(len(series), np.nan), values),
        [schema.columns[index] for index in used],
    )
    known = merged(cells, layout.repeats or "mean", columns)
    warn_of_far_plans(columns, history, known.columns)
    return known


def _check_known(layout: TableLayout, schema: Schema, table: RawTable) -> None:
    for column, cells in zip(
        schema.columns, named_columns(table, layout.known, "known").values(), strict=False
    ):
        if table.n_rows and not column.has_missing and cells.missing().all():
            raise DataError(
                f"The known column {column.name!r} is blank in every row of the future, but never was in the "
                f"history. Fill it in or, if it is not known ahead, fit without it in {option('known')}."
            )


def _check_times(layout: TableLayout, request: Request, rows: Rows, horizon: int, latest: int) -> None:
    series, name = request.series, layout.frequency.name
    steps = request.periods - request.origins[series]
    is_off = ~layout.frequency.fits(rows.times[rows.time_codes], request.anchors[series])
    faulty = np.flatnonzero(is_off | (steps < 0) | (steps >= horizon))
    if not len(faulty):
        return
    row = int(faulty[rows.positions[faulty].argmin()])
    origin, anchor = request.origins[series[row]], request.anchors[series[row]]
    last, first, final = (layout.period_label(origin + step, anchor) for step in (-1, 0, horizon - 1))
    time = (
        f"The time {layout.time.label(int(rows.time_of(row)))}{layout.of_series(request.keys[series[row]])}"
    )
    if is_off[row]:
        is_closed = layout.frequency.unit != "month" and layout.frequency.slots
        advice = (
            f" To forecast days or hours that no row had, fit with {option('frequency')}."
            if is_closed
            else ""
        )
        raise DataError(f"{time} does not fit the frequency ({name}), whose next period is {first}.{advice}")
    if steps[row] < 0:
        raise DataError(
            f"{time} is not after its history, which ends at {last}; forecasts start at {first}. "
            "To forecast from an earlier time, give the rows up to it as `history`."
        )
    ended = f" This series ends before the others. {_if_zeros(layout)}" if origin < latest else ""
    raise DataError(
        f"{time} is past the horizon: the history ends at {last}, and {counted(horizon, 'period')} reach "
        f"{final}. Fit with a {option('horizon')} of {steps.max() + 1:,}, or give newer rows "
        f"(history= in Python).{ended}".rstrip()
    )


def _if_zeros(layout: TableLayout) -> str:
    return "" if layout.gaps == "zero" else f"If no row means 0, fit with {option('gaps')} as 'zero'."


def _warn_of_ended(
    layout: TableLayout, history: History, asked: np.ndarray, latest: int, outcome: str
) -> None:
    if len(ended := asked[history.ends[asked] < latest]):
        first = ended[history.ends[ended].argmin()]
        stop, last = (
            layout.period_label(end - 1, history.anchors[first]) for end in (history.ends[first], latest)
        )
        warn(
            f"The history runs to {last}, but {len(ended):,} of the series stopped earlier, such as "
            f"{key_label(layout.series, history.keys[first])} at {stop}. {outcome}".rstrip(),
            kind="ended_series",
            columns=layout.series_names,
        )


def _folded(key: Key) -> list[str]:
    return [str(level).strip().lower().lstrip("0") for level in key]


def _warn_of_new(layout: TableLayout, keys: list[Key], history: History) -> None:
    if keys:
        near = next((key for key in history.keys if _folded(key) == _folded(keys[0])), None)
        hint = f" (is it {key_label(layout.series, near)}?)" if near else ""
        warn(
            f"There is no history for {len(keys):,} of the series, such as "
            f"{key_label(layout.series, keys[0])}{hint}. Their forecasts come from the other series alone.",
            kind="new_series",
            columns=layout.series_names,
        )
