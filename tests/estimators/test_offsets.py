"""Offsets and exposures, from `fit` to every consumer of the model."""

import copy
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import mean_poisson_deviance

import sapwood
from sapwood import GradientBoostingClassifier, GradientBoostingRegressor
from sapwood.cli import main
from sapwood.data.roles import Roles
from sapwood.estimators.streaming import fit_parts
from sapwood.runtime.errors import DataError, SettingError
from tests.data.streaming.test_source import parts_of

RANDOM, N = np.random.default_rng(0), 900
TABLE = pl.DataFrame(
    {
        "age": RANDOM.uniform(18, 80, N),
        "years": RANDOM.uniform(0.05, 2, N),
        "region": RANDOM.choice(list("abcd"), N),
    }
)
YEARS, FEATURES = TABLE["years"].to_numpy(), TABLE.drop("years")
CLAIMS = RANDOM.poisson(YEARS * np.where(TABLE["age"] < 35, 4, 1))
QUICK = {
    "n_estimators": 15,
    "learning_rate": 0.3,
    "max_leaf_nodes": 4,
    "column_pairs": False,
    "random_state": 0,
}


def poisson(**settings):
    return GradientBoostingRegressor(**({"loss": "poisson"} | QUICK | settings))


@pytest.fixture(scope="module")
def named():
    return poisson(early_stopping=True).fit(TABLE, CLAIMS, exposure="years")


@pytest.fixture(scope="module")
def valued():
    return poisson(early_stopping=True).fit(FEATURES, CLAIMS, exposure=YEARS)


def test_a_name_values_and_a_log_offset_give_one_model(named, valued):
    expected = named.predict(TABLE)
    logged = poisson(early_stopping=True).fit(FEATURES, CLAIMS, offset=np.log(YEARS))
    assert np.array_equal(valued.predict(FEATURES, exposure=YEARS), expected)
    assert np.array_equal(valued.predict(TABLE, exposure="years"), expected)
    assert np.array_equal(logged.predict(FEATURES, offset=np.log(YEARS)), expected)
    assert np.array_equal(valued.predict_interval(FEATURES, exposure=YEARS), named.predict_interval(TABLE))
    assert valued.score(FEATURES, CLAIMS, exposure=YEARS) == named.score(TABLE, CLAIMS)
    np.testing.assert_allclose(named.predict(FEATURES, exposure=1) * YEARS, expected)
    assert expected.sum() == pytest.approx(CLAIMS.sum(), rel=0.02)
    assert named.feature_importances_[1] == 0


def test_every_way_to_predict_applies_the_column(named, tmp_path):
    expected = named.predict(TABLE)
    named.save(tmp_path / "model.sapwood")
    assert np.array_equal(sapwood.load(tmp_path / "model.sapwood").predict(TABLE), expected)
    assert [named.predict_one(row) for row in TABLE[:5].to_dicts()] == expected[:5].tolist()
    assert named.predict_one(TABLE.row(0, named=True) | {"years": np.float64(YEARS[0])}) == expected[0]
    assert np.array_equal(named.predict(TABLE[:3].to_dicts()), expected[:3])
    np.testing.assert_allclose(list(named.staged_predict(TABLE))[-1], expected)
    found = named.explain(TABLE[:20])
    np.testing.assert_allclose(np.exp(found.base_value + found.values.sum(axis=1)), expected[:20])
    assert np.array_equal(found.values[:, 1], np.log(YEARS[:20]))


def run_sqlite(model, table):
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE t (age REAL, years REAL, region TEXT)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", table.rows())
        rows = database.execute(model.to_sql("t", dialect="sqlite")).fetchall()
    database.close()
    return rows


@pytest.mark.parametrize("task", ["counts", "classes", "log"])
def test_exports_apply_the_column(named, task, tmp_path):
    from sapwood.export.check import check_onnx
    from sapwood.export.onnx.model import to_onnx

    model = named
    if task == "classes":
        model = GradientBoostingClassifier(**QUICK).fit(TABLE, CLAIMS > 1, offset="years")
    elif task == "log":
        model = poisson(loss="huber", target_transform="log").fit(TABLE, CLAIMS + 1, exposure="years")
    expected = model.predict_proba(TABLE)[:, 1] if task == "classes" else model.predict(TABLE)
    np.testing.assert_allclose([row[-1] for row in run_sqlite(model, TABLE)], expected)
    assert set(run_sqlite(model, TABLE[:1].with_columns(years=None))[0]) == {None}
    assert check_onnx(model.model_, TABLE, to_onnx(model.model_)).holds


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_an_offset_is_taken_off_the_target(loss):
    y, offset = CLAIMS + np.sin(np.arange(N)), 1000 + 50 * YEARS
    shifted = poisson(loss=loss, n_estimators=4, target_statistics=True).fit(
        FEATURES, y + offset, offset=offset
    )
    plain = poisson(loss=loss, n_estimators=4, target_statistics=True).fit(FEATURES, y)
    np.testing.assert_allclose(
        shifted.predict(FEATURES, offset=offset) - offset, plain.predict(FEATURES), atol=1e-3
    )


def test_a_classifier_starts_from_the_best_constant_beside_its_offset():
    offset = RANDOM.normal(3, 2, N)
    y = RANDOM.random(N) < expit(offset - 4)
    model = GradientBoostingClassifier(n_estimators=1, learning_rate=1e-9).fit(FEATURES, y, offset=offset)
    assert model.predict_proba(FEATURES, offset=offset)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-6)
    assert np.array_equal(
        model.predict(FEATURES, offset=offset), model.decision_function(FEATURES, offset=offset) > 0
    )


def test_target_encodings_are_rates():
    years = np.where(TABLE["region"] == "a", 10.0, 1.0)
    model = poisson(target_statistics=True).fit(FEATURES, 2 * years, exposure=years)
    [table] = [own.table for own in model.schema_.features if own.operation == "target"]
    np.testing.assert_allclose(table, 2)


def test_validation_rows_and_warm_starts_have_the_exposure():
    named = poisson(warm_start=True, early_stopping=False, n_estimators=5)
    named.fit(TABLE[:600], CLAIMS[:600], exposure="years").set_params(n_estimators=15)
    named.fit(TABLE[:600], CLAIMS[:600], X_val=TABLE[600:], y_val=CLAIMS[600:])
    valued, held = poisson(early_stopping=False), {"X_val": FEATURES[600:], "y_val": CLAIMS[600:]}
    valued.fit(FEATURES[:600], CLAIMS[:600], exposure=YEARS[:600], exposure_val=YEARS[600:], **held)
    expected = mean_poisson_deviance(CLAIMS[600:], named.predict(TABLE[600:])) / 2
    assert [named.validation_loss_[-1], valued.validation_loss_[-1]] == pytest.approx([expected] * 2)
    with pytest.raises(DataError, match="exposure_val"):
        valued.fit(FEATURES[:600], CLAIMS[:600], exposure=YEARS[:600], **held)


def test_a_constant_column_a_sparse_table_and_rows_without_weight():
    model = poisson().fit(TABLE.with_columns(years=1), CLAIMS, exposure="years")
    np.testing.assert_allclose(model.predict(TABLE), model.predict(FEATURES, exposure=1) * YEARS)
    years = YEARS * (np.arange(N) > 9)
    matrix = np.column_stack([TABLE["age"], years])
    dense, packed = (
        poisson().fit(own, CLAIMS, years > 0, exposure="x1") for own in (matrix, sparse.csr_array(matrix))
    )
    np.testing.assert_allclose(packed.predict(sparse.csr_array(matrix[10:])), dense.predict(matrix[10:]))


def test_every_method_reads_values_from_a_column_named_for_their_kind(valued):
    table = FEATURES.with_columns(exposure=YEARS)
    expected = valued.predict(FEATURES, exposure=1) * YEARS
    np.testing.assert_allclose(valued.predict(table), expected)
    np.testing.assert_allclose(list(valued.staged_predict(table))[-1], expected)
    assert valued.predict_one(table.row(0, named=True)) == pytest.approx(expected[0])
    assert valued.partial_dependence(table, "age", grid=[30]).average[0] == pytest.approx(
        valued.predict(FEATURES.with_columns(age=30), exposure=YEARS).mean()
    )
    assert valued.permutation_importance(table, CLAIMS).values[0] > 0
    assert "deviance" in valued.report(table, CLAIMS).html
    calibrated = copy.copy(valued).calibrate(table, CLAIMS)
    np.testing.assert_array_equal(
        calibrated.predict_interval(table), calibrated.predict_interval(FEATURES, exposure=YEARS)
    )
    np.testing.assert_allclose(valued.predict(table, exposure=1) * YEARS, expected)


@pytest.mark.parametrize(
    "form", [lambda rows: rows, np.asarray, lambda rows: sparse.csr_array(np.asarray(rows))]
)
@pytest.mark.filterwarnings("error::sapwood.SapwoodWarning")
def test_every_method_takes_values_as_it_would_their_column(form):
    whole = TABLE.select("age", exposure="years")
    with_column, without = form(whole), form(whole.select("age"))
    name = "exposure" if isinstance(without, pl.DataFrame) else "x1"
    named = poisson().fit(with_column, CLAIMS, exposure=name)
    valued = poisson().fit(without, CLAIMS, exposure=YEARS)
    for ask in (
        lambda model, X, **given: model.explain(X, **given).values,
        lambda model, X, **given: model.permutation_importance(X, CLAIMS, n_repeats=1, **given).values,
        lambda model, X, **given: model.partial_dependence(X, 0, grid=[30], **given).average,
        lambda model, X, **given: list(model.staged_predict(X, **given)),
        lambda model, X, **given: model.calibrate(X, CLAIMS, **given).predict_interval(X, **given),
    ):
        np.testing.assert_allclose(ask(valued, without, exposure=YEARS), ask(named, with_column))
    assert not named.explain(with_column, exposure=1).values[:, 1].any()
    assert valued.n_features_in_ == 1


def test_a_classifier_decides_and_reports_with_offset_values():
    y = CLAIMS > 1
    named = GradientBoostingClassifier(**QUICK).fit(TABLE, y, offset="years")
    valued = GradientBoostingClassifier(**QUICK).fit(FEATURES, y, offset=YEARS)
    named.calibrate(TABLE, y).tune_threshold(TABLE, y)
    valued.calibrate(FEATURES, y, offset=YEARS).tune_threshold(FEATURES, y, offset=YEARS)
    *_, last = valued.staged_decision_function(FEATURES, offset=YEARS)
    np.testing.assert_allclose(last, named.decision_function(TABLE))
    assert valued.threshold == named.threshold
    assert valued.report(FEATURES, y, offset=YEARS).verdict == named.report(TABLE, y).verdict


def test_exports_read_values_from_a_column_named_for_their_kind(valued, tmp_path):
    table, path = FEATURES.with_columns(exposure=YEARS), str(tmp_path / "model.sapwood")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (age REAL, region TEXT, exposure REAL)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", table.rows())
        found = database.execute(valued.to_sql(dialect="sqlite", interval=0.8)).fetchall()
    expected = [valued.predict(FEATURES, exposure=YEARS), *valued.predict_interval(table, 0.8).T]
    np.testing.assert_allclose(np.transpose(found), expected)
    valued.save(path)
    table.write_csv(rows := str(tmp_path / "rows.csv"))
    assert not main(["export", path, "--to", "onnx", "--out", str(tmp_path / "m.onnx"), "--check", rows])


def test_a_feature_named_exposure_is_not_taken_for_the_values():
    table = FEATURES.rename({"age": "exposure"})
    with pytest.raises(DataError, match="fitted with exposure values"):
        poisson().fit(table, CLAIMS, exposure=YEARS).predict(table)


def test_values_are_never_forgotten(valued, tmp_path):
    valued.save(tmp_path / "model.sapwood")
    model = sapwood.load(tmp_path / "model.sapwood")
    for method in (model.predict, model.predict_interval, model.staged_predict):
        with pytest.raises(DataError, match="fitted with exposure values"):
            method(FEATURES)
    with pytest.raises(DataError, match="fitted with exposure values"):
        model.predict_one(FEATURES.row(0, named=True))
    with pytest.raises(SettingError, match="without an offset"):
        model.predict(FEATURES, offset=YEARS)
    assert model.explain(FEATURES[:1]).explained.endswith("without the exposure")


@pytest.mark.parametrize(
    ("model", "given", "words"),
    [
        (poisson(), {"exposure": "yeras"}, "not a column of X.*years"),
        (poisson(), {"exposure": "region"}, "must hold numbers"),
        (poisson(), {"exposure": YEARS[1:]}, "exposure has 899"),
        (poisson(), {"exposure": np.append(YEARS[1:], 0)}, "0 or less in 1 row"),
        (poisson(), {"offset": np.append(YEARS[1:], np.nan)}, "missing in 1 row"),
        (poisson(), {"offset": np.append(YEARS[1:], np.inf)}, "infinite in 1 row"),
        (poisson(), {"offset": "years", "exposure": "years"}, "another role"),
        (poisson(monotonic_cst={"years": 1}), {"exposure": "years"}, "monotone"),
        (poisson(column_pairs=[("age", "*", "years")]), {"exposure": "years"}, "never split on"),
        (poisson(loss="squared_error"), {"exposure": "years"}, "needs a log link"),
        (GradientBoostingClassifier(**QUICK), {"offset": "years"}, "two classes"),
    ],
)
def test_bad_input_is_refused_by_name(model, given, words):
    with pytest.raises((DataError, SettingError), match=words):
        model.fit(TABLE, CLAIMS, **given)


@pytest.mark.parametrize(
    "settings", [{"loss": "tweedie"}, {"loss": "squared_error", "target_transform": "log"}]
)
def test_a_streamed_fit_has_the_same_bits(settings):
    y = CLAIMS**4 + 0.5
    table, roles = TABLE.with_columns(y=y), Roles(tuple(TABLE.columns), "y", exposure="years")
    streamed, whole = (poisson(early_stopping=True, learning_rate="auto", **settings) for _ in range(2))
    fit_parts(streamed, parts_of(table[:250], table[250:]), roles)
    assert np.array_equal(
        streamed.predict_interval(TABLE), whole.fit(TABLE, y, exposure="years").predict_interval(TABLE)
    )


def test_train_evaluate_and_predict_take_the_column(valued, tmp_path, capsys):
    table, path = TABLE.with_columns(claims=CLAIMS), str(tmp_path / "model.sapwood")
    trained = sapwood.train(table, "claims", model=poisson(), exposure="years", out=path)
    predictions = trained.model.predict(TABLE)
    assert np.array_equal(predictions, poisson().fit(TABLE, CLAIMS, exposure="years").predict(TABLE))
    assert trained.metrics["poisson_deviance"] < trained.baseline["poisson_deviance"]
    renamed = table.rename({"years": "term"})
    scored = sapwood.evaluate(path, renamed, exposure="term")
    assert scored.metrics["poisson_deviance"] == pytest.approx(mean_poisson_deviance(CLAIMS, predictions))
    at_one_rate = YEARS * CLAIMS.sum() / YEARS.sum()
    assert scored.baseline["poisson_deviance"] == pytest.approx(mean_poisson_deviance(CLAIMS, at_one_rate))
    assert "for a constant rate. The model is clearly better" in scored.report().html

    renamed.write_csv(tmp_path / "new.csv")
    assert not main(["predict", path, str(tmp_path / "new.csv"), "--exposure", "term"])
    np.testing.assert_allclose([*map(float, capsys.readouterr().out.split()[1:])], predictions)
    assert sapwood.evaluate(valued, table, target="claims", exposure="years").metrics["r2"] > 0.3
    with pytest.raises(SettingError, match="name their column in exposure="):
        sapwood.evaluate(valued, table, target="claims")
    with pytest.raises(SettingError, match="cannot use exposure="):
        sapwood.train(table, "claims", model="forest", exposure="years")


def test_train_streams_a_file_with_an_exposure(tmp_path, monkeypatch):
    TABLE.with_columns(claims=CLAIMS).write_parquet(path := tmp_path / "claims.parquet")
    whole = sapwood.train(path, "claims", model=poisson(), exposure="years")
    monkeypatch.setattr("sapwood.workflow.training.opening.STREAMED_CELLS", 0)
    streamed = sapwood.train(path, "claims", model=poisson(), exposure="years", ignore="years")
    assert streamed.metrics == whole.metrics
    assert np.array_equal(streamed.model.predict(TABLE), whole.model.predict(TABLE))


def test_a_constant_target_with_an_offset_is_learned():
    side = np.arange(200) % 2
    model = sapwood.GradientBoostingRegressor(n_estimators=1, learning_rate=1.0)
    model.fit(side[:, None], np.full(200, 5.0), offset=3.0 * side)
    np.testing.assert_allclose(model.predict([[0], [1]], offset=[0, 3]), 5, atol=1e-6)


def test_a_warm_start_cannot_name_another_column():
    model = poisson(n_estimators=2, warm_start=True).fit(TABLE, CLAIMS, exposure="years")
    with pytest.raises(SettingError, match="keeps the exposure column 'years'"):
        model.set_params(n_estimators=3).fit(TABLE, CLAIMS, exposure="age")


def test_an_exposure_indexed_in_another_order_is_refused(valued):
    rows = FEATURES.to_pandas()
    with pytest.raises(sapwood.DataError, match="X and exposure"):
        valued.predict(rows, exposure=TABLE.to_pandas()["years"][::-1])
