import io
import warnings

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.files import read_table, reading, write_table
from sapwood.files.formats.delimited import DelimitedReader
from sapwood.files.formats.text import blocks_of_lines
from sapwood.files.paths import files_in
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError, SapwoodWarning

ROWS = "".join(f"c{row},{row}\n" for row in range(60))


@pytest.fixture
def in_blocks(saved, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 100)
    return lambda content: list(reading.open_in_blocks(saved(content), ReadOptions()))


@settings(max_examples=20, deadline=None)
@given(st.lists(st.text('a,"\n', max_size=4).map("x{}x".format), max_size=30), st.integers(30, 60))
def test_blocks_end_where_rows_do_despite_bare_quotes(cells, size):
    rows = [('12"' if n % 7 == 1 else "7", cell) for n, cell in enumerate(cells)]
    text = "size,note\n" + "".join(f'{a},"{b.replace(chr(34), chr(34) * 2)}"\n' for a, b in rows)
    blocks = (
        (block.decode(), is_last) for block, is_last in blocks_of_lines(io.BytesIO(text.encode()), size, "t")
    )
    with warnings.catch_warnings(action="ignore", category=SapwoodWarning):
        sources = list(DelimitedReader("t.csv", ReadOptions(header_row=1)).read(blocks))
    assert [row for source in sources for row in source.frame.rows()] == rows


@pytest.mark.parametrize(
    "content",
    [
        "Sales\n\nname,n\n"
        + ROWS
        + "\n# remark\nname,n\n"
        + ROWS
        + 'short\n"two\nlines",5\n6" nail,7\nTotal,9\n',
        ",name,n,\n" + "".join(f",c{row},{row},\r\n" for row in range(60)),
        "n\n" + "1\n\n\n2\n" * 70 + "\n",
        ("name,n\n" + ROWS + "Zürich,1\n").encode("cp1252"),
    ],
)
def test_blocks_hold_what_the_whole_file_does(in_blocks, saved, content):
    warnings.simplefilter("ignore", SapwoodWarning)
    whole, blocks = reading.open_table(saved(content), ReadOptions()), in_blocks(content)
    assert len(blocks) > 2
    assert pl.concat(block.frame for block in blocks).equals(whole.frame)
    assert pl.concat(block.row_numbers for block in blocks).to_list() == whole.row_numbers.to_list()


@pytest.mark.parametrize(
    ("row", "message"), [("a,1,2\n", "Row 62 .* has 3 cells"), ('"a,1\n', "Line 62 .* quote")]
)
def test_a_fault_in_a_later_block_names_its_row(in_blocks, row, message):
    with pytest.raises(DataError, match=message):
        in_blocks("name,n\n" + ROWS + row + "z,1\n")


def test_folders_and_globs_are_read_in_sorted_order(tmp_path):
    for name in ["b.csv", "a/z.csv", "_SUCCESS", ".b.csv.crc", "_temporary/c.csv", "[x].csv"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    expected = [tmp_path / name for name in ["[x].csv", "a/z.csv", "b.csv"]]
    assert files_in(tmp_path) == files_in(tmp_path / "*") == expected
    assert files_in([tmp_path / "b.csv", tmp_path / "[x].csv"]) == [expected[2], expected[0]]
    (tmp_path / "a").rename(tmp_path / "year=2024")
    (tmp_path / "_temporary").rename(tmp_path / "year=2025")
    with pytest.warns(SapwoodWarning, match="'year' in the names of the folders"):
        files_in(tmp_path / "*" / "*.csv")


def test_the_row_labels_of_pandas_are_no_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[7, 3, 9]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns == ["a"]


def test_parts_of_different_types_are_written_as_one(tmp_path):
    write_table(
        [pl.DataFrame({"a": [1], "b": [1]}), pl.DataFrame({"a": [0.5], "b": ["x"]})], tmp_path / "t.parquet"
    )
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == [(1.0, "1"), (0.5, "x")]
