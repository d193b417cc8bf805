"""Threads that share a tree give the model of one thread, and never outlast or stall a fit."""

import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest

from sapwood import GradientBoostingRegressor
from sapwood.grow.histogram import parallel
from sapwood.learn.boosting.engine import threaded
from sapwood.runtime.contention import CoreGauge

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


@pytest.fixture
def growers(monkeypatch):
    """Every ThreadedGrower that a fit makes. Each uses all its threads, however small the table."""
    made, start = [], threaded.ThreadedGrower.__init__
    monkeypatch.setattr(threaded.ThreadedGrower, "__init__", lambda *own: made.append(own[0]) or start(*own))
    monkeypatch.setattr("sapwood.learn.boosting.engine.builders._MIN_THREAD_ROWS", 64)
    monkeypatch.setattr(CoreGauge, "threads", lambda gauge: nullcontext(gauge._max_threads))
    return made


def wide_table(n_rows, n_columns):
    """The last columns repeat or mirror the first, so that different threads find equally good splits."""
    random = np.random.default_rng(n_columns)
    X = random.normal(size=(n_rows, n_columns))
    X[:, 1::5] = random.integers(9, size=X[:, 1::5].shape)
    X[:, 7:20:3] = 0
    y = X[:, 0] * X[:, 2] + X[:, 1] % 3 + X[:, n_columns // 2] + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.1 * (np.arange(n_columns) % 2)] = np.nan
    X[:, -3:] = X[:, :3] * [1, 1, -1]
    return X, y


def fit_small(n_jobs):
    return GradientBoostingRegressor(n_estimators=4, n_jobs=n_jobs).fit(*wide_table(600, 25))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(700, 25), (700, 71), (9000, 33)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_features": 1},
        {"max_features": 0.3, "subsample": 0.6},
        {"tree_shape": "symmetric"},
        {"tree_shape": "symmetric", "max_features": 2},
        {"tree_shape": "random_cuts"},
        {"monotonic_cst": {0: 1, 2: -1}},
        {"interaction_cst": [[0, 2, 23], [1, 12]]},
        {"loss": "absolute_error"},
    ],
    ids=str,
)
def test_trees_shared_by_features_are_those_of_one_thread(growers, n_rows, n_columns, settings):
    X, y = wide_table(n_rows, n_columns)
    shared = {"n_estimators": 5, "max_leaf_nodes": 64, "min_samples_leaf": 2, "early_stopping": False}
    model = GradientBoostingRegressor(
        **shared, **settings, categorical_features=[1, 6, n_columns - 2], random_state=0
    )
    alone = model.set_params(n_jobs=1).fit(X, y).model_.ensemble
    for n_jobs in (2, len(model.schema_.features) // 8):
        together = model.set_params(n_jobs=n_jobs).fit(X, y).model_.ensemble
        assert growers[-1].shop.parallel.shares.found["count"].any()
        np.testing.assert_equal(tuple(together.nodes), tuple(alone.nodes))
        np.testing.assert_array_equal(together.values, alone.values)
        np.testing.assert_array_equal(together.categories, alone.categories)


@pytest.mark.parametrize("weights", [(1, 4), (4, 1, 4), (1, 1, 4, 1, 3)], ids=str)
@pytest.mark.parametrize("settings", [{}, {"subsample": 0.5}, {"tree_shape": "symmetric"}], ids=str)
def test_unequal_loads_give_the_model_of_one_thread(growers, monkeypatch, weights, settings):
    X, y = wide_table(40_000, 25)
    model = GradientBoostingRegressor(n_estimators=4, random_state=0, **settings)
    alone = model.set_params(n_jobs=1).fit(X, y).model_.ensemble
    monkeypatch.setattr(parallel, "equal_loads", lambda n: np.cumsum((0, *weights[:n])) * 2**14)
    together = model.set_params(n_jobs=len(weights)).fit(X, y).model_.ensemble
    assert len(growers[-1].shop.parallel.loads) == len(weights) + 1
    np.testing.assert_equal(tuple(together.nodes), tuple(alone.nodes))
    np.testing.assert_array_equal(together.values, alone.values)


def test_helpers_leave_once_the_fit_is_over(growers):
    fit_small(3)
    deadline = time.monotonic() + 30
    while growers[0]._helpers and time.monotonic() < deadline:
        time.sleep(0.005)
    assert not growers[0]._helpers


def test_the_caller_grows_the_tree_if_no_helper_comes(growers, monkeypatch):
    asked = []
    monkeypatch.setattr(threaded, "start_thread", asked.append)
    np.testing.assert_array_equal(fit_small(3).model_.ensemble.values, fit_small(1).model_.ensemble.values)
    assert len(asked) == 2


def test_a_helper_that_fails_ends_the_fit(growers, monkeypatch):
    caller = threading.current_thread()

    def work(*_):
        if threading.current_thread() is not caller:
            raise MemoryError("in a helper")
        return False

    monkeypatch.setattr(threaded, "_work_by_layout", {})
    monkeypatch.setattr(threaded, "for_arguments", lambda *_: work)
    with pytest.raises(MemoryError, match="in a helper"):
        fit_small(2)
