import csv
import io
import warnings

import numpy as np
import polars as pl
import pytest

from sapwood.files import reading
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError, SapwoodWarning, SettingError

TOWNS = "town,rent\nAlençon,400\nSète,410\n"
SURVEY = "Id,Do you cycle?,You own,,Age\n,Response,Helmet,Lamp,Response\n" + "".join(
    f"{700 + n},{['Yes', 'No'][n % 2]},{'Helmet' * (n % 2)},Lamp,{['young', 'old'][n > 5]}\n"
    for n in range(12)
)


def section(title, start, padding=""):
    rows = "".join(f"{['clear', 'grey'][n % 2]},{start + n},{n / 4}\n" for n in range(9))
    return "".join(f"{line}{padding}\n" for line in title) + "sky,wind,rain\n,m/s,mm\n" + rows


@pytest.fixture
def in_blocks(saved, monkeypatch):
    def cells(content, size=10**6, **options):
        monkeypatch.setattr(reading, "BLOCK_BYTES", size)
        with warnings.catch_warnings(action="ignore", category=SapwoodWarning):
            blocks = reading.open_in_blocks(saved(content), ReadOptions(**options))
            return pl.concat(block.frame for block in blocks).rows()

    return cells


@pytest.mark.parametrize("encoding", ["mac_roman", "cp850", "utf-16-le", "utf-32", "utf-8-sig", "cp500"])
def test_a_named_encoding_is_used(read, in_blocks, encoding):
    assert read(TOWNS.encode(encoding), encoding=encoding).rows() == [("Alençon", 400), ("Sète", 410)]
    long = (TOWNS + "Sète,1\n" * 30).encode(encoding)
    assert in_blocks(long, 100, encoding=encoding)[-1] == ("Sète", "1")


def test_refusals_name_the_encoding_option(read):
    assert read(TOWNS.encode("utf-8-sig"), encoding="utf-8").columns == ["town", "rent"]
    for encoding, error in [
        (None, DataError),
        ("utf-8", DataError),
        ("mac", SettingError),
        ("hex", SettingError),
    ]:
        with pytest.raises(error, match="--encoding"):
            read(TOWNS.encode("mac_roman"), encoding=encoding)


@pytest.mark.parametrize(
    ("content", "names", "height"),
    [
        (SURVEY, ["Id", "Do you cycle?", "You own: Helmet", "You own: Lamp", "Age"], 12),
        ("Tea?,Cake?\nResponse,Response\n" + "Yes,No\nNo,No\n" * 4, ["Tea?", "Cake?"], 8),
        (
            "shop,Q1,,Q2,\n,lo,hi,lo,hi\n" + "a,1,2,3,4\n" * 3,
            ["shop", "Q1: lo", "Q1: hi", "Q2: lo", "Q2: hi"],
            3,
        ),
        ("Q1,,Q2,\nlo,hi,lo,hi\n" + "1,2,3,4\n" * 3, ["Q1: lo", "Q1: hi", "Q2: lo", "Q2: hi"], 3),
        ("Q1,Q1,Q2,Q2\nlo,hi,lo,hi\n" + "1,2,3,4\n" * 3, ["Q1: lo", "Q1: hi", "Q2: lo", "Q2: hi"], 3),
    ],
)
def test_two_rows_can_name_the_columns(read, content, names, height):
    with pytest.warns(SapwoodWarning, match="Rows 1 and 2 .* name its columns together"):
        table = read(content)
    assert (table.columns, table.height) == (names, height)


def test_a_first_answer_is_not_a_second_header(read):
    assert read("Tea?,Cake?\nNo,No\n" + "Yes,No\nNo,Yes\n" * 4).height == 9
    assert read("en,de\nOK,OK\n" + "".join(f"word {n}x,Wort {n}x\n" for n in range(9))).height == 10


def test_two_rows_that_describe_the_columns_are_skipped(read):
    with pytest.warns(SapwoodWarning, match=r"Skipped 2 rows .*\(row 2, 3\)"):
        assert read("Q1,Q2\nYour age?,Your height?\nQID1,QID2\n" + "30,170\n" * 6).rows() == [(30, 170)] * 6


@pytest.mark.parametrize(
    "content",
    [
        section(["Upland"], 5) + "\n" + section(["Coast"], 20),
        section(["Upland"], 5, ",,") + section(["Coast"], 20, ",,"),
        section(["Upland", "By Kim"], 5) + section(["Coast", "By Lee"], 20),
        section([], 5) + "\n" + section(["Coast"], 20),
    ],
)
def test_the_titles_of_later_sections_are_skipped(read, in_blocks, content):
    with pytest.warns(SapwoodWarning, match="Skipped"):
        assert read(content)["wind"].to_list() == [*range(5, 14), *range(20, 29)]
    assert all(in_blocks(content, size) == in_blocks(content) for size in range(140, 190, 5))


def test_a_sparse_row_before_a_copy_of_the_header_is_data(read):
    with pytest.warns(SapwoodWarning, match="Skipped 3 rows"):
        assert read(section([], 5) + "foggy,,\n" + section([], 20)).height == 19


def test_runs_of_spaces_are_one_separator(read):
    values = np.random.default_rng(0).normal(0, 300, (9, 3)).round(2)
    text = "".join(f"{a:9.2f} {b:9.2f}\t{c:9.2f}  \n" for a, b, c in values)
    assert (read(text, separator=" ", header=False).to_numpy() == values).all()
    assert read('  n  name\n  1  "a  b"\n 10  c\n', separator=" ").rows() == [(1, "a  b"), (10, "c")]
    assert (read("a b c\n" + text.replace("\t", " ")).to_numpy() == values).all()


def test_two_spaces_can_enclose_an_empty_cell(read):
    assert read("a b c\n1  3\n4 5 6\n7 8 \n", separator=" ").rows() == [(1, None, 3), (4, 5, 6), (7, 8, None)]


@pytest.mark.parametrize(
    "strays", [{7: '"Never mind'}, {7: '"Never', 20: 'mind"'}, {3: '"', 4: '"', 9: '6"'}]
)
def test_stray_quotes_between_tabs_are_text(in_blocks, strays):
    rows = [("ab"[n % 2], strays.get(n, f"at {n}")) for n in range(30)]
    text = "kind\tnote\n" + "".join(f"{kind}\t{note}\n" for kind, note in rows)
    assert in_blocks(text) == in_blocks(text, 50) == rows


def test_quoted_cells_between_tabs_still_span_lines(in_blocks):
    rows = [("a", "two\nlines", "x"), ("b", "a\ttab", 'three\n"whole"\nlines')] * 9
    csv.writer(text := io.StringIO(), delimiter="\t").writerows([("p", "q", "r"), *rows])
    assert in_blocks(text.getvalue()) == in_blocks(text.getvalue(), 70) == rows


def test_quotes_that_may_have_swallowed_rows_are_reported(read):
    with pytest.warns(SapwoodWarning, match="Lines 3 to 5 .* each look like a row"):
        assert read('n,note\n1,a\n2,"b\n3,c\n4,d"\n').height == 2
    with pytest.warns(SapwoodWarning, match="opening quote is read as text .first on line 3"):
        assert read('n\tnote\n1\ta\n2\t"b\n3\tc\n4\td"\n').height == 4


@pytest.mark.parametrize("size", [10**6, 24, 25, 27, 29])
def test_empty_rows_among_the_data_can_be_kept(in_blocks, size):
    text = "Title\n,\na,b\n,\n" + "1,x\n,\n,\n\n" * 8 + "6,y\n,\n,\n"
    empty = (None, None)
    assert in_blocks(text, size, keep_empty_rows=True) == [empty, *[("1", "x"), empty, empty] * 8, ("6", "y")]
    assert in_blocks(text, size) == [("1", "x")] * 8 + [("6", "y")]


def test_a_wide_file_is_trimmed_as_a_narrow_one_is(in_blocks):
    cells = np.random.default_rng(0).choice(["1", " 2", "", " ", "3 "], (4, 1100))
    text = "\n".join(map(",".join, [[f"c{n}" for n in range(1100)], *cells]))
    assert in_blocks(text) == [tuple(cell.strip() or None for cell in row) for row in cells]


@pytest.mark.parametrize(
    "text",
    [
        "| id | town | rent |\n|---:|:-----|------|\n| 1 | Le Mans | 400 |\n| 2 | Metz | 410 |\n",
        " id |  town   | rent\n----+---------+-----\n  1 | Le Mans |  400\n  2 | Metz    |  410\n(2 rows)\n",
    ],
    ids=["Markdown", "psql"],
)
def test_the_rules_of_a_printed_table_are_not_data(saved, text):
    with pytest.warns(SapwoodWarning, match="Skipped"):
        assert reading.read_table(saved(text)).rows() == [(1, "Le Mans", 400), (2, "Metz", 410)]
