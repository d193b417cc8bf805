"""Inferring the type of each column of text, and converting its cells."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from sapwood.files.cells.categories import as_categories, in_known_case, warn_of_near_duplicates
from sapwood.files.cells.dates import from_serials, parse_dates
from sapwood.files.cells.durations import parse_durations
from sapwood.files.cells.locale_inference import LocaleInference
from sapwood.files.cells.numbers import (
    AMBIGUOUS_POINT,
    ParsedNumbers,
    is_code,
    is_padded_quantity,
    parse_numbers,
    plain_numbers,
    unbroken_range,
)
from sapwood.files.cells.spellings import ColumnFormats, any_reading
from sapwood.files.cells.text import CELLS, MISSING_AMONG_VALUES, blanked, tidied, trimmed, without_markers
from sapwood.files.cells.wide import PlainColumns
from sapwood.files.source import FileTable, ReadOptions, option
from sapwood.runtime.errors import DataError, counted, warn

_BOOLEANS = {"true": True, "false": False}
_LOOSE_BOOLEANS = _BOOLEANS | dict.fromkeys(["yes", "y", "t", "1", "1.0"], True)
_LOOSE_BOOLEANS |= dict.fromkeys(["no", "n", "f", "0", "0.0"], False)
_NOUNS = {"number": "numbers", "datetime": "dates", "duration": "durations", "boolean": "true or false"}
_DATE_NAME = re.compile(r"(?i)date|day|time|created|updated|_(at|on)$")
_TIMESTAMP = r"\b(19|20)\d\d\b.{0,20}\d:\d\d|\d:\d\d.{0,20}\b(19|20)\d\d\b"
# Every date or duration matches these, which spares most other columns the full parsers.
_DATE_HINT, _DURATION_HINT = r"\d{4}|[-/. ].+[-/., ]", r"(?i):|\d ?[wdhms]"
_UNIT_OR_MAGNITUDE = r"(\s[mlL]|mm)[)-]?$"
_SAMPLE = 200
_MAX_SCALE_STEPS = 12  # so few distinct numbers may be a rating scale or codes, and lose little as categories
_MAX_MISSING_WORDS = 5


@dataclass(frozen=True)
class Expected:
    """What a column is known to hold."""

    dtype: str  # as in the schema: float, integer, boolean, string, datetime or duration
    categories: Collection[object] = ()
    name: str | None = None  # in training, where this file may write it another way
    zone: str | None = None  # of dates; None for clock times without one

    @property
    def kind(self) -> str:
        return "number" if self.dtype in ("float", "integer") else self.dtype


class ColumnReader:
    """Types the columns of one file, and records in `formats` how they were written."""

    def __init__(
        self, source: FileTable, options: ReadOptions, remembered: ColumnFormats | None = None
    ) -> None:
        self._source, self._options, self._remembered = source, options, remembered or ColumnFormats()
        self._locale = LocaleInference(source, options, self._remembered)
        self.formats = self._locale.formats
        text = pl.DataFrame() if source.strings_are_final else source.frame
        self._plain = PlainColumns(text, self._locale.markers, self._may_be_value)

    def read(self, name: str, expected: Expected | None = None) -> pl.Series:
        """One typed column. With `expected`, the cells are read as that, whatever they look like."""
        if expected is not None and expected.name not in (None, name):
            self._remembered.alias(name, expected.name or name)
        cells = self._from_block(name, expected)
        if cells is None:
            cells = self._converted(name, expected)
        if expected is None:
            _warn_of_day_counts(name, cells)
        if self.formats.missing:
            cells = without_markers(cells.alias(CELLS), self.formats.missing)
        return cells.alias(name)

    def _converted(self, name: str, expected: Expected | None) -> pl.Series:
        cells = self._source.frame.get_column(name).alias(CELLS)
        if expected is None:
            is_typed = cells.dtype != pl.String or self._source.strings_are_final
            cells = cells if is_typed else self._typed(name, cells, None)
        elif expected.dtype == "string":
            may_differ = cells.dtype.is_integer() or not self._source.strings_are_final
            if cells.dtype.is_integer() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
                cells = cells.cast(pl.String)
            if cells.dtype == pl.String and may_differ:
                cells = as_categories(name, cells, expected.categories, self._locale.markers)
            elif expected.categories and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                cells = without_markers(cells, self.formats.missing).cast(pl.String)
                cells = in_known_case(name, cells, expected.categories)
        elif cells.dtype == pl.String:
            cells = self._typed(name, cells, expected)
        elif expected.kind == "datetime" and cells.dtype.is_numeric():
            numbers = without_markers(cells, self.formats.missing).cast(pl.Float64).fill_nan(None)
            if 0 < (moments := from_serials(numbers)).count() == numbers.count():
                _warn_of_serials(name, cells, moments)
                cells = moments
        return cells

    def _typed(self, name: str, cells: pl.Series, expected: Expected | None) -> pl.Series:
        may_be_dates = expected is None and self._fits_date_format(name)
        may_be_numbers = not may_be_dates and (expected is None or expected.kind == "number")
        if expected is not None:
            cells = pl.select(trimmed(pl.lit(cells))).to_series()
        text = blanked(cells, cells.is_in(self._locale.markers))
        if (
            may_be_numbers
            and (values := self._as_plain_numbers(name, text, expected is not None)) is not None
        ):
            return values
        text = tidied(text)
        values = self._as_values(name, text, expected)
        if values is None:
            warn_of_near_duplicates(name, text)
            _warn_of_unread_values(name, text)
        return text if values is None else values

    def _fits_date_format(self, name: str) -> bool:
        if not self._locale.date_format(name) or self._source.frame[name].dtype != pl.String:
            return False
        cells = self._source.frame[name].alias(CELLS)
        return (
            self._locale.by_format(name, cells.filter(~cells.is_in(self._locale.markers)).head(1)) is not None
        )

    def _from_block(self, name: str, expected: Expected | None) -> pl.Series | None:
        """The column as typed together with its neighbours, if the table is wide and the column plain."""
        is_expected = expected is not None
        if (expected and expected.kind != "number") or self._fits_date_format(name):
            return None
        plain = self._plain.get(name)
        if plain is None or plain.values.dtype == pl.String:
            return None if plain is None or is_expected else plain.values
        if plain.mark and not self._locale.is_decimal_mark(name, plain.mark, plain.is_ambiguous):
            return None
        if plain.values.null_count() < len(plain.values):
            self._locale.check_unit(name, "", plain.values, is_expected, plain.is_fraction)
        return plain.values

    def _as_plain_numbers(self, name: str, text: pl.Series, is_expected: bool) -> pl.Series | None:
        """The fast path for the commonest column: numbers as a program writes them."""
        head, mark = text.drop_nulls().head(_SAMPLE), "."
        if head.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).null_count():
            return None
        if head.str.contains(",", literal=True).any() and not text.str.contains(".", literal=True).any():
            text, mark = text.str.replace(",", ".", literal=True), ","
        numbers = plain_numbers(text)
        if numbers.count() < text.count() or (not is_expected and self._are_codes(name, text)):
            return None
        marked = text.filter(text.str.contains(".", literal=True)).head(_SAMPLE)
        if len(marked):
            is_stored = mark == "." and name in self._source.stored_as_numbers
            if marked.str.contains(AMBIGUOUS_POINT).all() and not is_stored:
                return None
            if not self._locale.is_decimal_mark(name, mark, is_ambiguous=False):
                return None
        if not numbers.count():
            return numbers.cast(pl.Float64)
        self._locale.check_unit(name, "", numbers, is_expected)
        return numbers

    def _are_codes(self, name: str, cells: pl.Series) -> bool:
        return is_code(cells) and not is_padded_quantity(name, cells)

    def _as_values(self, name: str, text: pl.Series, expected: Expected | None) -> pl.Series | None:
        """The column as numbers, dates, durations or booleans; None if it is text."""
        is_expected = expected is not None
        distinct = text.drop_nulls().unique(maintain_order=True)
        is_missing = distinct.str.to_lowercase().is_in(MISSING_AMONG_VALUES)
        distinct = distinct.filter(
            ~is_missing & ~distinct.is_in(self._remembered.missing_words.get(name, []))
        )
        filled = blanked(text, ~text.is_in(distinct.implode()))
        if distinct.is_empty() and name in self._remembered.missing_words and not is_expected:
            return filled.cast(pl.Float64)  # a block of a long file
        kind = expected.kind if expected else self._likely_kind(name, filled.drop_nulls(), distinct)
        if kind is None:
            return None
        if kind == "number" and len(distinct) and distinct.str.to_lowercase().is_in(list(_BOOLEANS)).all():
            # Other libraries' models know a column of booleans only as numbers.
            return (filled.str.to_lowercase() == "true").cast(pl.Int64)
        if kind == "datetime" and (spelled := self._spelled_serials(name, distinct)):
            filled, distinct = filled.replace(spelled), distinct.replace(spelled).unique(maintain_order=True)
        parsed = parse_dates(distinct) if kind == "datetime" else None
        if parsed is None or not any_reading(parsed.readings).all():
            legible = self._legible(name, distinct, kind, is_expected)
            if not legible.all():
                is_stray = filled.is_in(distinct.filter(~legible).implode())
                if not self._tolerates(
                    name, filled.filter(is_stray), filled.filter(~is_stray), kind, is_expected
                ):
                    return None
                distinct, parsed = distinct.filter(legible), None

        if kind == "number":
            values = self._locale.numbers(name, distinct, is_expected)
        elif kind == "datetime":
            parsed = parsed or parse_dates(distinct)
            values = self._locale.dates(
                name, distinct, parsed, is_expected, expected.zone if expected else None
            )
        elif kind == "duration":
            values = self._locale.durations(name, distinct, is_expected)
        else:
            values = distinct.str.to_lowercase().replace_strict(_LOOSE_BOOLEANS, return_dtype=pl.Boolean)
        lookup = pl.DataFrame({CELLS: distinct, "value": values})
        return filled.to_frame(CELLS).join(lookup, on=CELLS, how="left", maintain_order="left")["value"]

    def _spelled_serials(self, name: str, cells: pl.Series) -> dict[str, str]:
        """The cells among dates that are a spreadsheet's counts of days, each with its date."""
        moments = from_serials(cells.str.replace(",", ".", literal=True))
        is_serial = moments.is_not_null()
        if not is_serial.any():
            return {}
        by_format = self._locale.by_format(name, cells)
        if (
            by_format is not None
            and (by_format.is_not_null() & ~any_reading(parse_dates(cells).readings)).any()
        ):
            return {}  # an unusual spelling holds for the whole column
        _warn_of_serials(name, cells, moments)
        return dict(zip(cells.filter(is_serial), moments.drop_nulls().dt.to_string("%F %T"), strict=True))

    def _likely_kind(self, name: str, cells: pl.Series, distinct: pl.Series) -> str | None:
        """The kind of most cells or, since one word may fill most rows, of nearly all distinct cells."""
        sample, spread = (own.gather_every(max(1, len(own) // _SAMPLE)) for own in (cells, distinct))
        kind = self._kind_of(name, sample, 0.5, distinct)
        if kind is None and _MAX_SCALE_STEPS < len(distinct) < len(cells):
            kind = self._kind_of(name, spread, 0.8, distinct)
        return None if kind == "number" and self._are_codes(name, cells) else kind

    def _kind_of(self, name: str, sample: pl.Series, share: float, distinct: pl.Series) -> str | None:
        """The kind of more than this share of the sample."""
        needed = share * len(sample)
        if sample.str.contains(r"[\d\p{Sc}]").sum() <= needed:
            return "boolean" if self._legible(name, sample, "boolean").sum() > needed else None
        may_be_dates = self._locale.date_format(name) or sample.str.contains(_DATE_HINT).sum() > needed
        if may_be_dates and self._legible(name, sample, "datetime").sum() > needed:
            return "datetime"
        if (
            sample.str.contains(_DURATION_HINT).sum() > needed
            and parse_durations(sample).values.count() > needed
        ):
            # With one unit throughout, as in 90 min, the column is numbers.
            has_clocks = sample.str.contains(":", literal=True).any()
            if (
                has_clocks
                or name in self._remembered.minutes_from
                or parse_durations(distinct).n_worded_units > 1
            ):
                return "duration"
        legible = self._legible(name, sample, "number")
        if legible.sum() > needed and not self._are_labels(name, sample.filter(legible), len(distinct)):
            return "number"
        return None

    def _are_labels(self, name: str, cells: pl.Series, n_distinct: int) -> bool:
        """Whether a few whole numbers with a letter or an unlisted word are names, as 32B and 4 Wheel are."""
        if (
            n_distinct > _MAX_SCALE_STEPS
            or name in self._remembered.units
            or cells.str.contains(r"\d[.,]\d").any()
        ):
            return False
        if not cells.str.contains(r"\d ?[^\d.,]").any():
            return False
        affixes = parse_numbers(cells).affixes
        if affixes["is_letter"].any():
            return not affixes["power"].is_in([3]).any() or affixes["power"].n_unique() == 1
        return not affixes["is_listed"].all() and 2 * n_distinct <= len(cells)

    def _may_be_value(self, cells: pl.Series) -> pl.Series:
        """Which cells could count towards a type other than text, or a warning about one."""
        candidates = cells.filter(cells.str.contains(r"[\d\p{Sc}]"))
        is_value = any_reading(parse_dates(candidates).readings) | any_reading(
            parse_numbers(candidates).readings
        )
        is_value |= parse_durations(candidates).values.is_not_null() | candidates.str.contains(_TIMESTAMP)
        return cells.is_in(candidates.filter(is_value).implode()) | self._legible("", cells, "boolean")

    def _legible(self, name: str, cells: pl.Series, kind: str, is_expected: bool = False) -> pl.Series:
        """Which cells are of this kind, under any spelling."""
        if kind == "boolean":
            return cells.str.to_lowercase().is_in(list(_LOOSE_BOOLEANS if is_expected else _BOOLEANS))
        if kind == "duration":
            return parse_durations(cells).values.is_not_null()
        if kind == "number":
            return self._legible_numbers(name, cells, is_expected)
        legible = any_reading(parse_dates(cells).readings)
        by_format = self._locale.by_format(name, cells)
        return legible if by_format is None else legible | by_format.is_not_null()

    def _legible_numbers(self, name: str, cells: pl.Series, is_expected: bool) -> pl.Series:
        """A column has one unit: that of training, or else its commonest. A cell may leave it out."""
        numbers = parse_numbers(cells)
        legible, units, affixes = any_reading(numbers.readings), numbers.units, numbers.affixes
        trained = self._remembered.units.get(name) if is_expected else None
        if trained is None:
            unit = next(iter(units.filter(legible & (units != "")).mode().sort()), "")
            has_unit = legible & (units == unit)
            # An unlisted word on a few cells is a remark, as in 7 approx.
            is_remark = (
                not affixes["is_listed"].filter(has_unit).all() and 2 * has_unit.sum() <= legible.sum()
            )
            unit = "" if is_remark and unit != self._remembered.units.get(name) else unit
            fits = units.is_in(["", unit])
        else:
            unit = trained
            fits = units.is_in(["", unit]) if unit else affixes["is_listed"]
        if self._options.strict_spellings and is_expected:
            self._refuse_other_units(name, cells, numbers, trained)
        if unit in ("m", "b", "dr"):
            fits &= affixes["power"] == 0  # beside 300k, 1.2m is no length; beside 5 Dr, 5 Cr is a credit
        return legible & fits

    def _refuse_other_units(
        self, name: str, cells: pl.Series, numbers: ParsedNumbers, trained: str | None
    ) -> None:
        """Stop at a common unit that is not training's, or that may be a magnitude, as the m of $5 m."""
        is_other = (numbers.affixes["power"] != 0) & cells.str.contains(_UNIT_OR_MAGNITUDE)
        if trained:
            is_other |= numbers.affixes["is_listed"] & ~numbers.units.is_in(["", trained])
        if len(others := cells.filter(is_other & any_reading(numbers.readings))):
            raise DataError(
                f"Column {name!r} has a unit that this model cannot tell the meaning of "
                f"({self._locale.example(name, others)}): write bare numbers on the scale of training, "
                "or train the model again."
            )

    def _tolerates(
        self, name: str, words: pl.Series, values: pl.Series, kind: str, is_expected: bool
    ) -> bool:
        """Whether a column keeps its type despite unreadable cells. Either way there is a warning."""
        found = (
            f"Column {name!r} has {counted(len(words), 'cell')} that cannot be read as "
            f"{_NOUNS[kind]} ({self._locale.example(name, words)})"
        )
        if is_expected:
            if len(words) > len(values):
                unit = self._remembered.units.get(name)
                advice = f", in {unit}" if unit else ""
                if kind == "datetime":
                    advice = f"; pass {option('date_format')} if they are dates"
                raise DataError(f"{found}, which is what the model was trained on{advice}.")
            warn(f"{found}; such cells are read as missing.", kind="unreadable_cells", columns=[name])
            return True
        distinct, is_varied = words.unique(maintain_order=True), values.n_unique() > _MAX_SCALE_STEPS
        few = len(values) >= 9 * len(words) or (len(words) == 1 and len(values) >= 3)
        is_scale = not is_varied and len(words) >= 3 * len(distinct)  # 1, 2, 3, "4 or more"
        is_suppression = len(distinct) <= _MAX_MISSING_WORDS and (is_varied or few)  # "Withheld", "<5"
        if (few or is_suppression) and not is_scale:
            if is_suppression:
                known = self._remembered.missing_words.get(name, [])
                self.formats.missing_words[name] = [*known, *distinct]
            warn(
                f"{found}; such cells are read as missing, unless you pass {option('as_text')}.",
                kind="words_as_missing",
                columns=[name],
            )
            return True
        warn(
            f"{found}, so the whole column is read as text; if they mean no value, pass {option('missing')}.",
            kind="values_as_text",
            columns=[name],
        )
        return False


def _warn_of_unread_values(name: str, text: pl.Series) -> None:
    """Text has no order, which is a loss if the cells are timestamps or padded counts."""
    head = text.drop_nulls().head(_SAMPLE)
    if 2 * (head.str.contains(_TIMESTAMP) & (head.str.len_bytes() < 45)).sum() > len(head):
        warn(
            f"Column {name!r} is read as text, though it looks like dates ({head[0]!r}); "
            f"pass {option('date_format')} if it is.",
            kind="dates_as_text",
            columns=[name],
        )
    elif (
        head.str.contains(r"^\d\d$").all()
        and (run := unbroken_range(text))
        and run[0] < 10 <= run[1] - run[0]
    ):
        warn(
            f"Column {name!r} runs from {run[0]:02} to {run[1]}, and is read as codes because of its leading "
            "zeros; write it without them if it holds amounts.",
            kind="numbers_as_codes",
            columns=[name],
        )


def _warn_of_serials(name: str, cells: pl.Series, moments: pl.Series) -> None:
    at = moments.is_not_null().arg_max() or 0
    warn(
        f"Column {name!r} has numbers in place of dates, which are read as a spreadsheet's counts of days "
        f"({cells[at]} is {moments[at]:%Y-%m-%d}).",
        kind="date_serials",
        columns=[name],
    )


def _warn_of_day_counts(name: str, cells: pl.Series) -> None:
    are_numbers = _DATE_NAME.search(name) and cells.dtype.is_numeric() and cells.count()
    if are_numbers and cells.is_between(20_000, 60_000).all():  # 1954 to 2064
        warn(
            f"Column {name!r} is read as numbers, but may be spreadsheet dates that lost their format.",
            kind="day_counts",
            columns=[name],
        )
