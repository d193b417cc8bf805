import numpy as np
import pytest

import sapwood


def table(n_rows, seed):
    """The noise is five times as wide where the second column is positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 3 * X[:, 0] + np.where(X[:, 1] > 0, 2.5, 0.5) * rng.normal(size=n_rows)


X, y = table(3000, 0)
X_new, y_new = table(8000, 1)


def covered(model, coverage, rows=slice(None)):
    lower, upper = model.predict_interval(X_new[rows], coverage).T
    return np.mean((lower <= y_new[rows]) & (y_new[rows] <= upper))


@pytest.fixture(scope="module")
def boosted():
    return sapwood.GradientBoostingRegressor(random_state=0).fit(X, y)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: sapwood.AutoRegressor(random_state=0).fit(X, y),
        lambda: sapwood.RandomForestRegressor(50, random_state=0).fit(X, y),
        lambda: sapwood.BaggingRegressor(n_estimators=50, random_state=0).fit(X, y),
        lambda: sapwood.DecisionTreeRegressor(ccp_alpha="cv", random_state=0).fit(X, y),
        lambda: (
            sapwood.AdaBoostRegressor(n_estimators=10, random_state=0).fit(X, y).calibrate(*table(2000, 2))
        ),
        lambda: sapwood.GradientBoostingRegressor(n_estimators=200).fit(X, y).calibrate(*table(2000, 2)),
    ],
)
def test_every_regressor_covers_what_it_says(fit):
    model = fit()
    assert covered(model, 0.9) == pytest.approx(0.9, abs=0.03)
    assert covered(model, 0.5) == pytest.approx(0.5, abs=0.05)


def test_intervals_are_wider_where_rows_are_harder(boosted):
    hard, widths = X_new[:, 1] > 0, np.diff(boosted.predict_interval(X_new))[:, 0]
    assert widths[hard].mean() > 3 * widths[~hard].mean()
    assert min(covered(boosted, 0.9, hard), covered(boosted, 0.9, ~hard)) > 0.84


def test_quantiles_hold_their_shares_and_never_cross(boosted):
    shares = [0.05, 0.4, 0.5, 0.6, 0.95]
    quantiles = boosted.predict_quantiles(X_new, shares)
    assert (np.diff(quantiles) >= 0).all()
    assert (y_new[:, None] <= quantiles).mean(axis=0) == pytest.approx(shares, abs=0.035)


def test_intervals_are_saved(boosted, tmp_path):
    boosted.save(tmp_path / "m")
    assert np.array_equal(sapwood.load(tmp_path / "m").predict_interval(X), boosted.predict_interval(X))


def test_intervals_follow_the_targets_scale():
    def bounds(scale):
        model = sapwood.GradientBoostingRegressor(n_estimators=20).fit(X, y * scale)
        return model.calibrate(X_new[:500], y_new[:500] * scale).predict_interval(X[:50]) / scale

    assert bounds(2.0**-40) == pytest.approx(bounds(2.0**40), rel=1e-3, abs=1e-3)


def test_a_perfect_model_has_intervals_of_no_width():
    model = sapwood.DecisionTreeRegressor().fit(X, X[:, 0] > 0).calibrate(X, X[:, 0] > 0)
    assert np.array_equal(*model.predict_interval(X).T)


def test_what_cannot_be_promised_is_refused():
    model = sapwood.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    with pytest.raises(sapwood.SapwoodError, match="calibrate"):
        model.predict_interval(X)
    model.calibrate(X_new[:50], y_new[:50])
    with pytest.raises(sapwood.SapwoodError, match="needs 199 held-out errors, but the model has 50"):
        model.predict_interval(X, 0.99)
    with pytest.raises(sapwood.SettingError, match="between 0 and 1"):
        model.predict_interval(X, 90)
    with pytest.raises(sapwood.DataError, match="50 rows, but y has 49"):
        model.calibrate(X_new[:50], y_new[:49])
    with pytest.raises(sapwood.SapwoodError, match="calibrate"):  # a new fit forgets the old errors
        model.fit(X, y).predict_interval(X)


def test_bounds_on_a_count_are_never_negative():
    counts = np.random.default_rng(0).poisson(np.exp(X[:600, 0] - 1))
    model = sapwood.GradientBoostingRegressor(loss="poisson", random_state=0).fit(X[:600], counts)
    assert model.predict_interval(X_new).min() == 0
