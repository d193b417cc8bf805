"""On additive data, the true curves lie within the drawn bands, which are not needlessly wide."""

import numpy as np
import pytest

import sapwood

CURVES = (
    lambda x: x,
    lambda x: np.sin(3 * x),
    lambda x: x > 0.2,
    lambda x: x * x,
    lambda x: x / 10,
    np.zeros_like,
)


def errors_and_spreads(kind, seed, n_rows=2000):
    """Curves x rows of each."""
    random = np.random.default_rng(seed)
    X, groups = random.uniform(-1, 1, (len(CURVES), n_rows)), None
    noise = random.logistic(size=n_rows) if kind == "classes" else random.normal(size=n_rows)
    if kind == "groups":  # ten rows share most of their noise, and three of their columns
        groups = np.arange(n_rows) // 10
        X[:3], noise = X[:3, groups], noise[groups] + 0.3 * noise[::-1]
    truth = np.array([curve(x) - np.mean(curve(x)) for curve, x in zip(CURVES, X, strict=True)])
    y = truth.sum(axis=0) + noise
    family = sapwood.AdditiveClassifier if kind == "classes" else sapwood.AdditiveRegressor
    model = family(random_state=seed, n_jobs=1).fit(X.T, y > 0 if kind == "classes" else y, groups=groups)
    curves = model.model_.scorer.terms[: len(CURVES)]
    effects = np.array([curve.effects_of(X)[:, 0] for curve in curves])
    return effects - truth, np.array([curve.spread[curve.cells_of(X)][:, 0] for curve in curves])


@pytest.mark.parametrize("kind", ["numbers", "classes", "groups"])
def test_true_curves_lie_within_their_bands(kind):
    errors, spreads = np.concatenate([errors_and_spreads(kind, seed) for seed in range(6)], axis=-1)
    covered = np.mean(np.abs(errors) <= 1.96 * spreads, axis=1)
    assert covered.mean() > 0.93
    assert covered.min() > 0.85
    assert np.mean(spreads**2) < 1.7**2 * np.mean(errors**2)
