"""The screen finds the formulas and keys of known processes, and nothing that it should not see or use."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import sapwood
from sapwood.data.roles import Roles
from sapwood.data.source import MemorySource
from sapwood.data.split import split_of
from sapwood.estimators.streaming import fit_parts
from sapwood.learn.boosting.context import TrainingContext
from sapwood.learn.boosting.fit import schema_for
from sapwood.learn.boosting.generating import with_screened
from sapwood.learn.boosting.rounds import Stopping
from sapwood.learn.generation.gains import Residuals, score_formulas, score_keys
from sapwood.learn.generation.policy import THOROUGH
from tests.data.streaming.tables import assert_same_model
from tests.data.streaming.test_source import cut

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

QUICK = {"tree_shape": "best_first", "learning_rate": 0.2, "validation_fraction": 0.2, "random_state": 0}
EFFECTS = np.random.default_rng(0).normal(size=(15, 15))


def sales(n_rows, seed):
    """A formula of three numbers, and an effect for each shop and item that neither has alone."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(1, 3, (n_rows, 4)), columns=list("abcd"))
    shop, item = random.integers(15, size=(2, n_rows))
    X = X.assign(shop=[f"s{own}" for own in shop], item=item)
    return X, (
        3 * (X["a"] - X["b"]) / X["c"] + EFFECTS[shop, item] + 0.3 * random.normal(size=n_rows)
    ).to_numpy()


X, y = sales(3000, 1)
X_new, y_new = sales(2000, 2)


def generated(model):
    schema = model.schema_
    return [{schema.columns[at].name for at in own.columns} for own in schema.features if own.generated]


@pytest.fixture(scope="module")
def model():
    return sapwood.GradientBoostingRegressor(n_jobs=2, **QUICK).fit(X, y)


def test_the_kernels_give_the_score_by_its_definition():
    random = np.random.default_rng(0)
    gradients, hessians = random.normal(size=(200, 2)).astype("f4"), random.random((200, 2)).astype("f4")
    residuals, parts = (
        Residuals(gradients, hessians, np.array([0, 50, 50, 130, 200]), 3.0),
        np.repeat([0, 1, 2], [50, 80, 70]),
    )

    def by_definition(cells):
        alike = cells[:, None] == cells
        across, shares = alike & (parts[:, None] < parts), 1 / (alike @ hessians + 3)
        gain = np.sum(gradients * shares * (across @ gradients))
        return gain / np.sqrt(np.sum(hessians * shares**2 * (across @ hessians)))

    codes, bits = random.integers(8, size=(2, 200)), random.integers(2**62, size=(2, 8))
    cells = 8 * codes[0] + codes[1]
    found = score_keys(np.take_along_axis(bits, codes, 1), np.array([[0, 1]]), residuals)
    assert found.scores[0] == pytest.approx(
        by_definition(np.where(np.bincount(cells)[cells] > 2, cells, -1)), rel=1e-4
    )

    numbers = np.array([random.normal(size=200), random.normal(size=200), codes[0]], "f4")
    found = score_formulas(numbers, np.array([[0, 0, 1, 3, 2]]), residuals)
    assert found.scores[0] == pytest.approx(by_definition(found.last_cells), rel=1e-4)
    usable = codes[0] != 0
    in_order = found.last_cells[usable][np.argsort((numbers[0] - numbers[1])[usable] / numbers[2, usable])]
    assert (np.diff(in_order) >= 0).all() and set(in_order) == set(range(16))
    assert (found.last_cells[~usable] == 16).all()


def test_a_formula_and_a_key_are_found_and_pay_on_new_rows(model):
    assert {"a", "b", "c"} in generated(model) and {"shop", "item"} in generated(model)
    plain = clone(model).set_params(column_pairs=False).fit(X, y)
    assert 1 - model.score(X_new, y_new) < 0.6 * (1 - plain.score(X_new, y_new))
    lower, upper = model.predict_interval(X_new, 0.9).T
    assert np.mean((lower <= y_new) & (y_new <= upper)) > 0.87


def test_the_chosen_arguments_repeat_the_fit_and_so_does_one_thread(model):
    for again in (sapwood.GradientBoostingRegressor(**model.best_params_), clone(model).set_params(n_jobs=1)):
        np.testing.assert_array_equal(again.fit(X, y).predict(X_new), model.predict(X_new))


def test_a_table_in_parts_gives_the_same_model(model):
    table, streamed = pl.from_pandas(X.assign(y=y)), clone(model)
    fit_parts(streamed, cut(table, [7, 1900]), Roles(tuple(X.columns), "y"))
    assert_same_model(streamed, clone(model).fit(table.drop("y"), table["y"]))


def test_they_save_explain_and_export_without_any_encoding(model, tmp_path):
    duckdb, rows = pytest.importorskip("duckdb"), X_new[:50].assign(item=np.arange(50) % 20)
    model.save(tmp_path / "m")
    opened, expected = sapwood.load(tmp_path / "m"), model.predict(rows)
    assert all((own.table % 1 == 0).all() for own in opened.schema_.features if own.is_keyed)
    np.testing.assert_array_equal(
        list(map(sapwood.Predictor(tmp_path / "m").predict_one, rows.to_dict("records"))), expected
    )
    explained = opened.explain(rows)
    assert explained.values.sum(axis=1) + explained.base_value == pytest.approx(expected)
    with duckdb.connect() as database:
        database.register("data", rows)
        np.testing.assert_array_equal(database.sql(model.to_sql(table="data")).df().iloc[:, -1], expected)


def test_a_folds_features_do_not_depend_on_its_held_out_targets():
    estimator = sapwood.AutoRegressor()
    # With a clear key, since the first fold says which kinds there are. Categories would share their bins.
    dataset = estimator._dataset(X[:1200].assign(shop=X["shop"].str[1:].astype(int)), y[:1200], None)
    split, params = split_of(dataset, 0), estimator._boosting_params(0)
    folds = split.folds(3)

    def found(target):
        source = MemorySource(replace(dataset, labels=replace(dataset.labels, y=target[:, None])), *split)
        context = TrainingContext(source, schema_for(source, params), params, dataset.monotonic, 0, 1)
        trial = context.trial(
            context.plan("best_first").at_rate(0.25), folds, Stopping(20, is_early=False), ""
        )
        context = with_screened(context, trial, THOROUGH)
        return [[context.schema.features[at].recipe for at in context.offered(fold)] for fold in folds]

    before, after = (
        found(y[:1200]),
        found(y[:1200] + folds[1].validates(split.fold_ids) * (X["c"] * X["d"])[:1200].to_numpy() / 3),
    )
    assert (4, "&", 5) in before[1] and before[1] == after[1] and before[0] != after[0]


def test_among_many_columns_of_noise_the_leaderboard_does_not_flatter():
    random = np.random.default_rng(0)
    table = np.column_stack([random.normal(size=(450, 10)), random.integers(6, size=(450, 6))])
    fitted = sapwood.AutoRegressor(random_state=0).fit(
        table, table[:, 0] + table[:, 1] + random.normal(size=450)
    )
    losses = {entry.name: entry.loss for entry in fitted.leaderboard_}
    assert any("formulas" in name for name in losses)
    new = np.column_stack([random.normal(size=(4000, 10)), random.integers(6, size=(4000, 6))])
    assert min(losses.values()) > 0.97 * np.hypot(1, np.std(fitted.predict(new) - new[:, 0] - new[:, 1]))


def test_constraints_hold():
    groups = [["a", "b"], ["b", "c", "d"], ["shop", "c"]]
    apart = generated(
        sapwood.GradientBoostingRegressor(interaction_cst=groups, column_pairs=True, **QUICK).fit(X, y)
    )
    assert apart and all(any(map(own.issubset, [*groups, ["item"]])) for own in apart)
    rising = sapwood.GradientBoostingRegressor(
        monotonic_cst={"a": 1, "item": 1}, column_pairs=True, **QUICK
    ).fit(X, y)
    assert generated(rising) and not any(own & {"a", "item"} for own in generated(rising))
    for listed in (("b", "-", "a"), ("a", "*", "b"), ("item", "&", "shop")):
        with pytest.raises(sapwood.SettingError, match="could not hold"):
            rising.set_params(column_pairs=[listed]).fit(X, y)


@pytest.mark.parametrize("has_groups", [False, True])
def test_a_key_holds_no_combination_of_one_person(has_groups):
    person = np.repeat(np.arange(600), 3 if has_groups else 1)
    floor, door = np.random.default_rng(0).integers(20, size=(2, 600))[:, person]
    model = sapwood.GradientBoostingRegressor(
        column_pairs=[("floor", "&", "door")], n_estimators=20, random_state=0
    )
    model.fit(
        {"floor": floor, "door": door}, EFFECTS[floor % 15, door % 15], groups=person if has_groups else None
    )
    [key] = model.schema_.keys
    assert len(key) > 10
    assert all(len(set(person[(floor == one) & (door == other)])) > 1 for one, other in key.combinations.T)


def test_a_key_learns_the_rate_and_not_the_exposure():
    random, years = np.random.default_rng(0), np.where(EFFECTS > 0, 5.0, 0.5)
    floor, door = random.integers(15, size=(2, 3000))
    table = {"floor": floor, "door": door, "years": years[floor, door]}
    model = sapwood.GradientBoostingRegressor(
        loss="poisson", column_pairs=[("floor", "&", "door")], n_estimators=5
    )
    model.fit(table, random.poisson(4 * table["years"]), exposure="years")
    [rates] = [own.table for own in model.schema_.features if own.operation == "keytarget"]
    assert np.median(rates) == pytest.approx(4, rel=0.05) and np.std(rates) < 0.7


def test_a_key_that_only_tells_groups_apart_is_not_chosen():
    random, person = np.random.default_rng(0), np.arange(2400) // 8
    codes = np.array(list(itertools.product(range(20), repeat=2)))[random.permutation(400)][person]
    target = random.normal(size=300)[person] + random.normal(size=2400)

    def has_key(**split):
        chosen = sapwood.GradientBoostingRegressor(max_leaf_nodes=2, **QUICK).fit(codes, target, **split)
        return ["x0", "&", "x1"] in (chosen.best_params_["column_pairs"] or [])

    assert has_key() and not has_key(groups=person)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (("a", "+"), "must read like"),
        (("a", "+", "b", "&", "item"), "both"),
        (("a", "+", "shop"), "plain numbers"),
    ],
)
def test_a_listed_feature_that_makes_no_sense_is_refused(listed, message):
    with pytest.raises(sapwood.SettingError, match=message):
        sapwood.GradientBoostingRegressor(column_pairs=[listed]).fit(X, y)
