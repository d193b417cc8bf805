"""A number relative to its category: that it is found, how its means are learned, and what they reveal."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import sapwood
from benchmarks.exports import agreement
from sapwood.data.roles import Roles
from sapwood.data.source import MemorySource
from sapwood.data.split import split_of
from sapwood.estimators.streaming import fit_parts
from sapwood.learn.encoders.target import fit_target_encoder
from sapwood.table.schema import formula_feature
from tests.data.streaming.tables import assert_same_model
from tests.data.streaming.test_source import cut

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

QUICK = {"tree_shape": "best_first", "learning_rate": 0.2, "validation_fraction": 0.2, "random_state": 0}
USUAL_PRICES = np.exp(np.random.default_rng(0).normal(3, 1, 60))
OVER, LESS = ["price", "/ mean by", "item"], ["price", "- mean by", "item"]


def offers(n_rows, seed):
    """What sells is a price under the item's usual one, which neither column tells alone."""
    random = np.random.default_rng(seed)
    item, markup, size = random.integers(60, size=n_rows), *random.uniform(0.7, 1.3, (2, n_rows))
    X = pd.DataFrame(
        {"price": USUAL_PRICES[item] * markup, "item": [f"i{own}" for own in item], "size": size}
    )
    return X, 3 * size - 10 * markup + 0.5 * random.normal(size=n_rows)


X, y = offers(2500, 1)
X_new, y_new = offers(2000, 2)


def listing(*features, **settings):
    return sapwood.GradientBoostingRegressor(
        column_pairs=list(features), n_estimators=10, random_state=0, **settings
    )


def relatives(model):
    return [own for own in model.schema_.features if own.is_relative]


@pytest.fixture(scope="module")
def model():
    return sapwood.GradientBoostingRegressor(n_jobs=2, **QUICK).fit(X, y)


def test_it_is_found_and_pays_on_new_rows(model):
    assert OVER in model.best_params_["column_pairs"]
    plain = clone(model).set_params(column_pairs=False).fit(X, y)
    assert 1 - model.score(X_new, y_new) < 0.5 * (1 - plain.score(X_new, y_new))
    lower, upper = model.predict_interval(X_new, 0.9).T
    assert np.mean((lower <= y_new) & (y_new <= upper)) > 0.87


def test_autos_blend_has_it_and_is_as_good_as_its_leaderboard_says(tmp_path):
    sapwood.AutoRegressor(effort="low", random_state=0).fit(X[:1500], y[:1500]).save(tmp_path / "m")
    blend = sapwood.load(tmp_path / "m")
    assert relatives(blend)
    # The difference between two folds' means would be some row's price.
    assert len({own.table.tobytes() for own in relatives(blend)}) == 1
    assert np.std(blend.predict(X_new) - y_new) < 1.05 * blend.leaderboard_[0].loss < 0.8


def test_a_category_that_says_nothing_of_the_number_gives_none():
    shuffled = X.assign(item=X["item"].to_numpy()[::-1])
    fitted = sapwood.GradientBoostingRegressor(column_pairs=True, **QUICK).fit(
        shuffled, np.log(X["price"]) + y
    )
    assert fitted.best_params_["column_pairs"] and not relatives(fitted)


def test_the_chosen_arguments_one_thread_and_a_table_in_parts_repeat_the_fit(model):
    for again in (sapwood.GradientBoostingRegressor(**model.best_params_), clone(model).set_params(n_jobs=1)):
        np.testing.assert_array_equal(again.fit(X, y).predict(X_new), model.predict(X_new))
    table, streamed = pl.from_pandas(X.assign(y=y)), clone(model)
    fit_parts(streamed, cut(table, [7, 1900]), Roles(tuple(X.columns), "y"))
    assert_same_model(streamed, clone(model).fit(table.drop("y"), table["y"]))


@pytest.mark.parametrize("ordering", ["rows", "groups", "time"])
def test_each_row_has_the_mean_of_the_training_rows_that_it_may_see(ordering):
    random = np.random.default_rng(0)
    table = X[:700].assign(price=X["price"].where(random.random(2500) > 0.1))
    person, roles = random.integers(100, size=700), {}
    if ordering != "rows":
        roles[ordering] = person
    dataset = sapwood.AutoRegressor()._dataset(table, y[:700], None, **roles)
    split = split_of(dataset, 0, table, **roles)
    source, holdout = MemorySource(dataset, *split), split.folds(5)[0]
    schema = dataset.schema.with_features([formula_feature([0, 1], ["- mean by"])])
    encoded = fit_target_encoder(source, schema, holdout, 0).encoded(source.batch())
    folds, trains = encoded.folds.astype(int), holdout.trains(split.fold_ids)
    sees = folds[:, None] != folds
    if ordering == "time":
        sees = (folds[:, None] < folds) | ~trains[:, None]
    prices, items = table["price"].to_numpy(), table["item"].to_numpy()
    sees &= trains & (items[:, None] == items) & ~np.isnan(prices)
    assert not (
        sees
        & {
            "rows": np.eye(700, dtype=bool),
            "groups": person[:, None] == person,
            "time": person[:, None] <= person,
        }[ordering]
    ).any()
    has_mean = sees.sum(axis=1) >= 5
    if ordering == "groups":
        has_mean &= [len(set(folds[own])) > 1 for own in sees]
    expected = prices - sees @ np.nan_to_num(prices) / np.where(has_mean, sees.sum(axis=1), np.nan)
    assert 100 < np.isfinite(expected).sum() < 650
    np.testing.assert_allclose(encoded.block()[0], expected, atol=1e-8)


def test_a_file_holds_no_mean_of_few_rows_or_of_one_group(tmp_path):
    items = ["once", *["four"] * 4, *["one person's"] * 20]
    table = pd.concat([X[:1000], X[:25].assign(item=items)])
    person = np.append(np.arange(1005), [-1] * 20)
    listing(OVER).fit(table, y[:1025], groups=person).save(tmp_path / "m")
    opened = sapwood.load(tmp_path / "m")
    [feature], categories = relatives(opened), opened.schema_.columns[1].categories
    means = pd.Series(feature.table[:-2], categories)
    assert set(means.index[means.isna()]) == set(items)
    expected = X[:1000].groupby("item")["price"].mean()
    np.testing.assert_allclose(means[expected.index], expected)


@pytest.fixture(scope="module")
def odd():
    """A model and rows with gaps, a mean of zero, a category without a mean, and an unseen one."""
    table = X.assign(item=X["item"].where(X["item"] != "i0"), price=X["price"].where(X["item"] != "i1", 0))
    table.loc[:2, "item"], table.loc[3:40, "price"] = "rare", np.nan
    fitted = listing(OVER, LESS, target_statistics=True).fit(
        table, y + table["price"].clip(0, 40).fillna(0) / 5
    )
    assert {own.operation for own in relatives(fitted)} == {"overmean", "lessmean"}
    return fitted, pl.from_pandas(pd.concat([table[:300], X_new[:100], X_new[:5].assign(item="new")]))


@pytest.mark.parametrize("form", ["sqlite", "duckdb", "onnx"])
def test_the_exports_agree(odd, form):
    assert agreement(odd[0].model_, odd[1], form, "").holds


def test_it_saves_predicts_single_rows_and_is_explained_in_the_users_columns(odd, tmp_path):
    fitted, rows = odd
    fitted.save(tmp_path / "m")
    expected, predictor = fitted.predict(rows), sapwood.Predictor(tmp_path / "m")
    np.testing.assert_array_equal(list(map(predictor.predict_one, rows.to_dicts())), expected)
    explained = sapwood.load(tmp_path / "m").explain(rows)
    assert explained.values.shape == (len(rows), 3)
    assert explained.values.sum(axis=1) + explained.base_value == pytest.approx(expected)
    assert "price / its mean by item" in map(fitted.schema_.feature_name, range(len(fitted.schema_.features)))


def test_a_warm_start_goes_on_with_new_categories():
    fitted = listing(OVER, warm_start=True).fit(X, y)
    before = fitted.score(X_new, y_new)
    fitted.set_params(n_estimators=20).fit(X.assign(item=X["item"].replace("i0", "new")), y)
    assert len(relatives(fitted)[0].table) == 63 and fitted.score(X_new, y_new) > before


def test_constraints_hold():
    for constraint in ({"monotonic_cst": {"price": -1}}, {"interaction_cst": [["price", "size"], ["item"]]}):
        assert not relatives(
            sapwood.GradientBoostingRegressor(column_pairs=True, **constraint, **QUICK).fit(X, y)
        )
    with pytest.raises(sapwood.SettingError, match="could not hold"):
        listing(OVER, monotonic_cst={"price": -1}).fit(X, y)


@pytest.mark.parametrize("listed", [OVER[::-1], ["price", "- mean by", "size"], [*OVER, "+", "size"]])
def test_a_mean_needs_one_number_and_then_one_category(listed):
    with pytest.raises(sapwood.SettingError, match="one number and then one category"):
        listing(listed).fit(X, y)
