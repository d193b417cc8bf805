import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sapwood import (
    DataError,
    SapwoodWarning,
    SettingError,
    TableTransformerClassifier,
    TableTransformerRegressor,
)

QUICK = {
    "width": 8,
    "n_heads": 1,
    "n_estimators": 1,
    "max_epochs": 8,
    "learning_rate": 0.03,
    "random_state": 0,
}
ROWS = np.arange(200)
STEP = ROWS >= 77


def classifier(**settings):
    return TableTransformerClassifier(**QUICK | settings)


@pytest.fixture(scope="module")
def shop():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "Mass (g)": random.normal(size=400),
            "Sex [m,f]": random.choice(["male", "female", None], 400),
            "größe": pd.to_datetime("2024-01-01") + pd.to_timedelta(random.integers(0, 300, 400), "D"),
        }
    )
    y = (X["Mass (g)"] > 0) ^ (X["Sex [m,f]"] == "male")
    return (
        X,
        y,
        classifier(width=16, max_epochs=30, learning_rate=0.01, early_stopping=False).fit(X[:300], y[:300]),
    )


def test_it_learns_an_interaction_from_a_raw_frame(shop):
    X, y, model = shop
    assert model.score(X[300:], y[300:]) > 0.9


def test_columns_and_categories_are_matched_by_name_and_value(shop):
    X, _, model = shop
    expected = model.predict_proba(X)
    other = pl.from_pandas(X[X.columns[::-1]]).with_columns(
        pl.col("Sex [m,f]").cast(pl.Enum(["male", "female"])), extra=1
    )
    assert np.array_equal(model.predict_proba(other), expected)
    np.testing.assert_allclose(model.predict_proba_one(other.row(5, named=True)), expected[5], atol=1e-12)
    assert model.predict_one(other.row(5, named=True)) == model.predict(X[5:6])[0]
    assert model.predict_proba(X[:0]).shape == (0, 2)
    with pytest.raises(DataError, match="needs the column 'größe'"):
        model.predict(X.drop(columns="größe"))


def test_unseen_and_missing_cells_warn_and_stay_finite(shop):
    X, _, model = shop
    with pytest.warns(SapwoodWarning, match="is 'MALE' meant to be 'male'"):
        assert np.isfinite(model.predict_proba(X[:1].assign(**{"Sex [m,f]": "MALE"}))).all()
    with pytest.warns(SapwoodWarning, match="is missing in 1 row"):
        assert np.isfinite(model.predict_proba_one(dict.fromkeys(X))).all()


@pytest.mark.parametrize(
    "x",
    [
        1.76e9 + ROWS,
        2**62 + ROWS,
        np.datetime64("2024-01-01", "ns") + ROWS,
        ROWS * 1e-10,
        (ROWS - 100) * 1e306,
        np.concatenate([[-np.inf], ROWS[1:-1], [np.inf]]),
    ],
)
def test_only_order_matters_for_a_step(x):
    assert classifier(early_stopping=False).fit(x[:, None], STEP).score(x[:, None], STEP) == 1


@pytest.mark.parametrize("y", [1e9 + STEP, 1e-9 * STEP])
def test_the_targets_shift_and_scale_do_not_matter(y):
    model = TableTransformerRegressor(**QUICK | {"max_epochs": 15}, early_stopping=False, dropout=0)
    assert model.fit(ROWS[:, None], y).score(ROWS[:, None], y) > 0.99


def test_missingness_is_learned():
    x = np.tile([-1, 0, 1, np.nan], 50)[:, None]
    assert classifier().fit(x, np.isnan(x[:, 0])).score(x, np.isnan(x[:, 0])) == 1


def test_empty_constant_and_many_valued_columns_fit():
    X = pl.DataFrame(
        {"none": [None] * 10_000, "same": 1, "many": [f"c{row % 5000}" for row in range(10_000)]}
    )
    with pytest.warns(SapwoodWarning, match="Set aside"):
        model = classifier(max_epochs=1, batch_size=2000).fit(X, np.arange(10_000) % 2)
    assert np.isfinite(model.predict_proba(X[:9])).all()
    with pytest.warns(SapwoodWarning, match="Set aside"):
        model = classifier().fit(X[:200, :2], STEP)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(STEP.mean(), abs=0.06)


def test_rows_without_weight_change_nothing():
    X, kept = np.random.default_rng(0).normal(size=(200, 2)), ROWS % 2 == 0
    weighted = classifier(max_epochs=2).fit(X, STEP, kept * 1.0)
    assert np.array_equal(
        weighted.predict_proba(X), classifier(max_epochs=2).fit(X[kept], STEP[kept]).predict_proba(X)
    )


@pytest.mark.parametrize("weight", [np.full(200, 1e-8), np.where(ROWS == 5, 1e6, 1)])
def test_extreme_weights_still_learn_a_clean_split(weight):
    assert (
        classifier(early_stopping=False).fit(ROWS[:, None], STEP, weight).score(ROWS[:, None], STEP) >= 0.99
    )


def test_the_form_of_an_array_does_not_matter():
    X = np.random.default_rng(0).integers(0, 2, (200, 3)).astype(float)
    X.flags.writeable = False
    expected = classifier(max_epochs=1).fit(X, STEP).predict_proba(X)
    forms = sparse.csr_array(X), np.asfortranarray(X), X.astype("f2"), X > 0, pd.DataFrame(X).astype("Int64")
    for form in forms:
        assert np.array_equal(classifier(max_epochs=1).fit(form, STEP).predict_proba(X), expected)


@pytest.mark.parametrize(
    "y", [np.zeros(200, int), np.array([0, 2, 5])[ROWS % 3], np.where(ROWS == 9, 7, STEP)]
)
def test_each_class_has_a_probability_column(y):
    model = classifier(max_epochs=1).fit(ROWS[:, None], y)
    assert model.classes_.tolist() == sorted(set(y)) and len(model.validation_loss_) == 1
    assert model.predict_proba([[3]]).shape == (1, len(set(y)))


def test_thirty_separable_rows_are_learned_at_the_default_settings():
    X = ROWS[:30, None]
    assert (
        TableTransformerClassifier(n_estimators=1, random_state=0).fit(X, X[:, 0] > 11).score(X, X[:, 0] > 11)
        == 1
    )


def test_very_rare_classes_keep_the_loss_small(data):
    table = pl.read_parquet(data / "shuttle.parquet")[::6]
    X, y = table.drop("Class"), table["Class"].to_numpy()
    model = classifier(max_epochs=2).fit(X, y)
    assert -np.log(model.predict_proba(X)[y[:, None] == model.classes_]).mean() < 0.1


def test_groups_and_time_govern_the_holdout():
    X = pd.DataFrame({"person": [f"p{row // 5}" for row in range(200)]})
    y = np.repeat(np.random.default_rng(0).integers(0, 2, 40), 5)  # nothing carries over between people
    leaky, *honest = (
        classifier(validation_fraction=0.3).fit(X, y, **split).validation_loss_.min()
        for split in ({}, {"groups": "person"}, {"time": ROWS})
    )
    assert leaky < 0.4 and min(honest) > 0.55


def test_intervals_come_from_the_users_validation_rows():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (1500, 1))
    y = 5 * X[:, 0] + random.normal(size=1500)
    model = TableTransformerRegressor(**QUICK).fit(X[:300], y[:300], X_val=X[300:700], y_val=y[300:700])
    low, high = model.predict_interval(X[700:], 0.8).T
    assert len(model.model_.intervals.errors) == 400
    assert np.mean((low <= y[700:]) & (y[700:] <= high)) == pytest.approx(0.8, abs=0.06)


def test_a_search_over_a_pipeline_takes_categories(shop):
    X, y, _ = shop
    search = GridSearchCV(
        make_pipeline(classifier(max_epochs=1)), {"tabletransformerclassifier__n_blocks": [1, 2]}, cv=2
    )
    assert search.fit(X, y).predict(X).shape == (400,)


def test_what_cannot_be_fitted_is_refused():
    with pytest.raises(DataError, match=r"missing .* in 1 row"):
        TableTransformerRegressor().fit(ROWS[:, None], np.where(ROWS == 3, np.nan, 1))
    with pytest.raises(DataError, match="the limit for a transformer is 4,095"):
        classifier().fit(np.arange(10_000).reshape(2, -1), [0, 1])
    with pytest.raises(SettingError, match="multiple of n_heads"):
        classifier(n_heads=3).fit(ROWS[:, None], STEP)
    with pytest.raises(SettingError, match="weights; the limit"):
        classifier(width=4096, n_blocks=48).fit(ROWS[:, None], STEP)
