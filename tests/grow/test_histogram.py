"""The histogram splitter and grower against a search of every split.

One round with a learning rate of 1 under the squared error is one regression tree. Each of its nodes
is checked on the rows that reach it, so ties between equal splits cannot matter.
"""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood import GradientBoostingRegressor
from sapwood.grow.histogram import grower
from sapwood.model.trees.ensemble import LEAF
from sapwood.table.encoding import encode
from tests.model.reference import goes_left

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

ONE_TREE = {"n_estimators": 1, "learning_rate": 1.0, "early_stopping": False, "n_jobs": 1}


def cuts(values):
    missing = np.isnan(values)
    for value in np.unique(values[~missing]):
        yield values <= value
        yield (values <= value) | missing


def subsets(values):
    codes = np.nan_to_num(values, nan=-1)
    for size in range(1, len(set(codes))):
        yield from (np.isin(codes, chosen) for chosen in itertools.combinations(set(codes), size))


def gain_of(left, residuals, weight, l2):
    def score(rows):
        return (residuals * weight)[rows].sum() ** 2 / (weight[rows].sum() + l2)

    return score(left) + score(~left) - score(slice(None))


@given(
    seed=st.integers(0, 2**32),
    n_rows=st.integers(5, 120),
    n_values=st.sampled_from([2, 5, 40]),
    missing_share=st.sampled_from([0, 0.2]),
    weighted=st.booleans(),
    l2=st.sampled_from([0.0, 3.0]),
    min_rows=st.integers(1, 6),
    max_depth=st.sampled_from([1, 3, 50]),
    max_leaves=st.integers(2, 20),
)
def test_a_tree_takes_the_best_splits_best_first(
    seed, n_rows, n_values, missing_share, weighted, l2, min_rows, max_depth, max_leaves
):
    random = np.random.default_rng(seed)
    X = random.choice([-np.inf, *random.normal(size=n_values), np.inf], (n_rows, 3))
    X[random.random(X.shape) < missing_share] = np.nan
    y, weight = random.normal(size=n_rows), random.uniform(0.1, 5, n_rows) ** weighted
    limits = {"max_depth": max_depth, "max_leaf_nodes": max_leaves, "min_samples_leaf": min_rows}
    model = GradientBoostingRegressor(**ONE_TREE, **limits, l2_regularization=l2).fit(X, y, weight)
    tree, block, predictions = model.model_.ensemble, encode(model.schema_, X).block(), model.predict(X)
    weight, base = weight / np.median(weight), np.average(y, weights=weight)

    def best_gain(rows, depth):
        sides = (left for values in block[:, rows] for left in cuts(values) if depth < max_depth)
        allowed = (left for left in sides if min_rows <= left.sum() <= len(rows) - min_rows)
        return max((gain_of(left, y[rows] - base, weight[rows], l2) for left in allowed), default=0.0)

    leaves = {0: (np.arange(n_rows), 0, best_gain(np.arange(n_rows), 0))}
    for _ in range(max_leaves - 1):
        node = max(leaves, key=lambda leaf: leaves[leaf][2])
        rows, depth, gain = leaves[node]
        if gain < 1e-9:
            break
        assert tree.nodes.feature[node] != LEAF
        left = np.array([goes_left(tree, node, block[:, row]) for row in rows])
        assert min_rows <= left.sum() <= len(rows) - min_rows
        assert gain_of(left, y[rows] - base, weight[rows], l2) == pytest.approx(gain, abs=1e-5)
        del leaves[node]
        for child, own in enumerate((rows[left], rows[~left]), tree.nodes.left[node]):
            leaves[child] = own, depth + 1, best_gain(own, depth + 1)
    for leaf, (rows, _, _) in leaves.items():
        assert (tree.nodes.feature[leaf], tree.nodes.rows[leaf]) == (LEAF, len(rows))
        step = ((y - base) * weight)[rows].sum() / (weight[rows].sum() + l2)
        np.testing.assert_allclose(predictions[rows], base + step, atol=1e-5)


@given(seed=st.integers(0, 2**32), missing_share=st.sampled_from([0, 0.2]), min_rows=st.integers(1, 9))
def test_a_symmetric_tree_takes_the_test_that_serves_each_level_best(seed, missing_share, min_rows):
    random = np.random.default_rng(seed)
    X, y = random.integers(8, size=(150, 3)).astype(float), random.normal(size=150)
    X[random.random(X.shape) < missing_share] = np.nan
    limits = {"max_depth": 3, "min_samples_leaf": min_rows, "l2_regularization": 0.0}
    tree = GradientBoostingRegressor(**ONE_TREE, **limits, tree_shape="symmetric").fit(X, y).model_.ensemble

    def gain(rows, column, value):
        sides = X[rows, column] <= value, ~(X[rows, column] > value)
        allowed = (left for left in sides if min_rows <= left.sum() <= len(rows) - min_rows)
        return max((gain_of(left, y[rows], np.ones(len(rows)), 0) for left in allowed), default=0.0)

    level = {0: np.arange(150)}
    for _ in range(3):
        tests = itertools.product(range(3), range(8))
        best = max(tests, key=lambda test: sum(gain(rows, *test) for rows in level.values()))
        for node, rows in list(level.items()):
            if (expected := gain(rows, *best)) > 1e-9:  # else the leaf waits for the next level's test
                assert tree.nodes.feature[node] == best[0]
                left = np.array([goes_left(tree, node, X[row]) for row in rows])
                assert gain_of(left, y[rows], np.ones(len(rows)), 0) == pytest.approx(expected, abs=1e-5)
                del level[node]
                level |= dict(enumerate((rows[left], rows[~left]), tree.nodes.left[node]))
    assert (tree.nodes.feature[list(level)] == LEAF).all()


@given(seed=st.integers(0, 2**32), n_levels=st.integers(2, 7), with_missing=st.booleans())
def test_the_best_set_of_equally_common_categories_is_found(seed, n_levels, with_missing):
    """With equal counts, shrinking the categories' means keeps their order, so the sweep is exact."""
    random = np.random.default_rng(seed)
    codes = np.arange(12 * n_levels) % n_levels
    x, y = np.where(with_missing & (codes == 0), np.nan, codes), random.normal(size=len(codes))
    model = GradientBoostingRegressor(**ONE_TREE, max_depth=1, min_samples_leaf=1, categorical_features=[0])
    predictions = model.fit(x[:, None], y).predict(x[:, None])
    best = max(gain_of(left, y, np.ones(len(y)), 0) for left in subsets(x))
    assert gain_of(predictions == predictions[0], y, np.ones(len(y)), 0) == pytest.approx(best, abs=1e-5)


def test_a_set_counts_for_less_by_what_chance_would_gain():
    codes, y = np.arange(4000) % 100, np.random.default_rng(0).normal(size=4000)
    model = GradientBoostingRegressor(**ONE_TREE, max_depth=1, categorical_features=[0])
    predictions = model.fit(codes[:, None], y).predict(codes[:, None])
    gain, chance = gain_of(predictions == predictions[0], y, np.ones(len(y)), 0), 98 * 2 / np.pi * y.var()
    assert gain == pytest.approx(chance, rel=0.3)
    for share, wins in (0.95, False), (1.05, True):
        target, rival = share * gain**2 / (gain + chance), np.zeros(len(y))
        for row in np.argsort(-y)[1000:]:
            rival[row] = 1
            if rival.sum() >= 20 and gain_of(rival == 1, y, np.ones(len(y)), 0) > target:
                break
        assert model.fit(np.c_[codes, rival], y).model_.ensemble.nodes.feature[0] == wins


@pytest.mark.parametrize("n_levels", [253, 254, 255, 256])
def test_categories_at_the_edge_of_a_byte(n_levels):
    x = np.tile([*range(n_levels), np.nan], 3)[:, None]
    y = np.nan_to_num(x[:, 0], nan=1) % 3 * (np.nan_to_num(x[:, 0]) < 200)
    model = GradientBoostingRegressor(
        **ONE_TREE, min_samples_leaf=1, categorical_features=[0], target_statistics=False
    )
    wrong = np.abs(model.fit(x, y).predict(x) - y) > 1e-6
    shared = model.schema_.columns[0].categories[254:]
    assert set(x[wrong, 0]) <= set(shared)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_tree_is_the_same_when_there_is_no_memory_to_keep_histograms(n_jobs, sharing, monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 40))
    model = GradientBoostingRegressor(**ONE_TREE, max_leaf_nodes=280, min_samples_leaf=2)
    expected = model.fit(X, X[:, 0] * X[:, 39]).predict(X)
    monkeypatch.setattr(grower, "_POOL_BYTES", 1)
    np.testing.assert_array_equal(
        model.set_params(n_jobs=n_jobs).fit(X, X[:, 0] * X[:, 39]).predict(X), expected
    )


def test_wide_sums_are_right_past_a_block_of_rows(monkeypatch):
    monkeypatch.setattr("sapwood.learn.boosting.engine.scaling._MIN_NARROW_ROWS", np.inf)
    x = (np.arange(200_000) % 100 == 0)[:, None]
    model = GradientBoostingRegressor(**ONE_TREE).fit(x, x[:, 0], np.full(len(x), 1 - 2.0**-24))
    assert model.model_.ensemble.nodes.rows.tolist() == [200_000, 198_000, 2_000]
    np.testing.assert_allclose(model.predict([[False], [True]]), [0, 1], atol=1e-7)
