"""BigQuery's SQL, written from the GoogleSQL reference."""

import unicodedata

from sapwood.export.sql.dialect import double_literal
from sapwood.export.sql.warehouse import Warehouse
from sapwood.runtime.errors import ExportError
from sapwood.table.schema import Column


def _may_be_in_a_name(letter: str) -> bool:
    """BigQuery allows letters, numbers, marks, connectors, dashes, spaces and a few signs."""
    return (
        unicodedata.category(letter).startswith(("L", "N", "M", "Pc", "Pd", "Zs")) or letter in "&%=+:'<>#|"
    )


class BigQuery(Warehouse):
    name = "BigQuery"
    double = "FLOAT64"
    string = "STRING"
    long_integer = "BIGNUMERIC"
    naive_timestamp, zoned_timestamp = "DATETIME", "TIMESTAMP"
    quote_in_text = "\\'"
    loses_spelling = "TYPEOF({}) IN ('BOOL', 'FLOAT64', 'TIMESTAMP')"
    date_from_days = "DATE_FROM_UNIX_DATE({})"
    has_intervals = False
    max_columns = 10_000
    max_length = 1024 * 1024
    large_query = (256 * 1024, "BigQuery holds at most 256 kB in a view, though it runs a query of 1 MB")
    deep_query = 30

    def identifier(self, name: str) -> str:
        if not name or not name.isprintable() or "`" in name or "\\" in name or len(name) > 300:
            raise ExportError(f"BigQuery cannot hold the name {name!r}.")
        return f"`{name}`"

    def column_name(self, name: str) -> str:
        return "".join(letter if _may_be_in_a_name(letter) else "_" for letter in name)

    def number(self, value: float) -> str:
        return double_literal(value, self.double)

    def without_collation(self, text: str) -> str:
        return f"COLLATE({text}, '')"

    def without_nan(self, number: str) -> str:
        return f"IF(IS_NAN({number}), NULL, {number})"  # NaN does not equal itself here

    def microseconds(self, cell: str, column: Column) -> str:
        if column.zone is None:  # a TIMESTAMP, which is what a load job makes of such text, is read in UTC
            return f"DATETIME_DIFF(CAST({cell} AS DATETIME), DATETIME '1970-01-01 00:00:00', MICROSECOND)"
        ticks = f"UNIX_MICROS(CAST({cell} AS TIMESTAMP))"
        if column.zone == "UTC":
            return ticks
        wrong = f"TYPEOF({cell}) IN ('DATE', 'DATETIME', 'STRING')"
        return self.unless(wrong, self.zone_mismatch(column), cell, ticks)

    def quotient(self, whole: str, divisor: int) -> str:
        return f"DIV({whole}, {divisor})"

    def element(self, numbers: list[float], position: str) -> str:
        return f"[{', '.join(map(self.number, numbers))}][OFFSET({position})]"

    def median(self, values: list[str], weights: list[int], half: int) -> str:
        votes = f"UNNEST([{', '.join(values)}]) AS vote WITH OFFSET AS place"
        ranked = f"SELECT vote, SUM({weights}[OFFSET(place)]) OVER (ORDER BY vote) AS reached FROM {votes}"
        return f"(SELECT MIN(vote) FROM ({ranked}) WHERE reached >= {half})"
