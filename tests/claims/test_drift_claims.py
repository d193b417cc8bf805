"""Drift is found where a known process changed, and nowhere else."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.explain.drift import measure_drift
from sapwood.workflow.training import opening

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

SAVED = Path(__file__).parents[1] / "model" / "saved"
START = np.datetime64("2024-01-01")
QUICK = {"n_estimators": 3, "early_stopping": False}


def labels(codes):
    return [f"kind {code}" for code in codes]


def population(random, n_rows):
    def share(probability):
        return random.random(n_rows) < probability

    return pl.DataFrame(
        {
            "normal": random.normal(size=n_rows),
            "claim": share(0.02) * random.lognormal(5, 1, n_rows),
            "balance": share(0.05) * random.normal(0, 300, n_rows),
            "fee": share(0.03) * 9.5,
            "limit": np.where(share(0.96), 5000, random.uniform(100, 900, n_rows)),
            "lab": np.where(share(0.97), np.nan, random.normal(90, 15, n_rows)),
            "layered": np.where(share(0.6), np.nan, np.where(share(0.9), -1, random.gamma(3, 50, n_rows))),
            "alert": share(0.01),
            "plan": labels(random.choice(4, n_rows, p=[0.5, 0.3, 0.185, 0.015])),
            "shop": labels(random.integers(0, 400, n_rows)),
            "item": labels(random.zipf(1.3, n_rows)),
            "fault": labels(share(0.03) * random.integers(1, 5, n_rows)),
            "opened": START + random.integers(0, 700, n_rows),
        }
    )


def stump(X, **arguments):
    return sapwood.DecisionTreeRegressor(max_depth=1, **arguments).fit(X, np.arange(len(X)) % 7)


@pytest.fixture(scope="module")
def fitted():
    return stump(population(np.random.default_rng(0), 8000)), population(np.random.default_rng(1), 3000)


def code(name):
    return pl.col(name).str.slice(5).cast(pl.Float64)


def unless(name, value, changed):
    return pl.when(pl.col(name) == value).then(pl.col(name)).otherwise(changed)


@pytest.mark.parametrize("n_trained", [40, 400, 6000])
def test_fresh_rows_raise_no_alarm(n_trained):
    random = np.random.default_rng(n_trained)
    fresh = population(random, 20_000)
    for _ in range(4):
        model = stump(population(random, n_trained))
        for n_rows in (1, 10, 100, 1000, 20_000):
            assert model.drift(fresh.sample(n_rows, seed=int(random.integers(10**9)))).drifted == []


@pytest.mark.parametrize(
    ("name", "changed", "words"),
    [
        ("claim", pl.col("claim") / 100, "apart from 0, "),
        ("claim", pl.col("claim") * 2.2, "apart from 0, "),
        ("claim", pl.lit(0.0), "0: "),
        ("balance", pl.col("balance") / 1000, ""),
        ("fee", pl.col("fee") / 100, "9.5"),
        ("limit", unless("limit", 5000, pl.col("limit") / 10), "below"),
        ("lab", pl.col("lab") / 2, "below"),
        ("layered", unless("layered", -1, pl.col("layered") / 3), "above -1"),
        ("alert", pl.lit(False), "100% now"),
        ("fault", pl.col("fault").replace("kind 3", "kind 4"), "kind 3"),
        ("opened", pl.col("opened").dt.offset_by("-1y"), "below 2024-01-0"),
    ],
)
def test_a_change_in_a_small_part_of_a_column_is_found(fitted, name, changed, words):
    model, X = fitted
    found = model.drift(X.with_columns(changed.alias(name)))
    assert found.drifted == [name]
    assert words in found.columns[name].change and found.columns[name].psi >= 0.1


@pytest.mark.parametrize(
    ("name", "stays"),
    [
        ("plan", code("plan") != 3),
        ("shop", code("shop") % 2 == 0),
        ("shop", code("shop") >= 40),
        ("item", ~code("item").is_between(10, 30)),
    ],
)
def test_vanished_categories_are_found(fitted, name, stays):
    model, X = fitted
    assert model.drift(X.filter(stays)).drifted == [name]
    replaced = X.with_columns(pl.when(stays).then(name).otherwise(pl.col(name) + " (new)"))
    assert model.drift(replaced).drifted == [name]


def test_vanished_categories_are_counted(fitted):
    model, X = fitted
    change = model.drift(X.filter(code("shop") >= 100)).columns["shop"].change
    assert int(change.split("about ")[1].split()[0]) == pytest.approx(100, abs=10)


def test_small_real_changes_are_no_drift(fitted):
    model, _ = fitted
    X = population(np.random.default_rng(2), 50_000).filter(code("shop") != 7)
    assert model.drift(X.with_columns(pl.col("normal") + 0.1, pl.col("claim") * 1.03)).drifted == []


def notes(random, n_rows, draw, language="a"):
    lengths = random.integers(4, 14, n_rows)
    words = np.char.add(language, draw(random, lengths.sum()).astype(str))
    return [" ".join(text) for text in np.split(words, np.cumsum(lengths)[:-1])]


VOCABULARIES = {
    "tiny": lambda random, size: random.integers(0, 8, size),
    "natural": lambda random, size: random.zipf(1.25, size),
    "flat": lambda random, size: random.integers(0, 2000, size),  # where training's own words flatter most
}


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("draw", VOCABULARIES.values(), ids=VOCABULARIES)
def test_texts_in_unknown_words_are_found_and_fresh_ones_are_not(draw, copies):
    random = np.random.default_rng(0)
    model = stump(pl.DataFrame({"note": notes(random, 600, draw) * copies}), text_features=["note"])
    fresh, foreign = notes(random, 2000, draw), notes(random, 600, draw, "b")
    assert model.drift({"note": fresh}).drifted == model.drift({"note": fresh[:20]}).drifted == []
    assert "known words" in model.drift({"note": foreign[:40]}).columns["note"].change
    assert model.drift({"note": foreign[:40]}).drifted == ["note"]
    assert model.drift({"note": fresh[:600] + foreign}).drifted == ["note"]


def test_the_summary_holds_no_names_and_stays_small():
    random = np.random.default_rng(0)
    X = population(random, 3000).with_columns(note=pl.Series(notes(random, 3000, VOCABULARIES["natural"])))
    written = json.dumps(stump(X, text_features=["note"]).model_.facts.summary)
    assert "kind" not in written and "a1" not in written and len(written) < 10_000


def diary(random, first_day, n_rows=1500):
    """Rows of 300 days, in no order."""
    day = first_day + random.integers(0, 300, n_rows)
    return pl.DataFrame(
        {
            "date": START + day,
            "day": day,
            "shipped": START + day + random.integers(0, 20, n_rows),
            "ends": np.where(random.random(n_rows) < 0.7, np.datetime64("9999-12-31"), START + day + 90),
            "shop": labels(random.integers(0, 30, n_rows)),
            "price": random.normal(size=n_rows),
            "sold": random.normal(size=n_rows),
        }
    )


@pytest.mark.parametrize("first_day", [60, 299, 2000])
def test_later_dates_are_no_drift(first_day):
    random = np.random.default_rng(0)
    model, later = stump(diary(random, 0)), diary(random, first_day)
    assert model.drift(later).drifted == ["day"]  # nothing says that this number is a time
    assert "shipped" in model.drift(later.with_columns(pl.col("shipped").shift(300))).drifted


@pytest.mark.parametrize(
    "roles", [{"time": "day"}, {"time": "date", "gap": 7}, {"time": "day", "groups": "shop"}, {}], ids=str
)
@pytest.mark.parametrize("categorical", [None, ["day"]])
def test_the_time_column_may_move_on(roles, categorical):
    random = np.random.default_rng(0)
    X, later = diary(random, 0), diary(random, 300)
    model = sapwood.GradientBoostingRegressor(**QUICK, categorical_features=categorical)
    model.fit(X.drop("sold"), X["sold"], **(roles or {"time": X["day"].to_numpy()}))
    assert model.drift(later).drifted == []
    assert "day" not in model.drift(X.filter(pl.col("day") > 250)).drifted
    assert model.drift(later.with_columns(pl.col("price") + 2)).drifted == ["price"]
    assert model.drift(later.with_columns(pl.col("day").shift(300))).drifted == ["day"]


def test_train_keeps_the_same_summary_in_memory_and_streamed(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    X = diary(random, 0).with_columns(note=pl.Series(notes(random, 1500, VOCABULARIES["natural"])))
    for number, part in enumerate(X.iter_slices(600)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    options = {"target": "sold", "time": "day", "text": "note", "model": "boosting", "set": QUICK}
    models = [sapwood.train(tmp_path, **options).model]
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    monkeypatch.delattr("sapwood.learn.source_summary.keep_summary")  # so that only streaming can pass
    models.append(sapwood.train(tmp_path, **options).model)
    assert models[0].model_.facts.summary == models[1].model_.facts.summary
    later = diary(random, 300).with_columns(note=pl.Series(notes(random, 1500, VOCABULARIES["natural"])))
    assert models[1].drift(later).drifted == []
    assert models[1].drift(later.with_columns(pl.col("day") - 1000)).drifted == ["day"]
    in_parts = measure_drift(models[1].model_, later.iter_slices(700))
    assert in_parts.columns == models[1].drift(later).columns


@pytest.mark.parametrize("name", ["GradientBoostingClassifier", "RandomForestRegressor", "AutoRegressor"])
def test_a_summary_of_the_first_release_still_serves(name):
    path = SAVED / f"{name}-plain-0.1.0.sapwood"
    model, rows = sapwood.load(path), json.loads(path.with_suffix(".json").read_text())["rows"]
    X = pl.DataFrame(rows).with_columns(pl.col("day").str.to_date().dt.offset_by("5y"))
    assert model.drift(X).drifted == []
    assert model.drift(X.with_columns(pl.col("size") * 1e4)).drifted == ["size"]


def test_ignored_columns_are_left_out(fitted):
    model, X = fitted
    X = X.with_columns(pl.col("normal") + 2, pl.col("lab") * 2)
    assert model.drift(X, ignore="normal").drifted == model.drift(X, ignore=[0]).drifted == ["lab"]
    assert set(X.columns) - set(model.drift(X, ignore=["lab", "normal"]).columns) == {"lab", "normal"}
    assert model.drift(X, ignore=X.columns).predictions == model.drift(X).predictions
    with pytest.raises(sapwood.DataError, match=r"ignore names 'norml'.*did you mean 'normal'"):
        model.drift(X, ignore="norml")
