"""`train(like=...)` gives what typing the keywords again would."""

import datetime

import numpy as np
import polars as pl
import pytest

import sapwood

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

QUICK = {"n_estimators": 6, "learning_rate": 0.5, "early_stopping": False}
RECIPE = {
    "model": "boosting",
    "set": QUICK | {"class_weight": {"stay": 1, "left": 2}},
    "ignore": ["leak"],
    "categorical": "zone",
    "weight": "w",
    "time": "day",
    "gap": datetime.timedelta(days=3),
    "threshold": "recall=0.7",
    "missing": -999,
    "seed": 4,
}


def month(seed, share=0.3):
    random, n = np.random.default_rng(seed), 200
    a, noise = random.normal(size=(2, n))
    left = a + noise > np.quantile(a + noise, 1 - share)
    columns = {"a": np.where(noise > 1.5, -999, a), "leak": left, "zone": random.integers(1, 4, n)}
    columns |= {"w": random.uniform(1, 2, n), "day": np.datetime64("2024-01-01") + np.arange(n)}
    return pl.DataFrame(columns | {"y": np.where(left, "left", "stay")})


def outcome(result):
    return result.metrics, result.model.threshold, result.model.predict_proba(month(9)).tolist()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "old.sapwood"
    sapwood.train(month(0), "y", out=path, **RECIPE)
    return path


@pytest.mark.parametrize("changes", [{}, {"seed": 0, "threshold": None, "ignore": None}])
def test_a_recipe_is_repeated_under_the_given_keywords(saved, changes):
    typed = outcome(sapwood.train(month(1), "y", **RECIPE | changes))
    assert outcome(sapwood.train(month(1), like=saved, **changes)) == typed
    assert outcome(sapwood.train(month(1), "y", model=sapwood.load(saved), **changes)) == typed


def test_settings_are_merged_unless_the_family_changes(saved):
    model = sapwood.train(month(1), like=saved, set={"n_estimators": 3}).model
    assert (model.n_estimators, model.learning_rate) == (3, 0.5)
    tree = sapwood.train(month(1), like=model, model="tree").model
    assert (type(tree), list(tree.feature_names_in_)) == (
        sapwood.DecisionTreeClassifier,
        ["a", "zone", "day"],
    )


def test_a_keyword_and_its_setting_replace_each_other():
    first = sapwood.train(month(0), "y", model="boosting", set=QUICK, metric="f1", no_score=True).model
    second = sapwood.train(month(0), like=first, set={"scoring": "recall"}, no_score=True).model
    third = sapwood.train(month(0), like=second, metric="roc_auc", no_score=True).model
    assert (second.scoring, third.scoring) == ("recall", "roc_auc")


def test_an_estimator_s_arguments_are_part_of_the_recipe(tmp_path):
    model = sapwood.BaggingClassifier(sapwood.DecisionTreeClassifier(max_depth=2), n_estimators=3)
    first = sapwood.train(month(0), "y", model=model, ignore="leak", out=tmp_path / "m")
    assert outcome(sapwood.train(month(0), like=tmp_path / "m")) == outcome(first)


def test_the_positive_class_and_a_threshold_set_by_hand_are_kept():
    old = sapwood.train(month(0), "y", model="tree", ignore="leak", threshold="f1").model
    old.threshold = 0.123
    for keywords in ({"like": old}, {"model": old, "target": "y"}):
        new = sapwood.train(month(1, share=0.7), **keywords).model
        assert (new.pos_label_, new.threshold) == ("left", 0.123)


def test_a_third_class_is_refused_in_the_recipe_s_name(saved):
    table = month(1).with_columns(y=pl.when(pl.col("a") > 1).then(pl.lit("moved")).otherwise("y"))
    with pytest.raises(sapwood.SettingError, match=r"'y' has 3\. The earlier model's recipe"):
        sapwood.train(table, like=saved)


def test_a_model_without_a_recipe_shows_what_it_ignored():
    old = sapwood.train(month(0), "y", model="tree", ignore="leak", weight="w", threshold=0.2).model
    old.model_.facts.recipe = old.model_.facts.run = None
    new = sapwood.train(month(1), "y", model=old).model
    assert (list(new.feature_names_in_), new.threshold) == (["a", "zone", "day"], 0.2)
    with pytest.raises(sapwood.SettingError, match="keeps no recipe"):
        sapwood.train(month(1), like=old)


def test_an_ignored_column_may_go_but_other_changes_are_told(saved):
    with pytest.warns(sapwood.SchemaWarning) as caught:
        sapwood.train(month(1).drop("leak").rename({"a": "c"}), like=saved)
    assert {own.message.kind: list(own.message.columns) for own in caught}.items() >= {
        "new_columns": ["c"],
        "absent_columns": ["a"],
    }.items()


def test_a_function_that_the_file_lost_is_asked_for(tmp_path):
    settings = QUICK | {"callbacks": [lambda state: False]}
    sapwood.train(month(0), "y", model="boosting", set=settings, out=tmp_path / "m")
    with pytest.raises(sapwood.SettingError, match="function or an object in 'callbacks'"):
        sapwood.train(month(1), like=tmp_path / "m")
    assert sapwood.train(month(1), like=tmp_path / "m", set={"callbacks": None}).model.n_estimators == 6


def test_a_recipe_never_chooses_where_to_write(saved, tmp_path):
    model = sapwood.load(saved)
    assert "out" not in model.model_.facts.recipe
    model.model_.facts.recipe["out"] = str(tmp_path / "elsewhere")
    sapwood.train(month(1), like=model)
    assert not list(tmp_path.iterdir())
