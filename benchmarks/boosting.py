"""Boosting beside its peers, at equal trees, leaves, bins and threads. Run it on a quiet machine."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import xgboost
from scipy import sparse as scipy_sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import sapwood
from benchmarks.harness import (
    THREADS,
    dense_table,
    extra_megabytes,
    race,
    real_table,
    run_chosen,
    show,
    split,
)

LEAVES, RATE, LEAF_ROWS, BINS = 63, 0.1, 20, 255
REPEATS = int(os.environ.get("REPEATS", 3))
WITHOUT = os.environ.get("WITHOUT", "").split(";")  # peers to leave out, to save time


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
    models = {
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
        "CatBoost": getattr(catboost, f"CatBoost{kind}")(
            iterations=rounds,
            learning_rate=RATE,
            grow_policy="Lossguide",
            max_leaves=LEAVES,
            depth=16,
            min_data_in_leaf=LEAF_ROWS,
            border_count=BINS - 1,
            l2_leaf_reg=l2,
            bootstrap_type="No",
            leaf_estimation_iterations=1,
            thread_count=THREADS,
            verbose=0,
            allow_writing_files=False,
        ),
    }
    return {name: model for name, model in models.items() if name not in WITHOUT}


def compare_fits(
    title: str, models: dict[str, Any], X: Any, y: Any, repeats: int = REPEATS
) -> dict[str, Any]:
    """Time each model's fit on three quarters of the rows, and score it on the rest."""
    X_train, X_test, y_train, y_test = split(X, y)

    def view(name: str, table: Any) -> Any:
        """scikit-learn refuses more categories than bins, and CatBoost is many times quicker on codes."""
        if name not in ("scikit-learn", "CatBoost") or not hasattr(table, "select_dtypes"):
            return table
        most = BINS if name == "scikit-learn" else 0
        crowded = [c for c in table.select_dtypes("category") if len(table[c].cat.categories) > most]
        return table.assign(**{column: table[column].cat.codes for column in crowded})

    tables = {name: view(name, X_train) for name in models}
    clone(models["Sapwood"]).set_params(n_estimators=1).fit(X_train, y_train)  # loads the compiled kernels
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
    X = X.astype(dict.fromkeys(X.select_dtypes(["string", "object"]), "category"))
    return X, np.unique(y, return_inverse=True)[1] if classify else y.to_numpy(float)


def dense() -> None:
    X, y = dense_table(1_333_333)
    compare_fits("Fit 1M x 28 dense, 100 trees", contenders(100), X, y)


def skewed_table(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The dense table with 12 more columns of noise, and every other column made log-normal."""
    X, y = dense_table(n_rows)
    X = np.hstack([X, np.random.default_rng(1).standard_normal((n_rows, 12))])
    X[:, ::2] = np.exp(X[:, ::2])
    return X, y


def skewed() -> None:
    compare_fits("Fit 700k x 40, half skewed, 100 trees", contenders(100), *skewed_table(933_333))


def few_valued_table(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """8 normal columns, 40 flags of which 5% to 50% are set, and 12 columns of five values, shuffled."""
    rng = np.random.default_rng(0)
    numbers, grades = rng.standard_normal((n_rows, 8)), rng.integers(5, size=(n_rows, 12))
    flags = rng.random((n_rows, 40)) < np.linspace(0.05, 0.5, 40)
    signal = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] * flags[:, -1] + np.sin(2 * numbers[:, 3])
    signal += flags @ rng.normal(0, 0.4, 40) + np.cos(grades) @ rng.normal(0, 0.4, 12)
    X = np.hstack([numbers, flags, grades]).take(rng.permutation(60), axis=1)
    return X, (signal + 0.5 * rng.logistic(size=n_rows) > np.median(signal)).astype(np.int64)


def few_valued() -> None:
    title = "Fit 500k x 8 numbers, 40 flags and 12 five-valued columns, 100 trees"
    compare_fits(title, contenders(100), *few_valued_table(666_667))


def rare() -> None:
    X, y = dense_table(800_000)
    kept = (y == 0) | (np.random.default_rng(1).random(len(y)) < 0.01)
    compare_fits("Fit 300k x 28 with 1% in one class, 100 trees", contenders(100), X[kept], y[kept])


def threads() -> None:
    X, y = dense_table(1_000_000)
    one, two = (contenders(40)["Sapwood"].set_params(n_jobs=n_jobs) for n_jobs in (1, THREADS))
    two.fit(X[:40_000], y[:40_000])
    timed = race({"Sapwood": lambda: two.fit(X, y), "on one thread": lambda: one.fit(X, y)}, REPEATS)
    show("Fit 1M x 28, 40 trees", {name: seconds for name, (seconds, _) in timed.items()})
    seconds = [race({"fit": lambda: two.fit(X[:400_000], y[:400_000])}, 1)["fit"][0] for _ in range(10)]
    print(f"The slowest of ten fits of 400k rows takes {max(seconds) / min(seconds):.2f} of the fastest")


def flights() -> None:
    compare_fits("Fit flights, 300 trees", contenders(300), *plain_table("flights", "late"))


def letter() -> None:
    compare_fits("Fit letter, 50 rounds of 26 trees", contenders(50), *plain_table("letter", "lettr"))


def fashion() -> None:
    X, y = real_table("fashion_mnist", "label")
    pixels = X.select_dtypes("number").to_numpy()
    compare_fits("Fit fashion_mnist, 5 rounds of 10 trees", contenders(5), pixels, y.to_numpy(), 1)


def small() -> None:
    table = plain_table("california_housing", "median_house_value", classify=False)
    compare_fits("Fit california_housing, 300 trees", contenders(300, regression=True), *table)
    compare_fits("Fit adult, 300 trees", contenders(300), *plain_table("adult", "income"))


def sparse() -> None:
    """Values are 1 to 5, like counts of words; the class follows a tenth of the columns."""
    rng, n_rows, n_columns = np.random.default_rng(0), 266_667, 20_000
    cells = rng.integers(n_columns, size=n_rows * 40), np.arange(n_rows + 1) * 40
    X = scipy_sparse.csr_matrix((rng.integers(1, 6, n_rows * 40).astype(float), *cells), (n_rows, n_columns))
    X.sum_duplicates()
    y = X @ (rng.normal(size=n_columns) * (rng.random(n_columns) < 0.1)) + rng.logistic(size=n_rows) > 0
    models = {name: model for name, model in contenders(50).items() if name != "scikit-learn"}
    compare_fits("Fit sparse 200k x 20,000 at 0.2%, 50 trees", models, X, y.astype(int), 1)


def busy() -> None:
    X, y = dense_table(266_667)
    models = {name: model for name, model in contenders(100).items() if name in ("Sapwood", "LightGBM")}
    compare_fits("Fit 200k x 28 on a quiet machine", models, X, y)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            compare_fits("The same beside one busy process", models, X, y, 1)
        finally:
            neighbour.kill()


def avx2() -> None:
    """The dense benchmarks again, with Sapwood compiled for a processor that has no AVX-512."""
    features = "+avx,+avx2,+bmi,+bmi2,+cmov,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.1,+sse4.2,+ssse3"
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    fastest_peers = {"WITHOUT": "scikit-learn;CatBoost", "REPEATS": "2"}
    print("\nCompiled for AVX2 only:", flush=True)
    for part in (["benchmarks.boosting", "dense"], ["benchmarks.predicting", "batch"]):
        subprocess.run([sys.executable, "-m", *part], env=os.environ | target | fastest_peers, check=True)


def starting() -> None:
    X, y = real_table("penguins", "species")
    with tempfile.TemporaryDirectory() as folder:
        X.assign(species=y).to_csv(Path(folder, "rows.csv"), index=False)

        def run(*words: str) -> None:
            subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)

        run("-m", "sapwood", "train", "rows.csv", "--target", "species", "--model", "boosting")
        runs = {
            "Sapwood": lambda: run("-m", "sapwood", "predict", "rows.sapwood", "rows.csv"),
            "import numba, polars": lambda: run("-c", "import numba, polars"),
        }
        show("A warm `sapwood predict` of penguins", {name: t[0] for name, t in race(runs, 7).items()})


def memory() -> None:
    """Each fit runs in a new process, whose peak resident size is reset just before it (Linux only)."""
    print("\nExtra memory while fitting 1M x 28")
    for name in ("Sapwood", "LightGBM", "XGBoost"):
        code = f"from benchmarks.boosting import print_extra_memory; print_extra_memory({name!r})"
        subprocess.run([sys.executable, "-c", code], check=True)


def print_extra_memory(name: str) -> None:
    X, y = dense_table(1_000_000)
    contenders(2)[name].fit(X[:40_000], y[:40_000])  # so that loading code is not counted
    print(f"  {name:24}{extra_megabytes(lambda: contenders(20)[name].fit(X, y)):10.0f} MB", flush=True)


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
        run_chosen(
            [
                dense,
                skewed,
                few_valued,
                rare,
                flights,
                letter,
                fashion,
                small,
                sparse,
                threads,
                busy,
                avx2,
                starting,
                memory,
                compiling,
            ]
        )
