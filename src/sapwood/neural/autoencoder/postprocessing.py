"""Converting an autoencoder's outputs back to the user's columns and table type."""

import sys
from typing import Any

import numpy as np
import polars as pl

from sapwood.neural.autoencoder.network import TableKind
from sapwood.runtime.forks import require_polars
from sapwood.table.columns import zone_named
from sapwood.table.frames import as_array, as_table, is_sparse
from sapwood.table.schema import Column, Schema


def table_kind_of(table: Any) -> TableKind:
    """Tables with names that are not pandas', such as Arrow's or a dict, come back as polars'."""
    if isinstance(table, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        return "pandas"
    return "numpy" if as_table(table).names is None else "polars"


def as_new_table(schema: Schema, values: np.ndarray, table_kind: TableKind) -> Any:
    """From rows x features. A column that was set aside is all missing."""
    if table_kind == "numpy" and all(schema.columns[at].is_plain_number for at in schema.used):
        whole = np.full((len(values), len(schema.columns)), np.nan)
        whole[:, schema.feature_columns] = values
        return whole
    found = dict(zip(schema.used, values.T, strict=True))
    cells = {
        column.name: _typed(column, found[index], whole=False)
        if index in found
        else np.full(len(values), None)
        for index, column in enumerate(schema.columns)
    }
    if table_kind == "numpy":
        return np.stack([own.astype(object) for own in cells.values()], axis=1)
    if table_kind == "polars":
        return pl.DataFrame([_for_polars(column, cells[column.name]) for column in schema.columns])
    import pandas

    table = pandas.DataFrame({own.name: _for_pandas(own, cells[own.name]) for own in schema.columns})
    return table if schema.named else table.set_axis(range(len(cells)), axis=1)


def with_cells(table: Any, schema: Schema, values: np.ndarray, *, only_missing: bool) -> Any:
    """A copy of the user's table with `values` in all the used columns' cells, or in the missing ones.

    Other columns and a pandas index stay. Filling keeps whole numbers whole, and each column's type.
    """
    raw, table_kind = as_table(table), table_kind_of(table)
    positions = schema.positions_of(raw)
    changes = []
    for index, own in zip(schema.used, values.T, strict=True):
        column, position = schema.columns[index], positions[index]
        rows = np.ones(raw.n_rows, bool)
        if only_missing:
            rows = column.markers.blanked(raw.column(position)).missing()
        if rows.any():
            changes.append((position, column, rows, _typed(column, own, whole=only_missing)))
    if table_kind == "pandas":
        result = table.copy()
        for position, column, rows, cells in changes:
            result.isetitem(
                position, _merged_pandas(table.iloc[:, position], _for_pandas(column, cells), rows)
            )
        return result
    if table_kind == "polars":
        require_polars("Filling in this table")
        frame = table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table, strict=False)
        return frame.with_columns(
            _merged_polars(frame.to_series(position), _for_polars(column, cells), rows)
            for position, column, rows, cells in changes
        )
    array = table.toarray() if is_sparse(table) else as_array(table)
    numeric = array.dtype.kind in "fiub" and all(cells.dtype.kind in "fb" for *_, cells in changes)
    array = array.astype(array.dtype if only_missing and not changes else np.float64 if numeric else object)
    for position, _, rows, cells in changes:
        array[rows, position] = (cells if numeric else cells.astype(object))[rows]
    return array


def _typed(column: Column, values: np.ndarray, *, whole: bool) -> np.ndarray:
    """Labels, UTC dates, durations or numbers. If `whole`, integers and booleans are rounded to such."""
    if column.kind == "category":
        labels = np.array(column.categories, object if column.dtype == "string" else None)
        return np.asarray(labels[values.astype(np.intp)])
    if column.dtype in ("datetime", "duration"):
        ticks = np.round((values + column.origin) * 1e6).clip(-9e18, 9e18).astype(np.int64)
        return np.asarray(ticks.view("M8[us]" if column.dtype == "datetime" else "m8[us]"))
    if whole and column.dtype == "boolean":
        return np.asarray(values > 0.5)
    if column.origin:  # past what a float holds exactly
        return np.array([round(value) + column.origin for value in values.tolist()])
    return values.round() if whole and column.dtype == "integer" else values


def _for_polars(column: Column, cells: np.ndarray) -> pl.Series:
    series = pl.Series(column.name, cells.tolist() if cells.dtype == object else cells, strict=False)
    if column.zone is None or cells.dtype.kind != "M":
        return series
    return series.cast(pl.Datetime("us", "UTC" if column.zone[0] in "+-" else column.zone))


def _for_pandas(column: Column, cells: np.ndarray) -> Any:
    import pandas

    series = pandas.Series(cells)
    if column.zone is None or cells.dtype.kind != "M":
        return series
    return series.dt.tz_localize("UTC").dt.tz_convert(zone_named(column.zone))


def _merged_polars(old: pl.Series, new: pl.Series, rows: np.ndarray) -> pl.Series:
    if rows.all() and (new.dtype.is_float() or old.dtype in (pl.Null, pl.String)):
        return new.alias(old.name)
    if old.dtype == pl.Time:
        new = new.dt.total_nanoseconds().clip(0, 86_400 * 10**9 - 1)
    cast = new.cast(old.dtype, strict=False)
    if cast.filter(rows).has_nulls():  # such as a category that this Enum lacks
        old, cast = old.cast(new.dtype), new
    return cast.zip_with(pl.Series(rows), old).alias(old.name)


def _merged_pandas(old: Any, new: Any, rows: np.ndarray) -> Any:
    pandas, new = sys.modules["pandas"], new.set_axis(old.index)
    if isinstance(old.dtype, pandas.CategoricalDtype):
        old = old.cat.add_categories([own for own in new[rows].unique() if own not in old.cat.categories])
    elif rows.all():
        return new
    try:
        return old.mask(rows, new.astype(old.dtype))
    except (TypeError, ValueError):  # the column's type cannot hold what belongs in it
        return old.astype(object).mask(rows, new)
