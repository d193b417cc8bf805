import csv
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from sapwood.files import reading
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError, SapwoodWarning


def flats(seed, n_rows=30):
    rng = np.random.default_rng(seed)
    columns = {
        "size": rng.integers(5, 2000, n_rows),
        "n": rng.integers(0, 9, n_rows),
        "age band": rng.choice(["under 5 years", "5-20 years", "older"], n_rows),
        "town": rng.choice(["New York", "San Jose", "Los Gatos, CA"][: rng.integers(2, 4)], n_rows),
        "price per night": rng.normal(0, 500, n_rows).round(2),
        "code": rng.choice(["abcd", "wxyz"], n_rows),
    }
    return pd.DataFrame(columns).iloc[:, rng.permutation(6)[: rng.integers(3, 7)]]


def padded(frame, side, gap):
    rows = [list(frame.columns), *(["" if pd.isna(own) else str(own) for own in row] for row in frame.values)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(gap.join(map(side, row, widths)) for row in rows)


def same(table, frame):
    return table.columns == list(frame.columns) and table.rows() == [
        tuple(None if pd.isna(own) else own for own in row) for row in frame.astype(object).values
    ]


@pytest.mark.parametrize("seed", range(6))
def test_aligned_columns_are_read_however_they_are_padded(read, seed):
    frame = flats(seed)
    assert same(read(frame.to_string(index=False)), frame)
    assert same(read(frame.to_string()).drop("column_1"), frame)
    frame = frame.astype(object).mask(np.eye(*frame.shape, k=-4, dtype=bool))
    assert same(read(padded(frame, str.ljust, "  ")), frame)
    assert same(read(padded(frame, str.rjust, "   "), separator=" "), frame)


def test_titles_rules_and_notes_stand_around_aligned_columns(read):
    text = (
        "Flats\n\nsize  town      rent\n----  --------  ----\n  30  New York  1,410\n 125  Oslo      980.5\n"
    )
    with pytest.warns(SapwoodWarning, match=r"Skipped 2 rows .*row 1, 9"):
        table = read(text + "  12  Oslo      7\n\n(3 rows)\n")
    assert table.rows() == [(30, "New York", 1410), (125, "Oslo", 980.5), (12, "Oslo", 7)]


@pytest.mark.parametrize("n_rows", [5, 250])
def test_a_cell_that_overflows_its_column_moves_no_value(read, saved, monkeypatch, n_rows):
    rows = [("New York" if n % 2 else "Oslo", n, n + 0.5) for n in range(n_rows)] + [
        ("Rio de Janeiro", 1, 2.5)
    ]
    text = "".join(f"{a:<9}  {b:>4}  {c:>6}\n" for a, b, c in [("town", "n", "rent"), *rows])
    assert read(text).rows() == rows
    monkeypatch.setattr(reading, "BLOCK_BYTES", 2000)
    blocks = reading.open_in_blocks(saved(text), ReadOptions())
    assert [row for block in blocks for row in block.frame.rows()] == [tuple(map(str, row)) for row in rows]


def test_a_late_line_that_fits_no_column_is_named(read):
    with pytest.raises(DataError, match=r"Line 252 .* does not line up"):
        read("town      n   rent\n" + "New York  1    2.5\n" * 250 + "Rio de Janeiro 1 2.5\n")


@pytest.mark.parametrize(
    "text",
    [
        "full name\nAnn Lee\nBo Chen\n",
        "date of birth\n14 Mar 2022\n15 Mar 2022\n",
        "net weight\n12 kg\n15 kg\n",
        "weight\n12 kg\n15 kg\n",
        '"text"\nhello there\nbye now\n',
        "gross pay\n1 250\n2 300\n",
        "what they said\nit was fine\n10 out of 10\nbad.  Very bad\n",
    ],
)
def test_one_column_with_spaces_in_its_cells_stays_one(read, text):
    assert read(text).columns == [text.partition("\n")[0].strip('"')]


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize("labels", [["1", "2", "3"], ["Mazda RX4", "Fiat 128", "Valiant"]])
def test_what_r_writes(read, separator, labels):
    rows = [('"a \\"b\\", c"', "1.5", "TRUE"), ("NA", "NA", "FALSE"), ('"d"', "3", "TRUE")]
    lines = [
        ('"the name"', '"x"', '"y"'),
        *((f'"{own}"', *row) for own, row in zip(labels, rows, strict=True)),
    ]
    table = read("\n".join(map(separator.join, lines)))
    assert table.columns == ["column_1", "the name", "x", "y"]
    assert table[:, 1:].rows() == [('a "b", c', 1.5, True), (None, None, False), ("d", 3, True)]


@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("index", [False, True])
def test_the_same_layout_from_pandas(read, separator, quoting, index):
    frame = pd.DataFrame({"town": ["New York", "Oslo", "Oslo"], "rent": [1.5, 2.5, 4.0]}, index=[7, 2, 4])
    text = frame.to_csv(sep=separator, quoting=quoting, index=index, index_label=False)
    is_doubtful = index and quoting == csv.QUOTE_MINIMAL
    with pytest.warns(SapwoodWarning, match="one cell more") if is_doubtful else nullcontext():
        assert same(read(text)[:, int(index) :], frame)


@pytest.mark.parametrize("above", ["# made by hand\n", "Flats let in 2024\n", "Flats to let\n\n"])
@pytest.mark.parametrize("table", ["n rent\n30 1.5\n4 2.5\n", " n   rent\n30    1.5\n 4    2.5\n"])
def test_a_title_is_no_header(read, above, table):
    with pytest.warns(SapwoodWarning, match="Skipped 1 row"):
        assert read(above + table).to_dict(as_series=False) == {"n": [30, 4], "rent": [1.5, 2.5]}


@pytest.mark.parametrize("above", ["Flats let\n", "Flats\nfor 2024\n"])
@pytest.mark.parametrize("name", ["rent", "net rent"])
def test_spaces_beside_commas_separate_nothing(read, above, name):
    with pytest.warns(SapwoodWarning, match="Skipped"):
        assert read(f"{above}n, {name}\n" + "30, 1.5\n4, 2.5\n" * 4).columns == ["n", name]


def test_what_numpy_writes(tmp_path):
    values = np.random.default_rng(0).normal(size=(5, 2))
    np.savetxt(tmp_path / "a.txt", values, header="x y")
    assert same(reading.read_table(tmp_path / "a.txt"), pd.DataFrame(values, columns=["x", "y"]))


def test_r_text_may_hold_a_line_break_or_end_in_a_backslash(read):
    assert read('"x" "y"\n"1" "a\nb" 6\n"2" "c" 8\n')["x"].to_list() == ["a\nb", "c"]
    assert read('"x" "y"\n"C:\\" 6\n"c" 8\n')["x"].to_list() == ["C:\\", "c"]


def test_r_with_decimal_commas(read):
    assert read('"x" "y"\n"1" 1,5 2\n"2" 2,25 3\n')["x"].to_list() == [1.5, 2.25]


@pytest.mark.parametrize("text", ["id,price\n1,2,5\n2,3,75\n", "id,name\n1,Lee, A\n2,Chen, B\n"])
def test_a_separator_inside_every_row_is_no_label(read, text):
    with pytest.raises(DataError, match="has 3 cells but row 1 has 2"):
        read(text)
