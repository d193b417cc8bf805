"""Frequencies are found from the dates, and go on as pandas' own ranges do."""

import numpy as np
import pandas as pd
import pytest

from sapwood import DataError
from sapwood.forecast.series.reading import Settings, read_series
from sapwood.table.frames import as_column


def read(times, **settings):
    table = pd.DataFrame({"t": times, "y": np.arange(len(times), dtype=float)})
    layout, _, history = read_series(table.sample(frac=1, random_state=0), Settings("y", "t", **settings))
    return layout, history


def following(times, n_steps, **settings):
    """The layout, and the cells of the periods after these."""
    layout, history = read(times, **settings)
    assert history.values.tolist() == list(range(len(times)))
    periods = history.ends[0] + np.arange(n_steps)
    return layout, layout.time.cells(layout.frequency.times(periods, history.anchors))


SIX_DAYS = pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat")
RANGES = [
    ("250ms", "250,000 microseconds", (240, 14400)),
    ("10s", "10 seconds", (6, 360)),
    ("15min", "15 minutes", (96, 672)),
    ("h", "hour", (24, 168)),
    ("6h", "6 hours", (4, 28)),
    ("36h", "36 hours", ()),
    ("D", "day", (7, 364)),
    ("3D", "3 days", ()),
    ("30D", "30 days", ()),
    ("B", "day, 5 a week", (5, 260)),
    (SIX_DAYS, "day, 6 a week", (6, 312)),
    (pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"), "day, 5 a week", (5, 260)),
    (pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"), "day, 3 a week", (3, 156)),
    (pd.offsets.BusinessHour(), "hour, 40 a week", (8, 40)),
    *((f"W-{day}", "week", (52,)) for day in ("MON", "WED", "FRI", "SUN")),
    ("2W", "2 weeks", (26,)),
    ("4W", "4 weeks", (13,)),
    *((alias, "half month", (24,)) for alias in ("SMS", "SME")),
    *((alias, "month", (12,)) for alias in ("MS", "ME", "BMS", "BME", pd.DateOffset(months=1))),
    *((alias, "month", (12,)) for alias in ("WOM-1MON", "WOM-3FRI", "WOM-4SUN")),
    (pd.offsets.LastWeekOfMonth(weekday=3), "month", (12,)),
    ("2MS", "2 months", (6,)),
    *((alias, "quarter", (4,)) for alias in ("QS", "QE", "QS-FEB", "QE-NOV", "BQE")),
    ("6ME", "2 quarters", (2,)),
    *((alias, "year", ()) for alias in ("YS", "YE", "YS-JUL", "YE-FEB")),
    ("2YS", "2 years", ()),
]


@pytest.mark.parametrize(("alias", "name", "seasons"), RANGES, ids=str)
def test_a_range_goes_on_as_in_pandas(alias, name, seasons):
    random = np.random.default_rng(0)
    for _ in range(6):
        start = pd.Timestamp(int(random.integers(1950, 2030)), *random.integers(1, [13, 29]).tolist())
        n_rows = int(random.integers(24, 60)) + 100 * (name == "hour, 40 a week")
        times = pd.date_range(start, periods=n_rows + 30, freq=alias)
        layout, cells = following(times[:n_rows], 30)
        assert (layout.frequency.name, layout.seasons) == (name, seasons), start
        np.testing.assert_array_equal(cells, times[n_rows:].to_numpy())


@pytest.mark.parametrize("alias", ["h", "D", "W-TUE", "MS", "ME", "QS", "QE", "YS", "YE"])
@pytest.mark.parametrize("start", ["2023-01-29", "2023-06-30", "2023-12-20"])
def test_two_rows_are_enough(alias, start):
    times = pd.date_range(start, periods=20, freq=alias)
    np.testing.assert_array_equal(following(times[:2], 18)[1], times[2:].to_numpy())


@pytest.mark.parametrize(
    "alias", ["15min", "h", "6h", "D", "B", "W", "MS", "ME", pd.offsets.BusinessHour()], ids=str
)
@pytest.mark.parametrize("zone", ["Europe/London", "America/New_York", "Australia/Sydney", "Asia/Kolkata"])
def test_zoned_times_cross_clock_changes(alias, zone):
    times = pd.date_range(
        "2021-01-04", "2021-11-30" if "M" not in str(alias) else "2024-01-01", freq=alias, tz=zone
    )
    for n_rows in (len(times) // 6, len(times) // 2):
        cells = following(times[:n_rows], len(times) - n_rows)[1]
        np.testing.assert_array_equal(cells, times[n_rows:].tz_convert(None).to_numpy())


@pytest.mark.parametrize(
    ("alias", "name"), [("D", "day"), ("B", "day, 5 a week"), ("W", "week"), ("MS", "month")]
)
@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "America/New_York"])
def test_local_midnights_keep_their_frequency_in_utc_and_the_reverse(alias, name, zone):
    for own, shown in ((zone, "UTC"), ("UTC", zone)):
        times = pd.date_range("2021-01-04", "2023-01-01", freq=alias, tz=own).tz_convert(shown)
        assert following(times, 1)[0].frequency.name == name


@pytest.mark.parametrize("alias", ["h", "15min"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "Australia/Sydney"])
def test_a_local_clock_without_a_zone_may_skip_an_hour_and_show_one_twice(alias, zone):
    times = pd.date_range("2022-01-01", "2022-12-01", freq=alias, tz=zone).tz_localize(None)
    expected = pd.Series(np.arange(len(times)), times).resample(alias).mean()
    assert expected.isna().any()
    np.testing.assert_array_equal(read(times)[1].values, expected)
    with pytest.raises(DataError, match="2022-06-05 02:00, the first of 1 absent"):
        read(times.drop("2022-06-05 02:00"))
    with pytest.raises(DataError, match="2022-06-05 02:00, the first of 1 repeated"):
        read(times.append(pd.DatetimeIndex(["2022-06-05 02:00"])))


def test_holidays_among_business_days_are_gaps():
    days = pd.bdate_range("2023-11-01", "2024-03-01")
    open_days = days.drop(["2023-12-25", "2024-01-01"])
    with pytest.raises(DataError, match=r"2023-12-25, the first of 2 absent periods .*day, 5 a week.*--gaps"):
        read(open_days)
    np.testing.assert_array_equal(np.isnan(read(open_days, gaps="unknown")[1].values), ~days.isin(open_days))


def test_any_day_of_each_month_is_monthly():
    assert following(pd.date_range("2020-01-01", periods=40, freq="WOM-3FRI"), 1)[0].frequency.name == "month"


@pytest.mark.parametrize(
    ("alias", "pattern"),
    [("MS", "%Y%m"), ("W-MON", "%G%V"), ("D", "%Y%m%d"), ("B", "%Y%m%d"), ("h", "%Y%m%d%H"), ("YS", "%Y")],
)
@pytest.mark.parametrize("kind", [int, float, str])
def test_numbers_that_spell_dates_roll_over(alias, pattern, kind):
    numbers = [kind(text) for text in pd.date_range("2020-10-30", periods=130, freq=alias).strftime(pattern)]
    assert following(numbers[:40], 90)[1].tolist() == numbers[40:]


def test_whole_numbers():
    assert following(range(1, 30), 2)[1].tolist() == [30, 31]
    assert following(range(-22, 30, 5), 2)[1].tolist() == [33, 38]
    assert following(range(200_050, 200_150), 1)[1].tolist() == [200_150]
    assert following([20231, 20232, 20233, 20234, 20241], 4)[1].tolist() == [20242, 20243, 20244, 20251]
    assert read(range(1, 30), frequency="month")[0].seasons == (12,)
    with pytest.raises(DataError, match=r"202411 may be a month or a week; give --frequency"):
        read(range(202401, 202412))
    assert following(range(202401, 202412), 2, frequency="month")[1].tolist() == [202412, 202501]
    assert following(range(202401, 202412), 2, frequency="W")[1].tolist() == [202412, 202413]
    with pytest.raises(DataError, match="202253 is no month and no ISO week"):
        read([*range(202240, 202254), *range(202301, 202310)])


@pytest.mark.parametrize(
    ("alias", "pattern"),
    [
        *(("D", day) for day in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")),
        *(("MS", month) for month in ("%Y-%m", "%b %Y", "%m/%Y", "%b-%y", "%d/%m/%Y", "%m/%d/%Y")),
        ("h", "%Y-%m-%dT%H:%M:%S"),
        ("h", "%Y-%m-%d %H:%M"),
        ("W-MON", "%G-W%V"),
        ("W-MON", "%G-%V"),
    ],
)
def test_text_goes_on_in_its_own_spelling(alias, pattern):
    texts = list(pd.date_range("2020-10-30", periods=70, freq=alias).strftime(pattern))
    layout, cells = following(texts[:40], 30)
    assert cells.tolist() == texts[40:]
    alone = [layout.time.read(as_column([text], "t")).distinct[0] for text in texts]
    assert alone == layout.time.read(as_column(texts, "t")).distinct.tolist()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1.0, 1.5, 2.0], "dates or whole numbers, but holds 1.5"),
        (["2024-01-01", "2024-01-02", "soon"], "but holds 'soon'"),
        (["01/02/2024", "01/03/2024", "02/03/2024"], "the day or the month first"),
        (pd.to_timedelta([1, 2, 3], "h"), "holds durations"),
        (pd.to_datetime(["2024-01-01", None, "2024-01-03"]), "time 't' is missing in 1 row"),
        ([3], "No series has a target at two different times"),
        (
            pd.date_range("2024-01-01", periods=30, freq="W").insert(3, "2024-01-23"),
            "2024-01-21 to 2024-01-23",
        ),
        (
            pd.date_range("2020-01-01", periods=30, freq="MS").insert(3, "2020-03-15"),
            "2020-03-01 to 2020-03-15",
        ),
    ],
)
def test_unusable_times_are_refused_by_cause(times, message):
    with pytest.raises(DataError, match=message):
        read(times)


@pytest.mark.parametrize("gaps", [None, "zero", "unknown"])
@pytest.mark.parametrize("stray", ["1900-01-01", "2204-01-01"])
def test_a_stray_date_is_named_and_fills_no_grid(stray, gaps):
    with pytest.raises(DataError, match=f"The time {stray} lies .* from the rest"):
        read(pd.date_range("2024-01-01", periods=500, freq="s").insert(0, stray), gaps=gaps)


@pytest.mark.parametrize(
    ("frequency", "rule", "partial"),
    [("h", "h", []), ("day", "D", []), ("week", "W-MON", [0]), ("MS", "MS", [-1]), ("Q", "QS", [0, -1])],
)
@pytest.mark.filterwarnings("ignore:The rows (start|stop) at")
def test_a_given_frequency_gathers_irregular_rows(frequency, rule, partial):
    seconds = np.random.default_rng(0).integers(0, 400 * 86400, 300)
    times = pd.Timestamp("2023-02-03") + pd.to_timedelta(seconds, "s")
    expected = pd.Series(np.arange(300), times).resample(rule, closed="left", label="left").sum()
    expected = expected.mask(expected.index.isin(expected.index[partial]))
    expected = expected[: expected.last_valid_index()]
    layout, history = read(times, frequency=frequency, repeats="sum", gaps="zero")
    np.testing.assert_array_equal(history.values, expected)
    found = layout.frequency.times(history.cells().periods, history.anchors)
    np.testing.assert_array_equal(layout.time.cells(found), expected.index.to_numpy())
    with pytest.raises(DataError, match="--frequency"):
        read(times)


@pytest.mark.parametrize("alias", ["D", "MS"])
def test_days_as_text_with_changing_offsets_stay_on_their_clock(alias):
    times = pd.date_range("2021-01-01", "2023-03-01", freq=alias, tz="Europe/Berlin")
    assert following([time.isoformat() for time in times[:-1]], 1)[1].tolist() == ["2023-03-01"]


def test_timestamps_of_events_need_a_frequency_whatever_else_is_given():
    seconds = np.random.default_rng(0).integers(0, 30 * 86400, 3000)
    with pytest.raises(DataError, match=r"not evenly spaced\. Give --frequency"):
        read(pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"), gaps="zero", repeats="sum")


def test_years_with_their_days_go_on_into_the_next_year():
    numbers = pd.date_range("2019-11-01", periods=70).strftime("%Y%j").astype(int)
    assert following(numbers[:55], 15)[1].tolist() == numbers[55:].tolist()


def test_years_of_thirteen_periods_are_not_taken_for_weeks():
    with pytest.raises(DataError, match="13 periods"):
        read([100 * year + period for year in (2022, 2023) for period in range(1, 14)], gaps="zero")
