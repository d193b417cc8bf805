import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

from sapwood.files import read_table
from sapwood.files.formats import xlsx
from sapwood.runtime.errors import SapwoodWarning


def test_an_index_that_pandas_merged_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "_CHUNK_BYTES", 150)
    frame = pd.DataFrame({"region": list("nnnsse"), "shop": list("aabccd"), "week": range(6), "sales": 2.5})
    frame.set_index(["region", "shop", "week"]).to_excel(tmp_path / "t.xlsx", startrow=2, startcol=3)
    assert read_table(tmp_path / "t.xlsx").rows() == list(frame.itertuples(index=False, name=None))


def test_merged_titles_names_and_cells(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Sales"], ["shop", "Q1", None, "Q2"], [None, "lo", "hi", "lo", "hi"]]
    rows += [["a", 1, None, 3, 4], ["b", 5, 6, 7, 8], [], ["c", 1, 2, 3, 4], ["Total", 7, 9, 13, 16]]
    for row in rows:
        book.active.append(row)
    for cells in ["A1:E1", "A2:A3", "B2:C2", "D2:E2", "B4:C4", "A5:A6", "B5:B6"]:
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(SapwoodWarning):
        table = read_table(tmp_path / "t.xlsx")
    assert table.columns == ["shop", "Q1: lo", "Q1: hi", "Q2: lo", "Q2: hi"]
    assert table.rows() == [("a", 1, 1, 3, 4), ("b", 5, 6, 7, 8), ("c", 1, 2, 3, 4)]


def test_a_far_cell_with_only_a_format_or_on_a_hidden_sheet_is_harmless(tmp_path):
    book = openpyxl.Workbook()
    for row in [("a", "b"), (1, 2)]:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0%"
    hidden = book.create_sheet("old")
    hidden.sheet_state, hidden["A1"], hidden["XFD1048576"] = "hidden", 1, 2
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").rows() == [(1, 2)]


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_stray_far_cell_is_refused_within_little_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1048576"] = "a", 1, "x"
    book.save(tmp_path / "t.xlsx")
    script = (
        "import resource, sys, sapwood; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31));"
        "sapwood.read_table(sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "t.xlsx"], capture_output=True, text=True)
    assert "DataError: Sheet 'Sheet' of t.xlsx reaches XFD1048576, but only 3 cells" in done.stderr
