import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import sapwood
from sapwood.explain.drift import measure_drift

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def population(random, n_rows):
    """Columns of the shapes that fool a plain PSI."""
    normal = random.normal(size=n_rows)
    table = pl.DataFrame(
        {
            "normal": normal,
            "skewed": random.lognormal(0, 3, n_rows),
            "mostly_zero": random.exponential(100, n_rows) * (random.random(n_rows) < 0.1),
            "incomplete": np.where(random.random(n_rows) < 0.02, np.nan, random.poisson(2, n_rows)),
            "flag": random.random(n_rows) < 0.03,
            "day": np.datetime64("2024-01-01") + random.integers(0, 366, n_rows),
            "city": random.choice(["Oslo", "Rome", "Bern", "Pisa"], n_rows, p=[0.6, 0.3, 0.099, 0.001]),
            "even": [f"shop {code}" for code in random.integers(0, 60, n_rows)],
            "long_tail": [f"item {code}" for code in random.zipf(1.4, n_rows)],
        }
    )
    return table, 3 * normal + (table["city"] == "Oslo").to_numpy()


@pytest.fixture(scope="module")
def fitted():
    X, y = population(np.random.default_rng(0), 2000)
    model = sapwood.GradientBoostingRegressor(n_estimators=10, learning_rate=0.5, early_stopping=False)
    return model.fit(X, y), population(np.random.default_rng(1), 1000)[0]


@pytest.mark.parametrize("n_trained", [30, 200, 1000, 8000])
def test_fresh_samples_of_any_size_are_quiet(n_trained):
    random = np.random.default_rng(n_trained)
    for _ in range(5):
        model = sapwood.DecisionTreeRegressor(max_depth=2).fit(*population(random, n_trained))
        for n_rows in (1, 2, 5, 10, 20, 50, 100, 300, 3000):
            assert model.drift(population(random, n_rows)[0]).drifted == []


@pytest.mark.parametrize(
    ("name", "changed", "n_rows", "change"),
    [
        ("normal", pl.col("normal") * 1000, 10, "0% in training"),
        ("normal", pl.col("normal") + 0.5, 1000, "in training"),
        ("mostly_zero", pl.col("mostly_zero") * 1000, 200, "above"),
        ("skewed", pl.lit(None, pl.Float64), 5, "missing: 0% in training, 100% now"),
        ("flag", pl.col("normal") > 0, 50, "True: 3.2% in training"),
        ("day", pl.col("day").dt.offset_by("-1y"), 5, "below 2024-01-01: 0%"),
        ("city", pl.col("city").str.to_uppercase(), 5, "unseen categories"),
        ("city", pl.lit("Bern"), 20, "Bern: "),
        ("even", pl.col("even") + "!", 20, "unseen categories"),
        ("long_tail", pl.col("long_tail") + "!", 20, "unseen categories"),
    ],
)
def test_a_changed_column_is_found_alone(fitted, name, changed, n_rows, change):
    model, X = fitted
    found = model.drift(X[:n_rows].with_columns(changed.alias(name)))
    assert found.drifted == [name] == list(found.columns)[:1]
    assert change in found.columns[name].change and repr(name) in str(found)


def test_psi_is_that_of_the_training_deciles():
    random = np.random.default_rng(0)
    old, new = random.normal(size=1000), random.normal(0.4, 0.6, 700).clip(-2, 2)
    model = sapwood.DecisionTreeRegressor(max_depth=1).fit({"x": old}, old)
    edges = [-np.inf, *np.quantile(old, np.arange(1, 10) / 10, method="inverted_cdf"), np.inf]
    p, q = (np.histogram(-own, -np.array(edges[::-1]))[0] / len(own) for own in (old, new))
    assert model.drift({"x": new}).columns["x"].psi == pytest.approx(np.sum((q - p) * np.log(q / p)))
    assert model.drift({"x": old}).to_dict() == {"columns": {"x": {"psi": 0.0, "drifted": False}}}


def test_a_narrower_float_is_no_drift():
    rates = np.resize([0.1, 0.7, 1.3], 300)
    for old, new in [(rates, rates.astype(np.float32)), (rates.astype(np.float32), rates)]:
        assert sapwood.DecisionTreeRegressor().fit({"x": old}, rates).drift({"x": new}).columns["x"].psi == 0


def test_the_column_that_the_model_relies_on_ranks_first(fitted):
    model, X = fitted
    X = X.with_columns(pl.col("normal") + 1, pl.col("skewed") * 1e9)
    found = model.drift(X)
    assert found.drifted == ["normal", "skewed"]
    assert found.columns["normal"].psi < found.columns["skewed"].psi
    trained = model.predict(population(np.random.default_rng(0), 2000)[0])
    assert found.predictions == {"y": pytest.approx((trained.mean(), model.predict(X).mean()))}
    in_parts = measure_drift(model.model_, [X[:1], X[1:1], X[1:]])
    assert in_parts.columns == found.columns and in_parts.n_rows == 1000


def test_the_shift_is_in_the_positive_class_and_follows_a_calibration():
    X, y = population(np.random.default_rng(0), 600)
    y = np.where(y > 4, "churned", "stayed")
    model = sapwood.GradientBoostingClassifier(n_estimators=10, class_weight="balanced").fit(X, y)
    for _ in range(2):
        mean = model.predict_proba(X)[:, 0].mean()
        assert model.drift(X).predictions == {"churned": pytest.approx((mean, mean), abs=0.003)}
        model.calibrate(X, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sapwood.RandomForestRegressor(3),
        lambda: sapwood.BaggingRegressor(n_estimators=2),
        lambda: sapwood.AdaBoostRegressor(n_estimators=2),
        lambda: sapwood.BaggingRegressor(Ridge(), n_estimators=2),
        lambda: sapwood.AdaBoostRegressor(Ridge(), n_estimators=2),
        lambda: sapwood.AutoRegressor(time_limit=0.2),
        lambda: sapwood.TableTransformerRegressor(max_epochs=1, n_estimators=1),
        lambda: sapwood.Autoencoder(max_epochs=1),
    ],
)
def test_every_table_estimator_keeps_a_summary(make):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = make()
    with pytest.raises(NotFittedError):
        model.drift(X)
    model.fit(X, X[:, 0])
    assert model.drift(X).drifted == [] and model.drift(X * [1, 1000, 1]).drifted == ["x1"]
    for before, after in model.drift(X).predictions.values():
        assert before == pytest.approx(after) == model.predict(X).mean()
    if getattr(model, "estimator", None) is None:
        model.save(file := io.BytesIO())
        assert sapwood.load(io.BytesIO(file.getvalue())).drift(X + 1) == model.drift(X + 1)


def test_free_text_drifts_by_its_length():
    texts = ["a good day", "a bad day out", "good", "very bad"] * 20
    model = sapwood.DecisionTreeClassifier(text_features=["note"]).fit({"note": texts}, [0, 1] * 40)
    assert model.drift({"note": texts}).drifted == []
    assert "above 4 words" in model.drift({"note": [own * 9 for own in texts[:2] * 9]}).columns["note"].change


def test_a_wide_table_keeps_the_columns_with_the_most_gain():
    X = sparse.random(50, 1200, 0.5, "csr", random_state=0)
    found = sapwood.DecisionTreeRegressor(max_depth=1).fit(X, X[:, -1].toarray().ravel()).drift(X)
    assert len(found.columns) == 1000 and found.columns["x1199"].importance == 1


def test_refusals_name_the_cause(fitted):
    older = sapwood.load(Path(__file__).parents[1] / "model/saved/DecisionTreeRegressor-0.1.0.sapwood")
    model, X = fitted
    for own, table, message in [
        (older, X, "no summary"),
        (model, X[:0], "no rows"),
        (model, X[:, 1:], "'normal'"),
    ]:
        with pytest.raises(sapwood.SapwoodError, match=message):
            own.drift(table)
