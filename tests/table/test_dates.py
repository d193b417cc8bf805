import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood import DataError, SapwoodWarning
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import infer_schema
from sapwood.table.row import encode_row

OSLO = ZoneInfo("Europe/Oslo")
ZONES = [None, dt.UTC, OSLO, ZoneInfo("Australia/Lord_Howe"), dt.timezone(-dt.timedelta(hours=3, minutes=30))]
NIGHT = [(dt.datetime(2024, 10, 26, 21, 30, tzinfo=dt.UTC) + dt.timedelta(hours=hours)) for hours in range(6)]


def schema_for(dates):
    return infer_schema(as_table({"when": dates}))


def parts_of(dates):
    return [[date.month, date.day, date.isoweekday(), date.hour] for date in dates]


@given(
    clocks=st.lists(st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1)), min_size=1, max_size=20),
    zone=st.sampled_from(ZONES),
)
def test_calendar_parts_are_pythons(clocks, zone):
    dates = [clock if zone is None else clock.replace(tzinfo=dt.UTC).astimezone(zone) for clock in clocks]
    schema = schema_for([date.astimezone(zone) if zone else date.replace(tzinfo=None) for date in NIGHT])
    block = encode(schema, {"when": dates}).block()
    assert block[1:].T.tolist() == parts_of(dates)
    np.testing.assert_allclose(
        block[0], [clock.replace(tzinfo=dt.UTC).timestamp() for clock in clocks], rtol=1e-15
    )
    np.testing.assert_array_equal([encode_row(schema, {"when": date}) for date in dates], block.T)


@pytest.mark.parametrize(
    "form",
    [
        lambda dates: [date.astimezone(OSLO) for date in dates],
        lambda dates: pd.Series(dates).dt.tz_convert(OSLO),
        lambda dates: pd.Series(dates).dt.tz_convert(OSLO).dt.as_unit("s").astype(object),
        lambda dates: pl.Series(dates).dt.convert_time_zone("Europe/Oslo").dt.cast_time_unit("ns"),
        lambda dates: pa.array(dates, pa.timestamp("ms", "Europe/Oslo")),
    ],
)
def test_the_night_when_clocks_go_back(form):
    schema = schema_for(form(NIGHT))
    block = encode(schema, {"when": form(NIGHT)}).block()
    assert schema.columns[0].zone == "Europe/Oslo"
    assert np.diff(block[0]).tolist() == [3600] * 5
    assert block[4].tolist() == [23, 0, 1, 2, 2, 3]


def test_an_instant_is_the_same_in_any_zone_or_as_text():
    schema = schema_for([date.astimezone(OSLO) for date in NIGHT])
    expected = encode(schema, {"when": NIGHT}).block()
    assert expected[1:].T.tolist() == parts_of(date.astimezone(OSLO) for date in NIGHT)
    as_text = [date.astimezone(OSLO).isoformat() for date in NIGHT]
    for other in (pa.array(NIGHT, pa.timestamp("s", "+05:30")), as_text):
        np.testing.assert_array_equal(encode(schema, {"when": other}).block(), expected)


def test_dates_that_gain_or_lose_a_zone_keep_their_clock_time_with_a_warning():
    naive = [dt.datetime(2024, 1, 1, 9), None, dt.datetime(2024, 7, 1, 9)]
    aware = [date and date.replace(tzinfo=OSLO) for date in naive]
    for trained, given_now in ((naive, aware), (aware, naive)):
        schema = schema_for(trained)
        with pytest.warns(SapwoodWarning, match="'when' ha. no time zone"):
            block = encode(schema, {"when": given_now}).block()
        np.testing.assert_array_equal(block, encode(schema, {"when": trained}).block())


@pytest.mark.parametrize(
    ("start", "unit"), [("2024-05-01", "ns"), ("1800-01-01", "ns"), ("9000-01-01", "us")]
)
def test_neighbouring_ticks_stay_apart(start, unit):
    dates = np.datetime64(start, unit) + np.arange(100)
    assert (np.diff(encode(schema_for(dates), {"when": dates}).block()[0]) > 0).all()


def test_dates_at_and_past_the_ends_of_pythons_calendar():
    schema = schema_for([date.astimezone(OSLO) for date in NIGHT])
    assert encode_row(schema, {"when": dt.datetime.max.replace(tzinfo=dt.UTC)})[1:3].tolist() == [1, 1]
    far = pd.Categorical(np.array(["2000-01-01", "20000-03-04"], "M8[s]"))
    assert encode(schema_for(far), {"when": far}).block()[1:3, 1].tolist() == [3, 4]


def test_dates_without_a_time_of_day_get_no_hour():
    schema = schema_for([dt.datetime(2024, month, 1, tzinfo=OSLO) for month in (1, 7)])
    assert [schema.feature_name(index) for index in range(len(schema.features))] == [
        "when",
        "when (month)",
        "when (day of month)",
        "when (weekday)",
    ]


@pytest.mark.parametrize("wrong", [["31/01/2024"], [1.7e9], [dt.timedelta(1)]])
def test_what_is_not_plainly_a_date_is_refused(wrong):
    with pytest.raises(DataError, match="'when' held dates"):
        encode(schema_for(NIGHT), {"when": wrong})
