import pickle

import numpy as np
import polars as pl
import pytest
import sklearn.ensemble
from sklearn.metrics import f1_score, r2_score

import sapwood
from sapwood import RandomForestClassifier, RandomForestRegressor, SapwoodWarning, SettingError
from sapwood.learn.trees.forest import fit_forest, join_forests

FORESTS = [
    getattr(sapwood, family + kind)
    for family in ("RandomForest", "ExtraTrees", "Bagging")
    for kind in ("Classifier", "Regressor")
]


def rows(n_rows=200, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, 2 * X[:, 0] + X[:, 1] + noise * rng.normal(size=n_rows)


def labels(y):
    return np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]


def scores(model, X):
    return model.model_.scores(X)


@pytest.mark.parametrize("kind", FORESTS)
def test_threads_warm_starts_and_ranges_of_trees_give_the_same_forest(kind):
    X, y = rows()
    y = y.round()
    expected = scores(kind(n_estimators=7, random_state=1, n_jobs=1).fit(X, y), X)
    np.testing.assert_array_equal(
        scores(kind(n_estimators=7, random_state=1, n_jobs=3).fit(X, y), X), expected
    )
    warm = (
        kind(n_estimators=3, random_state=1, warm_start=True).fit(X, y).set_params(n_estimators=7).fit(X, y)
    )
    np.testing.assert_array_equal(scores(warm, X), expected)

    def grow_apart(dataset, settings, bags, n_threads):
        return join_forests([fit_forest(dataset, settings, own, n_threads) for own in (bags[:2], bags[2:])])

    apart = kind(n_estimators=7, random_state=1)._fit_with(grow_apart, X, y, None)
    np.testing.assert_array_equal(scores(apart, X), expected)
    assert not np.array_equal(
        scores(kind(n_estimators=7, random_state=2).fit(X, y), X + 1), scores(warm, X + 1)
    )


@pytest.mark.parametrize("kind", FORESTS[:4])
def test_it_is_as_accurate_as_scikit_learns(kind):
    (X, y), (new, y_true) = rows(600), rows(2000, 1)
    if kind.__name__.endswith("Classifier"):
        y, y_true = labels(y), labels(y_true)
    ours, theirs = (
        own(40, max_features=2, random_state=0).fit(X, y).score(new, y_true)
        for own in (kind, getattr(sklearn.ensemble, kind.__name__))
    )
    assert ours == pytest.approx(theirs, abs=0.015)


def test_the_features_drawn_at_a_node_are_the_root_or_a_third():
    X = np.random.default_rng(0).normal(size=(60, 36))
    for kind, drawn in ((RandomForestClassifier, 6), (RandomForestRegressor, 12)):
        forest = kind(600, max_depth=1, random_state=0).fit(X, X[:, 0] > 0).model_.ensemble
        assert (forest.nodes.feature[forest.trees.root] == 0).mean() == pytest.approx(drawn / 36, abs=0.05)


def test_soft_voting_averages_shares_and_hard_voting_counts_votes():
    X, y = rows()
    soft, hard = (
        RandomForestClassifier(9, max_depth=2, voting=voting, random_state=0).fit(X, labels(y))
        for voting in ("soft", "hard")
    )
    np.testing.assert_allclose(
        soft.predict_proba(X), np.mean([tree.predict_proba(X) for tree in soft], axis=0)
    )
    votes = [tree.predict(X)[:, None] == soft.classes_ for tree in soft]
    np.testing.assert_allclose(hard.predict_proba(X), np.mean(votes, axis=0))


def test_a_tree_learns_from_the_rows_that_it_drew():
    X, y = rows()
    weight = np.arange(200) % 5 * 0.5
    forest = RandomForestRegressor(4, max_samples=0.5, max_depth=3, max_features=None).fit(X, y, weight)
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert len(drawn) == 80
        alone = sapwood.DecisionTreeRegressor(max_depth=3).fit(X[drawn], y[drawn], weight[drawn])
        np.testing.assert_allclose(tree.predict(X[drawn]), alone.predict(X[drawn]))
        assert tree.model_.ensemble.nodes.weight[0] == weight[drawn].sum()


def test_leaves_paths_and_importances_are_those_of_the_trees():
    X, y = rows()
    forest = RandomForestClassifier(3).fit(X, labels(y))
    np.testing.assert_allclose(
        forest.feature_importances_, np.mean([own.feature_importances_ for own in forest], 0)
    )
    paths, bounds = forest.decision_path(X)
    for index, tree in enumerate(forest):
        np.testing.assert_array_equal(forest.apply(X)[:, index], tree.apply(X))
        assert (paths[:, bounds[index] : bounds[index + 1]] != tree.decision_path(X)).nnz == 0


def test_out_of_bag_predictions_skip_rows_that_no_tree_left_out():
    X, y = rows()
    y, weight = y + 100, np.arange(200) % 10 > 0
    with pytest.warns(SapwoodWarning, match=r"No member left out \d+ rows"):
        forest = RandomForestRegressor(3, oob_score=True, max_features=None, random_state=0).fit(X, y, weight)
    unseen = np.array([weight & ~np.isin(np.arange(200), drawn) for drawn in forest.estimators_samples_])
    expected = np.ma.array([tree.predict(X) for tree in forest], mask=~unseen).mean(axis=0)
    np.testing.assert_allclose(forest.oob_prediction_, expected.filled(np.nan))
    judged = unseen.any(axis=0)
    assert forest.oob_score_ == pytest.approx(r2_score(y[judged], expected[judged]))
    assert forest.oob_score_ > 0.6


def test_the_out_of_bag_score_is_accuracy_or_any_metric():
    X, y = rows()
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, labels(y))
    predicted = forest.classes_[forest.oob_decision_function_.argmax(axis=1)]
    assert forest.oob_score_ == (predicted == labels(y)).mean() < 0.95
    forest.set_params(oob_score=lambda y_true, y_pred: f1_score(y_true, y_pred, average="macro")).fit(
        X, labels(y)
    )
    assert forest.oob_score_ == f1_score(labels(y), predicted, average="macro")
    assert not hasattr(forest.set_params(oob_score=False).fit(X, labels(y)), "oob_score_")


def test_several_targets_are_voted_on_and_judged_together():
    X, y = rows()
    both = np.column_stack([np.digitize(y, [-1, 1]), X[:, 2] > 0])
    forest = RandomForestClassifier(40, oob_score=True, voting="hard", random_state=0).fit(X, both)
    y_pred = np.column_stack([own.argmax(axis=1) for own in forest.oob_decision_function_])
    assert forest.oob_score_ == (y_pred == both).all(axis=1).mean() > 0.7


def test_out_of_bag_importance_is_twice_the_variance_that_a_column_explains():
    X, y = rows(2000)
    forest = RandomForestRegressor(
        10, max_features=None, min_samples_leaf=5, oob_importance=True, random_state=0
    )
    np.testing.assert_allclose(forest.fit(X, y).oob_importances_, [8, 2, 0, 0, 0, 0], rtol=0.1, atol=0.03)


def test_balanced_subsample_gives_each_class_the_same_weight_in_each_tree():
    X, y = rows()
    forest = RandomForestClassifier(5, class_weight="balanced_subsample", min_samples_split=1000).fit(
        X, y > 2
    )
    np.testing.assert_allclose(forest.predict_proba(X), 0.5)


def test_quantiles_are_those_of_the_weighted_training_targets():
    (X, y), (new, _) = rows(), rows(20, 1)
    y, weight, levels = y.round(1), np.random.default_rng(0).uniform(1, 3, 200), [0, 0.1, 0.4, 0.5, 0.6, 1]
    forest = RandomForestRegressor(7, min_samples_leaf=4, keep_targets=True, random_state=0).fit(X, y, weight)
    shares = np.zeros((20, 200))
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        own = (tree.apply(new)[:, None] == tree.apply(X)) * np.bincount(drawn, minlength=200) * weight
        shares += own / own.sum(axis=1, keepdims=True)
    expected = [
        np.quantile(y[own > 0], levels, weights=own[own > 0], method="inverted_cdf") for own in shares
    ]
    np.testing.assert_array_equal(forest.predict_quantiles(new, levels), expected)
    np.testing.assert_array_equal(forest.predict_quantiles(new, 0.5), np.array(expected)[:, 3])


def test_quantiles_survive_saving_and_a_warm_start_and_never_cross(tmp_path):
    X, y = rows()
    RandomForestRegressor(3, keep_targets=True, warm_start=True, random_state=0).fit(X, y).save(
        tmp_path / "f"
    )
    found = (
        sapwood.load(tmp_path / "f")
        .set_params(n_estimators=8)
        .fit(X, y)
        .predict_quantiles(X, [0.4, 0.5, 0.6])
    )
    at_once = RandomForestRegressor(8, keep_targets=True, random_state=0).fit(X, y)
    np.testing.assert_array_equal(found, at_once.predict_quantiles(X, [0.4, 0.5, 0.6]))
    assert (np.diff(found) >= 0).all()


def test_intervals_come_from_the_rows_out_of_bag():
    (X, y), (new, y_true) = rows(1000), rows(2000, 1)
    lower, upper = RandomForestRegressor(40, random_state=0).fit(X, y).predict_interval(new, 0.8).T
    assert 0.77 < ((lower <= y_true) & (y_true <= upper)).mean() < 0.87


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ({}, {"bootstrap": False, "oob_score": True}, "oob_score needs bootstrap=True"),
        ({}, {"bootstrap": False, "max_samples": 500}, "max_samples must be"),
        ({"warm_start": True}, {"n_estimators": 2}, "at least the 3 already fitted"),
        ({"warm_start": True}, {"n_estimators": 5, "oob_score": True}, "the same training rows"),
        ({"warm_start": True}, {"n_estimators": 5, "keep_targets": True}, "from the first fit on"),
    ],
)
def test_a_refused_fit_says_why_and_leaves_the_model(first, then, message):
    X, y = rows()
    forest = RandomForestRegressor(3, **first).fit(X, y)
    before = forest.predict(X)
    with pytest.raises(SettingError, match=message):
        forest.set_params(**then).fit(*rows(seed=1))
    np.testing.assert_array_equal(forest.predict(X), before)


def test_quantiles_need_kept_targets():
    X, y = rows()
    with pytest.raises(SettingError, match="keep_targets=True"):
        RandomForestRegressor(2).fit(X, y).predict_quantiles(X)


def test_a_warm_start_takes_other_rows_with_new_categories():
    first, second = (pl.DataFrame({"c": list(letters) * 20}) for letters in ("ab", "abz"))
    forest = RandomForestClassifier(2, warm_start=True).fit(first, first["c"] == "a")
    with pytest.warns(SapwoodWarning, match="'z'"):
        forest.set_params(n_estimators=4).fit(second, second["c"] == "a")
    assert len(forest) == 4
    assert forest.score(first, first["c"] == "a") == 1


def test_a_forest_varies_less_than_bagging_which_varies_less_than_one_tree():
    new, variances = rows(200, 99)[0], []
    for model in (
        RandomForestRegressor(30),
        sapwood.BaggingRegressor(None, 30),
        sapwood.DecisionTreeRegressor(),
    ):
        predictions = [
            model.set_params(random_state=seed).fit(*rows(100, seed, 2)).predict(new) for seed in range(12)
        ]
        variances.append(np.var(predictions, axis=0).mean())
    assert variances[0] < variances[1] < variances[2]


def test_a_saved_forest_is_an_eighth_of_scikit_learns_pickle(data, tmp_path):
    table = pl.read_parquet(data / "letter.parquet")
    X, y = table.drop("lettr").to_numpy(), table["lettr"].to_numpy()
    RandomForestClassifier(5, random_state=0).fit(X, y).save(tmp_path / "forest")
    theirs = pickle.dumps(sklearn.ensemble.RandomForestClassifier(5, random_state=0).fit(X, y))
    assert 8 * (tmp_path / "forest").stat().st_size < len(theirs)


def test_out_of_bag_scores_refuse_a_warm_start_on_other_rows_with_the_same_labels():
    first, second = np.random.default_rng(0).normal(size=(2, 40, 2))
    first[0, 0], labels = np.nan, np.arange(40) // 20
    forest = RandomForestClassifier(30, oob_score=True, warm_start=True, random_state=0).fit(first, labels)
    forest.set_params(n_estimators=31).fit(first.copy(), labels)
    with pytest.raises(SettingError, match="the same training rows"):
        forest.set_params(n_estimators=32).fit(second, labels)


@pytest.mark.parametrize("scale", [2.0**-665, 2.0**990])
@pytest.mark.parametrize(
    "model",
    [
        sapwood.DecisionTreeRegressor(max_depth=3),
        RandomForestRegressor(30, oob_score=True, random_state=0),
        sapwood.AdaBoostRegressor(n_estimators=3, random_state=0),
    ],
)
def test_an_extreme_scale_of_the_target_changes_no_result(model, scale):
    X, y = rows()
    results = [
        [
            model.fit(X, y * unit).score(X, y * unit),
            getattr(model, "oob_score_", 0),
            *model.feature_importances_,
            *model.explain(X[:1]).values[0] / unit,
        ]
        for unit in (1, scale)
    ]
    np.testing.assert_allclose(*results, atol=1e-12)
    low, high = model.calibrate(X, y * scale).predict_interval(X).T / scale
    assert 0.8 < np.mean((low <= y) & (y <= high)) < 0.99


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (RandomForestRegressor(2), 1.7e308),
        (sapwood.AdaBoostRegressor(), 1.7e308),
        (RandomForestRegressor(2, oob_importance=True), 1e-200),
        (sapwood.DecisionTreeRegressor(ccp_alpha="cv"), 1e-200),
    ],
)
def test_a_target_whose_losses_no_float_holds_is_refused(model, size):
    X, y = rows()
    with pytest.raises(sapwood.DataError, match="rescale"):
        model.fit(X, np.tanh(y) * size)
