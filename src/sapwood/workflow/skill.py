"""Whether a model does better than its baseline on the scored rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import MeanMetric, weight_shares, weighted_mean
from sapwood.metrics.evaluation import Score

_CLEARLY = 2.5  # standard errors, since several metrics each get a chance
_PLAINLY = 0.1  # a share of the baseline's loss, which counts even where the rows are too few to be sure


def gains_on(
    metric: MeanMetric, labels: Labels, outputs: np.ndarray, constant: Sequence[float]
) -> np.ndarray:
    """How much better each row does under the outputs than under a constant prediction."""
    metric = replace(metric, unit=metric.in_units_of(labels.y).unit)
    guesses = np.broadcast_to(constant, outputs.shape)
    ours, theirs = (metric.row_values(labels, own, "identity") for own in (outputs, guesses))
    return np.asarray(ours - theirs if metric.higher_is_better else theirs - ours)


def has_skill(main: Score, gains: Sequence[np.ndarray], labels: Labels, groups: np.ndarray | None) -> bool:
    """By the `main` score, or by any other metric for which there are each row's `gains`."""
    # A score of order is 1 at best, and moves by more than a loss does by chance.
    plainly = 2 * _PLAINLY * (1 - main.baseline) if main.higher_is_better else _PLAINLY * main.baseline
    if not np.ptp(labels.y):  # on one class or value, any shift towards it would look certain
        return _gain(main) > plainly
    if _gain(main) > plainly or is_clearly_better(main):
        return True
    estimates = (weighted_mean(own, weight_shares(labels), groups) for own in gains)
    return any(error is not None and mean > _CLEARLY * error + 1e-12 for mean, error in estimates)


def is_clearly_better(score: Score) -> bool:
    error = score.standard_error
    return error is not None and _gain(score) > _CLEARLY * error + 1e-9 * score.baseline


def _gain(score: Score) -> float:
    return score.value - score.baseline if score.higher_is_better else score.baseline - score.value
