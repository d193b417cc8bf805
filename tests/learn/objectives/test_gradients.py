"""Each loss's gradient and hessian against finite differences of the loss, written out plainly."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.metrics import mean_tweedie_deviance

from sapwood.data.labels import Labels
from sapwood.learn.objectives import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from sapwood.learn.objectives.base import LabelStats
from sapwood.learn.objectives.kernels import unpack_gradients
from sapwood.metrics.regression import TweedieDeviance

STEP = 1e-4


def tweedie(power):
    return lambda y, s: np.exp((2 - power) * s) / (2 - power) - y * np.exp((1 - power) * s) / (1 - power)


SMOOTH = [
    ("squared_error", {}, lambda y, s: (y - s) ** 2 / 2),
    ("poisson", {}, lambda y, s: np.exp(s) - y * s),
    ("gamma", {}, lambda y, s: s + y * np.exp(-s)),
    *(("tweedie", {"power": power}, tweedie(power)) for power in (1.1, 1.5, 1.9)),
    ("log_loss", {}, lambda y, s: np.logaddexp(0, s) - y * s),
    ("exponential", {}, lambda y, s: np.exp(-(2 * y - 1) * s / 2)),
]
# Their leaves take quantiles, so their hessians are not used.
ROBUST = [
    ("absolute_error", {"smoothing": 1e-9}, lambda y, s: abs(y - s) / 2),
    ("quantile", {"smoothing": 1e-9, "alpha": 0.8}, lambda y, s: np.maximum(0.8 * (y - s), 0.2 * (s - y))),
    ("huber", {"delta": 2.0}, lambda y, s: np.where(abs(y - s) < 2, (y - s) ** 2 / 2, 2 * abs(y - s) - 2)),
]


def stored(objective, labels, scores):
    out = np.empty(scores.shape, np.int64)
    objective.write_gradients(labels, scores, slice(0, len(labels)), out)
    gradient, hessian = unpack_gradients(out)
    return gradient * objective.gradient_unit, hessian * objective.hessian_unit


def test_every_loss_is_checked():
    assert {name for name, *_ in SMOOTH + ROBUST} == {*REGRESSION_LOSSES, *CLASSIFICATION_LOSSES}


@pytest.mark.parametrize(("name", "fields", "loss"), SMOOTH + ROBUST)
def test_gradients_match_finite_differences(name, fields, loss):
    random = np.random.default_rng(0)
    y, score, weight = random.gamma(2, 2, 200), random.normal(1, 1, 200), random.uniform(0.5, 2, 200)
    objective = (REGRESSION_LOSSES | CLASSIFICATION_LOSSES)[name](**fields)
    if name in CLASSIFICATION_LOSSES:
        y = (y > 3) * 1.0
    elif not objective.is_robust:
        y *= (y > 2) | (name == "gamma")
        totals = [Fraction(len(y)), Fraction(y.sum())]
        objective = objective.for_labels(LabelStats(len(y), totals, y.min(), y.max(), 1.0))
    labels = Labels(y.astype(np.uint16) if name in CLASSIFICATION_LOSSES else y, weight)
    gradient, hessian = stored(objective, labels, score[None])
    below, at, above = (weight * loss(y, score + step) for step in (-STEP, 0, STEP))
    np.testing.assert_allclose(gradient[0], (above - below) / (2 * STEP), rtol=1e-5, atol=1e-5)
    if not objective.is_robust:
        np.testing.assert_allclose(hessian[0], (above - 2 * at + below) / STEP**2, rtol=1e-4, atol=1e-4)


def test_softmax_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    y, scores = random.integers(0, 3, 50).astype(np.uint16), random.normal(size=(3, 50))
    gradient, hessian = stored(CLASSIFICATION_LOSSES["log_loss"](3), Labels(y), scores)
    for code, direction in enumerate(np.eye(3)[:, :, None]):
        moved = (scores + step * direction for step in (-STEP, 0, STEP))
        below, at, above = (logsumexp(own, axis=0) - own[y, np.arange(50)] for own in moved)
        np.testing.assert_allclose(gradient[code], (above - below) / (2 * STEP), atol=1e-6)
        np.testing.assert_allclose(hessian[code], 3 / 2 * (above - 2 * at + below) / STEP**2, atol=1e-5)


@pytest.mark.parametrize("power", [1, 1.2, 1.5, 2])
def test_deviance_matches_scikit_learn(power):
    y, predicted, weight = np.random.default_rng(0).gamma(2, 500, (3, 100))
    y *= (y > 500) | (power == 2)
    expected = mean_tweedie_deviance(y, predicted, sample_weight=weight, power=power)
    metric, labels = TweedieDeviance(power=power).in_units_of(y), Labels(y, weight)
    assert metric(labels, predicted[:, None]) == pytest.approx(expected)
    assert metric(labels, np.log(predicted)[:, None], "exp") == pytest.approx(expected)
