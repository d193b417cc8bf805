"""Exact trees against scikit-learn and its faster rivals: `python -m benchmarks.forests [NAME ...]`."""

import functools
import pickle
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.tree

import sapwood
from benchmarks.harness import THREADS, dense_table, race, real_table, run_chosen, show, split

FOREST = {"n_estimators": 40, "n_jobs": THREADS, "random_state": 0}


class Ydf:
    """YDF's forest at scikit-learn's settings, behind scikit-learn's methods."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Ydf":
        import ydf

        learner = ydf.RandomForestLearner(
            label="y",
            num_trees=FOREST["n_estimators"],
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=int(X.shape[1] ** 0.5),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=THREADS,
        )
        self._model = learner.train({"X": X, "y": y}, verbose=0)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._model.predict_class({"X": X}, num_threads=THREADS).astype(int)


def fit_all(title: str, models: dict[str, Any], X: Any, X_test: Any, y: Any, y_test: Any) -> None:
    """Sapwood's best of three fits; the others, which take longer, fit once."""
    fits = {name: functools.partial(model.fit, X, y) for name, model in models.items()}
    results = race({"Sapwood": fits.pop("Sapwood")}) | race(fits, 1)
    notes = {
        name: f"accuracy {(model.predict(X_test) == y_test).mean():.2%}" for name, model in models.items()
    }
    show(title, {name: seconds for name, (seconds, _) in results.items()}, notes)


def both(name: str, **arguments: Any) -> dict[str, Any]:
    theirs = getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
    return {"Sapwood": getattr(sapwood, name)(**arguments), "scikit-learn": theirs(**arguments)}


def all_forests() -> dict[str, Any]:
    from sklearnex.ensemble import RandomForestClassifier

    peers = {"scikit-learn-intelex": RandomForestClassifier(**FOREST), "YDF": Ydf()}
    return both("RandomForestClassifier", **FOREST) | peers


def dense_rows() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """100,000 rows to fit and 200,000 to predict, in the single precision that scikit-learn works in."""
    (X, y), (X_test, y_test) = dense_table(100_000, 0, np.float32), dense_table(200_000, 1, np.float32)
    return X, X_test, y, y_test


def dense_forest() -> None:
    models, rows = all_forests(), dense_rows()
    fit_all("Fit a forest, 100,000 x 28", models, *rows)
    results = race({name: functools.partial(model.predict, rows[1]) for name, model in models.items()})
    show("Predict 200,000 rows with it", {name: seconds for name, (seconds, _) in results.items()})


def fashion_forest() -> None:
    table, labels = real_table("fashion_mnist", "label")
    X, y, trains = table.drop(columns="split").to_numpy(), labels.to_numpy(int), table["split"] == "train"
    fit_all("Fit a forest, fashion_mnist", all_forests(), X[trains], X[~trains], y[trains], y[~trains])


def forest_by_width() -> None:
    """Without the faster rivals. The wider table adds 12 skewed columns of noise."""
    X, X_test, y, y_test = dense_rows()
    fit_all("Fit a forest, 100,000 x 28", both("RandomForestClassifier", **FOREST), X, X_test, y, y_test)
    rng = np.random.default_rng(2)
    X, X_test = (np.c_[own, rng.lognormal(size=(len(own), 12)).astype(np.float32)] for own in (X, X_test))
    fit_all("Fit a forest, 100,000 x 40", both("RandomForestClassifier", **FOREST), X, X_test, y, y_test)


def absolute_error() -> None:
    X, X_test = dense_table(20_000, 0, np.float32)[0], dense_table(20_000, 1, np.float32)[0]
    noise = np.random.default_rng(2).laplace(size=(2, len(X)))
    y, y_test = (
        own[:, 0] * own[:, 1] + own[:, 2] + extra for own, extra in zip((X, X_test), noise, strict=True)
    )
    models = both("DecisionTreeRegressor", criterion="absolute_error", min_samples_leaf=5, random_state=0)
    models["Sapwood"].set_params(n_jobs=THREADS)
    results = race({name: functools.partial(model.fit, X, y) for name, model in models.items()}, 2)
    notes = {
        name: f"MAE {np.abs(model.predict(X_test) - y_test).mean():.3f}" for name, model in models.items()
    }
    show("Fit one absolute-error tree, 20,000 x 28", {name: own[0] for name, own in results.items()}, notes)


def extra_trees() -> None:
    fit_all("Fit extra trees, 100,000 x 28", both("ExtraTreesClassifier", **FOREST), *dense_rows())


def one_tree() -> None:
    models = both("DecisionTreeClassifier", random_state=0)
    models["Sapwood"].set_params(n_jobs=THREADS)
    fit_all("Fit one tree, 100,000 x 28", models, *dense_rows())


def adult() -> None:
    """scikit-learn gets category codes, which it fits sooner than one-hot columns, ready made."""
    table, y = real_table("adult", "income")
    coded = table.apply(lambda own: own if own.dtype.kind in "if" else own.astype("category").cat.codes)
    for title, name, arguments in (
        ("Fit one tree, adult", "DecisionTreeClassifier", {}),
        ("Fit AdaBoost with 200 stumps, adult", "AdaBoostClassifier", {"n_estimators": 200}),
    ):
        models, seconds, notes = both(name, random_state=0, **arguments), {}, {}
        models["Sapwood"].set_params(n_jobs=THREADS)
        for (library, model), rows in zip(models.items(), (table, coded), strict=True):
            X, X_test, labels, test_labels = split(rows, y == y.iloc[0])
            fit, repeats = functools.partial(model.fit, X, labels), 1 if arguments and rows is coded else 3
            seconds[library] = race({library: fit}, repeats)[library][0]
            notes[library] = f"accuracy {model.score(X_test, test_labels):.2%}"
        show(title, seconds, notes)


def file_size() -> None:
    X, y = real_table("letter", "lettr")
    ours, theirs = (model.fit(X, y) for model in both("RandomForestClassifier", **FOREST).values())
    with tempfile.TemporaryDirectory() as folder:
        ours.save(Path(folder, "forest"))
        saved, pickled = Path(folder, "forest").stat().st_size, len(pickle.dumps(theirs))
    print(
        f"\nA forest on letter: {saved:,} bytes; scikit-learn's pickle {pickled:,} ({pickled / saved:.1f}x)"
    )


def scaling() -> None:
    forest = sapwood.RandomForestClassifier(max_depth=10, **FOREST)
    fits = {n_rows: functools.partial(forest.fit, *dense_table(n_rows)) for n_rows in (100_000, 1_000_000)}
    few, many = (seconds for seconds, _ in race(fits, 2).values())
    print(
        f"\nA forest of depth 10: 100,000 rows {few:.3g} s; 1,000,000 rows {many:.3g} s ({many / few:.1f}x)"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sapwood.SapwoodWarning)
    run_chosen(
        [
            dense_forest,
            fashion_forest,
            forest_by_width,
            extra_trees,
            one_tree,
            absolute_error,
            adult,
            file_size,
            scaling,
        ]
    )
