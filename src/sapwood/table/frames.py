"""pandas, polars, Arrow, NumPy and SciPy tables behind one interface.

A library is used only on its own tables, so none is imported unasked, and a forked child that holds
pandas or NumPy data never waits on polars' threads.
"""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.runtime.errors import DataError, listed
from sapwood.runtime.forks import is_polars_broken, require_polars
from sapwood.runtime.limits import MAX_COLUMNS
from sapwood.table.columns import (
    EXACT_INTEGERS,
    Categorical,
    Numbers,
    RawColumn,
    Times,
    as_categorical,
    from_array,
    from_codes,
    from_objects,
    is_missing,
    mixes_booleans,
    nested_values,
    plain_level,
    require_one_clock,
    zone_name,
)
from sapwood.table.row_order import check_row_order


class RawTable:
    """The user's table, read a column at a time and never changed.

    `names` is None where the table has none. `matrix` is the table itself where it is one block of
    numbers: a NumPy array or a CSR matrix. A `numbered` table is a pandas frame with the default labels
    0, 1, 2, ..., which are no names but still tell its columns apart. `records` are the rows of a list of
    dicts, until a schema has checked their keys.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        read: Callable[[int], RawColumn],
        names: list[str] | None = None,
        matrix: Any = None,
        *,
        numbered: bool = False,
    ) -> None:
        self.n_rows, self.n_columns = shape
        if self.n_columns > MAX_COLUMNS:
            raise DataError(f"The table has {self.n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
        if repeated := [name for name, count in Counter(names or ()).items() if count > 1]:
            raise DataError(f"More than one column is named {listed(repeated)}; rename or drop the copies.")
        self.names, self.matrix, self.numbered = names, matrix, numbered
        self.records: Sequence[Any] = ()
        self._read = read
        self._columns: dict[int, RawColumn] = {}

    def name(self, position: int) -> str:
        return unnamed(position) if self.names is None else self.names[position]

    @property
    def column_names(self) -> list[str]:
        return list(map(self.name, range(self.n_columns)))

    def column(self, position: int) -> RawColumn:
        if position not in self._columns:
            self._columns[position] = self._read(position)
        return self._columns[position]

    def add_blank(self, name: str) -> None:
        """Append a column that is missing in every row."""
        self._columns[self.n_columns] = Numbers(np.full(self.n_rows, np.nan))
        self.names, self.n_columns = [*self.column_names, name], self.n_columns + 1

    def take(self, rows: np.ndarray) -> "RawTable":
        """The rows at the given positions."""
        if self.matrix is not None:
            return _from_matrix(self.matrix[rows])
        shape = (len(rows), self.n_columns)
        return RawTable(shape, lambda at: self.column(at).take(rows), self.names, numbered=self.numbered)


def unnamed(position: int) -> str:
    """What a column of a table without names is called."""
    return f"x{position}"


def is_sparse(table: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(table))


def is_records(table: Any) -> bool:
    return isinstance(table, list | tuple) and bool(table) and all(hasattr(row, "keys") for row in table)


def as_table(table: Any) -> RawTable:
    """Any supported table; also a dict of columns, a list of dicts or a list of rows."""
    if isinstance(table, RawTable):
        return table
    if is_of(table, "pandas", "DataFrame"):
        named = table.columns.tolist() != list(range(table.shape[1]))
        names = [str(name) for name in table.columns] if named else None
        return RawTable(
            table.shape,
            lambda at: _read_column(table.iloc[:, at], str(table.columns[at])),
            names,
            numbered=not named,
        )
    if is_of(table, "polars", "LazyFrame"):
        require_polars("A LazyFrame")
        table = table.collect()
    if is_of(table, "polars", "DataFrame"):
        return _from_columns(table.columns, table.get_columns())
    if is_of(table, "pyarrow", "Table") or is_of(table, "pyarrow", "RecordBatch"):
        return _from_columns(table.column_names, table.columns)
    if hasattr(table, "__arrow_c_stream__") and len(getattr(table, "shape", (0, 0))) == 2:
        import polars

        require_polars("This kind of table")
        return as_table(polars.DataFrame(table))
    if is_sparse(table):  # before dicts, for a DOK matrix is one
        return _from_matrix(_canonical_csr(table))
    if isinstance(table, Mapping):
        check_row_order([("data", dict(table))])
        return _from_columns([str(name) for name in table], list(table.values()))
    if is_records(table):
        keys = dict.fromkeys(key for row in table for key in row.keys())  # noqa: SIM118 (a pandas row)
        columns = as_table({key: [row.get(key) for row in table] for key in keys})
        columns.n_rows, columns.records = len(table), table
        return columns
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise DataError(f"Expected a table, not the path {str(table)!r}; read it with sapwood.read_table.")
    array = as_array(table)
    return (
        _from_columns(array.dtype.names, [array[n] for n in array.dtype.names])
        if array.dtype.names
        else _from_matrix(array)
    )


def as_array(values: Any) -> np.ndarray:
    """Values as a NumPy array, with masked cells missing and no number rounded or made into text."""
    if isinstance(values, np.ma.MaskedArray):
        blanks = {"f": np.nan, "m": "NaT", "M": "NaT"}
        filled = np.array(values.data, None if values.dtype.kind in blanks else object)
        filled[np.ma.getmaskarray(values)] = blanks.get(values.dtype.kind)
        return filled
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError("The rows differ in length.") from None
    if isinstance(values, list | tuple):
        rounded = array.dtype.kind == "f" and (np.abs(array) >= np.float64(EXACT_INTEGERS)).any()
        if rounded or array.dtype.kind in "USm" or mixes_booleans(values):
            return np.array(values, object)
    return array


def as_column(values: Any, name: str) -> RawColumn:
    """A series, a one-dimensional array or a list from any supported library."""
    column = _read_column(values, name)
    require_one_clock(column, name)
    return column


def _read_column(values: Any, name: str) -> RawColumn:
    column = _read_cells(values, name)
    if isinstance(column, Categorical) and (order := _declared_order(values)) is not None:
        return replace(column, order=tuple(plain_level(own, name) for own in order if not is_missing(own)))
    return column


def _declared_order(values: Any) -> list[Any] | None:
    """The values of an ordered pandas category, a polars Enum or an ordered Arrow dictionary."""
    dtype = getattr(values, "dtype", None)
    if is_of(dtype, "pandas", "ArrowDtype"):
        values = getattr(values, "array", values).__arrow_array__()
    if is_of(dtype, "polars", "Enum") or (is_of(dtype, "pandas", "CategoricalDtype") and dtype.ordered):  # type: ignore[union-attr]
        return list(dtype.categories.to_list())  # type: ignore[union-attr]
    if is_of(getattr(values, "type", None), "pyarrow", "DictionaryType") and values.type.ordered:
        lists = [chunk.dictionary.to_pylist() for chunk in getattr(values, "chunks", [values])]
        return lists[0] if lists and all(own == lists[0] for own in lists) else None
    return None


def _read_cells(values: Any, name: str) -> RawColumn:
    if is_of(values, "pandas.api.extensions", "ExtensionArray"):
        values = sys.modules["pandas"].Series(values)
    if is_of(values, "pandas", "Series") or is_of(values, "pandas", "Index"):
        return _from_pandas(values, name)
    if is_of(values, "pyarrow", "ChunkedArray") or is_of(values, "pyarrow", "Array"):
        return _from_arrow(values, name)
    if is_of(values, "polars", "Series"):
        return _from_polars(values, name)
    array = as_array(values)
    if array.ndim != 1:
        raise DataError(f"Column {name!r} must hold one value a row, but its shape is {array.shape}.")
    return from_array(array, name)


def is_of(value: Any, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _from_columns(names: Sequence[str], columns: Sequence[Any]) -> RawTable:
    if any(isinstance(column, str) or not hasattr(column, "__len__") for column in columns):
        raise DataError(
            "A dict given as a table must hold a list for each column; predict_one takes one row."
        )
    lengths = {len(column) for column in columns}
    if len(lengths) > 1:
        raise DataError(f"The columns differ in length: {listed(sorted(lengths))}.")
    shape = (max(lengths, default=0), len(columns))
    return RawTable(shape, lambda at: _read_column(columns[at], names[at]), list(names))


def _from_matrix(matrix: Any) -> RawTable:
    if matrix.ndim != 2:
        raise DataError(
            f"Expected a table of rows and columns, but got shape {matrix.shape}. Reshape your data with "
            "reshape(-1, 1) if it is one column, or with reshape(1, -1) if it is one row."
        )

    def read(position: int) -> RawColumn:
        values = matrix[:, [position]].toarray()[:, 0] if is_sparse(matrix) else matrix[:, position]
        return from_array(values, unnamed(position))

    return RawTable(matrix.shape, read, matrix=matrix if matrix.dtype.kind in "fiub" else None)


def _canonical_csr(matrix: Any) -> Any:
    matrix = sys.modules["scipy.sparse"].csr_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _from_pandas(series: Any, name: str) -> RawColumn:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return from_codes(series.array.codes, dtype.categories.tolist(), name, declared=True)
    if isinstance(dtype, pandas.ArrowDtype):
        return as_column(series.array.__arrow_array__(), name)
    if isinstance(dtype, pandas.PeriodDtype):
        return from_array(series.array.to_timestamp().to_numpy(), name)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _zoned(series.array.tz_convert(None).to_numpy(), zone_name(dtype.tz))
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype"):  # the nullable types
        values = series.to_numpy(dtype.numpy_dtype, na_value=np.nan if dtype.kind == "f" else 0)
        return Numbers(values, None if dtype.kind == "f" else np.asarray(series.isna()))
    if dtype.kind != "O":
        return from_array(series.to_numpy(), name)
    if isinstance(dtype, np.dtype):
        return from_objects(series.tolist(), name)
    codes, levels = series.factorize()
    return from_codes(codes, levels.tolist(), name)


def _from_arrow(array: Any, name: str) -> RawColumn:
    arrow, dtype = sys.modules["pyarrow"], array.type
    types = arrow.types
    if types.is_dictionary(dtype):
        if str(dtype.value_type).endswith("_view"):  # as polars gives, and Arrow cannot decode
            plain = arrow.large_string() if types.is_string_view(dtype.value_type) else arrow.large_binary()
            array = array.cast(dtype := arrow.dictionary(dtype.index_type, plain))
        decoded = _from_arrow(array.cast(dtype.value_type), name)
        return as_categorical(decoded) if isinstance(decoded, Numbers) else decoded
    if types.is_nested(dtype) or "binary" in str(dtype):
        raise nested_values(name)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if not array.null_count:
            return Numbers(np.asarray(array))
        zero = False if types.is_boolean(dtype) else 0
        return Numbers(np.asarray(array.fill_null(zero)), np.asarray(array.is_null()))
    if types.is_floating(dtype) or (types.is_temporal(dtype) and np.asarray(array[:0]).dtype.kind in "mM"):
        zone = getattr(dtype, "tz", None)
        return _zoned(np.asarray(array), zone) if zone else from_array(np.asarray(array), name)
    if "string" not in str(dtype):
        return from_objects(array.to_pylist(), name)
    text = arrow.chunked_array(getattr(array, "chunks", [array]), dtype).cast(arrow.large_string())
    coded = text.combine_chunks().dictionary_encode()
    return from_codes(np.asarray(coded.indices.fill_null(-1)), coded.dictionary.to_pylist(), name)


def _from_polars(series: Any, name: str) -> RawColumn:
    polars, dtype = sys.modules["polars"], series.dtype
    series = series.alias("values")  # polars takes a name such as ^a$ for a pattern
    if dtype.is_nested() or dtype == polars.Binary:
        raise nested_values(name)
    if dtype == polars.Time:
        return from_array(series.cast(polars.Duration("ns")).to_numpy(), name)
    if dtype.is_temporal():
        zone = getattr(dtype, "time_zone", None)
        return _zoned(series.to_numpy(), zone) if zone else from_array(series.to_numpy(), name)
    if dtype.is_float():
        return Numbers(series.to_numpy())
    if dtype.is_decimal():
        floats = series.cast(polars.Float64).to_numpy()
        if not (is_long := np.abs(floats) >= EXACT_INTEGERS).any():
            return Numbers(floats)
        return from_objects(np.where(is_long, np.array(series.to_list(), object), floats).tolist(), name)
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        if not series.null_count():
            return Numbers(series.to_numpy())
        return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    if dtype not in (polars.String, polars.Categorical, polars.Enum) or is_polars_broken():
        return from_objects(series.to_list(), name)
    text = series.cast(polars.String)
    levels = text.unique(maintain_order=True).drop_nulls()
    codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
    return from_codes(codes.to_numpy(), levels.to_list(), name)


def _zoned(utc: np.ndarray, zone: str | None) -> Times:
    times = from_array(utc, "")
    assert isinstance(times, Times)
    return Times(times.ticks, times.per_second, zone=zone)
