from datetime import date, datetime, time, timedelta

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from sapwood.files import read_table
from sapwood.runtime.errors import DataError, SapwoodWarning


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_workbook_cells_keep_their_values(workbook):
    rows = [
        (1.234e-13, 1.234, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5), True, "007", timedelta(hours=30)),
        (1 / 3, 2.125, date(2024, 3, 4), datetime(2024, 1, 3), False, "12", timedelta(minutes=5)),
    ]
    assert read_table(workbook(data=[list("abcdefg"), *rows])).rows() == rows
    assert read_table(workbook(data=[["at"], [time(9, 30)]])).item() == timedelta(hours=9.5)


def test_typed_in_text_does_not_change_stored_numbers(workbook):
    path = workbook(data=[["stored", "typed", "also"], [1.234, "1.234", "0,5"], ["?", "2.000", "1,5"]])
    assert read_table(path).rows() == [(1.234, 1234, 0.5), (None, 2000, 1.5)]
    assert read_table(path, decimal=",")["stored"][0] == 1.234


def test_the_table_is_found_among_sheets_and_titles(workbook):
    rows = [[], [None, "Sales"], [], [None, "a", "b"], [None, 1, "x"], [], [None, 2, "y"]]
    with pytest.warns(SapwoodWarning, match=r"\(row 2\)"):
        table = read_table(workbook(blank=[], notes=[["Read me"], ["first"]], data=rows))
    assert table.to_dict(as_series=False) == {"a": [1, 2], "b": ["x", "y"]}


def test_two_tables_ask_for_a_sheet(workbook):
    path = workbook(north=[["a", "b"], [1, 2]], south=[["a", "b"], [3, 4]])
    with pytest.raises(DataError, match=r"'north', 'south'.*--sheet"):
        read_table(path)
    with pytest.raises(DataError, match="did you mean 'south'"):
        read_table(path, sheet="South")
    assert read_table(path, sheet="south").rows() == [(3, 4)]


@pytest.mark.parametrize("form", ["{}\n\n{}\n", "[{},\n{}]"])
def test_json(read, form):
    first, second = (
        '{"n": 1.5, "day": "2024-01-31", "s": "NaN x"}',
        '{"day": "2024-02-01", "n": NaN, "z": "007"}',
    )
    assert read(form.format(first, second), "rows.jsonl").rows() == [
        (1.5, date(2024, 1, 31), "NaN x", None),
        (None, date(2024, 2, 1), None, "007"),
    ]


def test_parquet_is_taken_as_it_is(tmp_path):
    frame = pl.DataFrame({"country": ["NA", " ZA"], "code": ["1", "2"], "n": [1, 2]})
    frame.write_parquet(tmp_path / "a[1].data")
    assert_frame_equal(read_table(tmp_path / "a[1].data"), frame)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"PAR1 cut short", "a.parquet", "damaged"),
        (b"PK\x03\x04 cut short", "a.xlsx", "damaged"),
        ('{"a": 1}\n{"a": 2,}\n', "a.jsonl", "Line 2"),
        ("[1, 2]", "a.json", "JSON objects"),
    ],
)
def test_damaged_files_are_named(read, content, name, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


@pytest.mark.parametrize("name", ["ames", "adult", "flights", "sms_spam"])
@pytest.mark.parametrize("european", [False, True])
def test_real_tables_survive_csv(data, tmp_path, name, european):
    frame = pl.read_parquet(data / f"{name}.parquet").head(3000)
    frame.write_csv(tmp_path / "t.csv", separator=";" if european else ",", decimal_comma=european)
    expected = frame.with_columns(pl.col(pl.String).str.strip_chars().str.replace_all("\u00a0", " "))
    assert_frame_equal(read_table(tmp_path / "t.csv"), expected, check_dtypes=False, check_exact=True)
