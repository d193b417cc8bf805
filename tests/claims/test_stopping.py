"""What stops a fit, which class it watches, and what a threshold flags after calibration: on fresh rows."""

import copy
import functools

import numpy as np
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.metrics import make_scorer

import sapwood
from sapwood import GradientBoostingClassifier, GradientBoostingRegressor, SettingError

pytestmark = pytest.mark.filterwarnings("error")

SETTLED = {"learning_rate": 0.1, "max_leaf_nodes": 6, "column_pairs": False, "random_state": 0, "n_jobs": 1}


def faults(n_rows, seed, labels=("broken", "sound")):
    """About one row in nine has the first label."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 3))
    return X, np.where(4 * X[:, 0] + 3 * X[:, 1] + random.logistic(size=n_rows) > 4.2, *labels)


def sales(n_rows, seed, shift=0.0):
    random = np.random.default_rng(seed)
    X = random.normal(shift, size=(n_rows, 2))
    return X, 200 + 30 * X[:, 0] + random.normal(0, 10, n_rows)


def watched(model):
    """The validation curve of `scoring`."""
    return list(model.history_["validation"].values())[-1]


@pytest.mark.parametrize("scoring", ["f1", "recall", "accuracy"])
@pytest.mark.parametrize("settings", [{"learning_rate": 0.03}, {"n_iter_no_change": 3}])
def test_a_metric_that_starts_flat_does_not_end_the_fit(scoring, settings):
    (X, y), (X_val, y_val), (X_new, y_new) = faults(1000, 0), faults(1000, 1), faults(4000, 2)
    fits = [
        GradientBoostingClassifier(**SETTLED | settings, scoring=own).fit(X, y, X_val=X_val, y_val=y_val)
        for own in (scoring, None)
    ]
    by_metric, by_loss = (metrics.f1_score(y_new, fit.predict(X_new), pos_label="broken") for fit in fits)
    assert np.ptp(watched(fits[0])[:4]) == 0
    assert by_metric > 0.75 * by_loss > 0.4


@pytest.mark.parametrize("tol", [0, 1e-3])
def test_the_loss_decides_where_the_metric_never_moves(tol):
    X, y = faults(500, 0)
    flat, plain = (
        GradientBoostingClassifier(**SETTLED, tol=tol, scoring=own).fit(X, y)
        for own in (lambda y_true, y_pred: 0.0, None)
    )
    assert flat.n_estimators_ > 10
    np.testing.assert_array_equal(flat.predict_proba(X), plain.predict_proba(X))


def test_a_metric_without_a_value_at_first_is_waited_for():
    def hit_rate(y_true, y_pred):
        return y_true[y_pred > 0.5].mean() if (y_pred > 0.5).any() else np.nan

    model = GradientBoostingClassifier(**SETTLED, n_iter_no_change=2, scoring=hit_rate)
    curve = watched(model.fit(*faults(600, 0, (1, 0))))
    assert np.isnan(curve[:3]).all() and np.isfinite(curve).any()


def test_a_metric_that_worsens_stops_the_fit_while_the_loss_falls():
    backwards = make_scorer(metrics.mean_squared_error, greater_is_better=True)
    model = GradientBoostingRegressor(**SETTLED, n_iter_no_change=4, scoring=backwards).fit(*sales(300, 0))
    assert len(model.validation_loss_) == 5


@pytest.mark.parametrize(
    ("scoring", "best"),
    [
        (lambda y, predicted: abs(predicted.mean() / y.mean() - 1), np.argmin),
        (lambda y, predicted: -abs(predicted.sum() - y.sum()), np.argmax),
        (lambda y, predicted: abs(predicted.std() - y.std()), np.argmin),
        (lambda y, predicted: np.corrcoef(y, predicted)[0, 1], np.argmax),
        (lambda y, predicted: np.maximum(y - predicted, 0).mean(), np.argmin),
        (metrics.mean_gamma_deviance, np.argmin),
    ],
)
def test_a_functions_direction_is_found(scoring, best):
    X_val, y_val = sales(300, 1, shift=0.7)
    model = GradientBoostingRegressor(**SETTLED, n_estimators=30, n_iter_no_change=30, scoring=scoring)
    model.fit(*sales(300, 0), X_val=X_val, y_val=y_val)
    assert model.n_estimators_ == best(watched(model)) + 1 > 5


def test_an_unknown_direction_is_asked_for_only_where_it_is_needed():
    def bias(y_true, y_pred):
        return np.mean(y_pred - y_true)

    X_val, y_val = sales(300, 1, shift=0.7)
    model = GradientBoostingRegressor(**SETTLED, n_estimators=10, scoring=bias)
    fit = functools.partial(model.fit, *sales(300, 0), X_val=X_val, y_val=y_val)
    with pytest.raises(SettingError, match=r"higher or a lower bias.*greater_is_better"):
        fit()
    model.set_params(early_stopping=False)
    assert watched(fit())[-1] == pytest.approx(bias(y_val, model.predict(X_val)))
    model.set_params(early_stopping=True, scoring=make_scorer(bias, greater_is_better=False))
    assert fit().n_estimators_ == 1


def recall_of(label):
    def recall(y, predicted, probabilities, weight):
        return weight[(y == label) & (predicted == label)].sum() / weight[y == label].sum()

    return recall


def of_broken(metric, ranks=False):
    def value(y, predicted, probabilities, weight):
        given = probabilities[:, 0] if ranks else predicted == "broken"
        return metric(y == "broken", given, sample_weight=weight)

    return value


def found_share(y_true, y_pred, pos_label):
    return np.mean(y_pred[y_true == pos_label] > 0.5)


def missed_cost(y_true, y_pred):
    return np.sum((y_true == "broken") & (y_pred != "broken"))


@pytest.mark.parametrize(
    ("scoring", "oracle"),
    [
        ("recall", recall_of("broken")),
        ("precision", of_broken(functools.partial(metrics.precision_score, zero_division=0))),
        ("f1", of_broken(metrics.f1_score)),
        ("jaccard", of_broken(metrics.jaccard_score)),
        ("roc_auc", of_broken(metrics.roc_auc_score, ranks=True)),
        ("average_precision", of_broken(metrics.average_precision_score, ranks=True)),
        (metrics.get_scorer("f1_macro"), of_broken(functools.partial(metrics.f1_score, average="macro"))),
        (metrics.get_scorer("roc_auc"), of_broken(metrics.roc_auc_score, ranks=True)),
        (metrics.get_scorer("average_precision"), of_broken(metrics.average_precision_score, ranks=True)),
        (make_scorer(metrics.recall_score), recall_of("broken")),
        (make_scorer(metrics.recall_score, pos_label="sound"), recall_of("sound")),
        (make_scorer(functools.partial(metrics.recall_score, pos_label="sound")), recall_of("sound")),
        (make_scorer(missed_cost, greater_is_better=False), lambda y, given, *_: -missed_cost(y, given)),
        (make_scorer(lambda y, given: y @ given), lambda y, given, *_: sum((y == given) & (y == "broken"))),
        (metrics.average_precision_score, of_broken(metrics.average_precision_score, ranks=True)),
        (found_share, lambda y, given, *_: np.mean(given[y == "broken"] == "broken")),
        (lambda y, p: y @ (p > 0.5), lambda y, given, *_: sum((y == given) & (y == "broken"))),
        (metrics.roc_auc_score, of_broken(metrics.roc_auc_score, ranks=True)),
        (
            lambda y, p: np.mean((p - (y == "sound")) ** 2),
            lambda y, given, probabilities, _: np.mean((probabilities[:, 1] - (y == "sound")) ** 2),
        ),
    ],
)
def test_scoring_watches_the_positive_class_unless_it_names_another(scoring, oracle):
    (X_val, y_val), weight = faults(400, 1), np.linspace(0.5, 2, 400)
    model = GradientBoostingClassifier(
        **SETTLED | {"learning_rate": 0.5}, n_estimators=6, early_stopping=False, pos_label="broken"
    )
    model.set_params(scoring=scoring).fit(*faults(400, 0), X_val=X_val, y_val=y_val, sample_weight_val=weight)
    expected = oracle(y_val, model.predict(X_val), model.predict_proba(X_val), weight)
    assert expected != 0
    assert watched(model)[-1] == pytest.approx(expected)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (2, 1), (False, True), (-1, 1)])
def test_a_scorers_class_is_a_label_and_never_a_position(labels):
    X_val, y_val = faults(400, 1, labels)
    model = GradientBoostingClassifier(**SETTLED, n_estimators=20, early_stopping=False, pos_label=labels[0])
    for scoring, label in [
        ("recall", labels[0]),
        (make_scorer(metrics.recall_score), labels[0]),
        (make_scorer(metrics.recall_score, pos_label=labels[1]), labels[1]),
    ]:
        model.set_params(scoring=scoring).fit(*faults(400, 0, labels), X_val=X_val, y_val=y_val)
        assert watched(model)[-1] == pytest.approx(np.mean(model.predict(X_val)[y_val == label] == label))


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=20, class_weight="balanced"),
        sapwood.RandomForestClassifier(10, random_state=0),
        sapwood.DecisionTreeClassifier(max_depth=3),
        sapwood.AdaBoostClassifier(n_estimators=8, random_state=0),
    ],
)
@pytest.mark.parametrize("positive", ["broken", "sound"])
def test_the_same_rows_are_flagged_after_calibration(model, positive):
    model, X_new = clone(model).set_params(pos_label=positive).fit(*faults(600, 0)), faults(3000, 3)[0]
    column = list(model.classes_).index(positive)
    reached = np.unique(model.predict_proba(X_new)[:, column])
    for threshold in (0, 0.2, 0.5, 0.9, 1, reached[len(reached) // 2]):
        moved = copy.deepcopy(model)
        moved.threshold = threshold
        flagged = moved.predict(X_new)
        for seed in (1, 2):  # the second calibration replaces the first
            np.testing.assert_array_equal(moved.calibrate(*faults(600, seed)).predict(X_new), flagged)
    assert not np.allclose(moved.predict_proba(X_new), model.predict_proba(X_new), atol=1e-3)
    assert model.calibrate(*faults(600, 1)).threshold == 0.5
