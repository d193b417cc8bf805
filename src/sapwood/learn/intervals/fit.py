"""From out-of-fold scores to `Intervals`: the spread, any trend, and the errors that are left."""

import functools
import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sapwood.data.labels import Labels
from sapwood.data.source import Batch, Source
from sapwood.data.split import N_FOLD_IDS, Holdout, Split
from sapwood.learn.intervals.spread import candidate_features, learn_spread, power_law, usual_sizes
from sapwood.learn.intervals.support import learn_support, open_towards
from sapwood.learn.intervals.trend import drift_and_growth, spans_of, wander
from sapwood.learn.out_of_fold import OutOfFold, few_enough
from sapwood.model.fitted import FittedModel
from sapwood.model.intervals import Intervals, Trend
from sapwood.runtime.seeds import uniforms
from sapwood.table.schema import Schema

_MIN_ERRORS = 9
_JITTER_SEED, _HORIZON_SEED, _WANDER_SEED = 1, 2, 3
# A model that reads no time covers the stretch that `train` scores: a quarter as many rows again.
_IDS_AHEAD = N_FOLD_IDS / 4


class _HeldOut(NamedTuple):
    """Some rows' features (features x rows), targets, weights, fold ids and times."""

    block: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    fold_ids: np.ndarray
    times: np.ndarray


def with_intervals(
    model: FittedModel,
    source: Source,
    out_of_fold: OutOfFold,
    monotonic: np.ndarray,
    *,
    is_refitted: bool,
    training: Source | None = None,
) -> FittedModel:
    """The model with intervals from these rows' errors; with none, where they are too few.

    `is_refitted` says that the model has since learned from those rows too. `training` holds all the rows
    that it learned from, if `source` does not.
    """
    unseen = out_of_fold.take(few_enough(len(out_of_fold.rows)))
    if len(unseen.rows) < _MIN_ERRORS:
        return replace(model, intervals=None)
    schema, constrained = model.schema, set(np.flatnonzero(monotonic).tolist())
    gains = model.ensemble.gains(len(schema.features)) if model.is_trees else None
    time_column = source.time_column
    barred = constrained if time_column is None else constrained | {time_column}
    features = candidate_features(schema, gains, barred)
    parts = source.reduce(
        functools.partial(_gather, schema, features, time_column, unseen.rows), operator.add
    )
    held = _HeldOut(*(np.concatenate(own, axis=-1) for own in zip(*parts, strict=True)))
    weights, predictions = held.weights / held.weights.max(), model.labels_from(unseen.scores)
    has_offset = bool(schema.offsets)
    support = learn_support(training or source, source.ordering == "time", has_offset)
    if training is not None:
        support = support.joined(learn_support(source, source.ordering == "time", has_offset))

    # A count stands for the unit around it, so that rounding a bound gives the count's own quantile.
    y = held.y + (uniforms(_JITTER_SEED, 0, len(held.y)) - 0.5) * support.is_whole
    is_log = model.link == "exp" and bool(min(held.y.min(), predictions.min()) > 0)
    errors, floor, power = np.log(y / predictions) if is_log else y - predictions, 0.0, 0.0
    if support.lowest >= 0 and not is_log:
        floor, power = power_law(usual_sizes(errors), predictions, weights)
        errors = errors / (np.maximum(predictions, 0) + floor) ** power
    # Under a constraint the trees see nothing that moves with it, the prediction included.
    block = np.vstack([held.block, predictions * (not constrained)])
    split = Split(held.fold_ids, source.ordering).anew()
    spread = learn_spread(schema, features, block, Labels(usual_sizes(errors), weights), split)
    errors, trend = errors / spread.out_of_fold, None

    clusters = np.arange(len(y)) if source.ordering == "rows" else split.fold_ids
    if source.ordering == "time":
        reads_time = time_column not in {None, *constrained} and bool(np.isfinite(held.times).all())
        errors, trend, clusters = _without_trend(errors, held, source, unseen.folds, reads_time, is_refitted)
        if not (constrained and power):  # whose bounds are monotone only when held at 0
            support = open_towards(support, trend.drift, held.y)
        trend = trend if reads_time and (trend.drift or trend.growth) else None
    errors = _equally_weighted(errors, weights, clusters)
    intervals = Intervals(
        spread.features, spread.trees, errors, is_log, spread.encodings, floor, power, trend, support
    )
    return replace(model, intervals=intervals)


def validation_split(n_rows: int, training: Source | Split) -> Split:
    """For the user's validation rows, whose groups are unknown; neighbours are the likeliest to share one."""
    order = np.arange(n_rows)
    if training.ordering == "rows":
        order = np.argsort(uniforms(0, 0, n_rows))
    fold_ids = (order[::-1] * N_FOLD_IDS // n_rows).astype(np.uint8)
    return Split(fold_ids, training.ordering, training.time_column)


def _gather(
    schema: Schema, features: np.ndarray, time_column: int | None, rows: np.ndarray, batch: Batch
) -> list[_HeldOut]:
    own = batch.positions_of(rows)
    sample, labels = batch.features.take(own).with_schema(schema), batch.labels.take(own)
    weights = np.ones(len(own)) if labels.weight is None else labels.weight
    times = np.empty(0) if time_column is None else sample.column(time_column).astype(np.float64)
    return [_HeldOut(sample.block(features=features), labels.y, weights, batch.fold_ids[own], times)]


def _without_trend(
    errors: np.ndarray,
    held: _HeldOut,
    source: Source,
    holdouts: tuple[Holdout, ...],
    reads_time: bool,
    is_refitted: bool,
) -> tuple[np.ndarray, Trend, np.ndarray]:
    """The errors at a horizon of 0, their trend, and their spans of time.

    For a model that cannot read the time, the errors are moved to horizons drawn at random.
    """
    times = held.times if reads_time else -(held.fold_ids & 255).astype(np.float64)
    folds = np.zeros(len(errors), np.int64)
    for index, holdout in enumerate(holdouts):
        folds[holdout.validates(held.fold_ids)] = index
    starts = np.full(folds.max() + 1, np.inf)
    np.minimum.at(starts, folds, times)
    end = float(starts.min())
    if reads_time:
        latest = functools.partial(_latest_times, source.time_column or 0, (*holdouts, Holdout()))
        ends: np.ndarray = source.reduce(latest, np.fmax)
        *trained, last = ends.tolist()
        # A gap may lie between the last training time and the held-out rows.
        for index, time in enumerate(trained[: len(starts)]):
            starts[index] = time if -np.inf < time < starts[index] else starts[index]
        end = float(last if is_refitted else starts.min())
    horizons = times - starts[folds]
    trend = Trend(source.time_column or 0, end, *drift_and_growth(errors, horizons, folds, held.weights))
    errors = (errors - trend.drift * horizons) / (1 + trend.growth * horizons)
    spans, draws = (
        spans_of(horizons, folds),
        ndtri(uniforms(_WANDER_SEED, 0, len(errors)).clip(1e-3, 1 - 1e-3)),
    )
    errors = errors + wander(errors, spans, len(np.unique(folds)), trend.drift * horizons.mean()) * draws
    if not reads_time:
        errors = errors + uniforms(_HORIZON_SEED, 0, len(errors)) * _IDS_AHEAD * trend.rates(errors)
    return errors, trend, spans


def _latest_times(column: int, holdouts: tuple[Holdout, ...], batch: Batch) -> np.ndarray:
    times = batch.features.column(column).astype(np.float64)
    return np.array([times[own.trains(batch.fold_ids)].max(initial=-np.inf) for own in holdouts])


def _equally_weighted(errors: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """As many rising errors, with the weighted errors' distribution.

    Uneven weights and alike errors in a cluster make the sample worth fewer rows. The conformal margin of
    one row at each end is then that of one such row, which moves the errors outwards.
    """
    order = np.argsort(errors, kind="stable")
    shares, count = weights[order] / weights.sum(), len(errors)
    levels = np.cumsum(shares) - shares / 2
    variance = float(np.sum(np.bincount(clusters[order], shares * (levels - 0.5)) ** 2))
    n_clusters = len(np.unique(clusters))
    variance *= n_clusters / max(n_clusters - 1, 1)
    worth = min(count, 1 / (12 * variance)) if variance else count
    wanted = (np.arange(1, count + 1) / (count + 1) * (worth + 1) - 0.5) / worth
    return np.asarray(errors[order][np.searchsorted(np.cumsum(shares)[:-1], wanted)])
