"""Watching, steering and repeating a fit: scoring, history, callbacks, custom losses and best_params_."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import sapwood
from sapwood import GradientBoostingClassifier, GradientBoostingRegressor, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

QUICK = {"learning_rate": 0.3, "max_leaf_nodes": 6, "column_pairs": False, "random_state": 0, "n_jobs": 1}


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["few"], X["many"] = random.choice(list("pqrs"), n_rows), random.integers(0, 40, n_rows).astype(str)
    return X, (X.a * X.b + X.c + (X.few == "p") + random.normal(0, 0.5, n_rows)).to_numpy()


(X, y), (X_val, y_val), (X_new, y_new) = table(400, 0), table(200, 1), table(100, 2)


def test_history_has_each_sets_curve_when_nothing_stops_early():
    model = GradientBoostingRegressor(**QUICK, n_estimators=6, early_stopping=False, target_statistics=False)
    model.fit(X, y, X_val=[X_val, X_new], y_val=[y_val, y_new])
    sets = {"train": (X, y), "validation": (X_val, y_val), "validation_2": (X_new, y_new)}
    assert model.history_.keys() == sets.keys()
    for name, (rows, target) in sets.items():
        expected = [metrics.root_mean_squared_error(target, own) for own in model.staged_predict(rows)]
        np.testing.assert_allclose(model.history_[name]["rmse"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("scoring", "name", "oracle", "best"),
    [
        ("roc_auc", "auc", metrics.roc_auc_score, np.argmax),
        ("average_precision", "average_precision", metrics.average_precision_score, np.argmax),
        ("f1", "f1", lambda labels, shares: metrics.f1_score(labels, shares > 0.5), np.argmax),
        (metrics.brier_score_loss, "brier_score_loss", metrics.brier_score_loss, np.argmin),
        (metrics.roc_auc_score, "roc_auc_score", metrics.roc_auc_score, np.argmax),
    ],
)
def test_scoring_chooses_the_round(scoring, name, oracle, best):
    model = GradientBoostingClassifier(**QUICK, n_estimators=25, n_iter_no_change=25, scoring=scoring)
    model.set_params(pos_label=True)
    curve = model.fit(X, y > 0, X_val=X_val, y_val=y_val > 0).history_["validation"][name]
    expected = [oracle(y_val > 0, own[:, 1]) for own in model.staged_predict_proba(X_val)]
    np.testing.assert_allclose(curve[: len(expected)], expected, rtol=1e-6)
    assert (len(curve), model.n_estimators_) == (25, best(curve) + 1)
    np.testing.assert_array_equal(model.validation_loss_, model.history_["validation"]["log_loss"])


@pytest.mark.parametrize(
    ("scoring", "message"),
    [("roc_auc", "two classes"), ("r_2", "did you mean"), ("f1", "cannot score"), (3, "must be None")],
)
def test_a_scoring_that_cannot_work_is_refused(scoring, message):
    with pytest.raises(SettingError, match=message):
        GradientBoostingRegressor(scoring=scoring).fit(X, y)


def test_a_callback_sees_each_round_and_can_stop():
    seen = []
    model = GradientBoostingRegressor(**QUICK, n_estimators=50, callbacks=[seen.append])
    model.fit(X, y, callbacks=[lambda state: state.number == 7])
    assert [(state.number, state.total, state.stage) for state in seen] == [
        (n, 50, "fit") for n in range(1, 8)
    ]
    assert [state.metrics["train"]["rmse"] for state in seen] == model.history_["train"]["rmse"].tolist()
    seven = GradientBoostingRegressor(**QUICK, n_estimators=7).fit(X, y)
    np.testing.assert_array_equal(model.predict(X_new), seven.predict(X_new))


@pytest.mark.parametrize(("verbose", "prints"), [(1, True), (0, False), (-1, False)])
def test_verbose_prints_losses(capsys, verbose, prints):
    model = GradientBoostingRegressor(**QUICK, n_estimators=2, verbose=verbose).fit(X, y)
    printed = capsys.readouterr().err
    assert (f"2 of 2, train rmse {model.history_['train']['rmse'][1]:.5g}" in printed) == prints
    assert ("Boosting" in printed) == prints


@pytest.mark.parametrize(
    ("model", "target", "fit"),
    [
        (GradientBoostingRegressor(n_estimators=20, early_stopping=True, column_pairs=True), y, {}),
        (GradientBoostingRegressor(n_estimators=9, loss="huber"), y, {"X_val": X_val, "y_val": y_val}),
        (
            GradientBoostingClassifier(n_estimators=9, early_stopping=True),
            y.round().clip(-1, 1),
            {"groups": "many"},
        ),
        (GradientBoostingRegressor(n_estimators=9, early_stopping=True, warm_start=True), y, {}),
    ],
)
def test_best_params_repeat_the_model(model, target, fit, tmp_path):
    model.fit(X, target, **fit).save(tmp_path / "model")
    opened = sapwood.load(tmp_path / "model")
    again = type(model)(**opened.best_params_).fit(X, target, groups=fit.get("groups"))
    predict = "predict_proba" if hasattr(model, "classes_") else "predict"
    np.testing.assert_array_equal(getattr(again, predict)(X_new), getattr(model, predict)(X_new))
    np.testing.assert_equal(opened.history_, model.history_)


def squared(target, score):
    return score - target, np.ones(len(target))


def logistic(target, score):
    share = 1 / (1 + np.exp(-score))
    return share - target, share * (1 - share)


def test_a_custom_loss_gives_the_model_of_the_same_built_in_loss(sharing, tmp_path):
    weight, settings = np.linspace(0.5, 2, len(y)), QUICK | {"n_estimators": 8, "n_jobs": 2}
    settings |= {
        "target_statistics": False,
        "min_samples_leaf": 20,
    }  # no equal gains for rounding to choose among
    for kind, loss, target, held in [
        (GradientBoostingRegressor, squared, y + 1000, y_val + 1000),
        (GradientBoostingClassifier, logistic, y > 1, y_val > 1),
    ]:
        own, built_in = (
            kind(**settings, **named).fit(X, target, weight, X_val=X_val, y_val=held)
            for named in ({"loss": loss}, {})
        )
        assert own.n_estimators_ == built_in.n_estimators_
        assert np.all(np.sign(np.diff(own.validation_loss_)) == np.sign(np.diff(built_in.validation_loss_)))
        own.save(tmp_path / "model")
        opened = sapwood.load(tmp_path / "model")
        np.testing.assert_allclose(opened.model_.scores(X_new), built_in.model_.scores(X_new), atol=1e-4)
        with pytest.raises(SettingError, match="pass it again"):
            opened.fit(X, target)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda target, score: score - target, "two arrays"),
        (lambda target, score: (score - target, 1.0), r"hessian of shape \(\)"),
        (lambda target, score: (np.full(len(target), np.nan), score), "not finite"),
        (lambda target, score: (np.sign(score - target), 0 * score), "no positive hessian"),
    ],
)
def test_a_faulty_custom_loss_is_refused(loss, message):
    with pytest.raises(SettingError, match=message):
        GradientBoostingRegressor(loss=loss, n_estimators=2).fit(X, y)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
def test_several_targets_are_each_fitted_as_if_alone(loss, sharing, tmp_path):
    targets = np.exp(np.column_stack([y / 3, X.c + 9]))
    settings = QUICK | {"n_estimators": 4, "loss": loss, "n_jobs": 2}
    GradientBoostingRegressor(**settings).fit(X, targets).save(tmp_path / "model")
    alone = [GradientBoostingRegressor(**settings).fit(X, own).predict(X_new) for own in targets.T]
    np.testing.assert_allclose(
        sapwood.load(tmp_path / "model").predict(X_new), np.transpose(alone), rtol=1e-9
    )


def test_several_targets_stop_early_together():
    model = GradientBoostingRegressor(n_estimators=30, early_stopping=True, random_state=0)
    assert model.fit(X, np.column_stack([y, X.c])).score(X_new, np.column_stack([y_new, X_new.c])) > 0.6


def test_best_params_repeat_the_folds_of_free_text():
    random = np.random.default_rng(0)
    words = random.choice(["good", "bad", "fine", "poor", "so"], (200, 3))
    table, groups = {"note": list(map(" ".join, words))}, random.integers(20, size=200)
    target = (words == "good").sum(axis=1) + random.normal(size=200)
    model = sapwood.GradientBoostingRegressor(n_estimators=3, text_features=["note"])
    again = type(model)(**model.fit(table, target, groups=groups).best_params_)
    np.testing.assert_array_equal(
        again.fit(table, target, groups=groups).predict(table), model.predict(table)
    )


def test_several_targets_are_matched_by_name_after_a_fit():
    table = np.random.default_rng(0).normal(size=(100, 2))
    targets = pd.DataFrame({"width": table[:, 0], "depth": 10 * table[:, 1]})

    def results(later):
        model = sapwood.GradientBoostingRegressor(n_estimators=3, early_stopping=False, warm_start=True)
        curve = model.fit(table, targets, X_val=table, y_val=later).history_["validation"]["rmse"].tolist()
        model.set_params(n_estimators=5).fit(table, later)
        return curve, model.score(table, later), model.permutation_importance(table, later).loss

    in_order = results(targets)
    assert results(targets[["depth", "width"]]) == in_order
    assert results(targets.rename(columns={"width": "other"})) == in_order
