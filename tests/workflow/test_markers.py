"""What `missing` names is missing to the model, however it is asked."""

import datetime
import json
import sqlite3

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.cli import main
from sapwood.export.check import check_onnx, check_sql
from sapwood.export.sql.query import dialect_named
from sapwood.model.file.store import load_model
from sapwood.table.schema import Column
from tests.model.keep_saved import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

MARKERS = ["-999", "-99.9", "unknown", "1900-01-01"]
ROWS = [
    {"size": -999, "depth": 1.5, "code": 1, "town": "Oslo", "day": datetime.date(2024, 1, 5)},
    {"size": 3, "depth": -99.9, "code": 2, "town": "Bergen", "day": datetime.date(2024, 1, 5)},
    {"size": 3, "depth": 1.5, "code": -999, "town": "Oslo", "day": datetime.date(2024, 1, 5)},
    {"size": 3, "depth": 1.5, "code": 1, "town": "unknown", "day": datetime.date(2024, 1, 5)},
    {"size": 3, "depth": 1.5, "code": 1, "town": "Oslo", "day": datetime.date(1900, 1, 1)},
    {"size": 3, "depth": 1.5, "code": 1, "town": "Oslo", "day": datetime.date(2024, 1, 5)},
]


@pytest.fixture(scope="module", params=["csv", "parquet"])
def folder(request, tmp_path_factory):
    """Each column's marker adds another power of two, and so do high values, to which it is sent."""
    folder, random = tmp_path_factory.mktemp("markers"), np.random.default_rng(0)
    is_marked = random.random((5, 900)) < 0.25
    days = np.datetime64("2024-01-01") + random.integers(9, size=900)
    table = pl.DataFrame(
        {
            "size": np.where(is_marked[0], -999, random.integers(6, size=900)),
            "depth": np.where(is_marked[1], -99.9, random.integers(6, size=900) / 2),
            "code": np.where(is_marked[2], -999, random.integers(1, 3, size=900)),
            "town": np.where(is_marked[3], "unknown", random.choice(["Oslo", "Bergen"], 900)),
            "day": np.where(is_marked[4], np.datetime64("1900-01-01"), days),
            "y": 2.0 ** np.arange(5) @ is_marked,
        }
    )
    getattr(table, f"write_{request.param}")(path := folder / f"t.{request.param}")
    tree = sapwood.DecisionTreeRegressor()
    keywords = {"categorical": "code", "missing": MARKERS, "split": "random", "no_score": True}
    sapwood.train(path, "y", model=tree, out=folder / "m.sapwood", **keywords)
    pl.DataFrame(ROWS).write_csv(folder / "new.csv")
    return folder


def test_python_and_the_command_read_markers_as_missing(folder):
    model, expected = sapwood.load(folder / "m.sapwood"), [1, 2, 4, 8, 16, 0]
    frame = pl.DataFrame(ROWS * 5).cast({"depth": pl.Float32})
    assert sapwood.predict(model, folder / "new.csv")["prediction"].to_list() == expected
    assert model.predict(frame).tolist() == model.predict(frame.to_pandas()).tolist() == expected * 5
    assert [model.predict_one(row) for row in ROWS] == expected
    assert model.predict_one(ROWS[-1] | {"size": "unknown", "day": "1900-01-01"}) == 17


def test_the_exports_read_markers_as_missing(folder):
    model, rows = load_model(folder / "m.sapwood"), pl.DataFrame(ROWS)
    blank = pl.DataFrame([row | {name: None} for row, name in zip(ROWS, rows.columns, strict=False)])
    for name in ("sqlite", "duckdb"):
        assert check_sql(model, blank, dialect_named(name), marked=rows[:5]).holds
    sapwood.load(folder / "m.sapwood").to_onnx(folder / "m.onnx")
    assert check_onnx(model, blank, (folder / "m.onnx").read_bytes(), marked=rows[:5]).holds


@pytest.mark.parametrize("form", [["sql", "--dialect", "sqlite"], ["onnx"]])
def test_the_check_notices_an_export_that_takes_a_marker_for_a_value(folder, form, monkeypatch, capsys):
    paths = [str(folder / name) for name in ("m.sapwood", "new.csv", f"checked.{form[0]}")]
    command = ["export", paths[0], "--check", paths[1], "--out", paths[2], "--to", *form]
    with monkeypatch.context() as patch:
        patch.setattr(Column, "marker_values", [])
        assert main(command) == 1
    assert "differs from the model" in capsys.readouterr().err
    assert main(command) == 0


@pytest.mark.parametrize("form", [["sql", "--dialect", "sqlite"], ["onnx"]])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_check_notices_a_spelling_that_only_the_commands_match(tmp_path, form, suffix, capsys):
    model, rows, out = (str(tmp_path / name) for name in ("m.sapwood", f"rows.{suffix}", "export"))
    sapwood.DecisionTreeRegressor().fit({"town": ["Oslo", "Bergen", "Bergen"]}, [5, 1, 1]).save(model)
    for town, status in (("OSLO", 1), ("Oslo", 0), ("Molde", 0)):
        getattr(pl.DataFrame({"town": [town, "Bergen"]}), f"write_{suffix}")(rows)
        assert main(["export", model, "--check", rows, "--out", out, "--to", *form]) == status
    assert "exactly, but column 'town' has 'OSLO' for 'Oslo'" in capsys.readouterr().err


def test_a_matrix_and_an_offset_have_markers_too():
    x = np.arange(200.0) % 20
    table = {"x": np.where(x < 4, -999, x), "base": x % 2, "y": np.where(x < 4, 50, x)}
    tree = sapwood.train(table, "y", model="tree", ignore="base", missing=-999, no_score=True).model
    assert tree.predict(np.full((20, 1), -999.0)).tolist() == tree.predict({"x": [None] * 20}).tolist()
    keywords = {"model": "boosting", "set": {"n_estimators": 2}, "missing": -999, "no_score": True}
    boosting = sapwood.train(table, "y", offset="base", **keywords).model
    with pytest.raises(sapwood.DataError, match="'base' is missing"):
        boosting.predict_one({"x": 5, "base": -999})


def test_a_model_of_the_first_release_gains_its_markers():
    path = FOLDER / "RandomForestRegressor-spellings-0.1.0.sapwood"
    model, by_command = sapwood.load(path), json.loads(path.with_suffix(".json").read_text())["answers"]
    row = {"price": 1020.5, "day": "2024-03-02", "power": 64, "share": 0.03, "visits": -999}
    row["lap"] = datetime.timedelta(minutes=42, seconds=10)
    assert model.predict_one(row) == pytest.approx(by_command["command"][0])
    database = sqlite3.connect(":memory:")
    query = "CREATE TABLE t AS SELECT " + ", ".join(f":{name} AS {name}" for name in row)
    database.execute(query, row | {"lap": 2530})
    assert database.execute(model.to_sql(dialect="sqlite")).fetchone() == pytest.approx(
        by_command["command"][:1]
    )
    database.close()
