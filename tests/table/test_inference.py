import numpy as np
import pytest
from scipy import sparse

from sapwood import DataError, SapwoodWarning
from sapwood.runtime import limits
from sapwood.table import inference
from sapwood.table.frames import as_table
from sapwood.table.inference import Hints, column_positions, infer_schema

pytestmark = pytest.mark.filterwarnings("error")


def column_of(values, name="a", hints=None):
    return infer_schema(as_table({name: values}), hints).columns[0]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([3.0] * 30, "constant"),
        (["a"] * 30, "constant"),
        ([None] * 30, "empty"),
        ([""] * 30, "empty"),
        ([f"id{row}" for row in range(29)] + ["id0"], "all but unique"),
    ],
)
def test_useless_columns_are_set_aside_aloud(values, reason):
    with pytest.warns(SapwoodWarning, match=f"Set aside as {reason}.*'a'"):
        assert column_of(values).set_aside.startswith(reason)


@pytest.mark.parametrize(
    "values",
    [
        [3.0, None] * 15,
        ["a", None] * 15,
        list("abcdef"),
        [str(code) for code in range(15)] * 2,
        [f"{code:02}" for code in range(1, 100, 3)] * 2,
        np.arange(30) / 2,
        np.arange(30).astype("M8[D]"),
    ],
)
def test_useful_columns_are_kept_in_silence(values):
    assert column_of(values).set_aside is None


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("a", np.arange(30), "row number"),
        ("user_id", np.arange(30) * 7, "identifier"),
        ("a", [1.5, 2.5, "n/a"], "numbers and text such as 'n/a'"),
        ("a", [*map(str, range(12)), "?"] * 2, r"numbers and text such as '\?'"),
        ("a", [str(value / 4) for value in range(12)] * 2, "numbers as text"),
        ("a", [0, 2**62, 2**62 + 1], "1 of its values merge"),
        ("a", np.array([0, 2**62, 2**62 + 1], "M8[ns]"), "1 of its values merge"),
    ],
)
def test_doubtful_columns_are_kept_with_a_warning(name, values, words):
    with pytest.warns(SapwoodWarning, match=words):
        assert column_of(values, name).set_aside is None


def test_a_column_named_as_categorical_is_never_doubted():
    for values in ([str(value / 4) for value in range(30)], np.arange(30)):
        assert len(column_of(values, hints=Hints({0})).categories) == 30


@pytest.mark.parametrize("repeats", [[1, 1], [1, 199], [199, 1], [15_000, 15_000]])
def test_a_matrix_is_summarised_as_its_columns_are(repeats):
    matrix = np.array([[0, 1, np.nan, np.nan, 0, -1], [0, 1, np.nan, 0, 2, -2]]).repeat(repeats, axis=0)
    forms = {f"x{at}": values for at, values in enumerate(matrix.T)}, matrix, sparse.csr_array(matrix)
    with pytest.warns(SapwoodWarning, match="Set aside"):
        by_column, *others = (infer_schema(as_table(form)) for form in forms)
    assert by_column.used == (3, 4, 5)
    assert [other.columns for other in others] == [by_column.columns] * 2


@pytest.mark.parametrize("chosen", ["b", 1, np.int64(1), ["b"], np.array([1]), [False, True, False]])
def test_columns_are_chosen_by_name_position_or_mask(chosen):
    assert column_positions(chosen, ["a", "b", "c"], "argument") == [1]


@pytest.mark.parametrize("chosen", ["B", 3, -1, 1.0, [["a"]], [True, False], True])
def test_a_choice_of_no_column_is_refused(chosen):
    with pytest.raises(DataError, match="argument"):
        column_positions(chosen, ["a", "b", "c"], "argument")


def test_limits_on_columns_and_categories(monkeypatch):
    assert as_table(sparse.csr_array((2, limits.MAX_COLUMNS))).n_columns == limits.MAX_COLUMNS
    with pytest.raises(DataError, match="1,000,001 columns; the limit is 1,000,000"):
        as_table(sparse.csr_array((2, limits.MAX_COLUMNS + 1)))
    monkeypatch.setattr(inference, "MAX_CATEGORIES", 3)
    assert len(column_of(list("abc")).categories) == 3
    with pytest.raises(DataError, match="'a' has 4 categories; the limit is 3"):
        column_of(list("abcd"))
