"""DuckDB's SQL."""

import math

from sapwood.export.sql.dialect import Dialect, needs_zone
from sapwood.table.schema import Column, Operation


class DuckDB(Dialect):
    name = "DuckDB"
    double = "DOUBLE"
    long_integer = "HUGEINT"
    from_hex = "decode(unhex('{}'))"
    exact_text = 'CAST({} AS VARCHAR) COLLATE "binary"'

    def number(self, value: float) -> str:
        if not math.isfinite(value):
            return f"CAST('{value}' AS DOUBLE)"
        return repr(value) if "e" in repr(value) else f"{value!r}e0"  # with no exponent it is a DECIMAL

    def nanoseconds(self, cell: str, column: Column) -> str:
        coarse = fine = cell
        if column.kind == "date" and column.zone is None:
            coarse, fine = f"CAST({cell} AS TIMESTAMP)", f"CAST({cell} AS TIMESTAMP_NS)"
        guard = ""
        if column.zone not in (None, "UTC"):
            guard = f"WHEN NOT regexp_matches(typeof({cell}), 'ZONE|TZ') THEN error({self.text(needs_zone(column))}) "
        return (
            f"CASE {guard}WHEN typeof({cell}) LIKE '%NS' THEN epoch_ns({fine}) "
            f"ELSE CAST(epoch_us({coarse}) AS HUGEINT) * 1000 END"
        )

    def quotient(self, whole: str, divisor: int) -> str:
        return f"{whole} // {divisor}"

    def calendar_part(self, clock: str, part: Operation) -> str:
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


def constant_list(numbers: list[float] | list[int], kind: str) -> str:
    """One constant to the planner, however long."""
    return f"CAST('{numbers}' AS {kind}[])"
