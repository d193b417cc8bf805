import datetime
import doctest
import inspect
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor

import sapwood
from sapwood.cli import main
from sapwood.runtime.progress import reporting
from sapwood.workflow.frames import as_polars
from sapwood.workflow.training import opening
from tests.data.streaming.tables import assert_same_model

QUICK = {"n_estimators": 10, "learning_rate": 0.3, "early_stopping": False}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    size, city = random.uniform(1, 99, 200).round(1), random.choice(["Oslo", "Rome", "Bern"], 200)
    price = (size * 10 + 500 * (city == "Oslo") + random.normal(0, 30, 200)).round(2)
    table = pl.DataFrame({"shop": np.arange(200) // 4, "size": size, "city": city, "price": price})
    table.write_csv("all.csv")
    table[:120].write_parquet("part-0.parquet")
    table[120:].write_parquet("part-1.parquet")
    return table


def train(data, **keywords):
    return sapwood.train(data, **{"target": "price", "model": "boosting", "set": QUICK} | keywords)


def test_every_form_of_data_gives_the_commands_result(table, capsys):
    flags = [f"--set={name}={value}" for name, value in QUICK.items()]
    main([*"train all.csv --target price --model boosting --group shop --json".split(), *flags])  # noqa: SIM905
    printed = json.loads(capsys.readouterr().out) | {"model_file": None}
    paths = ["all.csv", "part-*.parquet", ["part-0.parquet", "part-1.parquet"]]
    for data in [*paths, table, table.lazy(), table.to_pandas(), table.to_arrow()]:
        result = train(data, group="shop")
        assert result.to_dict() == printed
        assert (result.metrics, result.baseline) == (printed["metrics"], printed["baseline"])
        assert_same_model(result.model, sapwood.load("all.sapwood"))
    assert capsys.readouterr() == ("", "")


def test_an_estimator_is_cloned_and_fitted_as_its_own_fit_would(table, tmp_path):
    given = sapwood.GradientBoostingRegressor(**QUICK, subsample=0.5, random_state=3)
    before = set(tmp_path.iterdir())
    result = sapwood.train(table, target="price", model=given, ignore="shop")
    assert not hasattr(given, "model_") and set(tmp_path.iterdir()) == before
    given.fit(table["size", "city"], table["price"])
    assert np.array_equal(result.model.predict(table), given.predict(table))


def test_an_estimator_decides_the_task(table):
    stars = table.with_columns(price=(pl.col("size") // 20).cast(int))
    with pytest.warns(sapwood.LeakageWarning):
        assert "rmse" in train(stars, model=sapwood.GradientBoostingRegressor()).metrics


def test_evaluate_takes_a_model_or_its_file_and_agrees_with_scikit_learn(table):
    trained, new = train(table[:150], out="m.sapwood"), table[150:]
    expected = metrics.mean_absolute_error(
        new["price"], trained.model.predict(new), sample_weight=new["size"]
    )
    new.write_csv("new.csv", separator=";", include_header=False)
    for result in (
        sapwood.evaluate(trained.model, new.to_pandas(), weight="size"),
        sapwood.evaluate("m.sapwood", "new.csv", weight="size", no_header=True),
        sapwood.evaluate("m.sapwood", "new.csv", weight="size", header=False),
    ):
        assert result.metrics["mae"] == pytest.approx(expected)
        assert 0 < result.standard_errors["mae"] < expected < result.baseline["mae"]
        assert_same_model(result.model, trained.model)


def test_reports(table, tmp_path):
    assert "a random fifth" in train("all.csv").report().html
    result = train(table, no_score=True)
    assert result.metrics == result.standard_errors == result.baseline == {}
    with pytest.raises(sapwood.SapwoodError, match="nothing to report"):
        result.report()
    sapwood.evaluate(result.model, table, report="r.html")
    assert "price" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("form", ["streamed", "frame"])
def test_an_interrupted_fit_resumes_from_its_checkpoint(table, tmp_path, monkeypatch, form):
    data, expected, rounds = "part-*.parquet" if form == "streamed" else table, train(table), []
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)

    def interrupt(stage, done, total):
        rounds.append(stage)
        if rounds.count("Boosting") == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), reporting(interrupt):
        train(data, checkpoint="c")
    assert ("Reading" in rounds) == (form == "streamed")
    with pytest.raises(sapwood.SettingError, match="other files or settings"):
        train(table.reverse(), checkpoint="c")
    resumed = train(data, checkpoint="c")
    assert resumed.metrics == expected.metrics and not (tmp_path / "c").exists()
    assert_same_model(resumed.model, expected.model)


def test_a_frame_is_boosted_on_workers_to_the_same_model(table):
    assert_same_model(train(table, workers=1, no_score=True).model, train(table, no_score=True).model)


def test_a_pandas_frame_keeps_its_types(table):
    days = pd.date_range("2024-03-01", periods=200, tz="Europe/Oslo")
    frame = table.to_pandas().assign(
        shop=lambda own: (own.shop % 5).astype("category"),
        day=days,
        wait=pd.to_timedelta(np.arange(200) % 7, "h").as_unit("s"),
        count=pd.array([None, 1, 2, 3] * 50, "Int64"),
        open=pd.array([None, True, False, True] * 50, "boolean"),
        mixed=[None, 1, "a", "b"] * 50,
    )
    direct = sapwood.GradientBoostingRegressor(**QUICK, random_state=0)
    direct.fit(frame.drop(columns="price"), frame["price"])
    frame["nested"] = [[1]] * 200
    result = train(frame, ignore=["nested"])
    assert [own.kind for own in result.model.schema_.columns] == [own.kind for own in direct.schema_.columns]
    assert np.array_equal(result.model.predict(frame), direct.predict(frame))
    assert as_polars(frame)[0]["day"].to_list() == days.to_list()
    with pytest.raises(sapwood.DataError, match="nested"):
        train(frame)


def test_the_report_shows_the_last_day_of_9999_in_any_zone(table):
    ends = [datetime.datetime(9999, 12, 31, 23), datetime.datetime(2024, 1, 1)]
    until = pl.Series([ends[size > 50] for size in table["size"]]).dt.replace_time_zone("UTC")
    zoned = table.drop("size").with_columns(until=until.dt.convert_time_zone("Asia/Tokyo"))
    assert "until" in train(zoned).report().html


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": "tree", "checkpoint": "c"}, "cannot use checkpoint=; pass model="),
        ({"model": "auto"}, "pass model='boosting'"),
        ({"ignore": ["price"]}, "cannot also be in ignore="),
        ({"out": "all.csv"}, "choose another out="),
        ({"task": "guess"}, "task= is 'classification' or"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"time_limit": "1"}, "time_limit must be a number"),
        ({"model": DecisionTreeRegressor()}, "a Sapwood classifier or regressor"),
        ({"model": sapwood.AutoRegressor}, "a Sapwood classifier or regressor"),
        ({"model": sapwood.GradientBoostingRanker, "query": "shop"}, "a Sapwood classifier or regressor"),
        ({"target": ["price", "size"]}, "target= takes the name of one column of the table, not a list"),
        ({"weight": np.ones(200)}, "weight= takes the name of one column"),
        ({"set": ["max_depth=3"]}, "set= takes a dict"),
        ({"text": "city", "group": "city"}, "cannot be in both text= and group="),
        ({"model": sapwood.AutoRegressor(), "task": "classification"}, "is for regression"),
    ],
)
def test_messages_name_keywords(table, keywords, message):
    with pytest.raises(sapwood.SettingError, match=message) as caught:
        train("all.csv", **keywords)
    assert "--" not in str(caught.value)


@pytest.mark.filterwarnings("ignore::sapwood.LeakageWarning")
@pytest.mark.parametrize("name", ["train", "evaluate"])
def test_the_docstrings_examples_run(name):
    failed, attempted = doctest.testmod(inspect.getmodule(getattr(sapwood, name)))
    assert attempted and not failed


def test_a_warning_points_at_the_call(table):
    with pytest.warns(sapwood.SapwoodWarning, match="weight of zero") as caught:
        train(table, weight="shop")
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("streamed_cells", [0, opening.STREAMED_CELLS])
def test_one_column_of_dates_can_be_both_group_and_time(table, monkeypatch, streamed_cells):
    monkeypatch.setattr(opening, "STREAMED_CELLS", streamed_cells)
    table.with_columns(pl.col("shop").cast(pl.Date)).write_csv("days.csv")
    by_both = train("days.csv", group="shop", time="shop")
    assert by_both.metrics == train("days.csv", time="shop", ignore="shop").metrics


def test_wrong_arguments(table):
    with pytest.raises(TypeError, match="did you mean 'separator'"):
        train(table, seperator=";")
    with pytest.raises(TypeError, match="did you mean 'group'"):
        train(table, groups="shop")
    with pytest.raises(sapwood.DataError, match="no column '1'"):
        train(table, ignore=1)
    with pytest.raises(NotFittedError):
        sapwood.evaluate(sapwood.AutoRegressor(), table)
    with pytest.raises(sapwood.SettingError, match="Sapwood's own"):
        sapwood.evaluate(table, "all.csv")
