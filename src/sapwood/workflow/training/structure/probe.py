"""Quick fits to a sample, whose out-of-fold losses show what one way of splitting gains over another."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from sapwood.data.labels import read_row_inputs
from sapwood.files.cells.text import CELLS
from sapwood.metrics.base import weighted_mean
from sapwood.table.dates import DAY
from sapwood.table.frames import as_table
from sapwood.workflow.examples import Examples
from sapwood.workflow.training.structure.booster import N_BINS, boosted_means
from sapwood.workflow.training.structure.cells import (
    as_numbers,
    cell_hashes,
    codes_of,
    draws_for,
    is_date,
    is_ordered,
    is_text,
    row_hashes,
    scrambled,
)
from sapwood.workflow.training.structure.sample import TableSample

MIN_ROWS = 50

_MAX_ROWS, _MAX_FEATURES, _MAX_CLASSES = 6000, 16, 4
_FEW_ROWS = 1000  # below which a fit needs more than half of them
_MIN_SAMPLED_KEYS = 20
_PRIOR_ROWS = 10
_MAX_TELLING_COLUMNS, _MAX_TELLING_SHARE = 8, 0.999
_MIN_CYCLES = 1.9
_WINDOWS = (2, 16)  # of neighbours on each side
_CLEARLY = 2.5  # standard errors
_SHARE_OF_SKILL, _MIN_SHARE_OF_VARIANCE = 0.3, 0.01


class ProbeFeature(NamedTuple):
    """`codes` are bins, or a category's numbers. A date's calendar parts have no `column`."""

    column: str | None
    codes: np.ndarray
    is_category: bool = False


@dataclass(frozen=True, eq=False)
class SplitProbe:
    """`y` is outputs x rows. The weights average 1. `columns` are all that a model would see."""

    rows: Examples
    y: np.ndarray
    weights: np.ndarray
    features: list[ProbeFeature]
    columns: list[pl.Series]

    @classmethod
    def of(cls, sample: TableSample, key: Sequence[str], copied: Sequence[str]) -> "SplitProbe | None":
        """On rows that keep the values of `key` whole, if there are many. Copies in `copied` count once."""
        rows, share = sample.rows, _MAX_ROWS / len(sample.data.rows)
        if share < 1:
            n_keys = len(np.unique(row_hashes(rows.X[name] for name in key)))
            if n_keys * share >= _MIN_SAMPLED_KEYS or n_keys > len(rows) / 4:
                rows = sample.by_values_of(key, share)
        if copied:
            firsts = np.unique(row_hashes([*(rows.X[name] for name in copied), rows.y]), return_index=True)[1]
            rows = rows.where(np.isin(np.arange(len(rows)), firsts))
        rows = rows.where(draws_for(rows.positions, 1) * len(rows) < _MAX_ROWS)
        if len(rows) < MIN_ROWS:
            return None
        y, weights = outcomes_of(rows, sample.data.task), rows.weights
        weights = np.ones(len(rows)) if weights is None else weights / weights.max()
        seen = [cells for cells in rows.X if cells.name not in sample.data.ignored]
        features = list(_features(seen, sample.data.options.categorical))
        features.sort(key=lambda feature: -share_explained(feature.codes, y))
        return cls(rows, y, weights / weights.mean(), features[:_MAX_FEATURES], seen)

    def losses(
        self,
        units: np.ndarray | None = None,
        may_learn: np.ndarray | bool = True,
        without: str | None = None,
        series: np.ndarray | None = None,
        moments: np.ndarray | None = None,
        salt: int = 0,
    ) -> np.ndarray:
        """Each row's squared error, from folds that keep `units` whole; by default the user's groups.

        A full model learns more detail than the booster. To stand in for that, a prediction is corrected by
        the errors in the row's `series`, and by those of its neighbours in `moments`.
        """
        if units is None:
            units = self.rows.positions if self.groups is None else self.groups
        folds = codes_of(scrambled(units, 2 + salt)) % (4 if len(self.rows) < _FEW_ROWS else 2)
        features = [own for own in self.features if without is None or own.column != without]
        losses = np.full(len(self.rows), self.variance)
        for fold in np.unique(folds):
            if not (learns := (folds != fold) & may_learn).any():
                continue
            bins = np.array([self._bins(own, learns) for own in features], np.intp).reshape(-1, len(folds))
            errors = self.y - boosted_means(bins, self.y, self.weights, learns)
            if series is not None:
                errors = _corrected(
                    errors, learns, [_neighbour_means(errors, learns, series, None, len(folds))]
                )
            if moments is not None:
                lines = [np.zeros(len(folds), np.intp), *([] if series is None else [series])]
                means = [_neighbour_means(errors, learns, own, moments, n) for own in lines for n in _WINDOWS]
                errors = _corrected(errors, learns, means)
            losses[folds == fold] = (errors[:, folds == fold] ** 2).sum(axis=0)
        return losses

    def recognised(self, entities: np.ndarray) -> np.ndarray:
        """For each row, the entity of the nearest other row, by the columns that tell entities apart."""
        from scipy.spatial import KDTree

        axes = []
        for cells in self.columns:
            if is_ordered(cells) or is_text(cells):
                ranks = _ranks(as_numbers(cells) if is_ordered(cells) else cell_hashes(cells))
                if (share := min(share_explained(entities, ranks[None]), _MAX_TELLING_SHARE)) > 0:
                    axes.append((share, ranks * np.sqrt(share / (1 - share))))
        axes.sort(key=lambda axis: -axis[0])
        if not axes:
            return np.full(len(entities), entities.max() + 1)
        points = np.array([values for _, values in axes[:_MAX_TELLING_COLUMNS]]).T
        first, second = KDTree(points).query(points, k=2)[1].T
        return np.asarray(entities[np.where(first == np.arange(len(points)), second, first)])

    @property
    def groups(self) -> np.ndarray | None:
        groups = self.rows.by_role.get("group", self.rows.by_role.get("query"))
        return None if groups is None else codes_of(cell_hashes(groups))

    @property
    def variance(self) -> float:
        means = np.average(self.y, axis=1, weights=self.weights)
        return float(np.average(((self.y - means[:, None]) ** 2).sum(axis=0), weights=self.weights))

    def mean(self, values: np.ndarray, among: np.ndarray) -> tuple[float, float]:
        """With its standard error."""
        weights, groups = self.weights[among], self.groups
        mean, error = weighted_mean(
            values[among], weights / weights.sum(), None if groups is None else groups[among]
        )
        return mean, np.inf if error is None else error

    def is_clear(self, rise: float, error: float, loss: float, min_share: float) -> bool:
        """Whether a rise in `loss` is beyond chance, and a good part of it or of the probe's skill."""
        matters = min(min_share * loss, _SHARE_OF_SKILL * (self.variance - loss))
        return rise > max(_CLEARLY * error, matters, _MIN_SHARE_OF_VARIANCE * self.variance)

    def _bins(self, feature: ProbeFeature, learns: np.ndarray) -> np.ndarray:
        """Categories are put in the order of their mean outcomes."""
        if not feature.is_category:
            return feature.codes
        codes, size = feature.codes[learns], feature.codes.max() + 1
        sums = np.bincount(codes, self.y[0, learns] - self.y[0, learns].mean(), size)
        return _binned((sums / (np.bincount(codes, minlength=size) + _PRIOR_ROWS))[feature.codes])


def outcomes_of(rows: Examples, task: str) -> np.ndarray:
    """Any target as outputs x rows that suit the squared error, and in which no outlier decides."""
    if task == "classification":
        codes = codes_of(cell_hashes(rows.y))
        commonest = np.argsort(-np.bincount(codes), kind="stable")
        return np.asarray(codes == commonest[: max(len(commonest) - 1, 1)][:_MAX_CLASSES, None], float)
    if "event" in rows.by_role:  # martingale residuals, from the Nelson-Aalen hazard
        events = read_row_inputs({"event": rows.by_role["event"]}, as_table(rows.X))["event"]
        times = codes_of(as_numbers(rows.y))
        at_risk = np.bincount(times)[::-1].cumsum()[::-1]
        return np.asarray(events - (np.bincount(times, events) / at_risk).cumsum()[times])[None]
    return _ranks(as_numbers(rows.y))[None]


def share_explained(codes: np.ndarray, y: np.ndarray) -> float:
    """The share of the variance of `y`, outputs x rows, that equal codes have in common; 0 by chance."""
    counts = np.bincount(codes)
    freedom, total = len(codes) - np.count_nonzero(counts), y.var(axis=1).sum()
    if not (freedom and total):
        return 0.0
    within = sum(((own - np.bincount(codes, own)[codes] / counts[codes]) ** 2).sum() for own in y)
    return float(1 - within / freedom / (total * len(codes) / (len(codes) - 1)))


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, with ties at their middle and NaN last."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[codes] / len(values))


def _binned(values: np.ndarray) -> np.ndarray:
    codes = codes_of(values)
    return codes if codes.max() < N_BINS else (_ranks(values) * N_BINS).astype(np.intp)


def _features(columns: list[pl.Series], categorical: Collection[str]) -> Iterator[ProbeFeature]:
    for cells in columns:
        if is_text(cells) or (cells.name in categorical and is_ordered(cells)):
            codes = codes_of(cell_hashes(cells))
            if 2 * codes.max() < len(codes):  # rarer categories would only be learned by heart
                yield ProbeFeature(cells.name, codes, is_category=True)
        elif is_ordered(cells):
            yield ProbeFeature(cells.name, _binned(as_numbers(cells)))
        if is_date(cells) and cells.count():
            yield from (ProbeFeature(None, _binned(as_numbers(part))) for part in _calendar_parts(cells))


def _calendar_parts(dates: pl.Series) -> list[pl.Series]:
    """Those that come round several times. Any other only stands for the date itself."""
    dates = dates.alias(CELLS)
    calendar, days = dates.dt, np.ptp(as_numbers(dates.drop_nulls())) / (DAY * 1e6)
    cycles = [(365, calendar.month), (365, calendar.ordinal_day), (30, calendar.day), (7, calendar.weekday)]
    cycles += [(1, calendar.hour)] if dates.dtype != pl.Date else []
    return [part() for length, part in cycles if days >= _MIN_CYCLES * length]


def _neighbour_means(
    errors: np.ndarray, learns: np.ndarray, series: np.ndarray, moments: np.ndarray | None, window: int
) -> np.ndarray:
    """For each row, the mean error of the `window` other learning rows on each side of it in its series."""
    order = np.argsort(series, kind="stable") if moments is None else np.lexsort((moments, series))
    known = order[learns[order]]
    sums = np.pad(errors[:, known].cumsum(axis=1), ((0, 0), (1, 0)))
    before = np.empty(len(order), np.intp)
    before[order] = learns[order].cumsum() - learns[order]
    first = np.maximum(before - window, np.searchsorted(series[known], series))
    stop = np.minimum(before + learns + window, np.searchsorted(series[known], series, "right"))
    return np.asarray((sums[:, stop] - sums[:, first] - errors * learns) / (stop - first - learns + 1))


def _corrected(errors: np.ndarray, learns: np.ndarray, hints: list[np.ndarray]) -> np.ndarray:
    """What is left of the errors after a regression on the hints, none of which may count against them."""
    design = np.array([hint[:, learns].ravel() for hint in hints]).T
    slopes = np.linalg.lstsq(design, errors[:, learns].ravel())[0].clip(0, 1)
    return np.asarray(errors - sum(slope * hint for slope, hint in zip(slopes, hints, strict=True)))
