"""Filling the kernel cache by running small jobs, each family of kernels in a process of its own.

`python -m sapwood.workflow.compiling JOB...` runs jobs in one process.
"""

import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import sapwood
from sapwood.runtime import progress
from sapwood.runtime.compiler.kernel_cache import compiled_by_helper, writable_folder
from sapwood.runtime.errors import SapwoodError
from sapwood.runtime.threads import thread_count, thread_map

_N_ROWS = 600  # enough for the binned predictor


def _table(n_rows: int = _N_ROWS) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each kind of column that has kernels of its own, and a positive target."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, n_rows))
    X = {"real": a, "whole": np.rint(3 * b), "category": np.resize(list("uvwxyz"), n_rows)}
    return X, np.exp(a * b / 4 + noise / 8)


def _head(X: dict[str, np.ndarray], n_rows: int) -> dict[str, np.ndarray]:
    return {name: cells[:n_rows] for name, cells in X.items()}


def _use(model: Any, X: dict[str, np.ndarray]) -> None:
    """Many rows, a few and one each have their own kernels."""
    for rows in (_head(X, 9), X):
        model.predict(rows)
    for rows in (_head(X, 1), _head(X, 30)):
        model.explain(rows)
    model.explain(_head(X, 1), interactions=True)
    model.predict_one({name: cells[0] for name, cells in X.items()})
    model.model_.compile()  # a float32 matrix has its own too


def _exact_trees() -> None:
    """`train` predicts before it explains, so a helper that explains first repeats less of its work."""
    X, y = _table()
    sapwood.DecisionTreeClassifier(ccp_alpha="cv").fit(_head(X, 99), y[:99] > 1).explain(_head(X, 1))
    _use(sapwood.DecisionTreeRegressor(max_depth=3).fit(X, y), X)


def _trees() -> None:
    _exact_trees()
    X, y = _table()
    forest = sapwood.RandomForestRegressor(n_estimators=2, min_samples_leaf=1, keep_targets=True).fit(X, y)
    _use(forest, X)
    forest.predict_quantiles(X, [0.5])
    X, y = _table(10 * _N_ROWS)
    _use(sapwood.DecisionTreeRegressor().fit(X, y), X)  # too many leaves for leaf masks
    sapwood.ExtraTreesClassifier(n_estimators=2).fit(X, y > 1)
    sapwood.BaggingClassifier(n_estimators=2).fit(X, y > 1)
    sapwood.AdaBoostClassifier(n_estimators=2).fit(X, y > 1)
    sapwood.AdaBoostRegressor(n_estimators=2).fit(X, y)


def _boosting() -> None:
    from sapwood.learn.objectives import REGRESSION_LOSSES, SURVIVAL_LOSSES

    X, y = _table()
    for weight in (None, y):
        for labels in (y > 1, np.digitize(y, [0.9, 1.1])):
            sapwood.GradientBoostingClassifier(n_estimators=2, early_stopping=True).fit(X, labels, weight)
        for loss in REGRESSION_LOSSES:
            sapwood.GradientBoostingRegressor(loss=loss, n_estimators=2).fit(X, y, weight)
        sapwood.GradientBoostingClassifier(loss="exponential", n_estimators=2).fit(X, y > 1, weight)
    sapwood.GradientBoostingRanker(n_estimators=2).fit(X, np.rint(y), X["whole"])
    for loss in SURVIVAL_LOSSES:
        survival = sapwood.GradientBoostingSurvival(loss=loss, n_estimators=2).fit(X, y, X["real"] > 0)
        survival.score(X, y, X["real"] > 0)
    sapwood.AutoClassifier().fit(_head(X, 100), y[:100] > 1)
    paired = sapwood.GradientBoostingRegressor(column_pairs=[("real", "*", "whole")], n_estimators=2)
    paired.fit(X, y).explain(_head(X, 1))


def _sharded_boosting() -> None:
    """Sparse tables, and dense ones that are very large or on a cluster."""
    from unittest.mock import patch

    from scipy import sparse

    X, y = _table()
    cells = np.column_stack([X["real"], X["whole"] * (X["real"] > 1.5)])
    sapwood.GradientBoostingRegressor(n_estimators=2).fit(sparse.csr_array(cells), y)
    with patch("sapwood.learn.boosting.engine.builders._MAX_CALL_CELLS", 0):  # so that a small table will do
        # Shards have kernels of their own for the losses that one call computes on a smaller table.
        for loss in ("squared_error", "poisson", "tweedie"):
            sapwood.GradientBoostingRegressor(loss=loss, n_estimators=2).fit(X, y)
        sampled = sapwood.GradientBoostingClassifier(
            n_estimators=2, subsample=0.5, subsample_method="gradient"
        )
        for labels in (y > 1, np.digitize(y, [0.9, 1.1])):
            sampled.fit(X, labels)
        sapwood.GradientBoostingSurvival(n_estimators=2).fit(X, y, X["real"] > 0)


def _additive() -> None:
    X, y = _table()
    for weight in (None, y):
        for labels in (y > 1, np.digitize(y, [0.9, 1.1])):
            sapwood.AdditiveClassifier().fit(X, labels, weight)
        for loss in ("squared_error", "poisson", "gamma", "tweedie"):
            model = sapwood.AdditiveRegressor(loss=loss, max_bands=4).fit(X, y, weight)
    _use(model, X)


def _optimal_tree() -> None:
    X, y = _table(40)
    sapwood.DecisionTreeClassifier(splitter="optimal", max_depth=3).fit(X, y > 1)
    sapwood.DecisionTreeRegressor(splitter="optimal", max_depth=3).fit(X, y)


def _forecasts() -> None:
    X, y = _table(60)
    table = {"period": np.arange(len(y)), "y": y, "real": X["real"], "category": X["category"]}
    for point in ("mean", "median"):
        model = sapwood.Forecaster(2, point=point, season=4).fit(table, "y", "period")
        model.predict(coverage=0.9)


_JOBS: dict[str, Callable[[], None]] = {
    "trees": _trees,
    "boosting": _boosting,
    "sharded": _sharded_boosting,
    "optimal": _optimal_tree,
    "additive": _additive,
    "forecasts": _forecasts,
}
_HELPER_JOBS = {"exact": _exact_trees}
_HELPER_MODULES = ("sapwood.grow.exact.",)


def run_jobs(names: Iterable[str] = _JOBS) -> None:
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            (_JOBS | _HELPER_JOBS)[name]()


def _command(job: str) -> list[str]:
    return [
        sys.executable,
        "-P",
        "-m",
        "sapwood.workflow.compiling",
        job,
    ]  # -P: not the current folder's code


def fill_cache() -> Path:
    """Run every job, as many at once as there are cores, and return the cache's folder."""
    if (folder := writable_folder()) is None:
        raise SapwoodError("Compiled kernels cannot be kept; set NUMBA_CACHE_DIR to a writable folder.")
    done: list[str] = []

    def run(job: str) -> None:
        ended = subprocess.run(_command(job), capture_output=True, text=True, errors="replace", check=False)
        if ended.returncode:
            cause = ended.stderr.strip().rpartition("\n")[2] or f"exit status {ended.returncode}"
            raise SapwoodError(f"Compiling the {job} kernels failed: {cause}")
        done.append(job)
        progress.report("families of kernels", len(done), len(_JOBS))

    progress.report("families of kernels", 0, len(_JOBS))
    thread_map(run, _JOBS, thread_count(None))
    return folder


def compiling_in_parallel() -> AbstractContextManager[None]:
    """If boosting has to compile within the block, a second core compiles the exact grower meanwhile."""
    return compiled_by_helper(_HELPER_MODULES, _command("exact")) if thread_count(None) > 1 else nullcontext()


if __name__ == "__main__":
    run_jobs(sys.argv[1:])
