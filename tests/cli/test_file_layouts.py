import io
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from sapwood.files import read_table, write_table

SAVED = Path(__file__).parent / "saved"  # by release 0.1.0, from the files that the tests write
TREE = "--model tree --out m.sapwood"


def predictions(result):
    return pl.read_csv(io.StringIO(result.out))["prediction"].to_list()


def test_every_row_of_empty_cells_among_the_data_gets_a_prediction(sapwood, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n" + "1,x,low\n6,y,high\n1,x,low\n" * 20)
    sapwood(f"train t.csv --target y {TREE}")
    (tmp_path / "new.csv").write_text("a,b\n1,x\n,\n\n6,y\n,\n")
    book = openpyxl.Workbook()
    for row in [("a", "b"), (1, "x"), (), (6, "y")]:
        book.active.append(row)
    book.save(tmp_path / "new.xlsx")
    for name in ("new.csv", "new.xlsx"):
        result = sapwood(f"predict m.sapwood {name}")
        assert predictions(result) == ["low", "low", "high"]
        assert "1 row of empty cells (row 3)" in result.err
    assert "high" in sapwood("explain m.sapwood new.csv --row 3").out


def test_commands_take_an_encoding(sapwood, tmp_path):
    (tmp_path / "t.csv").write_bytes(("n,town\r" + "1,Alençon\r9,Sète\r" * 20).encode("mac_roman"))
    assert "--encoding" in sapwood(f"train t.csv --target town {TREE}", status=1).err
    sapwood(f"train t.csv --target town {TREE} --encoding mac_roman")
    assert predictions(sapwood("predict m.sapwood t.csv --encoding mac_roman"))[:2] == ["Alençon", "Sète"]
    for command in ("train", "predict", "evaluate", "explain", "export", "embed"):
        assert "--encoding" in sapwood(f"{command} --help").out


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl"])
def test_names_that_polars_takes_for_patterns_are_only_names(sapwood, sales, tmp_path, suffix):
    names = {"id": "^i$", "size": "^a$", "city": "*", "day": "^.*$", "sold": "^($"}
    table = sales.drop("price").rename(names)
    if suffix == "jsonl":
        sales.drop("price").write_ndjson(text := io.StringIO())
        text = text.getvalue()
        for old, new in names.items():
            text = text.replace(f'"{old}":', f'"{new}":')
        (tmp_path / "t.jsonl").write_text(text, encoding="utf-8")
    else:
        write_table(table, tmp_path / f"t.{suffix}")
    sapwood(f"train t.{suffix} --target ^($ --ignore ^i$ {TREE}")
    sapwood(f"predict m.sapwood t.{suffix} --keep ^i$,^a$,* --out p.parquet")
    output = read_table(tmp_path / "p.parquet")
    assert output["^a$"].to_list() == sales["size"].to_list()
    assert output["prediction"].to_list() == sales["sold"].to_list()
    assert sapwood(f"evaluate m.sapwood t.{suffix} --json").json()["metrics"]["accuracy"] == 1


def test_a_released_model_leaves_merged_cells_blank_and_a_new_one_fills_them(sapwood, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(("region", "week", "sales"))
    for n, region in enumerate("NESW"):
        for week in range(10):
            book.active.append((region, week, 100 * n + week))
        book.active.merge_cells(f"A{10 * n + 2}:A{10 * n + 11}")
    book.save(tmp_path / "t.xlsx")
    assert predictions(sapwood("predict", str(SAVED / "merged_cells-0.1.0.sapwood"), "t.xlsx"))[10:13] == [
        154.5,
        154.5,
        154.5,
    ]
    sapwood(f"train t.xlsx --target sales {TREE}")
    assert predictions(sapwood("predict m.sapwood t.xlsx"))[10:13] == [100, 101, 102]


def test_a_released_model_takes_one_row_of_names(sapwood, tmp_path):
    rows = (
        f"{700 + n},{['Yes', 'No'][n % 2]},{'Helmet' * (n % 3 > 0)},{'Lamp' * (n % 2)},"
        + ["young", "old"][n % 5 > 2]
        for n in range(60)
    )
    (tmp_path / "t.csv").write_text("Id,Cycle?,Own?,,Age\n,Response,Helmet,Lamp,Response\n" + "\n".join(rows))
    found = predictions(sapwood("predict", str(SAVED / "survey-0.1.0.sapwood"), "t.csv"))
    assert found[:4] == ["Response", "Yes", "No", "Yes"]
