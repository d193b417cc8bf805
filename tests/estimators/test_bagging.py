"""Bagging, and what it and AdaBoost do over estimators that are not Sapwood's trees."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import ExtraTreeRegressor

import sapwood
from sapwood import AdaBoostRegressor, BaggingClassifier, BaggingRegressor, DataError, SettingError
from sapwood.table.frames import as_table

either_ensemble = pytest.mark.parametrize("kind", [BaggingRegressor, AdaBoostRegressor])


def rows(n_rows=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    return X, X @ [2, 1, 0, 0, -1] + 0.3 * rng.normal(size=n_rows)


def test_each_tree_keeps_to_its_columns_and_its_own_arguments():
    X, y = rows()
    member = sapwood.DecisionTreeRegressor(max_depth=4, max_features=0.5)
    model = BaggingRegressor(member, 8, max_features=2, random_state=0).fit(X, y)
    for tree, columns in zip(model, model.estimators_features_, strict=True):
        assert np.flatnonzero(tree.feature_importances_).tolist() == columns.tolist()
        assert tree.get_depth() == 4
    assert len({tuple(columns) for columns in model.estimators_features_}) > 3
    np.testing.assert_allclose(model.predict(X), np.mean([tree.predict(X) for tree in model], axis=0))


def test_rows_drawn_without_replacement_are_distinct():
    model = BaggingRegressor(bootstrap=False, max_samples=40, oob_score=True).fit(*rows())
    assert {len(set(drawn)) for drawn in model.estimators_samples_} == {40}
    assert model.oob_score_ > 0.5


@pytest.mark.parametrize("member", [LinearRegression(), KNeighborsRegressor(3)])
def test_any_regressor_is_fitted_on_its_draw_and_averaged(member):
    X, y = rows()
    model = BaggingRegressor(member, 25, max_features=0.8, oob_score=True, random_state=0).fit(X, y)
    draws = list(zip(model.estimators_samples_, model.estimators_features_, strict=True))
    each = [member.fit(X[drawn][:, own], y[drawn]).predict(X[:, own]) for drawn, own in draws]
    np.testing.assert_allclose(model.predict(X), np.mean(each, axis=0))
    seen = [np.isin(np.arange(len(y)), drawn) for drawn, _ in draws]
    np.testing.assert_allclose(model.oob_prediction_, np.ma.array(each, mask=seen).mean(axis=0))


@pytest.mark.parametrize(("member", "voting"), [(GaussianNB(), "hard"), (RidgeClassifier(), "soft")])
def test_votes_are_counted_on_request_or_where_members_have_no_probabilities(member, voting):
    X, y = rows()
    model = BaggingClassifier(member, 7, max_features=2, voting=voting).fit(X, np.where(y > 0, "up", "down"))
    pairs = zip(model, model.estimators_features_, strict=True)
    votes = [own.predict(X[:, columns]) == "up" for own, columns in pairs]
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], np.mean(votes, axis=0))
    assert hasattr(model, "decision_function") == hasattr(member, "decision_function")


def test_a_class_that_some_members_never_saw_keeps_its_column():
    X, y = rows()
    y = np.where(np.arange(150) == 7, 2, np.where(y > 0, 5, 0))
    model = BaggingClassifier(KNeighborsClassifier(1), 20, random_state=0).fit(X, y)
    saw = np.mean([7 in drawn for drawn in model.estimators_samples_])
    assert model.predict_proba(X)[7, 1] == pytest.approx(saw)
    assert 0 < saw < 1


def test_weights_reach_a_member_whose_fit_takes_none():
    X, y = rows(1000)
    model = BaggingClassifier(make_pipeline(DummyClassifier()), random_state=0)
    for scale in (1e-8, 1, 1e9):
        model.fit(X, y > 0, scale * np.where(y > 0, 3, 1))
        assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.75, abs=0.04)


@either_ensemble
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_pipeline_gets_the_users_frame_with_columns_matched_by_name(kind, frame):
    X, y = rows()
    columns = {"x": X[:, 0], "side": np.where(X[:, 1] > 0, "north", "south").tolist()}
    member = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough"), Ridge()
    )
    model = kind(member, n_estimators=3, random_state=0).fit(frame(columns), y)
    expected = model.predict(frame(columns))
    for table in (frame({"extra": y, "side": columns["side"], "x": X[:, 0]}), columns, as_table(columns)):
        np.testing.assert_allclose(model.predict(table), expected)
    assert model.predict_one({"side": columns["side"][0], "x": X[0, 0]}) == pytest.approx(expected[0])
    with pytest.raises(DataError, match="needs the column 'side'"):
        model.predict(frame({"x": X[:, 0]}))


@either_ensemble
def test_members_are_seeded_and_take_sparse_tables(kind):
    X, y = rows()
    model = kind(ExtraTreeRegressor(max_depth=3), n_estimators=3, random_state=0)
    table = scipy.sparse.coo_array(X)
    np.testing.assert_array_equal(model.fit(table, y).predict(table), model.fit(table, y).predict(X))
    assert model.feature_importances_.sum() == pytest.approx(1)


@either_ensemble
def test_foreign_members_pickle_but_are_not_saved(kind, tmp_path):
    X, y = rows()
    model = kind(Ridge(), n_estimators=3).fit(X, y)
    with pytest.raises(sapwood.ModelFileError, match=r"Ridge estimators.*pickle"):
        model.save(tmp_path / "model.sapwood")
    assert not list(tmp_path.iterdir())
    with pytest.raises(SettingError, match="needs a tree model"):
        model.explain(X)
    with pytest.raises(sapwood.SapwoodError, match="call calibrate"):
        model.predict_interval(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    model.set_params(estimator=None).fit(X, y).save(tmp_path / "model.sapwood")
    np.testing.assert_array_equal(sapwood.load(tmp_path / "model.sapwood").predict(X), model.predict(X))


def test_a_warm_start_adds_foreign_members_but_never_mixes_kinds():
    X, y = rows()
    warm = BaggingRegressor(Ridge(), 2, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=5)
    at_once = BaggingRegressor(Ridge(), 5, random_state=0).fit(X, y)
    np.testing.assert_array_equal(warm.fit(X, y).predict(X), at_once.predict(X))
    with pytest.raises(SettingError, match="cannot mix"):
        warm.set_params(estimator=None, n_estimators=6).fit(X, y)


@either_ensemble
@pytest.mark.parametrize("member", [GaussianNB(), Ridge, "tree"])
def test_a_member_of_the_wrong_kind_is_refused(kind, member):
    with pytest.raises(SettingError, match="estimator must be None or a scikit-learn regressor"):
        kind(member).fit(*rows())


@either_ensemble
def test_members_owe_nothing_to_an_earlier_fit_of_their_template(kind):
    X = np.random.default_rng(0).normal(size=(60, 2))
    templates = [sapwood.DecisionTreeRegressor(max_depth=3) for _ in range(2)]
    templates[0].fit(X[:3], X[:3, 0])
    used, fresh = (kind(own, n_estimators=2, random_state=0).fit(X, X[:, 0]) for own in templates)
    assert used.estimators_[0].rules() == fresh.estimators_[0].rules()


@pytest.mark.parametrize("kind", [sapwood.BaggingRegressor, sapwood.AdaBoostRegressor])
@pytest.mark.parametrize("split", [{}, {"groups": np.arange(1000) // 4}, {"time": "day"}])
def test_foreign_members_have_intervals_that_hold_on_fresh_rows(kind, split):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.normal(size=4000), "day": np.arange(4000)})
    y = 2 * X["a"].to_numpy() + random.normal(size=4000)
    model = kind(LinearRegression(), n_estimators=3, random_state=0).fit(X[:2000], y[:2000])
    lower, upper = model.calibrate(X[2000:3000], y[2000:3000], **split).predict_interval(X[3000:], 0.8).T
    assert np.mean((lower <= y[3000:]) & (y[3000:] <= upper)) == pytest.approx(0.8, abs=0.05)
