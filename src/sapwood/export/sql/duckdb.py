"""DuckDB's SQL."""

from typing import Any

from sapwood.export.parts import cannot_hold
from sapwood.export.sql.dialect import Dialect, double_literal
from sapwood.table.features.calendar import PartName
from sapwood.table.schema import Column


class DuckDB(Dialect):
    name = "DuckDB"
    double = "DOUBLE"
    string = "VARCHAR"
    long_integer = "HUGEINT"
    from_hex = "decode(unhex('{}'))"
    byte_order = '"binary"'
    loses_spelling = "typeof({}) IN ('BOOLEAN', 'FLOAT', 'DOUBLE', 'TIMESTAMP WITH TIME ZONE')"

    def number(self, value: float) -> str:
        return double_literal(value, self.double)

    def nanoseconds(self, cell: str, column: Column) -> str:
        def coarse(moment: str) -> str:
            return f"CAST(epoch_us({moment}) AS HUGEINT) * 1000"

        def typed(pattern: str) -> str:
            return f"typeof({cell}) LIKE '{pattern}'"

        fine, mismatch = f"epoch_ns({cell})", self.failure(self.zone_mismatch(column), cell)
        naive, zoned = (coarse(f"CAST({cell} AS {kind})") for kind in ("TIMESTAMP", "TIMESTAMPTZ"))
        if column.dtype == "duration":
            if column.origin:
                raise cannot_hold(self.name, "durations to the nanosecond", column)
            cases, otherwise = {typed("%NS"): fine}, coarse(cell)
        elif column.zone is None:  # a cast would follow the connection's zone
            fine = f"epoch_ns(CAST({cell} AS TIMESTAMP_NS))"
            cases = {typed("%ZONE"): mismatch, typed("%TZ_NS"): mismatch, typed("%NS"): fine}
            otherwise = naive
        elif column.zone == "UTC":
            cases, otherwise = {typed("%NS"): fine, typed("%ZONE"): zoned}, naive
        else:
            cases, otherwise = {typed("%ZONE"): zoned, typed("%TZ_NS"): fine}, mismatch
        branches = " ".join(f"WHEN {test} THEN {result}" for test, result in cases.items())
        return f"CASE {branches} ELSE {otherwise} END"

    def quotient(self, whole: str, divisor: int) -> str:
        return f"{whole} // {divisor}"

    def calendar_part(self, clock: str, part: PartName) -> str:
        return f"{'isodow' if part == 'weekday' else part}(make_timestamp({clock} * 1000000))"

    def element(self, numbers: list[float], position: str) -> str:
        return f"({constant_list(numbers, 'DOUBLE')})[{position} + 1]"

    def is_among(self, slot: str, slots: list[int], n_slots: int) -> str:
        # IN would become a join, one for each test.
        return f"list_contains({constant_list(slots, 'INTEGER')}, {slot})"

    def median(self, values: list[str], weights: list[int], half: int) -> str:
        pairs = f"list_sort(list_zip([{', '.join(values)}], {constant_list(weights, 'BIGINT')}))"
        step = f"CASE WHEN low[2] >= {half} THEN low ELSE (high[1], low[2] + high[2]) END"
        return f"list_reduce({pairs}, lambda low, high: {step})[1]"


def constant_list(numbers: list[Any], kind: str) -> str:
    """One constant to the planner, however long."""
    return f"CAST('{numbers}' AS {kind}[])"
