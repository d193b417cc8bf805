"""Penalties and constraints on trees, against XGBoost and against the trees' own paths."""

import numpy as np
import pytest
import xgboost

import sapwood
from sapwood import GradientBoostingRegressor, SettingError
from sapwood.model.trees.ensemble import LEAF, parents_of

random = np.random.default_rng(0)
X = random.integers(-20, 21, (800, 5)) / 10
y = 40 * np.exp(X[:, 0] * X[:, 1] / 3 + X[:, 2] * X[:, 3] * X[:, 4] / 4 + random.normal(0, 0.2, len(X)))


@pytest.mark.parametrize(
    ("ours", "theirs", "value"),
    [
        ("l1_regularization", "reg_alpha", 300.0),
        ("min_child_weight", "min_child_weight", 70.5),
        ("min_split_gain", "gamma", 9000.0),
    ],
)
def test_a_limit_means_what_it_does_in_xgboost(ours, theirs, value):
    shared = {"n_estimators": 4, "learning_rate": 0.3, "n_jobs": 1}
    growth = {
        "max_leaves": 8,
        "max_depth": 0,
        "grow_policy": "lossguide",
        "reg_lambda": 0,
        "base_score": y.mean(),
    }
    peer = xgboost.XGBRegressor(**shared, **growth, **{theirs: value})
    plain = GradientBoostingRegressor(**shared, max_leaf_nodes=8, min_samples_leaf=1)
    without, limited = plain.fit(X, y).predict(X), plain.set_params(**{ours: value}).fit(X, y).predict(X)
    np.testing.assert_allclose(limited, peer.fit(X, y).predict(X), rtol=1e-4)
    assert not np.allclose(limited, without)


def columns_on_paths(model):
    ensemble, features = model.model_.ensemble, model.schema_.features
    for index in range(ensemble.n_trees):
        nodes = ensemble.select(index, index + 1).nodes
        parents = parents_of(nodes)
        for node in np.flatnonzero(nodes.feature == LEAF):
            path = set()
            while (node := parents[node]) >= 0:
                path |= set(features[nodes.feature[node]].columns)
            yield frozenset(path)


@pytest.mark.parametrize("shape", ["best_first", "symmetric", "random_cuts"])
def test_paths_stay_within_one_group(shape, tmp_path):
    settings = {
        "n_estimators": 10,
        "tree_shape": shape,
        "column_pairs": [("x0", "*", "x4")],
        "random_state": 0,
    }
    model = GradientBoostingRegressor(**settings, interaction_cst=[["x0", "x1"], {1, 2}]).fit(X, y)
    paths = set(columns_on_paths(model))
    assert all(path <= {0, 1} or path <= {1, 2} or path <= {3, 4} for path in paths)
    assert {0, 1} in paths
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sapwood.load(tmp_path / "model").fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize(("name", "max_columns"), [("no_interactions", 1), ("pairwise", 2)])
def test_named_constraints_hold_past_one_word_of_groups(name, max_columns):
    wide = np.hstack([np.random.default_rng(1).normal(size=(len(X), 10)), X])
    model = GradientBoostingRegressor(n_estimators=10, interaction_cst=name).fit(wide, y)
    assert max(map(len, columns_on_paths(model))) == max_columns


def test_a_constraint_that_is_no_list_of_groups_is_refused():
    with pytest.raises(SettingError, match="list of groups"):
        GradientBoostingRegressor(interaction_cst=["x0", "x1"]).fit(X, y)
