"""Giving columns back in the user's own kind of frame and types."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sapwood.runtime.forks import require_polars
from sapwood.table.columns import Level
from sapwood.table.frames import is_of

FrameKind = Literal["pandas", "polars", "arrow"]


@dataclass(frozen=True)
class CellType:
    """A column's type as its library names it, and the values that the type lists, if any.

    A pandas column of Python's dates is named "date".
    """

    name: str = ""
    categories: tuple[Level, ...] = ()
    is_ordered: bool = False


def frame_kind(table: Any) -> FrameKind:
    """A table that is neither pandas' nor Arrow's, such as a dict, comes back as polars'."""
    library = type(table).__module__.partition(".")[0]
    if is_of(table, "pandas", "DataFrame"):
        return "pandas"
    return "arrow" if library == "pyarrow" else "polars"


def cell_type(table: Any, position: int) -> CellType:
    kind = frame_kind(table)
    if kind == "pandas":
        return _pandas_type(table.iloc[:, position])
    if kind == "arrow":
        return CellType(str(table.schema.field(position).type))
    if not is_of(table, "polars", "DataFrame"):
        return CellType()
    dtype = table.dtypes[position]
    name = dtype.base_type().__name__
    if name == "Enum":
        return CellType(name, tuple(dtype.categories))
    return CellType(f"{name}[{dtype.time_unit}]" if name == "Datetime" else name)


def _pandas_type(column: Any) -> CellType:
    name = str(column.dtype)
    if name == "category":
        levels = column.dtype.categories.tolist()
        is_plain = all(isinstance(level, str | int | float) for level in levels)
        return CellType(name, tuple(levels) if is_plain else (), bool(column.dtype.ordered))
    is_date = name == "object" and len(column) and type(column.iloc[0]).__name__ == "date"
    return CellType("date" if is_date else name)


def typed_column(cells: np.ndarray, dtype: CellType, zone: str | None, kind: FrameKind) -> Any:
    """Cells in this type or, where it cannot hold them, in their own. Dates with a `zone` come as UTC."""
    if kind == "polars":
        return _polars_column(cells, dtype, zone)
    column = _pandas_column(cells, zone) if kind == "pandas" else _arrow_column(cells, zone)
    try:
        return _as_pandas_type(column, dtype) if kind == "pandas" else _as_arrow_type(column, dtype, zone)
    except (TypeError, ValueError, NotImplementedError):
        return column


def _pandas_column(cells: np.ndarray, zone: str | None) -> Any:
    import pandas

    column = pandas.Series(cells.tolist() if cells.dtype == object else cells)
    return column.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else column


def _as_pandas_type(column: Any, dtype: CellType) -> Any:
    if dtype.name == "date":
        return column.dt.date
    if dtype.name == "category":
        listed = list(dict.fromkeys([*dtype.categories, *column.unique().tolist()]))
        return column.astype(sys.modules["pandas"].CategoricalDtype(listed, dtype.is_ordered))
    if dtype.name.startswith("datetime64"):  # not every zone's text names it
        return column.dt.as_unit(dtype.name.removeprefix("datetime64[")[:2].rstrip(",]"))
    cast = column.astype(dtype.name)
    return column if column.dtype.kind == "i" and (cast != column).any() else cast


def _arrow_column(cells: np.ndarray, zone: str | None) -> Any:
    import pyarrow

    column = pyarrow.array(cells.tolist() if cells.dtype == object else cells)
    return column.cast(pyarrow.timestamp("us", zone)) if zone else column


def _as_arrow_type(column: Any, dtype: CellType, zone: str | None) -> Any:
    arrow = sys.modules["pyarrow"]
    if dtype.name.startswith("dictionary"):
        return column.dictionary_encode()
    if zone:
        return column.cast(arrow.timestamp(dtype.name.removeprefix("timestamp[").partition(",")[0], zone))
    return column.cast(arrow.type_for_alias(dtype.name))


def _polars_column(cells: np.ndarray, dtype: CellType, zone: str | None) -> Any:
    import polars as pl

    require_polars("This kind of table")
    column = pl.Series(cells.tolist() if cells.dtype == object else cells, strict=False)
    if zone:
        column = column.cast(pl.Datetime("us", "UTC" if zone[0] in "+-" else zone))
    name, _, unit = dtype.name.rstrip("]").partition("[")
    if name == "Datetime" and unit in ("ms", "ns"):
        return column.dt.cast_time_unit(unit)  # type: ignore[arg-type]
    is_plain = name in ("Date", "Categorical", "Boolean") or name.startswith(("Int", "UInt", "Float"))
    wanted = getattr(pl, name, None) if is_plain else None
    if name == "Enum":
        wanted = pl.Enum(map(str, dtype.categories))
    cast = column if wanted is None else column.cast(wanted, strict=False)
    return column if cast.has_nulls() else cast


def new_frame(columns: Mapping[str, Any], kind: FrameKind) -> Any:
    """From NumPy arrays and the library's own columns."""
    if kind == "pandas":
        import pandas

        return pandas.DataFrame(dict(columns))
    if kind == "arrow":
        import pyarrow

        return pyarrow.table(dict(columns))
    import polars

    require_polars("This kind of table")
    return polars.DataFrame(dict(columns), nan_to_null=True)


def beside(table: Any, positions: Mapping[str, int], rows: np.ndarray, added: Mapping[str, Any]) -> Any:
    """Some rows and columns of a table as they are, with any pandas index, and then the `added` columns."""
    kind = frame_kind(table)
    if kind == "pandas":
        return table.iloc[rows, list(positions.values())].assign(**added)
    if kind == "arrow":
        return new_frame({**{name: table.column(name).take(rows) for name in positions}, **added}, kind)
    import polars

    require_polars("This kind of table")
    frame = table if isinstance(table, polars.DataFrame) else polars.DataFrame(table, strict=False)
    return new_frame({**{name: frame.get_column(name).gather(rows) for name in positions}, **added}, kind)


def with_columns_at_hand(table: Any, names: Sequence[str]) -> Any:
    """A lazy frame collected, and any of these names that is a level of a pandas index made a column."""
    if is_of(table, "polars", "LazyFrame"):
        require_polars("A LazyFrame")
        return table.collect()
    if frame_kind(table) != "pandas":
        return table
    levels = [name for name in names if name in table.index.names and name not in table.columns]
    return table.reset_index(levels) if levels else table
