"""Survival curves against Kaplan-Meier, and against what then happens to fresh rows."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from scipy import stats

import sapwood
from sapwood import GradientBoostingSurvival
from sapwood.workflow.training import opening
from tests.data.streaming.tables import write_parts

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning", "error::RuntimeWarning")
both_losses = pytest.mark.parametrize("loss", ["cox", "aft"])


class Cohort(NamedTuple):
    X: np.ndarray
    happens: np.ndarray
    ends: np.ndarray
    groups: np.ndarray | None = None

    @property
    def observed(self):
        return self.X, np.minimum(self.happens, self.ends), self.happens <= self.ends


def cohort(kind, n_rows, seed):
    random, groups = np.random.default_rng(seed), None
    X, ends = random.normal(size=(n_rows, 5)), random.uniform(0, 5, n_rows)
    effect = 0.7 * X[:, 0] + 0.6 * (X[:, 1] > 0) if kind != "no signal" else np.zeros(n_rows)
    if kind == "clinics":  # three columns tell the clinics apart, and say nothing of new ones
        groups = np.arange(n_rows) // 15
        X[:, 2:], effect = X[groups, 2:], effect + random.normal(size=n_rows)[groups]
    happens = random.exponential(np.exp(-effect))
    if kind == "little noise":
        happens = np.exp(0.2 * random.normal(size=n_rows) - 2 * effect)
    if kind == "yearly":
        happens, ends = np.ceil(happens), np.ceil(ends)
    return Cohort(X, happens, ends * {"mostly censored": 0.06, "uncensored": np.inf}.get(kind, 1), groups)


def booster(**settings):
    return GradientBoostingSurvival(**{"random_state": 0, "n_jobs": 1} | settings)


def assert_calibrated(fit, kind="plain", times=(0.3, 1, 2), n_fits=4):
    """Among fresh rows, and in each quarter of them by risk. The errors of a few fits are averaged."""
    fresh, errors = cohort(kind, 30_000, 99), []
    for model in map(fit, range(n_fits)):
        gaps = model.predict_survival(fresh.X, times) - (fresh.happens[:, None] > times)
        quarters = np.array_split(np.argsort(model.predict(fresh.X), kind="stable"), 4)
        errors.append([gaps[rows].mean(axis=0) for rows in quarters])
    assert np.abs(np.mean(errors, axis=(0, 1))).max() < 0.02
    assert np.abs(np.mean(errors, axis=0)).max() < 0.04


def kaplan_meier(time, event, times):
    return stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf.evaluate(times)


@both_losses
@pytest.mark.parametrize(
    "kind", ["plain", "no signal", "clinics", "little noise", "yearly", "mostly censored", "uncensored"]
)
def test_an_overfitted_models_curves_hold_on_fresh_rows(kind, loss):
    def fit(seed):
        rows = cohort(kind, 2500, seed)
        return booster(loss=loss, n_estimators=20, learning_rate=0.4).fit(*rows.observed, groups=rows.groups)

    assert_calibrated(fit, kind, (0.05, 0.15) if kind == "mostly censored" else (0.3, 1, 2))


@pytest.mark.parametrize("settings", [{}, {"n_estimators": 4}, {"n_estimators": 4, "loss": "aft"}], ids=str)
def test_default_and_underfitted_models(settings):
    assert_calibrated(lambda seed: booster(**settings).fit(*cohort("plain", 3000, seed).observed), n_fits=3)


@both_losses
def test_weights_undo_a_biased_sample(loss):
    def fit(seed):
        X, time, event = cohort("plain", 4000, seed).observed
        weight = np.where(event, 3, 1)
        kept = np.arange(4000) % weight == 0
        return booster(loss=loss, n_estimators=30).fit(X[kept], time[kept], event[kept], weight[kept] / 1000)

    assert_calibrated(fit)


@both_losses
@pytest.mark.parametrize("same_rows", [True, False])
def test_after_a_warm_start(loss, same_rows):
    def fit(seed):
        model = booster(loss=loss, n_estimators=20, learning_rate=0.3, warm_start=True)
        model.fit(*cohort("plain", 2000, seed).observed).set_params(n_estimators=25)
        return model.fit(*cohort("plain", 2000, seed if same_rows else seed + 50).observed)

    assert_calibrated(fit)


@both_losses
@pytest.mark.parametrize("n_rows", [4000, 40_000], ids=["all held out", "a part held out"])
def test_each_plans_curve_is_kaplan_meiers_on_tied_times(loss, n_rows):
    random, times = np.random.default_rng(0), [0.5, 1, 1.5, 2, 3, 4]
    plan, ends = random.integers(4, size=n_rows), random.integers(2, 6, n_rows)
    years = random.geometric(np.array([0.04, 0.25, 0.6, 0.9])[plan])
    X, time, event = Cohort(plan[:, None], years, ends).observed
    curves = (
        booster(loss=loss, n_estimators=20).fit(X, time, event).predict_survival([[0], [1], [2], [3]], times)
    )
    expected = [kaplan_meier(time[plan == level], event[plan == level], times) for level in range(4)]
    np.testing.assert_allclose(curves, expected, atol=0.025)


@both_losses
@pytest.mark.parametrize("n_rows", [40, 40_000])
def test_without_features_weights_count_as_copies_in_kaplan_meier(loss, n_rows):
    _, time, event = cohort("yearly", n_rows, 0).observed
    copies, times = 1 + event + np.arange(n_rows) % 2, [0, 1, 2, 2.5]
    model = booster(loss=loss).fit(np.ones((n_rows, 1)), time, event, copies)
    expected = kaplan_meier(time.repeat(copies), event.repeat(copies), times)
    np.testing.assert_allclose(model.predict_survival([[1]], times)[0], expected, atol=1e-4)


@both_losses
@pytest.mark.parametrize("held_out", ["folds", "groups", "X_val"])
def test_best_params_threads_and_a_file_repeat_the_curves(loss, held_out, tmp_path):
    X, time, event = cohort("plain", 500, 0).observed
    table = {"a": X[:, 0] + X[:, 1], "b": X[:, 1], "ward": [f"w{row % 7}" for row in range(500)]}
    groups, validation = np.arange(500) // 5 if held_out == "groups" else None, {}
    if held_out == "X_val":
        few = {name: values[:30] for name, values in table.items()}
        validation = {"X_val": few, "y_val": time[:30], "event_val": event[:30]}
    model = booster(loss=loss, learning_rate=0.3).fit(table, time, event, groups=groups, **validation)
    again = booster(**model.best_params_ | {"n_jobs": 2}).fit(table, time, event, groups=groups)
    model.save(tmp_path / "model")
    for other in (again, sapwood.load(tmp_path / "model")):
        np.testing.assert_array_equal(
            other.predict_survival(table, [0.3, 2]), model.predict_survival(table, [0.3, 2])
        )


@both_losses
def test_a_streamed_table_gives_the_same_curves(loss, tmp_path, monkeypatch):
    X, time, event = cohort("clinics", 600, 0).observed
    rows = np.arange(600)
    table = pl.DataFrame(
        {"a": X[:, 0], "b": X[:, 2], "clinic": rows // 15, "w": 1 + rows % 3, "t": time, "died": event}
    )
    write_parts(table, tmp_path, [7, 400])
    options = {"event": "died", "group": "clinic", "weight": "w", "set": {"loss": loss, "n_estimators": 8}}
    whole = sapwood.train(table, "t", **options).model.predict_survival(table, [0.3, 2])
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    streamed = sapwood.train(tmp_path, "t", **options).model.predict_survival(table, [0.3, 2])
    np.testing.assert_array_equal(streamed, whole)
    assert np.ptp(whole[:, 0]) > 0.1


@both_losses
@pytest.mark.parametrize(
    ("time", "event", "weight"),
    [
        ([3], [1], None),
        ([1, 2], [1, 1], None),
        ([2] * 40, [1] * 40, None),
        ([2] * 40, [1] * 20 + [0] * 20, None),
        (range(1, 41), [1] * 40, None),
        (range(1, 41), [0] * 39 + [1], None),
        (range(1, 41), [1] + [0] * 39, None),
        (range(1, 41), [1, 0] * 20, [1e-30, 1, 1e6, 1] * 10),
        (range(1, 41), [1, 0] * 20, [1e290] * 40),
    ],
)
def test_curves_are_probabilities_that_fall_with_time_and_risk(loss, time, event, weight):
    X = np.arange(len(event))[:, None]
    model = booster(loss=loss, n_estimators=10).fit(X, list(time), event, weight)
    curves = model.predict_survival(X, [0, 1, 2, 3, 20, 40, np.inf])[np.argsort(model.predict(X))]
    assert (curves[:, 0] == 1).all()
    assert 0 <= curves.min() < 1
    assert max(np.diff(curves, axis=axis).max(initial=0) for axis in (0, 1)) == 0
