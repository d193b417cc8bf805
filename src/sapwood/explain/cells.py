"""The cells of the user's table as Python values, as text and in groups."""

import datetime
import math
from typing import Any, NamedTuple

import numpy as np

from sapwood.runtime.errors import shortened
from sapwood.table.columns import Categorical, Numbers, RawColumn, Times, as_categorical, zone_named
from sapwood.table.schema import Column

_MAX_CHARACTERS = 60


class Groups(NamedTuple):
    """Each row's position among `names`."""

    codes: np.ndarray
    names: list[str]


def python_values(cells: RawColumn) -> list[Any]:
    """Numbers, labels, datetimes or timedeltas; None where missing."""
    if isinstance(cells, Categorical):
        return [None if code < 0 else cells.levels[code] for code in cells.codes.tolist()]
    if isinstance(cells, Numbers):
        values = cells.values.tolist()
    else:
        times = cells.to_numpy()
        plain = times.astype(f"{times.dtype.kind}8[us]").tolist()
        # Python has no years past 9999, and gives a number for them.
        values = [
            time if isinstance(value, int) else _in_zone(value, cells.zone)
            for value, time in zip(plain, times, strict=True)
        ]
    return [None if missing else value for value, missing in zip(values, cells.missing(), strict=True)]


def decoded(column: Column, values: np.ndarray) -> list[Any]:
    """A column's encoded values as `python_values` gives them. An unseen category is None."""
    if column.kind == "category":
        return [column.categories[int(code)] if code >= 0 else None for code in values.tolist()]
    if column.dtype in ("datetime", "duration"):
        ticks = np.rint(np.nan_to_num(values) * 1e6).astype(np.int64) + column.origin * 10**6
        cells = python_values(Times(ticks, 10**6, column.dtype == "duration", column.zone))
    else:
        cells = [_number(column, value) for value in values.tolist()]
    return [None if missing else cell for cell, missing in zip(cells, np.isnan(values), strict=True)]


def _number(column: Column, value: float) -> Any:
    if column.dtype == "boolean" and value in (0, 1):
        return bool(value)
    is_whole = column.dtype == "integer" and value.is_integer()
    return (int(value) if is_whole else value) + column.origin


def cell_text(value: Any) -> str:
    """A cell as a person would write it, cut short where it is long."""
    if value is None:
        return "missing"
    if isinstance(value, float):
        return f"{value:.7g}" if not 1e7 <= abs(value) < 1e16 else f"{value:.2f}".removesuffix(".00")
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None).isoformat(" ").removesuffix(":00").removesuffix(" 00:00")
    return repr(value) if value == "missing" else shortened(str(value), _MAX_CHARACTERS)


def cell_texts(cells: RawColumn, rows: Any) -> list[str]:
    return [cell_text(value) for value in python_values(cells.take(np.asarray(rows, np.intp)))]


def rounded(value: float, scale: float | None = None, sign: str = "") -> str:
    """`value` as text, rounded at the third significant digit of `scale` (by default, of itself)."""
    scale = abs(scale or value)
    if not (math.isfinite(value) and 1e-4 <= scale < 1e15):
        return f"{value:{sign}z.3g}"
    return f"{value:{sign}z,.{max(0, 2 - math.floor(math.log10(scale)))}f}"


def percent(share: float) -> str:
    """A share, which reads 0% or 100% only where it is exactly that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def by_kind(column: Column, cells: RawColumn) -> RawColumn:
    """The cells as categories if the model treats the column as categorical."""
    return as_categorical(cells) if column.kind == "category" and isinstance(cells, Numbers) else cells


def in_order(cells: Numbers | Times) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a value, from the lowest up, and their values."""
    keys, rows = cells.ticks if isinstance(cells, Times) else cells.values, np.flatnonzero(~cells.missing())
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return rows, keys[rows]


def groups_of(cells: RawColumn, n_ranges: int) -> Groups:
    """A group for each label, or ranges of about equal size; the last group is the missing cells."""
    if isinstance(cells, Categorical):
        names = [cell_text(level) for level in (*cells.levels, None)]
        return Groups(np.where(cells.missing(), len(cells.levels), cells.codes), names)
    rows, keys = in_order(cells)
    starts = np.unique(keys, return_index=True)[1]
    if len(starts) > 2 * n_ranges:
        cuts = keys[np.arange(1, n_ranges) * len(keys) // n_ranges]
        # A value that fills more than one range, as zero often does, gets a group of its own.
        repeated = cuts[(cuts == np.append(keys[:1], cuts[:-1]))]
        starts = np.unique([0, *np.searchsorted(keys, cuts), *np.searchsorted(keys, repeated, "right")])
        starts = starts[starts < len(keys)]
    sizes = np.diff(starts, append=len(keys))
    codes = np.full(len(cells.missing()), len(starts))
    codes[rows] = np.repeat(np.arange(len(starts)), sizes)
    ends = zip(cell_texts(cells, rows[starts]), cell_texts(cells, rows[starts + sizes - 1]), strict=True)
    return Groups(
        codes, [low if low == high else f"{low} to {high}" for low, high in ends] + [cell_text(None)]
    )


def _in_zone(value: Any, zone: str | None) -> Any:
    if zone is None or value is None:
        return value
    try:
        return value.replace(tzinfo=datetime.UTC).astimezone(zone_named(zone))
    except OverflowError:  # the local time falls outside Python's years 1 to 9999
        offset = _in_zone(value.replace(year=min(max(value.year, 2), 9998)), zone).utcoffset()
        return np.datetime64(value, "s") + np.timedelta64(offset, "s")
