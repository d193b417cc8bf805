"""Every engine against the reference traversal, on random ensembles that no learner would grow."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sapwood import GradientBoostingRegressor
from sapwood.model.checks import check_ensemble
from sapwood.model.predictors.binned import can_bin, make_binned_trees
from sapwood.model.predictors.engine import Engine
from sapwood.model.predictors.numpy_predictor import NumpyPredictor
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, concatenate, make_nodes, make_trees
from sapwood.model.trees.joining import EnsembleJoiner
from sapwood.table.encoded import Encoded
from sapwood.table.schema import UNSEEN, Column, Feature, Schema
from tests.model.reference import leaves_of, scores_of

EDGES = [-np.inf, -1e308, -5e-324, -0.0, 0.0, 5e-324, 1e308, np.inf]


def schema_of(n_levels):
    columns = [Column(name, "number", "float") for name in "abc"]
    columns.insert(1, Column("kind", "category", "integer", tuple(range(n_levels))))
    return Schema(tuple(columns), tuple(map(Feature, range(4))), named=True)


def random_tree(random, n_leaves, thresholds, n_levels, n_outputs):
    n_nodes, leaves, categories = 2 * n_leaves - 1, [0], []
    nodes = make_nodes(n_nodes, feature=np.full(n_nodes, LEAF), missing_left=random.random(n_nodes) < 0.5)
    for left in range(1, n_nodes, 2):
        node = leaves.pop(random.integers(len(leaves)))
        leaves += [left, left + 1]
        nodes.left[node], nodes.feature[node] = left, random.choice([0, 1, 3] if n_levels else [0, 3])
        nodes.threshold[node] = thresholds[random.integers(len(thresholds))]
        if nodes.feature[node] == 1:
            members = np.flatnonzero(random.random(n_levels) < 0.5).tolist()
            nodes.threshold[node], nodes.set_start[node], nodes.set_size[node] = (
                np.nan,
                len(categories),
                len(members),
            )
            categories += members
    width = random.integers(1, n_outputs + 1)
    nodes.value_start[:] = np.arange(n_nodes) * width
    trees = make_trees(np.zeros(1), random.integers(1, 9) / 4, random.integers(n_outputs - width + 1), width)
    values, base = random.normal(size=n_nodes * width), random.normal(size=n_outputs)
    return TreeEnsemble(nodes, trees, np.array(categories, np.int32), values, base)


def random_rows(random, n_rows, thresholds, n_levels, with_missing):
    """Most values are on a threshold or one step from it."""
    with np.errstate(over="ignore"):
        near = [thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf), EDGES]
    X = random.choice(np.concatenate(near), (n_rows, 4))
    X[:, 1] = random.integers(UNSEEN, n_levels, n_rows)
    X[random.random(X.shape) < 0.15 * with_missing] = np.nan
    return X


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([1, 2, 3, 17, 64, 64, 65, 256, 257]), min_size=1, max_size=5),
    n_thresholds=st.sampled_from([1, 20, 2000]),
    n_levels=st.sampled_from([0, 3, 254, 300]),
    n_outputs=st.integers(1, 3),
    with_missing=st.booleans(),
    median=st.booleans(),
)
def test_every_engine_gives_the_reference_bits(
    seed, sizes, n_thresholds, n_levels, n_outputs, with_missing, median
):
    random, schema = np.random.default_rng(seed), schema_of(n_levels)
    thresholds = np.append(random.normal(size=n_thresholds), EDGES)
    ensemble = concatenate([random_tree(random, size, thresholds, n_levels, n_outputs) for size in sizes])
    ensemble = replace(ensemble, combine="median" if median and n_outputs == 1 else "sum")
    check_ensemble(ensemble, schema)
    X = random_rows(random, 90, thresholds, n_levels, with_missing)
    leaves = np.array([leaves_of(ensemble, row) for row in X])
    expected, engine = np.array([scores_of(ensemble, own) for own in leaves]), Engine(ensemble)

    for n_rows, form in (
        (0, np.array),
        (3, np.array),
        (90, np.array),
        (257, sparse.csr_array),
        (2111, np.array),
    ):
        chosen = random.integers(len(X), size=n_rows)
        rows = Encoded(schema, n_rows, {}, {}, form(X[chosen]))
        np.testing.assert_array_equal(engine.scores(rows, 2), expected[chosen])
        np.testing.assert_array_equal(NumpyPredictor(ensemble).scores(rows.block()), expected[chosen])
        np.testing.assert_array_equal(engine.leaves(rows, 2), leaves[chosen])
        np.testing.assert_array_equal(list(engine.staged_scores(rows, 2))[-1], expected[chosen])
    for score_row in (engine.row_scorer(4), engine._traverse_row):
        np.testing.assert_array_equal([score_row(row) for row in X], expected)


def symmetric_tree(random, depth, n_outputs, is_plain):
    """Each level shares a cut. Unless `is_plain`, nodes differ in missing side and set, or sit it out."""
    nodes = make_nodes(2 ** (depth + 1), feature=np.full(2 ** (depth + 1), LEAF))
    level, n_nodes, categories = [0], 1, []
    for _ in range(depth):
        feature, threshold, side = random.integers(4), random.normal(), random.integers(2)
        parents = [node for node in level if is_plain or node == level[0] or random.random() < 0.9]
        for node in parents:
            nodes.feature[node], nodes.threshold[node], nodes.left[node] = feature, threshold, n_nodes
            nodes.missing_left[node], n_nodes = side if is_plain else random.integers(2), n_nodes + 2
            if feature == 1:
                nodes.threshold[node], nodes.set_start[node], nodes.set_size[node] = (
                    np.nan,
                    len(categories),
                    1,
                )
                categories.append(side if is_plain else random.integers(3))
        level = [*range(n_nodes - 2 * len(parents), n_nodes), *sorted(set(level) - set(parents))]
    nodes = nodes._make(field[:n_nodes] for field in nodes)
    nodes.value_start[:] = np.arange(n_nodes) * n_outputs
    trees, values = make_trees(np.zeros(1), 0.3, 0, n_outputs), random.normal(size=n_nodes * n_outputs)
    return TreeEnsemble(nodes, trees, np.array(categories, np.int32), values, np.zeros(n_outputs))


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("is_plain", [True, False])
def test_symmetric_trees_among_others_give_the_reference_bits(is_plain, n_outputs):
    random, schema = np.random.default_rng(0), schema_of(3)
    trees = [symmetric_tree(random, depth, n_outputs, is_plain) for depth in (*range(9), *[8] * 9)]
    trees.insert(5, random_tree(random, 64, random.normal(size=20), 3, n_outputs))
    ensemble = concatenate(trees)
    check_ensemble(ensemble, schema)
    binned = make_binned_trees(ensemble)
    assert binned.is_by_path.tolist() == [at != 5 for at in range(len(trees))]
    assert (len(binned.selections) == 0) == is_plain
    X = random.normal(size=(150, 4)).astype(np.float32)
    X[:, 1] = random.integers(UNSEEN, 3, len(X))
    for missing in ([], [0], [1, 2, 3]):
        X[:, missing] = np.where(random.random((len(X), len(missing))) < 0.2, np.nan, X[:, missing])
        expected = [scores_of(ensemble, leaves_of(ensemble, row)) for row in X.astype(float)] * 14
        for form in (np.array, np.float64, np.asfortranarray):
            rows = Encoded(schema, len(expected), {}, {}, form(np.tile(X, (14, 1))))
            np.testing.assert_array_equal(Engine(ensemble).scores(rows, 2), expected)


def test_a_grown_symmetric_tree_has_one_cut_a_level():
    X = np.random.default_rng(0).normal(size=(3000, 12))
    shape = {"tree_shape": "symmetric", "max_depth": 8, "max_leaf_nodes": 256, "min_samples_leaf": 5}
    model = GradientBoostingRegressor(n_estimators=5, early_stopping=False, random_state=0, **shape)
    binned = make_binned_trees(model.fit(X, X.sum(axis=1)).model_.ensemble)
    assert binned.is_by_path.all()
    assert (binned.levels["line"] >= 0).all()


@pytest.mark.parametrize("n_thresholds", [253, 254, 255, 509])
def test_the_binned_predictor_tells_apart_more_thresholds_than_a_byte_holds(n_thresholds):
    random, thresholds = np.random.default_rng(0), np.arange(n_thresholds, dtype=float)
    stumps = [random_tree(random, 2, [threshold], 0, 1) for threshold in thresholds]
    for stump in stumps:
        stump.nodes.feature[0] = 0
    ensemble = concatenate(stumps)
    X = np.tile([*np.arange(-1, n_thresholds + 3), np.nan], (4, 1)).T
    expected = np.tile(ensemble.base, len(X))
    for stump, threshold in zip(stumps, thresholds, strict=True):
        left = np.where(np.isnan(X[:, 0]), stump.nodes.missing_left[0], X[:, 0] <= threshold)
        expected += stump.trees.weight * stump.values[2 - left]
    assert can_bin(ensemble)
    np.testing.assert_array_equal(
        Engine(ensemble).scores(Encoded(schema_of(1), len(X), {}, {}, X))[:, 0], expected
    )


def test_selected_trees_add_up_to_the_whole():
    random = np.random.default_rng(0)
    whole = concatenate([random_tree(random, size, EDGES, 5, 2) for size in (9, 1, 20, 4)])
    rejoined = concatenate([whole.select(0, 1), whole.select(1, 2), whole.select(2, 4)])
    check_ensemble(rejoined, schema_of(5))
    for row in random_rows(random, 50, EDGES, 5, True):
        scores = [scores_of(replace(own, base=np.zeros(2)), leaves_of(own, row)) for own in (whole, rejoined)]
        np.testing.assert_array_equal(*scores)


@given(seed=st.integers(0, 2**32), sizes=st.lists(st.sampled_from([1, 8, 9, 40]), min_size=1, max_size=6))
def test_parts_joined_in_any_order_equal_their_concatenation(seed, sizes):
    random, joiner = np.random.default_rng(seed), EnsembleJoiner(len(sizes))
    parts = [random_tree(random, size, [-0.0], 5, 2) for size in sizes]
    for index in random.permutation(len(parts)).tolist():
        joiner.add(index, parts[index])
    found, expected = (
        [array.tobytes() for array in (*own.nodes, *own.trees, own.categories, own.values)]
        for own in (joiner.joined(), concatenate(parts))
    )
    assert found == expected
