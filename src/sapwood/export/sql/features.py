"""From the user's columns to the features that trees test."""

import functools
from collections.abc import Sequence

import numpy as np

from sapwood.export.keys import KeyPositions
from sapwood.export.parts import cannot_hold, has_long_integers, missing_slot, slots_of, unseen_slot
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.sqlite import SQLite
from sapwood.export.sql.steps import Steps, noun_for
from sapwood.export.sql.text import SqlText, sql_text
from sapwood.export.zones import CYCLE, CYCLE_START, offset_changes
from sapwood.table.columns import NANOSECONDS, Level
from sapwood.table.features import OPERATIONS
from sapwood.table.features.calendar import PartName
from sapwood.table.schema import OffsetKind, Schema

MAX_SLOTS_AS_BITS = 63


class SqlFeatures:
    """The `Exporter` for SQL. Its names are in `steps`, and each column and feature is defined once.

    In a query that is `readable`, the names of the columns' values recall those of the columns.
    """

    def __init__(self, schema: Schema, dialect: Dialect, steps: Steps, *, readable: bool = False) -> None:
        self._schema, self._dialect, self._steps, self._readable = schema, dialect, steps, readable
        self.category = functools.cache(self._define_category)
        self.read_names: set[str] = set()
        self._instant, self._clock = (
            functools.cache(self._define_instant),
            functools.cache(self._define_clock),
        )
        self._value, self._slot = functools.cache(self._define_value), functools.cache(self._define_slot)
        self._text, self.define = functools.cache(self._define_text), functools.cache(self._define)
        self._keys = KeyPositions(schema, self)

    def cell(self, name: str) -> str:
        """A column of the user's table. Unqualified, SQLite would take an absent one for text."""
        self.read_names.add(name)
        return f"source.{self._dialect.identifier(name)}"

    def as_number(self, index: int) -> str:
        """The feature as in an encoded block, where a category is its code, or -1 if it is unseen."""
        if not self._schema.is_category[index]:
            return self.define(index)
        position = self._schema.features[index].column
        slot, missing = self._slot(position), missing_slot(self._schema.columns[position])
        code = f"CASE WHEN {slot} < {missing} THEN {slot} WHEN {slot} > {missing} THEN -1 END"
        return self._steps.define("code", f"CAST({code} AS {self._dialect.double})")

    def _define(self, index: int) -> str:
        """A number, NULL where missing; for a category its slot or, where there are few, that slot's bit."""
        feature = self._schema.features[index]
        if not self._schema.is_category[index]:
            return OPERATIONS[feature.operation].exported(feature, self)
        slot = self._slot(feature.column)
        as_bit = self._schema.category_counts[index] + 2 <= MAX_SLOTS_AS_BITS
        return self._steps.define("bit", self._dialect.bit(slot)) if as_bit else slot

    def value(self, column: int) -> str:
        return self._value(column)

    def entry(self, noun: str, column: int, table: np.ndarray) -> str:
        return self._element(noun, table, self._slot(column))

    def key_entry(self, noun: str, columns: tuple[int, ...], key: int, table: np.ndarray) -> str:
        return self._element(noun, table, self._keys.position(columns, key))

    def slot(self, column: int) -> str:
        return self._slot(column)

    def slot_among(self, column: int, levels: np.ndarray) -> str:
        value = self._value(column)
        found = self._search(value, levels, len(levels) + 1)
        return self._steps.define("slot", f"CASE WHEN {value} IS NULL THEN {len(levels)} ELSE {found} END")

    def appended(self, code: str, base: int, digit: str) -> str:
        return f"(CAST({code} AS BIGINT) * {base} + {digit})"

    def position_among(self, code: str, codes: np.ndarray) -> str:
        return self._steps.define(
            "position", self._search(self._steps.define("code", code), codes, len(codes))
        )

    def _search(self, value: str, levels: np.ndarray, otherwise: int) -> str:
        slots = {level: slot for slot, level in enumerate(levels.tolist())}
        return f"coalesce({self._dialect.slot(value, slots)}, {otherwise})" if slots else str(otherwise)

    def _element(self, noun: str, table: np.ndarray, position: str) -> str:
        entry = self._dialect.element(table.tolist(), position)
        return self._steps.define(noun, self._dialect.without_nan(entry) if np.isnan(table).any() else entry)

    def calendar_part(self, column: int, part: PartName) -> str:
        whole = self._dialect.calendar_part(self._clock(column), part)
        return self._steps.define(part, f"CAST({whole} AS {self._dialect.double})")

    def text(self, column: int) -> SqlText:
        return self._text(column)

    def unless_zero(self, operand: str) -> str:
        return f"nullif({operand}, 0)"

    def apply(self, noun: str, *operands: str, sql: str, onnx: str) -> str:
        return self._steps.define(noun, self._dialect.without_nan(sql.format(*operands)))

    def offset(self, column: int, kind: OffsetKind) -> str:
        """What the column adds to the score; NULL where it is missing, or is an exposure of 0 or less."""
        value = self._value(column)
        return value if kind == "offset" else f"ln(CASE WHEN {value} > 0 THEN {value} END)"

    def _define_value(self, index: int) -> str:
        column, dialect, noun = self._schema.columns[index], self._dialect, self._noun(index, "value")
        in_seconds = column.dtype == "duration" and not dialect.has_intervals
        if in_seconds and column.origin:
            raise cannot_hold(dialect.name, "durations to the nanosecond", column)
        if in_seconds or column.dtype not in ("datetime", "duration"):
            value = self._steps.define(noun, dialect.number_in(self.cell(column.name), column))
            if not column.marker_values:
                return value
            is_value = self._is_none_of(value, column.marker_values)
            return self._steps.define(noun, f"CASE WHEN {is_value} THEN {value} END")
        seconds, nanoseconds = self._instant(index)
        whole = f"{seconds} - ({column.origin})" if column.origin else seconds
        fraction = f"CAST({nanoseconds} AS {dialect.double}) / {dialect.number(float(NANOSECONDS))}"
        return self._steps.define(noun, f"CAST({whole} AS {dialect.double}) + {fraction}")

    def _define_text(self, index: int) -> SqlText:
        column, dialect = self._schema.columns[index], self._dialect
        cell = self.cell(column.name)
        if column.markers.texts:
            text = dialect.without_collation(f"CAST({cell} AS {dialect.string})")
            cell = f"(CASE WHEN {self._is_none_of(text, column.markers.texts)} THEN {cell} END)"
        return sql_text(dialect, self._steps, cell, column)

    def _define_instant(self, index: int) -> tuple[str, str]:
        column = self._schema.columns[index]
        seconds, nanoseconds = self._dialect.instant(self._steps, self.cell(column.name), column)
        if column.markers.seconds:
            is_value = f"{self._is_none_of(seconds, column.markers.seconds)} OR {nanoseconds} <> 0"
            seconds = self._steps.define("seconds", f"CASE WHEN {is_value} THEN {seconds} END")
        return seconds, nanoseconds

    def _is_none_of(self, value: str, markers: Sequence[Level]) -> str:
        return f"{value} NOT IN ({', '.join(map(self._dialect.literal, markers))})"

    def _define_clock(self, index: int) -> str:
        zone, (seconds, _) = self._schema.columns[index].zone, self._instant(index)
        if zone is None or zone == "UTC":
            return seconds
        changes, offsets = offset_changes(zone)
        in_cycle = self._dialect.remainder(f"abs({seconds} - {CYCLE_START})", CYCLE)
        folded = f"least({seconds}, {CYCLE_START} + {in_cycle})"
        moment = self._steps.define("moment", folded)
        offset = self._dialect.by_range(moment, changes.tolist(), [f"({own})" for own in offsets.tolist()])
        return self._steps.define("clock", f"{seconds} + {offset}")

    def _noun(self, index: int, usual: str) -> str:
        return noun_for(self._schema.columns[index].name) if self._readable else usual

    def _define_category(self, index: int) -> tuple[str, dict[Level, int], bool]:
        """A category column's cells as text or numbers, each such cell's slot, and if one may be NULL."""
        column, dialect = self._schema.columns[index], self._dialect
        long_integers = column.dtype == "integer" and has_long_integers(column)
        if long_integers and isinstance(dialect, SQLite) and max(map(int, column.categories)) >= 2**63:
            raise cannot_hold(dialect.name, "integers past 2^63", column)
        if column.dtype == "string" or long_integers:
            text = dialect.text_in(self.cell(column.name), column)
            return self._steps.define(self._noun(index, "text"), text), slots_of(column, as_text=True), False
        return self._value(index), slots_of(column, as_text=False), True

    def _define_slot(self, index: int) -> str:
        column, (value, slots, may_be_null) = self._schema.columns[index], self.category(index)
        slot = self._dialect.slot(value, slots)
        if may_be_null:
            slot = f"CASE WHEN {value} IS NULL THEN {missing_slot(column)} ELSE {slot} END"
        return self._steps.define("slot", f"coalesce({slot}, {unseen_slot(column)})")
