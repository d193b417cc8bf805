"""Shapley values beside the peers', on models with as many trees and leaves. Run it on a quiet machine."""

from typing import Any

import lightgbm
import numpy as np
import xgboost

import sapwood
from benchmarks.harness import THREADS, dense_table, race, real_table, run_chosen, show
from benchmarks.shap_oracle import for_shap
from sapwood.model.trees.ensemble import LEAF


def compare(title: str, X: Any, y: Any, n_trees: int, n_leaves: int, *jobs: tuple[int, int]) -> None:
    """For each job of (rows, calls), time a call as the mean of that many in a row, each on other rows."""
    shared = {"n_estimators": n_trees, "learning_rate": 0.1, "n_jobs": THREADS, "random_state": 0}
    settings = shared | {"max_leaf_nodes": n_leaves, "min_samples_leaf": 20, "early_stopping": False}
    ours = sapwood.GradientBoostingClassifier(**settings).fit(X, y)
    light = lightgbm.LGBMClassifier(**shared, num_leaves=n_leaves, verbose=-1).fit(X, y)
    extreme = xgboost.XGBClassifier(
        **shared, max_leaves=n_leaves, max_depth=0, grow_policy="lossguide", enable_categorical=True
    ).fit(X, y)
    ensemble = ours.model_.ensemble
    leaves = {
        "Sapwood": np.count_nonzero(ensemble.nodes.feature == LEAF),
        "LightGBM": sum(tree["num_leaves"] for tree in light.booster_.dump_model()["tree_info"]),
        "XGBoost": sum(tree.count("leaf=") for tree in extreme.get_booster().get_dump()),
    }
    notes = {name: f"{count:,} leaves" for name, count in leaves.items()}

    def time_job(n_rows: int, n_calls: int) -> None:
        parts = [X[call * n_rows :][:n_rows] for call in range(n_calls)]
        matrices = [xgboost.DMatrix(rows, enable_categorical=True) for rows in parts]
        contenders = {
            "Sapwood": lambda: [ours.explain(rows).values for rows in parts],
            "LightGBM": lambda: [light.predict(rows, pred_contrib=True) for rows in parts],
            "XGBoost": lambda: [extreme.get_booster().predict(own, pred_contribs=True) for own in matrices],
        }
        if isinstance(X, np.ndarray):
            explainer = for_shap(ensemble)
            contenders["shap"] = lambda: [explainer.shap_values(rows) for rows in parts]
        ours.explain(parts[0])  # loads the compiled kernels
        timed = race(contenders)
        if "shap" in timed:
            difference = np.abs(np.subtract(timed["shap"][1], timed["Sapwood"][1])).max()
            notes["shap"] = f"Sapwood's trees; values differ by {difference:.1e}"
        heading = f"{title}: {n_trees} trees of {n_leaves} leaves, {n_rows:,} rows, {n_calls} calls"
        show(heading, {name: seconds / n_calls for name, (seconds, _) in timed.items()}, notes)

    for job in jobs:
        time_job(*job)


def shallow() -> None:
    compare("Dense", *dense_table(50_000), 300, 8, (5000, 1))


def medium() -> None:
    compare("Dense", *dense_table(50_000), 100, 63, (1000, 1))


def deep() -> None:
    compare("Dense", *dense_table(100_000), 20, 1023, (200, 1))


def categories() -> None:
    X, y = real_table("adult", "income")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    compare("adult", X, (y == y.iloc[0]).astype(int), 100, 31, (2000, 1))


def few_rows() -> None:
    compare("Dense", *dense_table(50_000), 100, 63, (10, 1), (1, 1), (1, 100))


if __name__ == "__main__":
    run_chosen([shallow, medium, deep, categories, few_rows])
