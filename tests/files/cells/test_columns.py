import math
import random
import warnings
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from openpyxl.utils.datetime import from_excel

from sapwood.files.cells import wide
from sapwood.files.cells.columns import ColumnReader, Expected
from sapwood.files.reading import open_table
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError, SapwoodWarning, UnseenCategoryWarning
from sapwood.table.encoding import encode
from sapwood.table.row import encode_row
from sapwood.table.schema import UNSEEN, Column, Feature, Schema


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", "+3", "4.0"], [1, -2, 3, 4]),
        (["1e-10", "inf", "NaN", ".5"], [1e-10, math.inf, None, 0.5]),
        (["1,5", "1,234", "-0,25"], [1.5, 1.234, -0.25]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234.0, 1234567.0]),
        (["1.234,5", "1.234", "1.234.567"], [1234.5, 1234.0, 1234567.0]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000.0]),
        (["(1.5)", "2.5-", "\u22123", "\uff14"], [-1.5, -2.5, -3.0, 4.0]),
        (["$1,200.50", "-$3", "($4)", "$-5"], [1200.5, -3.0, -4.0, -5.0]),
        ([" $   1,200.50 ", " $ -   ", "$-", " $  (4.00)"], [1200.5, 0.0, 0.0, -4.0]),
        (["12,5 €", "-   €"], [12.5, 0.0]),
        (["2024-01", "Feb 2024", "31MAR2024"], [date(2024, 1, 1), date(2024, 2, 1), date(2024, 3, 31)]),
        (["12,5 €", "3 €"], [12.5, 3.0]),
        (["12.5%", "0"], [12.5, 0.0]),
        (["3 kg", "4kg", "None"], [3, 4, None]),
        (["1.234", "2.500"], [1.234, 2.5]),
        ([str(2**62 + 1), f"{2**62 + 2}.0", ""], [2**62 + 1, 2**62 + 2, None]),
        ([str(2**64 - 1), "1"], [2**64 - 1, 1]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["9:15 pm", "26:00:30"], [timedelta(hours=21, minutes=15), timedelta(hours=26, seconds=30)]),
        (["2 days 01:00:00", "-1 days +23:00:00"], [timedelta(hours=49), timedelta(hours=-1)]),
    ],
)
def test_values(column, cells, values):
    typed = column(*cells).to_list()
    assert typed == values
    assert list(map(type, typed)) == list(map(type, values))


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "13"],
        ["9" * 25, "8" * 25],
        ["None", "Gd", "-"],
        ["None", "None"],
        ["yes", "no"],
        ["1st", "2nd", "3rd"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1", "10.0.0.2"],
        ["10 12 14", "11 12 13"],
        ["5m", "7m"],
        ["4010-01", "4010-02"],
        ["Room 2024", "Room 1010"],
        ["Na", "Nan", "Cl"],
    ],
)
def test_text_stays_text(column, cells):
    assert column(*cells).to_list() == cells


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n2.000;1,25\n")["a"].to_list() == [1234, 2000]
    assert read("a;b\n1,234;0.5\n800;1.25\n")["a"].to_list() == [1234, 800]


@pytest.mark.parametrize(
    ("cells", "separator", "point", "comma"),
    [
        (["1,234"], "\t", 1234, 1.234),
        (["1.234"], ";", 1.234, 1234),
        (["1,234", "1,5", "2.5"], ",", 1234, 1.234),
    ],
)
def test_an_open_decimal_mark_is_asked_for(column, cells, separator, point, comma):
    with pytest.raises(DataError, match=r"row 2 has '1.234'.*--decimal"):
        column(*cells, separator=separator)
    assert column(*cells, separator=separator, decimal=".")[0] == point
    assert column(*cells, separator=separator, decimal=",")[0] == comma


def test_commas_in_a_comma_separated_file_mark_thousands(column):
    with pytest.warns(SapwoodWarning, match="marking thousands"):
        assert column("1,234", "800", separator=",").to_list() == [1234, 800]


def test_points_that_may_mark_thousands_are_pointed_out(column):
    with pytest.warns(SapwoodWarning, match="row 2 has '1.250'.* if they mark thousands"):
        assert column("1.250", "980").to_list() == [1.25, 980]
    assert column("1.250", "980", decimal=",").to_list() == [1250, 980]
    assert column("1.250", "980", decimal=".").to_list() == [1.25, 980]


def test_a_few_stray_words_do_not_make_a_category(column):
    cells = [*map(str, range(30)), "about 7"]
    with pytest.warns(SapwoodWarning, match=r"row 32 has 'about 7'.*read as missing.*--categorical"):
        assert column(*cells).to_list() == [*range(30), None]
    assert column(*cells, as_text=["x"]).to_list() == cells
    assert column(*cells, missing=["about 7", "0"]).to_list() == [None, *range(1, 30), None]


@pytest.mark.parametrize(
    "cells", [["1", "2", "3"] * 20 + ["4 or more"] * 3, ["1 kg", "2 kg", "3 kg", "4 lb", "5 lb"]]
)
def test_many_stray_words_make_text_aloud(column, cells):
    with pytest.warns(SapwoodWarning, match="read as text"):
        assert column(*cells).to_list() == cells


def test_markers_can_be_replaced(column):
    assert column("NA", "ZA").to_list() == [None, "ZA"]
    assert column("NA", "ZA", missing=[]).to_list() == ["NA", "ZA"]


def test_a_number_as_marker_holds_in_any_spelling_and_format(column, read):
    assert column("-999.0", "1.5", missing=["-999"]).to_list() == [None, 1.5]
    assert read('{"x": -999}\n{"x": 1}', "a.jsonl", missing=["-999"])["x"].to_list() == [None, 1]


def test_dates_that_lost_their_format_are_pointed_out(read):
    with pytest.warns(SapwoodWarning, match="spreadsheet dates"):
        read("start_date,salary\n45322,45000\n")


@pytest.mark.parametrize("twins", [("Oslo", "OSLO"), ("Y", "y"), ("New York", "New  York"), ("0123", "123")])
def test_near_twins_are_pointed_out(column, twins):
    with pytest.warns(SapwoodWarning, match="{!r}, {!r}".format(*twins)):
        column(*twins, "Rome")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/2024", "2/1/2024"],
        ["31.01.2024", "1.2.2024"],
        ["31 Jan 2024", "1-FEB-2024"],
        ["January 31st, 2024", "Thu, Feb. 1, 2024"],
        ["2024-01-31 00:00:00", "1 February 2024"],
    ],
)
def test_date_spellings(column, cells):
    assert column(*cells).to_list() == [date(2024, 1, 31), date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-01-31T13:05:09.25", datetime(2024, 1, 31, 13, 5, 9, 250_000)),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("31.01.2024, 1:05 pm", datetime(2024, 1, 31, 13, 5)),
        ("2024-01-31T13:05:00Z", datetime(2024, 1, 31, 13, 5, tzinfo=UTC)),
        ("2024-01-31 01:05:00+05:30", datetime(2024, 1, 30, 19, 35, tzinfo=UTC)),
        ("2024-01-31T13:05:00-0400", datetime(2024, 1, 31, 17, 5, tzinfo=UTC)),
        ("9999-12-31 23:59:59", datetime(9999, 12, 31, 23, 59, 59)),
    ],
)
def test_times(column, cell, moment):
    assert column(cell, "").to_list() == [moment, None]


def test_nanoseconds_are_kept(column):
    assert column("1970-01-01 00:00:01.000000001").cast(pl.Int64).item() == 10**9 + 1


def test_two_digit_years_are_read_aloud(column):
    with pytest.warns(SapwoodWarning, match="1950 to 2049"):
        assert column("31/01/55", "01/02/24").to_list() == [date(1955, 1, 31), date(2024, 2, 1)]
    with pytest.raises(DataError, match="%y/%m/%d"):
        column("24-03-15")
    with pytest.warns(SapwoodWarning):
        assert column("24-03-15", date_format="%y-%m-%d").item() == date(2024, 3, 15)


def test_an_open_date_order_is_asked_for(column, read):
    with pytest.raises(DataError, match=r"row 3 has '01/02/2024'.*--date-format"):
        column("01/01/2024", "01/02/2024")
    assert column("01/02/2024", date_format="%m/%d/%Y").item() == date(2024, 1, 2)
    assert column("01/02/2024 10:00", date_format="%d/%m/%Y").item() == datetime(2024, 2, 1, 10)
    assert column("01.02.2024").item() == date(2024, 2, 1)
    assert column("20240201", date_format="%Y%m%d").item() == date(2024, 2, 1)
    assert read("a,b\n01/02/2024,12/31/2024\n")["a"].item() == date(2024, 1, 2)


def test_dates_in_two_orders_are_refused(column):
    with pytest.raises(DataError, match="do not fit"):
        column("31/01/2024", "30/01/2024", "01/31/2024")
    with pytest.raises(DataError, match="row 3 has '01/13/2024'"):
        column("01/02/2024", "01/13/2024", date_format="%d/%m/%Y")


@pytest.fixture
def after_training(saved):
    """Read column x of a new file with what a training file showed."""

    def read(training, new, dtype, categories=(), zone=None, **options):
        first = ColumnReader(open_table(saved(training), ReadOptions()), ReadOptions(**options))
        first.read("x")
        second = ColumnReader(open_table(saved(new), ReadOptions()), ReadOptions(), first.formats)
        return second.read("x", Expected(dtype, categories, zone=zone)).to_list()

    return read


@pytest.mark.parametrize(
    ("training", "new", "dtype", "values"),
    [
        ("x,y\nA1,a\n", "x,y\n7,a\n1.50,b\n", "string", ["7", "1.50"]),
        ("x,y\nA1,a\n", "x,y\n,a\n", "string", [None]),
        ("x,y\n1,a\n", "x,y\n007,a\n", "integer", [7]),
        ("x,y\ntrue,a\n", "x,y\nyes,a\n0,b\n", "boolean", [True, False]),
        ("x,y\n2024-01-01,a\n", "x,y\nNA,a\n", "datetime", [None]),
        ("x,y\n31/01/2024,a\n", "x,y\n01/02/2024,a\n", "datetime", [date(2024, 2, 1)]),
        ("x,y\n01/31/2024,a\n", "x,y\n01/02/2024,a\n", "datetime", [date(2024, 1, 2)]),
        ("x,y\n31/01/2024,a\n", "x,y\n01/02/2024,12/25/2024\n", "datetime", [date(2024, 1, 2)]),
        ("x,y\n31/01/2024,a\n", "x,y\n12/25/2024,a\n", "datetime", [date(2024, 12, 25)]),
        ("x;y\n1,5;a\n", "x;y\n1.234;a\n", "float", [1234]),
        ("x;y\n1,5;a\n", "x;y\n1,234;a\n", "float", [1.234]),
        ("x;y\n1,5;a\n", "x;y\n1.234;0.5\n", "float", [1.234]),
        ("x;y\n1,5;a\n", "x,y\n1.234,a\n", "float", [1.234]),
        ("x;y\n1.5;a\n", "x;y\n1.234;a\n", "float", [1.234]),
    ],
)
def test_training_governs_a_new_file(after_training, training, new, dtype, values):
    assert after_training(training, new, dtype) == values


def test_options_from_training_are_remembered(after_training):
    assert after_training("x\nd20240131\n", "x\nd20240201\n", "datetime", date_format="d%Y%m%d") == [
        date(2024, 2, 1)
    ]
    assert after_training("x,y\n1,a\n", "x,y\n-999,a\n", "float", missing=["-999"]) == [None]


def test_the_models_categories_are_found_as_they_were_spelled(after_training):
    assert after_training("x\na\n", "x\nNA\nmale\n?\n", "string", ["NA", " male"]) == ["NA", " male", None]


def test_a_category_is_found_without_its_zeros_unless_two_would_fit(after_training):
    new, known = "x\n1234\n10001.0\nNew  York\n7\n", ["01234", "10001", "New York", "07", "007"]
    with pytest.warns(SapwoodWarning, match="'1234' is read as '01234'"):
        assert after_training("x\na\n", new, "string", known) == ["01234", "10001", "New York", "7"]


def test_counts_of_days_among_dates_are_those_dates(after_training, column):
    days = [10_000, 25_569, 45_322.5, 45_322.33333]
    dates = [from_excel(day) for day in days[:3]] + [datetime(2024, 1, 31, 8)]
    new = "x;y\n" + "".join(f"{day};a\n".replace(".", ",") for day in days)
    with pytest.warns(SapwoodWarning, match="10000 is 1927-05-18"):
        assert after_training("x,y\n31/01/2024,a\n", new, "datetime") == dates
    with pytest.warns(SapwoodWarning, match="45322 is 2024-01-31"):
        found = column("31/01/2024", "45322", "01/02/2024").to_list()
    assert found == [date(2024, 1, 31), date(2024, 1, 31), date(2024, 2, 1)]


@pytest.mark.parametrize(
    "cell", ["20:15:00 14 Mar 2022", "8:15 PM, March 14, 2022", "20:15 14/03/2022", "20:15:00.0 2022-03-14"]
)
def test_a_time_may_come_before_its_date(column, cell):
    assert column(cell).item() == datetime(2022, 3, 14, 20, 15)


def test_a_new_file_that_contradicts_training_is_not_passed_over(after_training):
    with pytest.raises(DataError, match=r"cannot be read as dates .row 2 has '2024'"):
        after_training("x,y\n2024-01-31,a\n", "x,y\n2024,a\n", "datetime")
    with pytest.raises(DataError, match="--date-format"):
        after_training("x,y\n2024-01-31,a\n", "x,y\n01/02/2024,a\n", "datetime")


@pytest.fixture
def warnings_ignored():
    warnings.simplefilter("ignore", SapwoodWarning)


@pytest.mark.usefixtures("warnings_ignored")
@pytest.mark.parametrize(
    "cells",
    [
        [f"{n}.5 bhp" for n in range(5)],
        ["€1.5M", "€450K"],
        ["45m", "2h 50m"],
        ["20230105T093000", "20230106T000000"],
        [f"{n:02}" for n in range(1, 13)],
        [f"{n:02}" for n in range(1, 32)],
        ["1.50", "2.25", "3.75"],
    ],
)
def test_a_model_that_learned_cells_as_text_refuses_their_values(column, cells):
    schema, typed = schema_of_categories(cells), column(*cells)
    assert typed.dtype != pl.String
    with pytest.raises(DataError, match=r"'x' held (text|categories) .*in training, but now holds"):
        encode(schema, typed.to_frame())
    with pytest.raises(DataError, match=r"'x' held (text|categories) .*in training, but now holds"):
        encode_row(schema, {"x": typed[0]})
    assert encode(schema, {"x": cells}).block()[0].tolist() == list(range(len(cells)))


@pytest.mark.parametrize("cells", [["1", "2", "3", "4 or more"], ["1", "00123", "90210"], ["1", "a", "b"]])
def test_a_new_number_among_categories_that_are_plain_numbers_is_only_unseen(cells):
    with pytest.warns(UnseenCategoryWarning):
        codes = encode(schema_of_categories(cells), {"x": [1, 5]}).block()[0]
    assert codes.tolist() == [0, UNSEEN]


def schema_of_categories(cells):
    return Schema((Column("x", "category", "string", tuple(cells)),), (Feature(0),), named=True)


def lines(*cells):
    return "x,y\n" + "".join(f'"{cell}",a\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["€450K", "€1.5M", "€0", "-€2bn"], [450_000, 1_500_000, 0, -2_000_000_000]),
        (["$1.1m", "$300k", "$5 million", "$2T"], [1_100_000, 300_000, 5_000_000, 2 * 10**12]),
        (["1.2k", "980", "8.2M", "1B"], [1200, 980, 8_200_000, 10**9]),
        (["1,2 Mio. €", "30k€", "900 €"], [1_200_000, 30_000, 900]),
        (["Rs. 5.5 Lakh", "₹1.2 Cr", "INR 900"], [550_000, 12_000_000, 900]),
        (["1.2k views", "87 views", "1 view"], [1200, 87, 1]),
        (["58.5 bhp", "60 BHP", "72"], [58.5, 60, 72]),
        (["1248cc", "998 CC"], [1248, 998]),
        (["1 year", "2 years", "11 Years"], [1, 2, 11]),
        (["850 sq ft", "1,200.5 sq ft"], [850, 1200.5]),
        (["23.4 km/l", "9 km/l"], [23.4, 9]),
        (["1.75m", "1.8m"], [1.75, 1.8]),
        (["300 K", "273.5 K"], [300, 273.5]),
        (["90 min", "45 min"], [90, 45]),
        (["₹1,200", "₹1,000"], [1200, 1000]),
        (["€1,200", "€900"], [1200, 900]),
        (["1.200 €", "900 €"], [1200, 900]),
        (["$3.459", "$3.5"], [3.459, 3.5]),
    ],
)
def test_magnitudes_units_and_money(column, cells, values):
    assert column(*cells).to_list() == values


def test_a_price_that_may_have_three_decimals_is_asked_about(column):
    with pytest.raises(DataError, match="--decimal"):
        column("€1,459", "€1,512")


@pytest.mark.parametrize(
    "cells",
    [
        ["32B", "34B", "36B"],
        ["4K", "8K"],
        ["2 Wheel", "4 Wheel"] * 3,
        ["5 Jan", "6 Jan", "7 Jan"],
        ["1 Mill Lane", "2 High Street", "3 Park Road"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEF"],
        [f"{n}th" for n in range(4, 21)],
    ],
)
def test_labels_that_start_with_a_number_stay_text(column, cells):
    assert column(*cells).to_list() == cells


def test_a_lower_case_m_beside_magnitudes_is_not_guessed(column):
    with pytest.warns(SapwoodWarning, match="1.2m"):
        assert column(*(f"{n}k" for n in range(100, 130)), "1.2m")[-2:].to_list() == [129_000, None]


@pytest.mark.parametrize("n_words", [10, 400])
def test_a_suppression_word_is_missing_however_common(column, n_words):
    with pytest.warns(SapwoodWarning, match="'Withheld'.*read as missing"):
        typed = column(*["Withheld"] * n_words, "<5", *range(40))
    assert typed.to_list() == [None] * (n_words + 1) + list(range(40))


def test_zeros_that_pad_a_quantity_do_not_make_a_code(read, column):
    table = read("orderMonth,amount,zip,day_code\n01,000120,01234,01\n02,000007,99501,02\n")
    assert table.rows() == [(1, 120, "01234", "01"), (2, 7, "99501", "02")]
    assert column(*(f"{hour:02}" for hour in range(24))).to_list() == list(range(24))
    with pytest.warns(SapwoodWarning, match="01 to 19, and is read as codes"):
        assert column(*(f"{n:02}" for n in range(1, 20))).dtype == pl.String


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["30:43", "59:59", "1:06:10"], [1843, 3599, 3970]),
        (["1:23.456", "0:59.5"], [83.456, 59.5]),
        (["09:30", "17:05"], [34_200, 61_500]),
        (["45m", "2h 50m", "19h"], [2700, 10_200, 68_400]),
        (["1 hr 30 mins", "1.5 Hours", "2 days, 3 hours and 4 seconds"], [5400, 5400, 183_604]),
        (["PT1H30M", "P1DT2S", "PT0.5S"], [5400, 86_402, 0.5]),
    ],
)
def test_durations(column, cells, seconds):
    assert column(*cells).to_list() == [timedelta(seconds=own) for own in seconds]


@pytest.mark.parametrize(
    ("cells", "meaning", "seconds"),
    [
        (["3:45", "4:10", "1:02:10"], "minutes and seconds", 225),
        (["09:30", "14:10", "12:15:20"], "hours and minutes", 34_200),
        (["48:10", "37:30"], "hours and minutes", 173_400),
    ],
)
def test_two_fields_that_leave_a_doubt_are_pointed_out(column, cells, meaning, seconds):
    with pytest.warns(SapwoodWarning, match=meaning):
        assert column(*cells)[0] == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y%m%dT%H%M%S",
        "%Y%m%dT%H%M",
        "%Y%m%d_%H%M%S",
        "%Y%m%dT%H%M%S.%f%z",
        "%Y-%m-%d_%H-%M-%S",
        "%Y:%m:%d %H:%M:%S",
        "%d/%b/%Y:%H:%M:%S %z",
        "%d%b%Y:%H:%M:%S",
        "%a %b  %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S %z %Y",
        "%a %b %d %Y %H:%M:%S GMT%z (Central European Time)",
        "%Y-%m-%dT%H:%M%z[Europe/Paris]",
    ],
)
def test_timestamps_as_programs_write_them(column, pattern):
    moment = datetime(2023, 1, 5, 9, 30, tzinfo=timezone(timedelta(hours=1)) if "%z" in pattern else None)
    assert column(moment.strftime(pattern)).item() == moment


def test_timestamps_that_stay_text_are_pointed_out(column):
    with pytest.warns(SapwoodWarning, match="looks like dates.*--date-format"):
        assert column("2023-01-05 09:30 CST").dtype == pl.String


@pytest.mark.usefixtures("warnings_ignored")
@pytest.mark.parametrize(
    ("training", "dtype", "zone", "values"),
    [
        (
            ["48:10", "1:00:10"],
            "duration",
            None,
            {"5:00": timedelta(minutes=5), "9:00:00": timedelta(hours=9)},
        ),
        (
            ["1:10:00", "2:00:00"],
            "duration",
            None,
            {"58:00": timedelta(minutes=58), "1:30": timedelta(hours=1.5)},
        ),
        (["0.05", "0.5"], "float", None, {"5.7%": 0.057, "0.2": 0.2}),
        (["Withheld"] * 5 + list(range(20)), "integer", None, {"Withheld": None, "1.2k": 1200}),
        (["58.5 bhp"], "float", None, {"7 BHP": 7, "8": 8}),
        (
            ["2024-01-01 10:00"],
            "datetime",
            None,
            {f"2024-06-10T09:00{end}": datetime(2024, 6, 10, 9) for end in ("+02:00", "+01:00", "Z", "")},
        ),
        (
            ["2024-01-01 10:00Z"],
            "datetime",
            "UTC",
            {"2024-06-10T09:00+02:00": datetime(2024, 6, 10, 7, tzinfo=UTC), "": None},
        ),
    ],
)
def test_a_cell_reads_the_same_alone_and_in_a_batch(after_training, training, dtype, zone, values):
    assert after_training(lines(*training), lines(*values), dtype, zone=zone) == list(values.values())
    for cell, value in values.items():
        assert after_training(lines(*training), lines(cell), dtype, zone=zone) == [value]


def test_a_time_without_an_offset_is_in_the_models_zone(after_training):
    with pytest.warns(SapwoodWarning, match="read as Europe/Oslo"):
        read = after_training(
            "x\n1\n", lines("2024-06-10 09:00", "2024-06-10 07:00Z"), "datetime", zone="Europe/Oslo"
        )
    assert read == [datetime(2024, 6, 10, 7, tzinfo=UTC)] * 2


def test_a_date_format_with_an_offset_gives_clock_times_too(after_training):
    new, pattern = lines("d2024-06-10 09:00 +0200"), "d%Y-%m-%d %H:%M %z"
    assert after_training(new, new, "datetime", date_format=pattern) == [datetime(2024, 6, 10, 9)]


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["5", "50"], ["5%"], "12 or 0.12"),
        (["5%", "50%"], ["0.05", "0.5"], "12 or 0.12"),
        (["5 kg"], ["11 lb"], "trained on, in kg"),
    ],
)
def test_another_scale_than_in_training_is_refused(after_training, training, new, message):
    with pytest.raises(DataError, match=message):
        after_training(lines(*training), lines(*new), "float")


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_table_is_typed_as_a_column_at_a_time(saved, monkeypatch, seed):
    pools = [
        *(["1", "-2", "30", "4.0"], ["0.5", "1e-3", "1"], ["1.234", "2.500"], ["1.250", "980"], ["0,5", "2"]),
        *(["1,234", "7"], ["007", "12"], [str(2**62 + 1), "3"], ["inf", "1"], ["AA", "Ab"], ["AA", "aa"]),
        *(["true", "False"], ["s1", "s2"], ["$5", "$6"], ["2024-01-31"], ["1:00:00"], ["None", "3"], []),
    ]
    rng = random.Random(seed)
    pools = rng.sample(pools, 9)
    rows = [
        [f"c{at}" for at in range(9)],
        *([rng.choice([*pool, *pool, "NA"]) for pool in pools] for _ in range(6)),
    ]
    options = ReadOptions(header_row=1)
    source = open_table(saved("\n".join(map("\t;"[seed % 2].join, rows))), options)

    def outcomes(min_width):
        monkeypatch.setattr(wide, "_MIN_WIDTH", min_width)
        reader, found = ColumnReader(source, options), []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for name in source.frame.columns:
                try:
                    found.append((reader.read(name).dtype, reader.read(name).to_list()))
                except DataError as error:
                    found.append(str(error))
        return found, reader.formats, [str(warning.message) for warning in caught]

    assert outcomes(1) == outcomes(100)


def test_true_and_false_are_one_and_zero_where_numbers_are_expected(saved):
    source = open_table(saved("flag,x\nTrue,1\nNA,2\nFALSE,3\n"), ReadOptions())
    assert ColumnReader(source, ReadOptions()).read("flag", Expected("float")).to_list() == [1, None, 0]
