"""Elapsed times and times of day: 26:30:00, 48:10, 9:15 pm and 2h 50m."""

from dataclasses import dataclass

import polars as pl

NEVER_MINUTES = 10**6  # more than the first field of any cell

_CLOCK = (
    r"^(?P<sign>-)?(?:(?P<days>[0-9]{1,5}) days?,? \+?)?(?P<hour>[0-9]{1,6}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9]))?(?:\.(?P<fraction>[0-9]{1,9}))? ?(?P<half>[ap]m)?$"
)
_WORDS = {
    7 * 86_400: "w|wks?|weeks?",
    86_400: "d|days?",
    3600: "h|hrs?|hours?",
    60: "m|mins?|minutes?",
    1: "s|secs?|seconds?",
}
_WORDED = "".join(
    rf"(?:(?P<s{seconds}>[0-9]{{1,6}}(?:\.[0-9]+)?) ?(?:{words})\.?,? ?(?:and )?)?"
    for seconds, words in _WORDS.items()
)
# ISO 8601 has months before the T, and minutes after it.
_ISO = r"^p((?:[0-9.]+[wd])*)(?:t((?:[0-9.]+[hms])+))?$"


@dataclass(frozen=True)
class Durations:
    """Cells as durations; null where a cell is none."""

    values: pl.Series  # with two fields read as hours and minutes
    first_fields: pl.Series  # of the cells with two fields, which may be minutes and seconds
    full_hours: pl.Series  # of the other cells, which leave no doubt
    n_worded_units: int

    def with_minutes_from(self, first_field: int) -> pl.Series:
        """The values, where a cell of two fields is minutes and seconds if the first is at least this."""
        in_minutes = (self.values.cast(pl.Int64) // 60).cast(pl.Duration("us"))
        return in_minutes.zip_with((self.first_fields >= first_field).fill_null(False), self.values)


def parse_durations(cells: pl.Series) -> Durations:
    cells = cells.str.to_lowercase()
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    is_short = pl.col("second").is_null()
    is_bare = is_short & pl.col("days").is_null() & pl.col("half").is_null()
    is_lap = is_short & pl.col("fraction").is_not_null()
    lap = (integer("hour") * 60 + integer("minute")) * 10**9 + _fraction()
    clock = pl.when(~is_lap).then(nanoseconds_of_clock()).when(is_bare).then(lap) // 1000
    days = integer("days") * 86_400 * 10**6
    # Python writes minus one hour as "-1 day, 23:00:00": the sign belongs to the days.
    negative = pl.when(pl.col("days").is_null()).then(-clock).otherwise(clock - days)
    clocks = parts.select(
        total=pl.when(pl.col("sign") == "-").then(negative).otherwise(days + clock),
        first=pl.when(is_bare & ~is_lap).then(integer("hour", None)),
    )
    total, n_units = clocks["total"], 0
    if total.null_count():
        worded, n_units = _worded(cells)
        total = total.fill_null(worded)
    hours = (
        clocks["total"].filter(clocks["first"].is_null() & parts["half"].is_null()).drop_nulls().abs() / 3.6e9
    )
    return Durations(total.cast(pl.Duration("us")), clocks["first"], hours, n_units)


def _worded(cells: pl.Series) -> tuple[pl.Series, int]:
    """Microseconds, and how many different units the cells use. ISO 8601 counts as several."""
    parts = cells.str.replace(_ISO, "${1}${2}").str.extract_groups(f"^-?{_WORDED}$").struct.unnest()
    amounts = (pl.col(f"s{seconds}").cast(pl.Float64) * seconds for seconds in _WORDS)
    total = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal(amounts) * 10**6)
    sign = 1 - 2 * cells.str.starts_with("-").cast(pl.Int64)
    n_units = len(_WORDS) if cells.str.contains(_ISO).any() else sum(part.count() > 0 for part in parts)
    return parts.select(total.round().cast(pl.Int64)).to_series() * sign, n_units


def integer(field: str, absent: int | None = 0) -> pl.Expr:
    number = pl.col(field).cast(pl.Int64)
    return number if absent is None else number.fill_null(absent)


def nanoseconds_of_clock() -> pl.Expr:
    """The time since midnight in the fields hour, minute, second, fraction and half (am or pm)."""
    written, half = integer("hour", None), pl.col("half")
    hour = pl.when(half.is_null()).then(written).when(written <= 12).then(written % 12 + 12 * (half == "pm"))
    return ((hour * 60 + integer("minute")) * 60 + integer("second")) * 10**9 + _fraction()


def _fraction() -> pl.Expr:
    return pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
