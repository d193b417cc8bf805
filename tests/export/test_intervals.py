import functools

import numpy as np
import onnxruntime
import polars as pl
import pytest

import sapwood
from sapwood.export.parts import spread_model
from sapwood.export.parts import tested_features as features_in

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def table(n_rows, seed, shops):
    random = np.random.default_rng(seed)
    x, shop = random.normal(size=n_rows), random.integers(len(shops), size=n_rows)
    X = pl.DataFrame({"x": np.where(x > 1.5, np.nan, x), "shop": [shops[at] for at in shop]})
    return X, np.exp(x / 2 + shop / 3 + random.normal(size=n_rows) * (0.1 + shop % 2))


@functools.cache
def calibrated(loss, has_zeros):
    X, y = table(600, 0, ["a", "b", None, "c"])
    y = y.round() if has_zeros else y
    model = sapwood.GradientBoostingRegressor(loss=loss, n_estimators=4, max_leaf_nodes=4)
    return model.fit(X[:300], y[:300]).calibrate(X[300:], y[300:])


@pytest.mark.parametrize(
    ("loss", "has_zeros"), [("squared_error", False), ("poisson", False), ("poisson", True)]
)
def test_bounds_agree_with_predict_interval(agrees, loss, has_zeros):
    model, (rows, _) = calibrated(loss, has_zeros), table(200, 1, ["a", "b", None, "c", "unseen"])
    intervals = model.model_.intervals
    assert intervals.is_log == (loss == "poisson" and not has_zeros)
    assert {*range(intervals.n_inputs)} <= {*features_in(spread_model(intervals))}
    assert len(intervals.features) and intervals.encodings and intervals.support.is_whole == has_zeros
    assert (model.predict_interval(rows, 0.9) == 0).any() != intervals.is_log
    agrees(model, rows, interval=0.9)


@functools.cache
def over_time():
    """A share that grows with the days until it is full."""
    days, random = np.arange(500), np.random.default_rng(0)
    X = pl.DataFrame({"day": np.datetime64("2024-01-01") + days, "x": random.random(500)})
    y = np.minimum((0.1 + days / 1000 + X["x"].to_numpy()) * random.normal(1, 0.03, 500), 1.2)
    model = sapwood.GradientBoostingRegressor(n_estimators=9, learning_rate=0.5, max_leaf_nodes=6)
    return model.fit(X[:200], y[:200]).calibrate(X[200:], y[200:], time="day"), X


def test_bounds_with_a_trend_and_a_cap_agree(agrees):
    model, X = over_time()
    rows = pl.concat([X[::5], pl.DataFrame({"day": [None], "x": [0.5]}, X.schema)])
    assert model.model_.intervals.trend.drift > 0 and model.predict_interval(rows).max() == 1.2
    agrees(model, rows, interval=0.9)


def test_bounds_that_grow_with_the_prediction_agree(agrees):
    X = pl.DataFrame({"x": np.linspace(0, 4, 80)})
    y = np.exp(X["x"].to_numpy()) * np.random.default_rng(0).gamma(9, 1 / 9, 80)
    model = sapwood.DecisionTreeRegressor(max_depth=3).fit(X[::2], y[::2]).calibrate(X[1::2], y[1::2])
    assert model.model_.intervals.power and not model.model_.intervals.spread.n_trees
    agrees(model, X, interval=0.9)


def test_the_bounds_are_named_as_in_predict(tmp_path):
    model = calibrated("squared_error", False)
    model.to_onnx(tmp_path / "m.onnx", interval=0.8)
    outputs = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_outputs()
    assert [own.name for own in outputs] == ["prediction", "lower", "upper"]
    assert 'AS "upper"' in model.to_sql(interval=0.8)


@pytest.mark.parametrize(
    ("kind", "interval", "message"),
    [
        (sapwood.DecisionTreeClassifier, 0.9, "predicts classes"),
        (sapwood.DecisionTreeRegressor, 0.9, "call calibrate"),
        (sapwood.DecisionTreeRegressor, 90, "between 0 and 1"),
    ],
)
def test_an_interval_that_the_model_cannot_give_is_refused(kind, interval, message, tmp_path):
    model = kind().fit({"x": [1, 2]}, [0, 1])
    for export in (model.to_sql, functools.partial(model.to_onnx, tmp_path / "m.onnx")):
        with pytest.raises(sapwood.SapwoodError, match=message):
            export(interval=interval)
