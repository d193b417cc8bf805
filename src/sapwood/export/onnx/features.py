"""From the graph's inputs to the features that trees test."""

import functools
from typing import NoReturn

import numpy as np

from sapwood.export.keys import KeyPositions
from sapwood.export.onnx.graph import DOUBLE, INT64, Graph, encodable
from sapwood.export.parts import cannot_hold, has_long_integers, missing_slot, slots_of, unseen_slot
from sapwood.export.zones import CYCLE, CYCLE_START, offset_changes
from sapwood.table.dates import DAY
from sapwood.table.features import OPERATIONS
from sapwood.table.features.calendar import PartName, calendar_part
from sapwood.table.schema import Schema

_MARCH_2000 = 11017  # in days since 1970; from here a cycle's leap days fall at the ends of its years
_FOUR_YEARS, _CENTURY = 1461, 36524


class OnnxFeatures:
    """The `Exporter` for ONNX. Its names are of values of shape [N], and a column's are added only once."""

    def __init__(self, schema: Schema, graph: Graph) -> None:
        self._schema, self._graph = schema, graph
        self._slot, self._clock = functools.cache(self._add_slot), functools.cache(self._add_clock)
        self._value = functools.cache(self._add_value)
        self._keys = KeyPositions(schema, self)

    def add(self, index: int) -> str:
        """A double, NaN where missing; for a category, its slot."""
        feature = self._schema.features[index]
        if self._schema.is_category[index]:
            return self._graph("Cast", self._slot(feature.column), to=DOUBLE)
        return OPERATIONS[feature.operation].exported(feature, self)

    def as_number(self, index: int) -> str:
        """The feature as in an encoded block, where a category is its code, or -1 if it is unseen."""
        if not self._schema.is_category[index]:
            return self.add(index)
        position = self._schema.features[index].column
        codes = np.append(np.arange(missing_slot(self._schema.columns[position])), [np.nan, -1])
        return self._graph("Gather", codes, self._slot(position))

    def value(self, column: int) -> str:
        return self._value(column)

    def _add_value(self, column: int) -> str:
        source = self._schema.columns[column]
        if source.origin:
            raise cannot_hold(
                "ONNX", "integers past 2^53" if source.dtype == "integer" else "nanoseconds", source
            )
        value, op = source.name, self._graph
        for marker in source.marker_values:
            value = op("Where", op("Equal", value, marker), np.nan, value)
        return value

    def entry(self, noun: str, column: int, table: np.ndarray) -> str:
        return self._graph("Gather", table, self._slot(column))

    def key_entry(self, noun: str, columns: tuple[int, ...], key: int, table: np.ndarray) -> str:
        return self._graph("Gather", table, self._keys.position(columns, key))

    def slot(self, column: int) -> str:
        return self._slot(column)

    def slot_among(self, column: int, levels: np.ndarray) -> str:
        value, op = self.value(column), self._graph
        return op("Where", op("IsNaN", value), len(levels), self._search(value, levels, len(levels) + 1))

    def appended(self, code: str, base: int, digit: str) -> str:
        return self._graph("Add", self._graph("Mul", code, base), digit)

    def position_among(self, code: str, codes: np.ndarray) -> str:
        return self._search(code, codes, len(codes))

    def _search(self, value: str, levels: np.ndarray, otherwise: int) -> str:
        """The operator needs at least one level."""
        return self._graph(
            "LabelEncoder",
            value,
            keys_tensor=levels if len(levels) else np.zeros(1, levels.dtype),
            values_tensor=np.arange(len(levels)) if len(levels) else np.array([otherwise]),
            default_tensor=np.array([otherwise]),
        )

    def calendar_part(self, column: int, part: PartName) -> str:
        value, op = self.value(column), self._graph
        found = op("Cast", self._part_of(self._clock(column), part), to=DOUBLE)
        return op("Where", op("IsNaN", value), value, found)

    def text(self, column: int) -> NoReturn:
        raise cannot_hold("ONNX", "the features of free text", self._schema.columns[column])

    def unless_zero(self, operand: str) -> str:
        return self._graph("Where", self._graph("Equal", operand, 0.0), np.nan, operand)

    def apply(self, noun: str, *operands: str, sql: str, onnx: str) -> str:
        return self._graph(onnx, *operands)

    def _add_slot(self, index: int) -> str:
        column, op = self._schema.columns[index], self._graph
        if column.dtype != "string" and has_long_integers(column):
            raise cannot_hold("ONNX", "integers past 2^53", column)
        slots = slots_of(column, as_text=column.dtype == "string")
        values = {
            "values_tensor": np.array([*slots.values()]),
            "default_tensor": np.array([unseen_slot(column)]),
        }
        if column.dtype == "string":
            return op(
                "LabelEncoder", column.name, keys_strings=[encodable(str(text)) for text in slots], **values
            )
        found = op("LabelEncoder", column.name, keys_tensor=np.array([*slots]), **values)
        return op("Where", op("IsNaN", column.name), missing_slot(column), found)

    def _add_clock(self, index: int) -> str:
        value, zone, op = self.value(index), self._schema.columns[index].zone, self._graph
        seconds = op("Cast", op("Floor", op("Where", op("IsNaN", value), 0.0, value)), to=INT64)
        if zone is None or zone == "UTC":
            return seconds
        changes, offsets = offset_changes(zone)
        folded = op("Add", op("Mod", op("Sub", seconds, CYCLE_START), CYCLE), CYCLE_START)
        moment = op("Where", op("Less", seconds, CYCLE_START), seconds, folded)
        n_bits = len(changes).bit_length()
        starts = op.constant(np.concatenate([[0], changes, np.full(2**n_bits, np.iinfo(np.int64).max)]))
        passed = op("Mul", seconds, 0)
        for bit in reversed(range(n_bits)):  # a binary search for how many changes have passed
            further = op("Add", passed, 2**bit)
            passed = op("Where", op("Less", moment, op("Gather", starts, further)), passed, further)
        return op("Add", seconds, op("Gather", offsets, passed))

    def _part_of(self, clock: str, part: PartName) -> str:
        """Div rounds towards zero, so it is given a negative number only where that divides exactly."""
        op = self._graph
        time = op("Mod", clock, DAY)
        if part == "hour":
            return op("Div", time, 3600)
        days = op("Div", op("Sub", clock, time), DAY)
        if part == "weekday":
            return op("Add", op("Mod", op("Add", days, 3), 7), 1)
        # Only the last century of a cycle ends in a leap day. Within a century, four years repeat.
        in_cycle = op("Mod", op("Sub", days, _MARCH_2000), CYCLE // DAY)
        century_start = op("Gather", np.array([0, 1, 2, 3, 3]) * _CENTURY, op("Div", in_cycle, _CENTURY))
        in_four_years = op("Mod", op("Sub", in_cycle, century_start), _FOUR_YEARS)
        return op("Gather", calendar_part((_MARCH_2000 + np.arange(_FOUR_YEARS)) * DAY, part), in_four_years)
