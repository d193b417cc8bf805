"""Dates, times and durations in their usual spellings."""

import re
from dataclasses import dataclass

import polars as pl

from sapwood.runtime.errors import SettingError
from sapwood.table.files.source import option

FIRST_TWO_DIGIT_YEAR = 1950
FORMAT_OF_ORDER = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: str(number)
    for number, month in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (month, month[:3], month[:4])
}
_FIELD = r"[0-9]{1,4}|[a-z]{3,9}"
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>{_FIELD})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?(?P<b>{_FIELD})(?:st|nd|rd|th)?"
    r"(?P<second_mark>[-/., ]) ?(?P<c>[0-9]{1,4})(?P<rest>(?:[t ,].*)?)$"
)
_SHORT_FORMS = {  # 2024-01 and Jan 2024 stand for the first of the month; 31JAN2024
    r"^((?:19|20)[0-9]{2}-[01][0-9])$": "${1}-01",
    r"^([a-z]{3,9})[ -]([0-9]{4})$": "1 ${1} ${2}",
    r"^([0-9]{1,2})([a-z]{3})([0-9]{4})$": "${1} ${2} ${3}",
}
_CLOCK = (
    r"^(?:t|,? +(?:at )?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,9}))?)? ?(?P<half>[ap]m)? ?"
    r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>[01][0-9]):?(?P<zone_minute>[0-5][0-9])?)?)$"
)
_DURATION = (
    r"^(?P<sign>-)?(?:(?P<days>[0-9]{1,5}) days?,? \+?)?(?P<hour>[0-9]{1,6}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:\.(?P<fraction>[0-9]{1,9}))?)? ?(?P<half>[ap]m)?$"
)


@dataclass(frozen=True)
class Dates:
    """Cells as moments under each order of day, month and year; null where a cell is no such date."""

    readings: dict[str, pl.Series]
    has_short_years: bool
    is_dotted: bool  # 01.02.2024 is day-first wherever it is used
    may_start_with_year: bool  # 24-03-15
    mixes_zones: bool


def parse_dates(cells: pl.Series) -> Dates:
    cells = cells.str.to_lowercase()
    for short_form, in_full in _SHORT_FORMS.items():
        cells = cells.str.replace(short_form, in_full)
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    # Days and times of day each repeat far more than whole cells do, so each is parsed once.
    clocks = parts.select(pl.col("rest").unique())
    clocks = clocks.hstack(clocks["rest"].str.extract_groups(_CLOCK).struct.unnest())
    fine = (clocks["fraction"].str.len_bytes() > 6).any()
    offset = (_integer("zone_hour") * 60 + _integer("zone_minute")) * 60 * 10**9
    since_midnight = _nanoseconds() - pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    clocks = clocks.select(
        "rest",
        time=pl.when(pl.col("rest") == "").then(0).when(_integer("hour", None) < 24).then(since_midnight),
        zoned=pl.col("zone").fill_null("") != "",
    )
    days = parts.drop("rest").unique()
    days = days.with_columns(**{order: _day(order) for order in FORMAT_OF_ORDER})
    parts = parts.join(clocks, on="rest", how="left", maintain_order="left")
    parts = parts.join(days, on=["a", "mark", "b", "second_mark", "c"], how="left", maintain_order="left")

    def moments(order: str) -> pl.Series:
        time = pl.col("time").cast(pl.Duration("ns"))
        if fine and parts[order].dt.year().is_between(1678, 2261).all():
            moment = pl.col(order).cast(pl.Datetime("ns")) + time
        else:
            moment = pl.col(order).cast(pl.Datetime("us")) + time.dt.cast_time_unit("us")
        return parts.select(moment.dt.replace_time_zone("UTC" if parts["zoned"].any() else None)).to_series()

    days = days.filter(pl.any_horizontal(pl.col(*FORMAT_OF_ORDER).is_not_null()))
    short = days.filter(pl.col("a").str.contains(r"^(\d\d?|[a-z]+)$"), pl.col("c").str.len_bytes() == 2)
    unclear = days.filter(pl.col("dmy") != pl.col("mdy"))
    return Dates(
        readings={order: moments(order) for order in FORMAT_OF_ORDER},
        has_short_years=not short.is_empty(),
        is_dotted=(unclear["mark"] == ".").all(),
        may_start_with_year=(short["mark"] == "-").any() and short["b"].str.contains(r"^\d").any(),
        mixes_zones=parts.filter(pl.col("time").is_not_null())["zoned"].n_unique() > 1,
    )


def _day(order: str) -> pl.Expr:
    """The date in the fields a, b, c. The order settles only what the cell itself leaves open."""
    a, b, c, mark = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("mark")
    a_is_name, b_is_name = a.is_in(list(_MONTHS)), b.is_in(list(_MONTHS))
    short_year = c.str.len_bytes() == 2

    def date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        number = year.cast(pl.Int32, strict=False)
        in_window = (number - FIRST_TWO_DIGIT_YEAR) % 100 + FIRST_TWO_DIGIT_YEAR
        full = pl.when(year.str.len_bytes() == 2).then(in_window).when(number >= 1000).then(number)
        return pl.format("{}-{}-{}", full, month.replace(_MONTHS), day).str.to_date("%Y-%m-%d", strict=False)

    by_order = {
        "dmy": date(c, b, a),
        "mdy": pl.when(b_is_name).then(date(c, b, a)).otherwise(date(c, a, b)),
        "ymd": pl.when(short_year).then(date(a, b, c)),
    }
    # Sizes such as 10 12 14 and versions such as 1.2.10 are not dates.
    padded = (a.str.len_bytes() > 1) & (b.str.len_bytes() > 1)
    version = (mark == ".") & short_year & ~padded
    plausible = b_is_name | ((mark == pl.col("second_mark")) & (mark != " ") & ~version)
    return (
        pl.when(a_is_name)
        .then(date(c, a, b))
        .when(plausible)
        .then(pl.when(a.str.len_bytes() == 4).then(date(a, b, c)).otherwise(by_order[order]))
    )


def order_of_format(date_format: str) -> str | None:
    """The order of day, month and year in a strftime pattern, if it is one that cells can leave open."""
    letters = "".join(re.findall(r"%-?([dembByY])", date_format)).lower().replace("e", "d").replace("b", "m")
    return letters if letters in FORMAT_OF_ORDER and not date_format.startswith("%Y") else None


def parse_with_format(cells: pl.Series, date_format: str) -> pl.Series:
    try:
        moments = cells.str.to_datetime(date_format.replace(".%f", "%.f"), strict=False)
    except pl.exceptions.PolarsError:
        raise SettingError(f"{option('date_format')} cannot use the pattern {date_format!r}.") from None
    return moments.set(moments.dt.year().fill_null(0) < 1000, None)  # %Y would take 24 for the year 24


def parse_durations(cells: pl.Series) -> pl.Series:
    """Elapsed times and times of day (since midnight), such as 26:30:00, 2 days 01:00:00 and 9:15 pm."""
    parts = cells.str.to_lowercase().str.extract_groups(_DURATION).struct.unnest()
    days, clock = _integer("days") * 86_400 * 10**6, _nanoseconds() // 1000
    # Python writes minus one hour as "-1 day, 23:00:00": the sign belongs to the days.
    negative = pl.when(pl.col("days").is_null()).then(-clock).otherwise(clock - days)
    total = pl.when(pl.col("sign") == "-").then(negative).otherwise(days + clock)
    return parts.select(total.cast(pl.Duration("us"))).to_series()


def _integer(field: str, absent: int | None = 0) -> pl.Expr:
    number = pl.col(field).cast(pl.Int64)
    return number if absent is None else number.fill_null(absent)


def _nanoseconds() -> pl.Expr:
    written, half = _integer("hour", None), pl.col("half")
    hour = pl.when(half.is_null()).then(written).when(written <= 12).then(written % 12 + 12 * (half == "pm"))
    fraction = pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
    return ((hour * 60 + _integer("minute")) * 60 + _integer("second")) * 10**9 + fraction
