"""Large tables are probed on a sample and fitted once. A smaller policy lets small tables stand for them."""

from dataclasses import replace

import numpy as np
import pytest

import sapwood
from sapwood.learn.boosting import holdouts
from sapwood.learn.boosting.context import TrainingContext
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.workflow.training import holdout

N_ROWS = 12_000


def table(n_rows=N_ROWS, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (X[:, 0] + np.abs(X[:, 1]) + rng.logistic(size=n_rows) > 0.8 + shift).astype(int)


@pytest.fixture
def runs(monkeypatch):
    """The rows that each run of boosting learned from."""
    monkeypatch.setattr(holdouts, "BOOSTING", replace(BOOSTING, enough_held_out=300, probe_rows=(1000, 2000)))
    found, start = [], TrainingContext._booster

    def recorded(*arguments):
        booster = start(*arguments)
        found.append(booster.n_training)
        return booster

    monkeypatch.setattr(TrainingContext, "_booster", recorded)
    return found


def test_a_large_table_is_probed_on_a_sample_and_fitted_once(runs):
    model = sapwood.GradientBoostingClassifier(random_state=0).fit(*table())
    assert max(runs[:-1]) < N_ROWS / 8
    assert 0.96 * N_ROWS < runs[-1] < N_ROWS
    again = type(model)(**model.best_params_).fit(*table())
    fresh = table(500, seed=1)[0]
    assert not again.early_stopping
    assert (again.predict_proba(fresh) == model.predict_proba(fresh)).all()


@pytest.mark.parametrize("case", ["asked", "time", "groups", "rare class"])
def test_a_large_table_is_refitted_where_few_rows_will_not_do(runs, case):
    rows = np.arange(N_ROWS)
    inputs = {"time": {"time": rows}, "groups": {"groups": rows // 100}}.get(case, {})
    model = sapwood.GradientBoostingClassifier(random_state=0, refit=True if case == "asked" else "auto")
    model.fit(*table(shift=5.0 * (case == "rare class")), **inputs)
    assert max(runs) == N_ROWS


def test_without_a_refit_the_held_out_targets_never_train():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200.0)
    settings = {"n_estimators": 60, "learning_rate": 1.0, "min_samples_leaf": 1, "max_leaf_nodes": None}
    model = sapwood.GradientBoostingRegressor(
        refit=False, validation_fraction=0.25, random_state=0, **settings
    )
    assert np.isclose(model.fit(X, y).predict(X), y, atol=0.01).sum() == pytest.approx(150, abs=5)


def test_a_refit_beside_the_search_is_the_one_that_would_follow_it():
    X, y = table()
    one, two = (sapwood.GradientBoostingClassifier(random_state=0, n_jobs=n).fit(X, y) for n in (1, 2))
    assert (one.predict_proba(X) == two.predict_proba(X)).all()


@pytest.mark.parametrize("by_time", [False, True])
def test_train_keeps_the_scored_model_of_a_long_table(monkeypatch, by_time):
    monkeypatch.setattr(holdout, "_STEADY_ROWS", 400)
    monkeypatch.setattr(holdout, "_STEADY_UNCOMMON_ROWS", 100)
    X, y = table()
    data = {"a": X[:, 0], "b": X[:, 1], "day": np.arange(N_ROWS) // 50, "y": y}
    result = sapwood.train(data, "y", model="tree", set={"max_depth": 3}, time="day" if by_time else None)
    facts = result.to_dict()
    assert facts["scored_model"] == ("trial" if by_time else "final")
    learned = result.model.model_.ensemble.nodes.rows[0]
    assert learned == N_ROWS - (0 if by_time else facts["held_out_rows"])
    assert ("describes the saved model" in result.report().html) != by_time
