"""A Predictor answers as the estimator does, before and after it takes up the compiled predictors."""

import io
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sapwood
from sapwood.model import scorer
from tests.model.keep_saved import FOLDER

TABLE_METHODS = ("predict", "predict_proba", "predict_interval")
ROW_METHODS = ("predict_one", "predict_proba_one")

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def kept_rows(path):
    return json.loads(path.with_suffix(".json").read_text())["rows"]


TREE_FAMILIES = ("Ad", "AutoC", "AutoR", "Bagging", "Converted", "Decision", "Extra", "Grad", "Random")
SAVED = [
    path
    for path in sorted(FOLDER.glob("*.sapwood"))
    if path.name.startswith(TREE_FAMILIES) and not isinstance(kept_rows(path), str)
]


def as_dicts(rows):
    return pd.DataFrame(rows, dtype=object).to_dict("records")


def outcome(method, rows):
    try:
        return np.asarray(method(rows)).tolist()
    except sapwood.SapwoodError as error:
        return str(error)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_saved_tree_model_gives_its_estimators_bits(path):
    estimator, predictor, rows = sapwood.load(path), sapwood.Predictor(path), kept_rows(path)
    dicts = as_dicts(rows)
    calls = [(name, table) for name in TABLE_METHODS for table in (rows, dicts[:3], dicts * 6)]
    calls += [(name, row) for name in ROW_METHODS for row in dicts[:3]]
    calls = [(name, given) for name, given in calls if hasattr(estimator, name)]
    expected = [outcome(getattr(estimator, name), given) for name, given in calls]
    assert not isinstance(expected[0], str)
    assert [outcome(getattr(predictor, name), given) for name, given in calls] == expected
    predictor.compile()
    assert [outcome(getattr(predictor, name), given) for name, given in calls] == expected


def test_a_fresh_process_imports_nothing_heavy_until_it_has_much_to_do():
    script = f"""
import json, pathlib, sys, warnings, sapwood
warnings.simplefilter("ignore")
for path in map(pathlib.Path, sys.argv[1:]):
    predictor, kept = sapwood.Predictor(path), json.loads(path.with_suffix(".json").read_text())
    for name in kept["answers"].keys() & {TABLE_METHODS}:
        getattr(predictor, name)(kept["rows"])
row = {as_dicts(kept_rows(SAVED[-1]))[0]}
first = predictor.predict_one(row)
print([name for name in ("sklearn", "scipy", "polars", "numba", "pandas") if name in sys.modules])
print(all(predictor.predict_one(row) == first for _ in range(5000)), "numba" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, *SAVED], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[]", "True True"], done.stderr


def served(estimator):
    file = io.BytesIO()
    estimator.save(file)
    return sapwood.Predictor(io.BytesIO(file.getvalue()))


@pytest.fixture(scope="module")
def claims():
    random = np.random.default_rng(0)
    X, years = random.normal(size=(600, 3)), random.uniform(0.5, 2, 600)
    y = random.poisson(years * np.exp(X[:, 0]))
    settings = {"loss": "poisson", "n_estimators": 8, "early_stopping": True, "random_state": 0}
    frame = pd.DataFrame(X, columns=list("abc"))
    return sapwood.GradientBoostingRegressor(**settings).fit(frame, y, exposure=years), frame, years


def test_arrays_and_frames_with_an_exposure_beside_them(claims):
    estimator, frame, years = claims
    predictor = served(estimator)
    for table in (frame, frame.to_numpy(), pl.from_pandas(frame), frame.to_dict("list")):
        for name in ("predict", "predict_interval"):
            found, expected = (getattr(own, name)(table, exposure=years) for own in (predictor, estimator))
            np.testing.assert_array_equal(found, expected)
    with pytest.raises(sapwood.DataError, match="exposure"):
        predictor.predict(frame)


def test_threads_get_the_same_answers_while_it_changes_predictor(claims, monkeypatch):
    estimator, frame, years = claims
    monkeypatch.setattr(scorer, "_NUMPY_BUDGET", 300_000)
    predictor, rows = served(estimator), frame.assign(exposure=years).to_dict("records")[:200]

    def answer(row):
        return predictor.predict_one(row), *predictor.predict_interval([row])[0]

    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(answer, rows))
    expected = np.column_stack([estimator.predict(rows), estimator.predict_interval(rows)])
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(predictor)).predict(rows), expected[:, 0])


def test_several_targets_classes_and_metadata():
    X = np.random.default_rng(0).normal(size=(60, 2))
    estimator = sapwood.DecisionTreeClassifier(max_depth=3).fit(X, np.add(X > 0, [0, 5]))
    estimator.metadata = {"run": 7}
    predictor = served(estimator)
    np.testing.assert_array_equal(predictor.predict(X), estimator.predict(X))
    np.testing.assert_array_equal(predictor.predict_proba(X[:2]), estimator.predict_proba(X[:2]))
    np.testing.assert_array_equal(predictor.classes_, [[0, 1], [5, 6]])
    assert predictor.metadata == {"run": 7}


def test_what_it_cannot_do_is_refused_by_name(claims):
    estimator, frame, _ = claims
    with pytest.raises(sapwood.ModelFileError, match=r"TableTransformerRegressor.*sapwood\.load"):
        sapwood.Predictor(FOLDER / "TableTransformerRegressor-0.1.0.sapwood")
    with pytest.raises(sapwood.SettingError, match="n_jobs"):
        sapwood.Predictor(SAVED[0], n_jobs=0)
    for method in (served(estimator).predict_proba, served(estimator).predict_proba_one):
        with pytest.raises(sapwood.SapwoodError, match="predicts numbers"):
            method(frame)
    with pytest.raises(sapwood.DataError, match="dict"):
        served(estimator).predict_one([1, 2, 3])


def test_a_table_that_threads_share_gives_its_rows_own_answers_and_warnings():
    X = np.random.default_rng(0).normal(size=(40_000, 30))
    estimator = sapwood.GradientBoostingClassifier(n_estimators=3, early_stopping=False, n_jobs=2)
    estimator.fit(X[:300], np.digitize(X[:300, 0], [-1, 1]))
    X[-1, 0] = np.nan
    with pytest.warns(sapwood.SapwoodWarning, match="missing"):
        whole = estimator.predict_proba(X)
    np.testing.assert_array_equal(whole[::99], served(estimator).predict_proba(X[::99]))
