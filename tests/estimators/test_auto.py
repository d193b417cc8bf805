import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood.data.labels import Labels
from sapwood.data.split import split_of
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.grow.exact.grower import CartParams
from sapwood.learn.auto import blend
from sapwood.learn.auto.member import FittedMember
from sapwood.learn.auto.weights import Judge, best_sharpness, blend_weights, reweighted
from sapwood.learn.boosting import context, probes
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.trees.cart import fit_tree
from sapwood.metrics.classification import LogLoss
from sapwood.metrics.regression import MeanAbsoluteError, RootMeanSquaredError
from sapwood.model.predictors.engine import Engine
from sapwood.workflow.tables import keep_markers


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc")).assign(
        shop=rng.choice(list("uvwxyz"), n_rows)
    )
    return X, (
        3 * np.sin(2 * (X["a"] - X["b"])) + (X["shop"] < "w") + 0.5 * rng.normal(size=n_rows)
    ).to_numpy()


X, y = table(900, 0)
X_new, y_new = table(3000, 1)


@pytest.fixture(scope="module")
def model():
    return sapwood.AutoClassifier(random_state=0, n_jobs=2).fit(X, y > 0)


def test_the_leaderboard_ranks_the_blend_beside_simple_models(model):
    by_name = {entry.name: entry for entry in model.leaderboard_}
    assert [own.loss for own in model.leaderboard_] == sorted(own.loss for own in model.leaderboard_)
    assert by_name["No skill"].loss == pytest.approx(
        log_loss(y > 0, np.full(len(y), np.mean(y > 0))), abs=0.005
    )
    assert by_name["Blend"].loss < by_name["Small pruned tree"].loss < by_name["No skill"].loss
    assert sum(own.weight for own in model.leaderboard_ if own.name != "Blend") == pytest.approx(1)
    assert log_loss(y_new > 0, model.predict_proba(X_new)) == pytest.approx(by_name["Blend"].loss, abs=0.04)


@pytest.mark.parametrize("columns", [["key", "x"], ["key"]])
def test_the_small_tree_does_not_learn_a_column_of_many_categories_by_heart(columns):
    rng = np.random.default_rng(0)
    table = {"key": rng.integers(400, size=1500).astype(str), "x": rng.normal(size=1500)}
    late = table["x"] + rng.logistic(size=1500) > 1
    model = sapwood.AutoClassifier(random_state=0).fit({name: table[name] for name in columns}, late)
    loss = {entry.name: entry.loss for entry in model.leaderboard_}
    assert loss["Small pruned tree"] <= loss["No skill"] - 0.04 * ("x" in columns)
    assert loss["Additive model"] == pytest.approx(loss["Blend"], abs=0.015)


def test_a_log_target_takes_an_exposure_on_a_table_of_a_few_hundred_rows():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=(500, 1)), rng.uniform(0.1, 1, 500)
    cost = years * np.exp(x[:, 0] + rng.normal(0, 0.3, 500))
    model = sapwood.AutoRegressor(target_transform="log", random_state=0).fit(x, cost, exposure=years)
    assert model.predict([[0.0]], exposure=2.0) == pytest.approx([2.1], rel=0.2)


def test_it_repeats_on_any_number_of_threads(model):
    again = sapwood.AutoClassifier(random_state=0, n_jobs=1).fit(X, y > 0)
    assert np.array_equal(again.predict_proba(X_new), model.predict_proba(X_new))


def test_a_blend_saves_and_explains_like_any_tree_model(model, tmp_path):
    model.save(tmp_path / "m")
    opened = sapwood.load(tmp_path / "m")
    assert opened.leaderboard_ == model.leaderboard_
    explained = opened.explain(X_new[:20])
    assert explained.values.sum(axis=1) + explained.base_value == pytest.approx(
        model.decision_function(X_new[:20])
    )


@pytest.mark.parametrize(("limit", "effort"), [(100, "normal"), (400, "normal"), (400, "high")])
def test_the_time_limit_is_kept(monkeypatch, limit, effort):
    """On a clock that ticks once for each round of boosting."""
    now, add_rounds = [0], context.Booster.add_rounds

    def ticking(*arguments):
        now[0] += (n_added := add_rounds(*arguments))
        return n_added

    monkeypatch.setattr(context.Booster, "add_rounds", ticking)
    monkeypatch.setattr("sapwood.runtime.clock.monotonic", lambda: float(now[0]))
    fitted = sapwood.AutoClassifier(effort=effort, time_limit=limit, random_state=0, n_jobs=1).fit(X, y > 0)
    assert limit / 5 < now[0] <= limit
    assert fitted.score(X_new, y_new > 0) > 0.6


def test_groups_keep_the_leaderboard_honest():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(80), 6)
    traits, outcome = (
        rng.normal(size=(80, 2))[person] + 1e-3 * rng.normal(size=(480, 2)),
        rng.normal(size=80)[person],
    )

    def skill(**split):
        fitted = sapwood.AutoRegressor(random_state=0).fit(traits, outcome, **split)
        losses = {own.name: own.loss for own in fitted.leaderboard_}
        return 1 - losses["Blend"] / losses["No skill"]

    assert skill(groups=person) < 0.1 < 0.5 < skill()


def test_by_time_the_model_still_learns_from_the_latest_rows():
    day = np.arange(600.0)
    fitted = sapwood.AutoRegressor(random_state=0).fit({"day": day}, day + np.sin(day), time="day")
    assert fitted.predict_one({"day": 599.0}) > 570


def test_with_two_groups_the_model_still_learns_from_both():
    rows, site = X[["a"]].assign(site=X["b"] > 0), X["b"] > 0
    target = 3 * X["a"] + 2 * site
    assert sapwood.AutoRegressor(random_state=0).fit(rows, target, groups=site).score(rows, target) > 0.95


def test_a_monotone_constraint_holds_through_the_blend():
    fitted = sapwood.AutoRegressor(monotonic_cst={"a": 1}, random_state=0).fit(X[:300], y[:300])
    curves = [fitted.predict(X_new[:200].assign(a=value)) for value in np.linspace(-3, 3, 25)]
    assert np.diff(curves, axis=0).min() >= -1e-12


def test_more_effort_runs_more_members_on_more_folds_and_gains_on_new_rows(monkeypatch):
    monkeypatch.setattr("sapwood.learn.boosting.defaults.rounds_wanted", lambda *_: 20)
    fits = [
        sapwood.AutoRegressor(effort=effort, random_state=0).fit(X[:420], y[:420])
        for effort in ("low", "high")
    ]
    assert len(fits[0].leaderboard_) < len(fits[1].leaderboard_)
    assert 4 * fits[0].model_.ensemble.n_trees < fits[1].model_.ensemble.n_trees
    assert fits[0].score(X_new, y_new) < fits[1].score(X_new, y_new)
    with pytest.raises(sapwood.SettingError, match="effort"):
        sapwood.AutoRegressor(effort="max").fit(X, y)


@pytest.mark.parametrize("transform", [None, "log"])
def test_a_metric_weighs_the_members_and_orders_the_leaderboard(transform):
    def fit(scoring):
        model = sapwood.AutoRegressor(
            scoring=scoring, target_transform=transform, effort="low", random_state=0
        )
        return model.fit(X[:500], y[:500] + 9)

    fitted = fit("neg_mean_absolute_error")
    scores = {entry.name: entry.score for entry in fitted.leaderboard_}
    assert list(scores.values()) == sorted(scores.values()) and scores["Blend"] == min(scores.values())
    assert scores["Blend"] == pytest.approx(np.abs(fitted.predict(X_new) - y_new - 9).mean(), rel=0.15)
    assert scores["No skill"] == pytest.approx(np.abs(y[:500] - y[:500].mean()).mean(), rel=0.05)
    assert {entry.metric for entry in fitted.leaderboard_} == {"mae"}
    assert ">mae</th>" in fitted.leaderboard_._repr_html_()
    with pytest.raises(sapwood.SettingError, match="needs classes"):
        fit("accuracy")


def test_a_metric_moves_the_weights_to_the_member_that_it_favours():
    errors = np.random.default_rng(0).normal(size=(2, 4000, 1))
    errors[1] *= np.where(np.arange(4000) % 100, 0.1, 20)[:, None]  # mostly right, and now and then far off
    labels, members = Labels(np.zeros(4000)), list(errors)
    by_loss = blend_weights(members, functools.partial(RootMeanSquaredError(), labels))
    by_metric = reweighted(members, by_loss, Judge(MeanAbsoluteError(), labels, "identity").cost)
    assert by_loss[1] < 0.5 < 0.8 < by_metric[1]


def test_the_metric_follows_the_positive_class():
    labels = np.where(y[:300] > 2, "a rare one", "usual")
    fitted = sapwood.AutoClassifier(scoring="recall", effort="low", random_state=0).fit(X[:300], labels)
    scores = [entry.score for entry in fitted.leaderboard_]
    assert scores == sorted(scores, reverse=True)
    assert {entry.name: entry.score for entry in fitted.leaderboard_}["No skill"] == 0


def test_weights_find_the_best_mix():
    rng = np.random.default_rng(0)
    y_true = rng.normal(size=6000)
    members = [(y_true + spread * rng.normal(size=6000))[:, None] for spread in (1, 1, 20)]
    weights = blend_weights(members, lambda scores: RootMeanSquaredError()(Labels(y_true), scores))
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.08)


@pytest.mark.parametrize("n_rows", [30, 6000])
def test_a_blend_never_has_more_loss_than_a_member(n_rows):
    rng = np.random.default_rng(0)
    loss_of = functools.partial(RootMeanSquaredError(), Labels(np.zeros(n_rows)))
    for _ in range(30):
        shared = rng.normal(size=(n_rows, 1))
        members = [shared * rng.uniform(1, 1.05) + rng.normal(0, 0.1, (n_rows, 1)) for _ in range(4)]
        blended = np.tensordot(blend_weights(members, loss_of), members, 1)
        assert loss_of(blended) <= min(map(loss_of, members)) + 1e-12


def test_a_member_that_adds_nothing_is_dropped():
    errors = np.random.default_rng(0).normal(size=(6000, 1))
    weights = blend_weights(
        [errors, errors], functools.partial(RootMeanSquaredError(), Labels(np.zeros(6000)))
    )
    assert sorted(weights) == [0, 1]


def test_the_temperature_undoes_timid_scores():
    rng = np.random.default_rng(0)
    log_odds = 3 * rng.normal(size=(20_000, 1))
    labels = Labels((log_odds[:, 0] + rng.logistic(size=20_000) > 0).astype(int))
    loss_of = functools.partial(LogLoss(), labels, link="logistic")
    assert best_sharpness(log_odds / 1.5, np.zeros(1), loss_of) == pytest.approx(1.5, abs=0.08)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_extra_trees_keep_the_blend_one_sum_that_explains_and_exports(n_classes, monkeypatch, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    monkeypatch.setattr("sapwood.learn.auto.blend.blend_weights", lambda members, _: np.eye(len(members))[-1])
    # The column of many categories comes first, and extra trees skip it.
    rows, new = (own[:200].assign(key=(np.arange(200) % 40).astype(str)).iloc[:, ::-1] for own in (X, X_new))
    target, y_true = (own["a"] + own["c"] for own in (rows, new))
    if n_classes:
        target, y_true = (np.digitize(own, [-0.5, 0.5][: n_classes - 1]) for own in (target, y_true))
    fitted = (sapwood.AutoClassifier if n_classes else sapwood.AutoRegressor)(random_state=0).fit(
        rows, target
    )
    [entry] = [own for own in fitted.leaderboard_ if own.name == "Extra trees"]
    assert entry.weight == 1
    assert fitted.score(new, y_true) > 0.8
    if n_classes:
        assert log_loss(y_true, fitted.predict_proba(new)) == pytest.approx(entry.loss, abs=0.1)
    fitted.save(tmp_path / "m")
    explained = sapwood.load(tmp_path / "m").explain(new[:9])
    scores = (fitted.decision_function if n_classes else fitted.predict)(new[:9])
    assert explained.values.sum(axis=1) + explained.base_value == pytest.approx(scores)
    if n_classes == 3:
        with duckdb.connect() as database:
            database.register("data", new[:9])
            answers = database.sql(fitted.to_sql(table="data")).df()
        assert answers.iloc[:, -3:].to_numpy() == pytest.approx(fitted.predict_proba(new[:9]))


def test_a_line_in_the_table_of_members_joins_the_blend(monkeypatch):
    def fit_stumps(job, earlier, deadline):
        folds, scores, trees = earlier[0].out_of_fold.folds, np.full((job.dataset.n_rows, 1), np.nan), []
        for trains, held in job.split.sides(folds):
            trees.append(
                fit_tree(job.dataset.take(trains), CartParams("squared_error", max_leaf_nodes=2), 0, 1).tree
            )
            scores[held] = Engine(trees[-1]).scores(job.dataset.features.take(held), 1)
        return [FittedMember("Stumps", OutOfFold.of_scored(scores, folds), 0.0, lambda: trees)]

    monkeypatch.setattr(blend, "MEMBERS", (*blend.MEMBERS, fit_stumps))
    monkeypatch.setattr(blend, "blend_weights", lambda members, _: np.eye(len(members))[-1])
    rows = X[:200].assign(a=np.round(X["a"]))
    fitted = sapwood.AutoRegressor(random_state=0).fit(rows, 0.5 + 4.0 * (rows["a"] > 0))
    assert {entry.name: entry.weight for entry in fitted.leaderboard_}["Stumps"] == 1
    new = X_new.assign(a=np.round(X_new["a"]))
    assert fitted.predict(new) == pytest.approx(0.5 + 4.0 * (new["a"] > 0))


def test_the_transformer_joins_the_blend(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    # On so few rows, chance decides whether it is dropped.
    monkeypatch.setattr(
        "sapwood.learn.auto.blend.blend_weights", lambda own, _: np.full(len(own), 1 / len(own))
    )
    fitted = sapwood.AutoRegressor(neural=True, random_state=0).fit(X[:200], y[:200])
    assert {own.name: own.weight for own in fitted.leaderboard_}["Table transformer"] > 0
    keep_markers(fitted, ColumnFormats(missing=["-999"]))
    fitted.save(tmp_path / "m")
    opened = sapwood.load(tmp_path / "m")
    with warnings.catch_warnings(action="ignore"):
        marked, blank = (opened.predict_one(X_new.iloc[0].to_dict() | {"a": own}) for own in (-999, None))
    assert marked == blank
    assert np.array_equal(opened.predict_interval(X_new[:99]), fitted.predict_interval(X_new[:99]))
    assert opened.predict_one(X_new.iloc[0].to_dict()) == pytest.approx(
        fitted.predict(X_new[:1])[0], abs=1e-4
    )
    assert fitted.score(X_new, y_new) > 0.3
    for refused in (lambda: opened.explain(X), opened.to_sql):
        with pytest.raises(sapwood.SapwoodError, match="includes a transformer"):
            refused()


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
@parametrize_with_checks(
    [sapwood.AutoClassifier(), sapwood.AutoRegressor()],
    expected_failed_checks=lambda _: dict.fromkeys(
        ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"),
        "folds and limits count rows, not weight",
    ),
)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("sapwood.learn.boosting.defaults.rounds_wanted", lambda *_: 6)
    monkeypatch.setattr(probes, "rounds_wanted", lambda *_: 6)
    check(estimator)


@pytest.mark.parametrize(
    ("share", "has_groups", "held_out"), [(0.5, False, 4000), (0.01, False, 16000), (0.5, True, 16000)]
)
def test_a_large_table_holds_out_more_rows_for_a_rare_class_or_groups(share, has_groups, held_out):
    X, y = np.arange(40_000.0)[:, None], np.arange(40_000) % 200 < 200 * share
    dataset = sapwood.AutoClassifier()._dataset(X, y, None)
    split = split_of(dataset, 0, X, np.arange(40_000) // 2 if has_groups else None)
    found = sum(fold.validates(split.fold_ids).sum() for fold in blend._folds(dataset, split))
    assert found == pytest.approx(held_out, rel=0.05)
