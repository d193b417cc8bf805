"""The gamma, Tweedie and exponential losses, the log transform, and the settings for noisy claims."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.metrics import mean_gamma_deviance, mean_tweedie_deviance

import sapwood
from sapwood import AutoRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from sapwood.learn.balance import unbalanced
from sapwood.runtime.errors import DataError, SettingError

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 20, (1200, 3)).astype(float)
MEAN = np.exp(X[:, 0] / 5 + (X[:, 1] > 9))
AMOUNTS = RANDOM.gamma(4, MEAN / 4)
SAME = {"n_estimators": 10, "learning_rate": 0.2, "min_samples_leaf": 30}


@pytest.mark.parametrize(("loss", "power"), [("gamma", 1.5), ("tweedie", 1.5), ("tweedie", 1.2)])
@pytest.mark.parametrize("has_exposure", [False, True])
def test_predictions_equal_lightgbms_scaled_to_the_total(loss, power, has_exposure):
    lightgbm = pytest.importorskip("lightgbm")
    exposure = np.linspace(0.1, 1, len(X)) if has_exposure else None
    y = np.sqrt(AMOUNTS) * (1 if exposure is None else exposure)  # narrow enough that no step is capped
    y[::2] *= (X[::2, 2] > 4) | (loss == "gamma")
    ours = GradientBoostingRegressor(loss=loss, power=power, max_leaf_nodes=4, **SAME).fit(
        X, y, exposure=exposure
    )
    start = unbalanced(ours.model_).ensemble.base[0] + np.log(
        np.ones(len(y)) if exposure is None else exposure
    )
    settings = {"objective": loss, "tweedie_variance_power": power, "num_leaves": 4, "learning_rate": 0.2}
    settings |= {"min_data_in_leaf": 30, "verbose": -1, "num_threads": 1}
    theirs = lightgbm.train(settings, lightgbm.Dataset(X, y, init_score=start), 10)
    expected = np.exp(start + theirs.predict(X, raw_score=True))
    np.testing.assert_allclose(
        ours.predict(X, exposure=exposure), expected * y.sum() / expected.sum(), rtol=1e-4
    )
    variance_power = 2 if loss == "gamma" else power
    deviance = mean_tweedie_deviance(y, expected, power=variance_power)
    assert ours.history_["train"][f"{loss}_deviance"][-1] == pytest.approx(deviance, rel=1e-4)
    # The initial score has the least deviance of any constant.
    at = [mean_tweedie_deviance(y, np.exp(start + step), power=variance_power) for step in (-1e-3, 0, 1e-3)]
    assert np.argmin(at) == 1


def test_the_exponential_loss_equals_scikit_learns_where_the_splits_are_forced():
    rows, labels = X[:, :1] > 9, AMOUNTS > 12
    ours = GradientBoostingClassifier(loss="exponential", **SAME).fit(rows, labels)
    theirs = ensemble.GradientBoostingClassifier(loss="exponential", **SAME).fit(rows, labels)
    np.testing.assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_the_targets_unit_does_not_matter(loss):
    small, large = (GradientBoostingRegressor(loss=loss, **SAME).fit(X, AMOUNTS * k) for k in (1e-60, 1e60))
    np.testing.assert_allclose(large.predict(X), small.predict(X) * 1e120, rtol=1e-4)


def test_a_log_transform_is_a_fit_to_the_logarithm(tmp_path):
    shared = {"random_state": 0, "tree_shape": "best_first", "column_pairs": False, "learning_rate": 0.3}
    model = GradientBoostingRegressor(target_transform="log", **shared).fit(X[:800], AMOUNTS[:800])
    by_hand = GradientBoostingRegressor(**shared).fit(X[:800], np.log(AMOUNTS[:800]))
    model.save(tmp_path / "model.sapwood")
    model = sapwood.load(tmp_path / "model.sapwood")
    assert np.array_equal(model.predict(X), np.exp(by_hand.predict(X)))
    lower, upper = model.predict_interval(X[800:]).T
    inside, is_small = (lower <= AMOUNTS[800:]) & (AMOUNTS[800:] <= upper), MEAN[800:] < np.median(MEAN)
    assert lower.min() > 0
    assert 0.82 < inside[is_small].mean() < 0.97
    assert 0.82 < inside[~is_small].mean() < 0.97


def test_scoring_sees_the_untransformed_target():
    model = GradientBoostingRegressor(target_transform="log", scoring="mae", early_stopping=False, **SAME)
    model.fit(X, AMOUNTS, X_val=X[:99], y_val=AMOUNTS[:99])
    expected = np.abs(model.predict(X[:99]) - AMOUNTS[:99]).mean()
    assert model.history_["validation"]["mae_untransformed"][-1] == pytest.approx(expected)


@pytest.mark.parametrize("settings", [{"loss": "gamma"}, {"target_transform": "log"}])
def test_auto_takes_a_loss_and_an_exposure(settings):
    exposure = np.linspace(0.01, 1, 300)
    model = AutoRegressor(random_state=0, **settings).fit(
        X[:300], AMOUNTS[:300] * exposure, exposure=exposure
    )
    excess = mean_gamma_deviance(AMOUNTS, model.predict(X, exposure=1)) / mean_gamma_deviance(AMOUNTS, MEAN)
    assert excess < 1.4
    assert [entry.name for entry in model.leaderboard_][-2:] == ["Small pruned tree", "No skill"]
    lower, upper = model.predict_interval(X[300:], exposure=0.5).T
    assert 0.8 < np.mean((lower <= AMOUNTS[300:] / 2) & (AMOUNTS[300:] / 2 <= upper)) < 0.98


def test_auto_fits_a_quantile():
    model = AutoRegressor(loss="quantile", alpha=0.8, random_state=0).fit(X[:150, :1], AMOUNTS[:150])
    assert 0.68 < np.mean(AMOUNTS[150:] <= model.predict(X[150:, :1])) < 0.88
    assert np.isfinite([entry.loss for entry in model.leaderboard_]).all()


def test_rare_claims_get_larger_leaves_than_plentiful_counts():
    random = np.random.default_rng(1)
    rows = random.normal(size=(4000, 2))
    chosen = [
        GradientBoostingRegressor(
            loss="poisson", tree_shape="best_first", column_pairs=False, n_iter_no_change=3, random_state=0
        )
        .fit(rows, random.poisson(rate * np.exp(rows[:, 0] / 3)))
        .best_params_
        for rate in (0.05, 5)
    ]
    assert 12 <= chosen[0]["l2_regularization"] <= 30  # a row holds a twentieth of a claim
    assert chosen[0]["min_samples_leaf"] == 5 * chosen[0]["l2_regularization"]
    assert (chosen[1]["l2_regularization"], chosen[1]["min_samples_leaf"]) == (1, 5)


@pytest.mark.parametrize(
    ("model", "y", "error", "words"),
    [
        (
            GradientBoostingRegressor(loss="gamma", **SAME),
            X[:, 0],
            DataError,
            "gamma loss needs a target above 0",
        ),
        (GradientBoostingRegressor(loss="tweedie", **SAME), X[:, 0] - 1, DataError, "Tweedie loss needs"),
        (GradientBoostingRegressor(loss="tweedie", power=2.5), AMOUNTS, SettingError, "power"),
        (GradientBoostingRegressor(target_transform="log", **SAME), X[:, 0], DataError, "above 0"),
        (GradientBoostingRegressor(target_transform="sqrt"), AMOUNTS, SettingError, "target_transform"),
        (GradientBoostingRegressor(loss="gamma", target_transform="log"), AMOUNTS, SettingError, "log link"),
        (GradientBoostingClassifier(loss="exponential", **SAME), X[:, 0] % 3, SettingError, "two classes"),
        (AutoRegressor(loss="gamma", neural=True), AMOUNTS, SettingError, "neural=False"),
        (AutoRegressor(loss=max), AMOUNTS, SettingError, "loss must be one of"),
    ],
)
@pytest.mark.filterwarnings("ignore::sapwood.LeakageWarning")
def test_what_cannot_work_is_refused_by_name(model, y, error, words):
    with pytest.raises(error, match=words):
        model.fit(X, y)
