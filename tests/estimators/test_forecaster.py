"""The forecaster, from a user's table to a frame of forecasts and through its file."""

import copy
import datetime
import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import sapwood
from sapwood import DamagedModelError, DataError, Forecaster, SapwoodWarning, SettingError
from sapwood.model.file.container import read_document, write_document

DAYS = pd.date_range("2023-01-02", periods=90)
ORIGIN, HORIZON = DAYS[69], 7
ROLES = {"target": "sales", "time": "day", "series": ["store", "item"], "known": ["price", "promo"]}


def sales_table():
    """Six series of very different sizes, with a weekly pattern and promotions."""
    random = np.random.default_rng(0)
    table = pd.MultiIndex.from_product(
        [["north", "south"], [3, 20, 100], DAYS], names=["store", "item", "day"]
    )
    table = table.to_frame(index=False)
    table["price"] = np.where(random.random(len(table)) < 0.05, np.nan, random.uniform(1, 2, len(table)))
    table["promo"] = random.choice(["none", "flyer"], len(table), p=[0.8, 0.2])
    table["visitors"] = random.normal(size=len(table))
    size = table["item"] * np.where(table["store"] == "north", 1, 1000)
    pattern = 10 + table["day"].dt.day_of_week + 5 * (table["promo"] == "flyer")
    return table.assign(sales=size * (pattern + random.normal(0, 0.3, len(table))))


TABLE = sales_table()
PAST = TABLE[TABLE["day"] <= ORIGIN]


def after(origin, n_days=HORIZON):
    return TABLE[(TABLE["day"] > origin) & (TABLE["day"] <= origin + pd.Timedelta(days=n_days))]


FUTURE = after(ORIGIN)


def fit(table=PAST, horizon=HORIZON, roles=ROLES, **arguments):
    return Forecaster(horizon, n_jobs=1, **arguments).fit(table, **roles)


def same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def reloaded(model):
    model.save(file := io.BytesIO())
    return sapwood.load(io.BytesIO(file.getvalue()))


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.fixture(scope="module")
def plain():
    return fit(PAST[["store", "item", "day", "sales"]], roles=ROLES | {"known": None})


def test_each_row_of_the_future_gets_its_own_forecast_in_its_order(model):
    future = FUTURE.sample(frac=1, random_state=0)
    found = model.predict(future.drop(columns=["sales", "visitors"]), coverage=0.9)
    assert list(found) == ["store", "item", "day", "prediction", "lower", "upper"]
    same(found[["store", "item", "day"]], future[["store", "item", "day"]])
    assert np.abs(found["prediction"] / future["sales"] - 1).mean() < 0.06
    assert ((found["lower"] <= found["prediction"]) & (found["prediction"] <= found["upper"])).all()
    same(found.sort_index(), model.predict(FUTURE, 0.9))
    assert list(model.predict(FUTURE[:0])) == ["store", "item", "day", "prediction"]


def test_the_order_of_rows_and_whatever_follows_the_origin_change_nothing(model):
    later = TABLE[TABLE["day"] > ORIGIN].assign(sales=np.nan, visitors=1e9, price=-5.0, promo="unheard of")
    again = fit(pd.concat([PAST, later]).sample(frac=1, random_state=1))
    same(again.predict(FUTURE.assign(sales=-1.0, visitors=7.0), 0.8), model.predict(FUTURE, 0.8))
    assert again.backtest_.to_dict() == model.backtest_.to_dict()


def test_newer_rows_move_the_origin_and_leave_the_model_as_it_was(model):
    before, origin = pickle.dumps(reloaded(model).model_.history.values), DAYS[79]
    whole = model.predict(after(origin), 0.9, history=TABLE[TABLE["day"] <= origin])
    assert np.abs(whole["prediction"] / after(origin)["sales"] - 1).mean() < 0.06
    for first in (DAYS[70], DAYS[60]):
        newer = TABLE[TABLE["day"].between(first, origin)].sample(frac=1, random_state=0)
        same(model.predict(after(origin), 0.9, history=newer), whole)
    same(model.predict(FUTURE, history=PAST), model.predict(FUTURE))
    assert pickle.dumps(reloaded(model).model_.history.values) == before
    with pytest.raises(DataError, match=r"no row of store 'north', item 3 for 2023-03-13.*--gaps"):
        model.predict(after(origin), history=TABLE[TABLE["day"].between(DAYS[71], origin)])


def test_an_earlier_history_reads_none_of_the_kept_rows_after_it(model):
    origin, changed = DAYS[50], copy.deepcopy(model)
    changed.model_.history.values[
        changed.model_.history.cells().periods > changed.model_.history.starts[0] + 50
    ] = 0
    older = TABLE[TABLE["day"].between(DAYS[40], origin)]
    same(changed.predict(after(origin), history=older), model.predict(after(origin), history=older))


def test_without_known_columns_the_future_may_be_left_out(model, plain):
    same(plain.predict(coverage=0.8), plain.predict(FUTURE, 0.8).reset_index(drop=True))
    with pytest.raises(DataError, match="needs the known columns 'price', 'promo'"):
        model.predict()


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (FUTURE.drop(columns="price"), "lacks the known column 'price'"),
        (FUTURE.rename(columns={"store": "Store"}), r"series column 'store' \(did you mean 'Store'"),
        (after(ORIGIN, 9), "2023-03-20 of store 'north', item 3 is past the horizon.* of 9,"),
        (after(DAYS[68]), "2023-03-12 of store 'north', item 3 is not after its history"),
        (FUTURE.assign(day=FUTURE["day"] + pd.Timedelta(hours=12)), "2023-03-13 12:00 .* does not fit"),
        (FUTURE.assign(day=FUTURE["day"].dt.tz_localize("UTC")), "held dates without a time zone"),
        (FUTURE.assign(day=1), "held dates"),
        (pd.concat([FUTURE, FUTURE[-1:]]), "more than one row of store 'south', item 100 for 2023-03-19"),
    ],
)
def test_a_future_that_cannot_be_forecast_is_refused_by_cause(model, future, message):
    with pytest.raises(DataError, match=message):
        model.predict(future)


def test_a_known_column_that_is_blank_throughout_the_future_is_refused(model):
    with pytest.raises(DataError, match="'promo' is blank in every row of the future"):
        model.predict(FUTURE.assign(promo=None))


def test_planned_prices_in_another_unit_are_warned_of(model):
    with pytest.warns(SapwoodWarning, match="Most future values of 'price' lie far outside"):
        model.predict(FUTURE.assign(price=100 * FUTURE["price"]))


def test_a_respelled_series_is_named_in_the_warning(model):
    with pytest.warns(SapwoodWarning, match=r"\(is it store 'north', item 3\?\)"):
        model.predict(FUTURE.replace({"store": {"north": "North "}}))


def test_a_blank_promotion_is_no_promotion_also_after_a_load():
    flagged = TABLE.assign(promo=(TABLE["promo"] == "flyer") * 1.0)
    blanked = flagged.replace({"promo": {0: np.nan}})
    found = reloaded(fit(blanked.loc[PAST.index])).predict(blanked.loc[FUTURE.index])
    same(found, fit(flagged.loc[PAST.index]).predict(flagged.loc[FUTURE.index]))


def test_prices_that_were_recorded_only_with_a_sale_do_not_inflate_the_forecasts():
    random, (ids, times) = np.random.default_rng(0), np.divmod(np.arange(6000), 150)
    table = pd.DataFrame(
        {"id": ids, "t": times, "y": random.poisson(0.3, 6000), "price": random.random(6000)}
    )
    model = Forecaster(10, gaps="zero").fit(table.query("t < 140 and y > 0"), "y", "t", "id", "price")
    assert model.predict(table.query("t >= 140"))["prediction"].mean() == pytest.approx(0.3, rel=0.15)


def test_the_cautions_name_untested_steps():
    backtest = Forecaster(9).fit({"t": range(8), "y": [1, 3, 2, 5, 4, 7, 6, 9]}, "y", "t").backtest_
    n_tested = backtest.by_step["wape"].is_not_nan().sum()
    assert f"The history is too short to test beyond step {n_tested}." in backtest.cautions


def test_a_future_may_spell_its_keys_and_dates_as_text(model):
    spelled = FUTURE.astype({"item": str, "day": str})
    assert model.predict(spelled)["prediction"].equals(model.predict(FUTURE)["prediction"])


def test_an_ended_series_and_a_new_one_are_forecast_with_a_warning():
    table = PAST[["store", "item", "day", "sales"]]
    ended = fit(table[(table["item"] != 3) | (table["day"] <= DAYS[59])], roles=ROLES | {"known": ()})
    with pytest.warns(SapwoodWarning, match="runs to 2023-03-12, but 2 of .* item 3 at 2023-03-02"):
        found = ended.predict()
    assert found.groupby("item")["day"].min().to_dict() == {3: DAYS[60], 20: DAYS[70], 100: DAYS[70]}
    with pytest.warns(SapwoodWarning, match="rest on those older values"):
        assert np.abs(ended.predict(FUTURE)["prediction"] / FUTURE["sales"] - 1).max() < 0.5
    with pytest.warns(SapwoodWarning, match="no history for 2 of the series, such as store 'north', item 7"):
        assert np.isfinite(ended.predict(FUTURE[FUTURE["item"] == 20].assign(item=7))["prediction"]).all()


def weekly(times):
    return pd.DataFrame(
        {"id": np.repeat([5, 2], len(times)), "t": [*times] * 2, "y": np.arange(2.0 * len(times))}
    )


WEEKS = pd.date_range("2024-01-01", periods=14, freq="7D")
FRAMES = {
    "period": lambda table: table.assign(
        t=table["t"].dt.to_period("W-WED"), id=table["id"].astype("category")
    ),
    "zoned": lambda table: table.assign(
        t=table["t"].dt.tz_localize("Europe/Paris").dt.as_unit("s"), id=table["id"].astype("Int16")
    ),
    "objects": lambda table: table.assign(t=table["t"].dt.date, id=table["id"] > 3),
    "text": lambda table: table.astype({"t": str, "id": "string"}),
    "numbers": lambda table: table.assign(t=table["t"].dt.day_of_year.astype("uint8"), id=WEEKS[table["id"]]),
    "polars": lambda table: (
        pl.from_pandas(table).cast({"t": pl.Date, "id": pl.String}).cast({"id": pl.Enum(["5", "2", "x"])})
    ),
    "polars zoned": lambda table: pl.from_pandas(table).with_columns(
        pl.col("t").dt.cast_time_unit("ms").dt.replace_time_zone("Europe/Paris"), pl.col("id").cast(pl.UInt8)
    ),
    "arrow": lambda table: pa.table(
        {"id": pa.array(table["id"], pa.int16()), "t": pa.array(table["t"].dt.date), "y": table["y"]}
    ),
}


@pytest.mark.parametrize("convert", FRAMES.values(), ids=FRAMES)
def test_the_series_and_times_come_back_in_their_own_types_also_after_a_load(convert):
    rows = weekly(WEEKS).sort_values(["t", "id"], ignore_index=True)
    table = convert(rows)
    model = reloaded(fit(table[:24], 2, {"target": "y", "time": "t", "series": "id"}))
    expected = model.predict(table[24:])
    assert type(expected) is type(table)
    if isinstance(table, pd.DataFrame):
        same(expected[["id", "t"]], table[24:][["id", "t"]])
        same(model.predict(), expected.iloc[[0, 2, 1, 3]].reset_index(drop=True))
    else:
        in_order = expected.take([0, 2, 1, 3]) if isinstance(table, pa.Table) else expected[[0, 2, 1, 3]]
        assert model.predict().schema == expected.schema
        assert model.predict().equals(in_order)
    assert type(model.backtest_.by_series) is type(table)
    json.dumps(model.backtest_.to_dict(), allow_nan=False)


def test_one_series_may_be_a_dict_or_have_its_dates_in_the_index():
    days, values = [datetime.date(2024, 1, day) for day in range(1, 21)], [4.5] * 20
    expected = {"t": [datetime.datetime(2024, 1, 21)], "prediction": [4.5]}
    roles = {"target": "y", "time": "t"}
    assert fit({"t": days, "y": values}, 1, roles).predict().to_dict(as_series=False) == expected
    indexed = fit(pd.DataFrame({"y": values}, pd.DatetimeIndex(days, name="t")), 1, roles)
    assert indexed.predict().to_dict("list") == expected
    assert "no better than seasonal naive" in indexed.backtest_.verdict


def test_the_backtest_is_plain_figures_and_frames(model):
    backtest = model.backtest_
    assert backtest.beats_naive is True
    assert 0 < backtest.mase < backtest.naive_mase
    assert backtest.by_step["step"].tolist() == list(range(1, HORIZON + 1))
    same(backtest.by_series[["store", "item"]], PAST[["store", "item"]].drop_duplicates(ignore_index=True))
    assert backtest.by_series["mase"].mean() == pytest.approx(backtest.mase)
    assert {0.8, 0.9} <= backtest.coverage.keys()
    assert backtest.to_dict()["by_series"][0]["series"] == {"store": "north", "item": 3}
    assert "is better than seasonal naive" in repr(backtest)
    assert "store &#x27;north&#x27;" in backtest._repr_html_()
    assert (model.frequency_, model.seasons_) == ("day", (7, 364))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"known": ["sales"]}, SettingError, "'sales' is named more than once"),
        ({"series": "prediction"}, SettingError, "column 'prediction' of their own"),
        ({"target": PAST["sales"]}, SettingError, "target is the name of a column"),
        ({"target": "promo", "known": None}, DataError, "must be numbers, but 'promo' holds text"),
        ({"known": "prise"}, DataError, "did you mean 'price'"),
        (
            {"series": "store"},
            DataError,
            r"store 'north' for 2023-01-02.*differ in 'item'.*--series.*--repeats",
        ),
        ({"series": None}, DataError, "differ in 'store', 'item'"),
        *(({name: "price"}, TypeError, name) for name in ("sample_weight", "groups", "exposure")),
        ({"gaps": "zero"}, TypeError, "Pass gaps to the constructor"),
    ],
)
def test_wrong_roles_are_refused_by_name(change, error, message):
    with pytest.raises(error, match=message):
        fit(roles=ROLES | change)


def test_it_clones_pickles_and_saves(model):
    expected, fresh = model.predict(FUTURE, 0.9), clone(model)
    assert fresh.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        fresh.predict()
    noted = copy.copy(model)
    noted.metadata = {"run": 7}
    for again in (pickle.loads(pickle.dumps(noted)), reloaded(noted)):
        same(again.predict(FUTURE, 0.9), expected)
        assert (again.get_params(), again.metadata) == (model.get_params(), {"run": 7})
        assert again.backtest_.to_dict() == model.backtest_.to_dict()


def test_a_saved_tail_forecasts_as_the_whole_history_does():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.arange(3000), "y": random.normal(size=3000).cumsum()})
    model = fit(table, 3, {"target": "y", "time": "t"})
    assert len(model.model_.history.values) < 1500
    same(model.predict(coverage=0.9), model.predict(coverage=0.9, history=table))


def places_in(value, path=()):
    """The path to each array and whole number of a document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places_in(value[key], (*path, key))
    elif isinstance(value, np.ndarray) or type(value) is int:
        yield path


def test_a_file_with_any_array_cut_or_number_changed_is_refused_or_still_forecasts(model):
    model.save(file := io.BytesIO())
    document, n_refused = read_document(io.BytesIO(file.getvalue())), 0
    for *path, key in places_in(document["state"], ("state",)):
        holder = document
        for step in path:
            holder = holder[step]
        if "nodes" in path or "categories" in path:  # as in any tree model
            continue
        own = holder[key]
        for changed in [own[:-1]] if isinstance(own, np.ndarray) else [-1, 2**40]:
            holder[key] = changed
            write_document(file := io.BytesIO(), document)
            try:
                sapwood.load(io.BytesIO(file.getvalue())).predict(FUTURE, 0.9)
            except (DamagedModelError, DataError):
                n_refused += 1
        holder[key] = own
    assert n_refused > 40


@pytest.mark.parametrize("seasons", [[7, 10**9], list(range(7, 5000))], ids=["long", "many"])
def test_a_file_whose_seasons_are_past_the_limits_is_refused(model, seasons):
    model.save(file := io.BytesIO())
    document = read_document(io.BytesIO(file.getvalue()))
    document["state"]["forecast"]["layout"]["seasons"] = seasons
    write_document(file := io.BytesIO(), document)
    with pytest.raises(DamagedModelError, match="seasons are too"):
        sapwood.load(io.BytesIO(file.getvalue()))


def test_too_many_seasons_are_refused():
    with pytest.raises(SettingError, match="at most 10 lengths"):
        Forecaster(season=list(range(2, 5000))).fit(PAST, **ROLES)


@pytest.mark.filterwarnings("ignore:There is no history")
@pytest.mark.parametrize("role", ["future", "history"])
def test_a_long_horizon_for_very_many_new_series_is_refused(role):
    table = {"shop": [0] * 20, "t": range(20), "y": np.arange(20.0)}
    model = fit(table, 2000, {"target": "y", "time": "t", "series": "shop"})
    rows = {"shop": np.arange(30_000), "t": np.full(30_000, 20), "y": np.ones(30_000)}
    with pytest.raises(DataError, match="horizon of 2,000 for 30,000 series"):
        model.predict(**{role: rows})
