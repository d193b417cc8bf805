"""Narrow sums and sampling by gradient size, against exact sums over all rows."""

import numpy as np
import pytest
from scipy import sparse

from sapwood import GradientBoostingClassifier, GradientBoostingRegressor
from sapwood.learn.boosting.engine.threaded import ThreadedGrower

random = np.random.default_rng(0)
X = random.normal(size=(20_000, 5))
X[::7, 4] = np.nan
y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.isnan(X[:, 4]) + random.normal(0, 0.3, len(X))
SMALL = {"n_estimators": 5, "max_leaf_nodes": 12, "learning_rate": 0.5, "random_state": 0}


@pytest.fixture
def specs(monkeypatch):
    """The spec of every tree that is grown."""
    found, grow = [], ThreadedGrower.grow

    def recording(threaded, *job):
        trees = grow(threaded, *job)
        found.append(threaded.shop.task.spec.view(np.recarray).copy()[0])
        return trees

    monkeypatch.setattr("sapwood.learn.boosting.engine.builders._MAX_CALL_NODES", 0)  # a call for each tree
    monkeypatch.setattr(ThreadedGrower, "grow", recording)
    return found


def test_narrow_sums_give_each_leaf_its_rows_and_their_mean(specs):
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1.0, max_leaf_nodes=40).fit(X, y)
    leaves, nodes = model.apply(X)[:, 0], model.model_.ensemble.nodes
    assert specs[0].is_narrow
    np.testing.assert_array_equal(np.bincount(leaves)[leaves], nodes.rows[leaves])
    means = np.bincount(leaves, y)[leaves] / np.bincount(leaves)[leaves]
    np.testing.assert_allclose(model.predict(X), means, atol=1e-3)


def test_a_fit_that_samples_nothing_needs_no_seed_to_repeat():
    one, other = (GradientBoostingRegressor(n_estimators=3).fit(X, y).predict(X) for _ in range(2))
    np.testing.assert_array_equal(one, other)


def test_the_largest_gradients_cannot_overflow_a_block(specs):
    side = np.arange(40_000) >= 20_000
    weight = np.full(len(side), 1 - 2.0**-24)
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1.0).fit(
        side[:, None], side * 0.999999, weight
    )
    assert specs[0].is_narrow
    np.testing.assert_allclose(model.predict([[False], [True]]), [0, 1], atol=1e-5)


def test_rounding_alone_makes_no_split(specs):
    model = GradientBoostingClassifier(n_estimators=5).fit(X.round(1), X[:, 0].round(1) > 0.5).model_.ensemble
    assert all(spec.is_narrow for spec in specs)
    assert set(model.nodes.feature) == {-1, 0}


@pytest.mark.parametrize("uneven", ["target", "weight"])
def test_uneven_gradients_keep_wide_sums(specs, uneven):
    spike = np.where(np.arange(len(y)) == 3, 1e6, 1.0)
    GradientBoostingRegressor(**SMALL).fit(X, *(y * spike,) if uneven == "target" else (y, spike))
    assert not specs[0].is_narrow


@pytest.mark.parametrize(
    "settings", [{}, {"subsample": 0.3, "subsample_method": "gradient"}, {"tree_shape": "symmetric"}]
)
def test_the_model_does_not_depend_on_threads_or_storage(sharing, settings):
    models = [
        GradientBoostingClassifier(**SMALL, **settings, n_jobs=n_jobs).fit(rows, y > 0)
        for n_jobs, rows in [(1, X), (3, X), (7, X), (2, sparse.csr_array(X))]
    ]
    for model in models[1:]:
        np.testing.assert_array_equal(model.predict_proba(X), models[0].predict_proba(X))
        np.testing.assert_array_equal(model.model_.ensemble.nodes.rows, models[0].model_.ensemble.nodes.rows)


def test_sampling_by_gradient_is_unbiased_and_counts_all_rows():
    side, target = (X[:, :1] > 1), np.exp(X[:, 1]) + (X[:, 0] > 1)
    errors = {}
    for method in ("gradient", "uniform"):
        settings = {"n_estimators": 1, "learning_rate": 1.0, "subsample": 0.2, "subsample_method": method}
        models = [
            GradientBoostingRegressor(**settings, random_state=seed).fit(side, target) for seed in range(30)
        ]
        errors[method] = np.array([own.predict([[True]])[0] for own in models]) - target[side[:, 0]].mean()
        if method == "gradient":
            assert models[0].model_.ensemble.nodes.rows.tolist() == [len(X), np.sum(~side), side.sum()]
    assert abs(errors["gradient"].mean()) < 3 * errors["gradient"].std() / 30**0.5
    assert errors["gradient"].std() < errors["uniform"].std()
