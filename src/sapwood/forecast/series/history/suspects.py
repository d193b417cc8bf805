"""Cells that may not mean what they say: blanks for 0, zeros for blanks, a copy of the target."""

import numpy as np

from sapwood.forecast.series.history.grid import History
from sapwood.forecast.series.layout import TableLayout, named_columns
from sapwood.forecast.series.rows import Rows
from sapwood.runtime.errors import LeakageWarning, warn
from sapwood.table.columns import Numbers
from sapwood.table.frames import RawTable
from sapwood.table.schema import Column

_BY_CHANCE = 1e-6
_COPY_CORRELATION, _MIN_DISTINCT_CHANGES, _ROWS_COMPARED = 0.999, 10, 100_000


def blank_for_zero(layout: TableLayout, table: RawTable, rows: Rows) -> tuple[str, ...]:
    """The known numbers that are never 0 and, since their first value, mostly blank, as a discount is."""
    names = []
    for name, column in named_columns(table, layout.known, "known").items():
        if not isinstance(column, Numbers) or not (is_blank := column.missing()[rows.positions]).any():
            continue
        first = rows.time_codes[~is_blank].min(initial=len(rows.times))
        is_mostly_blank = np.count_nonzero(rows.time_codes >= first) > 2 * np.count_nonzero(~is_blank)
        if is_mostly_blank and column.values[rows.positions[~is_blank]].all():
            names.append(name)
    return tuple(names)


def warn_of_final_zeros(layout: TableLayout, rows: Rows, targets: np.ndarray) -> None:
    """Of last times at which every target is 0, if no earlier time is like that and chance is no cause."""
    is_zero = (targets == 0)[rows.positions]
    active = np.flatnonzero(np.bincount(rows.time_codes[~is_zero]))
    if not len(active) or not (n_final := np.count_nonzero(rows.time_codes > active[-1])):
        return
    share = (is_zero.sum() - n_final + 1) / (len(is_zero) - n_final + 1)
    times = rows.present_times()
    if times[len(active) - 1] == rows.times[active[-1]] and share**n_final < _BY_CHANCE:
        warn(
            f"Every {layout.target!r} from {layout.time.label(int(times[len(active)]))} on is 0, and is "
            "taken as history. If those rows are the future, leave their target blank.",
            kind="final_zeros",
            columns=[layout.target],
        )


def warn_of_far_plans(known: list[Column], history: History, planned: np.ndarray) -> None:
    """Of a known column whose future lies mostly beyond its past range, by more than that range's width."""
    for column, past, future in zip(known, history.columns, planned, strict=False):
        low, high = (float(end.reduce(past)) for end in (np.fmin, np.fmax))
        is_far = np.abs(future - (low + high) / 2) > 1.5 * (high - low)
        if column.kind == "number" and high > low and 2 * is_far.sum() > len(future):
            warn(
                f"Most future values of {column.name!r} lie far outside those of the history, so their "
                "effect is a guess. Check their unit, and that no 0 stands for a blank.",
                kind="far_known_values",
                columns=[column.name],
            )


def warn_of_copies(names: list[str], history: History) -> None:
    """`names` are those of the known columns. Changes are compared, since any two trends look alike."""
    for name, column in zip(names, history.columns, strict=False):
        changes = np.diff([column[:_ROWS_COMPARED], history.values[:_ROWS_COMPARED]])
        starts = history.offsets[1:]
        changes[:, starts[starts <= changes.shape[1]] - 1] = np.nan
        changes = changes[:, ~np.isnan(changes).any(axis=0)]
        if min(len(np.unique(line)) for line in changes) < _MIN_DISTINCT_CHANGES:
            continue
        if abs(np.corrcoef(changes / np.abs(changes).max(axis=1, keepdims=True))[0, 1]) > _COPY_CORRELATION:
            warn(
                f"The known column {name!r} all but copies the target. Unless it is truly known ahead, the "
                "backtest flatters the model.",
                LeakageWarning,
                kind="leaking_column",
                columns=[name],
            )
