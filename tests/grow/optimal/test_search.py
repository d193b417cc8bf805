"""The optimal splitter against brute force."""

import functools
import itertools

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood import DecisionTreeClassifier, DecisionTreeRegressor, SapwoodWarning, SettingError
from sapwood.grow.optimal import search
from sapwood.model.trees.ensemble import LEAF

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def all_splits(numbers, codes):
    """Each split as a bit mask of the rows on its left."""
    sides = [(x <= cut) | (np.isnan(x) & left) for x in numbers for cut in set(x) for left in (False, True)]
    for size in range(1, len(set(codes)) // 2 + 1):
        sides += [np.isin(codes, own) for own in itertools.combinations(set(codes), size)]
    return {sum(1 << int(row) for row in np.flatnonzero(side)) for side in sides}


def least_cost(splits, y, weight, n_classes, max_depth, min_leaf, alpha):
    @functools.cache
    def best(rows, depth):
        if depth:
            lefts = {rows & split for split in splits}
            pairs = [
                (own, rows ^ own)
                for own in lefts
                if min_leaf <= own.bit_count() <= rows.bit_count() - min_leaf
            ]
            return min(
                [best(rows, 0), *(best(left, depth - 1) + best(right, depth - 1) for left, right in pairs)]
            )
        at = [row for row in range(len(y)) if rows >> row & 1]
        if n_classes:
            return alpha + weight[at].sum() - np.bincount(y[at], weight[at]).max()
        return alpha + weight[at] @ y[at] ** 2 - (weight[at] @ y[at]) ** 2 / weight[at].sum()

    return best(2 ** len(y) - 1, max_depth)


def cost_of(model, X, y, weight):
    predicted = model.predict(X)
    errors = predicted != y if hasattr(model, "classes_") else (predicted - y) ** 2
    return np.average(errors, weights=weight) + model.ccp_alpha * model.get_n_leaves()


def check_against_brute_force(seed, n_classes, depth, n_rows):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(2, n_rows)) * [[1], [rng.choice([1, 9])]]
    numbers[1] = np.where(rng.random(n_rows) < rng.choice([0, 0.25]), np.nan, numbers[1].round())
    codes = rng.integers(rng.integers(2, 7), size=n_rows)
    X = pl.DataFrame({"a": numbers[0], "b": numbers[1], "c": [[None, *"vwxyz"][code] for code in codes]})
    y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
    weight = rng.uniform(0.1, 3, n_rows) if rng.random() < 0.5 else np.ones(n_rows)
    min_leaf, alpha = int(rng.choice([1, 1, 2, 3, n_rows // 5])), rng.choice([0, 0, 0.01, 0.06])
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind(splitter="optimal", max_depth=depth, min_samples_leaf=min_leaf, ccp_alpha=alpha)
    model.fit(X, y, weight)
    codes *= model.schema_.columns[2].set_aside is None
    expected = least_cost(
        all_splits(numbers, codes), y, weight / weight.sum(), n_classes, depth, min_leaf, alpha
    )
    assert cost_of(model, X, y, weight) == pytest.approx(expected, abs=1e-10), seed
    assert model.is_optimal_
    assert model.get_depth() <= depth
    nodes = model.model_.ensemble.nodes
    np.testing.assert_array_equal(nodes.rows, model.decision_path(X).T @ np.ones(n_rows))
    assert nodes.rows[nodes.feature == LEAF].min() >= min_leaf


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(("depth", "n_rows", "n_tables"), [(1, 30, 10), (2, 30, 8), (3, 15, 5), (4, 9, 3)])
def test_no_tree_costs_less(n_classes, depth, n_rows, n_tables):
    for seed in range(n_tables):
        check_against_brute_force(100 * depth + seed, n_classes, depth, n_rows)


def noisy_xor(n_rows, n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, 0] * X[:, 1] > 0) ^ (rng.random(n_rows) < 0.1)


@pytest.mark.parametrize("depth", [2, 3])
def test_the_errors_are_contrees(depth):
    contree = pytest.importorskip("pycontree")
    X, y = noisy_xor(300)
    X, y = X.round(2), y + 2 * (X[:, 2] > 1)
    ours = DecisionTreeClassifier(splitter="optimal", max_depth=depth).fit(X, y)
    theirs = contree.ConTree(max_depth=depth).fit(X, y)
    assert (ours.predict(X) != y).sum() == (theirs.predict(X) != y).sum()
    assert ours.score(X, y) > DecisionTreeClassifier(max_depth=depth).fit(X, y).score(X, y)


@pytest.mark.parametrize("depth", [2, 3])
def test_the_tree_does_not_depend_on_the_threads(depth):
    X, y = noisy_xor(200, 6)
    trees = [DecisionTreeClassifier(splitter="optimal", max_depth=depth, n_jobs=n).fit(X, y) for n in (1, 3)]
    assert trees[0].to_text() == trees[1].to_text()


@pytest.mark.parametrize("n_checks", [0, 5, 50])
def test_a_search_that_runs_out_of_time_says_so_and_is_no_worse_than_greedy(monkeypatch, n_checks):
    X, y = noisy_xor(300)
    monkeypatch.setattr(search, "monotonic", itertools.count().__next__)
    with pytest.warns(SapwoodWarning, match="time_limit"):
        tree = DecisionTreeClassifier(splitter="optimal", max_depth=4, time_limit=n_checks + 0.5).fit(X, y)
    assert tree.is_optimal_ is False
    assert tree.score(X, y) >= DecisionTreeClassifier(max_depth=4).fit(X, y).score(X, y)


def test_a_search_that_runs_out_of_time_names_a_column_of_many_categories(monkeypatch):
    random = np.random.default_rng(0)
    X = {"size": random.normal(size=300), "town": [f"k{row % 40}" for row in range(300)]}
    monkeypatch.setattr(search, "monotonic", itertools.count().__next__)
    with pytest.warns(SapwoodWarning, match="'town' has 40 categories"):
        DecisionTreeClassifier(splitter="optimal", max_depth=2, time_limit=0.5).fit(
            X, random.random(300) < 0.5
        )


def test_untried_sets_of_categories_are_not_called_optimal():
    X, y = pl.DataFrame({"c": [f"k{row % 20}" for row in range(100)]}), np.arange(100) % 20 == 0
    with pytest.warns(SapwoodWarning, match="not every set"):
        tree = DecisionTreeClassifier(splitter="optimal", max_depth=1, min_samples_leaf=8).fit(X, y)
    assert not tree.is_optimal_


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_an_optimal_tree_is_saved_and_read_like_a_greedy_one(kind, tmp_path):
    X = pl.DataFrame({"x": [1, 2, 3, None] * 6, "c": [*"aabbbb"] * 4})
    y = np.where(X["c"] == "a", 2, X["x"].fill_null(0) > 2).astype(int)
    greedy, optimal = (kind(splitter=own, max_depth=2).fit(X, y) for own in ("best", "optimal"))
    optimal.save(tmp_path / "tree.sapwood")
    loaded = sapwood.load(tmp_path / "tree.sapwood")
    assert loaded.is_optimal_ is True
    assert loaded.to_text() == greedy.to_text()
    np.testing.assert_allclose(loaded.feature_importances_, greedy.feature_importances_)


@pytest.mark.parametrize(
    "argument",
    [
        {"max_depth": None},
        {"criterion": "poisson"},
        {"ccp_alpha": "cv"},
        {"max_leaf_nodes": 4},
        {"max_features": 1},
        {"monotonic_cst": {0: 1}},
        {"time_limit": 0},
    ],
)
def test_what_the_search_cannot_honour_is_refused_by_name(argument):
    with pytest.raises(SettingError, match=next(iter(argument))):
        DecisionTreeRegressor(**{"splitter": "optimal", "max_depth": 2} | argument).fit(*noisy_xor(20))
