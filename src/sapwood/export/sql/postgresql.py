"""PostgreSQL's SQL."""

import json
import math

from sapwood.export.parts import cannot_hold
from sapwood.export.sql.dialect import Dialect
from sapwood.runtime.errors import ExportError
from sapwood.table.columns import NANOSECONDS, Level
from sapwood.table.features.calendar import PartName
from sapwood.table.schema import Column

_MAX_SPLITS_TO_COMPILE = 200
_MAX_ROWS_PLANNED_FOR = 10**10
_COST_OF_A_SPLIT, _COST_TO_COMPILE = 0.01, 100_000


class PostgreSQL(Dialect):
    name = "PostgreSQL"
    double = "float8"
    long_integer = "numeric"
    max_columns = 1664
    from_hex = "convert_from(decode('{}', 'hex'), 'UTF8')"
    byte_order = '"C"'
    loses_spelling = "pg_typeof({}) = ANY('{{boolean,float4,float8,timestamptz}}'::regtype[])"
    optimization_fence = " OFFSET 0"
    materialize_every = 10

    def name_key(self, name: str) -> bytes:
        return name.encode(errors="replace")[:63].decode(errors="ignore").encode()

    def text(self, text: str) -> str:
        if "\0" in text:
            raise ExportError(f"PostgreSQL cannot hold the NUL character in {text!r}.")
        return super().text(text)

    def number(self, value: float) -> str:
        return f"'{value!r}'::float8"

    def failure(self, message: str, cell: str) -> str:
        # A failed cast quotes its text. Without the cell, the planner would try it at once.
        return f"CAST(CAST({self.text(message + ': ')} || {cell} AS integer) AS text)"

    def source(self, table: str, n_splits: int) -> str:
        """The table behind limits that keep every row, to hold off the JIT compiler.

        It starts on any query whose estimated cost is high, and is very slow on a large model. A query
        cannot turn it off, but each limit that the planner cannot know cuts the estimate to a tenth.
        """
        if n_splits > _MAX_SPLITS_TO_COMPILE:
            cost = n_splits * _COST_OF_A_SPLIT * _MAX_ROWS_PLANNED_FOR
            for _ in range(math.ceil(math.log10(cost / _COST_TO_COMPILE))):
                table = f"(SELECT * FROM {table} AS source LIMIT (SELECT NULL::bigint))"
        return super().source(table, n_splits)

    def number_in(self, cell: str, column: Column) -> str:
        return super().number_in(f"CAST({cell} AS integer)" if column.dtype == "boolean" else cell, column)

    def nanoseconds(self, cell: str, column: Column) -> str:
        if column.origin:
            raise cannot_hold(self.name, "nanoseconds", column)
        moment = f"CAST({cell} AS timestamp)" if column.kind == "date" and column.zone is None else cell
        ticks = f"extract(epoch FROM {moment}) * {NANOSECONDS}"
        if column.kind != "date" or column.zone == "UTC":
            return ticks
        failure = f"CAST({self.failure(self.zone_mismatch(column), cell)} AS numeric)"
        fits = f"pg_typeof({cell}) {'=' if column.zone else '<>'} 'timestamptz'::regtype"
        return f"CASE WHEN {fits} THEN {ticks} ELSE {failure} END"

    def calendar_part(self, clock: str, part: PartName) -> str:
        field = "isodow" if part == "weekday" else part
        return f"date_part('{field}', to_timestamp({clock}) AT TIME ZONE 'UTC')"

    def slot(self, value: str, slots: dict[Level, int]) -> str:
        if "" not in slots:
            return super().slot(value, slots)
        for text in slots:
            self.text(str(text))  # refuses what JSON would hide
        # A search by `<` would depend on the server's encoding.
        table = self.text(json.dumps(slots, ensure_ascii=False))
        return f"CAST((SELECT CAST({table} AS jsonb)) ->> {value} AS integer)"

    def element(self, numbers: list[float], position: str) -> str:
        return f"({_array(numbers)}::float8[])[{position} + 1]"

    def is_among(self, slot: str, slots: list[int], n_slots: int) -> str:
        return f"{slot} = ANY({_array(slots)})"

    def median(self, values: list[str], weights: list[int], half: int) -> str:
        votes = f"unnest(ARRAY[{', '.join(values)}], {_array(weights)}::int8[]) AS votes(vote, weight)"
        ranked = f"SELECT vote, sum(weight) OVER (ORDER BY vote) AS reached FROM {votes}"
        return f"(SELECT min(vote) FROM ({ranked}) AS ranked WHERE reached >= {half})"


def _array(numbers: list[float] | list[int]) -> str:
    return "'{" + ",".join(map(repr, numbers)) + "}'"
