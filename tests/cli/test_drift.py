import shutil
from pathlib import Path

import polars as pl
import pytest

import sapwood as library

SAVED = Path(__file__).parents[1] / "model" / "saved"


@pytest.fixture
def shifted(train, sales):
    train("sales.csv --target sold --ignore price")
    sales.with_columns(pl.col("size") * 1000).write_csv("shifted.csv")


def test_names_the_drifted_column_and_fails_only_when_asked(sapwood, sales, shifted):
    found = sapwood("drift m.sapwood shifted.csv --json").json()
    assert found == library.load("m.sapwood").drift(library.read_table("shifted.csv")).to_dict()
    assert [(name, list(own), own["drifted"]) for name, own in found["columns"].items()] == [
        (name, ["psi", "drifted"], name == "size") for name in ("size", "city", "day")
    ]
    out = sapwood("drift m.sapwood shifted.csv --fail-on-drift", status=3).out
    assert "1 of 3 columns drifted from training in 200 rows: 'size'. The mean probability of yes" in out
    text = sales.drop("sold").write_csv(separator=";")
    Path("spaced.csv").write_text(text.replace("\n", "\n;;;;\n"), "utf-8")
    assert (
        "No column drifted from training in 200 rows"
        in sapwood("drift m.sapwood spaced.csv --fail-on-drift").out
    )


def test_ignored_columns_do_not_fail_the_check(sapwood, shifted):
    command = "drift m.sapwood shifted.csv --fail-on-drift --json --ignore"
    assert list(sapwood(f"{command} size,price --ignore day").json()["columns"]) == ["city"]
    assert "did you mean 'size'" in sapwood(f"{command} sise", status=1).err


def test_evaluate_and_its_report_include_drift(sapwood, shifted):
    assert "No column drifted" in sapwood("evaluate m.sapwood sales.csv").out
    assert "in 200 rows: 'size'" in sapwood("evaluate m.sapwood shifted.csv --report r.html").out
    assert "1 of 3 columns drifted" in Path("r.html").read_text("utf-8")
    found = sapwood("evaluate m.sapwood shifted.csv --json").json()["drift"]
    assert found == sapwood("drift m.sapwood shifted.csv --json").json()


def test_an_older_model_says_that_it_holds_no_summary(sapwood, sales):
    shutil.copy(SAVED / "DecisionTreeRegressor-0.1.0.sapwood", "old.sapwood")
    assert "holds no summary" in sapwood("drift old.sapwood sales.csv", status=1).err
