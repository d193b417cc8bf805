"""The model that is kept is the one that was validated, and is as modest as its rows call for."""

import math

import numpy as np
import pytest
from sklearn.metrics import log_loss

import sapwood
from sapwood.data.split import fold_ids_by_row, split_of
from sapwood.learn.auto.blend import fit_blend
from sapwood.model.predictors.engine import Engine
from sapwood.table.encoding import encode
from tests.claims.processes import draw, make, numbered, quiet_categories

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_autos_shipped_members_give_the_out_of_fold_scores(task, monkeypatch):
    monkeypatch.setattr(
        "sapwood.learn.auto.blend.blend_weights", lambda members, _: np.ones(len(members)) / len(members)
    )
    rows, estimator = draw(quiet_categories)[0], make("Auto", task)
    y = rows.y if task == "Regressor" else rows.y > np.median(rows.y)
    dataset = estimator._dataset(rows.X, y, None)
    split, params = split_of(dataset, 0), estimator._boosting_params(dataset.targets[0].n_classes)
    blend = fit_blend(dataset, params, split, 0, 1, math.inf)
    assert "Extra trees" in [entry.name for entry in blend.leaderboard if entry.weight]

    ensemble, unseen, table = blend.model.ensemble, blend.out_of_fold, encode(blend.model.schema, rows.X)
    n_folds = len(unseen.folds)
    size = ensemble.n_trees // n_folds
    for index, fold in enumerate(unseen.folds):
        held = unseen.take(np.flatnonzero(fold.validates(split.fold_ids[unseen.rows])))
        trees = ensemble.select(index * size, (index + 1) * size).scaled(n_folds)
        gaps = Engine(trees).scores(table.take(held.rows), 1) - held.scores
        assert np.ptp(gaps) < 1e-9 * np.ptp(held.scores)  # the folds' initial scores are kept as their mean


@pytest.mark.parametrize("family", ["Auto", "GradientBoosting"])
def test_scores_of_stock_phrases_do_not_flatter(family):
    random, effects = np.random.default_rng(0), np.random.default_rng(1).normal(0, 5, 30)

    def tickets(n_rows):
        topic, urgency = random.integers(30, size=n_rows), random.random(n_rows)
        X = {"note": numbered("asks about topic", topic), "urgency": urgency}
        return X, effects[topic] + 6 * urgency * (topic % 3 == 0) + 0.1 * random.normal(size=n_rows)

    model, (X, y) = make(family, text_features=["note"]).fit(*tickets(900)), tickets(3000)
    lower, upper = model.predict_interval(X, 0.9).T
    assert np.mean((lower <= y) & (y <= upper)) > 0.88


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging", "AdaBoost"])
def test_text_that_only_names_a_group_earns_little(family):
    random = np.random.default_rng(0)
    author, x = np.repeat(np.arange(80), 8), random.normal(size=640)
    X, y = {"note": numbered("signed name", author), "x": x}, 2 * random.normal(size=80)[author] + x

    def error_on_their_own_texts(**inputs):
        trees = (
            {"estimator": sapwood.DecisionTreeRegressor(max_depth=2)}
            if family in ("Bagging", "AdaBoost")
            else {"max_depth": 2}
        )
        return np.std(make(family, text_features=["note"], **trees).fit(X, y, **inputs).predict(X) - y)

    assert error_on_their_own_texts(groups=author) > 1.2 * error_on_their_own_texts()


@pytest.mark.parametrize("period", [5, 8, 13, 55, 89, 144, 200])
def test_a_random_fifth_follows_no_period(period):
    """The held-out rows of each phase vary as a binomial's do."""
    counts = [
        (fold_ids_by_row(period * 60, seed, None) < 40).reshape(60, period).sum(axis=0) for seed in range(60)
    ]
    assert np.var(counts) == pytest.approx(60 * 0.2 * 0.8, rel=0.2)


def test_rows_added_later_leave_the_earlier_rows_in_their_folds():
    classes = np.random.default_rng(0).integers(3, size=900)
    assert np.array_equal(fold_ids_by_row(900, 0, classes)[:700], fold_ids_by_row(700, 0, classes[:700]))


@pytest.mark.parametrize("loss", ["gamma", "tweedie", "poisson"])
@pytest.mark.parametrize("family", ["Auto", "GradientBoosting", "Additive"])
def test_a_deviance_models_predictions_add_up(family, loss):
    random = np.random.default_rng(0)

    def claims(n_rows):
        age, years = random.normal(size=n_rows), random.uniform(0.3, 1, n_rows)
        X = {"age": age, "region": numbered("r", random.integers(40, size=n_rows)), "years": years}
        y = years * random.lognormal(5 + age / 2, 1.1) * ((random.random(n_rows) < 0.4) | (loss == "gamma"))
        return X, y, random.uniform(1, 3, n_rows)

    X, y, weights = claims(2000)
    model = make(family, loss=loss).fit(X, y, weights, exposure="years")
    assert weights @ model.predict(X) == pytest.approx(weights @ y, rel=0.03 if loss == "poisson" else 1e-9)
    X, y, _ = claims(30_000)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.12)


def test_a_warm_start_goes_on_from_before_the_balance():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 2)), random.lognormal(0, 1.5, 300)
    warm, whole = (
        sapwood.GradientBoostingRegressor(loss="gamma", n_estimators=n, warm_start=True).fit(X, y)
        for n in (10, 20)
    )
    np.testing.assert_allclose(
        warm.set_params(n_estimators=20).fit(X, y).predict(X), whole.predict(X), rtol=1e-9
    )


@pytest.mark.parametrize("n_rows", [12, 19, 30, 59])
@pytest.mark.parametrize("family", ["Auto", "GradientBoosting", "Additive"])
def test_a_few_rows_of_noise_give_a_modest_model(family, n_rows):
    random, ratios = np.random.default_rng(0), []
    for _ in range(3):
        X, y = random.normal(size=(1000, 5)), np.arange(1000) % 3 == 0
        shares = make(family, "Classifier").fit(X[:n_rows], y[:n_rows]).predict_proba(X[100:])
        ratios.append(log_loss(y[100:], shares) / log_loss(y[100:], np.full(900, y[:n_rows].mean())))
    assert np.mean(ratios) < 1.3


@pytest.mark.parametrize("family", ["GradientBoosting", "RandomForest"])
def test_a_warm_start_that_would_ignore_its_rows_is_refused(family):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = make(family, n_estimators=5, warm_start=True).fit(X[:100], X[:100, 0])
    with pytest.raises(sapwood.SettingError, match="nothing"):
        model.fit(X[100:], X[100:, 1])


def test_a_warm_start_on_more_rows_learns_no_rows_own_target_from_its_category(tmp_path):
    random = np.random.default_rng(0)

    def orders(n_rows):
        x = random.normal(size=n_rows)
        return {"customer": numbered("c", random.integers(700, size=n_rows)), "x": x}, x + random.normal(
            size=n_rows
        )

    (X, y), fresh = orders(1500), orders(4000)
    settings = {"target_statistics": True, "max_set_categories": 0, "max_leaf_nodes": 4}
    warm = sapwood.GradientBoostingRegressor(n_estimators=10, warm_start=True, random_state=0, **settings)
    warm.fit({name: own[:1300] for name, own in X.items()}, y[:1300])
    for n_rounds, n_rows in ((40, 1400), (80, 1500)):
        warm.set_params(n_estimators=n_rounds).fit(
            {name: own[:n_rows] for name, own in X.items()}, y[:n_rows]
        )
        warm.save(tmp_path / "m")
        warm = sapwood.load(tmp_path / "m")
    cold = sapwood.GradientBoostingRegressor(n_estimators=80, random_state=0, **settings).fit(X, y)
    assert warm.score(*fresh) > cold.score(*fresh) - 0.03


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "Bagging"])
def test_a_tree_is_described_as_it_was_fitted(family):
    X = np.random.default_rng(0).normal(size=(60, 1))
    model = make(family, "Classifier").fit(X, np.sin(9 * X[:, 0]) > 0)

    def text():
        return (model if family == "DecisionTree" else model.estimators_[0]).to_text()

    before, other = text(), {"criterion": "entropy"}
    model.set_params(
        **{"estimator": sapwood.DecisionTreeClassifier(**other)} if family == "Bagging" else other
    )
    assert "gini" in before.lower() and text() == before
