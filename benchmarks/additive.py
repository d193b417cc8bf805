"""Additive models beside InterpretML's EBM, on a long table beside default boosting, and their bands.

`python -m benchmarks.additive [ebm] [long_table] [bands]`; TABLES and PEERS are as for `benchmarks.accuracy`.
"""

import functools
import math
import signal
import subprocess
import sys
import time
import warnings
from typing import Any

import numpy as np
from interpret import glassbox
from sklearn.metrics import log_loss

import sapwood
from benchmarks.accuracy import Table, arena_error, arena_tables, kept, tables
from benchmarks.harness import THREADS, dense_table, extra_megabytes, run_chosen

EBM_SECONDS = 600
CURVES = {
    "line": lambda x: x,
    "wave": lambda x: np.sin(4 * x),
    "step": lambda x: x > 0.2,
    "bowl": np.square,
    "weak": lambda x: x / 10,
    "flat": np.zeros_like,
}


def of_additive(table: Table) -> tuple[float, float, int]:
    """Its error, seconds and number of pairs."""
    model = getattr(sapwood, f"Additive{table.kind}")(n_jobs=1, random_state=0)
    error, seconds = arena_error(lambda train: [model.fit(train.X, train.y)], table)
    return error, seconds, sum(len(term.axes) == 2 for term in model.model_.scorer.terms)


def fit_ebm(table: Table) -> list[Any]:
    return [getattr(glassbox, f"ExplainableBoosting{table.kind}")(n_jobs=1).fit(table.X, table.y)]


def of_ebm(table: Table) -> tuple[float, float]:
    """Its error is NaN where it runs out of time."""

    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, EBM_SECONDS)
    try:
        return arena_error(fit_ebm, table)
    except TimeoutError:
        return math.nan, EBM_SECONDS
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def ebm() -> None:
    """Both with their defaults, on one thread."""
    rows = np.random.default_rng(0).normal(size=(300, 3))
    for y, kind in (
        (rows[:, 0] > 0, "Classifier"),
        (rows.argmax(axis=1), "Classifier"),
        (rows[:, 0], "Regressor"),
    ):
        getattr(sapwood, f"Additive{kind}")().fit(rows, y)  # loads the kernels
    print(f"{'':26}{'error':>11}{'of EBM':>8}{'seconds':>9}{'EBM':>7}{'times':>7}{'pairs':>7}")
    ratios = []
    for table in (*(own for own, _ in arena_tables()), *tables()):
        peer_error, peer_seconds = kept(f"{table.name}, EBM", functools.partial(of_ebm, table))
        error, seconds, n_pairs = of_additive(table)
        ratio, speed = error / peer_error, peer_seconds / seconds
        times = f"{seconds:9.2f}{peer_seconds:7.0f}{speed:7.0f}"
        print(f"{table.name:26}{error:11.5g}{ratio:8.3f}{times}{n_pairs:7}", flush=True)
        ratios.append((ratio, speed))
    errors, speeds = np.array([own for own in ratios if not math.isnan(own[0])]).T
    print(f"Error: median {np.median(errors):.3f}, worst {errors.max():.3f}")
    print(f"Times as fast: median {np.median(speeds):.0f}, least {speeds.min():.0f}")


def long_table() -> None:
    """Each fit runs in a new process, so that its memory can be read."""
    print("\n1M x 28: seconds, extra memory and log-loss")
    for family in ("Additive", "GradientBoosting"):
        code = f"from benchmarks.additive import print_long_fit; print_long_fit({family!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


def print_long_fit(family: str) -> None:
    X, y = dense_table(1_000_000)
    model = getattr(sapwood, f"{family}Classifier")(n_jobs=THREADS, random_state=0)
    model.fit(X[:3000], y[:3000])  # so that loading code is not counted
    start = time.perf_counter()
    megabytes = extra_megabytes(lambda: model.fit(X, y))
    seconds, (X, y) = time.perf_counter() - start, dense_table(100_000, seed=1)
    print(f"  {family:24}{seconds:8.1f} s{megabytes:8.0f} MB{log_loss(y, model.predict_proba(X)):8.4f}")


def bands() -> None:
    """The share of rows at which each true curve is within 1.96 spreads of its term, over five tables."""
    print("\n" + " " * 24 + "".join(f"{name:>7}" for name in CURVES))
    for kind in ("Regressor", "Classifier"):
        for n_rows in (500, 3000, 20_000):
            shares = np.mean([covered(kind, n_rows, seed) for seed in range(5)], axis=0)
            print(f"{kind:12}{n_rows:7,} rows" + "".join(f"{share:7.0%}" for share in shares), flush=True)


def covered(kind: str, n_rows: int, seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (len(CURVES), n_rows))
    truth = [curve(x) - np.mean(curve(x)) for curve, x in zip(CURVES.values(), X, strict=True)]
    y = sum(truth) + (random.normal if kind == "Regressor" else random.logistic)(size=n_rows)
    model = getattr(sapwood, f"Additive{kind}")(random_state=seed).fit(
        X.T, y if kind == "Regressor" else y > 0
    )
    return [
        np.mean(np.abs(term.effects_of(X)[:, 0] - own) <= 1.96 * term.spread[term.cells_of(X)][:, 0])
        for term, own in zip(model.model_.scorer.terms, truth, strict=False)
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_chosen([ebm, long_table, bands])
