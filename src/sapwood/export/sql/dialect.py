"""The base class of SQL dialects: the syntax that all share, and the methods that each must define."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from sapwood.export.sql.steps import Steps
from sapwood.runtime.errors import ExportError
from sapwood.table.columns import NANOSECONDS, Level
from sapwood.table.features.calendar import PartName
from sapwood.table.schema import Column

_BRANCHES = 16
_BOOLEAN_SPELLINGS = (("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n"))


class Dialect(ABC):
    """Methods take and return SQL text. A user's text enters only through `identifier` and `text`."""

    name: ClassVar[str]
    double: ClassVar[str]
    string: ClassVar[str] = "TEXT"
    long_integer: ClassVar[str]
    naive_timestamp: ClassVar[str] = "TIMESTAMP"
    zoned_timestamp: ClassVar[str] = "TIMESTAMPTZ"
    greatest: ClassVar[str] = "greatest"
    max_columns: ClassVar[float] = math.inf
    max_length: ClassVar[float] = math.inf
    """In characters."""
    max_steps: ClassVar[int] = 300
    large_query: ClassVar[tuple[int, str]] = (10**6, "it is slow to plan, and some clients refuse it")
    """The size in bytes past which the user is warned, and the reason."""
    deep_query: ClassVar[float] = math.inf
    """The number of steps past which the user is warned, where the database publishes no limit."""
    has_arrays: ClassVar[bool] = True
    has_intervals: ClassVar[bool] = True
    """Whether durations have a type. If not, they are numbers of seconds."""
    from_hex: ClassVar[str]
    """Text from its UTF-8 bytes in hexadecimal."""
    byte_order: ClassVar[str]
    """The collation that compares text byte by byte."""
    loses_spelling: ClassVar[str]
    """Whether a cell is of a type that loses a category's spelling, as when "Yes" is read as true."""
    optimization_fence: ClassVar[str] = ""
    """Ends a step, so that the planner does not copy its expressions into every place that reads them."""
    materialize_every: ClassVar[int] = 0
    """Every so many steps the rows are stored, for a planner that copies all earlier steps into each."""

    def identifier(self, name: str) -> str:
        if not name or "\0" in name or name != name.encode(errors="replace").decode():
            raise ExportError(f"{self.name} cannot hold the name {name!r}.")
        return '"' + name.replace('"', '""') + '"'

    def table_name(self, parts: list[str]) -> str:
        return ".".join(map(self.identifier, parts))

    def column_name(self, name: str) -> str:
        """The nearest name that a table's column can have."""
        return name

    def name_key(self, name: str) -> bytes:
        """Two names with one key are the same name to the database."""
        return name.encode(errors="replace").lower()

    def text(self, text: str) -> str:
        """A literal. Backslashes and line ends go in as bytes, which no setting or editor changes."""
        if text.isprintable() and "\\" not in text:
            return "'" + text.replace("'", "''") + "'"
        return self.text_from_bytes(text)

    def text_from_bytes(self, text: str) -> str:
        try:
            return self.from_hex.format(text.encode().hex())
        except UnicodeEncodeError:
            raise ExportError(f"{self.name} cannot hold the text {text!r}.") from None

    def literal(self, value: Level) -> str:
        if isinstance(value, str):
            return self.text(value)
        return self.number(value) if isinstance(value, float) else str(value).upper()

    def operand(self, constant: str, beside: str) -> str:
        """A constant that is to be compared with the column `beside`."""
        return constant

    def source(self, table: str, n_splits: int) -> str:
        """What the first step selects from."""
        return f"{table} AS source"

    def step_expression(self, expression: str) -> str:
        """An expression as it stands in a step's select list."""
        return expression

    def total(self, terms: list[str]) -> str:
        """The sum, from left to right."""
        return "\n    + ".join(terms)

    def bit(self, position: str) -> str:
        return f"CAST(1 AS BIGINT) << {position}"

    def common_bits(self, first: str, second: str) -> str:
        return f"{first} & {second}"

    def failure(self, message: str, cell: str) -> str:
        """Text whose evaluation stops the query with the message."""
        return f"error({self.text(message)})"

    def unless(self, wrong: str, message: str, cell: str, value: str) -> str:
        """The value; but where `wrong` is true, the query stops with the message."""
        return f"CASE WHEN {wrong} THEN {self.failure(message, cell)} ELSE {value} END"

    def without_collation(self, text: str) -> str:
        return f"{text} COLLATE {self.byte_order}"

    def without_nan(self, number: str) -> str:
        return f"nullif({number}, {self.number(math.nan)})"

    def number_in(self, cell: str, column: Column) -> str:
        """A cell of a column of numbers, as a double less the origin; NULL where missing."""
        if abs(column.origin) > 2**126:
            raise ExportError(f"{self.name} cannot hold the integers past 2^126 in column {column.name!r}.")
        if column.origin:
            origin = f"CAST('{column.origin}' AS {self.long_integer})"
            return f"CAST(CAST({cell} AS {self.long_integer}) - {origin} AS {self.double})"
        return self.without_nan(f"CAST({cell} AS {self.double})")

    def text_in(self, cell: str, column: Column) -> str:
        """A cell of a column of text; "" where missing."""
        wrong = f"{cell} IS NOT NULL AND {self.loses_spelling.format(cell)}"
        text = f"coalesce(CAST({cell} AS {self.string}), '')"
        return self.without_collation(self.unless(wrong, self._text_mismatch(column), cell, text))

    def _text_mismatch(self, column: Column) -> str:
        """A plain cast would turn a "Yes" that was loaded as a boolean into "true", an unseen category."""
        name, spellings = self.identifier(column.name), {str(own).lower(): own for own in column.categories}
        message = f"Column {column.name!r} must hold text, as in training. Load it as {self.string}, or use "
        for true, false in _BOOLEAN_SPELLINGS:
            if true in spellings and false in spellings:
                branches = f"WHEN TRUE THEN '{spellings[true]}' WHEN FALSE THEN '{spellings[false]}'"
                return f"{message}CASE CAST({name} AS BOOLEAN) {branches} END"
        return f"{message}CAST({name} AS {self.string}) if that restores its spelling"

    def zone_mismatch(self, column: Column) -> str:
        """The query's error message for a column that has gained or lost a time zone."""
        how, kind = ("with", self.zoned_timestamp) if column.zone else ("without", self.naive_timestamp)
        return (
            f"Column {column.name!r} must be a timestamp {how} a time zone, as in training. Use "
            f"CAST({self.identifier(column.name)} AS {kind}), in a session set to the time zone of the data"
        )

    def instant(self, steps: Steps, cell: str, column: Column) -> tuple[str, str]:
        """Names for the whole seconds and the nanoseconds in a cell of dates or durations."""
        ticks = steps.define("ticks", self.nanoseconds(cell, column))
        rest = f"({ticks} % {NANOSECONDS} + {NANOSECONDS}) % {NANOSECONDS}"
        seconds = self.quotient(f"({ticks} - {rest})", NANOSECONDS)
        return steps.define("seconds", f"CAST({seconds} AS BIGINT)"), steps.define("nanoseconds", rest)

    def nanoseconds(self, cell: str, column: Column) -> str:
        raise NotImplementedError

    def quotient(self, whole: str, divisor: int) -> str:
        return f"{whole} / {divisor}"

    def remainder(self, whole: str, divisor: int) -> str:
        return f"{whole} % {divisor}"

    def element(self, numbers: list[float], position: str) -> str:
        """The entry at a position counted from 0. With no arrays, it is found by a search."""
        starts = [at for at in range(1, len(numbers)) if numbers[at] != numbers[at - 1]]
        return self.by_range(position, starts, [self.number(numbers[at]) for at in (0, *starts)])

    def by_range(self, value: str, bounds: Sequence[Level], results: Sequence[str]) -> str:
        """The result for the range that holds `value`, by a search; each bound starts the next range."""
        if not bounds:
            return results[0]
        size = -(-len(results) // _BRANCHES)
        branches = []
        for start in range(0, len(results), size):
            stop = start + size
            inner = self.by_range(value, bounds[start : stop - 1], results[start:stop])
            if stop < len(results):
                branches.append(
                    f"WHEN {value} < {self.operand(self.literal(bounds[stop - 1]), value)} THEN {inner}"
                )
        return f"CASE {' '.join(branches)} ELSE {inner} END"

    def slot(self, value: str, slots: dict[Level, int]) -> str:
        """The slot of a text or a number; NULL where it has none."""
        levels = sorted(slots)
        groups = [levels[start : start + _BRANCHES] for start in range(0, len(levels), _BRANCHES)]
        matches = [
            " ".join(
                f"WHEN {self.operand(self.literal(level), value)} THEN {slots[level]}" for level in group
            )
            for group in groups
        ]
        return self.by_range(
            value, [group[0] for group in groups[1:]], [f"CASE {value} {own} END" for own in matches]
        )

    @abstractmethod
    def number(self, value: float) -> str:
        """A literal that the database reads as exactly this double."""

    @abstractmethod
    def calendar_part(self, clock: str, part: PartName) -> str:
        """One part of a local time, given as whole seconds since 1970."""

    @abstractmethod
    def is_among(self, slot: str, slots: list[int], n_slots: int) -> str:
        """A test for a set of any size."""

    @abstractmethod
    def median(self, values: list[str], weights: list[int], half: int) -> str:
        """The least value at which the weights up to it reach `half`."""


def double_literal(value: float, double: str) -> str:
    if not math.isfinite(value):
        return f"CAST('{value}' AS {double})"
    return repr(value) if "e" in repr(value) else f"{value!r}e0"  # with no exponent it may be a decimal
