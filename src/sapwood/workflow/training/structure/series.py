"""Whether a table is a set of time series, which `sapwood forecast` serves better than `train`."""

import functools
import itertools
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sapwood.files.cells.periods import period_starts
from sapwood.files.cells.text import CELLS
from sapwood.table.dates import DAY
from sapwood.workflow.examples import Examples, concatenate_examples
from sapwood.workflow.frontend import option
from sapwood.workflow.training.structure.cells import (
    as_numbers,
    cell_hashes,
    codes_of,
    draws_for,
    is_date,
    is_text,
    n_repeats,
    row_hashes,
    scrambled,
)
from sapwood.workflow.training.structure.sample import TableSample

_MAX_DATES, _MAX_KEY_COLUMNS, _MAX_KEY_CHOICES, _MAX_KEYS_TRIED = 2, 3, 8, 2
_MIN_LENGTH = 12
_MAX_GRID_CELLS_A_ROW = 8  # series times dates; ragged series leave some of that grid empty
_EVEN_STEP, _MIN_EVEN_SHARE = 1.15, 0.75  # months differ by a ninth, and a fifth of business days end a week
_MIN_CONSECUTIVE_SHARE = 0.9
_HORIZON_BY_DAYS_A_STEP = {0.5: 24, 1: 14, 7: 13, 31: 12, np.inf: 4}


@dataclass(frozen=True)
class SeriesLayout:
    """The columns of the time and of the series, and a customary horizon for dates so far apart."""

    time: str
    series: tuple[str, ...]
    horizon: int

    def advice(self, file: str, target: str, reading: Mapping[str, Any]) -> str:
        """`reading` has the options for reading the file that were given."""
        flags = [("target", target), ("time", self.time), *(("series", name) for name in self.series)]
        flags.append(("horizon", str(self.horizon)))
        for name, value in reading.items():
            flags += ((name, item) for item in (value if isinstance(value, list) else [value]))
        words = " ".join(option(*flag) for flag in flags)
        each = " in each series" if self.series else ""
        return (
            f"This table has one row for each {self.time!r}{each}. If the aim is to predict later dates, "
            f"`train` is the wrong tool, and its score will flatter it. Run: "
            f"sapwood forecast {shlex.quote(file)} {words} --out next.csv"
        )


def find_series(sample: TableSample) -> SeriesLayout | None:
    """A numeric target on a regular grid of dates, with one row a time in each series."""
    rows, options = sample.rows, sample.data.options
    is_amount = rows.y.dtype.is_numeric() and options.task != "classification"
    if not is_amount or {"query", "event"} & options.by_role.keys() or rows.y.n_unique() <= 2:
        return None
    dated = ((cells.name, moments) for cells in rows.X if (moments := _moments(cells)) is not None)
    for time, moments in itertools.islice(dated, _MAX_DATES):
        grid = np.unique(moments)
        if len(grid) < _MIN_LENGTH or np.ptp(grid) / np.diff(grid).min() > 2 * len(sample.data.rows):
            continue  # too few rows to fill a grid so fine
        for key in itertools.islice(_keys(sample, time, moments, len(grid)), _MAX_KEYS_TRIED):
            if step := _usual_step(_whole_series(sample, time, key, grid), time, key):
                days = round(step / (DAY * 1e6), 1)
                horizon = next(steps for most, steps in _HORIZON_BY_DAYS_A_STEP.items() if days <= most)
                return SeriesLayout(time, key, horizon)
    return None


def _moments(cells: pl.Series) -> np.ndarray | None:
    """In microseconds, if the column holds dates, or periods such as 2024-Q1, and no blank."""
    if cells.has_nulls():
        return None
    if is_text(cells) and cells.alias(CELLS).head(1).cast(pl.String).str.contains(r"(19|20)\d\d").all():
        starts = period_starts(cells.cast(pl.String))
        return None if starts is None or starts.has_nulls() else as_numbers(starts)
    return as_numbers(cells) if is_date(cells) else None


def _is_grid(moments: np.ndarray) -> bool:
    """Of distinct moments, in order."""
    if len(moments) < _MIN_LENGTH:
        return False
    steps = np.diff(moments)
    return bool(np.mean(steps <= _EVEN_STEP * np.quantile(steps, 0.1)) >= _MIN_EVEN_SHARE)


def _keys(sample: TableSample, time: str, moments: np.ndarray, n_times: int) -> Iterator[tuple[str, ...]]:
    """The smallest sets of columns that could name the series, judging by the sample."""
    times, n_rows = scrambled(codes_of(moments)), len(sample.data.rows)
    if not n_repeats(times):
        yield ()
        return
    sample = sample.with_ignored()
    hashes = {name: sample.hashes[name] for name in sample.discrete if name != time}
    if "group" in sample.rows.by_role:
        hashes = {sample.data.options.by_role["group"]: cell_hashes(sample.rows.by_role["group"])} | hashes

    def is_dense(series: np.ndarray) -> bool:
        return (len(series) - n_repeats(series)) * n_times <= _MAX_GRID_CELLS_A_ROW * n_rows

    names = [name for name in hashes if is_dense(hashes[name])]
    names.sort(key=lambda name: name in sample.rows.X.columns and not is_text(sample.rows.X[name]))
    terms = {name: scrambled(hashes[name], at) for at, name in enumerate(names)}
    for size in range(1, _MAX_KEY_COLUMNS + 1):
        for key in itertools.combinations(names if size == 1 else names[:_MAX_KEY_CHOICES], size):
            series = np.asarray(sum(terms[name] for name in key))
            if not n_repeats(series + times) and is_dense(series):
                yield key


def _whole_series(sample: TableSample, time: str, key: Sequence[str], grid: np.ndarray) -> Examples:
    """Every row of some of the series; of a single long one, its earliest rows."""
    draw = functools.partial(_some_series, time, key, sample.share, np.quantile(grid, sample.share))
    return concatenate_examples(sample.data.rows.scan([time, *key], draw))


def _some_series(time: str, key: Sequence[str], share: float, latest: float, rows: Examples) -> Examples:
    if share == 1:
        return rows
    if not key:
        moments = _moments(rows.X[time])
        return rows.where(np.zeros(len(rows), bool) if moments is None else moments <= latest)
    # At least a fiftieth, so that a table of a few hundred long series gives some.
    return rows.where(draws_for(row_hashes(rows.X[name] for name in key), 0) < max(share, 0.02))


def _usual_step(rows: Examples, time: str, key: Sequence[str]) -> float | None:
    """In microseconds, if each series has, while it lasts, one row at each time of a regular grid."""
    if not len(rows) or (moments := _moments(rows.X[time])) is None:
        return None
    grid, places = np.unique(moments, return_inverse=True)
    series = codes_of(row_hashes(rows.X[name] for name in key)) if key else np.zeros(len(rows), np.int64)
    if not _is_grid(grid) or len(rows) < _MIN_LENGTH * (series.max() + 1):
        return None
    steps = np.diff(np.sort(series * 2 * len(grid) + places))
    steps = steps[steps < len(grid)]  # the others lead to the next series
    is_regular = steps.all() and np.mean(steps == 1) >= _MIN_CONSECUTIVE_SHARE
    return float(np.median(np.diff(grid))) if is_regular else None
