"""Segments, `compare`, and how results show themselves, through the public functions and the commands."""

import json
import pickle
import warnings
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup
from sklearn import metrics

import sapwood
from sapwood.cli.app import run

MARKUP = "<img src=x onerror=alert(1)>$a$\x1b[31m"
QUICK = {"model": "boosting", "set": {"n_estimators": 25, "learning_rate": 0.2}, "split": "random"}
TASKS = {
    "two classes": {"target": "answer", "weight": "weight", "pos_label": "no", "threshold": 0.4},
    "three classes": {"target": "grade", "task": "classification", "group": "query"},
    "number": {"target": "amount"},
    "counts": {"target": "claims", "exposure": "weight", "set": QUICK["set"] | {"loss": "poisson"}},
    "ranking": {"target": "grade", "query": "query"},
    "survival": {"target": "days", "event": "event"},
}


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore", category=sapwood.SapwoodWarning):
        yield


def table(task, seed, n_rows=1500):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, n_rows))
    weight, signal = random.uniform(0.5, 2, n_rows), x + z
    known = {
        "answer": np.where(signal + noise > 0, "yes", "no"),
        "grade": np.clip(signal + noise + 1, 0, 2).round().astype(int),
        "amount": signal + noise,
        "claims": random.poisson(weight * np.exp(signal / 2)),
        "days": random.exponential(np.exp(-signal)),
        "event": random.random(n_rows) < 0.8,
        "query": np.arange(n_rows) // 10,
        "weight": weight,
    }
    region = random.choice(["north", "south", MARKUP], n_rows)
    used = {name: cells for name, cells in known.items() if name in TASKS[task].values()}
    return pl.DataFrame({"x": x, "z": z, "region": region} | used)


def trained(task, **more):
    return sapwood.train(
        table(task, 0), **(QUICK | TASKS[task] | {"ignore": ["region"], "cv": "holdout"} | more)
    )


@pytest.mark.parametrize("task", TASKS)
def test_a_level_is_scored_as_its_rows_alone_and_a_lost_column_loses(task):
    model, new = trained(task).model, table(task, 1)
    result = sapwood.evaluate(model, new, by=["region", "x"])
    levels = json.loads(json.dumps(result.to_dict(), allow_nan=False))["segments"]
    alone, south = sapwood.evaluate(model, new.filter(region="south")), levels["region"]["south"]
    assert south["rows"] == alone.to_dict()["rows"]
    assert south["metrics"] == pytest.approx(alone.metrics)
    assert south["standard_errors"] == pytest.approx(alone.standard_errors)
    assert [level["rows"] for level in levels["x"].values()] == [300] * 5
    assert len(result.segments.to_frame()) == 8

    poorer = trained(task, ignore=["region", "z"]).model
    found = sapwood.compare(model, poorer, new)
    assert found.verdict == "worse" and sapwood.compare(poorer, model, new).verdict == "better"
    assert found.champion == pytest.approx(result.metrics)
    assert found.challenger == pytest.approx(sapwood.evaluate(poorer, new).metrics)
    assert all(error > 0 for error in found.standard_errors.values())
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["changed_rows"] == len(found.changed) > 0
    for shown in (result, result.segments, found):
        assert ElementTree.fromstring(shown.plot().svg).findall(".//{*}circle")
    assert "The challenger is worse" in found.report().html


@pytest.mark.parametrize("task", TASKS)
def test_train_scores_the_levels_of_an_ignored_column_on_its_cross_validated_rows(task):
    levels = trained(task, by="region", cv=2).to_dict()["segments"]["region"]
    assert {name: level["rows"] for name, level in levels.items()} == Counter(table(task, 0)["region"])


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_train_finds_the_cells_of_its_scored_rows_and_fits_the_same_model(form, tmp_path, monkeypatch):
    monkeypatch.setattr("sapwood.workflow.training.opening.STREAMED_CELLS", 100)
    rows = table("number", 0).with_columns(amount=pl.when(pl.col("z") < 1).then("amount"))
    data = rows = rows.with_columns(sign=pl.when(pl.col("amount") > 0).then(pl.lit("up")))
    if form != "frame":
        getattr(rows, f"write_{form}")(data := tmp_path / f"rows.{form}")
    settings = QUICK | {"ignore": "sign", "cv": "holdout", "split": "auto"}
    result = sapwood.train(data, "amount", by=["sign,amount"], **settings)
    levels = result.segments["sign"]
    assert levels["up"]["actual"] > 0.5 and levels["missing"]["actual"] < -0.5
    assert sum(level["rows"] for level in levels.values()) == result.to_dict()["held_out_rows"]
    assert result.metrics == sapwood.train(data, "amount", **settings).metrics


def test_segments_of_folds_use_the_out_of_fold_predictions():
    rows = table("number", 0, 300)
    result = sapwood.train(rows, "amount", model="tree", cv=3, by="region")
    south = rows.hstack(result.out_of_fold).filter(region="south")
    expected = metrics.mean_absolute_error(south["amount"], south["prediction"])
    assert result.segments["region"]["south"]["metrics"]["mae"] == pytest.approx(expected)
    assert 'id="segments"' in result.report().html


def test_the_rates_of_two_classes_follow_the_positive_class_the_threshold_and_the_weights():
    model, new = trained("two classes").model, table("two classes", 1)
    levels = sapwood.evaluate(model, new, by="region").segments["region"]
    for name, level in levels.items():
        rows = new.filter(region=name)
        (found, missed), (false, right) = metrics.confusion_matrix(
            rows["answer"], model.predict(rows), sample_weight=rows["weight"], normalize="all"
        )
        expected = {
            "flagged": found + false,
            "flagged_ratio": (found + false) / max(own["flagged"] for own in levels.values()),
            "false_positive_rate": false / (false + right),
            "false_negative_rate": missed / (found + missed),
            "actual": found + missed,
            "expected": np.average(model.predict_proba(rows)[:, 0], weights=rows["weight"]),
        }
        assert {key: level[key] for key in expected} == pytest.approx(expected)


def test_each_model_decides_by_its_own_threshold_under_one_positive_class():
    old, new = trained("two classes").model, trained("two classes", pos_label="yes", threshold=0.3).model
    rows = table("two classes", 1)
    found, before, after = sapwood.compare(old, new, rows), old.predict(rows), new.predict(rows)
    assert sorted(found.changed["row"]) == np.flatnonzero(before != after).tolist()
    assert found.changed["challenger"].to_list() == after[found.changed["row"]].tolist()
    recall = metrics.recall_score(rows["answer"], after, pos_label="no", sample_weight=rows["weight"])
    assert found.challenger["recall"] == pytest.approx(recall)
    paid = sapwood.compare(old, new, rows, gain=10, cost=1)
    assert (found.verdict, paid.verdict, paid.metric) == ("undecided", "worse", "profit")


def test_copies_make_a_difference_no_surer_once_they_are_grouped():
    old, new = trained("number").model, trained("number", seed=1, model="tree", set={"max_depth": 4}).model
    rows = table("number", 1, 300).with_row_index("customer")
    copied = sapwood.compare(old, new, pl.concat([rows] * 9), group="customer")
    assert copied.standard_errors == pytest.approx(sapwood.compare(old, new, rows).standard_errors)


def test_the_deciding_metric_may_be_named_as_in_train():
    model, rows = trained("number").model, table("number", 1)
    assert sapwood.compare(model, model, rows, metric="neg_mean_absolute_error").metric == "mae"


def test_what_cannot_be_compared_is_refused_by_name():
    model, rows = trained("number").model, table("number", 1)
    with pytest.raises(sapwood.SettingError, match="regression and the challenger for ranking"):
        sapwood.compare(model, trained("ranking").model, rows)
    with pytest.raises(sapwood.SettingError, match="'amount' and the challenger 'claims'"):
        sapwood.compare(model, trained("counts").model, rows)
    with pytest.raises(sapwood.SettingError, match="one of 'rmse', 'mae', 'r2', not 'auc'"):
        sapwood.compare(model, model, rows, metric="auc")
    with pytest.raises(sapwood.SapwoodError, match="did you mean 'region'"):
        sapwood.evaluate(model, rows, by="regoin")


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table("two classes", 1).write_csv("new.csv")
    trained("two classes", out="good.sapwood")
    trained("two classes", ignore=["region", "z"], out="poor.sapwood")
    compare = ["compare", "good.sapwood", "poor.sapwood", "new.csv", "--report", "page.html"]
    assert [run(compare), run([*compare, "--fail-if-worse"])] == [0, 3]
    assert "The challenger is worse: AUC" in capsys.readouterr().out
    assert run(["compare", "poor.sapwood", "good.sapwood", "new.csv", "--fail-if-worse", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["verdict"] == "better"
    assert run(["evaluate", "good.sapwood", "new.csv", "--by", "region,x", "--report", "page.html"]) == 0
    printed = capsys.readouterr().out
    assert "By 'region':" in printed and "By 'x':" in printed and "\x1b" not in printed
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    assert "<img src=x" in page.find(id="segments").text and not page.find("img")


def test_the_worst_segment_is_where_the_model_is_lost_not_where_amounts_are_large():
    random = np.random.default_rng(0)
    x, noise, lost = random.normal(size=(3, 6000))
    size, shop = random.choice(["small", "large"], 6000), random.choice(list("abcdef"), 6000)
    y = np.where(size == "large", 10, 1) * (np.where(shop == "c", lost, x) + noise / 4)
    X = pl.DataFrame({"x": x, "size": size, "shop": shop})
    model = sapwood.GradientBoostingRegressor(n_estimators=60, learning_rate=0.2, max_depth=4)
    page = BeautifulSoup(model.fit(X[:4000], y[:4000]).report(X[4000:], y[4000:]).html, "html.parser")
    lines = page.select("#errors table.figures > tr")
    assert [[cell.text for cell in line("td")[:2]] for line in lines] == [["shop", "c"]]


def test_every_result_is_short_at_a_prompt_and_keeps_text_as_text():
    rows = table("two classes", 0, 300).drop("weight").rename({"x": MARKUP, "answer": MARKUP + "!"})
    result = sapwood.train(rows, MARKUP + "!", cv="holdout")
    model, X, y = result.model, rows.drop(MARKUP + "!"), rows[MARKUP + "!"]
    scored = sapwood.evaluate(model, rows, by="region")
    results = [result, scored, scored.segments, sapwood.compare(model, model, rows), model.drift(X)]
    results += [model.explain(X), model.explain(X[:1]), model.permutation_importance(X, y), model.schema_]
    for shown in (*results, model.leaderboard_):
        assert len(repr(shown)) < 220 and repr(shown).isprintable()
        page = BeautifulSoup(shown._repr_html_(), "html.parser")
        assert {tag.name for tag in page()} <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert "<img src=x" in page.text or shown is model.leaderboard_
        assert len(shown.to_frame())
        if shown is not model.schema_:
            assert "<img" not in (svg := shown.plot().svg) and len(ElementTree.fromstring(svg)) > 3
    board = model.leaderboard_
    assert isinstance(board, list) and board == list(board) == pickle.loads(pickle.dumps(board))
    assert board.to_frame()["loss"].to_list() == [entry.loss for entry in board]
    assert pickle.loads(pickle.dumps(scored.segments))._repr_html_() == scored.segments._repr_html_()
