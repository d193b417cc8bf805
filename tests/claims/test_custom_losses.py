"""A user's loss fits fresh rows at any scale, and no loss diverges in silence."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from sapwood import GradientBoostingClassifier, GradientBoostingRegressor, SapwoodError, SettingError

pytestmark = pytest.mark.filterwarnings("error")

SETTLED = {"learning_rate": 0.2, "max_leaf_nodes": 8, "column_pairs": False, "random_state": 0, "n_jobs": 1}


def rents(n_rows, seed):
    """The features, the true centre, and a positive target with heavy tails."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 3))
    centre = 9 + 3 * X[:, 0] + 2 * np.abs(X[:, 1])
    return X, centre, np.maximum(centre + 0.5 * random.standard_t(3, n_rows), 1)


(X, _, Y), (X_NEW, CENTRE, Y_NEW) = rents(600, 0), rents(2000, 1)
WEIGHT = np.random.default_rng(2).uniform(0.2, 5, len(Y))


def squared(y, score):
    return score - y, np.ones(len(y))


def relative(y, score):
    return (score - y) / y**2, y**-2.0


def pseudo_huber(y, score):
    length = np.hypot(1, score - y)
    return (score - y) / length, length**-3


def log_cosh(y, score):
    return np.tanh(score - y), 1 - np.tanh(score - y) ** 2


def fair(y, score):
    return (score - y) / (1 + np.abs(score - y)), (1 + np.abs(score - y)) ** -2


def absolute(y, score):
    return np.sign(score - y), np.ones(len(y))


def poisson(y, score):
    return np.exp(score) - y, np.exp(score)


def logistic(y, score):
    return expit(score) - y, expit(score) * expit(-score)


def cross_entropy(y, scores):
    shares = softmax(scores, axis=1)
    return shares - np.eye(scores.shape[1])[y], shares * (1 - shares)


def times(factor, loss):
    return lambda y, score: tuple(factor * values for values in loss(y, score))


@pytest.mark.parametrize(
    ("kind", "loss", "y"),
    [
        (GradientBoostingRegressor, squared, Y),
        (GradientBoostingRegressor, relative, Y),
        (GradientBoostingRegressor, log_cosh, 100 * Y),
        (GradientBoostingRegressor, poisson, np.floor(Y - 7).clip(0)),
        (GradientBoostingClassifier, logistic, Y > 12),
        (GradientBoostingClassifier, cross_entropy, np.digitize(Y, [9, 12])),
    ],
)
@pytest.mark.parametrize("stops", [{}, {"early_stopping": True, "validation_fraction": 0.2}])
def test_a_losss_scale_does_not_change_the_model(kind, loss, y, stops):
    usual, *scaled = (
        kind(**SETTLED, **stops, n_estimators=15, loss=times(factor, loss)).fit(X, y, WEIGHT).model_
        for factor in (1, 1e-12, 1e12, 3e-60)
    )
    expected = usual.scores(X_NEW)
    assert np.corrcoef(expected[:, -1], CENTRE)[0, 1] > 0.8
    for model in scaled:
        np.testing.assert_allclose(model.scores(X_NEW), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("loss", [pseudo_huber, log_cosh, fair, absolute])
@pytest.mark.parametrize("unit", [1e-9, 1, 100, 1e9])
def test_a_loss_without_curvature_far_out_fits_as_well_as_a_built_in_one(loss, unit):
    def error(loss):
        model = GradientBoostingRegressor(**SETTLED, n_estimators=30, loss=loss).fit(X, unit * Y)
        return np.abs(model.predict(X_NEW) / unit - CENTRE).mean()

    assert error(loss) < 1.25 * max(error("absolute_error"), error("squared_error")) < 0.4


def test_a_robust_loss_takes_the_default_search_an_offset_and_outliers():
    y, offset = 100 * Y + 1e6 * (np.arange(len(Y)) % 50 == 0), 5000 * X[:, 2]
    model = GradientBoostingRegressor(loss=pseudo_huber, random_state=0, validation_fraction=0.3)
    model.fit(X, y + offset, WEIGHT, offset=offset)
    assert np.abs(model.predict(X_NEW, offset=0) / 100 - CENTRE).mean() < 0.3


def test_a_loss_that_is_least_away_from_the_target_is_steadied_too():
    model = GradientBoostingRegressor(**SETTLED, n_estimators=30)
    model.set_params(loss=lambda y, score: log_cosh(1000 * np.log(y), score)).fit(X, Y)
    assert np.abs(np.exp(model.predict(X_NEW) / 1000) - CENTRE).mean() < 0.3


@pytest.mark.parametrize(
    "loss",
    ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", squared, fair],
)
@pytest.mark.parametrize("rate", [4, 1e3, 1e308])
@pytest.mark.parametrize("stops", [False, True])
def test_a_regression_that_diverges_raises(loss, rate, stops):
    model = GradientBoostingRegressor(**SETTLED | {"learning_rate": rate}, n_estimators=20, loss=loss)
    with pytest.raises(SapwoodError, match="diverged"):
        model.set_params(early_stopping=stops).fit(X, Y)


@pytest.mark.parametrize(
    ("loss", "cuts"), [("log_loss", [11]), ("log_loss", [9, 12]), ("exponential", [11]), (logistic, [11])]
)
def test_a_classification_that_diverges_raises(loss, cuts):
    model = GradientBoostingClassifier(learning_rate=20, n_estimators=20, loss=loss)
    with pytest.raises(SapwoodError, match="diverged"):
        model.fit(X, np.digitize(Y, cuts))


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson", "tweedie", squared, fair])
def test_having_nothing_to_learn_is_no_divergence(loss):
    random = np.random.default_rng(3)
    model = GradientBoostingRegressor(n_estimators=30, subsample=0.3, loss=loss, random_state=0)
    for y in (np.full(len(Y), 0.3), random.exponential(size=len(Y)) * (random.random(len(Y)) < 0.2)):
        assert 0 <= np.median(model.fit(X, y).predict(X_NEW)) <= np.quantile(y, 0.97) + 1e-6


@pytest.mark.parametrize(
    ("kind", "loss", "y"),
    [(GradientBoostingRegressor, squared, Y), (GradientBoostingClassifier, logistic, Y > 12)],
)
def test_a_gradient_of_the_wrong_sign_is_refused(kind, loss, y):
    with pytest.raises(SettingError, match="wrong sign"):
        kind(loss=lambda y, score: (-loss(y, score)[0], loss(y, score)[1])).fit(X, y)


@pytest.mark.parametrize("loss", ["gamma", "quantile"])
def test_default_settings_survive_amounts_of_every_size(loss):
    for seed in range(8):
        random = np.random.default_rng(seed)
        rows, is_tiny = random.normal(size=(100, 3)), random.random(100) < 0.03
        y = random.lognormal(0, 3, 100) if loss == "gamma" else np.where(is_tiny, 1e-4, 1.0)
        model = GradientBoostingRegressor(loss=loss, random_state=seed).fit(rows, y)
        assert y.min() <= np.median(model.predict(rows)) <= y.max()
        assert np.isfinite(model.predict_interval(rows)).all()
