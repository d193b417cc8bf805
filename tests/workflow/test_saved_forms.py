"""The same table, as other programs save it, trains and predicts as the plain one does."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sapwood
from sapwood.files import reading
from sapwood.runtime.errors import SchemaWarning
from sapwood.workflow.training import opening

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.runtime.errors.SapwoodWarning")


def used(model):
    schema = model.model_.schema
    return [schema.columns[position].name for position in schema.used]


@pytest.fixture
def stacked():
    """Two sources with different rates, which only the index tells apart."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.normal(size=300), "y": rng.normal(np.repeat([0, 5], 150))})
    return frame.sample(200, random_state=0)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "feather"])
def test_a_saved_index_is_no_feature(stacked, tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    kind = suffix.replace("xlsx", "excel")
    getattr(stacked, f"to_{kind}")(path)
    for data in (
        path,
        sapwood.read_table(path),
        getattr(pd, f"read_{kind}")(path),
        getattr(pl, f"read_{kind.replace('feather', 'ipc')}")(path),
    ):
        model = sapwood.train(data, target="y", model="tree", no_score=True).model
        assert used(model) == ["noise"]
        assert len(sapwood.predict(model, stacked[["noise"]])) == 200


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("Unnamed: 0", np.arange(12) % 4, False),
        ("Unnamed: 0.1", [*range(11), np.nan], False),
        ("...1", list("abcdefghijkl"), False),
        ("column_1", np.arange(12) / 8, True),
        ("column_1", list("ab" * 6), True),
        ("Unnamed: 0", pd.date_range("2024-01-01", periods=12), True),
        ("Unnamed: 3", range(12), True),
        ("X", range(12), True),
    ],
)
def test_only_labels_without_a_name_are_set_aside(name, values, is_feature):
    X = pd.DataFrame({name: values, "x": np.arange(12.0)})
    assert (name in used(sapwood.DecisionTreeRegressor().fit(X, X["x"]))) == is_feature


def test_an_index_is_set_aside_aloud_unless_it_is_wanted_or_nothing_has_a_name():
    X, y = pd.DataFrame({"column_1": range(9), "x": np.arange(9.0)}), np.arange(9.0)
    with pytest.warns(SchemaWarning, match="labels of rows.*'column_1'"):
        sapwood.DecisionTreeRegressor().fit(X, y)
    assert "column_1" in used(sapwood.DecisionTreeRegressor(categorical_features=["column_1"]).fit(X, y))
    assert "column_1" in used(sapwood.DecisionTreeRegressor().fit(X.rename(columns={"x": "column_2"}), y))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_counts_of_days_predict_as_their_dates(tmp_path, zone):
    days = pd.date_range("2024-01-01", periods=40, freq="6h")
    X = pd.DataFrame({"day": days.tz_localize(zone)})
    model = sapwood.DecisionTreeRegressor(max_depth=None, min_samples_leaf=1).fit(X, np.arange(40.0))
    serials = pd.DataFrame({"day": 45292 + np.arange(40) / 4})
    serials.to_excel(tmp_path / "new.xlsx", index=False)
    for data in (serials, tmp_path / "new.xlsx"):
        assert list(sapwood.predict(model, data)["prediction"]) == list(model.predict(X))


def test_streaming_compressed_text_or_arrow_gives_the_same_model(stacked, tmp_path, monkeypatch):
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(stacked.to_csv().encode()))
    stacked.to_feather(tmp_path / "rows.feather")
    options = {"target": "y", "model": "boosting", "no_score": True, "set": {"n_estimators": 3}}
    expected = sapwood.train(stacked, **options).model.predict(stacked)
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 2000)
    for name in ("rows.csv.gz", "rows.feather"):
        model = sapwood.train(tmp_path / name, **options).model
        for _ in range(2):  # the second replaces an earlier result
            sapwood.predict(model, tmp_path / name, out=tmp_path / f"out.{name}")
        assert list(sapwood.read_table(tmp_path / f"out.{name}")["prediction"]) == list(expected)


def test_a_wide_table_lists_its_columns_no_more_often_than_a_narrow_one(tmp_path, monkeypatch):
    listings, columns = [], pl.DataFrame.columns
    counting = property(lambda frame: listings.append(frame.width) or columns.fget(frame), columns.fset)
    monkeypatch.setattr(pl.DataFrame, "columns", counting)
    counts = []
    for width in (40, 120):
        listings.clear()
        table = pl.DataFrame(np.random.default_rng(0).normal(size=(30, width)))
        model = sapwood.train(table, target="column_0", model="tree").model
        for part in "ab":
            table.rename(str.upper).write_csv(tmp_path / f"{part}.csv")
        for command in (sapwood.predict, sapwood.evaluate):
            command(model, tmp_path)
        counts.append(sum(listed >= width - 1 for listed in listings))
    assert counts[1] <= counts[0] + 10
