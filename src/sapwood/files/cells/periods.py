"""The time column of a series, in which `2024-Q1`, `2024-W05` and `01/2024` can only be periods.

In any other column they may be labels or codes, so the usual reader leaves them as they are.
"""

import re
import warnings
from dataclasses import replace

import numpy as np
import polars as pl

from sapwood.files.cells.columns import ColumnReader, Expected
from sapwood.files.cells.dates import FIRST_TWO_DIGIT_YEAR, parse_dates
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.cells.text import CELLS, tidied
from sapwood.files.source import FileTable, ReadOptions, option
from sapwood.runtime.errors import DataError

_YEAR, _NUMBER = r"(?P<year>(?:19|20)\d\d)", r"(?P<number>\d\d?)"
_QUARTERS = (
    rf"{_YEAR}[-/._ ]*(?:q|qtr|quarter) ?{_NUMBER}",
    rf"(?:q|qtr|quarter) ?{_NUMBER}[-/._, ]*{_YEAR}",
    rf"{_NUMBER}q[-/._ ]*{_YEAR}",
)
_WEEKS = (
    rf"{_YEAR}[-/._ ]*(?:w|wk|cw|week) ?{_NUMBER}(?:-(?P<day>[1-7]))?",
    rf"(?:w|wk|cw|week) ?{_NUMBER}[-/._, ]+{_YEAR}",
)
_MONTHS = (rf"{_YEAR}[-_ ]?m{_NUMBER}",)
_MONTHS_OR_WEEKS = (rf"{_YEAR}[-/_]{_NUMBER}", rf"{_YEAR}\.(?P<number>\d\d)", rf"{_NUMBER}[-/.]{_YEAR}")
_NAMED_MONTHS = (rf"{_YEAR}[-/ ]?(?P<name>[a-z]{{3,9}})", rf"(?P<name>[a-z]{{3,9}})[-/., ]*{_YEAR}")
_SHORT_YEARS = (r"(?P<name>[a-z]{3,9})[-/ ]'?(?P<year>\d\d)", r"(?P<year>\d\d)-(?P<name>[a-z]{3})")
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_CLOCK, _OFFSET = r"(\d\d?:\d\d(?::\d\d)?)", r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$"
_CALENDAR_NAME = re.compile(r"(?i)date|day|week|month|quarter")
_SAMPLE = 20
_MAX_EVEN_RATIO = 4  # of the longest step to the shortest; read the wrong way, month starts give 354


def read_times(
    source: FileTable, options: ReadOptions, formats: ColumnFormats, *, by_day: bool = False
) -> pl.Series:
    """A table's only column as dates or whole numbers. `formats` keeps how dates are spelled.

    `by_day` says that times will be counted to their days, which are then the local ones.
    """
    written = source.frame.to_series()
    name, cells = written.name, written.alias(CELLS)
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):
        cells = cells.cast(pl.String)
    if cells.has_nulls():
        row = source.row_numbers[cells.is_null().arg_max() or 0]
        raise DataError(f"Row {row:,} of {source.name} has no {name!r}; every row needs its time.")
    times = None if options.date_format else period_starts(cells)
    if times is None:
        times = _as_usual(source, _on_the_clock(cells, by_day).alias(name), options, formats)
    is_time = isinstance(times.dtype, pl.Date | pl.Datetime) or times.dtype.is_numeric()
    if times.has_nulls() or not is_time:
        at = _first_unreadable(cells, times)
        raise DataError(
            f"Row {source.row_numbers[at]:,} of {source.name} has {str(cells[at])[:60]!r} in {name!r}, which "
            f"is no date, period or whole number like the others; fix it, or pass {option('date_format')}."
        )
    return times.alias(name)


def period_starts(cells: pl.Series) -> pl.Series | None:
    """The first day of each cell's quarter, week or month, or None unless most cells are of one such kind.

    Weeks are ISO 8601's, and start on Monday. A cell that names no period gives null.
    """
    if cells.dtype != pl.String:
        return None
    text = tidied(cells.alias(CELLS)).str.to_lowercase()
    if (parts := _fields(text, _QUARTERS)) is not None:
        return _first_days(parts["year"], 3 * parts["number"] - 2)
    if (parts := _fields(text, _WEEKS)) is not None:
        return _mondays(parts)
    if (parts := _fields(text, _MONTHS + _NAMED_MONTHS)) is not None:
        return _first_days(parts["year"], parts["number"])
    if (parts := _fields(text, _MONTHS_OR_WEEKS)) is not None:
        return _numbered_periods(parts)
    if (parts := _fields(text, _SHORT_YEARS)) is not None:
        years = (parts["year"] - FIRST_TWO_DIGIT_YEAR) % 100 + FIRST_TWO_DIGIT_YEAR
        months = _first_days(years, parts["number"])
        # Jan-24 may also be a day without its year, but such days are not consecutive months.
        return months if _step_ratio(months) < 1.5 else None
    return None


def _fields(text: pl.Series, patterns: tuple[str, ...]) -> pl.DataFrame | None:
    """Each cell's `year`, `number` and `day`, if most cells match one of the patterns."""

    def extracted(cells: pl.Series) -> pl.DataFrame:
        matches = [cells.str.extract_groups(f"^{pattern}$").struct.unnest() for pattern in patterns]
        fields = {}
        for field in ("year", "number", "day", "name"):
            found = [match[field] for match in matches if field in match.columns]
            fields[field] = pl.coalesce(*found, pl.lit(None, pl.String))
        months = {month: at for at, month in enumerate(_MONTH_NAMES.split(), 1)}
        named = fields["name"].str.head(3).replace_strict(months, default=None, return_dtype=pl.Int32)
        return cells.to_frame().select(
            year=fields["year"].cast(pl.Int32),
            number=pl.coalesce(fields["number"].cast(pl.Int32), named),
            day=fields["day"].cast(pl.Int32),
        )

    sample = text.gather_every(max(len(text) // _SAMPLE, 1))
    if not 2 * sample.str.contains(f"^(?:{_unnamed('|'.join(patterns))})$").sum() > len(sample):
        return None
    parts = extracted(text)
    return parts if 2 * parts["number"].count() > len(text) else None


def _unnamed(pattern: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", pattern)


def _numbered_periods(parts: pl.DataFrame) -> pl.Series | None:
    """Such as 2024-05: months, unless the numbers run on as weeks do, or name the next year (2023-24)."""
    years, numbers = parts["year"], parts["number"]
    if years.n_unique() > 1 and (numbers == (years + 1) % 100).all():
        return _first_days(years, numbers * 0 + 1)
    if not numbers.is_between(0, 53).all():
        return None
    distinct = numbers.unique().drop_nulls()
    return _mondays(parts) if 4 * (distinct > 12).sum() > len(distinct) else _first_days(years, numbers)


def _first_days(years: pl.Series, months: pl.Series) -> pl.Series:
    return (years.cast(pl.String) + "-" + months.cast(pl.String) + "-1").str.to_date("%Y-%m-%d", strict=False)


def _mondays(parts: pl.DataFrame) -> pl.Series:
    """Or the weekday that a cell names, as 2024-W05-3 does."""
    spelled = parts.select(pl.format("{}-{}-{}", "year", "number", pl.col("day").fill_null(1))).to_series()
    return spelled.str.to_date("%G-%V-%u", strict=False)


def _on_the_clock(cells: pl.Series, by_day: bool) -> pl.Series:
    """Days stamped with one local time lose their offsets, which a clock change would make uneven."""
    if cells.dtype != pl.String or not cells.head(1).str.contains(_OFFSET).all():
        return cells
    return (
        cells.str.replace(_OFFSET, "${1}") if by_day or cells.str.extract(_CLOCK).n_unique() == 1 else cells
    )


def _as_usual(source: FileTable, cells: pl.Series, options: ReadOptions, formats: ColumnFormats) -> pl.Series:
    name = cells.name
    if cells.dtype == pl.String and cells.alias(CELLS).str.contains(r"^[0-9]{1,4}$").all():
        return cells.alias(CELLS).cast(pl.Int64)  # 001 is a period here, and no code
    if cells.dtype == pl.String and (order := _even_order(cells.alias(CELLS))):
        formats.date_orders[name] = order
    # Text in Parquet is a date here too, and no marker of a missing value applies.
    table = replace(source, frame=cells.to_frame(), strings_are_final=False)
    reader = ColumnReader(table, replace(options, missing=()), formats)
    numbers = cells.alias(CELLS).cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* cannot be read as ")  # here that is an error
        times = reader.read(name, Expected("datetime") if _are_day_counts(name, numbers) else None)
    formats.date_orders |= reader.formats.date_orders
    formats.date_formats |= reader.formats.date_formats
    return times.alias(CELLS)


def _even_order(cells: pl.Series) -> str | None:
    """Of day and month, where only one gives evenly spaced dates, as for month starts such as 01/02/2024."""
    if not cells.head(_SAMPLE).str.contains(r"^\d\d?[-/. ]\d\d?[-/. ]").all():
        return None
    readings = parse_dates(cells).readings
    if readings["dmy"].has_nulls() or readings["mdy"].has_nulls():
        return None
    even = [order for order in ("dmy", "mdy") if _step_ratio(readings[order].dt.date()) <= _MAX_EVEN_RATIO]
    return even[0] if len(even) == 1 else None


def _step_ratio(days: pl.Series) -> float:
    steps = np.diff(np.unique(days.drop_nulls().to_physical().to_numpy()))
    return float(steps.max() / steps.min()) if len(steps) else np.inf


def _are_day_counts(name: str, numbers: pl.Series) -> bool:
    """Whether these are a spreadsheet's dates from 1954 to 2064 that lost their format, and not periods."""
    if numbers.has_nulls() or not numbers.is_between(20_000, 60_000).all():
        return False
    return bool(_CALENDAR_NAME.search(name)) or not (numbers.unique().sort().diff() == 1).any()


def _first_unreadable(cells: pl.Series, times: pl.Series) -> int:
    if times.dtype != pl.String:
        return times.is_null().arg_max() or 0
    readings = pl.DataFrame(parse_dates(cells).readings).with_columns(cells.cast(pl.Int64, strict=False))
    return readings.select(pl.all_horizontal(pl.all().is_null())).to_series().arg_max() or 0
