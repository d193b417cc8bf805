"""A date that orders a table's rows, where later rows are harder to predict than random ones."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sapwood.data.split import holdout_of, split_by
from sapwood.files.cells.text import CELLS
from sapwood.runtime.errors import DataError
from sapwood.table.dates import DAY
from sapwood.table.frames import as_column
from sapwood.workflow.examples import Examples
from sapwood.workflow.training.structure.cells import (
    as_numbers,
    cell_hashes,
    codes_of,
    draws_for,
    is_date,
    is_missing,
    is_text,
    n_repeats,
    row_hashes,
    scrambled,
    shuffled,
)
from sapwood.workflow.training.structure.probe import SplitProbe
from sapwood.workflow.training.structure.sample import TableSample

_MAX_DATES, _MAX_KEY_COLUMNS, _MAX_KEY_CHOICES = 3, 3, 8
_MIN_MOMENTS, _MIN_LATEST_ROWS = 5, 10
_MAX_MISSING = 0.1
_SORTED = 0.9  # the share of steps in one direction, or the correlation with the rows' order
_MIN_CLASHES, _FEWER_CLASHES = 4, 10
_LATEST = 0.2
_AVERAGED_ROWS, _MAX_AVERAGED_FITS, _HINT = 2000, 3, 0.5
_WORSE_THAN_BETWEEN, _WORSE_THAN_EARLIER = 0.1, 0.3  # as shares of the loss


@dataclass(frozen=True)
class DateOrder:
    """Each row's time. A row without a date counts as `earliest`, so it is never held out."""

    column: str
    earliest: Any

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def __call__(self, rows: Examples) -> pl.Series:
        return rows.X[self.column].alias(CELLS).fill_null(self.earliest).alias(self.column)


def find_date(sample: TableSample, copied: Sequence[str]) -> DateOrder | None:
    """`copied` are the columns in which rows are copies, if any are."""
    rows = sample.rows
    dates = [
        cells
        for cells in rows.X
        if is_date(cells)
        and sample.n_distinct[cells.name] >= _MIN_MOMENTS
        and cells.null_count() <= _MAX_MISSING * len(cells)
        and not sample.splits_queries(cells.name)
    ]
    dates.sort(key=lambda cells: -_sortedness(cells))
    for cells in dates[:_MAX_DATES]:
        key, order = _series_key(sample, cells, copied), DateOrder(cells.name, cells.alias(CELLS).min())
        if key is None and _sortedness(cells) < _SORTED:
            continue
        probe = SplitProbe.of(sample, key or (), copied)
        if probe and _can_split(rows, order, sample.data.task) and _is_worse_later(probe, order, key or ()):
            return order
    return None


def _sortedness(dates: pl.Series) -> float:
    """1 for dates that rise or fall. A file of many long series, or one with local disorder, is near it."""
    moments = codes_of(as_numbers(dates)[~is_missing(dates)])
    steps = np.sign(np.diff(moments))
    one_way = max(np.sum(steps > 0), np.sum(steps < 0)) / np.count_nonzero(steps)
    return float(max(one_way, abs(np.corrcoef(moments, np.arange(len(moments)))[0, 1])))


def _series_key(sample: TableSample, dates: pl.Series, copied: Sequence[str]) -> tuple[str, ...] | None:
    """The fewest categories that identify a row together with its date, where chance would not have them."""
    rows, dated = sample.rows, np.flatnonzero(~is_missing(dates))
    if copied:
        dated = dated[np.unique(row_hashes(rows.X[name] for name in copied)[dated], return_index=True)[1]]
    if "query" in rows.by_role:  # a query's rows share its date
        dated = dated[np.unique(cell_hashes(rows.by_role["query"])[dated], return_index=True)[1]]
    moments = sample.hashes[dates.name][dated]
    if not n_repeats(moments):
        return () if _is_timeline(as_numbers(dates)[dated]) else None
    names = [name for name in sample.discrete if name != dates.name]
    names.sort(key=lambda name: (not is_text(rows.X[name]), -sample.n_distinct[name]))
    given = cell_hashes(rows.by_role["group"])[dated] if "group" in rows.by_role else np.zeros_like(moments)
    by_chance = shuffled(moments, 0)
    for size in range(_MAX_KEY_COLUMNS + 1):
        for key in itertools.combinations(names if size == 1 else names[:_MAX_KEY_CHOICES], size):
            series = sum((scrambled(sample.hashes[name][dated], at) for at, name in enumerate(key)), given)
            clashes = n_repeats(series + moments)
            if clashes * _FEWER_CLASHES < len(moments) and (
                n_repeats(series + by_chance) >= max(_FEWER_CLASHES * clashes, _MIN_CLASHES * (size + 1))
            ):
                return key
    return None


def _is_timeline(moments: np.ndarray) -> bool:
    """Of distinct moments: they have times of day, or are denser than a few birthdays would be."""
    steps = np.diff(np.sort(moments))
    by_chance = len(moments) ** 2 * steps.min() / (2 * steps.sum())
    return bool(by_chance >= 2 * _MIN_CLASHES or (steps % (DAY * 1e6)).any())


def _can_split(rows: Examples, order: DateOrder, task: str) -> bool:
    """Whether the split, and another within its training rows, would leave rows to learn and to score."""
    for _ in range(2):
        groups = as_column(rows.by_role["group"], "group") if "group" in rows.by_role else None
        try:
            split = split_by(groups, as_column(order(rows), "time"), None, 0)
        except DataError:
            return False
        holdout, targets = holdout_of(_LATEST), cell_hashes(rows.y)
        trains, validates = holdout.trains(split.fold_ids), holdout.validates(split.fold_ids)
        rows = rows.where(trains)
        knows_a_class = task != "classification" or np.isin(targets[validates], targets[trains]).any()
        if rows.y.n_unique() < 2 or not knows_a_class:
            return False
    return True


def _is_worse_later(probe: SplitProbe, order: DateOrder, key: Sequence[str]) -> bool:
    rows, moments = probe.rows, as_numbers(order(probe.rows))
    is_late = moments >= np.quantile(moments, 1 - _LATEST, method="higher")
    if min(is_late.sum(), (~is_late).sum()) < _MIN_LATEST_ROWS:
        return False
    series = codes_of(row_hashes(rows.X[name] for name in key)) if key else None

    @functools.cache
    def at_random(salt: int) -> np.ndarray:
        as_many = draws_for(rows.positions, 100 + salt) >= is_late.mean()  # as the fit on earlier rows has
        return probe.losses(may_learn=as_many, series=series, moments=moments, salt=salt)

    @functools.cache
    def by_time(without: str | None, salt: int) -> np.ndarray:
        return probe.losses(may_learn=~is_late, without=without, series=series, salt=salt)

    def is_worse(without: str | None, n_fits: int, doubt: float) -> bool:
        theirs = np.mean([at_random(salt) for salt in range(n_fits)], axis=0)
        ours = np.mean([by_time(without, salt) for salt in range(n_fits)], axis=0)
        rise, error = probe.mean(ours - theirs, is_late)
        if probe.is_clear(rise, doubt * error, probe.mean(theirs, is_late)[0], _WORSE_THAN_BETWEEN):
            return True
        # Rows may also grow harder, even for a model that has seen their neighbours.
        (later, error), (earlier, other) = probe.mean(ours, is_late), probe.mean(theirs, ~is_late)
        return later > (1 + _WORSE_THAN_EARLIER) * earlier and probe.is_clear(
            later - earlier, doubt * math.hypot(error, other), earlier, _WORSE_THAN_EARLIER
        )

    # Fits to few rows differ by luck, so where the first shows a hint, several are averaged.
    n_fits = min(_AVERAGED_ROWS // len(rows) + 1, _MAX_AVERAGED_FITS)
    # A tree carries the noise of the last few dates into all later rows, but not if it goes without the date.
    return is_worse(None, 1, _HINT) and is_worse(None, n_fits, 1) and is_worse(order.column, n_fits, 1)
