import numpy as np
import polars as pl
import pytest
import sklearn.tree
from sklearn.base import clone

import sapwood
from sapwood.data.split import Split, fold_ids_by_row


def noisy_rows(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    return (
        X,
        np.sign(X[:, 0]) + (X[:, 1] > 0.5) + rng.normal(size=n_rows) * 0.7,
        rng.integers(500, 2000, n_rows),
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"])
def test_the_path_and_the_pruned_trees_are_scikit_learns(criterion):
    X, y, weight = noisy_rows()
    name, y = (
        ("Classifier", np.digitize(y, [0, 1])) if criterion in ("gini", "entropy") else ("Regressor", y + 9)
    )
    ours, theirs = (
        getattr(own, f"DecisionTree{name}")(criterion=criterion, min_samples_leaf=8)
        for own in (sapwood, sklearn.tree)
    )
    path, expected = (own.cost_complexity_pruning_path(X, y, weight) for own in (ours, theirs))
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-10)
    np.testing.assert_allclose(path.impurities, expected.impurities, atol=1e-10)
    for alpha in (path.ccp_alphas[1:] * 1.0001 + 1e-9)[::3]:
        fits = [own.set_params(ccp_alpha=alpha).fit(X, y, weight) for own in (ours, theirs)]
        np.testing.assert_allclose(*(own.predict(X) for own in fits))


def test_every_alpha_over_tied_rows_refits():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(200, 3)), rng.integers(2, size=200) * 0.1
    alphas = sapwood.DecisionTreeRegressor().cost_complexity_pruning_path(X, y).ccp_alphas
    sizes = [sapwood.DecisionTreeRegressor(ccp_alpha=alpha).fit(X, y).get_n_leaves() for alpha in alphas]
    assert alphas.min() == 0
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[-1] == 1


@pytest.mark.parametrize("alpha", [0.0, "cv"])
def test_three_flat_steps_get_three_leaves(alpha):
    x = np.arange(200)
    tree = sapwood.DecisionTreeRegressor(ccp_alpha=alpha).fit(x[:, None], np.array([0.1, 0.7, 0.3])[x // 70])
    assert tree.get_n_leaves() == 3


def test_the_curve_is_that_of_refitting_every_alpha_in_every_fold():
    X, y, _ = noisy_rows()
    plain = sapwood.DecisionTreeRegressor(min_samples_leaf=12)
    tree = clone(plain).set_params(ccp_alpha="cv", random_state=3).fit(X, y)
    curve, split = tree.ccp_curve_, Split(fold_ids_by_row(len(y), 3, None))
    alphas = curve["ccp_alphas"]
    for index, probe in enumerate([*np.sqrt(alphas[1:] * alphas[:-1]), 1e9]):
        losses = []
        for fold in split.folds(5):
            trains, held = fold.trains(split.fold_ids), fold.validates(split.fold_ids)
            fitted = plain.set_params(ccp_alpha=probe).fit(X[trains], y[trains])
            losses.extend((fitted.predict(X[held]) - y[held]) ** 2)
        assert curve["loss"][index] == pytest.approx(np.mean(losses))
        assert curve["standard_error"][index] == pytest.approx(np.std(losses) / np.sqrt(len(losses)))
        assert curve["n_leaves"][index] == plain.set_params(ccp_alpha=alphas[index]).fit(X, y).get_n_leaves()
    assert tree.ccp_alpha_ == alphas[curve["loss"].argmin()]


def test_the_one_standard_error_rule_takes_the_smallest_tree_that_is_as_good():
    X, y, _ = noisy_rows(1000)
    tree = sapwood.DecisionTreeClassifier(ccp_alpha="cv", ccp_rule="1se").fit(X, y > 0.3)
    curve = tree.ccp_curve_
    good = curve["loss"] <= curve["loss"].min() + curve["standard_error"][curve["loss"].argmin()]
    assert tree.get_n_leaves() == curve["n_leaves"][good].min() < 8


def test_groups_keep_copies_of_a_row_from_flattering_a_large_tree():
    X, y, _ = noisy_rows(150)
    rows, tree = np.repeat(np.arange(150), 5), sapwood.DecisionTreeRegressor(ccp_alpha="cv")
    assert tree.fit(X[rows], y[rows]).get_n_leaves() > 100
    assert tree.fit(X[rows], y[rows], groups=rows).get_n_leaves() < 12


def test_time_keeps_later_rows_from_judging_earlier_ones():
    day = np.arange(400)
    drift = np.random.default_rng(0).normal(size=400).cumsum()
    tree, X = sapwood.DecisionTreeRegressor(ccp_alpha="cv"), pl.DataFrame({"t": day / 2})
    assert (
        tree.fit(X, drift, time="t").ccp_curve_["loss"].min()
        > 4 * tree.fit(X, drift).ccp_curve_["loss"].min()
    )


def test_a_multiway_split_is_pruned_as_one():
    rng = np.random.default_rng(0)
    X, y = pl.DataFrame({"c": rng.choice(list("abcde"), 100)}), rng.normal(size=100)
    tree = sapwood.DecisionTreeRegressor(categorical_split="multiway")
    alphas = tree.cost_complexity_pruning_path(X, y).ccp_alphas
    assert alphas == pytest.approx([0, tree.split_gains(X, y)["c"] / 4])
    sizes = [tree.set_params(ccp_alpha=alphas[1] * share).fit(X, y).get_n_leaves() for share in (0.99, 1)]
    assert sizes == [5, 1]


def test_a_validated_regressor_has_intervals():
    (X, y, _), (new, y_true, _) = noisy_rows(1000), noisy_rows(2000, 1)
    lower, upper = sapwood.DecisionTreeRegressor(ccp_alpha="cv").fit(X, y).predict_interval(new, 0.8).T
    assert 0.76 < ((lower <= y_true) & (y_true <= upper)).mean() < 0.86
