import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xgboost

import sapwood

SMALL = {"n_estimators": 5, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
IS_RECENT = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)


def fitted(X, y, **settings):
    kind = xgboost.XGBRegressor if y.dtype.kind == "f" else xgboost.XGBClassifier
    return kind(**SMALL | settings).fit(X, y)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("number", {}),
        ("number", {"objective": "reg:gamma", "max_cat_to_onehot": 1}),
        ("number", {"booster": "dart", "rate_drop": 0.5}),
        ("number", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
        ("two", {"base_score": 0.2, "num_parallel_tree": 2, "subsample": 0.7}),
        ("three", {}),
        ("three", {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_objects_and_files_agree(table, agree, tmp_path, target, settings):
    X = table[0].copy()
    X.loc[::9, "shop"] = np.nan
    X = X.select_dtypes(float) if "multi_strategy" in settings else X  # which takes no categories
    theirs = fitted(X, table[1][target], **settings)
    theirs.save_model(tmp_path / "m.json")
    for given in (theirs, tmp_path / "m.json"):
        agree(sapwood.convert(given), theirs, X, 1e-5)


def test_pruned_trees_and_shap_values(table, agree):
    X = table[0].select_dtypes(float)
    theirs = fitted(X, table[1]["number"], tree_method="exact", gamma=2, enable_categorical=False)
    agree(ours := sapwood.convert(theirs), theirs, X, 1e-5)
    with pytest.raises(sapwood.DataError, match="empty cells as missing"):
        ours.predict(scipy.sparse.csr_array(X.fillna(0).to_numpy()))
    expected = theirs.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(ours.explain(X).values, expected[:, :-1], atol=1e-5)


def test_the_best_iteration(table, agree):
    X, y = table[0], table[1]["three"]
    theirs = xgboost.XGBClassifier(
        **SMALL | {"n_estimators": 50, "learning_rate": 1, "early_stopping_rounds": 3}
    )
    theirs.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], verbose=False)
    agree(sapwood.convert(theirs), theirs, X, 1e-5)
    with pytest.warns(sapwood.SapwoodWarning, match="iteration_range"):
        agree(sapwood.convert(theirs.get_booster()), theirs, X, 1e-5)


def test_categories_that_the_model_does_not_record(table, agree, tmp_path):
    X, y = table[0].assign(shop=table[0]["shop"].cat.rename_categories({"x": "é"})), table[1]["number"]
    theirs = fitted(X, y)
    document = json.loads(theirs.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "old.json").write_text(json.dumps(document))
    for given in (theirs, tmp_path / "old.json"):
        if given is theirs and IS_RECENT:
            agree(sapwood.convert(given), theirs, X, 1e-5)
        else:
            with pytest.raises(sapwood.ConversionError, match=r"'shop'.*as data"):
                sapwood.convert(given)
        agree(sapwood.convert(given, X), theirs, X, 1e-5)
    with pytest.raises(sapwood.ConversionError, match=r"'zone'.*pandas frame"):  # 10, 20, 30 or their codes?
        sapwood.convert(tmp_path / "old.json", X.astype({"zone": int}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("levels", "is_clear"),
    [(["Łódź", "Rio", "Kraków"], True), (["ab", "éa", "cd"], True), (["北京", "香港", "上海"], False)],
)
def test_categories_that_were_cut_short_are_completed_only_beyond_doubt(levels, is_clear):
    X = pd.DataFrame({"town": pd.Categorical(levels * 9, levels)})
    theirs, text = fitted(X, np.arange(27.0) % 3), {"town": sorted(levels)}
    if is_clear or IS_RECENT:
        np.testing.assert_allclose(sapwood.convert(theirs, text).predict(X), theirs.predict(X), atol=1e-6)
    else:
        with pytest.raises(sapwood.ConversionError, match="pandas frame"):
            sapwood.convert(theirs, text)
    enum = pl.DataFrame({"town": pl.Series(levels * 9, dtype=pl.Enum(levels))})
    theirs = fitted(enum, np.arange(27.0) % 3)
    np.testing.assert_allclose(sapwood.convert(theirs, text).predict(enum), theirs.predict(enum), atol=1e-6)


def test_several_quantiles_are_refused_where_xgboost_sorts_them(table, agree):
    X = table[0]
    theirs = fitted(X, table[1]["number"], objective="reg:quantileerror", quantile_alpha=[0.4, 0.5, 0.6])
    if IS_RECENT:
        with pytest.raises(sapwood.ConversionError, match="sorts them"):
            sapwood.convert(theirs)
    else:
        agree(sapwood.convert(theirs), theirs, X, 1e-5)


@pytest.mark.filterwarnings("error")
def test_whole_numbers_that_feature_types_makes_categories(table, agree):
    X = table[0][["shop", "zone"]].astype({"zone": int})
    for rows in (X, X[["zone"]]):
        theirs = fitted(rows, table[1]["number"], feature_types=["c"] * rows.shape[1])
        agree(sapwood.convert(theirs, rows), theirs, rows, 1e-5)


def test_category_codes_in_an_array(table):
    X = np.column_stack([table[0]["rate"], table[0]["shop"].cat.codes])
    theirs = fitted(X, table[1]["number"], feature_types=["q", "c"])
    np.testing.assert_allclose(sapwood.convert(theirs, X).predict(X), theirs.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "settings", "name"),
    [
        ("number", {"booster": "gblinear", "max_depth": None}, "gblinear"),
        ("number", {"missing": 0}, "missing=0"),
        ("two", {"objective": "binary:hinge"}, "hinge"),
    ],
)
def test_refusals(table, target, settings, name):
    with pytest.raises(sapwood.ConversionError, match=name):
        sapwood.convert(fitted(table[0].select_dtypes(float), table[1][target], **settings))
