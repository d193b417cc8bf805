"""The rules for rows hold alike in memory and streamed."""

import datetime
import warnings

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.workflow.training import opening

QUICK = {"model": "boosting", "set": {"n_estimators": 5, "early_stopping": False}, "split": "random"}
X = np.random.default_rng(0).normal(size=200)
TABLE = pl.DataFrame({"x": X, "y": X + np.arange(200) % 3, "w": 1.0 + np.arange(200) % 2})


@pytest.fixture(params=[2**24, 0], ids=["in memory", "streamed"])
def train(request, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "STREAMED_CELLS", request.param)

    def train(table, **keywords):
        table.head(100).write_parquet(tmp_path / "a.parquet")
        table.tail(-100).write_parquet(tmp_path / "b.parquet")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = sapwood.train(tmp_path, "y", **(QUICK | keywords))
        return result, " ".join(str(warning.message) for warning in caught)

    return train


def test_rows_without_a_target_or_a_weight_are_dropped_and_counted(train):
    y, w = TABLE["y"].clone().scatter([0, 150], None), TABLE["w"].clone().scatter(range(100), 0.0)
    table = TABLE.with_columns(y, w.scatter(150, None))  # an unused row's weight is not checked
    result, said = train(table, weight="w")
    assert "Dropped 2 rows where the target" in said
    assert "Dropped 99 rows with a weight of zero" in said
    left = table.tail(100).drop_nulls()
    direct = sapwood.GradientBoostingRegressor(random_state=0, **QUICK["set"])
    direct.fit(left[["x"]], left["y"], left["w"])
    assert np.array_equal(result.model.predict(TABLE), direct.predict(TABLE))


@pytest.mark.parametrize(
    ("weight", "message"), [(-1.0, "negative"), (None, "missing"), (0.0, "All sample weights are zero")]
)
def test_bad_weights_are_refused(train, weight, message):
    with pytest.raises(sapwood.DataError, match=message):
        train(TABLE.with_columns(w=pl.lit(weight, pl.Float64)), weight="w")


def test_with_one_group_left_to_train_on_inner_splits_go_by_rows(train):
    result, _ = train(TABLE.with_columns(site=pl.int_range(200) < 60), group="site")
    assert result.to_dict()["held_out_rows"] == 60


def test_dates_can_be_classes(train):
    days = [datetime.date(2024, 1, 1 + int(x > 0)) for x in X]
    result, _ = train(TABLE.with_columns(y=pl.Series(days)), task="classification")
    assert result.model.classes_.tolist() == ["2024-01-01", "2024-01-02"]
