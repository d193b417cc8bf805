"""Boosting beside its peers, at equal trees, leaves, bins and threads. Run it on a quiet machine."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import sapwood
from benchmarks.harness import THREADS, dense_table, race, real_table, run_chosen, show, split

LEAVES, RATE, LEAF_ROWS, BINS = 63, 0.1, 20, 255
REPEATS = int(os.environ.get("REPEATS", 3))


def contenders(rounds: int, regression: bool = False, l2: float = 1.0) -> dict[str, Any]:
    kind = "Regressor" if regression else "Classifier"
    shared = {"n_estimators": rounds, "learning_rate": RATE, "n_jobs": THREADS, "random_state": 0}
    light = {**shared, "num_leaves": LEAVES, "max_bin": BINS, "reg_lambda": l2, "verbose": -1}
    scikit = {
        "max_leaf_nodes": LEAVES,
        "min_samples_leaf": LEAF_ROWS,
        "l2_regularization": l2,
        "max_bins": BINS,
    }
    return {
        "Sapwood": getattr(sapwood, f"GradientBoosting{kind}")(**shared, **scikit, early_stopping=False),
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(**light, min_child_samples=LEAF_ROWS),
        "LightGBM, quantised": getattr(lightgbm, f"LGBM{kind}")(**light, use_quantized_grad=True),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(
            **shared,
            max_leaves=LEAVES,
            max_depth=0,
            grow_policy="lossguide",
            max_bin=BINS,
            reg_lambda=l2,
            enable_categorical=True,
        ),
        "scikit-learn": (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
            **scikit, max_iter=rounds, learning_rate=RATE, early_stopping=False
        ),
    }


def compare_fits(
    title: str, models: dict[str, Any], X: Any, y: Any, repeats: int = REPEATS
) -> dict[str, Any]:
    """Time each model's fit on three quarters of the rows, and score it on the rest."""
    X_train, X_test, y_train, y_test = split(X, y)

    def view(name: str, table: Any) -> Any:
        if name != "scikit-learn" or not hasattr(table, "select_dtypes"):
            return table
        crowded = [c for c in table.select_dtypes("category") if len(table[c].cat.categories) > BINS]
        return table.assign(**{column: table[column].cat.codes for column in crowded})  # it refuses these

    tables = {name: view(name, X_train) for name in models}
    models["Sapwood"].fit(X_train[:100_000], y_train[:100_000])  # loads the compiled kernels
    timed = race(
        {name: lambda name=name: models[name].fit(tables[name], y_train) for name in models}, repeats
    )
    notes = {
        name: f"log-loss {log_loss(y_test, model.predict_proba(view(name, X_test))):.4f}"
        if hasattr(model, "predict_proba")
        else f"RMSE {root_mean_squared_error(y_test, model.predict(view(name, X_test))):.5g}"
        for name, model in models.items()
    }
    show(title, {name: seconds for name, (seconds, _) in timed.items()}, notes)
    return models


def plain_table(name: str, target: str, classify: bool = True) -> tuple[Any, np.ndarray]:
    """A real table in a form that every peer takes: categories typed, and dates as seconds."""
    X, y = real_table(name, target)
    for column in X.select_dtypes("datetimetz"):
        X[column] = X[column].astype("int64") // 10**6
    X = X.astype(dict.fromkeys(X.select_dtypes(["str", "object"]), "category"))
    return X, np.unique(y, return_inverse=True)[1] if classify else y.to_numpy(float)


def dense() -> None:
    X, y = dense_table(1_333_333)
    models = compare_fits("Fit 1M x 28 dense, 100 trees", contenders(100), X, y)
    del models["LightGBM, quantised"]
    rows = X[:500_000]
    timed = race(
        {name: lambda model=model: model.predict_proba(rows) for name, model in models.items()}, REPEATS
    )
    show("Predict 500k rows", {name: seconds for name, (seconds, _) in timed.items()})

    row, booster = (
        {f"x{index}": value for index, value in enumerate(rows[0].tolist())},
        models["LightGBM"].booster_,
    )
    calls: dict[str, Callable[[], Any]] = {
        "Sapwood": lambda: [models["Sapwood"].predict_one(row) for _ in range(1000)],
        "LightGBM": lambda: [booster.predict(rows[:1], num_threads=1) for _ in range(1000)],
    }
    show(
        "1,000 single rows: Sapwood from a dict, LightGBM from an array",
        {n: t[0] for n, t in race(calls).items()},
    )


def flights() -> None:
    compare_fits("Fit flights, 300 trees", contenders(300), *plain_table("flights", "late"))


def memory() -> None:
    """Each fit runs in a new process, whose peak resident size is reset just before it (Linux only)."""
    print("\nExtra memory while fitting 1M x 28")
    for name in ("Sapwood", "LightGBM", "XGBoost"):
        code = f"from benchmarks.boosting import print_extra_memory; print_extra_memory({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


def print_extra_memory(name: str) -> None:
    def megabytes(field: str) -> float:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    X, y = dense_table(1_000_000)
    contenders(2)[name].fit(X[:40_000], y[:40_000])  # so that loading code is not counted
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    contenders(20)[name].fit(X, y)
    print(f"  {name:24}{megabytes('VmHWM') - before:10.0f} MB", flush=True)


def compiling() -> None:
    code = (
        "import sapwood; from benchmarks.harness import dense_table; X, y = dense_table(100_000);"
        "sapwood.GradientBoostingClassifier(n_estimators=2).fit(X, y).predict(X)"
    )
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        runs = dict.fromkeys(
            ("first", "second"),
            lambda: subprocess.run([sys.executable, "-c", code], env=environment, check=True),
        )
        seconds = race(runs, 1)
    print(
        f"\nCompiling before a first fit and prediction: {seconds['first'][0] - seconds['second'][0]:.1f} s"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(THREADS):
        run_chosen([dense, flights, memory, compiling])
