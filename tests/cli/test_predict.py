import io

import numpy as np
import polars as pl
import pytest

from sapwood import GradientBoostingRegressor, load, read_table


def table(result):
    return pl.read_csv(io.StringIO(result.out), infer_schema_length=None)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_one_row_for_each_with_probabilities(sapwood, train, sales, suffix):
    train("sales.csv --target sold")
    sapwood(f"predict m.sapwood sales.csv --keep id,size --out p.{suffix}")
    written, model = read_table(f"p.{suffix}"), load("m.sapwood")
    assert written.columns == ["id", "size", "prediction", "probability_no", "probability_yes"]
    assert written["id", "size"].equals(sales["id", "size"])
    assert written["prediction"].to_list() == model.predict(sales).tolist()
    np.testing.assert_allclose(written[:, 3:].to_numpy(), model.predict_proba(sales), rtol=1e-14)


def test_a_file_saved_another_way_gives_the_same_predictions(sapwood, train, sales):
    train("sales.csv --target price --ignore sold")
    expected = sapwood("predict m.sapwood sales.csv").out
    other = sales.select("day", "city", "size", note=pl.lit("01/02/2024")).rename({"city": " CITY "})
    other.write_csv("other.csv", separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    other.write_excel("other.xlsx")
    other.write_ndjson("other.jsonl")
    other.write_parquet("other.parquet")
    sales.drop("price").write_csv("bare.csv", include_header=False)
    for name in ["other.csv", "other.xlsx", "other.jsonl", "other.parquet", "bare.csv --no-header"]:
        assert sapwood(f"predict m.sapwood {name}").out == expected


def test_training_settles_a_one_row_file(sapwood, train, tmp_path):
    rows = [
        f"{day}/{month}/2024;{code};{amount};{month + 100 * (code == '007') + 1000 * (amount != '0,5')}"
        for day in (2, 20) for month in (1, 2) for code in ("007", "A1") for amount in ("0,5", "1.234,5")
    ]  # fmt: skip
    (tmp_path / "t.csv").write_text("\n".join(["day;code;amount;y", *rows * 20]))
    train("t.csv --target y --task regression --set min_samples_leaf=1")
    (tmp_path / "new.csv").write_text("Day;Code;Amount\n02/01/2024;007;1.234\n")
    by_hand = {"day": np.datetime64("2024-01-02"), "code": "007", "amount": 1234}
    assert table(sapwood("predict m.sapwood new.csv")).item() == load("m.sapwood").predict_one(by_hand)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_codes_that_lost_their_zeros_give_the_same_predictions(sapwood, train, sales, suffix):
    coded = sales.with_columns(pl.col("city").replace({"Oslo": "0150", "Rome": "00118", "Zürich": "8001"}))
    coded.write_csv("t.csv")
    train("t.csv --target price")
    getattr(coded.cast({"city": pl.Int64}), f"write_{suffix}")(f"new.{suffix}")
    assert sapwood(f"predict m.sapwood new.{suffix}").out == sapwood("predict m.sapwood t.csv").out


def test_a_header_alone_gives_a_header_alone(sapwood, train, sales):
    train("sales.csv --target sold")
    sales.clear().write_csv("none.csv")
    assert (
        sapwood("predict m.sapwood none.csv --keep id").out
        == "id,prediction,probability_no,probability_yes\n"
    )


def test_a_model_fitted_on_an_array_takes_columns_in_order(sapwood, sales):
    X = sales["size", "price"]
    model = GradientBoostingRegressor(n_estimators=5).fit(X.to_numpy(), sales["price"].to_numpy())
    model.save("m.sapwood")
    X.write_csv("x.csv")
    assert (
        table(sapwood("predict m.sapwood x.csv"))["prediction"].to_list()
        == model.predict(X.to_numpy()).tolist()
    )
    assert "pass --target" in sapwood("evaluate m.sapwood x.csv", status=1).err


def test_formulas_are_guarded_unless_asked(sapwood, train, sales):
    train("sales.csv --target price")
    sales.head(2).with_columns(note=pl.Series(["=1+1", "-5"])).write_csv("new.csv")
    guarded = sapwood("predict m.sapwood new.csv --keep note")
    assert table(guarded)["note"].to_list() == ["'=1+1", "-5"]
    assert "1 cell" in guarded.err
    assert table(sapwood("predict m.sapwood new.csv --keep note --no-guard"))["note"][0] == "=1+1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.sapwood less.csv --out p.csv", "needs the column 'size'"),
        ("m.sapwood less.csv --separator ; --out p.csv", "The table has 'city,day'"),
        ("m.sapwood less.csv --no-header --out p.csv", "no header to match"),
        ("m.sapwood sales.csv --out sales.csv", "replace an input"),
        ("m.sapwood sales.csv --out m.sapwood", "replace an input"),
        ("m.sapwood sales.csv --out p.docx", ".csv, .tsv, .parquet, .arrow, .feather or .xlsx"),
        ("m.sapwood sales.csv --keep di --out p.csv", "no column 'di'"),
        ("m.sapwood sales.csv --interval 0.9 --out p.csv", "predicts classes"),
        ("sales.csv m.sapwood --out p.csv", "not a Sapwood model"),
    ],
)
def test_faults(sapwood, train, sales, tmp_path, arguments, message):
    train("sales.csv --target sold --ignore price")
    sales["city", "day"].write_csv("less.csv")
    assert message in sapwood(f"predict {arguments}", status=1).err
    assert not list(tmp_path.glob("*p.*"))
