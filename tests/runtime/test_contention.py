import itertools
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import sapwood
from sapwood.runtime.contention import CoreGauge


@pytest.fixture
def work(monkeypatch):
    """Runs tasks of 10 ms on a pretend machine with `cores` free; returns the threads that each used."""
    clock = SimpleNamespace(elapsed=0.0, processor=0.0, idle=0.0)
    timers = SimpleNamespace(perf_counter=lambda: clock.elapsed, process_time=lambda: clock.processor)
    monkeypatch.setattr("sapwood.runtime.contention.time", timers)
    monkeypatch.setattr("sapwood.runtime.contention._idle_seconds", lambda: clock.idle)

    def run(gauge, n_tasks, cores, idle=0):
        used = []
        for _ in range(n_tasks):
            with gauge.threads() as n_threads:
                used.append(n_threads)
                clock.elapsed += 0.01
                clock.idle += 0.01 * idle
                clock.processor += 0.01 * min(n_threads, cores)
        return used

    return run


@pytest.mark.parametrize(("wanted", "cores"), [(1, 0.3), (2, 2), (2, 1.5), (8, 6)])
def test_threads_that_get_their_cores_all_work(work, wanted, cores):
    assert set(work(CoreGauge(wanted), 500, cores)) == {wanted}


@pytest.mark.parametrize(("wanted", "cores", "fewer"), [(2, 1, 1), (2, 0.2, 1), (8, 3, 3)])
def test_crowded_threads_take_breaks_and_come_back(work, wanted, cores, fewer):
    gauge = CoreGauge(wanted)
    assert work(gauge, 1000, cores).count(fewer) > 940
    assert set(work(gauge, 300, wanted)[210:]) == {wanted}


def test_threads_on_one_core_of_an_idle_machine_keep_working(work):
    assert set(work(CoreGauge(2), 500, 1, idle=1)) == {2}


def test_a_passing_hitch_costs_a_short_break(work):
    gauge = CoreGauge(2)
    assert 0 < (work(gauge, 7, 1) + work(gauge, 100, 2)).count(1) <= 7


@pytest.mark.parametrize("shape", ["best_first", "symmetric"])
def test_the_model_does_not_depend_on_who_takes_a_break(sharing, monkeypatch, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = X[:, 0] * X[:, 1] + rng.normal(size=3000)
    model = sapwood.GradientBoostingRegressor(n_estimators=12, tree_shape=shape, random_state=0)
    alone = model.set_params(n_jobs=1).fit(X, y).predict(X)
    counts = itertools.cycle([3, 1, 2])
    monkeypatch.setattr(CoreGauge, "threads", lambda _: nullcontext(next(counts)))
    np.testing.assert_array_equal(model.set_params(n_jobs=3).fit(X, y).predict(X), alone)
