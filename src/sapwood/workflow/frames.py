"""Any supported frame as a polars frame, without pyarrow."""

import sys
from typing import Any

import numpy as np
import polars as pl

from sapwood.runtime.errors import DataError
from sapwood.table.columns import Categorical, RawColumn, Times, spelled
from sapwood.table.frames import RawTable, as_table, is_sparse
from sapwood.table.schema import Schema


def is_pandas(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_arrow(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pyarrow"), "Table", ()))


def as_polars(data: Any, schema: Schema | None = None) -> tuple[pl.DataFrame, dict[str, DataError]]:
    """The frame, and the error for each column that is left blank because it cannot be converted.

    A table without names is matched to the `schema` by position, as an estimator would match it.
    """
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.collect() if isinstance(data, pl.LazyFrame) else data, {}
    if hasattr(data, "__dask_graph__"):
        raise DataError(
            "A Dask DataFrame goes to sapwood.distributed.fit or predict; or pass its Parquet files here."
        )
    if is_sparse(data):
        raise DataError("A sparse matrix has no named columns; pass it to an estimator's own fit or predict.")
    table, columns, faults = as_table(data), [], {}
    for position, name in enumerate(_names_for(table, schema)):
        try:
            columns.append(_series(table.column(position), name).alias(name))
        except DataError as fault:
            columns.append(pl.repeat(None, table.n_rows, eager=True).alias(name))
            faults[name] = fault
    return pl.DataFrame(columns), faults


def numeric_categories(data: Any) -> list[str]:
    """The columns that a pandas frame declares as categories of numbers, for which polars has no type."""
    dtypes = data.dtypes.items() if is_pandas(data) else ()
    declared = {str(name): dtype.categories for name, dtype in dtypes if dtype.name == "category"}
    return [name for name, categories in declared.items() if categories.dtype.kind in "iuf"]


def _names_for(table: RawTable, schema: Schema | None) -> list[str]:
    if table.names is not None or schema is None:
        return table.column_names
    used = {position: schema.columns[index].name for index, position in schema.positions_of(table).items()}
    return [used.get(position, f"unused {position}") for position in range(table.n_columns)]


def _series(column: RawColumn, name: str) -> pl.Series:
    if isinstance(column, Categorical):
        has_text = column.has_text
        levels = pl.Series(list(map(spelled, column.levels)) if has_text else np.array(column.levels))
        cells = levels.extend_constant(None, 1).gather(np.where(column.missing(), len(levels), column.codes))
        return cells.cast(pl.Enum(map(spelled, column.order))) if has_text and column.order else cells
    if not isinstance(column, Times):
        return pl.Series(column.values).scatter(np.flatnonzero(column.missing()), None)
    values = column.to_numpy()  # polars has no unit of seconds
    times = pl.Series(values.astype(f"{values.dtype.kind}8[ms]") if column.per_second == 1 else values)
    try:
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(column.zone) if column.zone else times
    except pl.exceptions.PolarsError:
        raise DataError(
            f"Column {name!r} is in the time zone {column.zone!r}; convert it to a named zone or to UTC."
        ) from None
