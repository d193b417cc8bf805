"""Ranking and survival: accuracy with default settings, and speed at equal settings beside a peer.

`python -m benchmarks.tasks [accuracy] [ranking] [survival]`. SAPWOOD_TASKS names the tables' folder, if it is
not SAPWOOD_DATA.
"""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sapwood
from benchmarks.harness import THREADS, data_folder, race, run_chosen, show

# Each table's target, and its query or event.
TABLES = {
    "lightgbm_rank_example": ("relevance", "query"),
    "flchain": ("futime", "death"),
    "colon": ("time", "status"),
}
ROUNDS, LEAVES, DEPTH = 100, 31, 5
EQUAL: dict[str, Any] = {"n_estimators": ROUNDS, "learning_rate": 0.1, "random_state": 0, "n_jobs": THREADS}


def accuracy() -> None:
    for name, (_, column) in TABLES.items():
        (X, y), (X_test, y_test) = _sides(name)
        for loss in ["lambdarank"] if column == "query" else ["cox", "aft"]:
            kind = sapwood.GradientBoostingRanker if column == "query" else sapwood.GradientBoostingSurvival
            models = [kind(loss=loss, random_state=seed, n_jobs=1).fit(X, y, column) for seed in range(3)]
            scores = np.array([model.score(X_test, y_test) for model in models])
            print(f"{name:24}{loss:12}mean {scores.mean():.4f} of {scores.round(4)}", flush=True)


def ranking() -> None:
    import lightgbm

    for times in (1, 10):
        X, y, query = _repeated("lightgbm_rank_example", times)
        ours = sapwood.GradientBoostingRanker(**EQUAL, max_leaf_nodes=LEAVES, min_samples_leaf=20)
        peer = lightgbm.LGBMRanker(**EQUAL, num_leaves=LEAVES, lambdarank_truncation_level=32, verbose=-1)
        fits = {
            "Sapwood": functools.partial(ours.fit, X, y, query),
            "LightGBM": functools.partial(peer.fit, X, y, group=np.bincount(query)),
        }
        found = race(fits, 2)
        notes = {
            name: f"training NDCG@10 {_score(ours, own[1].predict(X), y, query):.4f}"
            for name, own in found.items()
        }
        show(f"Ranking {X.shape}", {name: own[0] for name, own in found.items()}, notes)


def survival() -> None:
    for times in (1, 10):
        X, time, event = _repeated("flchain", times)
        for loss in ("cox", "aft"):
            ours = sapwood.GradientBoostingSurvival(
                **EQUAL, loss=loss, aft_scale=1, max_depth=DEPTH, max_leaf_nodes=None, l2_regularization=1
            ).set_params(min_samples_leaf=1, min_child_weight=1)
            fits = {
                "Sapwood": functools.partial(ours.fit, X, time, event),
                "XGBoost": functools.partial(_xgboost, loss, X, time, event),
            }
            found = race(fits)
            risks = {
                "Sapwood": ours.predict(X),
                "XGBoost": found["XGBoost"][1].inplace_predict(X) * (1 if loss == "cox" else -1),
            }
            notes = {
                name: f"training C {_score(ours, own, time, event == 1):.4f}" for name, own in risks.items()
            }
            show(f"Survival, {loss} {X.shape}", {name: own[0] for name, own in found.items()}, notes)


def _xgboost(loss: str, X: np.ndarray, time: np.ndarray, event: np.ndarray) -> Any:
    import xgboost

    settings = {"objective": f"survival:{loss}", "max_depth": DEPTH, "eta": 0.1, "nthread": THREADS}
    labels = {"label": np.where(event, time, -time)}
    if loss == "aft":
        settings |= {"aft_loss_distribution": "logistic", "base_score": float(np.median(time))}
        labels = {"label_lower_bound": time, "label_upper_bound": np.where(event, time, np.inf)}
    return xgboost.train(settings, xgboost.QuantileDMatrix(X, nthread=THREADS, **labels), ROUNDS)


def _score(model: Any, scores: np.ndarray, y: np.ndarray, given: np.ndarray) -> float:
    from sapwood.data.labels import Labels

    return float(model._task.metric(Labels(y, **{model._task.row_input: given}), scores[:, None]))


def _sides(name: str) -> list[tuple[pd.DataFrame, pd.Series]]:
    table = pd.read_parquet(Path(os.environ.get("SAPWOOD_TASKS") or data_folder()) / f"{name}.parquet")
    trains, y = table.pop("split") == "train", table.pop(TABLES[name][0])
    return [(table[rows], y[rows]) for rows in (trains, ~trains)]


def _repeated(name: str, times: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The training rows so many times as numbers; each copy of a query is a query of its own."""
    X, y = _sides(name)[0]
    column = X[TABLES[name][1]]
    copies = [column.to_numpy()] * times
    if column.name == "query":
        copies = [column.factorize()[0] + copy * column.nunique() for copy in range(times)]
    numbers = pd.get_dummies(X.drop(columns=column.name), drop_first=True).to_numpy(float)
    return np.tile(numbers, (times, 1)), np.tile(y.to_numpy(float), times), np.concatenate(copies)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sapwood.SapwoodWarning)
    run_chosen([accuracy, ranking, survival])
