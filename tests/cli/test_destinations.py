import io
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

import sapwood as library
from sapwood.files.writing import write_table

TREE = "train sales.csv --model tree --ignore id,day --set max_depth=2 --set ccp_alpha=0 --split random"
RESULTS = {
    "model": f"{TREE} --target price --no-score --out",
    "other model": f"{TREE} --target sold --no-score --out",
    "report": "evaluate m.sapwood sales.csv --report",
    "predictions": "predict m.sapwood sales.csv --keep id --reasons 1 --out",
    "effects": "explain m.sapwood sales.csv --out",
    **{form: f"export m.sapwood --to {form} --out" for form in ("sql", "onnx", "rules", "svg", "text")},
}


@pytest.fixture
def model(sapwood, sales):
    sapwood(f"{TREE} --target price --no-score --out m.sapwood")


def test_each_result_replaces_only_its_own_kind(sapwood, model):
    files = {
        "a table": b"id,price\n1,2\n",
        "a query": b"SELECT\n  a\nFROM t\n",
        "a page": b"<!doctype html><title>Predicting sales</title>",
        "a picture": b'<svg xmlns="http://www.w3.org/2000/svg"></svg>',
        "a database": b"SQLite format 3\0\xff\xfe",
        "a model that was cut short": Path("m.sapwood").read_bytes()[:-1],
    }
    out = Path("result")
    for kind, command in RESULTS.items():
        out.write_bytes(b"")
        sapwood(command, "result")
        files[kind] = out.read_bytes()
    for kind, command in RESULTS.items():
        for held, content in files.items():
            out.write_bytes(content)
            told = sapwood(command, "result", status=int(held != kind)).err
            assert held == kind or (out.read_bytes() == content and told.endswith("with --force.\n"))
        out.write_bytes(b"mine")
        sapwood(command, "result", "--force")
        assert out.read_bytes()[:8] == files[kind][:8]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_predictions_are_replaced_until_someone_adds_to_them(sapwood, model, suffix):
    command = f"predict m.sapwood sales.csv --out p.{suffix}"
    sapwood(command, "--keep", "id,city")
    sapwood(command)
    for names in (["prediction", "checked by"], ["checked by", "prediction"], ["id", "city"]):
        write_table(pl.DataFrame({name: [1] for name in names}), f"p.{suffix}")
        sapwood(command, status=1)
        assert library.read_table(f"p.{suffix}").columns == names


def test_effects_do_not_replace_bare_predictions(sapwood, model):
    sapwood("predict m.sapwood sales.csv --out p.csv")
    sapwood("explain m.sapwood sales.csv --out p.csv", status=1)
    assert library.read_table("p.csv").columns == ["prediction"]


def test_force_spares_inputs_and_other_sheets(sapwood, model):
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"constant_memory": True}) as book:
        book.add_worksheet().write(0, 0, "prediction")
        book.add_worksheet("Budget").hide()
    Path("book.xlsx").write_bytes(packed.getvalue())
    assert "2 sheets" in sapwood("predict m.sapwood sales.csv --out book.xlsx --force", status=1).err
    assert Path("book.xlsx").read_bytes() == packed.getvalue()
    assert "input" in sapwood("predict m.sapwood sales.csv --out sales.csv --force", status=1).err


def test_a_training_table_is_no_result_whatever_its_target_is_called(tmp_path):
    table, out = pl.DataFrame({"x": range(40), "prediction": range(40)}), tmp_path / "t.csv"
    table.with_columns(pl.all() / 3).write_csv(out)
    model = library.train(out, "prediction", model="tree", no_score=True).model
    with pytest.raises(library.SettingError, match="force=True"):
        library.predict(model, {"x": [1]}, out=out)
    assert library.predict(model, {"x": [1]}, out=out, force=True).equals(pl.read_csv(out))


def test_a_result_saves_its_report_by_the_same_rule(model):
    page = Path("index.html")
    page.write_text("<p>mine</p>")
    result = library.evaluate("m.sapwood", "sales.csv")
    with pytest.raises(library.SettingError, match="not a report"):
        result.report(page)
    assert result.report(page, force=True).html == page.read_text(encoding="utf-8")


def test_convert_replaces_a_model_of_its_target_or_a_conversion_without_one(sapwood, model, sales):
    import lightgbm

    rows = lightgbm.Dataset(sales.select("size").to_numpy(), sales["price"].to_numpy())
    lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 1).save_model("m.txt")
    sapwood("convert m.txt", status=1)  # m.sapwood is the trained model
    sapwood("convert m.txt --target sold", status=1)
    sapwood("convert m.txt --target price")
    sapwood("convert m.txt --force")
    assert "Converted" in sapwood("convert m.txt").out
