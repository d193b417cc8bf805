"""SQLite's SQL."""

import math
from decimal import Decimal

from sapwood.export.parts import cannot_hold
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.steps import Steps
from sapwood.table.features.calendar import PartName
from sapwood.table.schema import Column

_FORMATS = {"month": "%m", "day": "%d", "weekday": "%w", "hour": "%H"}
_SCALE = 2.0**200


class SQLite(Dialect):
    """Any cell can hold anything, and a failed cast gives 0 or NULL, so each cell's form is tested first."""

    name = "SQLite"
    double = "REAL"
    greatest = "max"
    max_columns = 2000
    has_arrays = False
    has_intervals = False
    from_hex = "CAST(x'{}' AS TEXT)"
    byte_order = "BINARY"
    loses_spelling = "typeof({}) = 'real'"
    optimization_fence = " LIMIT -1 OFFSET 0"

    def number(self, value: float) -> str:
        if not math.isfinite(value):
            return "NULL" if math.isnan(value) else "9e999" if value > 0 else "-9e999"
        # SQLite's reading of decimals can be a bit off for the shortest spelling, and at extreme exponents.
        if 0 < abs(value) < 1e-280:
            return f"({self.number(value * _SCALE)} / {self.number(_SCALE)})"
        return repr(value) if Decimal(repr(value)) == value else f"{value:.17e}"

    def operand(self, constant: str, beside: str) -> str:
        # SQLite looks each bare constant up among all before it, which makes planning quadratic.
        return f"ifnull({constant}, {beside})"

    def source(self, table: str, n_splits: int) -> str:
        failure = self.failure("The database must be encoded in UTF-8")
        return f"{table} AS source WHERE CASE hex('a') WHEN '61' THEN 1 ELSE {failure} END"

    def without_nan(self, number: str) -> str:
        return number

    def number_in(self, cell: str, column: Column) -> str:
        number = f"CAST({cell} AS REAL)"
        if not -(2**63) <= column.origin < 2**63:
            raise cannot_hold(self.name, "integers past 2^63", column)
        if column.origin:  # in halves, which cannot overflow and round only once
            high, low = divmod(column.origin, 2**32)
            number = f"(({cell} >> 32) - ({high})) * {2.0**32} + (({cell} & {2**32 - 1}) - {low})"
        return self._checked(cell, f"{cell} = CAST({cell} AS NUMERIC)", number, column, "numbers")

    def instant(self, steps: Steps, cell: str, column: Column) -> tuple[str, str]:
        if column.zone not in (None, "UTC"):
            raise cannot_hold(self.name, f"time zones ({column.zone})", column)
        whole = f"substr({cell}, 1, 19)"  # SQLite would round a fraction to milliseconds
        if column.zone is not None:
            whole += f" || ltrim(substr({cell}, 20), '.0123456789')"
        seconds = f"CAST(strftime('%s', {whole}) AS INTEGER)"
        readable = f"{cell} GLOB '[0-9][0-9][0-9][0-9]-*' AND {seconds} IS NOT NULL"
        fraction = f"CAST('0' || substr({cell}, 20) AS REAL)"
        return (
            steps.define(
                "seconds", self._checked(cell, readable, seconds, column, "dates like 2024-01-31 09:30:00")
            ),
            steps.define(
                "nanoseconds", f"CASE substr({cell}, 20, 1) WHEN '.' THEN round({fraction} * 1e9) ELSE 0 END"
            ),
        )

    def calendar_part(self, clock: str, part: PartName) -> str:
        number = f"CAST(strftime('{_FORMATS[part]}', {clock}, 'unixepoch') AS INTEGER)"
        return f"({number} + 6) % 7 + 1" if part == "weekday" else number

    def is_among(self, slot: str, slots: list[int], n_slots: int) -> str:
        # IN would build a table, one for each test.
        if len(slots) * 16 < n_slots:
            return f"instr(',{','.join(map(str, slots))},', printf(',%d,', {slot}))"
        flags = bytearray(n_slots)
        for member in slots:
            flags[member] = 1
        return f"substr(x'{flags.hex()}', {slot} + 1, 1) = x'01'"

    def median(self, values: list[str], weights: list[int], half: int) -> str:
        votes = ", ".join(f"({value}, {weight})" for value, weight in zip(values, weights, strict=True))
        ranked = f"SELECT column1, sum(column2) OVER (ORDER BY column1) AS reached FROM (VALUES {votes})"
        return f"(SELECT min(column1) FROM ({ranked}) WHERE reached >= {half})"

    def _checked(self, cell: str, test: str, value: str, column: Column, wanted: str) -> str:
        failure = self.failure(f"Column {column.name!r} must hold {wanted}")
        return f"CASE WHEN {test} THEN {value} WHEN {cell} <> '' THEN {failure} END"

    def failure(self, message: str, cell: str = "") -> str:
        """A SELECT cannot raise an error, but a bad JSON path is quoted in one."""
        return f"json_extract('{{}}', {self.text(message)})"
