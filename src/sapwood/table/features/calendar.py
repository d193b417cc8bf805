"""Calendar parts of a date, on the clock of its column's own zone. Monday is weekday 1."""

from __future__ import annotations

import datetime
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from sapwood.table.columns import zone_named
from sapwood.table.dates import DAY
from sapwood.table.features.base import Cell, Exporter, Operation, RowForm

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Column, Feature, Schema

PartName = Literal["month", "day", "weekday", "hour"]

DATE_LINES = ("value", *get_args(PartName))
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=datetime.UTC)


@dataclass(frozen=True)
class CalendarPart(Operation):
    part: PartName

    kinds = ("date",)

    def name(self, feature: Feature, schema: Schema) -> str:
        words = "day of month" if self.part == "day" else self.part
        return f"{schema.columns[feature.column].name} ({words})"

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        is_missing = np.isnan(encoded.column(feature.column, rows))
        return np.where(is_missing, np.nan, calendar_part(encoded.clocks[feature.column][rows], self.part))

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        return Cell(feature.column, DATE_LINES.index(self.part))

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        return exporter.calendar_part(feature.column, self.part)


CALENDAR_PARTS = {part: CalendarPart(part) for part in get_args(PartName)}


def calendar_part(clock: np.ndarray, part: PartName) -> np.ndarray:
    """One part of local times, given as whole seconds since 1970."""
    if part == "hour":
        return np.asarray(clock % DAY // 3600)
    days = clock // DAY
    if part == "weekday":
        return np.asarray((days + 3) % 7 + 1)
    months = days.astype("M8[D]").astype("M8[M]")
    if part == "month":
        return np.asarray(months.astype(np.int64) % 12 + 1)
    return np.asarray(days - months.astype("M8[D]").astype(np.int64) + 1)


def read_date(column: Column, value: Any) -> tuple[float, ...]:
    """The `DATE_LINES` of a datetime, a date, a pandas timestamp or ISO text."""
    if column.has_missing and (
        value is None or (isinstance(value, float | datetime.date) and value != value)
    ):
        return (math.nan,) * len(DATE_LINES)
    if type(value) is str:
        value = datetime.datetime.fromisoformat(value)
    elif type(value) is datetime.date:
        value = datetime.datetime(value.year, value.month, value.day)
    elif getattr(value, "nanosecond", None) == 0:
        value = value.to_pydatetime()
    if type(value) is not datetime.datetime or (value.tzinfo is None) != (column.zone is None):
        raise ValueError(value)
    since = value - (_EPOCH if column.zone is None else _EPOCH_UTC)
    seconds = (since.days * 86400 + since.seconds - column.origin) + since.microseconds / 10**6
    clock = value if column.zone is None else (_EPOCH_UTC + since).astimezone(zone_named(column.zone))
    return seconds, clock.month, clock.day, clock.isoweekday(), clock.hour
