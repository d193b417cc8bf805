"""Encoding single rows without the cost of making a table.

Only common values are handled here. Anything else, and all that needs a warning or an error, goes through
`encode`, which gives the same features.
"""

import math
import operator
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sapwood.runtime.errors import DataError
from sapwood.table.columns import EXACT_INTEGERS
from sapwood.table.encoding import encode
from sapwood.table.features import OPERATIONS
from sapwood.table.features.base import Cell, Computed, Entry, RowForm
from sapwood.table.features.calendar import DATE_LINES, read_date
from sapwood.table.features.text import read_text
from sapwood.table.schema import UNSEEN, Column, Schema

_MAX_ROWS = 16  # of a table that is quicker to encode a row at a time
_NUMBERS, _LEVELS = frozenset({float, int, bool}), frozenset({str, int, bool, type(None)})
_OTHER_NUMBERS = frozenset({np.float64, np.float32, np.int64, np.int32, np.bool_})


class RowEncoder:
    """A plan for encoding dicts under one schema, which leaves the loops over columns to `map`.

    It lists the numbers, then the categories' codes and entries, then the lines of each date and text, and
    then what is computed from those. Last, it picks the schema's features from that list.
    """

    def __init__(self, schema: Schema) -> None:
        used = {index: schema.columns[index] for index in schema.used}
        numbers = [
            at for at, column in used.items() if column.kind == "number" and column.dtype != "duration"
        ]
        categories = [at for at, column in used.items() if column.kind == "category"]
        readers = {at: reader for at, column in used.items() if (reader := _reader_of(column))}
        self._is_possible = len(numbers) + len(categories) + len(readers) == len(used)
        if not self._is_possible:
            return
        forms = [OPERATIONS[feature.operation].one_row(feature, schema) for feature in schema.features]
        needed = dict.fromkeys(_with_operands(forms))
        entries = [form for form in needed if isinstance(form, Entry)]
        computed = [form for form in needed if isinstance(form, Computed)]
        lines = [Cell(at, line) for at, (_, n_lines) in readers.items() for line in range(n_lines)]
        listed = [*map(Cell, numbers + categories), *entries, *lines, *computed]
        positions = {form: position for position, form in enumerate(listed)}

        self._numbers = _picker([used[at].name for at in numbers])
        self._origins = [(positions[Cell(at)], used[at].origin) for at in numbers if used[at].origin]
        self._markers = [
            (positions[Cell(at)], used[at].marker_values) for at in numbers if used[at].markers.numbers
        ]
        self._never_missing = _picker([positions[Cell(at)] for at in numbers if not used[at].has_missing])
        lookups = [*((at, None) for at in categories), *((entry.column, entry.table) for entry in entries)]
        self._levels = _picker([used[at].name for at, _ in lookups])
        self._lookups = [_CategoryLookup(used[at], table) for at, table in lookups]
        self._readers = [(read, used[at]) for at, (read, _) in readers.items()]
        self._computed = [
            (form.function, _picker([positions[own] for own in form.operands])) for form in computed
        ]
        self._in_order = None if forms == listed else _picker([positions[form] for form in forms])

    def features(self, row: Any) -> Sequence[float] | None:
        """The row's features, or None where it has to go through `encode`."""
        if type(row) is not dict:
            row = dict(row) if isinstance(row, Mapping) else None  # a defaultdict would invent values
        if row is None or not self._is_possible:
            return None
        try:
            values = self._numbers(row)
            if self._origins:
                values = list(values)
                for position, origin in self._origins:
                    values[position] = _less_origin(values[position], origin)
            if not _NUMBERS.issuperset(map(type, values)):
                values = tuple(map(_as_float, values))
            for position, markers in self._markers:
                if values[position] in markers:
                    values = (*values[:position], math.nan, *values[position + 1 :])
            if math.isnan(sum(values, 0.0)) and any(map(math.isnan, self._never_missing(values))):
                return None
            if self._lookups:
                levels: Any = self._levels(row)
                levels = levels if _LEVELS.issuperset(map(type, levels)) else map(_as_level, levels)
                values = (*values, *map(dict.__getitem__, self._lookups, levels))
            for read, column in self._readers:
                values = (*values, *read(column, row[column.name]))
            if self._computed:
                values = [*map(float, values)]
                for function, operands in self._computed:
                    values.append(function(*operands(values)))
        except (KeyError, ValueError, OverflowError):  # an absent column, or an uncommon value
            return None
        return values if self._in_order is None else self._in_order(values)


_encoders: weakref.WeakKeyDictionary[Schema, RowEncoder] = weakref.WeakKeyDictionary()


def encode_row(schema: Schema, row: Mapping[str, Any]) -> np.ndarray:
    """One row's features, equal to what `encode` gives."""
    if not isinstance(row, Mapping):
        raise DataError(f"One row must be a dict of column names and values, not a {type(row).__name__}.")
    if schema not in _encoders:
        _encoders[schema] = RowEncoder(schema)
    features = _encoders[schema].features(row)
    return _as_table(schema, row) if features is None else np.array(features, np.float64)


def few_rows(schema: Schema, table: Any) -> list[Any]:
    """A small pandas frame, NumPy array or list of dicts as dicts; an empty list for any other table."""
    if type(table) is list:
        return table if len(table) <= _MAX_ROWS else []
    if type(table) is np.ndarray and table.dtype.kind in "fi" and table.shape[1:] == (len(schema.columns),):
        is_frame = False
    elif not (
        is_frame := schema.named and isinstance(table, getattr(sys.modules.get("pandas"), "DataFrame", ()))
    ):
        return []
    if len(table) > _MAX_ROWS:
        return []
    names = table.columns.tolist() if is_frame else [column.name for column in schema.columns]
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return []
    cells = table.to_numpy(object) if is_frame else table
    return [dict(zip(names, row, strict=True)) for row in cells.tolist()]


def _as_table(schema: Schema, row: Mapping[str, Any]) -> np.ndarray:
    row = {schema.own_spelling(str(name)): value for name, value in row.items()}
    names = [schema.columns[index].name for index in schema.used]
    if absent := [name for name in names if name not in row]:
        if positions := schema.positions_by_number(list(row)):
            given = list(row.values())
            row = {schema.columns[index].name: given[at] for index, at in positions.items()}
        elif schema.named:
            schema.check_keys([row])
        else:
            raise schema.absent_error(absent, row)
    cells = {name: np.empty(1, object) for name in names}
    for name, cell in cells.items():
        cell[0] = row.get(name)
    return encode(schema, cells).block()[:, 0].copy()


def _reader_of(column: Column) -> tuple[Callable[[Column, Any], Sequence[float]], int] | None:
    """For a cell that gives several numbers: the function that reads it, and how many they are."""
    if column.kind == "date":
        return _read_marked_date if column.markers.seconds else read_date, len(DATE_LINES)
    if column.text is None:
        return None
    return _read_marked_text if column.markers.texts else read_text, column.text.n_lines


def _read_marked_date(column: Column, cell: Any) -> Sequence[float]:
    lines = read_date(column, cell)
    return read_date(column, None) if lines[0] in column.marker_values else lines


def _read_marked_text(column: Column, cell: Any) -> Sequence[float]:
    return read_text(column, None if type(cell) is str and cell in column.markers else cell)


class _CategoryLookup(dict[Any, float]):
    """A category's code, or its entry in a lookup table; a KeyError where `encode` would warn."""

    def __init__(self, column: Column, table: np.ndarray | None) -> None:
        self._column, self._table = column, table
        if column.has_missing:
            missing = math.nan if table is None else float(table[-2])
            self.update(dict.fromkeys([None, *column.markers.texts], missing))

    def __missing__(self, level: Any) -> float:
        if level is None or (code := self._column.code_of(level)) == UNSEEN:
            raise KeyError(level)
        value = float(code if self._table is None else self._table[code])
        if (
            type(level) is str or level in self._column.codes_by_value
        ):  # True equals 1, but is spelled otherwise
            self[level] = value
        return value


def _picker(keys: list[Any]) -> Callable[[Any], Sequence[Any]]:
    """`operator.itemgetter`, but giving a tuple for any number of keys."""
    if len(keys) > 1:
        return operator.itemgetter(*keys)
    return (lambda items: (items[keys[0]],)) if keys else lambda _: ()


def _with_operands(forms: Iterable[RowForm]) -> Iterator[RowForm]:
    """Each form, after all that it is computed from."""
    for form in forms:
        if isinstance(form, Computed):
            yield from _with_operands(form.operands)
        yield form


def _less_origin(value: Any, origin: int) -> float:
    if type(value) is not int:
        raise ValueError(value)
    return float(value - origin)


def _as_float(value: Any) -> float:
    if type(value) in _OTHER_NUMBERS or type(value) in _NUMBERS:
        return float(value)
    if value is None:
        return math.nan
    raise ValueError(value)


def _as_level(value: Any) -> Any:
    if type(value) in _LEVELS:
        return value
    if math.isnan(number := _as_float(value)):
        return None
    if not number.is_integer() or abs(number) >= EXACT_INTEGERS:
        raise ValueError(value)
    return bool(value) if type(value) is np.bool_ else int(number)
