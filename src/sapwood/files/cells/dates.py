"""Dates and timestamps in their usual spellings."""

import re
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from sapwood.files.cells.durations import integer, nanoseconds_of_clock
from sapwood.files.cells.text import blanked
from sapwood.files.source import option
from sapwood.runtime.errors import SettingError
from sapwood.table.dates import DAY, zone_offsets

FIRST_TWO_DIGIT_YEAR = 1950
FORMAT_OF_ORDER = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}

_SERIALS = (10_000, 80_000)  # 1927 to 2119, so that neither a year nor a marker such as 9999 is one
_SERIAL_OF_1970 = 25_569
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
_ISO = "${1}-${2}-${3}t${4}:${5}:${6}"
_LEADING_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt))?(?: ?[+-]\d\d:?\d\d)?"
_TIMESTAMP_FORMS = {
    r" ?(\([a-z ]+\)|\[[a-z_/]+\])$": "",  # a zone's name after its offset, from JavaScript and Java
    r"  +": " ",
    rf"^({_LEADING_CLOCK}),? (?:on |- )?(.{{6,}}?)( (?:utc|gmt|[+-]\d\d:?\d\d))?$": "${2} ${1}${3}",
    r"^(\d{4})(\d\d)(\d\d)[t_ -](\d\d):?(\d\d):?(\d\d)": _ISO,  # basic ISO 8601
    r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(z|[+-]|$)": "${1}-${2}-${3}t${4}:${5}${6}",
    r"^(\d{4})[-:](\d\d)[-:](\d\d)[t_ -](\d\d)[-:.](\d\d)[-:.](\d\d)": _ISO,  # EXIF
    r"^(\d\d?)/?([a-z]{3})/?(\d{4}):": "${1} ${2} ${3} ",  # web servers' logs, and SAS
    r"^(?:[a-z]{3} )?([a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$": "${1} ${3} ${2}",  # ctime
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": "${1}-${2}-${3}",
}
_CLOCK = (
    r"^(?:t|,? +(?:at )?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,9}))?)? ?(?P<half>[ap]m)? ?"
    r"(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>[01][0-9]):?(?P<zone_minute>[0-5][0-9])?)?)$"
)


@dataclass(frozen=True)
class Dates:
    """Cells as moments under each order of day, month and year; null where a cell is no such date."""

    readings: dict[str, pl.Series]
    has_short_years: bool
    is_dotted: bool  # 01.02.2024 is day-first wherever it is used
    may_start_with_year: bool  # 24-03-15
    offsets: pl.Series  # from UTC; null where a cell has no zone


def parse_dates(cells: pl.Series) -> Dates:
    cells = cells.str.to_lowercase()
    if not cells.str.contains(r"^\d{4}-\d\d-\d\d([t ]\d\d:[\d:.+z-]+)?$").all():
        for form, usual in _TIMESTAMP_FORMS.items():
            cells = cells.str.replace_all(form, usual)
    for short_form, in_full in _SHORT_FORMS.items():
        cells = cells.str.replace(short_form, in_full)
    parts = cells.str.extract_groups(_PARTS).struct.unnest()
    # Days and times of day each repeat far more than whole cells do, so each is parsed once.
    clocks = parts.select(pl.col("rest").unique())
    clocks = clocks.hstack(clocks["rest"].str.extract_groups(_CLOCK).struct.unnest())
    fine = (clocks["fraction"].str.len_bytes() > 6).any()
    offset = (integer("zone_hour") * 60 + integer("zone_minute")) * 60 * 10**9
    offset = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    since_midnight = nanoseconds_of_clock() - offset
    clocks = clocks.select(
        "rest",
        time=pl.when(pl.col("rest") == "").then(0).when(integer("hour", None) < 24).then(since_midnight),
        offset=pl.when(pl.col("zone") != "").then(offset // 1000).cast(pl.Duration("us")),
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
        return parts.select(
            moment.dt.replace_time_zone("UTC" if parts["offset"].count() else None)
        ).to_series()

    days = days.filter(pl.any_horizontal(pl.col(*FORMAT_OF_ORDER).is_not_null()))
    short = days.filter(pl.col("a").str.contains(r"^(\d\d?|[a-z]+)$"), pl.col("c").str.len_bytes() == 2)
    unclear = days.filter(pl.col("dmy") != pl.col("mdy"))
    return Dates(
        readings={order: moments(order) for order in FORMAT_OF_ORDER},
        has_short_years=not short.is_empty(),
        is_dotted=(unclear["mark"] == ".").all(),
        may_start_with_year=(short["mark"] == "-").any() and short["b"].str.contains(r"^\d").any(),
        offsets=parts["offset"],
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


def from_serials(numbers: pl.Series) -> pl.Series:
    """A spreadsheet shows a date that has lost its format as a count of days: 45322.5 for noon on 2024-01-31.

    Other numbers give null. A cell keeps too few digits for less than a second.
    """
    days = numbers.cast(pl.Float64, strict=False)
    days = blanked(days, ~days.is_between(*_SERIALS))
    seconds = ((days - _SERIAL_OF_1970) * DAY).round().cast(pl.Int64)
    return (seconds * 10**6).cast(pl.Datetime("us"))


def order_of_format(date_format: str) -> str | None:
    """The order of day, month and year in a strftime pattern, if it is one that cells can leave open."""
    letters = "".join(re.findall(r"%-?([dembByY])", date_format)).lower().replace("e", "d").replace("b", "m")
    return letters if letters in FORMAT_OF_ORDER and not date_format.startswith("%Y") else None


def parse_with_format(cells: pl.Series, date_format: str, clock_times: bool = False) -> pl.Series:
    """With `clock_times`, a closing offset from UTC is ignored."""
    pattern = date_format.replace(".%f", "%.f")
    try:
        moments = cells.str.to_datetime(pattern, strict=False)
        if clock_times and (zone := re.search(r" ?%[:#]*z$", pattern)):
            clocks = blanked(cells, moments.is_null()).str.replace(r" ?(Z|[+-]\d\d(:?\d\d)?)$", "")
            moments = clocks.str.to_datetime(pattern[: zone.start()], strict=False)
    except pl.exceptions.PolarsError:
        raise SettingError(f"{option('date_format')} cannot use the pattern {date_format!r}.") from None
    return moments.set(moments.dt.year().fill_null(0) < 1000, None)  # %Y would take 24 for the year 24


def in_zone(moments: pl.Series, offsets: pl.Series, zone: str | None) -> pl.Series:
    """UTC moments as a model of this zone reads each cell alone, whatever the other cells' offsets.

    Without a zone, that is the time on the cell's own clock. With one, a cell without an offset is in it.
    """
    unit = moments.dtype.time_unit  # type: ignore[attr-defined]
    if zone is None:
        return (moments + offsets.fill_null(timedelta()).dt.cast_time_unit(unit)).dt.replace_time_zone(None)
    ahead = zone_offsets(moments.dt.epoch("s").to_numpy(), zone, on_clock=True) * offsets.is_null().to_numpy()
    return moments - pl.Series(ahead * 1000).cast(pl.Duration("ms")).dt.cast_time_unit(unit)
