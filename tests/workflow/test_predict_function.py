"""`sapwood.predict` against the estimators' own methods, and against the command."""

import uuid
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import sapwood
from sapwood.cli import main
from sapwood.files import reading
from sapwood.files.formats import columnar

QUICK = {"n_estimators": 10, "early_stopping": False, "random_state": 0}
FEATURES = ["size", "city", "day"]
N_ROWS = 200


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    size, city = random.uniform(1, 99, N_ROWS).round(1), random.choice(["Oslo", "Rome", "Zürich"], N_ROWS)
    return pl.DataFrame(
        {
            "id": [f"{row:05}" for row in range(N_ROWS)],
            "size": size,
            "city": city,
            "day": np.datetime64("2024-01-01") + random.integers(0, 300, N_ROWS),
            "years": random.uniform(0.5, 3, N_ROWS).round(2),
            "price": size * 10 + 500 * (city == "Oslo") + random.normal(0, 150, N_ROWS) + 600,
            "sold": np.where(size + random.normal(0, 20, N_ROWS) > 40, "yes", "no"),
        }
    )


@pytest.fixture(autouse=True)
def folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.write_csv("all.csv")


@pytest.fixture(scope="module")
def classifier(table):
    return sapwood.GradientBoostingClassifier(**QUICK).fit(table[FEATURES], table["sold"])


@pytest.fixture(scope="module")
def regressor(table):
    model = sapwood.GradientBoostingRegressor(**QUICK).fit(table[FEATURES][:100], table["price"][:100])
    return model.calibrate(table[FEATURES][100:], table["price"][100:])


def assert_agrees(model, X):
    """As an estimator and from its file."""
    model.save("m.sapwood")
    for result in (sapwood.predict(model, X), sapwood.predict("m.sapwood", X)):
        assert result["prediction"].to_list() == model.predict(X).tolist()
        if hasattr(model, "classes_"):
            assert np.array_equal(result.drop("prediction").to_numpy(), model.predict_proba(X))
        else:
            assert result.columns == ["prediction"]


@pytest.mark.parametrize(("suffix", "target"), [("Classifier", "sold"), ("Regressor", "price")])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("DecisionTree", {"max_depth": 3}),
        ("RandomForest", {"n_estimators": 3}),
        ("ExtraTrees", {"n_estimators": 3}),
        ("Bagging", {"n_estimators": 3}),
        ("AdaBoost", {"n_estimators": 3}),
        ("GradientBoosting", {"n_estimators": 3}),
        ("Auto", {}),
        ("TableTransformer", {"n_estimators": 1, "max_epochs": 1}),
        ("SequenceTransformer", {"n_estimators": 1, "max_epochs": 1}),
    ],
)
def test_every_family_gives_its_own_predictions(table, family, settings, suffix, target):
    X = table[:60].select(["size", "years"] if family == "SequenceTransformer" else FEATURES)
    assert_agrees(getattr(sapwood, family + suffix)(**settings, random_state=0).fit(X, table[target][:60]), X)


def test_ranking_survival_and_converted_models(table):
    from sklearn.tree import DecisionTreeRegressor

    X, numbers = table[FEATURES], table["size", "years"].to_pandas()
    assert_agrees(sapwood.GradientBoostingRanker(**QUICK).fit(X, table["years"].round(), table["city"]), X)
    survival = sapwood.GradientBoostingSurvival(**QUICK).fit(X, table["years"], table["sold"] == "yes")
    assert_agrees(survival, X)
    with pytest.raises(sapwood.SettingError, match="interval= is for regression, but this is a survival"):
        sapwood.predict(survival, X, interval=0.8)
    peer = DecisionTreeRegressor(max_depth=3, random_state=0).fit(numbers, table["price"])
    assert np.allclose(sapwood.predict(sapwood.convert(peer), "all.csv")["prediction"], peer.predict(numbers))


@pytest.mark.parametrize(
    ("labels", "names"), [([True, False], ["false", "true"]), ([7, -1, 30], ["-1", "7", "30"])]
)
def test_classes_keep_their_type(table, labels, names):
    y = np.resize(labels, N_ROWS)
    result = sapwood.predict(sapwood.DecisionTreeClassifier().fit(table[FEATURES], y), table.to_pandas())
    assert list(result) == ["prediction", *(f"probability_{name}" for name in names)]
    assert result["prediction"].dtype == y.dtype
    assert result["prediction"].tolist() == y.tolist()


def test_files_and_frames_of_every_kind_give_one_result(table, classifier):
    expected = sapwood.predict(classifier, table, keep=["id", "size"])
    assert expected["id", "size"].equals(table["id", "size"])
    Path("parts").mkdir()
    table[:50].write_parquet("parts/a.parquet")
    table[50:].write_parquet("parts/b.parquet")
    table[50:].rename({"id": "ID"}).write_csv("rest.csv")
    table.write_excel("all.xlsx")
    files = ["all.csv", Path("all.xlsx"), "parts", "parts/*.parquet", ["parts/a.parquet", Path("rest.csv")]]
    for data in [*files, table.lazy(), table.to_arrow(), table.to_dict(as_series=False), table.to_dicts()]:
        assert sapwood.predict(classifier, data, keep="id,size").equals(expected)
    table.write_csv("odd.csv", separator=";", decimal_comma=True, date_format="%d/%m/%Y")
    result = sapwood.predict(classifier, "odd.csv", keep="id", decimal=",", date_format="%d/%m/%Y")
    assert result.equals(expected.drop("size"))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_result_and_the_file_are_the_commands(table, regressor, suffix):
    regressor.save("m.sapwood")
    table.with_columns(code=pl.Series(["1", "2.5"] * 100)).write_csv("new.csv")
    line = "predict m.sapwood new.csv --keep id,code,day --interval 0.8 --reasons 2 --out"
    assert main([*line.split(), f"theirs.{suffix}"]) == main([*line.split(), "typed.parquet"]) == 0
    keywords = {"keep": ["id", "code", "day"], "interval": 0.8, "reasons": 2}
    result = sapwood.predict("m.sapwood", "new.csv", out=f"ours.{suffix}", **keywords)
    assert Path(f"ours.{suffix}").read_bytes() == Path(f"theirs.{suffix}").read_bytes()
    assert result.equals(pl.read_parquet("typed.parquet"))
    assert np.array_equal(result["lower", "upper"].to_numpy(), regressor.predict_interval(table, 0.8))
    largest = regressor.explain(table).top(1)["column"]
    assert result["reason_1"].str.split(" = ").list.first().to_list() == largest.to_list()


def test_pandas_keeps_its_index_and_its_types(table, classifier):
    frame = table.to_pandas().astype({"city": "category"}).set_axis([5, 5, *range(N_ROWS - 2, 0, -1)])
    frame["key"], frame[3] = [uuid.UUID(int=row) for row in range(N_ROWS)], pd.array([1, None] * 100, "Int8")
    before = frame.copy()
    result = sapwood.predict(classifier, frame, keep=["key", "city", 3], reasons=1)
    pd.testing.assert_frame_equal(result.iloc[:, :3], frame[["key", "city", 3]])
    assert result["prediction"].tolist() == classifier.predict(table).tolist()
    result.iloc[0, -2] = 0.5
    pd.testing.assert_frame_equal(frame, before)
    written = sapwood.predict(classifier, frame, keep="id", out="p.parquet")
    assert pl.read_parquet("p.parquet").to_dict(as_series=False) == written.to_dict("list")


@pytest.mark.parametrize("with_names", [False, True])
def test_a_table_without_names_is_taken_in_order(table, with_names):
    X = table["size", "years"]
    model = sapwood.DecisionTreeRegressor(max_depth=4).fit(X if with_names else X.to_numpy(), table["price"])
    for data in (X.to_numpy(), X.rows(), pd.DataFrame(X.to_numpy())):
        assert sapwood.predict(model, data)["prediction"].to_list() == model.predict(X.to_numpy()).tolist()
    kept = sapwood.predict(model, pd.DataFrame(X.to_numpy()), keep=1, out="p.csv")
    assert kept[1].tolist() == pl.read_csv("p.csv")["1"].to_list() == table["years"].to_list()
    with pytest.raises(sapwood.DataError, match="expecting 2 features"):
        sapwood.predict(model, np.ones((4, 3)))


def test_a_threshold_decides_and_leaves_the_estimator_alone(table, classifier):
    result = sapwood.predict(classifier, table, threshold=0.7)
    is_positive = result["prediction"] == classifier.pos_label_
    assert is_positive.equals(result[f"probability_{classifier.pos_label_}"] >= 0.7)
    assert sapwood.predict(classifier, table)["prediction"].to_list() == classifier.predict(table).tolist()
    assert result["prediction"].to_list() != classifier.predict(table).tolist()


@pytest.mark.parametrize("as_column", [False, True])
def test_an_exposure_multiplies_the_prediction(table, as_column):
    X, exposure = (table[[*FEATURES, "years"]], "years") if as_column else (table[FEATURES], table["years"])
    model = sapwood.GradientBoostingRegressor(loss="poisson", **QUICK)
    model.fit(X, table["price"].round(), exposure=exposure)
    rate = model.predict(X, exposure=1)
    result = sapwood.predict(model, table.drop("years").with_columns(span=3.0), exposure="span")
    assert np.allclose(result["prediction"], 3 * rate)
    if as_column:
        assert np.allclose(sapwood.predict(model, "all.csv")["prediction"], table["years"].to_numpy() * rate)
    else:
        with pytest.raises(sapwood.SettingError, match="name their column in exposure="):
            sapwood.predict(model, table)


def test_no_rows_give_the_same_columns(table, classifier, regressor):
    table.clear().write_csv("none.csv")
    table.clear().write_parquet("none.parquet")
    for model, more in ((classifier, {}), (regressor, {"interval": 0.8})):
        full = sapwood.predict(model, table, keep="id", reasons=2, **more)
        for data in ("none.csv", "none.parquet", table.clear(), table.clear().to_arrow()):
            empty = sapwood.predict(model, data, keep="id", reasons=2, **more)
            assert (empty.height, empty.schema) == (0, full.schema)
        empty = sapwood.predict(model, table.to_pandas()[:0], keep="id", reasons=2, **more)
        assert (len(empty), list(empty)) == (0, full.columns)


def test_a_kept_column_whose_blocks_differ_in_type_loses_nothing(table, classifier, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 2**12)
    codes = [*map(str, range(N_ROWS - 1)), "007"]
    table.with_columns(id=pl.Series(codes)).write_csv("new.csv")
    assert sapwood.predict(classifier, "new.csv", keep="id")["id"].to_list() == codes


def test_each_finding_is_told_once_with_its_class_at_the_users_line(table, classifier, monkeypatch):
    monkeypatch.setattr(columnar, "CHUNK_CELLS", 2**9)
    monkeypatch.setattr(columnar, "_MIN_CHUNK_ROWS", 1)
    row = pl.int_range(N_ROWS)
    table.with_columns(
        city=pl.when(row % 7 > 0).then("city").otherwise(pl.lit("Bern")),
        size=pl.when(row < 70).then("size"),
        day=pl.when(row < 150).then("day"),
    ).write_parquet("new.parquet")
    with pytest.warns(sapwood.SapwoodWarning) as told:
        sapwood.predict(classifier, "new.parquet")
    unseen, size, day = (record.message for record in told)
    assert isinstance(unseen, sapwood.UnseenCategoryWarning)
    assert (unseen.kind, unseen.columns) == ("unseen_categories", ("city",))
    assert (size.kind, size.columns, day.columns) == ("newly_missing", ("size",), ("size", "day"))
    assert str(size).startswith("In rows 65 to 128 of new.parquet")
    assert "'day'" in str(day)
    assert {record.filename for record in told} == {__file__}
    with warnings.catch_warnings(action="error"), pytest.raises(sapwood.UnseenCategoryWarning):
        sapwood.predict(classifier, "new.parquet", out="p.csv")
    assert not Path("p.csv").exists()


def test_only_the_file_is_guarded(table, classifier):
    new = table[:1].with_columns(id=pl.lit("=1+1"))
    with pytest.warns(sapwood.SapwoodWarning, match="no_guard="):
        assert sapwood.predict(classifier, new, keep="id", out="p.csv")["id"].item() == "=1+1"
    assert pl.read_csv("p.csv")["id"].item() == "'=1+1"
    sapwood.predict(classifier, new, keep="id", out="p.csv", no_guard=True)
    assert pl.read_csv("p.csv")["id"].item() == "=1+1"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"interval": 90}, "interval must be a share between 0 and 1"),
        ({"interval": float("nan")}, "interval must be a share"),
        ({"interval": 0.9}, "interval= is for regression"),
        ({"reasons": 0}, "reasons must be a whole number from 1 to 100"),
        ({"reasons": True}, "reasons must be a whole number"),
        ({"threshold": "f1"}, "a probability from 0 to 1"),
        ({"keep": "citi"}, "did you mean 'city'"),
        ({"exposure": "years"}, "fitted without an exposure"),
        ({"exposure": [1.0, 2.0]}, "exposure= takes the name of one column"),
        ({"out": "all.csv"}, "would replace an input file; choose another out="),
        ({"out": True}, "out= takes the path of a file"),
        ({"out": "p.docx"}, "Cannot write .docx"),
        ({"out": "absent/p.csv"}, "The folder absent does not exist"),
        ({"workers": 0}, "workers must be a whole number"),
    ],
)
def test_a_wrong_keyword_is_named_as_python_spells_it(classifier, keywords, message):
    with pytest.raises(sapwood.SapwoodError, match=message) as caught:
        sapwood.predict(classifier, "all.csv", **keywords)
    assert "--" not in str(caught.value)


def test_wrong_models_and_tables(table, classifier, regressor):
    two_targets = sapwood.DecisionTreeRegressor().fit(table[FEATURES], table["price", "years"])
    clashing = table.rename({"id": "prediction"})
    for model, data, keywords, error, message in [
        (sapwood.DecisionTreeRegressor(), table, {}, NotFittedError, "fit"),
        (two_targets, table, {}, sapwood.SettingError, "2 targets"),
        (table, "all.csv", {}, sapwood.SettingError, "DataFrame is not a classifier"),
        ("all.csv", table, {}, sapwood.ForeignModelError, "not a Sapwood model"),
        (classifier, "absent.csv", {}, FileNotFoundError, "absent.csv"),
        (classifier, [], {}, sapwood.DataError, "an empty list"),
        (classifier, table.drop("size"), {}, sapwood.DataError, "needs the column 'size'"),
        (classifier, table.row(0, named=True), {}, sapwood.DataError, "predict_one"),
        (classifier, sparse.eye(3).tocsr(), {}, sapwood.DataError, "estimator's own"),
        (
            classifier,
            pa.table({"size": [[1]], "city": ["Oslo"], "day": [None]}),
            {},
            sapwood.DataError,
            "size",
        ),
        (classifier, clashing, {"keep": "prediction"}, sapwood.SettingError, "keep= cannot copy"),
        (classifier, clashing.to_pandas(), {"keep": "prediction"}, sapwood.SettingError, "keep= cannot copy"),
        (classifier, table, {"reason": 2}, TypeError, "did you mean 'reasons'"),
        (regressor, table, {"threshold": 0.3}, sapwood.SettingError, "two classes"),
        (regressor, table, {"interval": 0.999}, sapwood.SapwoodError, "too few for interval=0.999"),
    ]:
        with pytest.raises(error, match=message):
            sapwood.predict(model, data, **keywords)
