"""Every library's form of a column is understood the same way."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from sapwood import DataError, SapwoodWarning
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import infer_schema

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan

FORMS = {
    "dict": lambda values: {"a": values},
    "records": lambda values: [{} if value is None else {"a": value} for value in values],
    "rows": lambda values: [[value] for value in values],
    "objects": lambda values: np.array(values, object)[:, None],
    "pandas": lambda values: pd.DataFrame({"a": values}),
    "pandas objects": lambda values: pd.DataFrame({"a": values}, dtype=object, index=[5, 5, 1, 0]),
    "pandas nullable": lambda values: pd.DataFrame({"a": values}).convert_dtypes(),
    "pandas arrow": lambda values: pa.table({"a": values}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda values: pl.DataFrame({"a": values}),
    "polars lazy": lambda values: pl.LazyFrame({"a": values}),
    "arrow chunks": lambda values: pa.table(
        {"a": pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]])}
    ),
    "arrow batch": lambda values: pa.record_batch({"a": values}),
}

# Values, the kind that they are, and what they encode to.
KINDS = {
    "floats": ([0.5, None, -1e9, 2.0], "number", [0.5, NAN, -1e9, 2]),
    "integers": ([3, None, -1, 0], "number", [3, NAN, -1, 0]),
    "booleans": ([True, None, False, True], "number", [1, NAN, 0, 1]),
    "decimals": ([Decimal("0.25"), None, Decimal("1.50"), Decimal("3.00")], "number", [0.25, NAN, 1.5, 3]),
    "text": (["b", None, "nan", "nan"], "category", [1, NAN, 0, 0]),
    "blank text": (["NA", "", "?", "NA"], "category", [0, NAN, 1, 0]),
    "dates": (
        [dt.date(1970, 1, day) if day else None for day in (2, 0, 1, 3)],
        "date",
        [86400, NAN, 0, 172800],
    ),
    "datetimes": (
        [
            dt.datetime(1969, 12, 31, 23, 59, 59, 500_000),
            None,
            dt.datetime(1970, 1, 1, 1),
            dt.datetime(1970, 1, 1),
        ],
        "date",
        [-0.5, NAN, 3600, 0],
    ),
    "durations": (
        [dt.timedelta(1), None, dt.timedelta(0, -1.5), dt.timedelta(0)],
        "number",
        [86400, NAN, -1.5, 0],
    ),
    "times": ([dt.time(1), None, dt.time(0, 0, 2), dt.time(0)], "number", [3600, NAN, 2, 0]),
}


def understood(table):
    """A table's first column, and its encoded values."""
    schema = infer_schema(as_table(table))
    return schema.columns[0], encode(schema, table).block()[0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_in_each_form(kind, form):
    values, expected_kind, expected = KINDS[kind]
    column, encoded = understood(FORMS[form](values))
    assert (column.kind, column.has_missing) == (expected_kind, True)
    np.testing.assert_array_equal(encoded, expected)


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (pd.Categorical([7, 5, None, 7], [9, 7, 5]), (7, 5)),
        (pd.Categorical(["b", "a", None, "b"], ["a", "z", "b"], ordered=True), ("b", "a")),
        (pl.Series(["b", "a", None, "b"], dtype=pl.Enum(["z", "a", "b"])), ("b", "a")),
        (pl.Series(["b", "a", None, "b"], dtype=pl.Categorical), ("b", "a")),
        (pa.array([7, 5, None, 7]).dictionary_encode(), (7, 5)),
        (pa.array(["x", "b", "a", None, "b"]).dictionary_encode()[1:], ("b", "a")),
        (pa.array(["b", "a", None, "b"], pa.string_view()), ("b", "a")),
        (np.array(["ö".encode(), b"a", b"", "ö".encode()]), ("ö", "a")),
        ([b"b", b"a", None, b"b"], ("b", "a")),
    ],
)
def test_categories_are_those_in_use_from_the_commonest_down(values, categories):
    column, encoded = understood({"a": values})
    assert column.categories == categories
    np.testing.assert_array_equal(encoded, [0, 1, NAN, 0])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (sparse.dok_matrix([[2.0], [0]]), [2, 0]),
        (sparse.csr_array(([1, 1], [0, 0], [0, 2, 2]), (2, 1)), [2, 0]),
        (sparse.coo_array([[NAN], [0], [3]]), [NAN, 0, 3]),
        (pd.DataFrame({"a": pd.arrays.SparseArray([2.0, 0], fill_value=0)}), [2, 0]),
        (pd.DataFrame({"a": pd.period_range("1970-01", periods=2, freq="M")}), [0, 31 * 86400]),
        (np.array([(2, "a"), (0, "b")], [("n", "i2"), ("t", "U1")]), [2, 0]),
        (np.array([[2], [0]], ">f8"), [2, 0]),
        (np.array([[2], [0]], "m8[h]"), [7200, 0]),
        (np.array([[2000], [0]], "m8[ps]"), [2e-9, 0]),
        (np.ma.masked_equal([[2], [9], [0]], 9), [2, NAN, 0]),
        (np.ma.masked_array(np.array([[2], [9], [0]], "M8[ns]"), [0, 1, 0]), [2e-9, NAN, 0]),
        (pa.table({"a": pa.array([Decimal(2), Decimal(0)], pa.decimal256(50, 2))}), [2, 0]),
        ([pd.Series({"a": 2, "b": 5}), pd.Series({"b": 6, "a": 0})], [2, 0]),
        ([[2**62 + 1, 0.5], [2**62, 0.7]], [1, 0]),
        ({"a": [2**64 - 1, None, 2**64 - 2]}, [-1, NAN, -2]),
        ({"a": [-(2**62), 0, 1]}, [-(2**62), 0, 1]),
    ],
)
def test_rarer_forms(table, expected):
    np.testing.assert_array_equal(understood(table)[1], expected)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (np.ones(3), "Reshape"),
        (np.ones((2, 2, 2)), "rows and columns"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [3]}, "differ in length"),
        ({"a": 1}, "predict_one"),
        ("sales.csv", "read_table"),
        ({"a": [1j, 2]}, "'a' holds complex"),
        ({"a": pd.Series([[1], [2]])}, "'a' holds lists"),
        (pl.DataFrame({"a": [[1], [2]]}), "'a' holds lists"),
        (pa.table({"a": [{"b": 1}]}), "'a' holds lists"),
        ({"a": [b"\xff", b"a"]}, "raw bytes"),
        ({"a": [10**400, 1]}, "'a' holds a whole number beyond"),
        ({"a": [dt.timedelta.max, dt.timedelta(0)]}, "too large"),
        ({"a": [dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)]}, "with and without"),
        (pd.DataFrame([[1, 2]], columns=[7, 7]), "named '7'"),
    ],
)
def test_what_is_no_table_is_refused(table, words):
    with pytest.raises(DataError, match=words):
        understood(table)


def test_numbers_as_column_labels_are_names_unless_they_only_count_the_columns():
    years = pd.DataFrame({2020: [1, 2], 2021: [3, 4]})
    np.testing.assert_array_equal(encode(infer_schema(as_table(years)), years[[2021, 2020]]).block(), years.T)
    counted = pd.DataFrame(years.to_numpy())
    schema = infer_schema(as_table(counted))
    assert not schema.named
    np.testing.assert_array_equal(encode(schema, counted[[1, 0]]).block(), years.T)
    with pytest.warns(SapwoodWarning, match="names are ignored"):
        encode(schema, years)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["b", "a"])], ids=str)
def test_the_arrow_dictionaries_that_polars_makes(dtype):
    table = pa.table(pl.DataFrame({"a": pl.Series(["a", None, "b", "a"], dtype=dtype)}))
    for form in (table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)):
        column, codes = understood(form)
        assert [None if np.isnan(code) else column.categories[int(code)] for code in codes] == [
            "a",
            None,
            "b",
            "a",
        ]
