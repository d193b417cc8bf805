"""Predicting beside the peers, from one row to many, with as many trees and leaves."""

import warnings
from collections.abc import Callable
from typing import Any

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
    models = {"Sapwood": ours, "XGBoost": extreme, "LightGBM": light}
    runs = {name: lambda model=model: model.predict_proba(rows) for name, model in models.items()}
    timed = race(runs, 5)
    show("500k rows of 28 numbers, 100 trees of 63 leaves", {name: own[0] for name, own in timed.items()})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_chosen([numbers, mixed, batch])
