"""The shortcuts for single rows give the bits, warnings and errors that a large table gives."""

import collections
import datetime as dt
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood.model import scorer
from sapwood.table.row import RowEncoder, few_rows

N_ROWS = 120


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)

    def sometimes_missing(values):
        return pd.Series(values).mask(random.random(N_ROWS) < 0.1)

    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(10**13, size=N_ROWS), "us")
    return pd.DataFrame(
        {
            "size": sometimes_missing(random.normal(size=N_ROWS)),
            "narrow": random.normal(size=N_ROWS).astype(np.float32),
            "count": random.integers(9, size=N_ROWS),
            "huge": 2**62 + random.integers(9, size=N_ROWS),
            "flag": random.random(N_ROWS) < 0.5,
            "colour": sometimes_missing(random.choice(["red", "green", "7"], N_ROWS)),
            "code": pd.Categorical(random.choice([3, 7, 8], N_ROWS)),
            "naive": sometimes_missing(moments),
            "zoned": moments.tz_localize("UTC").tz_convert("Europe/Oslo"),
        }
    )


def fit(table, n_classes):
    y = np.random.default_rng(1).integers(n_classes or 99, size=N_ROWS)
    kind = sapwood.GradientBoostingClassifier if n_classes else sapwood.GradientBoostingRegressor
    return kind(n_estimators=12, min_samples_leaf=2, target_statistics=True, random_state=0).fit(table, y)


@pytest.fixture(scope="module")
def binary(table):
    return fit(table, 2)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_dicts_and_small_frames_give_the_bits_of_the_whole_table(table, n_classes):
    model, dicts = fit(table, n_classes), table.to_dict("records")
    encoder = RowEncoder(model.schema_)
    assert None not in map(encoder.features, dicts)
    assert None not in map(encoder.features, few_rows(model.schema_, table[:9]))
    for name in ("predict", "predict_proba")[: 2 if n_classes else 1]:
        predict, expected = getattr(model, name), getattr(model, name)(table)
        np.testing.assert_array_equal(list(map(getattr(model, f"{name}_one"), dicts)), expected, strict=True)
        for rows in (slice(0, 1), slice(5, 6), slice(9, 25)):
            for form in (table[rows], table[rows].iloc[:, ::-1], dicts[rows]):
                np.testing.assert_array_equal(predict(form), expected[rows], strict=True)


def test_a_small_array_gives_the_bits_of_the_whole_array(table):
    X = table[["size", "narrow", "count"]].to_numpy(np.float32)
    model = fit(X, 0)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in X], model.predict(X))


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
def test_text_columns(table):
    words = np.random.default_rng(0).choice(["good", "bad", "Größe", "late", "very", "not"], (N_ROWS, 7))
    X = table[["size"]].assign(review=[" ".join(own) for own in words])
    model = sapwood.GradientBoostingRegressor(n_estimators=9, min_samples_leaf=2, text_features=["review"])
    model.fit(X, (words == "good").sum(axis=1))
    assert RowEncoder(model.schema_).features(X.to_dict("records")[0]) is not None
    X.loc[:3, "review"] = ["", " ", None, "unknown"]
    np.testing.assert_array_equal(list(map(model.predict_one, X.to_dict("records"))), model.predict(X))


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return call().tolist(), [str(own.message) for own in caught]
        except sapwood.DataError as error:
            return str(error)


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row.assign(colour="blue"),
        lambda row: row.assign(colour=7),
        lambda row: row.assign(code=7.0),
        lambda row: row.assign(code=True),
        lambda row: row.assign(count=np.nan),
        lambda row: row.assign(count="many"),
        lambda row: row.assign(size=pd.array([None], "Int64")),
        lambda row: row.assign(size=np.inf, narrow=-np.inf),
        lambda row: row.assign(size=pd.Timedelta(1)),
        lambda row: row.assign(naive=row.zoned, zoned=row.naive),
        lambda row: row.assign(naive="2024-02-29 13:00", zoned="2024-02-29T13:00+05:30"),
        lambda row: row.assign(naive=dt.date(2024, 2, 29)),
        lambda row: row.assign(naive=pd.Timestamp(2**60 + 1)),
        lambda row: row.drop(columns="flag"),
        lambda row: pd.concat([row, row["size"]], axis=1),
        lambda row: row[:0],
    ],
)
def test_an_odd_frame_fares_as_it_does_without_the_shortcut(table, binary, change, monkeypatch):
    row = change(table[:1])
    with_shortcut = outcome(lambda: binary.predict_proba(row))
    monkeypatch.setattr(scorer, "few_rows", lambda *_: [])
    assert with_shortcut == outcome(lambda: binary.predict_proba(row))


def test_a_defaultdict_does_not_invent_a_column(table, binary):
    row = collections.defaultdict(float, table.drop(columns="narrow").to_dict("records")[0])
    with pytest.raises(sapwood.DataError, match="narrow"):
        binary.predict_one(row)


def test_threads_and_pickles_share_no_state(table, binary):
    dicts = table.to_dict("records")
    binary.predict_one(dicts[0])
    fresh = pickle.loads(pickle.dumps(binary))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(fresh.predict_proba_one, dicts * 5))
    np.testing.assert_array_equal(answers, np.tile(binary.predict_proba(table), (5, 1)))


@pytest.mark.parametrize("score", [-800, -700, -1e-300, 0, 699.9, 800])
def test_extreme_log_odds(table, binary, score):
    model = binary.model_
    model = model.with_ensemble(replace(model.ensemble.scaled(0), base=np.array([score], float)))
    row = table.to_dict("records")[0]
    assert model.predict_proba_one(row).tolist() == model.predict_proba(table)[0].tolist()
    assert model.predict_one(row) == model.predict(table)[0]


def test_a_one_shot_model_compiles_only_once_its_budget_is_spent(table, binary, monkeypatch):
    model, expected = binary.model_.with_ensemble(binary.model_.ensemble), binary.predict_proba(table)
    model.scorer.start_with_numpy()
    np.testing.assert_array_equal(model.predict_proba(table), expected)
    assert "engine" not in vars(model.scorer)
    monkeypatch.setattr(scorer, "_NUMPY_BUDGET", model.scorer._numpy_work * 1.5)
    np.testing.assert_array_equal(model.predict_proba(table), expected)
    assert "engine" in vars(model.scorer)
