"""How a model does in each segment of the rows, and which differences chance does not explain.

A small segment's own standard error is least when its figure is most extreme, as when a rare event never
happens in it. So a test takes the larger of that error and the one that such a segment usually has.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sapwood.metrics.base import Estimate, weight_shares, weighted_mean
from sapwood.metrics.expectations import Expectations, like_values, means_within
from sapwood.metrics.paired import FALSE_ALARM_RATE, ROUNDING, Difference, tested
from sapwood.metrics.regression import PinballLoss
from sapwood.metrics.scored import ScoredRows

RATES = ("flagged", "false_positive_rate", "false_negative_rate")

_MIN_UNITS, _MAX_ODD = 5, 10
_UNTESTED = Difference(math.nan)


class Figure(NamedTuple):
    """A segment's mean or ratio, from so many independent `units`. Figures are pooled by their `weight`."""

    value: float = math.nan
    standard_error: float | None = None
    weight: float = 0.0
    units: float = 0.0


class Losses(NamedTuple):
    """A segment's `loss`, that of its own `baseline`, their `ratio`, and its `excess` over the others' ratio.

    The excess has a p-value below 1 only if the model does worse there.
    """

    loss: float
    baseline: float
    ratio: Figure
    excess: Difference


def threshold_for(tests: Iterable[Difference]) -> float:
    """The p-value below which to mark, so that chance marks any of these one time in twenty (Bonferroni)."""
    return FALSE_ALARM_RATE / max(sum(test.standard_error is not None for test in tests), 1)


def losses_by_segment(segments: Iterable[ScoredRows]) -> list[Losses]:
    """Worse means that the model gains less on the segment's own baseline than in the other segments.

    Large errors alone may only mean large amounts. A small gain alone may only mean that the segments already
    say most of what the model knows, so the loss must also clearly exceed the others' or the baseline's.
    """
    losses, baselines, ratios, queries = [], [], [], []
    for rows in segments:
        model, constant = rows.losses()
        units = _units(weight_shares(rows.labels), rows.clusters)
        losses.append(Figure(model.value, model.standard_error, _weights(rows).sum(), units))
        baselines.append(constant.value)
        ratios.append(_ratio(model, constant, rows, losses[-1]))
        queries += [] if rows.labels.query is None else [np.unique(rows.labels.query)]
    # A part of a query is a shorter list, so segments that cut queries cannot be compared.
    cuts_queries = bool(queries) and np.bincount(np.concatenate(queries)).max() > 1
    excesses = [_UNTESTED] * len(ratios) if cuts_queries else against_the_others(ratios)
    found = []
    for at, (ratio, excess, rise) in enumerate(
        zip(ratios, excesses, against_the_others(losses), strict=True)
    ):
        if excess.standard_error is not None:
            harm = tested(ratio.value - 1, ratio.standard_error or 0.0, ratio.units - 1)
            excess = excess._replace(p_value=max(_if_above(excess), min(_if_above(rise), _if_above(harm))))
        found.append(Losses(losses[at].value, baselines[at], ratio, excess))
    return found


def rates_of(rows: ScoredRows) -> dict[str, Figure]:
    """The `RATES` of two classes."""
    outcomes = rows.outcomes
    is_positive, is_flagged = outcomes.is_positive, outcomes.is_flagged
    cases = (is_flagged, np.ones(len(rows), bool)), (is_flagged, ~is_positive), (~is_flagged, is_positive)
    return {name: _rate(rows, *case) for name, case in zip(RATES, cases, strict=True)}


def against_the_others(figures: Sequence[Figure]) -> list[Difference]:
    """Each figure less the pooled figure of the other segments.

    One odd segment would make all the rest differ from the pool, so a difference must also hold once the
    clearly odd ones have left it.
    """
    known = [at for at, own in enumerate(figures) if own.standard_error is not None]
    differences = [_UNTESTED] * len(figures)
    if len(known) < 2:
        return differences
    values, errors, weights, units = np.array([figures[at] for at in known]).T
    unit = float(np.abs(values).max()) or 1.0  # so that squares fit in a float
    values, errors, weights = values / unit, errors / unit, weights / weights.max()
    usual_variance = np.average(errors**2 * units, weights=weights)  # of one unit
    variances = np.maximum(errors**2, usual_variance / units)

    def against(pool: np.ndarray) -> list[Difference]:
        others = (1 - np.eye(len(known))) * pool
        totals = others @ weights
        gaps = values - others @ (weights * values) / totals
        gaps[np.abs(gaps) <= ROUNDING * np.abs(values)] = 0
        spreads = np.sqrt(variances + others @ (weights**2 * variances) / totals**2)
        return [
            tested(gap * unit, spread * unit, fewest - 1) if fewest >= _MIN_UNITS else _UNTESTED
            for gap, spread, fewest in zip(gaps, spreads, np.minimum(units, others @ units), strict=True)
        ]

    pool = np.ones(len(known), bool)
    against_all = against_usual = against(pool)
    for _ in range(min((len(known) - 1) // 2, _MAX_ODD)):
        p_values = np.where(pool, [own.p_value for own in against_usual], 1)
        if p_values.min() >= threshold_for(against_all):
            break
        pool[p_values.argmin()] = False
        against_usual = against(pool)
    for at, first, last in zip(known, against_all, against_usual, strict=True):
        differences[at] = first._replace(p_value=max(first.p_value, last.p_value))
    return differences


def biases(rows: ScoredRows, found: Expectations, members: Sequence[np.ndarray]) -> list[Difference]:
    """Actual less expected, in each segment. Its usual error is that of rows with like expectations."""
    if isinstance(rows.own_loss, PinballLoss):  # a quantile is not meant to match the mean
        return [_UNTESTED] * len(members)
    unit = float(np.abs([found.actual, found.expected]).max()) or 1.0
    misses, weights = (found.actual - found.expected) / unit, _weights(rows)
    variances = means_within(like_values(found.expected), misses**2, weights)
    shared = 0.0 if rows.clusters is None else _correlation_within(rows.clusters, misses, variances)
    differences = []
    for own in members:
        shares, clusters = weights[own] / weights[own].sum(), _clusters_of(rows, own)
        (mean, error), units = weighted_mean(misses[own], shares, clusters), _units(shares, clusters)
        if error is None or units < _MIN_UNITS:
            differences.append(Difference(mean * unit))
        else:
            spreads = shares * np.sqrt(variances[own])
            together = spreads if clusters is None else np.bincount(clusters, spreads)
            error = max(error, math.sqrt((1 - shared) * spreads @ spreads + shared * together @ together))
            differences.append(tested(round(mean, 12) * unit, error * unit * rows.widening, units - 1))
    return differences


def _correlation_within(clusters: np.ndarray, misses: np.ndarray, variances: np.ndarray) -> float:
    """Between two rows of one cluster."""
    found, most = (
        np.sum(np.bincount(clusters, own) ** 2) - own @ own for own in (misses, np.sqrt(variances))
    )
    return float(np.clip(found / most, 0, 1)) if most > 0 else 0.0


def _if_above(difference: Difference) -> float:
    return difference.p_value if difference.value > 0 else 1.0


def _ratio(model: Estimate, constant: Estimate, rows: ScoredRows, loss: Figure) -> Figure:
    if not constant.value > 0 or model.influences is None or constant.influences is None:
        return Figure()
    ratio, shares = model.value / constant.value, weight_shares(rows.labels)
    influences = (model.influences - ratio * constant.influences) / constant.value
    error = Estimate.of(ratio, influences, shares, rows.clusters).standard_error
    return Figure(ratio, error, loss.weight * constant.value, loss.units)


def _rate(rows: ScoredRows, happened: np.ndarray, among: np.ndarray) -> Figure:
    if not among.any():
        return Figure()
    weights, clusters = _weights(rows)[among], _clusters_of(rows, among)
    shares = weights / weights.sum()
    rate, error = weighted_mean(1.0 * happened[among], shares, clusters)
    return Figure(
        min(max(rate, 0.0), 1.0), error and error * rows.widening, weights.sum(), _units(shares, clusters)
    )


def _weights(rows: ScoredRows) -> np.ndarray:
    return np.ones(len(rows)) if rows.labels.weight is None else rows.labels.weight


def _clusters_of(rows: ScoredRows, chosen: np.ndarray) -> np.ndarray | None:
    return None if rows.clusters is None else np.unique(rows.clusters[chosen], return_inverse=True)[1]


def _units(shares: np.ndarray, clusters: np.ndarray | None) -> float:
    """Kish's effective number of rows, or of clusters."""
    shares = shares if clusters is None else np.bincount(clusters, shares)
    return round(1 / float(shares @ shares), 6)
