"""`sapwood forecast`, against the library on a clean frame, and against the weeks that were kept back."""

import re
import shlex
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import sapwood as library
from sapwood.files import reading

FIT = "--target sales --time week --series store --horizon 4"
STORES = ["007", "NA", "North"]
CUT = date(2023, 1, 2) + timedelta(weeks=60)


@pytest.fixture
def weeks(sapwood):
    """70 weeks of three stores. sales.csv has 60, and four more without their sales."""
    random = np.random.default_rng(0)
    table = pl.DataFrame({"week": [CUT + timedelta(weeks=at) for at in range(-60, 10)]})
    table = table.join(pl.DataFrame({"store": STORES, "size": [100, 200, 400]}), how="cross")
    promo, noise = random.integers(0, 2, len(table)), random.normal(0, 0.02, len(table))
    table = table.with_columns(promo=promo, sales=(table["size"] * (1 + promo / 2 + noise)).round(2))
    until(table.drop("size"), CUT).write_csv("sales.csv")
    return table.drop("size")


def until(table, cut, n_ahead=4):
    shown = table.filter(pl.col("week") < cut + timedelta(weeks=n_ahead))
    return shown.with_columns(pl.when(pl.col("week") < cut).then("sales"))


def written(path="next.csv"):
    return pl.read_csv(path, try_parse_dates=True, schema_overrides={"store": pl.String})


def test_the_forecasts_are_the_librarys_in_the_files_order_and_near_the_truth(sapwood, weeks):
    table = until(weeks, CUT).sample(fraction=1, shuffle=True, seed=0)
    table.write_csv("sales.csv")
    facts = sapwood(f"forecast sales.csv {FIT} --known promo --out next.csv --interval 0.8 --json").json()
    model = library.Forecaster(4).fit(table, "sales", "week", "store", "promo")
    assert_frame_equal(written(), model.predict(table.filter(pl.col("week") >= CUT), coverage=0.8))
    joined = written().join(weeks, on=["store", "week"])
    assert len(joined) == 12 and np.allclose(joined["prediction"], joined["sales"], rtol=0.1)
    assert facts["backtest"] == model.backtest_.to_dict() and facts["backtest"]["beats_naive"]
    assert (facts["rows"], facts["forecast_rows"], facts["n_series"], facts["known"]) == (
        180,
        12,
        3,
        ["promo"],
    )


def test_the_summary_says_when_the_model_is_no_better(sapwood):
    pl.DataFrame({"t": range(60), "y": [3, 9, 4, 7] * 15}).write_csv("cycle.csv")
    out = sapwood("forecast cycle.csv --target y --time t --horizon 3 --season 4 --point median").out
    assert "no better than seasonal naive" in out and "season: 4" in out and "the median" in out
    assert [line.split()[:2] for line in out.splitlines()[-3:]] == [["60", "3"], ["61", "9"], ["62", "4"]]


def test_a_file_as_people_save_it_gives_the_clean_files_forecasts(sapwood, weeks, monkeypatch):
    sapwood(f"forecast sales.csv {FIT} --known promo --out clean.csv")
    typed = until(weeks, CUT).with_columns(
        pl.col("week").dt.strftime("%G-W%V"),
        pl.col("sales").cast(pl.String).str.replace(".", ",", literal=True).fill_null("-999"),
        pl.when(pl.int_range(pl.len()) == 8).then(pl.lit("north")).otherwise("store").alias("store"),
    )
    Path("typed.csv").write_text("Weekly sales\n\n" + typed.rename(str.upper).write_csv(separator=";"))
    line = f"forecast typed.csv {FIT} --known promo --out next.csv"
    assert "--missing -999" in sapwood(line, status=1).err
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1000)
    assert "one series, 'North'" in sapwood(f"{line} --missing -999").err
    assert pl.read_csv("next.csv").rows() == pl.read_csv("clean.csv").rows()


def test_a_saved_model_forecasts_from_a_newer_file_or_from_the_future_alone(sapwood, weeks):
    sapwood(f"forecast sales.csv {FIT} --known promo --save m.sapwood --out first.csv")
    saved, later = Path("m.sapwood").read_bytes(), CUT + timedelta(weeks=6)
    newer = until(weeks, later).filter(pl.col("week") >= CUT)
    newer.with_columns(pl.col("store").replace("007", "7")).rename(str.title).write_csv("newer.csv")
    sapwood("forecast newer.csv --model m.sapwood --out next.csv --report next.html")
    future = newer.filter(pl.col("week") >= later)
    assert_frame_equal(written(), library.load("m.sapwood").predict(future, 0.9, history=newer))
    weeks.filter(pl.col("week") >= CUT).drop("sales").write_csv("plans.csv")
    sapwood("forecast plans.csv --model m.sapwood --out next.csv")
    assert_frame_equal(written(), written("first.csv"))
    assert Path("m.sapwood").read_bytes() == saved
    assert "drop --horizon" in sapwood("forecast newer.csv --model m.sapwood --horizon 9", status=1).err


def test_the_future_is_cut_to_the_horizon_and_without_known_columns_is_filled_to_it(sapwood, weeks):
    until(weeks, CUT, n_ahead=10).write_csv("long.csv")
    assert "Left out 18 rows" in sapwood(f"forecast long.csv {FIT} --known promo --out next.csv").err
    expected = written().select("store", "week")
    assert len(expected) == 12 and expected["week"].min() == CUT
    until(weeks, CUT, n_ahead=1).head(-1).write_csv("short.csv")
    assert "no forecast for 1 of the series" in sapwood(f"forecast short.csv {FIT} --known promo").err
    sapwood(f"forecast short.csv {FIT} --out next.csv")
    assert_frame_equal(written().select("store", "week"), expected, check_row_order=False)


def test_a_saved_index_changes_nothing_and_timestamps_are_written_plainly(sapwood, weeks):
    table = until(weeks, CUT).to_pandas()
    table.to_csv("indexed.csv")
    table.to_parquet("stamped.parquet")
    for name in ("sales.csv", "indexed.csv", "stamped.parquet"):
        sapwood(f"forecast {name} {FIT} --known promo --out {name}.csv")
        assert Path(f"{name}.csv").read_text() == Path("sales.csv.csv").read_text()


def test_days_that_stop_within_a_week_give_whole_weeks_totals(sapwood):
    days = pl.date_range(date(2024, 1, 1), date(2024, 5, 26), eager=True)
    pl.DataFrame({"day": days, "sales": [10] * 136 + [None] * 11}).write_csv("days.csv")
    flags = "--target sales --time day --horizon 3 --frequency week --repeats sum"
    sapwood(f"forecast days.csv {flags} --out next.csv")
    assert written()["day"].to_list() == [date(2024, 5, day) for day in (13, 20, 27)]
    np.testing.assert_allclose(written()["prediction"], 70, rtol=1e-3)


def test_orders_stamped_with_offsets_count_to_their_local_days(sapwood):
    hours = pl.datetime_range(
        date(2024, 2, 5), date(2024, 4, 8), "1h", closed="left", time_zone="America/New_York", eager=True
    )
    orders = pl.DataFrame(
        {"at": hours.dt.to_string("%FT%T%:z"), "sales": (hours.dt.hour() == 22) * hours.dt.weekday()}
    )
    orders.write_csv("orders.csv")
    flags = "--target sales --time at --horizon 7 --frequency day --repeats sum"
    sapwood(f"forecast orders.csv {flags} --out next.csv --save orders.sapwood")
    sapwood("forecast orders.csv --model orders.sapwood --out again.csv")
    model = library.Forecaster(7, frequency="day", repeats="sum").fit(orders, "sales", "at")
    for found in (written(), written("again.csv"), model.predict()):
        assert str(found["at"][0]) == "2024-04-08"
        np.testing.assert_allclose(found["prediction"], range(1, 8), atol=0.05)


def test_blank_rows_before_the_others_origin_are_not_lost_in_silence(sapwood, weeks):
    is_late = (pl.col("store") == "North") & (pl.col("week") >= CUT - timedelta(weeks=2))
    until(weeks, CUT).with_columns(pl.when(~is_late).then("sales")).write_csv("late.csv")
    assert "Left out 2 rows" in sapwood(f"forecast late.csv {FIT} --known promo --out next.csv").err
    assert len(written()) == 12 and written()["week"].min() == CUT


def test_repeated_times_and_absent_periods_name_the_flag_that_settles_them(sapwood, weeks):
    table = until(weeks, CUT, 0)
    pl.concat([table[:30], table[31:], table[5]]).write_csv("odd.csv")
    line = f"forecast odd.csv {FIT} --out next.csv"
    assert "--repeats" in sapwood(line, status=1).err
    assert "--gaps" in sapwood(f"{line} --repeats last", status=1).err
    sapwood(f"{line} --repeats last --gaps unknown")
    assert len(written()) == 12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out sales.csv --force", "would replace an input"),
        ("--out notes.csv", "not an earlier table of forecasts"),
        ("--report notes.html", "not a report of a forecast"),
        ("--save notes.csv", "name a .sapwood file"),
        ("--out next.doc", "Cannot write .doc"),
        ("--frequency fortnightish", "fortnightish"),
        ("--known sales", "both --target and --known"),
        ("--known prom", "did you mean 'promo'"),
        ("--known promo --out next.csv", "no rows for the future"),
    ],
)
def test_a_fault_is_named_before_any_fit(sapwood, weeks, monkeypatch, flags, message):
    monkeypatch.setattr(library.Forecaster, "fit", None)
    until(weeks, CUT, 0).write_csv("sales.csv")
    for name in ("notes.csv", "notes.html"):
        Path(name).write_text("store,week,mine\n1,2,3\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in sapwood(f"forecast sales.csv {FIT} {flags}", status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_stay_text_and_earlier_results_are_replaced(sapwood, weeks):
    names = {"NA": "=1+1", "North": "<b>\x1b[31m"}
    until(weeks, CUT).with_columns(pl.col("store").replace(names)).write_csv("sales.csv")
    for _ in range(2):
        ran = sapwood(f"forecast sales.csv {FIT} --out next.csv --report next.html --save m.sapwood")
    assert "\x1b" not in ran.out and "'=1+1" in written()["store"]
    assert "&lt;b&gt;" in Path("next.html").read_text() and "\x1b" not in Path("next.html").read_text()


def test_other_commands_describe_a_forecaster_or_refuse_it_by_name(sapwood, weeks):
    facts = sapwood(f"forecast sales.csv {FIT} --save m.sapwood --json").json()
    info = sapwood("info m.sapwood --json").json()
    assert (info["estimator"], info["horizon"], info["backtest"]) == ("Forecaster", 4, facts["backtest"])
    assert facts["backtest"]["verdict"] in sapwood("info m.sapwood").out
    for line in [
        *(
            f"{name} m.sapwood sales.csv"
            for name in ("predict", "evaluate", "explain", "drift", "select-columns")
        ),
        *(f"export m.sapwood --to {form}" for form in ("sql", "rules", "onnx --out m.onnx")),
        "explain m.sapwood sales.csv --out effects.csv",
        "compare m.sapwood m.sapwood sales.csv",
        "train sales.csv --like m.sapwood",
        "embed sales.csv --model m.sapwood",
    ]:
        assert "Forecaster" in sapwood(line, status=1).err, line
    assert "--force" in sapwood("train sales.csv --target sales --out m.sapwood", status=1).err
    with pytest.raises(library.ModelFileError, match=r"Forecaster .* history"):
        library.Predictor("m.sapwood")
    with pytest.raises(library.SettingError, match="Forecaster"):
        library.evaluate(library.load("m.sapwood"), weeks)


def test_the_manuals_commands_run(sapwood):
    text = (Path(__file__).parents[2] / "docs" / "forecasting.md").read_text()
    exec(re.search("```python\n(.*?)```", text, re.DOTALL)[1], {})
    for command in re.findall(r"^sapwood (.*)", text, re.MULTILINE):
        sapwood(command)
    assert len(written()) == 8 * 13


def test_train_points_to_a_forecast_that_runs(sapwood, weeks, train):
    weeks.rename({"week": "Week start"}).write_csv("my sales.csv", separator="!")
    err = train("--target sales --separator ! --no-score", "my sales.csv").err
    [advice] = [line.partition("Run: sapwood ")[2] for line in err.splitlines() if "Run: " in line]
    sapwood("", *shlex.split(advice))
    assert len(written()) == 3 * 13 and written()["Week start"].min() == weeks["week"].max() + timedelta(
        weeks=1
    )


def test_train_is_silent_on_an_ordinary_dated_table(train, sales):
    assert "forecast" not in train("sales.csv --target price --no-score").err
