"""Ranking and survival from end to end: commands, files, parts, explanations and exports."""

import duckdb
import numpy as np
import polars as pl
import pytest

from sapwood import GradientBoostingRanker, GradientBoostingSurvival, SettingError, evaluate, load, train
from sapwood.workflow.training import opening
from tests.cli.conftest import sapwood  # noqa: F401
from tests.data.streaming.tables import SETTLED, assert_same_model, write_parts

QUICK = SETTLED | {"n_estimators": 8, "early_stopping": True, "max_leaf_nodes": 6}
TASKS = [("grade", "query", "search", "ndcg_at_10"), ("days", "event", "died", "harrell_c")]


def order_table(n_rows=900):
    random = np.random.default_rng(0)
    x, noise, shop = *random.normal(size=(2, n_rows)), random.integers(30, size=n_rows)
    columns = {"x": x, "noise": noise, "shop": [f"s{own}" for own in shop]}
    level = x + np.sin(shop) / 2 + random.normal(size=n_rows) / 2
    columns |= {"grade": np.digitize(level, [0, 1, 2]), "search": random.integers(60, size=n_rows)}
    return pl.DataFrame(columns | {"days": np.exp(3 - level), "died": random.random(n_rows) < 0.7})


def table_for(target, column):
    return order_table().select("x", "noise", "shop", target, column)


@pytest.mark.parametrize(("target", "role", "column", "metric"), TASKS)
def test_the_commands(sapwood, tmp_path, target, role, column, metric):  # noqa: F811
    table = table_for(target, column)
    table.write_csv(tmp_path / "t.csv")
    table.rename({column: "other"}).write_csv(tmp_path / "u.csv")
    trained = sapwood(f"train t.csv --target {target} --{role} {column} --set n_estimators=10 --json").json()
    assert trained["task"] == sapwood("info t.sapwood --json").json()["task"] in ("ranking", "survival")
    assert list(trained["columns"]) == ["x", "noise", "shop"]
    assert trained["metrics"][metric] > trained["baseline"][metric] + 3 * trained["standard_errors"][metric]
    model = load(tmp_path / "t.sapwood")
    scored = sapwood("evaluate t.sapwood t.csv --json --report r.html").json()
    assert scored["metrics"] == {metric: pytest.approx(model.score(table, table[target]))}
    assert f"{scored['metrics'][metric]:.3f}" in (tmp_path / "r.html").read_text()
    assert f"pass --{role}" in sapwood("evaluate t.sapwood u.csv", status=1).err
    assert "higher is better" in sapwood(f"evaluate t.sapwood u.csv --{role} other").out
    assert f"for {'score' if role == 'query' else 'risk'}." in sapwood("explain t.sapwood u.csv --row 1").out
    assert "is for regression" in sapwood("predict t.sapwood u.csv --interval 0.9", status=1).err
    sapwood("predict t.sapwood u.csv --out p.csv")
    np.testing.assert_allclose(pl.read_csv(tmp_path / "p.csv")["prediction"], model.predict(table))


@pytest.mark.parametrize(("target", "role", "column", "metric"), TASKS)
def test_parts_give_the_model_of_the_whole_table(tmp_path, monkeypatch, target, role, column, metric):
    table = table_for(target, column)
    write_parts(table, tmp_path, [7, 400])
    whole = train(table, target, set=QUICK, **{role: column})
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    streamed = train(tmp_path, target, set=QUICK, **{role: column})
    assert_same_model(streamed.model, whole.model)
    assert streamed.metrics == pytest.approx(whole.metrics)
    if role == "query":
        held_out = whole._scoring.examples.by_role["query"].cast(int).unique()
        assert table[column].is_in(held_out.implode()).sum() == whole.to_dict()["held_out_rows"]


@pytest.mark.parametrize(("target", "role", "column", "metric"), TASKS)
def test_explanations_exports_and_the_report(tmp_path, target, role, column, metric):
    table = table_for(target, column)
    X, y = table.drop(target), table[target]
    kind = GradientBoostingRanker if role == "query" else GradientBoostingSurvival
    model = kind(**QUICK, random_state=0).fit(X, y, column)
    scores, explained = model.predict(X), model.explain(X)
    np.testing.assert_allclose(explained.base_value + explained.values.sum(axis=1), scores, atol=1e-9)
    table.drop(column).write_parquet(tmp_path / "t.parquet")
    with duckdb.connect() as database:
        database.read_parquet(str(tmp_path / "t.parquet")).create_view("t")
        np.testing.assert_allclose(np.ravel(database.sql(model.to_sql()).fetchall()), scores, atol=1e-12)
    importance = model.permutation_importance(X, y)
    assert (importance.metric, importance.loss) == (metric, pytest.approx(model.score(X, y)))
    assert importance.values[0] > max(5 * importance.standard_errors[0], 5 * importance.values[1])
    assert "clearly better than that" in model.report(X, y).verdict
    assert evaluate(model, table).metrics[metric] == pytest.approx(model.score(X, y))
    again = kind(**model.best_params_).fit(X, y, column)
    np.testing.assert_array_equal(again.predict(X), scores)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"query": "search", "event": "died"}, "query.* cannot go with .*event"),
        ({"query": "search", "model": "forest"}, "needs .*boosting"),
        ({"event": "died", "time": "x"}, "is the target"),
        ({"event": "died", "offset": "x"}, "cannot go with .*offset"),
        ({"event": "died", "task": "classification"}, "cannot go with .*task"),
        ({"model": GradientBoostingRanker()}, "GradientBoostingRanker needs .*query"),
    ],
)
def test_what_cannot_work_is_refused(keywords, message):
    with pytest.raises(SettingError, match=message):
        train(order_table(), "grade", **keywords)


def test_an_export_of_a_ranker_refuses_intervals_by_its_task():
    table = {"price": [1, 2, 3, 4] * 10}
    ranker = GradientBoostingRanker(n_estimators=1).fit(table, [1, 1, 0, 0] * 10, query=np.arange(40) // 4)
    with pytest.raises(ValueError, match="this is a ranking model"):
        ranker.to_sql(interval=0.9)
