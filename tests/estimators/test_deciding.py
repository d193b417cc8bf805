import io

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import sapwood

pytestmark = pytest.mark.filterwarnings("error::sapwood.SapwoodWarning")

RANDOM = np.random.default_rng(0)
X = pl.DataFrame(RANDOM.normal(size=(2400, 2)), ["a", "b"])
Y = np.where(X["a"].to_numpy() + RANDOM.normal(size=2400) > 1.5, "churned", "stayed")
FIT, TUNE, TEST = ((X[rows], Y[rows]) for rows in (slice(800), slice(800, 1600), slice(1600, None)))
MODELS = {
    "boosting": sapwood.GradientBoostingClassifier(n_estimators=10, learning_rate=0.3, max_leaf_nodes=4),
    "forest": sapwood.RandomForestClassifier(10, random_state=0),
    "tree": sapwood.DecisionTreeClassifier(max_depth=3),
    "additive": sapwood.AdditiveClassifier(n_pairs=0, random_state=0),
    "adaboost": sapwood.AdaBoostClassifier(n_estimators=5, random_state=0),
}


def fitted(name="boosting", **settings):
    return clone(MODELS[name]).set_params(**settings).fit(*FIT)


def reloaded(model):
    model.save(file := io.BytesIO())
    return sapwood.load(io.BytesIO(file.getvalue()))


def test_the_positive_class_is_the_rarer_by_weight_whatever_the_class_weights():
    assert fitted().pos_label_ == fitted(class_weight={"churned": 100}).pos_label_ == "churned"
    assert clone(MODELS["tree"]).fit(*FIT, np.where(FIT[1] == "churned", 100, 1)).pos_label_ == "stayed"
    assert clone(MODELS["tree"]).fit(X[:4], ["a", "b"] * 2).pos_label_ == "b"
    assert clone(MODELS["tree"]).fit(X[:3], [0, 1, 2]).pos_label_ is None


def test_choosing_the_positive_class_changes_no_prediction():
    chosen, plain = reloaded(fitted(pos_label="stayed")), fitted()
    assert (chosen.pos_label_, chosen.threshold, list(chosen.classes_)) == (
        "stayed",
        0.5,
        ["churned", "stayed"],
    )
    np.testing.assert_array_equal(chosen.predict_proba(X), plain.predict_proba(X))
    np.testing.assert_array_equal(chosen.predict(X), plain.predict(X))


@pytest.mark.parametrize(
    ("labels", "given", "meant"),
    [([0, 1], "0", 0), ([False, True], "FALSE", False), ([1.0, 2.0], "1", 1.0), (["No", "Yes"], "no", "No")],
)
def test_text_may_spell_the_positive_class(labels, given, meant):
    assert sapwood.DecisionTreeClassifier(pos_label=given).fit(X[:4], labels * 2).pos_label_ == meant


@pytest.mark.parametrize("pos_label", ["churned", "stayed"])
@pytest.mark.parametrize("name", MODELS)
def test_the_positive_class_is_predicted_from_the_threshold_up(name, pos_label):
    model, rows = fitted(name, pos_label=pos_label), X[-60:]
    chances = model.predict_proba(rows)[:, int(pos_label == "stayed")]
    for threshold in (0, 0.3, np.sort(chances)[30], 1):
        model.threshold = threshold
        opened = reloaded(model)
        np.testing.assert_array_equal(opened.predict(rows) == pos_label, chances >= threshold)
        assert [opened.predict_one(row) for row in rows.to_dicts()] == list(model.predict(rows))
    assert model.fit(*FIT).threshold == 0.5


def test_an_ensemble_of_external_members_decides_too():
    model = sapwood.BaggingClassifier(LogisticRegression(), 2, random_state=0).fit(*FIT)
    model.calibrate(*TUNE).tune_threshold(*TUNE, "recall=0.9")
    assert 0.9 <= metrics.recall_score(TUNE[1], model.predict(TUNE[0]), pos_label="churned") < 0.92


def test_a_network_decides_too():
    pytest.importorskip("torch")
    model = sapwood.TableTransformerClassifier(n_estimators=1, max_epochs=1, random_state=0).fit(
        X[:99], Y[:99]
    )
    opened = reloaded(model.calibrate(*TUNE).tune_threshold(*TUNE))
    chances = opened.predict_proba(TUNE[0])[:, 0]
    assert chances.mean() == pytest.approx(np.mean(TUNE[1] == "churned"), abs=0.01)
    np.testing.assert_array_equal(opened.predict(TUNE[0]) == "churned", chances >= model.threshold)


@pytest.mark.parametrize("name", ["boosting", "forest"])
def test_each_goal_gets_the_best_of_all_thresholds(name):
    model, (rows, y), weight = fitted(name), TUNE, RANDOM.integers(0, 3, 800)
    chances, churned = model.predict_proba(rows)[:, 0], y == "churned"

    def counts(flagged):
        return weight @ (flagged & churned), weight @ (flagged & ~churned)

    total, every = weight @ churned, [counts(chances >= own) for own in np.unique(chances)]
    merits = [
        ({"goal": "f1"}, lambda true, false: true / (true + false + total)),
        ({"goal": "recall=0.7"}, lambda true, false: -true - false if true >= 0.7 * total else -np.inf),
        ({"goal": "Precision >= 40%"}, lambda true, false: true * (true >= 0.4 * (true + false))),
        ({"gain": 90, "cost": 30}, lambda true, false: 90 * true - 30 * false),
    ]
    for goal, merit in merits:
        model.tune_threshold(rows, y, sample_weight=weight, **goal)
        assert merit(*counts(model.predict(rows) == "churned")) == max(merit(*own) for own in every), goal


def test_calibration_is_a_logistic_regression_on_the_raw_score():
    model = fitted(class_weight="balanced")
    scores, before = model.decision_function(X)[:, None], model.predict_proba(TEST[0])
    after = reloaded(model.calibrate(*TUNE)).predict_proba(X)
    oracle = LogisticRegression(C=1e9).fit(scores[800:1600], TUNE[1]).predict_proba(scores)
    np.testing.assert_allclose(after, oracle, atol=0.01)  # Platt softens the labels
    assert metrics.log_loss(TEST[1], after[1600:]) < 0.8 * metrics.log_loss(TEST[1], before)
    np.testing.assert_array_equal(model.calibrate(*TUNE).predict_proba(X), after)
    np.testing.assert_array_equal(model.predict_proba_one(X.row(0, named=True)), after[0])
    np.testing.assert_array_equal(model.predict(X), model.classes_[after.argmax(axis=1)])


def test_an_explanation_says_that_it_comes_before_calibration():
    table = np.random.default_rng(0).normal(size=(300, 2))
    labels = table.sum(axis=1) > 0
    model = sapwood.DecisionTreeClassifier(max_depth=2).fit(table, labels)
    before = model.predict_proba(table)
    found = model.calibrate(table, labels).explain(table)
    assert found.explained == "each class's probability, before calibration"
    assert np.allclose(found.base_value + found.values.sum(axis=1), before)


def test_a_forests_members_and_a_warm_start_leave_the_calibration_behind():
    model = fitted("forest", warm_start=True)
    member, before = model[0].predict_proba(X), metrics.log_loss(TEST[1], model.predict_proba(TEST[0]))
    assert metrics.log_loss(TEST[1], model.calibrate(*TUNE).predict_proba(TEST[0])) < before
    np.testing.assert_array_equal(model[0].predict_proba(X), member)
    grown = model.set_params(n_estimators=12).fit(*FIT).predict_proba(X)
    np.testing.assert_allclose(grown, fitted("forest", n_estimators=12).predict_proba(X))


def test_a_trees_rules_follow_the_threshold():
    model = fitted("tree", max_depth=1)
    model.threshold = 0
    assert [rule.prediction for rule in model.rules()] == ["churned"] * 2
    shares = sorted(set(model.predict_proba(X)[:, 0]))
    assert f"{shares[0]:.0%}" in model.rules()[0].outcome


def test_wrong_settings_name_their_cause():
    model, three = fitted(), clone(MODELS["tree"]).fit(X[:3], [0, 1, 2])
    for call, cause in [
        (lambda: fitted(pos_label="left"), "'churned' or 'stayed', not 'left'"),
        (
            lambda: clone(three).set_params(pos_label=1).fit(X[:3], [0, 1, 2]),
            "two classes, but this one has 3",
        ),
        (lambda: three.calibrate(X[:3], [0, 1, 2]), "two classes"),
        (lambda: setattr(three, "threshold", 0.2), "two classes"),
        (lambda: setattr(model, "threshold", 20), "from 0 to 1"),
        (lambda: setattr(model, "threshold", np.nan), "from 0 to 1"),
        (lambda: model.tune_threshold(*TUNE, "recall=80"), "recall=0.8"),
        (lambda: model.tune_threshold(*TUNE, gain=9), "give the cost"),
        (lambda: model.tune_threshold(*TUNE, gain=9, cost=-1), "above 0"),
        (lambda: model.tune_threshold(X[:9], ["stayed"] * 9), "both classes"),
        (lambda: model.tune_threshold(TUNE[0], TEST[1], "precision=0.99"), "No threshold reaches"),
    ]:
        with pytest.raises(sapwood.SapwoodError, match=cause):
            call()
    assert model.threshold == 0.5


def test_doubtful_choices_are_warned_of():
    model = fitted()
    with pytest.warns(sapwood.SapwoodWarning, match="rarer class has only"):
        model.tune_threshold(X[:50], Y[:50])
    with pytest.warns(sapwood.SapwoodWarning, match="flags no held-out row"):
        model.tune_threshold(TUNE[0], TEST[1], gain=1, cost=1000)
    assert "churned" not in model.predict(TUNE[0])


def test_a_subclass_keeps_its_own_threshold_and_metadata_arguments():
    class Flagger(sapwood.DecisionTreeClassifier):
        def __init__(self, threshold=0.2, metadata="v1"):
            super().__init__(max_depth=3)
            self.threshold, self.metadata = threshold, metadata

    model = clone(Flagger(0.1)).fit(*FIT)
    assert model.get_params() == {"threshold": 0.1, "metadata": "v1"}
    assert (reloaded(model).predict(X) == fitted("tree").predict(X)).all()
