"""Predicting beside the peers, from one row to many, with as many trees and leaves.

`python -m benchmarks.predicting [first_answer] [numbers] [mixed] [batch] [symmetric]`
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost

import sapwood
from benchmarks.harness import THREADS, dense_table, race, real_table, run_chosen, show

CALLS = 1000


def fitted(X: Any, y: Any, n_trees: int, n_leaves: int) -> tuple[Any, Any]:
    shared = {"n_estimators": n_trees, "learning_rate": 0.1, "n_jobs": THREADS, "random_state": 0}
    settings = shared | {"max_leaf_nodes": n_leaves, "min_samples_leaf": 20, "early_stopping": False}
    ours = sapwood.GradientBoostingClassifier(**settings).fit(X, y)
    light = lightgbm.LGBMClassifier(**shared, num_leaves=n_leaves, verbose=-1).fit(X, y)
    return ours, light


def time_calls(title: str, contenders: dict[str, tuple[Callable[[Any], Any], list[Any]]]) -> None:
    """Seconds for one call. Each call gets another row, so no contender finds its path in the cache."""
    runs = {name: lambda own=own: list(map(*own)) for name, own in contenders.items()}
    _, rows = contenders["Sapwood"]
    show(title, {name: seconds / len(rows) for name, (seconds, _) in race(runs, 5).items()})


def compare_one_row(title: str, X: pd.DataFrame, y: Any, n_trees: int, n_leaves: int) -> None:
    ours, light = fitted(X, y, n_trees, n_leaves)
    title, booster, rows = f"{title}, {n_trees} trees of {n_leaves} leaves", light.booster_, X[:CALLS]
    codes = {name: rows[name].cat.codes for name in rows.select_dtypes("category")}
    arrays = list(np.ascontiguousarray(rows.assign(**codes).to_numpy(float))[:, None])
    dicts, frames = rows.to_dict("records"), [rows[row : row + 1] for row in range(CALLS // 5)]
    time_calls(
        f"{title}: Sapwood from a dict, LightGBM's Booster from a ready array",
        {
            "Sapwood": (ours.predict_one, dicts),
            "Sapwood, probabilities": (ours.predict_proba_one, dicts),
            "LightGBM": (lambda row: booster.predict(row, num_threads=1), arrays),
        },
    )
    time_calls(
        f"{title}: a pandas frame of one row",
        {
            "Sapwood": (ours.predict_proba, frames),
            "Sapwood, labels": (ours.predict, frames),
            "LightGBM": (light.set_params(n_jobs=1).predict_proba, frames),
            "LightGBM's Booster": (lambda frame: booster.predict(frame, num_threads=1), frames),
        },
    )


def numbers() -> None:
    X, y = dense_table(50_000)
    frame = pd.DataFrame(X).add_prefix("x")
    for n_trees, n_leaves in ((100, 63), (300, 63), (100, 255)):
        compare_one_row("28 numbers", frame, y, n_trees, n_leaves)


def mixed() -> None:
    X, y = real_table("adult", "income")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    for n_trees in (100, 300):
        compare_one_row("adult", X, y, n_trees, 63)


def fitted_catboost(X: Any, y: Any, n_trees: int, depth: int) -> Any:
    settings = {"thread_count": THREADS, "verbose": 0, "allow_writing_files": False}
    return catboost.CatBoostClassifier(iterations=n_trees, depth=depth, **settings).fit(X, y)


def by_onedal(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    import daal4py  # built only for x86

    daal4py.daalinit(THREADS)
    return daal4py.mb.convert_model(model).predict_proba


def time_batch(title: str, rows: np.ndarray, methods: dict[str, Callable[[np.ndarray], Any]]) -> None:
    timed = race({name: lambda method=method: method(rows) for name, method in methods.items()})
    show(title, {name: seconds for name, (seconds, _) in timed.items()})


def batch() -> None:
    X, y = dense_table(600_000)
    rows, X, y = X[100_000:], X[:100_000], y[:100_000]
    ours, light = fitted(X, y, 100, 63)
    extreme = xgboost.XGBClassifier(
        n_estimators=100,
        learning_rate=0.1,
        max_leaves=63,
        max_depth=0,
        grow_policy="lossguide",
        n_jobs=THREADS,
    ).fit(X, y)
    cat = fitted_catboost(X, y, 100, 6)
    methods = {
        "Sapwood": ours.predict_proba,
        "XGBoost": extreme.predict_proba,
        "LightGBM": light.predict_proba,
        "oneDAL, LightGBM's trees": by_onedal(light),
        "CatBoost, depth 6": lambda rows: cat.predict_proba(rows, thread_count=THREADS),
    }
    time_batch("500k rows of 28 numbers, 100 trees of 63 leaves", rows, methods)


def symmetric() -> None:
    X, y = dense_table(550_000)
    rows, X, y = X[50_000:], X[:50_000], y[:50_000]
    cat = fitted_catboost(X, y, 300, 8)
    settings = {"n_estimators": 300, "learning_rate": 0.1, "early_stopping": False, "random_state": 0}
    shape = {"tree_shape": "symmetric", "max_depth": 8, "max_leaf_nodes": 256}
    ours = sapwood.GradientBoostingClassifier(**settings, **shape, n_jobs=THREADS).fit(X, y)
    methods = {
        "Sapwood": ours.predict_proba,
        "Sapwood, converted": sapwood.convert(cat).set_params(n_jobs=THREADS).predict_proba,
        "CatBoost": lambda rows: cat.predict_proba(rows, thread_count=THREADS),
    }
    title = "500k rows of 28 numbers, 300 symmetric trees of depth 8"
    time_batch(title, rows, methods | {"oneDAL, CatBoost's trees": by_onedal(cat)})
    time_batch(
        f"{title}: float32 by columns, as CatBoost prefers", np.asfortranarray(rows, np.float32), methods
    )


def first_answer() -> None:
    """A fresh process opens a saved model and predicts one row. Memory is read as Linux reports it."""
    X, y = dense_table(20_000)
    frame = pd.DataFrame(X).add_prefix("x")
    ours, light = fitted(frame, y, 300, 63)
    row, values = frame[:1].to_dict("records")[0], X[:1].tolist()
    programs = {
        "import numpy": "import numpy",
        "Sapwood": f"import sapwood; sapwood.Predictor('m.sapwood').predict_proba_one({row})",
        "Sapwood, load": f"import sapwood; sapwood.load('m.sapwood').predict_proba_one({row})",
        "LightGBM": f"import lightgbm; lightgbm.Booster(model_file='m.txt').predict({values})",
        "CatBoost": f"import catboost; catboost.CatBoost().load_model('m.cbm').predict({values})",
    }
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    with tempfile.TemporaryDirectory() as folder:
        ours.save(f"{folder}/m.sapwood")
        light.booster_.save_model(f"{folder}/m.txt")
        fitted_catboost(frame, y, 300, 6).save_model(f"{folder}/m.cbm")

        def kilobytes(program: str) -> int:
            return int(subprocess.check_output([sys.executable, "-c", f"{program}; {peak}"], cwd=folder))

        timed = race({name: lambda own=own: kilobytes(own) for name, own in programs.items()}, 5)
    seconds = {name: own for name, (own, _) in timed.items()}
    notes = {
        name: f"{own / seconds['import numpy']:.1f} times NumPy's import, {size / 1000:.0f} MB"
        for name, (own, size) in timed.items()
    }
    show("A fresh process to its first prediction, 300 trees of 63 leaves", seconds, notes)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_chosen([first_answer, numbers, mixed, batch, symmetric])
