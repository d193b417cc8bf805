"""A history, and what is asked beyond it, as the panel that the learning reads."""

import numpy as np

from sapwood.forecast.panel import Columns, Panel
from sapwood.forecast.series.future import Request
from sapwood.forecast.series.history.grid import History, check_size, on_grid, places_in
from sapwood.forecast.series.layout import TableLayout
from sapwood.forecast.series.reading import n_known_used
from sapwood.forecast.series.times.seasons import calendar_of
from sapwood.table.columns import spelled
from sapwood.table.schema import Schema


def training_panel(layout: TableLayout, schema: Schema, history: History, horizon: int) -> Panel:
    return _panel(layout, schema, history, history.lengths, history, horizon)


def forecast_panel(
    layout: TableLayout, schema: Schema, history: History, request: Request, fitted: History, horizon: int
) -> Panel:
    """`fitted` is the history that the model was fitted on, whose keys are the categories that it knows."""
    starts = np.append(history.starts, request.origins[len(history.starts) :])
    ends = request.origins + horizon
    n_given = len(history.values) + horizon * len(ends)
    check_size((ends - starts).sum(dtype=float), n_given, "Carrying the ended series up to the future")
    whole = on_grid(history.cells(), request.keys, request.anchors, starts, ends, np.nan)
    if (known := request.known) is not None:
        whole.columns[: len(known.columns), places_in(whole, known.series, known.periods)] = known.columns
    return _panel(layout, schema, whole, request.origins - starts, fitted, horizon)


def _panel(
    layout: TableLayout, schema: Schema, rows: History, n_history: np.ndarray, fitted: History, horizon: int
) -> Panel:
    counts = tuple(len(schema.columns[index].categories) for index in schema.used)
    n_known = n_known_used(layout, schema)
    first, stop = int(rows.starts.min()), int((rows.starts + n_history).max()) + horizon
    return Panel(
        rows.values,
        rows.offsets,
        n_history,
        rows.starts,
        layout.seasons,
        Columns(rows.columns[:n_known], counts[:n_known]),
        Columns(rows.columns[n_known:], counts[n_known:]),
        _static(rows, fitted),
        _calendar(layout, first, stop, int(fitted.anchors[0]), len(rows.values)),
        first,
    )


def _static(rows: History, fitted: History) -> Columns:
    """Where several columns name a series, each is a category that it shares with others."""
    if len(rows.levels) < 2:
        return Columns.none(len(rows.starts))
    values, counts = [], []
    for levels, seen in zip(rows.levels, fitted.levels, strict=True):
        codes = {text: code for code, text in enumerate(dict.fromkeys(map(spelled, seen.tolist())))}
        values.append([codes.get(spelled(level), np.nan) for level in levels.tolist()])
        counts.append(len(codes))
    return Columns(np.array(values, np.float32), tuple(counts))


def _calendar(layout: TableLayout, first: int, stop: int, anchor: int, n_rows: int) -> np.ndarray:
    if not layout.time.are_dates:
        return np.empty((0, stop - first), np.float32)
    span = f"The calendar from {layout.period_label(first, anchor)} to {layout.period_label(stop, anchor)}"
    check_size(stop - first, n_rows, span)
    times = layout.frequency.times(np.arange(first, stop), np.full(1, anchor))
    return calendar_of(layout.frequency, layout.time.local(times) + layout.frequency.shift)
