"""New rows under a schema, as a table and one at a time."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sapwood import DataError, GradientBoostingRegressor
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import Hints, infer_schema
from sapwood.table.row import encode_row
from sapwood.table.schema import UNSEEN, Feature

TRAINING = {
    "size": [1.5, None, 3.0],
    "count": [1, 2, 3],
    "big": [2**62, 2**62 + 1, 2**62 + 2],
    "colour": ["red", "red", "7"],
    "code": [7, 7, 8],
    "day": [dt.datetime(2024, 1, 1, 9), dt.datetime(2024, 6, 1), None],
    "wait": [dt.timedelta(1), dt.timedelta(2), dt.timedelta(3)],
}
PLAIN = infer_schema(as_table(TRAINING), Hints({4}))
SCHEMA = PLAIN.with_features(
    [
        *PLAIN.features,
        Feature(3, "target", table=np.array([10.0, 20, 30, 40])),
        *(Feature(0, operation, 1) for operation in ("sum", "difference", "product", "ratio")),
    ]
)
ROW = {name: values[0] for name, values in TRAINING.items()}

BLANKS = st.sampled_from([None, np.nan, "", pd.NA, pd.NaT, np.float32("nan")])
NUMBERS = st.floats() | st.integers(-(2**63), 2**63) | st.sampled_from([0, True, np.int8(3), Decimal("0.1")])
LEVELS = st.sampled_from(["red", "RED", "7", 7, 7.0, 8, np.int64(8), np.str_("red"), True, 0.5])
DATES = st.datetimes() | st.dates() | st.sampled_from(["2024-02-29", pd.Timestamp(1), np.datetime64("2020")])
WAITS = st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999)) | st.just(np.timedelta64(5, "m"))
CELLS = dict(zip(TRAINING, [NUMBERS, NUMBERS, NUMBERS, LEVELS, LEVELS, DATES, WAITS], strict=True))


def outcome(function):
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        try:
            return function(), [str(warning.message) for warning in told]
        except DataError as error:
            return str(error), []


@settings(max_examples=300)
@given(name=st.sampled_from(list(CELLS)), data=st.data())
def test_a_dict_encodes_warns_and_fails_as_a_table_of_one_row_does(name, data):
    row = ROW | {
        name: data.draw(st.one_of(CELLS[name], BLANKS, st.sampled_from(["text", 10**400, dt.time(1)])))
    }
    as_one_row = outcome(lambda: encode(SCHEMA, [row]).block()[:, 0])
    np.testing.assert_equal(outcome(lambda: encode_row(SCHEMA, row)), as_one_row)


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
def test_derived_features():
    rows = {"size": [6, None, 1, 1], "count": [2, 2, 0, 1], "colour": ["red", "7", None, "new"]}
    block = encode(SCHEMA, {name: [value] * 4 for name, value in ROW.items()} | rows).block()
    np.testing.assert_array_equal(block[3], [0, 1, np.nan, UNSEEN])
    np.testing.assert_array_equal(
        block[-5:].T, [[10, 8, 4, 12, 3], [20, *[np.nan] * 4], [30, 1, 1, 0, np.nan], [40, 2, 0, 1, 1]]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": "1.5"}, "'size' held numbers in training, but now holds the text '1.5'"),
        ({"size": dt.date(2020, 1, 1)}, "'size' held numbers in training, but now holds dates"),
        ({"wait": 60}, "'wait' held durations in training, but now holds numbers"),
        ({"colour": dt.date(2020, 1, 1)}, "'colour' held categories"),
        ({"size": [1, 2]}, "'size' holds lists"),
    ],
)
def test_a_column_that_changed_its_kind_is_refused(change, words):
    with pytest.raises(DataError, match=words):
        encode_row(SCHEMA, ROW | change)


def test_predict_one_takes_the_rows_of_a_frame_whatever_its_labels():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({2020: random.normal(size=200), "kind": random.choice(["a", "b", None], 200)})
    frame["day"] = pd.to_datetime(random.integers(10**9, size=200), unit="s")
    model = GradientBoostingRegressor(n_estimators=5, target_statistics=True)
    model.fit(frame, frame[2020] + (frame["kind"] == "a") + frame["day"].dt.hour)
    assert [model.predict_one(row) for row in frame.to_dict("records")] == model.predict(frame).tolist()
    with pytest.raises(DataError, match=r"needs the column 'kind'.*is 'Kind' meant"):
        model.predict_one({2020: 1, "Kind": "a", "day": None})
