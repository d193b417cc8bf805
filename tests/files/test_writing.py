import csv
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from sapwood.files import read_table, write_table
from sapwood.files.writing import XLSX_ROWS
from sapwood.runtime.errors import DataError, SapwoodWarning, SettingError

FRAME = pl.DataFrame(
    {
        "id": [2**62 + 1, 2**62 + 2, 3],
        "x": [-0.1, None, float("inf")],
        "name": ["größe", 'a,"b"\nc', None],
        "day": [date(2024, 1, 2), None, date(1999, 12, 31)],
        "at": [datetime(2024, 1, 2, 3, tzinfo=UTC), None, None],
        "flag": [True, False, None],
    }
)
RISKY = pl.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-5", "plain", "{=1}"], "n": [-1, -2, -3, -4, -5, -6]})


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".XLSX"])
def test_frames_in_turn_come_back_as_one(tmp_path, suffix):
    write_table(FRAME.iter_slices(2), tmp_path / f"out{suffix}")
    assert_frame_equal(read_table(tmp_path / f"out{suffix}"), FRAME, check_exact=True)


def test_csv_guards_formulas_and_never_numbers(tmp_path):
    with pytest.warns(SapwoodWarning, match="4 cells.*--no-guard"):
        write_table(RISKY, tmp_path / "out.csv")
    names, numbers = zip(*csv.reader((tmp_path / "out.csv").read_text().splitlines()), strict=True)
    assert names == ("'=name", "'=1+1", "'@x", "'-2+3", "-5", "plain", "{=1}")
    assert numbers[1:3] == ("-1", "-2")
    write_table(RISKY, tmp_path / "out.csv", guard_formulas=False)
    assert_frame_equal(pl.read_csv(tmp_path / "out.csv"), RISKY)


def test_xlsx_holds_string_cells(tmp_path):
    write_table(RISKY, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (text, "s") for text in ["=name", *RISKY["=name"]]
    ]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def frames():
        yield FRAME
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(DataError, match="1,048,575 rows"):
        write_table(pl.select(pl.int_range(XLSX_ROWS + 1)), tmp_path / "out.xlsx")
    with pytest.raises(DataError, match="'tags'"):
        write_table(pl.DataFrame({"tags": [[1]]}), tmp_path / "out.csv")
    with pytest.raises(SettingError, match=r"\.docx"):
        write_table(FRAME, tmp_path / "out.docx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("limit", [1000, 30_000])
def test_a_full_disk_is_an_os_error_and_leaves_the_old_file(tmp_path, suffix, limit):
    resource = pytest.importorskip("resource")
    frame = pl.DataFrame({"x": np.random.default_rng(0).random(8000)})
    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            write_table(frame.iter_slices(2000), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert caught.value.filename
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_names_that_polars_takes_for_patterns_come_back(tmp_path, suffix):
    frame = FRAME.rename(dict(zip(FRAME.columns, ["^a$", "*", "^.*$", "a", "^($", "^b$"], strict=True)))
    write_table(frame.iter_slices(2), tmp_path / f"out{suffix}")
    table = read_table(tmp_path / f"out{suffix}")
    assert (table.columns, table.rows()) == (frame.columns, frame.rows())
