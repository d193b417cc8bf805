"""Early stopping and warm starts."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone

import sapwood
from sapwood import DataError, SettingError
from tests.estimators.test_boosting import LOSSES, any_kind, regressor, table, weights

STOPPING = {"early_stopping": True, "n_estimators": 300, "n_iter_no_change": 5}
FIXED = {"subsample": 0.8, "max_features": None, "l2_regularization": 0.0, "target_statistics": False}
FIXED |= {"column_pairs": False}

METRICS = {
    "squared_error": metrics.root_mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "quantile": lambda *given, **weight: metrics.mean_pinball_loss(*given, alpha=0.9, **weight),
    "poisson": lambda *given, **weight: metrics.mean_poisson_deviance(*given, **weight) / 2,
    2: metrics.log_loss,
    4: metrics.log_loss,
}


@pytest.mark.parametrize("kind", METRICS)
def test_given_rows_choose_the_round_with_the_least_loss(kind):
    X, y = table(700)
    model, y, _ = any_kind(kind, y, **STOPPING, **FIXED)
    held, weight = slice(400, None), weights(300)
    model.fit(X[:400], y[:400], X_val=X[held], y_val=y[held], sample_weight_val=weight)
    curve = model.validation_loss_
    assert model.n_estimators_ == curve.argmin() + 1 == len(curve) - 5

    plain = clone(model).set_params(early_stopping=False, n_estimators=len(curve)).fit(X[:400], y[:400])
    stages = list((plain.staged_predict_proba if isinstance(kind, int) else plain.staged_predict)(X[held]))
    np.testing.assert_allclose(curve, [METRICS[kind](y[held], own, sample_weight=weight) for own in stages])
    final = model.predict_proba(X[held]) if isinstance(kind, int) else model.predict(X[held])
    np.testing.assert_array_equal(final, stages[curve.argmin()])


def test_validation_rows_may_be_sparse_or_hold_what_training_lacks():
    X, y = table(400)
    X_val = X[300:].copy()
    X_val[::3, 3], X_val[::4, 0] = 77, np.nan
    model = regressor(categorical_features=[3], **STOPPING, **FIXED)
    for form, form_val in ((np.array, np.array), (np.array, sparse.csr_array), (sparse.csr_array, np.array)):
        with pytest.warns(sapwood.SapwoodWarning, match="never saw"):
            error = (
                model.fit(form(X[:300]), y[:300], X_val=form_val(X_val), y_val=y[300:]).predict(X_val)
                - y[300:]
            )
        assert model.validation_loss_.min() == pytest.approx(np.sqrt(np.mean(error**2)))


def test_its_own_holdout_stops_soon_on_noise_and_late_on_signal():
    X, y = table(2000)
    model = regressor(**STOPPING, **FIXED)
    assert model.fit(X, np.random.default_rng(0).permutation(y)).n_estimators_ < 8
    assert 15 < model.fit(X, y).n_estimators_ < 300
    assert len(model.set_params(tol=100).fit(X, y).validation_loss_) == 6


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"X_val": np.ones((5, 4))}, DataError, "together"),
        ({"y_val": np.ones(5)}, DataError, "together"),
        ({"sample_weight_val": np.ones(5)}, DataError, "sample_weight_val"),
        ({"X_val": np.ones((5, 3)), "y_val": np.ones(5)}, DataError, "3 features"),
        ({"X_val": np.ones((5, 4)), "y_val": np.full(5, 7)}, DataError, "7, not among the classes"),
    ],
)
def test_unusable_validation_rows_are_refused(given, error, words):
    X, y = table(100)
    model, y, _ = any_kind(2, y, **STOPPING)
    with pytest.raises(error, match=words):
        model.fit(X, y, **given)


def frame_of(X):
    return {"a": X[:, 0], "b": X[:, 1], "kind": [f"k{value}" for value in X[:, 2]]}


@pytest.mark.parametrize("choice", [{"max_features": 0.7}, {"target_statistics": True}], ids=str)
@pytest.mark.parametrize("kind", [*LOSSES, 2, 4])
def test_a_warm_start_equals_one_fit_even_through_a_file(kind, choice, tmp_path):
    X, y = table(500)
    whole, y, method = any_kind(kind, y, subsample=0.7, **choice)
    X = frame_of(X)
    clone(whole).set_params(n_estimators=3, warm_start=True).fit(X, y).save(tmp_path / "model")
    continued = sapwood.load(tmp_path / "model").set_params(n_estimators=8).fit(X, y)
    np.testing.assert_array_equal(getattr(continued, method)(X), getattr(whole.fit(X, y), method)(X))


@pytest.mark.parametrize("target_statistics", [False, True])
def test_a_warm_start_on_other_rows_keeps_the_old_trees_and_fits_the_new_rows(target_statistics):
    (X, _), (X_new, _) = table(1500), table(1500, seed=1)
    model = regressor(warm_start=True, target_statistics=target_statistics).fit(frame_of(X), X[:, 2])
    before = model.predict(frame_of(X_new))
    model.set_params(n_estimators=40).fit(frame_of(X_new), 10 - X_new[:, 2])
    np.testing.assert_array_equal(list(model.staged_predict(frame_of(X_new)))[7], before)
    assert model.score(frame_of(X_new), 10 - X_new[:, 2]) > 0.95


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
def test_a_warm_start_that_cannot_work_is_refused_and_keeps_the_model():
    X, y = table(300)
    X = frame_of(X)
    model = regressor(warm_start=True).fit(X, y)
    before = model.predict(X)
    with pytest.raises(SettingError, match="more than the 8"):
        model.set_params(n_estimators=7).fit(X, y)
    with pytest.raises(SettingError, match="Poisson"):
        model.set_params(n_estimators=9, loss="poisson").fit(X, y)
    np.testing.assert_array_equal(model.predict(X), before)
