import json

import catboost
import numpy as np
import pytest

import sapwood
import sapwood.converters.catboost
from sapwood.cli.app import run
from sapwood.table.city_hash import hash_name, hash_name_of

SMALL = {"iterations": 6, "depth": 4, "one_hot_max_size": 10, "thread_count": 1, "verbose": 0}
CATEGORIES = ["shop", "zone"]


def fitted(X, y, **settings):
    kind = catboost.CatBoostRegressor if y.dtype.kind == "f" else catboost.CatBoostClassifier
    categories = [name for name in CATEGORIES if name in X]
    return kind(**SMALL | settings, allow_writing_files=False).fit(X, y, cat_features=categories)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("number", {}),
        ("number", {"loss_function": "Poisson", "nan_mode": "Max", "learning_rate": 0.1}),
        ("number", {"loss_function": "MultiQuantile:alpha=0.2,0.8", "learning_rate": 0.3}),
        ("two", {"grow_policy": "Depthwise"}),
        ("three", {}),
        ("three", {"grow_policy": "Lossguide", "class_names": [2, 0, 1]}),
    ],
)
def test_objects_and_files_agree(table, agree, tmp_path, target, settings):
    X, path = table[0], str(tmp_path / "m.json")
    theirs = fitted(X, table[1][target], **settings)
    theirs.save_model(path, format="json", pool=catboost.Pool(X, cat_features=CATEGORIES))
    agree(sapwood.convert(theirs, X), theirs, X, 1e-12)
    agree(sapwood.convert(path), theirs, X, 1e-12)
    agree(sapwood.convert(theirs), theirs, X, 1e-12)


def test_hashes_of_every_length_are_catboosts(tmp_path):
    texts = ["".join(chr(97 + at * size % 26) for at in range(size)) for size in range(200)] + ["é€", "7"]
    pool = catboost.Pool([[text] for text in texts], np.arange(len(texts)), cat_features=[0])
    theirs = catboost.CatBoostRegressor(**SMALL | {"one_hot_max_size": 255}, allow_writing_files=False)
    theirs.fit(pool).save_model(str(tmp_path / "m"), format="json", pool=pool)
    stored = json.loads((tmp_path / "m").read_bytes())["features_info"]["cat_features_hash"]
    assert {own["value"]: hash_name(own["hash"]) for own in stored} == {
        own: hash_name_of(own) for own in texts
    }


def test_hashed_categories_predict_but_need_names_to_be_exported(table, tmp_path):
    X, y = table[0].assign(zone=table[0]["zone"] == 10), table[1]["number"]
    theirs = fitted(X, y)
    sapwood.convert(theirs).save(tmp_path / "m")
    ours = sapwood.load(tmp_path / "m")
    assert "zone" in ours.to_frame()["feature"]
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.predict(X[:5]), theirs.predict(X[:5]))
    with pytest.raises(sapwood.ExportError, match="only hashes"):
        ours.to_sql()
    named = sapwood.convert(theirs, X)
    assert "'u'" in named.to_sql()
    np.testing.assert_allclose(named.predict(X), theirs.predict(X))


def test_labels_scale_and_shap_values(table, agree):
    X = table[0].select_dtypes(float)
    theirs = fitted(X, np.array(["yes", "no"])[table[1]["two"]])
    expected = theirs.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)
    ours = sapwood.convert(theirs)
    np.testing.assert_allclose(np.abs(ours.explain(X).values), np.abs(expected[:, :-1]), atol=1e-9)
    theirs.set_scale_and_bias(0.5, 0.3)
    agree(sapwood.convert(theirs), theirs, X, 1e-12)


def test_the_best_iteration_of_a_model_without_names(table):
    X, y = table[0].select_dtypes(float).to_numpy(), table[1]["number"]
    theirs = catboost.CatBoostRegressor(
        **SMALL | {"iterations": 30}, learning_rate=1, allow_writing_files=False
    )
    theirs.fit(X[:100], y[:100], eval_set=(X[100:], y[100:]))
    np.testing.assert_allclose((ours := sapwood.convert(theirs)).predict(X), theirs.predict(X))
    assert ours.to_frame()["tree"].max() == theirs.best_iteration_ < 29


@pytest.mark.parametrize(
    ("target", "settings", "name"),
    [
        ("number", {"one_hot_max_size": 2}, "counters"),
        ("three", {"loss_function": "MultiClassOneVsAll"}, "MultiClassOneVsAll"),
    ],
)
def test_refusals(table, target, settings, name):
    with pytest.raises(sapwood.ConversionError, match=name):
        sapwood.convert(fitted(table[0], table[1][target], **settings))


@pytest.mark.parametrize("losses", [("RMSE", "RMSE"), ("RMSE", "MAE"), ("Poisson", "Poisson")])
def test_a_sum_of_models(table, agree, losses):
    X, y = table[0], table[1]["number"]
    theirs = catboost.sum_models([fitted(X, y, loss_function=own, learning_rate=0.1) for own in losses])
    agree(sapwood.convert(theirs, X), theirs, X, 1e-12)


def test_a_classifier_whose_file_names_no_link_is_refused(table, monkeypatch):
    theirs = fitted(table[0], table[1]["two"])
    monkeypatch.delitem(
        sapwood.converters.catboost._LINKS, "Logloss"
    )  # a custom loss takes seconds to compile
    with pytest.raises(sapwood.ConversionError, match="CatBoostClassifier with a custom objective"):
        sapwood.convert(theirs)


@pytest.mark.parametrize("levels", [["NA", "null", "", "EU"], ["1.50", "1.5", "02"], [" a", " b", " NA"]])
def test_the_command_reads_categories_as_they_are_written(table, tmp_path, monkeypatch, levels):
    monkeypatch.chdir(tmp_path)
    codes = table[0]["shop"].cat.codes % len(levels)
    X = table[0][["rate"]].assign(shop=np.array(levels)[codes])
    theirs = fitted(X, codes**2.0)
    theirs.save_model("m.json", format="json")
    X.to_csv("rows.csv", index=False)
    for more in ([], ["--data", "rows.csv"]):
        assert run(["convert", "m.json", *more]) == 0
        np.testing.assert_allclose(sapwood.predict("m.sapwood", "rows.csv")["prediction"], theirs.predict(X))
