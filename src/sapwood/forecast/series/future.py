"""What is asked of a forecaster: which series, for which periods, and from which origins."""

from dataclasses import dataclass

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


def every_step(layout: TableLayout, history: History, chosen: np.ndarray, horizon: int) -> Request:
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
    keys, renumbered = history.positions_of(rows.keys)
    series, periods = renumbered[rows.series], layout.frequency.periods(rows.times)[rows.time_codes]
    is_first, is_last = first_of_runs(series), last_of_runs(series)
    asked, n_old = series[is_first], len(history.keys)
    is_new = asked >= n_old
    anchors = np.append(history.anchors, rows.time_of(is_first)[is_new])
    origins = np.append(history.ends, np.full(np.count_nonzero(is_new), latest))
    firsts, is_beyond = periods[is_first], periods[is_last] >= origins[asked] + horizon
    origins[asked] = np.where(
        is_beyond & (firsts >= latest), np.maximum(latest, origins[asked]), origins[asked]
    )
    origins[asked] = np.where(is_new, np.minimum(firsts, latest), origins[asked])
    request = Request(keys, anchors, origins, series, periods)
    _check_times(layout, request, rows, horizon, latest)
    is_first = first_of_runs(series, periods)
    if layout.repeats is None:
        check_repeats(layout, rows, is_first, table)
    used = schema.used[: n_known_used(layout, schema)]
    cells = Cells(
        series,
        periods,
        np.full(len(series), np.nan),
        encoded_columns(layout, schema, table, rows.positions, used),
    )
    is_category = np.array([schema.columns[index].kind == "category" for index in used])
    known = merged(cells, is_first, layout.repeats or "mean", is_category)
    warn_of_far_plans([schema.columns[index] for index in used], history, known.columns)
    shown = np.flatnonzero(is_first | (layout.repeats is None))
    shown = shown[np.argsort(rows.positions[shown])]
    _warn_of_ended(layout, history, asked[~is_new], latest, "Their forecasts rest on those older values.")
    _warn_of_new(layout, keys[n_old:], history)
    return Request(keys, anchors, origins, series[shown], periods[shown], rows.positions[shown], known)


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
        own, last = (
            layout.period_label(end - 1, history.anchors[first]) for end in (history.ends[first], latest)
        )
        warn(
            f"The history runs to {last}, but {len(ended):,} of the series stopped earlier, such as "
            f"{key_label(layout.series, history.keys[first])} at {own}. {outcome}".rstrip(),
            kind="ended_series",
            columns=layout.series_names,
        )


def _folded(key: Key) -> list[str]:
    return [str(level).strip().lower().lstrip("0") for level in key]


def _warn_of_new(layout: TableLayout, keys: list[Key], history: History) -> None:
    if keys:
        near = next((own for own in history.keys if _folded(own) == _folded(keys[0])), None)
        hint = f" (is it {key_label(layout.series, near)}?)" if near else ""
        warn(
            f"There is no history for {len(keys):,} of the series, such as "
            f"{key_label(layout.series, keys[0])}{hint}. Their forecasts come from the other series alone.",
            kind="new_series",
            columns=layout.series_names,
        )
