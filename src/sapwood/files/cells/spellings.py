"""How a file writes its columns, as a model remembers it, and cells with two readings, such as 1,234."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from sapwood.files.cells.durations import NEVER_MINUTES
from sapwood.files.source import option
from sapwood.runtime.errors import DataError

Readings = Mapping[str, pl.Series]  # the same cells under each spelling; null where it does not fit

_BY_COLUMN = (
    "decimals",
    "date_orders",
    "date_formats",
    "units",
    "minutes_from",
    "missing_words",
    "fractions",
)


@dataclass
class ColumnFormats:
    """How a training file was written. A model keeps this, since a short file may not show it again."""

    decimals: dict[str, str] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    missing: list[str] | None = None
    semicolons: bool = False
    minutes_from: dict[str, int] = field(default_factory=dict)  # see `Durations.with_minutes_from`
    missing_words: dict[str, list[str]] = field(default_factory=dict)  # such as "Withheld" among numbers
    fractions: dict[str, bool] = field(default_factory=dict)  # whether all numbers are within -1 and 1
    version: int = 2  # saved formats without one go through `migrate`

    def add(self, later: "ColumnFormats") -> None:
        """Merge in the formats of a later block of the same table."""
        if later.semicolons != self.semicolons:  # the old marks went with the old separator
            self.decimals = {}
        self.missing, self.semicolons = later.missing, later.semicolons
        not_fractions = {name: False for name, is_fraction in self.fractions.items() if not is_fraction}
        for name in _BY_COLUMN:
            getattr(self, name).update(getattr(later, name))
        self.fractions |= not_fractions

    def check_agrees(self, later: "ColumnFormats", file: str) -> None:
        """Refuse a file whose later rows show that its earlier ones were misread."""
        for field_name, argument in (("decimals", "decimal"), ("date_orders", "date_format")):
            own = getattr(self, field_name)
            for column, spelling in getattr(later, field_name).items():
                if own.get(column, spelling) != spelling:
                    raise DataError(
                        f"Column {column!r} of {file} reads as {own[column]!r} in its first rows, but as "
                        f"{spelling!r} further on: write it one way, or pass {option(argument)}."
                    )
        for column, first_field in later.minutes_from.items():
            if {self.minutes_from.get(column), first_field} == {0, NEVER_MINUTES}:
                raise DataError(
                    f"Column {column!r} of {file} has times such as 48:10 that are hours in some rows and "
                    "minutes in others: write them all as h:mm:ss."
                )

    def alias(self, name: str, name_in_training: str) -> None:
        for by_column in (getattr(self, field_name) for field_name in _BY_COLUMN):
            if name_in_training in by_column:
                by_column.setdefault(name, by_column[name_in_training])


def best_fits(readings: Readings) -> list[str]:
    """The spellings that read the most cells."""
    max_count = max(cells.count() for cells in readings.values())
    return [spelling for spelling, cells in readings.items() if cells.count() == max_count]


def ambiguous(readings: Readings) -> pl.Series:
    """Which cells have two different readings."""
    frame = pl.DataFrame(dict(readings))
    first = pl.coalesce(pl.all())
    return frame.select(pl.any_horizontal(pl.all() != first).fill_null(False)).to_series()


def any_reading(readings: Readings) -> pl.Series:
    return pl.DataFrame(dict(readings)).select(pl.any_horizontal(pl.all().is_not_null())).to_series()
