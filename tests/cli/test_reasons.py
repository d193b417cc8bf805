import io
import re

import numpy as np
import polars as pl
import pytest

import sapwood as library
from sapwood.files import reading


@pytest.fixture
def model(train, sales):
    """Its positive class, "no", is the first of its classes."""
    train("sales.csv --target sold --ignore price --positive no")
    return library.load("m.sapwood")


def test_reasons_are_the_largest_effects_towards_the_positive_class(sapwood, sales, model):
    out = pl.read_csv(io.StringIO(sapwood("predict m.sapwood sales.csv --reasons 5").out))
    assert out.columns[3:] == [f"reason_{rank}" for rank in range(1, 6)] and out["reason_4"].count() == 0
    effects = -model.explain(sales).values[:, 1]
    for text, size, effect in zip(out["reason_1"], sales["size"], effects, strict=True):
        value, shown = map(float, re.fullmatch(r"size = (.*) \(([+-].*)\)", text).groups())
        assert value == size and shown == pytest.approx(effect, rel=0.01) and (shown > 0) == (size <= 40)


def test_the_file_the_row_and_the_table_agree(sapwood, sales, model, monkeypatch):
    whole = sapwood("explain m.sapwood sales.csv --json").json()
    monkeypatch.setattr(reading, "BLOCK_BYTES", 2000)
    assert sapwood("explain m.sapwood sales.csv --out e.parquet --keep id --json").json() == whole
    out = pl.read_parquet("e.parquet")
    assert out["id"].equals(sales["id"]) and (whole["positive"], whole["rows"]) == ("no", 200)
    score = out.select(pl.sum_horizontal("base_value", "^effect_.*$")).to_series().to_numpy()
    np.testing.assert_allclose(1 / (1 + np.exp(-score)), out["probability_no"])
    assert whole["columns"]["size"] == {
        "average_effect": pytest.approx(out["effect_size"].abs().mean()),
        "on": "no",
    }
    for row in (sales["size"].arg_min(), sales["size"].arg_max(), 199):
        one = sapwood(f"explain m.sapwood sales.csv --json --row {row + 1}").json()
        assert one["columns"]["size"] == {"value": sales["size"][row], "effect": out["effect_size"][row]}
        assert (one["explained"], one["prediction"]) == ("no rather than yes", out["prediction"][row])
        assert "Effect on no rather than yes" in sapwood(f"explain m.sapwood sales.csv --row {row + 1}").out
    assert re.search(r"size +[\d.]+ +no ", sapwood("explain m.sapwood sales.csv").out)


def test_more_classes_explain_the_predicted_one(sapwood, train, sales):
    train("sales.csv --target city")
    sapwood("explain m.sapwood sales.csv --out e.csv")
    for row in pl.read_csv("e.csv").iter_rows(named=True):
        first, second = row["explained"].split(" rather than ")
        score = row["base_value"] + sum(own for name, own in row.items() if name.startswith("effect_"))
        assert first == row["prediction"]
        assert np.exp(score) == pytest.approx(row[f"probability_{first}"] / row[f"probability_{second}"])


def test_a_reason_is_never_a_formula(sapwood):
    pl.DataFrame({"=1+1": ["a", "b"] * 10, "y": [1, 0] * 10}).write_csv("odd.csv")
    sapwood("train odd.csv --target y --model tree --out m.sapwood")
    assert ",'=1+1 = a (+0.500)\n" in sapwood("predict m.sapwood odd.csv --reasons 1").out
    sapwood("predict m.sapwood odd.csv --reasons 1 --out p.xlsx")
    assert library.read_table("p.xlsx")["reason_1"][0] == "=1+1 = a (+0.500)"


def test_wrong_requests_and_a_file_without_rows(sapwood, sales, model):
    for flags, message in [
        ("--out e.csv --row 1", "--row"),
        ("--keep id", "--out"),
        ("--out sales.csv", "replace"),
    ]:
        assert message in sapwood(f"explain m.sapwood sales.csv {flags}", status=1).err
    sapwood("predict m.sapwood sales.csv --reasons 0", status=2)
    sales[:0].write_csv("none.csv")
    assert sapwood("predict m.sapwood none.csv --reasons 1").out.endswith(",reason_1\n")
    assert "no rows" in sapwood("explain m.sapwood none.csv", status=1).err
