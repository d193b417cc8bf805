"""Monotonic constraints and the positive class, for every model that takes them."""

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood import SettingError
from tests.claims.processes import draw, first_class_positive, make

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

FAMILIES = [
    "Auto",
    "GradientBoosting",
    "RandomForest",
    "ExtraTrees",
    "Bagging",
    "DecisionTree",
    "AdaBoost",
    "Additive",
]
GRID = {"arrears": np.linspace(0, 1, 40), "age": np.full(40, 0.5)}


def constrained(family, task, directions, **arguments):
    if family not in ("Bagging", "AdaBoost"):
        return make(family, task, monotonic_cst=directions, **arguments)
    tree = getattr(sapwood, "DecisionTree" + task)(monotonic_cst=directions, max_depth=4, **arguments)
    return make(family, task, estimator=tree)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constraint_is_on_the_positive_class(family):
    rows, _ = draw(first_class_positive)
    model = constrained(family, "Classifier", {"arrears": 1}, pos_label="bad").fit(rows.X, rows.y)
    risk = model.predict_proba(GRID)[:, 0]
    assert model.pos_label_ == "bad" and np.diff(risk).min() > -1e-12 and risk[-1] - risk[0] > 0.2
    with pytest.raises(SettingError, match=r"'bad' or 'good' with pos_label"):
        constrained(family, "Classifier", {"arrears": 1}).fit(rows.X, rows.y)


def test_a_streamed_table_and_external_members_follow_the_positive_class(tmp_path, monkeypatch):
    rows, _ = draw(first_class_positive)
    booster = sapwood.GradientBoostingClassifier(n_estimators=30, monotonic_cst={"arrears": 1})
    bagged = sapwood.BaggingClassifier(booster, 2, pos_label="bad").fit(rows.X, rows.y)
    monkeypatch.setattr("sapwood.workflow.training.opening.STREAMED_CELLS", 0)
    pl.DataFrame(rows.X | {"y": rows.y}).write_parquet(tmp_path / "t.parquet")
    streamed = sapwood.train(tmp_path / "t.parquet", "y", model=booster, pos_label="bad", no_score=True).model
    for model in (bagged, streamed):
        assert np.diff(model.predict_proba(GRID)[[0, -1], 0]) > 0.2
    with pytest.raises(SettingError, match="give only one"):
        bagged.set_params(estimator=booster.set_params(pos_label="good")).fit(rows.X, rows.y)


@pytest.mark.parametrize(
    "labels",
    [(0, 1), (0.0, 1.0), (-1, 1), (False, True), ("0", "1"), ("no", "Yes"), ("N", "Y"), ("FALSE", "true")],
    ids=str,
)
def test_usual_labels_have_their_usual_positive_class_however_frequent(labels):
    x = np.linspace(0, 1, 50)
    model = sapwood.DecisionTreeClassifier(monotonic_cst=[1]).fit(
        x[:, None], [labels[int(own > 0.1)] for own in x]
    )
    assert model.pos_label_ == labels[1] and model.predict([[0], [1]]).tolist() == list(labels)


def test_to_shap_agrees_with_the_reasons():
    rows, _ = draw(first_class_positive)
    model = sapwood.GradientBoostingClassifier(n_estimators=20).fit(rows.X, rows.y)
    explanation = model.explain(GRID)
    converted, risk = explanation.to_shap(), model.predict_proba(GRID)[:, 0]
    np.testing.assert_allclose(converted.values, explanation.to_frame().to_numpy())
    np.testing.assert_allclose(
        converted.values.sum(axis=1) + converted.base_values, np.log(risk / (1 - risk))
    )


def bulging(random, n_rows):
    """The noise is widest in the middle of a rising line."""
    size, other = random.random((2, n_rows))
    noise = np.where(np.abs(size - 0.5) < 0.2, 4, 0.2) * (1 + other)
    return {"size": size, "other": other}, 2 * size + noise * random.normal(size=n_rows)


def proportional(random, n_rows):
    size, other = random.random((2, n_rows))
    return {"size": size, "other": other}, np.exp(3 * size + other) * random.gamma(2, 0.5, n_rows)


@pytest.mark.parametrize("process", [bulging, proportional])
@pytest.mark.parametrize("family", FAMILIES)
def test_bounds_and_quantiles_are_monotone_and_still_cover(family, process):
    random = np.random.default_rng(0)
    is_forest = family in ("RandomForest", "ExtraTrees")
    model = constrained(family, "Regressor", {"size": 1}, **{"keep_targets": True} if is_forest else {})
    model.fit(*process(random, 1000))
    if family == "AdaBoost":
        model.calibrate(*process(random, 1000))
    grid = {"size": np.tile(np.linspace(-0.1, 1.1, 60), 5), "other": np.repeat(np.linspace(0, 1, 5), 60)}
    found = [model.predict_interval(grid, 0.9)]
    found += [model.predict_quantiles(grid, [0.1, 0.5, 0.9])] if hasattr(model, "predict_quantiles") else []
    assert np.diff(np.hstack(found).reshape(5, 60, -1), axis=1).min() > -1e-9
    X, y = process(random, 4000)
    lower, upper = model.predict_interval(X, 0.9).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("family", ["GradientBoosting", "RandomForest", "Bagging"])
def test_a_warm_start_refuses_only_a_constraint_that_the_trees_break(family):
    X, y = bulging(np.random.default_rng(0), 300)

    def refit(before, after):
        model = constrained(family, "Regressor", before).set_params(n_estimators=5, warm_start=True).fit(X, y)
        asked = constrained(family, "Regressor", after).get_params(deep=False)
        return model.set_params(**asked | {"n_estimators": 9, "warm_start": True}).fit(X, y)

    for before, after in [(None, {"size": 1}), ({"size": 1}, {"size": -1})]:
        with pytest.raises(SettingError, match="do not keep monotonic_cst for 'size'"):
            refit(before, after)
    predictions = refit({"size": 1}, {"size": 1}).predict({"size": GRID["arrears"], "other": GRID["age"]})
    assert np.diff(predictions).min() > -1e-12


def test_a_warm_start_refuses_interactions_that_the_trees_already_hold():
    X, y = proportional(np.random.default_rng(0), 300)
    model = sapwood.GradientBoostingRegressor(
        n_estimators=5, warm_start=True, interaction_cst="no_interactions"
    )
    model.fit(X, y).set_params(n_estimators=7).fit(X, y).set_params(n_estimators=9, interaction_cst=None).fit(
        X, y
    )
    with pytest.raises(SettingError, match="against interaction_cst"):
        model.set_params(n_estimators=11, interaction_cst="no_interactions").fit(X, y)
