import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sapwood
from sapwood.model.trees.ensemble import LEAF

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(1, 3, size=(3000, 4)), columns=["debt", "income", "c", "d"])
y = np.sin(6 * X["debt"] / X["income"]).to_numpy() + 0.05 * rng.normal(size=3000)


def fitted(**settings):
    return sapwood.GradientBoostingRegressor(random_state=0, **settings).fit(X[:1500], y[:1500])


def feature_names(model):
    return {model.schema_.feature_name(index) for index in range(len(model.schema_.features))}


def test_a_ratio_that_matters_is_found_and_pays():
    paired, plain = fitted(), fitted(column_pairs=False)
    assert feature_names(paired) & {"debt / income", "income / debt"}
    assert feature_names(plain) == set(X.columns)
    assert 1 - paired.score(X[1500:], y[1500:]) < 0.6 * (1 - plain.score(X[1500:], y[1500:]))
    assert paired.predict_one(X.iloc[0].to_dict()) == paired.predict(X[:1])[0]


def test_nothing_is_derived_from_a_monotone_column():
    assert not any("debt" in name for name in feature_names(fitted(monotonic_cst={"debt": 1})) - {"debt"})


def test_given_settings_are_obeyed_beside_the_chosen_ones():
    model = fitted(
        learning_rate=0.3, max_leaf_nodes=5, min_samples_leaf=40, n_estimators=25, early_stopping=True
    )
    trees = model.model_.ensemble
    assert (model.learning_rate_, model.tree_shape_, model.n_estimators_) == (0.3, "best_first", 25)
    assert trees.tree_sizes.max() == 9
    assert trees.nodes.rows[trees.nodes.feature == LEAF].min() >= 40


def test_the_refit_sees_every_row():
    assert fitted(subsample=1.0, column_pairs=False).model_.ensemble.nodes.rows[0] == 1500


def test_many_categories_of_pure_noise_are_not_learned():
    table = pd.DataFrame({"code": rng.integers(700, size=3000).astype(str), "x": rng.normal(size=3000)})
    noise = rng.normal(size=3000)
    assert sapwood.GradientBoostingRegressor(random_state=0).fit(table, noise).score(table, noise) < 0.05


def test_target_statistics_learn_what_sets_of_categories_cannot_hold():
    codes = rng.integers(600, size=9000)
    table, target = pd.DataFrame({"code": codes.astype(str)}), rng.normal(size=600)[codes]
    model = sapwood.GradientBoostingRegressor(random_state=0).fit(table[:6000], target[:6000])
    assert model.score(table[6000:], target[6000:]) > 0.9


def test_contradictory_settings_are_refused():
    with pytest.raises(sapwood.SettingError, match="needs early stopping"):
        fitted(column_pairs=True, early_stopping=False)
    with pytest.raises(sapwood.SettingError, match="Symmetric trees cannot"):
        fitted(tree_shape="symmetric", monotonic_cst={"debt": 1})


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_outliers_neither_stop_a_robust_loss_nor_hide_a_category(loss):
    random = np.random.default_rng(1)
    codes = random.integers(40, size=2000)
    table, clean = pd.DataFrame({"code": codes.astype(str)}), 3 * random.normal(size=40)[codes]
    target = np.where(np.arange(2000) % 200 == 0, 1e9, clean + 0.1 * random.normal(size=2000))
    model = sapwood.GradientBoostingRegressor(loss=loss, random_state=0).fit(table, target)
    assert np.median(np.abs(model.predict(table) - clean)) < 0.1


def test_a_refit_on_many_more_rows_does_not_run_away():
    model = fitted(validation_fraction=0.9)
    assert model.n_estimators_ <= 1.5 * len(model.validation_loss_) + 1


def test_a_sparse_table_refuses_what_it_cannot_have():
    with pytest.raises(sapwood.SettingError, match="X is sparse"):
        sapwood.GradientBoostingRegressor(column_pairs=True).fit(sparse.csr_array(X), y)
