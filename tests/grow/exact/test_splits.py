"""The exact splitter against scikit-learn's tree and against brute force."""

import itertools

import numpy as np
import polars as pl
import pytest
import scipy.sparse
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st

import sapwood
from sapwood.grow.exact import ranks
from sapwood.model.trees.ensemble import LEAF

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]
seeds = st.integers(0, 2**32)


def tree(criterion, library=sapwood, **arguments):
    kind = "Classifier" if criterion in ("gini", "entropy") else "Regressor"
    return getattr(library, f"DecisionTree{kind}")(criterion=criterion, random_state=0, **arguments)


def target(criterion, signal, rng, n_classes=3):
    noisy = signal + rng.normal(size=signal.shape)
    if criterion in ("gini", "entropy"):
        return np.digitize(noisy, np.quantile(noisy, np.linspace(0, 1, n_classes + 1)[1:-1]))
    return np.exp(noisy / 3) if criterion == "poisson" else noisy


def loss(criterion, y, weight):
    """The weighted loss of the best constant."""
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y, weight)[np.unique(y)] / weight.sum()
        return weight.sum() * (shares @ (1 - shares if criterion == "gini" else -np.log2(shares)))
    if criterion == "absolute_error":
        return (np.abs(y - y[:, None]) @ weight).min()
    mean = np.average(y, weights=weight)
    return weight @ ((y - mean) ** 2 if criterion == "squared_error" else y * np.log(y / mean))


def gain(criterion, y, weight, branches):
    parts = [loss(criterion, y[branches == own], weight[branches == own]) for own in np.unique(branches)]
    return (loss(criterion, y, weight) - sum(parts)) / weight.sum()


def same_partition(first, second):
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


LIMITS = [
    {"max_depth": 3},
    {"min_samples_split": 0.15},
    {"min_samples_leaf": 25},
    {"min_weight_fraction_leaf": 0.06},
    {"max_leaf_nodes": 9},
    {"min_impurity_decrease": 0.012},
]


@pytest.mark.parametrize("limit", LIMITS, ids=lambda limit: next(iter(limit)))
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("form", ["plain", "two classes", "two targets", "missing"])
def test_the_partition_is_scikit_learns(criterion, limit, form):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 4)).astype(np.float32)
    X[:, 3] = X[:, 3].round()
    # Uneven weights keep gains from tying, and whole ones keep scikit-learn from splitting a pure node.
    signal, weight = 2 * X[:, 0] + X[:, 1] * X[:, 3], rng.integers(500, 2000, 500)
    y = target(criterion, signal, rng, 2 if form == "two classes" else 3)
    if form == "two targets":
        y = np.column_stack([y, target(criterion, X[:, 2], rng)])
    if form == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    limit = {"min_samples_split": 20} | limit
    ours, theirs = (tree(criterion, own, **limit).fit(X, y, weight) for own in (sapwood, sklearn.tree))
    assert same_partition(ours.apply(X), theirs.apply(X))
    assert ours.get_depth() == theirs.get_depth()
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    if "min_samples_leaf" in limit:  # two columns can cut off the same few rows
        np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    np.testing.assert_array_equal(ours.decision_path(X).sum(axis=1), theirs.decision_path(X).sum(axis=1))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_table_too_large_for_the_cache_splits_as_scikit_learns(criterion):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(n, size=70_000) for n in (200, 200, 5000, 5000, 10**7, 10**7)])
    y, weight = target(criterion, (X / X.max(axis=0)).sum(axis=1) * 4, rng), rng.uniform(1, 2, len(X))
    fits = [tree(criterion, own, min_samples_leaf=400).fit(X, y, weight) for own in (sapwood, sklearn.tree)]
    assert same_partition(*(own.apply(X) for own in fits))


def test_the_copy_of_the_ranks_by_row_changes_no_tree(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.integers([9, 9, 9, 900, 900], size=(2000, 5)), rng.normal(size=2000)
    expected = tree("squared_error").fit(X, y).apply(X)
    monkeypatch.setattr(ranks, "_CACHE_BYTES", 500)
    np.testing.assert_array_equal(tree("squared_error").fit(X, y).apply(X), expected)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seeds, st.integers(2, 40), st.integers(2, 4))
def test_a_threshold_gains_as_much_as_any(criterion, seed, n_rows, n_classes):
    rng = np.random.default_rng(seed)
    x, weight = rng.choice([-np.inf, 0, 0.5, 1, 2, 7, np.nan], n_rows), rng.uniform(0.1, 3, n_rows)
    y = target(criterion, np.nan_to_num(x).clip(-1, 1), rng, n_classes)
    cuts = [(x <= cut) | (np.isnan(x) & side) for cut in np.unique(x) for side in (False, True)]
    best = max(gain(criterion, y, weight, left) for left in cuts)
    assert tree(criterion).split_gains(x[:, None], y, weight)["x0"] == pytest.approx(best, abs=1e-9)
    leaves = tree(criterion, max_depth=1).fit(x[:, None], y, weight).apply(x[:, None])
    assert gain(criterion, y, weight, leaves) == pytest.approx(best, abs=1e-9)


def categories(rng, criterion, n_classes=2):
    codes, weight = rng.integers(7, size=80), rng.uniform(0.1, 3, 80)
    X = pl.DataFrame({"c": [[*"abcdef", None][code] for code in codes]})
    return X, codes, target(criterion, rng.normal(size=7)[codes], rng, n_classes), weight


def best_subset_gain(criterion, codes, y, weight):
    subsets = (own for size in (1, 2, 3) for own in itertools.combinations(range(7), size))
    return max(gain(criterion, y, weight, np.isin(codes, own)) for own in subsets)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@given(seeds)
def test_a_subset_gains_as_much_as_any(criterion, seed):
    X, codes, y, weight = categories(np.random.default_rng(seed), criterion)
    leaves = tree(criterion, max_depth=1).fit(X, y, weight).apply(X)
    assert gain(criterion, y, weight, leaves) == pytest.approx(best_subset_gain(criterion, codes, y, weight))


@pytest.mark.parametrize("criterion", ["gini", "absolute_error"])
def test_a_subset_is_near_the_best_where_no_order_is_exact(criterion):
    shares = []
    for seed in range(20):
        X, codes, y, weight = categories(np.random.default_rng(seed), criterion, 4)
        shares.append(
            tree(criterion).split_gains(X, y, weight)["c"] / best_subset_gain(criterion, codes, y, weight)
        )
    assert np.mean(shares) > 0.97
    assert max(shares) < 1 + 1e-9


@pytest.mark.parametrize("criterion", CRITERIA)
@given(seeds)
def test_a_multiway_split_weighs_all_its_branches(criterion, seed):
    X, codes, y, weight = categories(np.random.default_rng(seed), criterion)
    model = tree(criterion, categorical_split="multiway", max_depth=1).fit(X, y, weight)
    assert same_partition(model.apply(X), codes)
    assert model.get_depth() == 1
    assert model.split_gains(X, y, weight)["c"] == pytest.approx(gain(criterion, y, weight, codes))


def mixed_table(rng, n_rows=120):
    x, code = rng.normal(size=(3, n_rows)), rng.integers(6, size=n_rows)
    X = pl.DataFrame(
        {
            "a": x[0],
            "b": np.where(rng.random(n_rows) < 0.2, np.nan, x[1].round()),
            "c": [[*"abcde", None][own] for own in code],
            "d": np.where(x[2] > 1.5, np.inf, x[2]),
        }
    )
    return X, x[0] - x[1] + code % 2


@given(
    seeds,
    st.sampled_from(CRITERIA),
    st.sampled_from(["best", "random"]),
    st.sampled_from(["subset", "multiway"]),
    st.sampled_from([None, 2, 11]),
    st.integers(1, 9),
)
def test_leaves_hold_the_rows_that_reach_them(seed, criterion, splitter, style, max_leaves, min_rows):
    rng = np.random.default_rng(seed)
    X, signal = mixed_table(rng)
    y, weight = target(criterion, signal, rng), rng.uniform(0.1, 3, len(X))
    limits = {"max_leaf_nodes": max_leaves, "min_samples_leaf": min_rows}
    model = tree(criterion, splitter=splitter, categorical_split=style, **limits).fit(X, y, weight)
    nodes, paths = model.model_.ensemble.nodes, model.decision_path(X)
    np.testing.assert_array_equal(nodes.rows, paths.T @ np.ones(len(X)))
    np.testing.assert_allclose(nodes.weight, paths.T @ weight)
    assert nodes.rows[nodes.feature == LEAF].min() >= min_rows
    assert model.get_n_leaves() <= (max_leaves or len(X))
    assert nodes.gain.sum() == pytest.approx(gain(criterion, y, weight, model.apply(X)), abs=1e-9)


@pytest.mark.parametrize("n_rows", [20, 1000])
def test_a_random_threshold_is_uniform_between_the_extremes(n_rows):
    x = np.linspace(0, 1, n_rows)[:, None] ** 4
    forest = sapwood.ExtraTreesRegressor(400, max_depth=1, random_state=0).fit(x, x[:, 0]).model_.ensemble
    thresholds, lefts = forest.nodes.threshold[forest.trees.root], forest.nodes.rows[forest.trees.root + 1]
    assert np.abs(np.sort(thresholds) - np.linspace(0, 1, 400)).max() < 0.08
    np.testing.assert_array_equal(lefts, (x <= thresholds).sum(axis=0))


@given(seeds, st.sampled_from(CRITERIA), st.sampled_from(["best", "random"]), st.sampled_from([1, 2]))
def test_a_sparse_table_grows_the_same_tree(seed, criterion, splitter, n_targets):
    rng = np.random.default_rng(seed)
    X = rng.choice([-2, -1, 0.5, 3, np.nan], (300, 8)) * rng.integers(1, 4, (300, 8))
    X[rng.random(X.shape) > [0.03, 0.05, 0.08, 0.1, 0.1, 0.1, 0.5, 1]] = 0
    y = target(criterion, np.nan_to_num(X[:, :4].sum(axis=1))[:, None].repeat(n_targets, 1), rng)
    model, weight = tree(criterion, splitter=splitter), rng.uniform(1, 2, 300)
    assert same_partition(*(model.fit(own, y, weight).apply(X) for own in (X, scipy.sparse.csc_array(X))))


@given(seeds, st.sampled_from(CRITERIA), st.sampled_from(["best", "random"]), st.sampled_from([0.0, 0.003]))
def test_a_monotone_constraint_is_never_violated(seed, criterion, splitter, alpha):
    rng = np.random.default_rng(seed)
    X, signal = mixed_table(rng)
    model = tree(criterion, splitter=splitter, monotonic_cst={"a": 1, "b": -1}, ccp_alpha=alpha)
    model.fit(X, target(criterion, signal, rng, 2))
    predict = (
        model.predict if criterion not in ("gini", "entropy") else lambda X: model.predict_proba(X)[:, 1]
    )
    for name, sign in (("a", 1), ("b", -1)):
        along = [predict(X.with_columns(pl.lit(value).alias(name))) for value in np.linspace(-3, 3, 9)]
        assert (sign * np.diff(along, axis=0) >= 0).all()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_whole_weights_are_repeated_rows(criterion):
    rng = np.random.default_rng(0)
    X, signal = mixed_table(rng)
    y, counts = target(criterion, signal, rng), rng.integers(1, 4, len(X))
    rows = np.repeat(np.arange(len(X)), counts)
    weighted, repeated = tree(criterion).fit(X, y, counts), tree(criterion).fit(X[rows], y[rows])
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("labels", [(1, 0, 0), (2, 1, 0, 0)])
@pytest.mark.parametrize("categories", [None, [0]])
def test_tied_levels_are_halved_and_not_peeled_off(criterion, labels, categories):
    X, y = np.arange(2000).repeat(len(labels))[:, None], np.tile(labels, 2000)
    model = tree(criterion, categorical_features=categories).fit(X, y, 0.3 + y / 7)
    assert model.get_n_leaves() == 2000
    assert model.get_depth() < 80


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_fast_path_of_random_cuts_changes_no_tree(monkeypatch, dtype, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 6)).astype(dtype)
    X[:, 3], X[::9, 4], X[0, 5] = X[:, 3].round(), np.nan, np.inf
    y = target("gini" if n_classes else "squared_error", X[:, 0] * X[:, 3], rng, n_classes)
    kind = sapwood.ExtraTreesClassifier if n_classes else sapwood.ExtraTreesRegressor
    forest, weight = kind(2, max_features=3, min_samples_leaf=2, random_state=0), rng.uniform(1, 2, 900)
    monkeypatch.setattr(ranks, "_CACHE_BYTES", 1000)
    monkeypatch.setattr(ranks, "_MAX_CACHED_LEVELS", 100)
    fast = forest.fit(X, y, weight).model_.ensemble.nodes
    monkeypatch.setattr("sapwood.learn.trees.forest.for_random_cuts", lambda ranked, *_: ranked)
    np.testing.assert_equal(fast, forest.fit(X, y, weight).model_.ensemble.nodes)


@given(seeds, st.sampled_from([0, 1, 9]))
def test_absolute_error_finds_the_best_cut_under_even_and_uneven_weights(seed, spread):
    rng = np.random.default_rng(seed)
    x, y, weight = rng.integers(12, size=40), rng.integers(9, size=40), np.exp(spread * rng.random(40))
    best = max(gain("absolute_error", y, weight, x <= cut) for cut in x)
    assert tree("absolute_error").split_gains(x[:, None], y, weight)["x0"] == pytest.approx(best, abs=1e-9)
