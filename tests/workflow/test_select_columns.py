"""`select_columns` on tables whose useful columns are known."""

import numpy as np
import polars as pl
import pytest

import sapwood

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

QUICK = {"n_estimators": 10, "learning_rate": 0.4, "early_stopping": False, "max_leaf_nodes": 6}


def raw_table(n, seed=0):
    random = np.random.default_rng(seed)
    size, spare, noise = random.normal(size=(3, n))
    city = random.choice(["Oslo", "Rome", "Lima"], n)
    columns = {
        "id": [f"r{row}" for row in range(n)],
        "spare": spare,
        "size": size,
        "twin": 2 * size,
        "city": city,
    }
    return pl.DataFrame(columns | {"y": size + 2 * (city == "Oslo") + noise / 2})


def test_it_keeps_one_of_two_twins_and_its_score_holds_on_fresh_rows():
    settings = QUICK | {"monotonic_cst": {"spare": 1}}
    found = sapwood.select_columns("boosting", raw_table(400), target="y", cv=3, set=settings)
    assert sorted(found.columns) in (["city", "size"], ["city", "twin"])
    model = sapwood.train(raw_table(400), "y", model="boosting", set=QUICK, ignore=found.ignore).model
    assert sorted(model.feature_names_in_) == sorted(found.columns)
    fresh = sapwood.evaluate(model, raw_table(3000, 1)).metrics[found.metric]
    assert abs(found.score - fresh) < 2 * found.standard_error
    assert found.to_frame()["n_columns"].to_list() == [4, 3, 2, 1]
    assert "Keep 2 of 5 columns" in repr(found)
    assert "chosen" in found._repr_html_()
    assert "4 columns" in found.plot().svg


def test_choosing_among_noise_finds_no_skill():
    """Columns that were chosen on all the rows would seem to predict these labels."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(80, 40))).with_columns(y=random.random(80) < 0.5)
    tree = sapwood.DecisionTreeClassifier(max_depth=2, min_samples_leaf=8)
    found = sapwood.select_columns(tree, table, target="y", cv=2, split="random")
    assert found.score < 0.5 + found.standard_error


def test_a_fitted_model_gives_its_recipe_and_its_columns():
    """Only folds that mix a site's rows could learn its level from its height."""
    site, (height, level) = np.arange(300) // 10, np.random.default_rng(3).normal(size=(2, 30))
    table = raw_table(300).select(
        "size", "spare", site=site, height=height[site], y=2 * pl.col("size") + level[site]
    )
    table = table.with_columns(leak=pl.col("y"))
    model = sapwood.train(
        table, "y", model="boosting", set=QUICK, group="site", ignore="leak", no_score=True
    ).model
    found = sapwood.select_columns(model, table.with_columns(later=pl.col("y")), cv=3)
    assert (found.columns, found.ignore) == (["size"], ["leak", "spare", "height", "later"])
    assert "whole groups of 'site'" in found.scored_on


@pytest.mark.parametrize(
    "keywords",
    [{"query": "k"}, {"event": "k", "event_value": 0}, {"exposure": "k", "time": "spare"}],
    ids=["ranking", "survival", "exposure"],
)
def test_other_tasks(keywords):
    k = pl.int_range(300) % (30 if "query" in keywords else 2) + ("exposure" in keywords)
    y = (2 * pl.col("size") + 5).clip(1).round() * (k if "exposure" in keywords else 1)
    settings = QUICK | ({"loss": "poisson"} if "exposure" in keywords else {})
    table = raw_table(300).select("spare", "size", k=k, y=y)
    found = sapwood.select_columns("boosting", table, "y", cv=2, set=settings, **keywords)
    assert (found.columns, found.ignore) == (["size"], ["spare"])


def test_free_text_can_be_dropped():
    words = np.random.default_rng(0).choice(["red", "old", "big", "car", "van", "new", "fast"], (200, 5))
    table = raw_table(200).select("size", note=np.array(list(map(" ".join, words))), y=pl.col("size") > 0)
    assert sapwood.select_columns("boosting", table, "y", cv=2, text="note", set=QUICK).dropped == ["note"]


@pytest.mark.parametrize(
    ("model", "message"), [("sequence", "one input"), ("bosting", "did you mean 'boosting'")]
)
def test_refusals(model, message):
    with pytest.raises(sapwood.SettingError, match=message):
        sapwood.select_columns(model, raw_table(50), "y")


def test_a_quantile_keeps_the_column_that_tells_only_the_spread():
    level, spread, spare, noise = np.random.default_rng(0).normal(size=(4, 1500))
    table = {"level": level, "spread": spread, "spare": spare, "y": level + np.exp(0.7 * spread) * noise}
    settings = QUICK | {"loss": "quantile", "alpha": 0.9}
    found = sapwood.select_columns("boosting", table, target="y", cv=2, set=settings, split="random")
    assert (found.metric, sorted(found.columns)) == ("pinball_loss", ["level", "spread"])


def test_a_few_sure_misses_do_not_rank_the_columns():
    """A tree's pure leaves give probabilities of 0, where one miss would swamp the log-loss."""
    gaps = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        table = pl.DataFrame(random.normal(size=(600, 4)), ["strong", "weak", "spare", "other"])
        table = table.with_columns(y=2 * table["strong"] + table["weak"] - 1 > random.logistic(size=600))
        found = sapwood.select_columns("tree", table, "y", cv=2, set={"max_depth": 3}, split="random")
        assert found.columns[0] == "strong"
        gaps.append((found.score_of_all - found.score) / found.standard_error)
    assert max(gaps) < 2
