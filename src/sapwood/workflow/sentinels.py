"""Refusing a target in which a number such as -999 stands for "not known"."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from sapwood.files.cells.text import CELLS
from sapwood.runtime.errors import DataError, counted
from sapwood.workflow.frontend import option

_EXTREMES = 24  # distinct values at each end
_NEIGHBOURS = 10  # the distinct values whose spacing says what gap is usual
_MIN_ROWS, _MIN_REPEATS = 20, 3
_MAX_SHARE = 0.25  # of an arbitrary negative number; a commoner one is an outcome, such as a lost stake
# Surveys and instruments fill a field with one digit, and programs write the limit of a type.
_CODE = re.compile(r"-9|-?9+[6-9](\.9+)?|-9\.99+|-(7{2,}|8{2,})|7{3,}|8{3,}")
_LIMITS = (-32768, -32767, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1)
_FILL_VALUE = 1e18  # from here up lie netCDF's, and the limits of floats and of 64-bit integers


def extremes_of(y: pl.Series) -> pl.DataFrame:
    """The lowest and the highest values of a part's target, with their counts; none unless it is numbers."""
    values = y.alias(CELLS) if y.dtype.is_numeric() else pl.Series(CELLS, [], pl.Float64)
    # By way of text, so that a float32's -999.9 stays that.
    return _ends(values.value_counts()).cast({CELLS: pl.String}).cast({CELLS: pl.Float64})


def refuse_sentinel(
    name: str, extremes: Sequence[pl.DataFrame], n_rows: int, task: str, missing: Collection[str] | None
) -> None:
    """`extremes` has those of each part. An empty marker in `missing` says that all values are real."""
    if n_rows < _MIN_ROWS or (missing is not None and ("" in missing or not missing)):
        return
    counts = dict(_ends(pl.concat(extremes).group_by(CELLS).sum()).iter_rows())
    found = _codes(counts, task) or _lone_negative(counts, n_rows, task)
    if found:
        values = [value for value in counts if value not in found]
        spellings = list(map(_spelled, found))
        n_marked = sum(counts[value] for value in found)
        flag = option("missing", spellings[0]) if len(found) == 1 else f"each in {option('missing')}"
        raise DataError(
            f"The target {name!r} is {' or '.join(spellings)} in {counted(n_marked, 'row')}, "
            f"far from its other values ({values[0]:.6g} to {values[-1]:.6g}). If that means no value, pass "
            f"{flag} to drop those rows; if it is real, pass {option('missing', '')}."
        )


def _ends(counts: pl.DataFrame) -> pl.DataFrame:
    ends = pl.concat([counts.bottom_k(_EXTREMES, by=CELLS), counts.top_k(_EXTREMES, by=CELLS)])
    return ends.unique(CELLS).sort(CELLS)


def _spelled(value: float) -> str:
    return repr(value).removesuffix(".0")


def _codes(counts: dict[float, int], task: str) -> list[float]:
    """The customary codes that lie well beyond the other values. `counts` is in order."""
    is_code = {own: bool(_CODE.fullmatch(_spelled(own))) or own in _LIMITS for own in counts}
    rest = [own for own in counts if not is_code[own] and abs(own) < _FILL_VALUE]
    if len(rest) < 2 or len(counts) - len(rest) > _NEIGHBOURS:
        return []
    low, high, found = rest[0], rest[-1], []
    are_prices = 2 * sum(_spelled(own).endswith("9") for own in rest) >= len(rest)  # as 19, 49 and 999 are
    for value, count in counts.items():
        is_natural = value > 0 and (value < low or are_prices or (value < 100 and task != "regression"))
        if low <= value <= high or is_natural:
            continue
        gap = max(low - value, value - high)
        nearest = rest[:_NEIGHBOURS] if value < low else rest[-_NEIGHBOURS:]
        if count < _MIN_REPEATS:
            is_far = not -99 < value < 999 and (gap > 2 * (high - low) or value < 0 <= low)
        elif 0 < value < 100:  # a score may well be 99
            is_far = value >= 99 and gap > high - low
        else:
            is_far = value < 0 <= low or gap > min((high - low) / 2, 3 * (nearest[-1] - nearest[0]))
        if is_far:
            found.append(value)
    return found


def _lone_negative(counts: dict[float, int], n_rows: int, task: str) -> list[float]:
    """A repeated negative whole number that is out of scale with varied values, as -200 is with 0 to 40."""
    if task != "regression" or len(counts) <= _NEIGHBOURS:
        return []
    value, low, *_, high = counts
    if value >= 0 or value % 1 or not _MIN_REPEATS <= counts[value] <= _MAX_SHARE * n_rows:
        return []
    is_total_loss = value in (-1, -100) and low < 0  # among returns
    is_far = low > -value or (low - value > 3 * (high - low) and not is_total_loss)
    return [value] if is_far else []
