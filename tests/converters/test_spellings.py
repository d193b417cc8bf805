"""Whatever its categories and gaps, a converted model answers as its source does, by every route."""

import importlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

import sapwood
from sapwood.export.check import check_onnx, check_sql
from sapwood.export.sql.query import dialect_named

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

SPELLINGS = [
    ["NA", "N/A", "nan", "null", "None", "?", "EU"],
    ["north", "North", "NORTH", " south", "east ", "no rth", "\uff4eorth"],
    ["north", "north ", " north", " "],
    ["\u00e9", "e\u0301", "e", "東京", "大阪", "👍", "a\u00a0b", "a b"],
    ["7", "07", "7.0", "1e3", "-0", "True", "2024-01-31"],
    ["it's", 'a "b"', "a,b", "a\\b", "a\nb", "#1", "%s"],
    [5, -3, 0, 1, 1000, 2**31 + 1],
]
BATCH_SIZES = (1, 16, 17, 255, 256, 600)  # on each side of where the way of encoding or of scoring changes


def fitted(library, X, y):
    if library == "sklearn":
        return HistGradientBoostingRegressor(max_iter=6, min_samples_leaf=3).fit(X, y)
    module = importlib.import_module(library)
    if library == "lightgbm":
        loose = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
        return module.LGBMRegressor(n_estimators=6, num_leaves=8, n_jobs=1, verbose=-1, **loose).fit(X, y)
    if library == "xgboost":
        return module.XGBRegressor(n_estimators=6, max_depth=4, enable_categorical=True, n_jobs=1).fit(X, y)
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return module.CatBoostRegressor(6, 0.7, 4, one_hot_max_size=9, cat_features=["shop"], **quiet).fit(X, y)


def drawn(random, levels, gaps):
    """A table in which every category, and each kind of gap, has an effect of its own."""
    levels = [levels[at] for at in random.permutation(len(levels))]
    codes, size = random.integers(-int(gaps), len(levels), 600), random.normal(size=600).round(2)
    size[random.random(600) < 0.1] = np.nan
    y = 3.0 * random.permutation(len(levels) + 1)[codes] + np.nan_to_num(size, nan=3)
    return pd.DataFrame({"size": size, "shop": pd.Categorical.from_codes(codes, levels)}), y


def answers(ours, X, folder):
    """Each way of predicting, with what it says of the first rows."""
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    frame = pl.DataFrame(records, infer_schema_length=None)
    for size in BATCH_SIZES:
        for rows in (X[:size], frame[:size], records[:size]):
            yield f"{size} rows in a {type(rows)}", ours.predict(rows)
    yield "predict_one", [ours.predict_one(row) for row in records[:60]]
    ours.save(folder / "model.sapwood")
    frame.write_parquet(folder / "rows.parquet")
    frame.write_csv(folder / "rows.csv", quote_style="non_numeric")
    yield "NumPy", sapwood.Predictor(folder / "model.sapwood").predict(records)
    yield "Parquet", sapwood.predict(ours, folder / "rows.parquet")["prediction"]
    if {"north", "north "} <= set(frame["shop"]):
        with pytest.raises(sapwood.DataError, match="without their outer spaces"):
            sapwood.predict(ours, folder / "rows.csv")
    else:
        yield "CSV", sapwood.predict(ours, folder / "rows.csv")["prediction"]
    if not any(column.hashed for column in ours.schema_.columns):
        ours.to_onnx(folder / "model.onnx")
        assert check_onnx(ours.model_, frame, (folder / "model.onnx").read_bytes()).holds
        assert check_sql(ours.model_, frame, dialect_named("sqlite")).holds


@pytest.mark.parametrize("seed", range(len(SPELLINGS)))
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "sklearn"])
def test_every_route_agrees_with_the_source(library, seed, tmp_path):
    levels, has_gaps = SPELLINGS[seed], seed % 3 != 2
    if library == "catboost" and has_gaps:  # which it takes only as a category
        levels, has_gaps = [*map(str, levels), ""], 0
    X, y = drawn(np.random.default_rng(seed), levels, has_gaps)
    theirs = fitted(library, X, y)
    expected = theirs.predict(X)
    assert np.corrcoef(expected, y)[0, 1] > 0.8
    needs_data = library == "xgboost" and not str(levels).isascii()
    for data in (X,) if needs_data else (X, None):
        for route, found in answers(sapwood.convert(theirs, data), X, tmp_path):
            np.testing.assert_allclose(found, expected[: len(found)], rtol=1e-5, atol=1e-5, err_msg=route)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "sklearn"])
def test_empty_text_is_refused_where_the_trees_tell_it_from_a_gap(library):
    X, _ = drawn(np.random.default_rng(0), ["", "a", "b", "c", "d"], 1)
    theirs = fitted(library, X, 5.0 * (X["shop"] == "") - 5.0 * X["shop"].isna())
    with pytest.raises(sapwood.ConversionError, match=r"tells the category '' from a missing value.*'shop'"):
        sapwood.convert(theirs)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "sklearn"])
def test_empty_text_is_kept_where_they_do_not(library, tmp_path):
    X, _ = drawn(np.random.default_rng(0), ["a", "b", "c", "d"], 1)
    X["shop"] = X["shop"].cat.set_categories(["a", "", "b", "c", "d"])
    X.loc[X.index[X["shop"].isna()][::2], "shop"] = ""
    y = 5.0 * (X["shop"] == "c")
    theirs = fitted(library, X, y).set_params(max_depth=1).fit(X, y)
    for route, found in answers(sapwood.convert(theirs), X, tmp_path):
        np.testing.assert_allclose(found, theirs.predict(X)[: len(found)], atol=1e-5, err_msg=route)


@pytest.mark.parametrize("sign", [1, -1])
def test_none_is_a_gap_although_scikit_learn_makes_it_a_category(sign, tmp_path):
    cells = np.random.default_rng(0).choice(np.array([None, "a", "b", "c"]), 600).tolist()
    y = sign * np.array([{None: 9.0, "b": 4.0}.get(cell, 0.0) for cell in cells])
    X, frame = pd.DataFrame({"shop": cells}, dtype=object), pl.DataFrame({"shop": cells})
    theirs = HistGradientBoostingRegressor(max_iter=6, categorical_features=["shop"])
    for table in (X, frame):
        expected = theirs.fit(table, y).predict(table)
        for route, found in answers(sapwood.convert(theirs, table), X, tmp_path):
            np.testing.assert_allclose(found, expected[: len(found)], atol=1e-9, err_msg=route)
    X.loc[X["shop"] == "c", "shop"] = np.nan
    with pytest.raises(sapwood.ConversionError, match="tells the category None from"):
        sapwood.convert(theirs.fit(X, y))
