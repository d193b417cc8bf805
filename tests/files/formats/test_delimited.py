import csv
import io
import warnings
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.runtime.errors import DataError, SapwoodWarning, SettingError

CLEAN = "city,price,day\nZürich,1200.5,2024-01-31\nOslo,,2024-02-01\nOslo,7.25,2024-02-13\n"
ROWS = [
    ("Zürich", 1200.5, date(2024, 1, 31)),
    ("Oslo", None, date(2024, 2, 1)),
    ("Oslo", 7.25, date(2024, 2, 13)),
]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "\n" + "".join(f",{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",1200.5", ', "1,200.50" '),
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",?,"),
        CLEAN.replace(",,", ",-,"),
        CLEAN.replace(",,", ",#DIV/0!,"),
    ],
)
def test_files_saved_another_way_give_the_same_table(read, content):
    table = read(content)
    assert table.columns == ["city", "price", "day"]
    assert table.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("Sales, by city\n\n" + CLEAN.replace(",", ";"), 1),
        ("Sales,,\n,,\n" + CLEAN, 1),
        ("Exported,2024-03-01\nBy,Kim\n\n" + CLEAN, 1),
        ("Place,Sale,\n" + CLEAN, 1),
        ("# made by hand\n" + CLEAN, 1),
        (CLEAN.replace("day\n", "day\n,EUR,\n"), 2),
        (CLEAN.replace("day\n", "day\n-,$,-\n"), 2),
        (CLEAN.replace("01-31\n", "01-31\ncity,price,day\n"), 3),
        (CLEAN + "Total,1207.75,\n", 5),
        (CLEAN + "Total,1207.75,\nAverage,603.88,\n", 5),
        (CLEAN + "Total sales,1207.75 EUR,\nSource: tills\n", 5),
        (CLEAN + "\n(3 rows affected)\n", 6),
        (CLEAN.replace("01-31\n", "01-31\nZürich Total,1200.5,\n") + "Grand Total,1207.75,\n", 3),
        (CLEAN.replace("01-31\n", "01-31\nSubtotal,1200.5,\n") + "Subtotal,7.25,\n", 3),
    ],
)
def test_rows_around_the_table_are_skipped_aloud(read, content, row):
    with pytest.warns(SapwoodWarning, match=rf"Skipped .*\(row {row}"):
        assert read(content).rows() == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("cells", [("€a", "£b"), ("½", "x"), ("ÉÉ", "ÉÉ"), ("“a”", "b")])
def test_text_that_is_unlike_prose_is_decoded(read, encoding, cells):
    assert tuple(read("p,n\n{},1\n{},2\n".format(*cells).encode(encoding))["p"]) == cells


def test_a_named_header_row_keeps_every_row_below_it(read):
    with pytest.warns(SapwoodWarning, match=r"Read as data .*\(row 5"):
        assert read(CLEAN + "Total,1207.75,\n", header_row=1).height == 4


def test_a_first_row_of_words_can_be_data(read):
    with pytest.raises(DataError, match="--no-header"):
        read("A,C,yes\nA,G,no\nT,C,yes\n")
    assert read("1,,,2,\n1,2,3,4,5\n", header=False).height == 2


def test_a_category_named_total_is_data(read):
    assert read("cover,n\nTotal,1\nPartial,2\nTotal,3\n").height == 3


@pytest.mark.parametrize("last", ["Total Recall,1990,7", "Average,2001,5", ",2001,9", "Heat,,"])
def test_a_last_row_that_only_resembles_a_total_is_data(read, last):
    rows = "".join(f"Film {n},199{n},{n}\n" for n in range(8))
    assert read(f"title,year,stars\n{rows}{last}\n").height == 9


@pytest.mark.parametrize("label", ["", "Yhteensä"])
def test_a_last_row_that_sums_a_column_is_skipped_whatever_its_label(read, label):
    rows = "".join(f"c{n};199{n};1.00{n},5\n" for n in range(8))
    with pytest.warns(SapwoodWarning, match=r"Skipped 1 row .*\(row 10"):
        assert read(f"name;year;price\n{rows}{label};;8.032,0\n")["price"].sum() == 8032


def test_a_first_row_of_data_asks_for_a_flag(read):
    with pytest.raises(DataError, match=r"Row 1 .* --no-header"):
        read("Oslo,1.5\nRome,2.5\n")
    assert read("Oslo,1.5\nRome,2.5\n", header=False).to_dict(as_series=False) == {
        "column_1": ["Oslo", "Rome"],
        "column_2": [1.5, 2.5],
    }
    assert read("notes\nid,450.5\na,1\n", header_row=2).columns == ["id", "450.5"]


@pytest.mark.parametrize("names", ["0,1,2", "2019,2020,2021", "size,2020,7"])
def test_numbers_can_be_names(read, names):
    assert read(f"{names}\n5,1,9\n3,3,2\n").columns == names.split(",")


@pytest.mark.parametrize(
    ("content", "names"),
    [(",x\n0,a\n1,b\n", ["column_1", "x"]), ("a,,c\nx,y,z\nu,v,w\n", ["a", "column_2", "c"])],
)
def test_a_column_without_a_name_gets_one(read, content, names):
    assert read(content).columns == names


def test_odd_names_are_kept_and_repeated_ones_refused(read):
    names = ["Mass (g)", "a b", "a_b", "Sex [m,f]", 'it\'s "x"', "^a.*$", "*"]
    text = io.StringIO()
    csv.writer(text).writerows([names, ["1", "x", "1,5", "2024-01-02", "true", "2", "y"]])
    assert read(text.getvalue()).columns == names
    with pytest.raises(DataError, match="more than one column named 'a'"):
        read("a,b,a \n1,2,3\n")


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n1\n\n3\n\n", [1, None, 3]),
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ("x\nNew York\nSmith, J\nRome\n", ["New York", "Smith, J", "Rome"]),
    ],
)
def test_one_column(read, content, values):
    assert read(content).to_dict(as_series=False) == {"x": values}


def test_bare_quotes_are_text(read):
    assert read('a,b\n5" nail,1\n"x, y",2\n"Big" one,3\n7" nail,4\n')["a"].to_list() == [
        '5" nail',
        "x, y",
        '"Big" one',
        '7" nail',
    ]


def test_a_short_row_is_reported(read):
    with pytest.warns(SapwoodWarning, match=r"1 row with fewer than 3 cells .first row 3"):
        assert read("a,b,c\n1,2,3\n4,5\n").rows() == [(1, 2, 3), (4, 5, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        (b"\x1f\x8b\x08\x00\x00\x81\x8d", "damaged or cut short"),
        ("a,b\n1,x\n2,Smith, J\n3,y\n", "Row 3 .* has 3 cells but row 1 has 2"),
        ('a,b\n1,"x\n2,y\n', "Line 2 .* opens a quote"),
        ('a,b\n1,"x,y\n2,"z"\n', "Line 2 .* opens a quote"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    "options",
    [{"header": 0}, {"header_row": 0}, {"decimal": "comma"}, {"date_format": "dd/mm/yyyy"}, {"sheet": "a"}],
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(SettingError):
        read(CLEAN, **options)


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.text('ab ,;"\n', max_size=5).map("x{}x".format)] * 3), min_size=1, max_size=5))
def test_what_the_csv_module_writes_comes_back(read, rows):
    text = io.StringIO()
    csv.writer(text).writerows([("p", "q", "r"), *rows])
    warnings.filterwarnings("ignore", ".*differ only in spelling")  # as two drawn cells may, by their spaces
    assert read(text.getvalue()).rows() == rows
