"""Inputs that tree libraries are known to get wrong, for every tree learner."""

import datetime as dt
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sapwood
from sapwood import DataError, SapwoodWarning
from sapwood.runtime import progress, threads

# Boosting and Auto run with their defaults. The rest have few members and sample no rows, so that they
# learn a clean split exactly.
LEARNERS = {
    "DecisionTree": {},
    "RandomForest": {"n_estimators": 4, "bootstrap": False},
    "ExtraTrees": {"n_estimators": 4},
    "Bagging": {"n_estimators": 4, "bootstrap": False},
    "AdaBoost": {"n_estimators": 8},
    "GradientBoosting": {},
    "Auto": {},
    "Additive": {},
}

ROW = np.arange(200)
STEP = ROW >= 77


class Learner:
    def __init__(self, name):
        self.name = name

    def make(self, task, **changes):
        return getattr(sapwood, self.name + task)(
            **LEARNERS[self.name] | {"random_state": 0, "n_jobs": 1} | changes
        )

    def classifier(self, **changes):
        return self.make("Classifier", **changes)

    def regressor(self, **changes):
        return self.make("Regressor", **changes)

    def learns(self, X, y, weight=None):
        model = self.classifier().fit(X, y, weight)
        np.testing.assert_array_equal(model.predict(X), y)
        return model


@pytest.fixture(params=LEARNERS, scope="module")
def learner(request):
    return Learner(request.param)


def known_fault(request, cause):
    """The test still asks for the right result, and fails as soon as it gets it."""
    request.applymarker(pytest.mark.xfail(reason=cause, raises=AssertionError, strict=True))


def reopened(model, folder):
    model.save(folder / "model")
    return sapwood.load(folder / "model")


def people(n_rows=200):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": random.integers(20, 60, n_rows),
            "sex": random.choice(["male", "female"], n_rows, p=[0.7, 0.3]),
            "ward": pd.Categorical(random.choice([30, 10, 20], n_rows)),
        }
    )
    return X, ((X["age"] > 50) | (X["sex"] == "female") | (X["ward"] == 10)).to_numpy()


@pytest.fixture(scope="module")
def fitted(learner):
    X, y = people()
    model = learner.classifier().fit(X, y)
    return model, X, model.predict_proba(X)


ORDERED = {
    "large floats": 1.76e9 + ROW,
    "neighbouring floats": 1 + ROW * 2.0**-52,
    "tiny floats": ROW * 1e-10,
    "subnormal floats": ROW * 5e-324,
    "the largest floats": (ROW - 100) * 1.7e306,
    "infinities": np.r_[-np.inf, ROW[1:-1], np.inf],
    "only infinities": np.where(STEP, np.inf, -np.inf),
    "a step to infinity": np.where(STEP, np.inf, ROW),
    "large integers": 2**62 + ROW,
    "the lowest integers": -(2**63) + ROW,
    "unsigned integers": np.uint64(2**64 - 200) + ROW.astype("u8"),
    "nanoseconds": np.datetime64("2025-10-09T12:00", "ns") + ROW,
    "long durations": np.timedelta64(2**62, "ns") + ROW,
}


@pytest.mark.parametrize("kind", ORDERED)
def test_only_order_matters(learner, kind):
    X = ORDERED[kind][:, None]
    model = learner.learns(X, STEP)
    assert [model.predict_one({"x0": X[row, 0]}) for row in (0, 76, 77, 199)] == list(
        model.predict(X)[[0, 76, 77, 199]]
    )


@pytest.mark.parametrize("n_rows", [1, 20, 300])
def test_a_value_on_a_threshold_goes_left(learner, n_rows):
    model = learner.regressor().fit(STEP[:, None] * 0.3, STEP)
    nodes = model.model_.ensemble.nodes
    thresholds = nodes.threshold[nodes.feature >= 0]
    for value, like in ((thresholds.min(), 0.0), (np.nextafter(thresholds.max(), 1), 0.3)):
        expected = model.predict_one({"x0": like})
        assert {*model.predict(np.full((n_rows, 1), value)), model.predict_one({"x0": value})} == {expected}


@pytest.mark.parametrize(
    ("shift", "scale"), [(1e9, 1), (0, 1e-9), (-1e12, 8), (-1e15, 8), (0, 1e250), (0, 1e-250)]
)
def test_the_targets_shift_and_scale_do_not_matter(learner, shift, scale, request):
    if shift == -1e15 and learner.name in ("GradientBoosting", "Auto"):
        known_fault(request, "Leaf values under half the last bit of the base score are rounded away")
    X = ROW[:, None]
    predictions = learner.regressor().fit(X, shift + scale * STEP).predict(X)
    assert r2_score(STEP, (predictions - shift) / scale) > 0.99


@pytest.mark.parametrize("bad", [np.nan, None, np.inf])
def test_unusable_targets_are_counted(learner, bad):
    for model in (learner.regressor(), learner.classifier()):
        with pytest.raises(DataError, match="3 rows"):
            model.fit(ROW[:, None], [bad] * 3 + [0, 1] * 98 + [0])


@pytest.mark.parametrize(
    "values", [[-1, 0, 1, np.nan], [np.inf, -np.inf, 0, np.nan], [1, 1, 1, None], [*"abc", None]], ids=str
)
def test_being_missing_can_be_the_signal(learner, values):
    learner.learns({"x": values * 50}, ROW % 4 == 3)


@pytest.mark.parametrize("heavy", [False, True])
@pytest.mark.parametrize(
    ("levels", "new"), [((0.0, 1.0), None), (("male", "female"), None), (("male", "female"), "MALE")], ids=str
)
def test_what_training_never_saw_follows_the_heavier_child(learner, levels, new, heavy):
    y = (ROW >= 40) == heavy
    model = learner.classifier().fit({"sex": [levels[label] for label in y.tolist()]}, y)
    with pytest.warns(
        SapwoodWarning, match="'sex'.* 3 rows" + (".*'MALE' meant to be 'male'" if new else "")
    ) as told:
        predictions = model.predict({"sex": [new] * 3 + [levels[not heavy]]})
    assert (len(told), predictions.tolist()) == (1, [heavy] * 3 + [not heavy])


@pytest.mark.filterwarnings("error")
def test_categories_are_matched_by_value(fitted):
    model, X, expected = fitted
    enum = pl.col("sex").cast(pl.Enum(["other", "male", "female"]))
    for other in (
        X.assign(ward=X["ward"].cat.reorder_categories([30, 20, 10]), sex=X["sex"].astype("category")),
        X.astype({"ward": str}),
        X.astype({"ward": float}),
        X.to_numpy(),
        pl.DataFrame(X.to_dict("list")).with_columns(enum),
        pa.Table.from_pandas(X),
        X.to_dict("records"),
    ):
        np.testing.assert_array_equal(model.predict_proba(other), expected)
    women = (X["sex"] == "female").to_numpy()
    np.testing.assert_array_equal(model.predict_proba(X[women]), expected[women])
    np.testing.assert_array_equal([model.predict_proba_one(row) for row in X.to_dict("records")], expected)


def test_columns_are_matched_by_name(fitted):
    model, X, expected = fitted
    np.testing.assert_array_equal(model.predict_proba(X.assign(extra=[[1]] * len(X)).iloc[:, ::-1]), expected)
    with pytest.raises(DataError, match=r"'age'.*'Age'"):
        model.predict(X.rename(columns={"age": "Age"}))
    with pytest.raises(DataError, match="2 features"):
        model.predict(X.to_numpy()[:, :2])


def test_no_rows_give_no_predictions(fitted):
    model, X, _ = fitted
    assert (model.predict(X[:0]).shape, model.predict_proba(X[:0]).shape) == ((0,), (0, 2))


def test_any_name_will_do_but_not_twice(learner, tmp_path):
    names = ["Mass (g)", "a b", "a_b", "Sex [m,f]", 'it\'s "x"', "größe", "", "$array", "^.*$", "two\nlines"]
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, len(names))), columns=names)
    y = (X["a b"] == 1).to_numpy()
    model = reopened(learner.learns(X, y), tmp_path)
    assert model.feature_names_in_.tolist() == names
    assert model.feature_importances_.argmax() == 1
    assert (model.predict(pl.DataFrame(X.iloc[:, ::-1].to_dict("list"))) == y).all()
    with pytest.raises(DataError, match="named 'größe'"):
        model.fit(X[[*names, "größe"]], y)


def test_null_constant_and_blank_columns(learner):
    X = pl.DataFrame(
        {"kind": ["a", None, "b", "b"] * 50, "null": [None] * 200, "one": [1] * 200, "x": [0.5, None] * 100}
    )
    with pytest.warns(SapwoodWarning, match="Set aside"):
        model = learner.learns(X, ROW % 4 == 1)
    for blank in ("", None):
        assert model.predict(
            pl.DataFrame({"kind": [blank], "x": pl.Series([blank], dtype=pl.String)})
        ).tolist() == [True]


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
@pytest.mark.parametrize("n_rows", [1, 200])
def test_with_nothing_to_split_on_the_prior_is_predicted(learner, n_rows, tmp_path):
    X, y = {"one": [1] * n_rows}, STEP[-n_rows:]
    classifier, regressor = (
        reopened(model.fit(X, y), tmp_path) for model in (learner.classifier(), learner.regressor())
    )
    assert classifier.predict(X).all()
    assert regressor.predict_one({"one": 1}) == pytest.approx(y.mean(), abs=0.02)
    if learner.name != "AdaBoost":  # whose probabilities come from votes
        np.testing.assert_allclose(classifier.predict_proba(X)[:, -1], y.mean(), atol=0.02)


def test_five_thousand_categories(learner):
    codes = np.arange(20_000) % 5000
    X, y = {"shop": np.char.add("shop", codes.astype(str))}, codes % 3 == 0
    model = learner.classifier(**({"n_estimators": 1} if learner.name == "ExtraTrees" else {})).fit(X, y)
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_rows_of_no_weight_might_as_well_be_absent(learner, task):
    X, y = people()
    kept = ROW % 2 == 0
    X = X.assign(age=X["age"] + 0.5 * ~kept, sex=X["sex"].where(kept, "unknown"))
    y = np.where(kept, y, 7)
    models = learner.make(task).fit(X, y, kept * 1.0), learner.make(task).fit(X[kept], y[kept])
    method = "predict_proba" if task == "Classifier" else "predict"
    with pytest.warns(SapwoodWarning, match="unknown"):
        np.testing.assert_array_equal(*(getattr(model, method)(X) for model in models))


EXTREME_WEIGHTS = {
    "all 1e-8": np.full(200, 1e-8),
    "all 1e-320": np.full(200, 1e-320),
    "all 1e290": np.full(200, 1e290),
    "one 1e6": np.where(ROW == 150, 1e6, 1),
    "one 1e-30": np.where(ROW == 150, 1e-30, 1),
}


@pytest.mark.parametrize("kind", EXTREME_WEIGHTS)
def test_extreme_weights_still_learn_a_clean_split(learner, kind):
    learner.learns(ROW[:, None], STEP, EXTREME_WEIGHTS[kind])


@pytest.mark.parametrize(
    ("weight", "words"),
    [(ROW - 2, "negative in 2 rows"), (ROW * 0, "zero"), (ROW * 1e305, "rescale")],
    ids=["negative", "zero", "huge"],
)
def test_impossible_weights_are_refused(learner, weight, words):
    with pytest.raises(DataError, match=words):
        learner.classifier().fit(ROW[:, None], STEP, weight)


def test_absent_cells_of_a_sparse_table_are_zeros(learner):
    X = np.random.default_rng(0).choice([0, 0, 0, -1, 2, 3, np.nan], (300, 3))
    y = np.nan_to_num(X, nan=5) @ [1, 2, 0]
    dense, stored = (learner.regressor().fit(rows, y) for rows in (X, sparse.csr_matrix(X)))
    explicit_zeros = sparse.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1)))
    for model in (dense, stored):
        for rows in (sparse.csc_array(X), explicit_zeros):
            np.testing.assert_array_equal(model.predict(rows), model.predict(X))
    assert min(dense.score(X, y), stored.score(X, y)) > 0.7


@pytest.mark.parametrize("labels", [["only"], [0, 2, 5], [-1, 1]], ids=str)
def test_one_probability_column_a_class(learner, labels, tmp_path):
    y = np.array(labels)[ROW * len(labels) // 200]
    model = learner.learns(ROW[:, None] * len(labels) // 200 + ROW[:, None] % 2 / 4, y)
    shares = reopened(model, tmp_path).predict_proba(ROW[:, None])
    assert (model.classes_.tolist(), shares.shape) == (labels, (200, len(labels)))
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_a_class_of_one_row(learner):
    X, y = ROW[:, None] // 11, np.where(ROW == 0, 2, STEP)
    shares = learner.classifier().fit(X, y).predict_proba(X)
    assert shares.shape == (200, 3)
    assert (shares.argmax(axis=1) == STEP)[11:].all()


@pytest.mark.parametrize("name", LEARNERS)
def test_thirty_separable_rows_with_default_settings(name):
    X, y = ROW[:30, None], ROW[:30] >= 12
    assert getattr(sapwood, name + "Classifier")(random_state=0).fit(X, y).score(X, y) == 1
    assert getattr(sapwood, name + "Regressor")(random_state=0).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("name", ["GradientBoosting", "Auto"])
def test_a_table_sorted_by_its_target_validates_fairly(name):
    X = np.random.default_rng(0).normal(size=(400, 2))
    X = X[np.argsort(X[:, 0])]
    y = np.digitize(X[:, 0], [-1.2, 1.2])
    assert getattr(sapwood, name + "Regressor")(random_state=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.97
    assert log_loss(y, getattr(sapwood, name + "Classifier")(random_state=0).fit(X, y).predict_proba(X)) < 0.1


@pytest.mark.parametrize("settings", [{}, {"n_estimators": 100}], ids=["defaults", "plain"])
def test_boosting_is_stable_with_very_rare_classes(data, settings):
    table = pl.read_parquet(data / "shuttle.parquet")
    X, y, held = table[:, :-1], table[:, -1].to_numpy(), np.arange(len(table)) % 5 == 0
    model = sapwood.GradientBoostingClassifier(random_state=0, **settings).fit(X.filter(~held), y[~held])
    assert log_loss(y[held], model.predict_proba(X.filter(held)), labels=model.classes_) < 0.005


def fit_and_predict(model, X, y):
    return clone(model).fit(X, y).predict_proba(np.tile(X, (12, 1)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_forks_threads_and_a_quota_change_nothing(learner, monkeypatch):
    X = np.random.default_rng(0).integers(3, size=(200, 2))
    job = learner.classifier(n_jobs=2), X, X[:, 0]
    expected = fit_and_predict(*job)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = [pool.apply_async(fit_and_predict, job).get(300)]
    with ThreadPoolExecutor(2) as pool:
        results += pool.map(fit_and_predict, *zip(job, job, strict=True))

    monkeypatch.setattr("sapwood.runtime.resources._cpu_quota", lambda: 1)
    monkeypatch.setattr(threads, "_idle", [])
    results.append(fit_and_predict(learner.classifier(n_jobs=None), *job[1:]))
    assert not threads._idle
    np.testing.assert_array_equal(results, [expected] * 4)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("name", ["RandomForest", "Bagging", "AdaBoost", "GradientBoosting", "Auto"])
def test_ctrl_c_stops_a_fit_and_leaves_no_model(name, n_jobs, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    def press_once(*step):
        steps.append(step)
        if len(steps) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    steps, X = [], np.random.default_rng(0).normal(size=(2000, 4))
    model = Learner(name).regressor(n_jobs=n_jobs, **({"n_estimators": 3000} if LEARNERS[name] else {}))
    with pytest.raises(KeyboardInterrupt), progress.reporting(press_once):
        model.fit(X, X[:, 0] * X[:, 1])
    assert len(steps) < 500
    assert not hasattr(model, "model_")


def test_one_model_predicts_on_several_threads_at_once(fitted):
    model, X, expected = fitted
    model, barrier = pickle.loads(pickle.dumps(model)), threading.Barrier(3, timeout=60)

    def predict(copies):
        barrier.wait()
        return model.predict_proba(pd.concat([X] * copies))[: len(X)]

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(predict, [1, 2, 9])), [expected] * 3)


def test_scikit_learns_tools_take_categorical_columns(learner):
    X, y = people()
    chooser = make_column_transformer(("passthrough", list(X))).set_output(transform="pandas")
    pipeline = make_pipeline(chooser, learner.classifier())
    grid = {f"{pipeline.steps[-1][0]}__random_state": [1]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise").fit(X, y)
    assert search.best_score_ > 0.95
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda array: array[::-1].repeat(2, axis=0)[::-2],
    "big-endian": lambda array: array.astype(">f8"),
    "float16": lambda array: array.astype("f2"),
    "boolean": lambda array: array.astype(bool),
    "objects": lambda array: array.astype(object),
    "nullable": lambda array: (pd.DataFrame if array.ndim == 2 else pd.Series)(array).astype("Int8"),
}


def test_layouts_and_types_change_nothing_and_are_never_changed(learner):
    X = np.random.default_rng(0).integers(2, size=(120, 3)).astype(float)
    originals = X, np.maximum(X[:, 0], X[:, 1] * X[:, 2]), (ROW[:120] % 5 > 0) * 1.0
    expected = learner.regressor().fit(*originals).predict(X)
    for name, layout in LAYOUTS.items():
        given = [layout(array) for array in originals]
        predictions = learner.regressor().fit(*given).predict(given[0])
        np.testing.assert_array_equal(predictions, expected, name)
        for array, original in zip(given, originals, strict=True):
            np.testing.assert_array_equal(np.asarray(array, float), original, name)


def test_a_model_does_not_change_with_the_table_that_it_was_fitted_on(learner):
    X, y = ROW[:, None] // 11 * 1.0, STEP * 1
    model = learner.classifier().fit(X, y)
    X[:], y[:] = 0, 9
    assert (model.predict(ROW[:, None] // 11) == STEP).all()


def test_calendar_parts_are_learned(learner):
    days = [dt.date(2024, 1, 1) + dt.timedelta(day) for day in range(400)]
    weekend = np.array([day.isoweekday() > 5 for day in days])
    changes = {"max_features": None} if learner.name in ("RandomForest", "ExtraTrees") else {}
    model = learner.classifier(**changes).fit({"day": days[:300]}, weekend[:300])
    assert model.score({"day": days[300:]}, weekend[300:]) > 0.97
