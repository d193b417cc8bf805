import itertools
import math

import numpy as np
import pytest

import sapwood
from sapwood.explain import explanation
from sapwood.explain.shapley import interaction_values, shapley_values
from sapwood.model.trees.ensemble import concatenate
from tests.explain.test_shapley import SCHEMA, player_of, random_rows, random_tree, worth


def by_definition(ensemble, features):
    """Half of the Shapley interaction index of each two players, shared among their columns."""
    players, n_columns = set(map(player_of, SCHEMA.features)), len(SCHEMA.columns)
    sets = [
        frozenset(own) for size in range(len(players) + 1) for own in itertools.combinations(players, size)
    ]
    worths = {known: worth(ensemble, features, known) for known in sets}
    pairs = np.zeros((n_columns, n_columns, len(ensemble.base)))
    for known, (one, other) in itertools.product(sets, itertools.permutations(players, 2)):
        if not known & {one, other}:
            gain = (
                worths[known | {one, other}] - worths[known | {one}] - worths[known | {other}] + worths[known]
            )
            gain = gain / math.comb(len(players) - 2, len(known)) / (len(players) - 1) / 2
            pairs[np.ix_(list(one), list(other))] += gain / len(one) / len(other)
    return pairs


@pytest.mark.parametrize("seed", range(12))
def test_equals_the_interaction_index_by_its_definition(seed):
    random, apart = np.random.default_rng(seed), ~np.eye(len(SCHEMA.columns), dtype=bool)
    ensemble = concatenate([random_tree(random, size, 1 + seed % 3) for size in (seed, 14)])
    rows = random_rows(random, 3)
    values, _ = shapley_values(ensemble, rows, 1)
    pairs = interaction_values(ensemble, rows, values, 1)
    assert np.array_equal(interaction_values(ensemble, rows, values, 3), pairs)
    np.testing.assert_allclose(pairs.sum(axis=2), values, atol=1e-13)
    for own, features in zip(pairs, rows.block().T, strict=True):
        np.testing.assert_allclose(own[apart], by_definition(ensemble, features)[apart], atol=1e-13)


def test_a_product_interacts_and_a_sum_does_not(monkeypatch):
    X = np.array(list(itertools.product([-1.0, 1], repeat=3)))
    model = sapwood.DecisionTreeRegressor().fit(X, X[:, 0] * X[:, 1] + 5 * X[:, 2])
    found = model.explain(X, interactions=True)
    np.testing.assert_allclose(found.interactions[:, 0, 1], X[:, 0] * X[:, 1] / 2)
    np.testing.assert_allclose(found.interactions[:, 2], 5 * X * [0, 0, 1], atol=1e-12)
    assert model.explain(X).interactions is None
    assert model.explain(X[:0], interactions=True).interactions.shape == (0, 3, 3)
    monkeypatch.setattr(explanation, "_MAX_INTERACTIONS", 50)
    with pytest.raises(sapwood.SettingError, match="at most 5 rows"):
        model.explain(X, interactions=True)
