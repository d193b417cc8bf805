"""The time column of a series, against Python's own calendar."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest

from sapwood import DataError
from sapwood.files.cells.periods import read_times
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.source import FileTable, ReadOptions

MONTHS = [date(2022 + at // 12, at % 12 + 1, 1) for at in range(30)]
MONDAYS = [date(2020, 11, 2) + timedelta(weeks=at) for at in range(70)]  # 2020 has a week 53
DAYS = [date(2024, 1, 20) + timedelta(at) for at in range(90)]


def read(cells, formats=None, name="when", **options):
    source = FileTable("sales.csv", pl.DataFrame({name: cells}), pl.int_range(2, len(cells) + 2, eager=True))
    return read_times(source, ReadOptions(**options), formats or ColumnFormats()).to_list()


@pytest.mark.parametrize(
    "pattern",
    ["%d/%m/%Y", "%m/%d/%Y", "%b %Y", "%B %Y", "%Y %b", "%b-%y", "%Y-%m", "%Y/%m", "%m/%Y", "%YM%m"],
)
def test_months(pattern):
    assert read([month.strftime(pattern) for month in MONTHS]) == MONTHS


@pytest.mark.parametrize("pattern", ["{}-Q{}", "{}q{}", "{} Q{}", "Q{1} {0}", "Q{1}/{0}", "{1}Q{0}"])
def test_quarters(pattern):
    assert read([pattern.format(day.year, day.month // 3 + 1) for day in MONTHS[::3]]) == MONTHS[::3]


@pytest.mark.parametrize("pattern", ["%G-W%V", "%GW%V", "%G-W%V-%u", "Week %V %G", "%G-%V"])
def test_iso_weeks(pattern):
    assert read([monday.strftime(pattern) for monday in MONDAYS]) == MONDAYS


def test_whole_numbers_stay_so():
    for periods in (range(1, 60), range(1990, 2024), range(200_001, 200_400), range(30_000, 30_100)):
        assert read(list(map(str, periods))) == read(list(periods)) == list(periods)
    assert read([f"{period:03}" for period in range(120)]) == list(range(120))


def test_financial_years_are_not_months():
    assert read(["2008-09", "2009-10", "2010-11"]) == [date(year, 1, 1) for year in (2008, 2009, 2010)]


def test_a_spreadsheets_counts_of_days_are_dates():
    with pytest.warns(UserWarning, match="counts of days"):
        assert read([str((month - date(1899, 12, 30)).days) for month in MONTHS]) == MONTHS


def test_local_midnights_stay_days_across_a_clock_change():
    assert read([f"{day}T00:00:00+0{1 + (day > date(2024, 3, 31))}:00" for day in DAYS]) == DAYS
    hours = read(["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00+02:00"])
    assert isinstance(hours[0], datetime) and hours[1] - hours[0] == timedelta(hours=1)


def test_one_years_month_starts_are_ambiguous_unless_an_earlier_file_showed_the_order():
    cells, formats = [f"{month:%d/%m/%Y}" for month in MONTHS], ColumnFormats()
    with pytest.raises(DataError, match="order of day and month"):
        read(cells[:12])
    assert read(cells[:12], date_format="%d/%m/%Y") == MONTHS[:12]
    read(cells, formats)
    assert read(cells[:12], formats) == MONTHS[:12]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2023-W51", "2023-W52", "2023-W53"], "Row 4 .* '2023-W53'"),
        (["2023-Q3", "2023-Q5", "2024-Q1"], "Row 3 .* '2023-Q5'"),
        ([*map(str, DAYS), "soon"], "Row 92 .* 'soon'"),
        (["2024-01-01", None], "Row 3 .* has no 'when'"),
        ([f"{day:%b-%d}" for day in DAYS], "Row 2 .* 'Jan-20'"),
    ],
)
def test_a_cell_that_names_no_time_is_named(cells, message):
    with pytest.raises(DataError, match=message):
        read(cells)
