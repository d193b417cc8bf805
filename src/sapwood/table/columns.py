"""A column as it was given, in one of three library-neutral forms, and how Python values become one."""

import datetime
import decimal
import functools
import numbers
import os
import pathlib
import sys
import zoneinfo
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.runtime.errors import DataError, counted

Level = str | int | float | bool

EXACT_INTEGERS = 2**53
NANOSECONDS = 10**9
_NOT_A_TIME = np.iinfo(np.int64).min
_EPOCH = datetime.datetime(1970, 1, 1)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": NANOSECONDS}


@dataclass(frozen=True)
class Numbers:
    """Floats (NaN is missing), or integers or booleans with an optional mask of missing rows.

    `exact` holds the cells as given where no one NumPy type can, as with integers past 64 bits.
    """

    values: np.ndarray
    mask: np.ndarray | None = None
    exact: "Categorical | None" = None

    def missing(self) -> np.ndarray:
        if self.mask is not None:
            return self.mask
        return np.isnan(self.values) if self.values.dtype.kind == "f" else np.zeros(len(self.values), bool)

    def take(self, rows: np.ndarray | slice) -> "Numbers":
        mask = None if self.mask is None else self.mask[rows]
        return Numbers(self.values[rows], mask, self.exact and self.exact.take(rows))


@dataclass(frozen=True)
class Categorical:
    """Positions in `levels`; -1 is missing.

    The levels of a pandas category are `is_declared`. An ordered type lists all its values in `order`.
    """

    codes: np.ndarray
    levels: list[Level]
    is_declared: bool = False
    order: tuple[Level, ...] | None = None

    def missing(self) -> np.ndarray:
        return self.codes < 0

    def take(self, rows: np.ndarray | slice) -> "Categorical":
        return replace(self, codes=self.codes[rows])

    @property
    def has_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    def counts(self) -> np.ndarray:
        """The rows that hold each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]


@dataclass(frozen=True)
class Times:
    """Ticks since 1970 (UTC where there is a zone) or of a duration; the least int64 is missing.

    Python's dates each have a zone of their own, so `offsets` holds the seconds by which each row's clock
    is ahead of UTC. `naive` marks the rows without a zone, where there are both kinds.
    """

    ticks: np.ndarray
    per_second: int
    is_duration: bool = False
    zone: str | None = None
    offsets: np.ndarray | None = None
    naive: np.ndarray | None = None

    def missing(self) -> np.ndarray:
        return np.asarray(self.ticks == _NOT_A_TIME)

    def take(self, rows: np.ndarray | slice) -> "Times":
        offsets, naive = (None if own is None else own[rows] for own in (self.offsets, self.naive))
        return replace(self, ticks=self.ticks[rows], offsets=offsets, naive=naive)

    def to_numpy(self) -> np.ndarray:
        """As datetime64 or timedelta64, in the cells' own unit."""
        unit = next(unit for unit, ticks in _TICKS_PER_SECOND.items() if ticks == self.per_second)
        return self.ticks.view(f"{'m' if self.is_duration else 'M'}8[{unit}]")


RawColumn = Numbers | Categorical | Times


def check_length(column: RawColumn, n_rows: int, name: str) -> None:
    if (length := len(column.missing())) != n_rows:
        raise DataError(f"The table has {counted(n_rows, 'row')}, but {name} has {length:,}.")


def check_present(column: RawColumn, noun: str) -> None:
    if count := int(np.count_nonzero(column.missing())):
        raise DataError(f"The {noun} is missing in {counted(count, 'row')}; fill it in or drop them.")


def is_missing(value: Any) -> bool:
    """Whether a Python value is null, NaN, not-a-time or the empty string."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return not value if isinstance(value, str | bytes) else bool(value != value)


def spelled(level: Level) -> str:
    """A level as text, with 3.0 written as 3, so that a number and its text can be matched."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def from_array(array: np.ndarray, name: str) -> RawColumn:
    """A one-dimensional NumPy array of any type."""
    kind = array.dtype.kind
    if kind in "fiub":
        return Numbers(array)
    if kind in "mM":
        unit = np.datetime_data(array.dtype)[0]
        if unit not in _TICKS_PER_SECOND:
            unit = "ns" if unit in ("ps", "fs", "as") else "s"
        ticks = array.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        return Times(ticks, _TICKS_PER_SECOND[unit], is_duration=kind == "m")
    if kind == "c":
        raise DataError(f"Complex data not supported: column {name!r} holds complex numbers.")
    return from_objects(array.tolist(), name)


def from_objects(values: list[Any], name: str) -> RawColumn:
    """Python values, typed by what they all are."""
    positions: dict[Any, int] = {}
    try:
        codes = np.array([positions.setdefault(value, len(positions)) for value in values], np.int64)
    except TypeError:
        raise nested_values(name) from None
    levels = list(positions)
    if (0 in positions or 1 in positions) and mixes_booleans(values):
        # Python calls True and 1 equal, but as categories they match different texts.
        typed: dict[tuple[type, Any], int] = {}
        codes = np.array([typed.setdefault((type(value), value), len(typed)) for value in values], np.int64)
        levels = [value for _, value in typed]
    column = from_codes(codes, levels, name)
    if isinstance(column, Times) and column.zone:
        # Python calls one instant on two clocks equal, and two instants on a clock that goes back.
        return from_codes(np.arange(len(values)), values, name)
    return column


def mixes_booleans(values: Iterable[Any]) -> bool:
    types = set(map(type, values)) - {type(None)}
    return bool(types & {bool, np.bool_} and types - {bool, np.bool_})


def require_one_clock(column: RawColumn, name: str) -> None:
    """Refuse dates with and without a zone, which have no order among themselves."""
    if isinstance(column, Times) and column.naive is not None:
        raise DataError(f"Column {name!r} mixes dates with and without a time zone.")


def from_codes(codes: np.ndarray, levels: list[Any], name: str, *, declared: bool = False) -> RawColumn:
    """Positions in a list of distinct Python values. A `declared` category stays one, whatever they are."""
    present = [index for index, level in enumerate(levels) if not is_missing(level)]
    renumbered = np.full(len(levels) + 1, -1, np.int32)
    renumbered[present] = np.arange(len(present))
    codes, levels = renumbered[codes], [levels[index] for index in present]
    types = set(map(type, levels))
    if types <= {str}:
        return Categorical(codes, levels, declared)
    if all(issubclass(kind, datetime.date | np.datetime64) for kind in types):
        return _times(codes, levels, name, is_duration=False)
    if all(issubclass(kind, datetime.timedelta | np.timedelta64 | datetime.time) for kind in types):
        return _times(codes, levels, name, is_duration=True)
    plain = [plain_level(level, name) for level in levels]
    if any(map(_is_long_integer, plain)) and all(map(_is_short_whole_or_integer, plain)):
        plain = list(map(int, plain))
    labels = Categorical(codes, plain, declared)
    return labels if declared or labels.has_text else as_numbers(labels)


def _is_long_integer(level: Level) -> bool:
    return isinstance(level, int) and abs(level) >= EXACT_INTEGERS


def _is_short_whole_or_integer(level: Level) -> bool:
    return type(level) is int or (type(level) is float and level.is_integer() and abs(level) < EXACT_INTEGERS)


def plain_level(value: Any, name: str) -> Level:
    """A value as the built-in type that a model file can hold."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        if abs(int(value)) > sys.float_info.max:
            raise DataError(f"Column {name!r} holds a whole number beyond 1e308; rescale it.")
        return int(value)
    if isinstance(value, numbers.Real | decimal.Decimal) and not isinstance(value, np.timedelta64):
        number = float(value)
        is_long = EXACT_INTEGERS <= abs(number) < np.inf
        long_key = value if is_long and isinstance(value, decimal.Decimal) else None
        return int(long_key) if long_key is not None and long_key == int(long_key) else number
    if isinstance(value, tuple | frozenset | complex):
        raise nested_values(name)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise nested_values(name) from None
    return str.__str__(value) if isinstance(value, str) else str(value)


def nested_values(name: str) -> DataError:
    return DataError(f"Column {name!r} holds lists, records or raw bytes; give one plain value a cell.")


def as_numbers(labels: Categorical) -> Numbers:
    """A column whose levels are all numbers, as those numbers."""
    levels = np.array(labels.levels or [np.nan])
    is_float = levels.dtype.kind in "fO"
    is_lossy = mixes_booleans(labels.levels) or (is_float and any(map(_is_long_integer, labels.levels)))
    exact = labels if is_lossy else None
    if is_float:
        return Numbers(np.append(levels.astype(np.float64), np.nan)[labels.codes], exact=exact)
    return Numbers(levels[labels.codes], labels.missing(), exact)


def as_categorical(column: Numbers | Categorical) -> Categorical:
    """Numbers as one level for each distinct value."""
    if isinstance(column, Categorical):
        return column
    if column.exact is not None:
        return column.exact
    present = ~column.missing()
    codes = np.full(len(present), -1, np.int32)
    levels, codes[present] = np.unique(column.values[present], return_inverse=True)
    return Categorical(codes, levels.tolist())


def zone_name(zone: datetime.tzinfo | None) -> str | None:
    """A zone's IANA name, or its fixed offset as "+01:00"."""
    if zone is None:
        return None
    if named := getattr(zone, "key", None) or getattr(zone, "zone", None) or _dateutil_name(zone):
        return str(named)
    if zone.utcoffset(None) is None and "UTC" not in repr(zone).upper():
        raise DataError(f"The time zone {zone!r} has no name; convert the column to a named zone.")
    offset = _EPOCH.replace(tzinfo=zone).isoformat()[19:]
    return "UTC" if offset == "+00:00" else offset


def _dateutil_name(zone: datetime.tzinfo) -> str | None:
    """dateutil keeps only the path of a zone's file, which ends in the zone's name."""
    path = getattr(zone, "_filename", None)
    return None if path is None else _zone_of_file(path)


@functools.cache
def _zone_of_file(path: str) -> str | None:
    known = zoneinfo.available_timezones() - {"localtime"}
    paths = (pathlib.PurePath(own).parts for own in (path, os.path.realpath(path)))
    endings = ("/".join(parts[start:]) for parts in paths for start in range(len(parts)))
    return next((name for name in endings if name in known), None)


def zone_named(name: str) -> datetime.tzinfo:
    """The inverse of `zone_name`."""
    if name == "UTC":
        return datetime.UTC
    return (
        datetime.time.fromisoformat("00:00" + name).tzinfo or datetime.UTC
        if name[:1] in "+-"
        else zoneinfo.ZoneInfo(name)
    )


def nanoseconds_of(value: Any) -> int:
    """A date, a time of day or a duration as nanoseconds; a date with a zone counts from 1970 UTC."""
    value = getattr(value, "asm8", value)  # pandas' values hold more than Python's can
    if isinstance(value, np.datetime64 | np.timedelta64):
        times = from_array(np.array([value]), "")
        assert isinstance(times, Times)
        return int(times.ticks[0]) * (NANOSECONDS // times.per_second)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, None)
    elif isinstance(value, datetime.date) and not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime):
        value -= _EPOCH if value.tzinfo is None else _EPOCH.replace(tzinfo=datetime.UTC)
    return int(((value.days * 86400 + value.seconds) * 10**6 + value.microseconds) * 1000)


def _times(codes: np.ndarray, levels: list[Any], name: str, *, is_duration: bool) -> Times:
    zones = [None if is_duration else getattr(level, "tzinfo", None) for level in levels]
    distinct = {id(zone): zone for zone in zones if zone is not None}  # dateutil's cannot be hashed
    names = set(map(zone_name, distinct.values()))  # pytz has an object for each of a zone's offsets
    zone = "UTC" if len(names) > 1 else next(iter(names), None)
    instants = [nanoseconds_of(level) for level in levels]
    tick = 1 if any(instant % 1000 for instant in instants) else 1000  # microseconds reach the year 9999
    if max(map(abs, instants)) // tick >= 2**63:
        raise DataError(
            f"Column {name!r} holds dates or durations too large for their precision; round them."
        )
    ticks = np.array([*(instant // tick for instant in instants), _NOT_A_TIME], np.int64)
    if zone is None:
        return Times(ticks[codes], NANOSECONDS // tick, is_duration)
    naive = np.array([*(own is None for own in zones), False])
    ahead = (
        0 if own is None else at.utcoffset().total_seconds() for at, own in zip(levels, zones, strict=True)
    )
    offsets = np.array([*ahead, 0], np.int64)[codes]
    return Times(
        ticks[codes], NANOSECONDS // tick, False, zone, offsets, naive[codes] if naive.any() else None
    )
