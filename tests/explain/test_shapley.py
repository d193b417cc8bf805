import itertools
import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood.explain import shapley
from sapwood.explain.shapley import shapley_values
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, concatenate, make_nodes, make_trees
from sapwood.table.encoded import Encoded
from sapwood.table.features.keys import Key
from sapwood.table.schema import Column, Feature, Schema
from tests.model.reference import goes_left

SCHEMA = Schema(
    (
        Column("a", "number", "float"),
        Column("b", "number", "float"),
        Column("city", "category", "string", tuple("pqrst")),
        Column("unused", "text", "string", set_aside="constant"),
        Column("day", "date", "datetime"),
    ),
    (
        *map(Feature, (0, 1, 2, 4)),
        Feature(4, "weekday"),
        Feature(2, "target", table=np.array([1.0, 0, 3, 2, 1, 2, 0])),
        Feature(0, "ratio", other=1),
        Feature(1, "difference", other=0),
        Feature(2, "keytarget", 0, np.array([3.0, 0, 1]), further=(1,)),
    ),
    named=True,
    keys=(Key(np.array([[0.0, 1], [1, np.nan], [2, 0]])),),
)


def random_rows(random, n_rows):
    numbers = random.choice([0, 1, 2, 3, np.nan, np.inf, -np.inf], (2, n_rows))
    city, day = random.choice([0, 1, 2, 3, 4, -1, np.nan], n_rows), random.integers(-3, 4, n_rows) * 86400
    return Encoded(SCHEMA, n_rows, {0: numbers[0], 1: numbers[1], 2: city, 4: day * 1.0}, {4: day})


def random_tree(random, n_splits, n_outputs):
    n_nodes, width = 2 * n_splits + 1, random.integers(1, n_outputs + 1)
    feature, left, leaves = np.full(n_nodes, LEAF), np.zeros(n_nodes, int), [0]
    for child in range(1, n_nodes, 2):
        node = leaves.pop(-1 if random.random() < 0.4 else random.integers(len(leaves)))
        feature[node], left[node] = random.integers(len(SCHEMA.features)), child
        leaves += [child, child + 1]
    weight = random.choice([0, 1e-6, 1, 2, 50], n_nodes)
    for node in np.flatnonzero(left)[::-1]:
        weight[node] = weight[left[node]] + weight[left[node] + 1]
    sets = [np.flatnonzero(random.random(5) < 0.4) if own == 2 else np.zeros(0, int) for own in feature]
    sizes = np.array([len(own) for own in sets])
    nodes = make_nodes(
        n_nodes,
        feature=feature,
        threshold=np.where(feature == 2, np.nan, random.choice([0, 1, 2, 2.5, np.inf], n_nodes)),
        left=left,
        missing_left=random.random(n_nodes) < 0.5,
        set_start=np.cumsum(sizes) - sizes,
        set_size=sizes,
        value_start=random.integers(0, 8, n_nodes),
        weight=weight,
    )
    trees = make_trees(np.zeros(1), random.normal(), random.integers(n_outputs - width + 1), width)
    values = random.normal(size=8 + width) * (random.random(8 + width) < 0.6)
    return TreeEnsemble(
        nodes, trees, np.concatenate(sets).astype(np.int32), values, random.normal(size=n_outputs)
    )


def player_of(feature):
    return frozenset(feature.columns)


def worth(ensemble, features, known):
    """The expected scores when only the tests of the `known` players look at the row."""
    nodes, scores = ensemble.nodes, ensemble.base.copy()

    def below(root, node, width):
        if nodes.feature[node] == LEAF:
            return ensemble.values[nodes.value_start[node] :][:width]
        left = root + nodes.left[node]
        if player_of(SCHEMA.features[nodes.feature[node]]) in known:
            return below(root, left + (not goes_left(ensemble, node, features)), width)
        share = nodes.weight[left] / nodes.weight[node] if nodes.weight[node] else 0.5
        return share * below(root, left, width) + (1 - share) * below(root, left + 1, width)

    for root, weight, output, width in zip(*ensemble.trees, strict=True):
        scores[output : output + width] += weight * below(root, root, width)
    return scores


def by_definition(ensemble, features):
    players = set(map(player_of, SCHEMA.features))
    sizes, values = range(len(players) + 1), np.zeros((len(SCHEMA.columns), len(ensemble.base)))
    worths = {
        frozenset(known): worth(ensemble, features, known)
        for size in sizes
        for known in itertools.combinations(players, size)
    }
    for known, player in itertools.product(worths, players):
        if player not in known:
            gain = (worths[known | {player}] - worths[known]) / math.comb(len(players) - 1, len(known))
            values[list(player)] += gain / len(players) / len(player)
    return values, worths[frozenset()]


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.lists(st.integers(0, 14), min_size=1, max_size=3), st.integers(1, 3))
def test_equals_shapley_values_by_their_definition(seed, sizes, n_outputs):
    random = np.random.default_rng(seed)
    ensemble = concatenate([random_tree(random, size, n_outputs) for size in sizes])
    rows = random_rows(random, 5)
    values, base = shapley_values(ensemble, rows, 1)
    assert np.array_equal(shapley_values(ensemble, rows.take(slice(4)), 1)[0], values[:4])  # a row at a time
    for own, features in zip(values, rows.block().T, strict=True):
        expected, expected_base = by_definition(ensemble, features)
        np.testing.assert_allclose(own, expected, atol=1e-13)
        np.testing.assert_allclose(base, expected_base, atol=1e-13)


def test_threads_blocks_and_other_rows_change_no_bit(monkeypatch):
    random = np.random.default_rng(0)
    ensemble, rows = concatenate([random_tree(random, n, 3) for n in range(40)]), random_rows(random, 1100)
    values, base = shapley_values(ensemble, rows, 1)
    np.testing.assert_allclose(values.sum(axis=1) + base, Engine(ensemble).scores(rows), atol=1e-12)
    assert np.array_equal(shapley_values(ensemble, rows, 4)[0], values)
    assert np.array_equal(shapley_values(ensemble, rows.take(slice(700, 701)), 1)[0][0], values[700])
    monkeypatch.setattr(shapley, "_STEPS_PER_CALL", 50)
    assert np.array_equal(shapley_values(ensemble, rows, 2)[0], values)


def test_no_rows_and_no_trees():
    random = np.random.default_rng(0)
    tree = random_tree(random, 3, 2)
    assert shapley_values(tree, random_rows(random, 0), 2)[0].shape == (0, 5, 2)
    values, base = shapley_values(tree.select(0, 0), random_rows(random, 3), 2)
    assert values.shape == (3, 5, 2) and not values.any() and np.array_equal(base, tree.base)


def chain(features, share):
    """A tree that is worth 1 where every test sends the row right, and 0 elsewhere."""
    depth = len(features)
    splits = 2 * np.arange(depth)
    feature, left, weight = np.full(2 * depth + 1, LEAF), np.zeros(2 * depth + 1), np.ones(2 * depth + 1)
    feature[splits], left[splits] = features, splits + 1
    weight[splits + 1], weight[splits + 2] = 1 - share, share
    ends = np.arange(len(feature)) == 2 * depth
    nodes = make_nodes(len(feature), feature=feature, left=left, weight=weight, value_start=ends)
    return TreeEnsemble(
        nodes, make_trees(np.zeros(1), 1, 0, 1), np.zeros(0, np.int32), np.arange(2.0), np.zeros(1)
    )


def plain_rows(matrix):
    columns = tuple(Column(str(at), "number", "float") for at in range(matrix.shape[1]))
    return Encoded(
        Schema(columns, tuple(map(Feature, range(len(columns)))), False), len(matrix), {}, {}, matrix
    )


@pytest.mark.parametrize("depth", [81, 200, 1500])
@pytest.mark.parametrize("share", [1e-3, 0.5, 0.999])
def test_a_path_through_very_many_columns(depth, share):
    matrix = np.ones((2, depth))
    matrix[1, 7] = -1
    values, base = shapley_values(chain(np.arange(depth), share), plain_rows(matrix), 1)
    np.testing.assert_allclose(values[0], (1 - share**depth) / depth, rtol=1e-9)
    # The one failed test takes away the mean worth of the coalitions that it can join.
    loss = share * (1 - share**depth) / (1 - share) / depth
    np.testing.assert_allclose(values[1, 7], -loss, rtol=1e-9)
    np.testing.assert_allclose(values.sum(axis=1) + base, [[1], [0]], atol=1e-11)


def test_shares_too_small_for_a_float_do_no_harm():
    ensemble = chain(np.arange(1500) % 2, 0.1)
    with warnings.catch_warnings(action="error"):
        values, base = shapley_values(ensemble, plain_rows(np.array([[1.0, 1], [1, -1]])), 1)
    np.testing.assert_allclose(values[:, :, 0], [[0.5, 0.5], [0, 0]], atol=1e-13)
    assert base == 0
