"""Choosing a column's decimal mark, date order and clock fields, from options, cells or the training file."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from sapwood.files.cells.dates import (
    FIRST_TWO_DIGIT_YEAR,
    FORMAT_OF_ORDER,
    Dates,
    in_zone,
    order_of_format,
    parse_dates,
    parse_with_format,
)
from sapwood.files.cells.durations import NEVER_MINUTES, parse_durations
from sapwood.files.cells.numbers import HUNDREDS, ParsedNumbers, parse_numbers, plain_numbers
from sapwood.files.cells.spellings import ColumnFormats, Readings, ambiguous, any_reading, best_fits
from sapwood.files.cells.text import CELLS, MISSING, tidied
from sapwood.files.cells.units import POINT_CURRENCIES
from sapwood.files.source import FileTable, ReadOptions, option
from sapwood.runtime.errors import DataError, warn


class _Evidence:
    """The formats that a file's columns show, for the columns whose own cells show none.

    Only a format that differs from training counts: a training file may have written its columns in
    different ways, and a file that does the same does not contradict it.
    """

    def __init__(self, shown: Mapping[str, str], remembered: Mapping[str, str]) -> None:
        self._remembered, self._in_training = remembered, set(remembered.values())
        self._new = {own for name, own in shown.items() if remembered.get(name) != own}

    def format_of(self, column: str, candidates: Iterable[str]) -> str | None:
        trained = {self._remembered[column]} if column in self._remembered else self._in_training
        agreed = (self._new or trained).intersection(candidates)
        return agreed.pop() if len(agreed) == 1 else None


class LocaleInference:
    """Turns one file's cells into numbers and dates, and records in `formats` what it chose."""

    def __init__(self, source: FileTable, options: ReadOptions, remembered: ColumnFormats) -> None:
        self._source, self._options, self._remembered = source, options, remembered
        missing = remembered.missing if options.missing is None else list(options.missing)
        self.markers = list(MISSING) if missing is None else missing
        self.formats = ColumnFormats(missing=missing, semicolons=source.separator == ";")

    def numbers(self, name: str, cells: pl.Series, is_expected: bool) -> pl.Series:
        """The values of cells that are all numbers under one mark or the other."""
        numbers = parse_numbers(cells)
        readings, doubtful = numbers.readings, ambiguous(numbers.readings)
        marks = [self._options.decimal] if self._options.decimal else _marks_shown(readings)
        if name in self._source.stored_as_numbers and cells.filter(doubtful).str.contains(r"\.").any():
            marks = ["."]
        if len(marks) == 1:
            self.formats.decimals[name] = marks[0]
        elif doubtful.any():
            self.formats.decimals[name] = self._choose_mark(name, cells, numbers, is_mixed=bool(marks))
        mark = self.formats.decimals.get(name, ".")
        if self._options.strict_spellings and not self._options.decimal and doubtful.any():
            is_stored = name in self._source.stored_as_numbers and mark == "."
            if not is_stored and mark != (_Evidence({}, self._trained_marks).format_of(name, ".,") or "."):
                raise self._unlike_training(name, cells.filter(doubtful), "decimal")
        if mark == "." and not marks and _may_be_thousands(readings, doubtful):
            warn(
                f"The points in column {name!r} ({self.example(name, cells.filter(doubtful))}) are read as "
                f"marking decimals; if they mark thousands, pass {option('decimal')} with ','.",
                kind="decimal_points",
                columns=[name],
            )
        digits = readings[mark].fill_null(readings["," if mark == "." else "."])
        values, is_percent = plain_numbers(digits), numbers.units == "%"
        if is_expected and is_percent.any() and self._remembered.fractions.get(name):
            warn(
                f"Column {name!r} is written in %, but in training as fractions; 12% is read as 0.12.",
                kind="percent_as_fraction",
                columns=[name],
            )
            # Moving the point gives the very number that 0.12 does, which dividing may not.
            hundredths = (digits + "e-2").cast(pl.Float64, strict=False).fill_null(values / 100)
            return hundredths.zip_with(is_percent, values.cast(pl.Float64))
        if len(cells):
            self.check_unit(name, numbers.units.sort()[-1], values, is_expected)
        if is_percent.any() and (values.filter(~is_percent) != 0).any():
            warn(
                f"Column {name!r} has numbers with and without a % sign; 12% is read as 12, not 0.12.",
                kind="mixed_percent",
                columns=[name],
            )
        return values

    def is_decimal_mark(self, name: str, mark: str, is_ambiguous: bool) -> bool:
        """Whether the one mark in a column of plain numbers is beyond doubt its decimal mark."""
        if mark == "." and name in self._source.stored_as_numbers:
            return True
        if is_ambiguous and self._options.strict_spellings:
            return False
        chosen = self._options.decimal or (self._marks.format_of(name, ".,") if is_ambiguous else mark)
        if chosen == mark or (chosen is None and mark == "." and self._source.separator != ";"):
            self.formats.decimals[name] = mark
            return True
        return False

    def _choose_mark(self, name: str, cells: pl.Series, numbers: ParsedNumbers, is_mixed: bool) -> str:
        is_doubtful, separator = ambiguous(numbers.readings), self._source.separator
        doubtful, affixes = cells.filter(is_doubtful), numbers.affixes.filter(is_doubtful)
        example, has_commas = self.example(name, doubtful), doubtful.str.contains(",").any()
        if not is_mixed:
            is_money = affixes["is_money"].all() and not affixes["power"].sum()
            mark = self._marks.format_of(name, ".,")
            if mark:
                return mark
            if is_money and has_commas and affixes["unit"].is_in(POINT_CURRENCIES).all():
                return "."
            # Prices with three decimals do not stand beside whole hundreds.
            if is_money and _has_hundreds(numbers.readings, is_doubtful):
                return "." if has_commas else ","
            if separator != ";" and not has_commas:
                return "."
            if separator == ",":
                warn(
                    f"The commas in column {name!r} ({example}) are read as marking thousands; "
                    f"if they mark decimals, pass {option('decimal')} with ','.",
                    kind="thousands_commas",
                    columns=[name],
                )
                return "."
        raise DataError(
            f"Column {name!r} does not show whether its numbers mark decimals or thousands ({example}): "
            f"pass {option('decimal')} with '.' or ','."
        )

    def check_unit(
        self, name: str, unit: str, values: pl.Series, is_expected: bool, is_fraction: bool | None = None
    ) -> None:
        """Record a column's unit, and warn or refuse where training had another."""
        before = self._remembered.units.get(name)
        if not is_expected:
            self.formats.units[name] = unit
            if not unit:
                self.formats.fractions[name] = (
                    (values.abs() <= 1).all() if is_fraction is None else is_fraction
                )
        if before is None or before == unit or not ((before and unit) or "%" in (before, unit)):
            return
        now, then = (f"in {sign}" if sign else "as bare numbers" for sign in (unit, before))
        found = f"Column {name!r} is written {now}, but in training {then}"
        if is_expected and "" in (before, unit):
            # A spreadsheet stores 12% as 0.12, so only larger bare numbers can be taken for percentages.
            sizes = values.filter(values != 0).abs()
            if len(sizes) and (unit or 2 * (sizes <= 1).sum() > len(sizes)):
                raise DataError(
                    f"{found}, and 12% may stand for 12 or 0.12: write the column as in training."
                )
        warn(f"{found}; nothing is converted.", kind="changed_unit", columns=[name])

    def durations(self, name: str, cells: pl.Series, is_expected: bool) -> pl.Series:
        """The values of cells that are all durations. 48:10 is minutes and seconds if 1:00:10 is near it."""
        parsed = parse_durations(cells)
        short, full = parsed.first_fields.drop_nulls().to_numpy(), parsed.full_hours.to_numpy()
        before = self._remembered.minutes_from.get(name)
        if len(short) and len(full):
            shown = 0 if np.median(short) > 2 * np.median(full) else NEVER_MINUTES
        elif before is not None:
            shown = before
        else:  # a later file may have two fields, and each of its cells must then be judged alone
            shown = int(2 * full.max()) + 1 if len(full) else NEVER_MINUTES
        first_field = before if is_expected and before is not None else shown
        if not is_expected:
            self.formats.minutes_from[name] = first_field
        in_minutes, largest = (parsed.first_fields >= first_field).fill_null(False), short.max(initial=0)
        if first_field == 0:
            is_clear = before == 0 or largest >= 24
        else:
            is_clear = not (len(full) or in_minutes.any()) and (
                before == NEVER_MINUTES or not 24 <= largest < 60
            )
        if len(short) and not is_clear:
            meaning = "minutes and seconds" if in_minutes.any() else "hours and minutes"
            examples = cells.filter(in_minutes if in_minutes.any() else parsed.first_fields >= 0)
            warn(
                f"Times of two fields in column {name!r} ({self.example(name, examples)}) are read as "
                f"{meaning}; if that is wrong, write them as h:mm:ss.",
                kind="two_field_times",
                columns=[name],
            )
        return parsed.with_minutes_from(first_field)

    def dates(
        self, name: str, cells: pl.Series, parsed: Dates, is_expected: bool, zone: str | None
    ) -> pl.Series:
        """The values of cells that are all dates in some spelling. `zone` is that of the expected column."""
        by_format = self.by_format(name, cells, clock_times=is_expected and zone is None)
        if by_format is not None and not any_reading(parsed.readings).all():
            self.formats.date_formats[name] = self.date_format(name) or ""
            moments, order = by_format, None
        else:
            order = self._date_order(name, cells, parsed)
            moments = parsed.readings[order]
        if moments.null_count():
            misfits = cells.filter(moments.is_null())
            raise DataError(
                f"Column {name!r} has dates that do not fit the spelling "
                f"{FORMAT_OF_ORDER[order] if order else self.date_format(name)!r} "
                f"({self.example(name, misfits)}): write them all one way, or pass {option('date_format')}."
            )
        if order and parsed.has_short_years:
            first = FIRST_TWO_DIGIT_YEAR
            warn(
                f"The two-digit years in column {name!r} are read as {first} to {first + 99} "
                f"({cells[0]!r} is {moments[0]:%Y-%m-%d}).",
                kind="two_digit_years",
                columns=[name],
            )
        if order and parsed.offsets.count():
            if is_expected and zone is None:
                warn(
                    f"Column {name!r} had no time zone in training, so its clock times are used.",
                    kind="gained_time_zone",
                    columns=[name],
                )
            elif parsed.offsets.null_count():
                warn(
                    f"Column {name!r} has times with and without a zone; "
                    f"those without are read as {zone or 'UTC'}.",
                    kind="mixed_time_zones",
                    columns=[name],
                )
            if is_expected:
                moments = in_zone(moments, parsed.offsets, zone)
        is_naive = moments.dtype == pl.Datetime("us")
        return moments.dt.date() if is_naive and (moments.dt.truncate("1d") == moments).all() else moments

    def _date_order(self, name: str, cells: pl.Series, parsed: Dates) -> str:
        told = order_of_format(self._options.date_format or "")
        orders = best_fits(parsed.readings)
        shows_order = any(reading.null_count() for reading in parsed.readings.values())
        doubtful = ambiguous({order: parsed.readings[order] for order in orders})
        if not shows_order and not doubtful.any():
            return orders[0]
        order = told or (orders[0] if len(orders) == 1 else None)
        order = order or self._orders.format_of(name, orders)
        usual = _usual_orders(parsed)
        if order is None and "dmy" in usual and parsed.is_dotted and not parsed.may_start_with_year:
            order = "dmy"
        if order is None and len(usual) == 1:
            order = usual[0]
        if order is None:
            doubtful = ambiguous({order: parsed.readings[order] for order in usual})
            if not doubtful.any():
                return usual[0]
            example = self.example(name, cells.filter(doubtful))
            formats = " or ".join(repr(FORMAT_OF_ORDER[order]) for order in usual)
            raise DataError(
                f"Column {name!r} does not show the order of day and month ({example}): "
                f"pass {option('date_format')} with {formats}."
            )
        is_new = not told and order != self._remembered.date_orders.get(name, order)
        if self._options.strict_spellings and is_new and ambiguous(parsed.readings).any():
            raise self._unlike_training(name, cells, "date_format")
        self.formats.date_orders[name] = order
        return order

    def _unlike_training(self, name: str, cells: pl.Series, argument: str) -> DataError:
        return DataError(
            f"Column {name!r} seems to be written another way than in training "
            f"({self.example(name, cells)}): say which way with {option(argument)}."
        )

    def date_format(self, name: str) -> str | None:
        return self._options.date_format or self._remembered.date_formats.get(name)

    def by_format(self, name: str, cells: pl.Series, clock_times: bool = False) -> pl.Series | None:
        date_format = self.date_format(name)
        moments = parse_with_format(cells, date_format, clock_times) if date_format else None
        return moments if moments is not None and moments.count() else None

    @cached_property
    def _marks(self) -> _Evidence:
        """The decimal mark of each column of numbers that shows one."""
        cells = self._sample[CELLS]
        numbers = parse_numbers(cells)
        point, comma = _needs_mark(numbers.readings)
        is_number = any_reading(numbers.readings) & numbers.affixes["is_listed"]
        # Outside delimited text, 2.5 may be a stored number, which says nothing about spelling.
        telling = cells.str.contains(",") | bool(self._source.separator)
        flags = self._sample.with_columns(point=point, comma=comma, telling=telling, is_number=is_number)
        columns = flags.group_by("name").agg(pl.col("point", "comma", "telling").any(), pl.mean("is_number"))
        columns = columns.filter(pl.col("point") != pl.col("comma"), "telling", pl.col("is_number") >= 0.9)
        shown = {
            name: "." if has_point else "," for name, has_point in columns.select("name", "point").rows()
        }
        return _Evidence(shown, self._trained_marks)

    @property
    def _trained_marks(self) -> Mapping[str, str]:
        # Semicolons go with decimal commas, so a change of separator puts the old marks in doubt.
        return self._remembered.decimals if self._remembered.semicolons == self.formats.semicolons else {}

    @cached_property
    def _orders(self) -> _Evidence:
        """The order of day and month in each column of dates that shows one."""
        shown = {}
        may_be_dates = pl.col(CELLS).str.contains(r"^\w+([-/.] ?)\w+[-/.]").any().over("name")
        for (name,), sample in self._sample.filter(may_be_dates).group_by("name"):
            parsed = parse_dates(sample[CELLS])
            orders = _usual_orders(parsed)
            if len(orders) == 1 and parsed.readings[orders[0]].count() >= 0.9 * len(sample):
                shown[name] = orders[0]
        return _Evidence(shown, self._remembered.date_orders)

    @cached_property
    def _sample(self) -> pl.DataFrame:
        """The distinct cells in the first rows of every text column, each beside its column's name."""
        frame = self._source.frame
        head = frame.head(5000 if frame.width <= 200 else max(5, 100_000 // frame.width))
        columns = [cells for cells in head if cells.dtype == pl.String]
        names = pl.Series([cells.name for cells in columns]).gather(
            np.repeat(np.arange(len(columns)), head.height)
        )
        sample = pl.DataFrame({"name": names, CELLS: pl.concat(columns, rechunk=True)}).drop_nulls()
        return sample.filter(~pl.col(CELLS).is_in(self.markers)).unique()

    def example(self, name: str, among: pl.Series) -> str:
        """The first row of a column that holds one of these cells."""
        cells = tidied(self._source.frame[name].alias(CELLS))
        index = cells.is_in(among.implode()).fill_null(False).arg_max() or 0
        return f"row {self._source.row_numbers[index]:,} has {cells[index][:60]!r}"


def _needs_mark(readings: Readings) -> tuple[pl.Series, pl.Series]:
    """Which cells are numbers only with a decimal point, and which only with a decimal comma."""
    point, comma = readings["."], readings[","]
    finite = ~point.str.contains("(?i)inf").fill_null(False)
    return finite & point.is_not_null() & comma.is_null(), comma.is_not_null() & point.is_null()


def _marks_shown(readings: Readings) -> list[str]:
    return [mark for mark, cells in zip(".,", _needs_mark(readings), strict=True) if cells.any()]


def _has_hundreds(readings: Readings, doubtful: pl.Series) -> bool:
    return readings["."].filter(~doubtful).str.contains(HUNDREDS).any()


def _may_be_thousands(readings: Readings, doubtful: pl.Series) -> bool:
    """Fractions of exactly three digits seldom stand beside bare hundreds: 1.250, 980, 2.100."""
    has_points = readings["."].filter(doubtful).str.contains(".", literal=True).any()
    return has_points and _has_hundreds(readings, doubtful)


def _usual_orders(parsed: Dates) -> list[str]:
    """The orders that fit best. A two-digit year comes first only with dashes, or if nothing else fits."""
    orders = best_fits(parsed.readings)
    return [order for order in orders if order != "ymd" or parsed.may_start_with_year] or orders
