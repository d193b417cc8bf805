"""The user's sequences in one of two forms: texts, or series of steps x channels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.neural.limits import MAX_CHANNELS
from sapwood.runtime.errors import DataError, counted, listed
from sapwood.table.columns import Categorical, Numbers, is_missing, spelled
from sapwood.table.frames import RawTable, as_array, as_table, is_sparse, unnamed
from sapwood.table.markers import Markers
from sapwood.table.schema import Column, Schema

_FORMS = "Give a list of strings, an array of rows x steps [x channels], or a list of such rows"


@dataclass(frozen=True, eq=False)
class Sequences:
    """One of `texts` and `series` is None. A series is float64, NaN where missing, and ends with a value.

    The schema has a text column, a number column for each step of a table, or else one number column.
    """

    schema: Schema
    texts: list[str] | None = None
    series: list[np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.texts or self.series or ())

    def take(self, rows: np.ndarray | None) -> "Sequences":
        if rows is None:
            return self
        texts, series = self.texts, self.series
        return Sequences(
            self.schema, texts and [texts[at] for at in rows], series and [series[at] for at in rows]
        )

    def then(self, more: "Sequences") -> "Sequences":
        texts, series = self.texts, self.series
        return Sequences(
            self.schema, texts and texts + (more.texts or []), series and series + (more.series or [])
        )


def holds_text(schema: Schema) -> bool:
    return schema.columns[0].kind == "text"


def read_sequences(rows: Any, schema: Schema | None = None, aside: tuple[str, ...] = ()) -> Sequences:
    """Sequences of the kind that a fitted `schema` has. At fit, the columns named in `aside` are unused."""
    if isinstance(rows, str | bytes) or not (
        hasattr(rows, "__len__") or hasattr(rows, "__array__") or _is_table(rows)
    ):
        raise DataError(f"{_FORMS}, not one {type(rows).__name__}; put a single sequence in a list.")
    found = _from_table(as_table(rows), schema, aside) if _is_table(rows) else _from_items(rows, schema)
    if schema is not None and holds_text(found.schema) != holds_text(schema):
        kinds = ("numbers", "text") if holds_text(found.schema) else ("text", "numbers")
        raise DataError(f"The model was fitted on {kinds[0]}, but these rows hold {kinds[1]}.")
    return found


def _is_table(rows: Any) -> bool:
    if isinstance(rows, list | tuple):
        return bool(rows) and isinstance(rows[0], dict)
    if hasattr(rows, "__array__") and not hasattr(rows, "shape") and not hasattr(rows, "__len__"):
        return True
    return isinstance(rows, RawTable | dict) or is_sparse(rows) or len(getattr(rows, "shape", ())) == 2


def _schema(names: list[str], *, text: bool, named: bool) -> Schema:
    columns = (Column(name, "text", "string") if text else Column(name, "number", "float") for name in names)
    return Schema(tuple(columns), (), named)


def _from_table(table: RawTable, schema: Schema | None, aside: tuple[str, ...]) -> Sequences:
    if schema is None or (len(schema.columns) == 1 and not schema.named and not holds_text(schema)):
        positions = [at for at in range(table.n_columns) if table.name(at) not in aside]
    else:
        positions = list(schema.positions_of(table).values())
    if not positions:
        shape = f"(shape=({table.n_rows}, 0)) while a minimum of 1 is required."
        raise DataError(f"The table has no columns to learn from: 0 feature(s) {shape}")
    names, columns = [table.name(at) for at in positions], [table.column(at) for at in positions]
    if schema is not None:
        columns = list(map(schema.columns[0].markers.blanked, columns))
    if len(columns) == 1 and columns[0].missing().all() and schema is not None and holds_text(schema):
        return Sequences(schema, texts=[""] * table.n_rows)
    if len(columns) == 1 and isinstance(columns[0], Categorical):
        levels = [*map(spelled, columns[0].levels), ""]
        texts = [levels[code] for code in columns[0].codes.tolist()]
        return Sequences(_schema(names, text=True, named=table.names is not None), texts=texts)
    steps = np.full((table.n_rows, len(columns), 1), np.nan)
    for step, (name, column) in enumerate(zip(names, columns, strict=True)):
        if isinstance(column, Numbers):
            steps[:, step, 0] = np.where(column.missing(), np.nan, column.values)
        elif not column.missing().all():
            raise DataError(
                f"A sequence is one column of text, or a column of numbers for each step, but {name!r} "
                f"is not numbers and the table has {counted(len(names), 'column')}: {listed(names, 4)}."
            )
    return Sequences(
        _schema(names, text=False, named=table.names is not None), series=list(map(_trimmed, steps))
    )


def _from_items(rows: Any, schema: Schema | None) -> Sequences:
    name = getattr(rows, "name", None)
    named = isinstance(name, str) and bool(name)
    names = [str(name) if named else unnamed(0)]
    items = rows.to_pylist() if hasattr(rows, "to_pylist") else list(rows)
    markers = Markers() if schema is None else schema.columns[0].markers
    single = [isinstance(item, str) or not hasattr(item, "__len__") for item in items]
    # Rows that are all missing are of whichever kind the model reads.
    kinds = {
        isinstance(item, str)
        for item, one in zip(items, single, strict=True)
        if not (one and is_missing(item))
    }
    if kinds == {True} or (not kinds and (schema is None or holds_text(schema))):
        texts = [str(item) if isinstance(item, str) and item not in markers else "" for item in items]
        return Sequences(_schema(names, text=True, named=named), texts=texts)
    series = []
    for row, (item, is_single) in enumerate(zip(items, single, strict=True)):
        if is_single and not is_missing(item):
            raise DataError(
                f"Row {row} holds the single value {str(item)[:40]!r}. {_FORMS}. "
                "Reshape your data with reshape(1, -1) if it is one series."
            )
        series.append(_series([] if is_single else item, row))
        if markers.numbers:
            series[-1][np.isin(series[-1], markers.numbers)] = np.nan
    shapes = {own.shape for own in series}
    if len(channels := {shape[1] for shape in shapes if shape[0]}) > 1:
        raise DataError(f"The series differ in their number of channels: {listed(sorted(channels))}.")
    if isinstance(rows, list | tuple) and len(shapes) == 1 and channels == {1} and np.ndim(items[0]) == 1:
        names = list(map(unnamed, range(len(series[0]))))  # a table, given as a list of rows
    return Sequences(_schema(names, text=False, named=False), series=list(map(_trimmed, series)))


def _series(item: Any, row: int) -> np.ndarray:
    try:
        steps = as_array(item)
        if steps.dtype.kind not in "fiubO" or steps.ndim not in (1, 2):
            raise ValueError
        if steps.dtype.kind == "O" and any(isinstance(step, str) for step in steps.flat):
            raise ValueError
        steps = steps.astype(np.float64)
    except (ValueError, TypeError):
        raise DataError(f"Row {row} is not a series of numbers. {_FORMS}.") from None
    steps = steps[:, None] if steps.ndim == 1 else steps
    if not 0 < steps.shape[1] <= MAX_CHANNELS:
        raise DataError(f"Row {row} has {steps.shape[1]:,} channels; there must be 1 to {MAX_CHANNELS:,}.")
    return steps


def _trimmed(steps: np.ndarray) -> np.ndarray:
    """Missing steps at the end are padding."""
    return steps[: np.flatnonzero(~np.isnan(steps).all(axis=1)).max(initial=-1) + 1]
