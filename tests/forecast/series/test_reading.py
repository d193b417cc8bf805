"""Ragged tables become the regular series that pandas' grouping and reindexing give."""

import numpy as np
import pandas as pd
import pytest

from sapwood import DataError, LeakageWarning, SapwoodWarning
from sapwood.forecast.series.reading import Settings, read_series, with_newer_rows

DAYS = pd.date_range("2024-01-01", periods=40)


def ragged(seed):
    """Repeats, gaps and blanks in five series that start and end apart."""
    random = np.random.default_rng(seed)
    ids = random.integers(5, size=300)
    days = DAYS[random.integers(3 * ids, 40 - 2 * ids)]
    values = np.where((random.random(300) < 0.1) & (days < DAYS[25]), np.nan, random.normal(size=300))
    return pd.DataFrame({"id": ids * 10, "t": days, "y": values})


@pytest.mark.parametrize("repeats", ["sum", "mean", "last"])
@pytest.mark.parametrize("gaps", ["zero", "unknown"])
@pytest.mark.parametrize("seed", range(3))
def test_repeats_and_gaps_are_settled_as_in_pandas(repeats, gaps, seed):
    table, settings = ragged(seed), Settings("y", "t", ("id",), gaps=gaps, repeats=repeats)
    layout, schema, history = read_series(table, settings)
    expected = []
    for _, rows in table.groupby("id"):
        by_day = rows.groupby("t")["y"]
        values = by_day.sum(min_count=1) if repeats == "sum" else by_day.agg(repeats)
        days = pd.date_range(rows["t"].min(), (table if gaps == "zero" else rows)["t"].max())
        expected.append(values.reindex(days, fill_value=0 if gaps == "zero" else np.nan))
    assert history.keys == [(0,), (10,), (20,), (30,), (40,)]
    assert history.lengths.tolist() == list(map(len, expected))
    np.testing.assert_allclose(history.values, np.concatenate(expected), atol=1e-14)
    if repeats != "last":
        shuffled = read_series(table.sample(frac=1, random_state=seed), settings)[2]
        np.testing.assert_array_equal(shuffled.values, history.values)
    is_new = table["t"] > DAYS[26]
    kept = read_series(table[~is_new], settings)[2]
    np.testing.assert_array_equal(
        with_newer_rows(layout, schema, kept, table[is_new])[0].values, history.values
    )


def test_the_first_gap_is_the_earliest_of_any_series():
    table = pd.DataFrame({"id": list("aaabbb"), "t": [1, 2, 5, 1, 3, 4], "y": 1.0})
    with pytest.raises(DataError, match="no row of id 'b' for 2, the first of 3 absent periods"):
        read_series(table, Settings("y", "t", ("id",)))


def test_zeros_stop_at_a_blank_row_and_do_not_show_in_the_known_columns():
    table = pd.DataFrame(
        [
            *(("a", day, 1, 9, day == 2) for day in range(1, 7)),
            *[("b", 1, 5, 3, False), ("b", 3, 6, 4, False), ("b", 5, None, 7, False)],
        ],
        columns=["id", "t", "y", "price", "holiday"],
    )
    history = read_series(table, Settings("y", "t", ("id",), ("price", "holiday"), gaps="zero"))[2]
    assert history.values[6:].tolist() == [5, 0, 6, 0]
    prices, holidays = history.columns[:, 6:].tolist()
    assert prices in ([3, 3, 4, 4], [3, 4, 4, 4]) and holidays == [0, 1, 0, 0]


@pytest.mark.parametrize("n_steady", [1, 4, 20])
def test_a_price_changes_as_often_on_the_added_days_as_on_those_with_a_sale(n_steady, monkeypatch):
    monkeypatch.setattr("sapwood.forecast.series.history.known_in_gaps._ROWS_AT_ONCE", 3000)
    random, (ids, times) = np.random.default_rng(0), np.divmod(np.arange(40_000), 400)
    prices = random.random(len(ids))[np.cumsum(random.random(len(ids)) < 1 / n_steady) - 1]
    table = pd.DataFrame({"id": ids, "t": times, "y": 1, "price": prices})[random.random(len(ids)) < 0.25]
    history = read_series(table, Settings("y", "t", ("id",), ("price",), gaps="zero"))[2]
    changes, has_sale = np.diff(history.columns[0]) != 0, history.values == 1
    np.testing.assert_array_equal(history.columns[0, has_sale], table["price"].astype("f4"))
    assert changes[has_sale[1:]].mean() == pytest.approx(changes[~has_sale[1:]].mean(), rel=0.2)


def test_each_series_keeps_its_own_weekday():
    weeks = [pd.date_range("2024-01-01", periods=9, freq=alias) for alias in ("W-MON", "W-SAT")]
    table = pd.DataFrame({"id": np.repeat([1, 2], 8), "t": [*weeks[0][:8], *weeks[1][:8]], "y": 1.0})
    layout, _, history = read_series(table, Settings("y", "t", ("id",)))
    following = layout.time.cells(layout.frequency.times(history.ends, history.anchors))
    assert list(following) == [own[8] for own in weeks]


def test_a_grid_past_the_limit_is_refused_before_it_is_made():
    times = np.concatenate([np.arange(50), 10**12 + np.arange(50)])
    with pytest.raises(DataError, match=r"would take 1,000,000,000,050 periods, and the limit is 50,000,000"):
        read_series({"t": times, "y": np.ones(100)}, Settings("y", "t", gaps="zero"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": ["a", None, "a"]}, "series column 'id' is missing in 1 row"),
        ({"y": [1, np.inf, 2]}, "holds infinite values"),
        ({"y": ["1", "n/a", "2"]}, "holds text such as 'n/a'"),
        ({"y": [None] * 3}, "no value in any row"),
        ({"id": [], "t": [], "y": []}, "no rows"),
    ],
)
def test_an_unusable_table_is_refused_by_cause(change, message):
    with pytest.raises(DataError, match=message):
        read_series({"id": ["a"] * 3, "t": [1, 2, 3], "y": [1, 2, 3]} | change, Settings("y", "t", ("id",)))


def test_a_mistyped_year_does_not_fill_every_series_with_zeros():
    days = pd.date_range("2021-01-01", "2024-03-01")
    table = pd.DataFrame({"id": np.repeat(range(5), len(days)), "t": [*days] * 5, "y": 1.0})
    table.loc[len(table) - 1, "t"] = pd.Timestamp("2025-03-01")
    with pytest.raises(DataError, match="2025-03-01 of id 4 lies 365 periods"):
        read_series(table, Settings("y", "t", ("id",), gaps="zero"))


@pytest.mark.parametrize("gaps", [None, "zero"])
@pytest.mark.parametrize("alias", ["D", "B", "6h"])
def test_only_whole_periods_are_summed(alias, gaps):
    times, settings = (
        pd.date_range(DAYS[0], DAYS[35], freq=alias)[:-1],
        Settings("y", "t", frequency="week", repeats="sum", gaps=gaps),
    )
    table, whole = pd.DataFrame({"t": times, "y": 1.0}), len(times) // 5
    assert read_series(table, settings)[2].values.tolist() == [whole] * 5
    with pytest.warns(SapwoodWarning, match="The rows (start|stop) at .*, within a week"):
        layout, schema, kept = read_series(table[3:-1], settings)
        np.testing.assert_array_equal(kept.values, [np.nan, whole, whole, whole])
        np.testing.assert_array_equal(
            with_newer_rows(layout, schema, kept, table[-whole:])[0].values[1:], whole
        )
    with pytest.raises(DataError, match="no whole week's sum"):
        with_newer_rows(layout, schema, kept, table[-whole:][:1])


def test_a_long_closure_does_not_hide_a_partial_period():
    days = pd.date_range("2024-01-01", periods=7 * 20 + 5).delete(range(30, 45))
    with pytest.warns(SapwoodWarning, match="stop at 2024-05-24"):
        settings = Settings("y", "t", frequency="week", repeats="sum", gaps="zero")
        assert read_series(pd.DataFrame({"t": days, "y": 1}), settings)[2].lengths == [20]


def test_a_mostly_blank_known_number_is_zero_where_blank_unless_it_is_recorded_late_or_has_zeros():
    steps = np.arange(40)
    known = {
        "discount": np.where(steps % 5 == 1, 10, np.nan),
        "late": np.where(steps > 30, steps, np.nan),
        "survey": np.where(steps % 5 == 1, steps % 2, np.nan),
    }
    history = read_series({"t": steps, "y": steps % 3, **known}, Settings("y", "t", known=tuple(known)))[2]
    np.testing.assert_array_equal(
        history.columns, [np.nan_to_num(known["discount"]), known["late"], known["survey"]]
    )


def test_weeks_beside_a_column_of_years_are_not_taken_for_series():
    table = {"year": np.repeat([2023, 2024], 52), "t": [*range(1, 53)] * 2, "y": np.ones(104)}
    with pytest.raises(DataError, match="starts again with each 'year', so join the two"):
        read_series(table, Settings("y", "t"))


def test_zeros_in_place_of_the_future_and_a_known_copy_of_the_target_are_warned_of():
    random, (ids, times) = np.random.default_rng(0), np.divmod(np.arange(700), 70)
    sales, settings = random.poisson(10.0 ** (ids % 4 + 1) + times), Settings("y", "t", ("id",), ("x",))
    table = pd.DataFrame({"id": ids, "t": times, "y": sales, "x": 10.0 ** (ids % 4 + 1) + times})
    read_series(table.assign(y=sales * (times % 7 < 6)), settings)  # closed on the last day of every week
    with pytest.warns(SapwoodWarning, match="Every 'y' from 67 on is 0"):
        read_series(table.assign(y=sales * (times < 67)), settings)
    with pytest.warns(LeakageWarning, match="'x' all but copies the target"):
        read_series(table.assign(x=4.99 * sales), settings)


def seasons_found(values, first=1):
    ids, times = np.divmod(np.arange(values.size), values.shape[1])
    table = {"id": ids, "t": times + first, "y": values.ravel()}
    return read_series(table, Settings("y", "t", ("id",)))[0].seasons


@pytest.mark.parametrize("season", [4, 7, 12, 24, 52])
@pytest.mark.parametrize("n_series", [1, 10])
def test_numbered_periods_show_their_season_in_the_values(season, n_series):
    random, times = np.random.default_rng(season), np.arange(10 * season)
    values = 3 * np.sin(2 * np.pi * times / season) + 0.2 * times + random.normal(size=(n_series, len(times)))
    assert seasons_found(values) == (season,)
    assert seasons_found(values[:, :100], first=1900) == ()


def test_noise_and_random_walks_seldom_show_a_season():
    random = np.random.default_rng(0)
    noise = [random.normal(size=(1, length)) for length in (3, 12, 30, 100) for _ in range(25)]
    assert sum(bool(seasons_found(own)) + bool(seasons_found(own.cumsum(axis=1))) for own in noise) <= 4


def test_the_rows_of_the_backtest_do_not_choose_the_season():
    values = np.random.default_rng(0).normal(size=(1, 400))
    values[:, 300:] += 50 * (np.arange(100) % 7 == 0)
    assert seasons_found(values) == ()
    assert seasons_found(values[:, ::-1]) == (7,)
