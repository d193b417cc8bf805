import itertools
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import sapwood
from sapwood.runtime.contention import CoreGauge, ThreadTuner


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


def tuned(monkeypatch, tuner, n_tasks, milliseconds, limit):
    """The threads that each task used, where `milliseconds` gives a task's time by their number."""
    elapsed, used = [0.0], []
    monkeypatch.setattr("sapwood.runtime.contention.time", SimpleNamespace(perf_counter=lambda: sum(elapsed)))
    for _ in range(n_tasks):
        with tuner.threads(limit) as n_threads:
            used.append(n_threads)
            elapsed.append(milliseconds(n_threads) / 1000)
    return used


@pytest.mark.parametrize(("wanted", "quickest"), [(1, 1), (2, 1), (2, 2), (16, 4), (16, 16), (7, 3)])
def test_short_tasks_settle_on_the_quickest_count_and_follow_a_change(monkeypatch, wanted, quickest):
    tuner = ThreadTuner(wanted)
    assert tuned(monkeypatch, tuner, 1000, lambda n: 1 + abs(n - quickest) / 20, wanted).count(quickest) > 950
    assert tuned(monkeypatch, tuner, 2000, lambda n: 1 / n, wanted)[-500:].count(wanted) > 480


def test_long_tasks_are_never_tried_on_fewer_threads(monkeypatch):
    assert set(tuned(monkeypatch, ThreadTuner(8), 1200, lambda n: 100 / n, 8)) == {8}


def test_the_tuner_keeps_to_a_limit(monkeypatch):
    assert set(tuned(monkeypatch, ThreadTuner(8), 100, lambda n: 1 / n, 3)) == {3}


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
