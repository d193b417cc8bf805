"""Default settings against default settings: the time that a newcomer waits. Run it on a quiet machine."""

import warnings
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import sapwood
from benchmarks.boosting import plain_table, skewed_table
from benchmarks.harness import THREADS, dense_table, race, run_chosen, split

REAL = {
    "adult": "income",
    "bank_marketing": "y",
    "california_housing": "median_house_value",
    "diamonds": "price",
    "letter": "lettr",
    "mammography": "class",
    "shuttle": "Class",
}
REGRESSIONS = ("california_housing", "diamonds")


def noisy_table(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """40 normal columns, of which 12 bear weakly on two classes."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 40))
    bends = 0.6 * X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.7 * (X[:, 3] > 0.5) - 0.4 * X[:, 5] ** 2
    signal = bends + 0.5 * X[:, 4] + 0.15 * X[:, 6:12].sum(axis=1)
    return X, (signal + rng.logistic(size=n_rows) > 0).astype(np.int64)


def stopped_lightgbm(kind: str, X: Any, y: np.ndarray) -> Any:
    """63 leaves, stopped after 30 rounds without gain on a tenth of the rows."""
    X_fit, X_val, y_fit, y_val = train_test_split(X, y, test_size=0.1, random_state=0)
    model = getattr(lightgbm, f"LGBM{kind}")(n_estimators=5000, num_leaves=63, n_jobs=THREADS, verbose=-1)
    stop = lightgbm.early_stopping(30, verbose=False)
    return model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)], callbacks=[stop])


def loss_of(model: Any, X: Any, y: np.ndarray) -> float:
    if not hasattr(model, "classes_"):
        return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
    return float(
        -np.log((model.predict_proba(X) * (model.classes_ == y[:, None])).sum(axis=1).clip(1e-7)).mean()
    )


def compare(name: str, X: Any, y: np.ndarray, repeats: int) -> tuple[float, float]:
    """Default boosting's speed and loss, each over stopped LightGBM's."""
    kind, (X_train, X_test, y_train, y_test) = (
        "Regressor" if name in REGRESSIONS else "Classifier",
        split(X, y),
    )
    model = getattr(sapwood, f"GradientBoosting{kind}")(n_jobs=THREADS, random_state=0)
    model.fit(X_train[:12_000], y_train[:12_000])  # loads the compiled kernels
    fits = {
        "own": lambda: model.fit(X_train, y_train),
        "peer": lambda: stopped_lightgbm(kind, X_train, y_train),
    }
    (seconds, own), (peer_seconds, peer) = race(fits, repeats).values()
    loss, peer_loss = loss_of(own, X_test, y_test), loss_of(peer, X_test, y_test)
    times = f"{seconds:7.2f} s, LightGBM {peer_seconds:6.2f} s{peer_seconds / seconds:6.2f}x"
    print(f"{name:20}{times}   loss {loss:.5g}, LightGBM {peer_loss:.5g}", flush=True)
    return peer_seconds / seconds, loss / peer_loss


def large() -> None:
    compare("500k x 40, noisy", *noisy_table(666_667), 1)
    compare("flights", *plain_table("flights", "late"), 2)


def larger() -> None:
    compare("500k x 40, skewed", *skewed_table(666_667), 1)
    compare("1M x 28", *dense_table(1_333_333), 1)


def real() -> None:
    ratios = [compare(name, *plain_table(name, y, name not in REGRESSIONS), 2) for name, y in REAL.items()]
    speed, loss = np.exp(np.log(ratios).mean(axis=0))
    print(
        f"Geometric mean: {speed:.2f}x as fast, {loss:.3f} of the loss (median {np.median(ratios, 0)[1]:.3f})"
    )


def train() -> None:
    X, X_test, y, y_test = split(*noisy_table(666_667))
    table, fresh = (pd.DataFrame(rows).add_prefix("x") for rows in (X, X_test))
    labelled, settings = table.assign(y=y), {"n_jobs": THREADS}
    sapwood.train(labelled[:12_000], "y", set=settings)  # loads the compiled kernels
    fits = {
        "sapwood.train": lambda: sapwood.train(labelled, "y", set=settings).model,
        "LightGBM, defaults": lambda: lightgbm.LGBMClassifier(**settings, verbose=-1).fit(table, y),
    }
    for name, (seconds, model) in race(fits, 1).items():
        print(f"{name:20}{seconds:7.2f} s   loss {loss_of(model, fresh, y_test):.5g}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_chosen([large, larger, real, train])
