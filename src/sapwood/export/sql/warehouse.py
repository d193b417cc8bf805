"""What Spark, BigQuery and Snowflake share: times in microseconds, and names with several parts."""

import re
from abc import abstractmethod
from typing import ClassVar

from sapwood.export.parts import cannot_hold
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.steps import Steps
from sapwood.runtime.errors import ExportError
from sapwood.table.dates import DAY
from sapwood.table.features.calendar import PartName
from sapwood.table.schema import Column

MICROSECONDS = 10**6
_MAX_LIST = 16_384  # Snowflake's limit on a list of expressions


class Warehouse(Dialect):
    """A database whose tables are named by a path, such as catalog.schema.table."""

    quote_in_text: ClassVar[str]
    date_from_days: ClassVar[str]
    """The date so many days after 1970-01-01."""

    def table_name(self, parts: list[str]) -> str:
        return super().table_name(".".join(parts).split("."))

    def text(self, text: str) -> str:
        """Backslashes and control characters go in by number."""
        if "\0" in text or text != text.encode(errors="replace").decode():
            raise ExportError(f"{self.name} cannot hold the text {text!r}.")
        odd = "".join({own for own in text if own == "\\" or not own.isprintable()})
        pieces = [
            f"CHR({ord(piece)})" if at % 2 else "'" + piece.replace("'", self.quote_in_text) + "'"
            for at, piece in enumerate(re.split(f"([{re.escape(odd)}])", text) if odd else [text])
        ]
        return f"CONCAT({', '.join(pieces)})" if odd else pieces[0]

    def remainder(self, whole: str, divisor: int) -> str:
        return f"MOD({whole}, {divisor})"

    def number_in(self, cell: str, column: Column) -> str:
        return super().number_in(f"CAST({cell} AS BIGINT)" if column.dtype == "boolean" else cell, column)

    def instant(self, steps: Steps, cell: str, column: Column) -> tuple[str, str]:
        if column.origin:
            raise cannot_hold(self.name, "nanoseconds", column)
        ticks = steps.define("ticks", self.microseconds(cell, column))
        rest = self._modulo(ticks, MICROSECONDS)
        seconds = f"CAST({self.quotient(f'({ticks} - {rest})', MICROSECONDS)} AS BIGINT)"
        return steps.define("seconds", seconds), steps.define("nanoseconds", f"{rest} * 1000")

    def calendar_part(self, clock: str, part: PartName) -> str:
        """By arithmetic, since a session's time zone and first day of the week sway the functions."""
        if part == "hour":
            return f"FLOOR(CAST({self._modulo(clock, DAY)} AS {self.double}) / 3600)"
        days = f"CAST(FLOOR(CAST({clock} AS {self.double}) / {DAY}) AS INT)"
        if part == "weekday":
            return f"{self._modulo(f'{days} + 3', 7)} + 1"
        return f"EXTRACT({part.upper()} FROM {self.date_from_days.format(days)})"

    def is_among(self, slot: str, slots: list[int], n_slots: int) -> str:
        lists = (slots[start : start + _MAX_LIST] for start in range(0, len(slots), _MAX_LIST))
        tests = [f"{slot} IN ({', '.join(map(str, own))})" for own in lists]
        return f"({' OR '.join(tests) or 'FALSE'})"

    def _modulo(self, whole: str, divisor: int) -> str:
        """Never negative."""
        return self.remainder(f"{self.remainder(whole, divisor)} + {divisor}", divisor)

    @abstractmethod
    def microseconds(self, cell: str, column: Column) -> str:
        """A cell of dates, counted from 1970, or of durations."""
