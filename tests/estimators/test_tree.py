import inspect

import numpy as np
import polars as pl
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood import DataError, DecisionTreeClassifier, DecisionTreeRegressor, SettingError

FAMILIES = ("DecisionTree", "RandomForest", "ExtraTrees", "Bagging", "AdaBoost")
NAMES = [family + kind for family in FAMILIES for kind in ("Classifier", "Regressor")]

DAYS = pl.DataFrame(
    {
        "outlook": ["Sunny", "Sunny", "Overcast", "Rain", "Rain", "Overcast"],
        "humidity": ["High", "High", "High", "Normal", "Normal", "Normal"],
    }
)
RAN = pl.Series("ran", ["No", "No", "Yes", "Yes", "Yes", "Yes"])


def small(name):
    return getattr(sapwood, name)(**({} if name.startswith("Decision") else {"n_estimators": 5}))


def draws_rows(estimator):
    if not (getattr(estimator, "bootstrap", False) or isinstance(estimator, sapwood.AdaBoostRegressor)):
        return {}
    reason = "a weight does not change how often a row is drawn"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
@parametrize_with_checks([small(name) for name in NAMES], expected_failed_checks=draws_rows)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learns_arguments_keep_their_defaults_and_positions(name):
    ours = inspect.signature(getattr(sapwood, name)).parameters
    theirs = inspect.signature(
        getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
    ).parameters
    differing = {key for key in theirs if ours[key].default != theirs[key].default}
    assert differing == (
        {"max_features"} if name in ("RandomForestRegressor", "ExtraTreesRegressor") else set()
    )
    positional = [key for key, own in theirs.items() if own.kind != own.KEYWORD_ONLY]
    assert list(ours)[: len(positional)] == positional


def test_the_six_days_entropy_and_gains():
    tree = DecisionTreeClassifier(criterion="entropy")
    assert tree.cost_complexity_pruning_path(DAYS, RAN).impurities[-1] == pytest.approx(0.918, abs=5e-4)
    assert tree.split_gains(DAYS, RAN) == pytest.approx({"outlook": 0.918, "humidity": 0.459}, abs=5e-4)


def test_the_six_days_trees():
    multiway = DecisionTreeClassifier(criterion="entropy", categorical_split="multiway").fit(DAYS, RAN)
    assert multiway.get_depth() == 1
    assert sorted(map(str, multiway.rules())) == [
        "if outlook is Overcast then ran = Yes (100%) [2 rows]",
        "if outlook is Rain then ran = Yes (100%) [2 rows]",
        "if outlook is Sunny then ran = No (100%) [2 rows]",
    ]
    subset = DecisionTreeClassifier(criterion="entropy").fit(DAYS, RAN)
    assert subset.get_n_leaves() == 2
    assert subset.predict(DAYS).tolist() == multiway.predict(DAYS).tolist() == RAN.to_list()


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.5}])
def test_class_weights_are_scikit_learns(class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)).astype(np.float32)
    y = np.digitize(X[:, 0] + rng.normal(size=400), [-1.5, 0])
    ours, theirs = (
        own.DecisionTreeClassifier(class_weight=class_weight, max_depth=2).fit(X, y).predict_proba(X)
        for own in (sapwood, sklearn.tree)
    )
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "gini"}, "criterion must be one of 'squared_error'"),
        ({"ccp_alpha": "auto"}, "ccp_alpha must be"),
        ({"ccp_alpha": -1}, "ccp_alpha must be"),
        ({"max_depth": 0}, "max_depth must be"),
        ({"categorical_split": "all"}, "categorical_split must be"),
        ({"monotonic_cst": {"outlook": 1}}, "no order"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(SettingError, match=message):
        DecisionTreeRegressor(**arguments).fit(DAYS, np.arange(6))


def test_poisson_refuses_negative_targets():
    with pytest.raises(DataError, match="negative in 2 rows"):
        DecisionTreeRegressor(criterion="poisson").fit(DAYS, np.arange(6) - 2)


def test_a_tree_1500_levels_deep_is_read_drawn_and_saved(tmp_path):
    x = np.arange(1501)
    tree = DecisionTreeClassifier().fit(x[:, None], x % 2)
    tree.save(tmp_path / "deep.sapwood")
    loaded = sapwood.load(tmp_path / "deep.sapwood")
    assert loaded.get_depth() == 1500
    assert loaded.rules() == tree.rules()
    assert len(loaded.rules()) == 1501
    assert loaded.to_svg().count("<title>") == 3001
    np.testing.assert_array_equal(loaded.predict(x[:, None]), x % 2)


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_has_the_same_arguments_attributes_and_answers(name, tmp_path):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"x": rng.normal(size=90), "c": rng.choice(list("abc"), 90)})
    y = (X["x"] + (X["c"] == "a") + rng.normal(size=90)).round().clip(-1, 1)
    model = small(name)
    wanted = {"oob_score": True, "oob_importance": True, "bootstrap": True, "keep_targets": True}
    wanted["estimator"] = getattr(
        sapwood, "DecisionTree" + name[name.rindex("C" if "Class" in name else "R") :]
    )(max_depth=2, categorical_features=["c"])
    model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()})
    if name.startswith("Decision"):
        model.set_params(ccp_alpha="cv")
    model.fit(X, y, np.arange(90) % 7).save(tmp_path / "model.sapwood")
    loaded = sapwood.load(tmp_path / "model.sapwood")
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    for attribute in set(dir(model)) - {"model_", "schema_", "estimator_", "estimators_"}:
        if attribute.endswith("_") and not attribute.startswith("_"):
            np.testing.assert_equal(getattr(loaded, attribute), getattr(model, attribute))
