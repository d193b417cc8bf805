"""Numbers as people write them: 1.234,5 and (1,234.50) and 12 kg and €1.5M."""

import re
from dataclasses import dataclass

import polars as pl

from sapwood.files.cells.text import blanked
from sapwood.files.cells.units import CURRENCY, Affix, parse_affix

AMBIGUOUS_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"  # 1.234: a fraction, or over a thousand
HUNDREDS = r"^-?[1-9]\d\d$"
LEADING_ZERO = r"^0[0-9]+$"

_ACCOUNTING_ZERO = rf"^({CURRENCY}) ?-$|^- ?({CURRENCY})$"
_WORD = r"""[\p{L}\p{Sc}%‰°/'"][\p{L}\p{Sc}/.°]{0,13}[23]?"""
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>[+-])? ?(?P<prefix>{CURRENCY})? ?(?P<inner>[(-])?"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.])?)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf"(?P<suffix> ?{_WORD}(?: {_WORD})?)?(?P<close>[)-])?$"
)
_AFFIX_SCHEMA = dict.fromkeys(Affix._fields, pl.Boolean()) | {"unit": pl.String(), "power": pl.Int64()}
_QUANTITY_WORDS = {
    *("year", "month", "week", "weekday", "day", "hour", "minute", "second", "hh", "mm", "dd"),
    *("age", "amount", "price", "cost", "total", "count", "quantity", "qty"),
}
_CODE_WORDS = {"id", "code", "key", "type", "group", "class", "center", "centre"}
_CALENDAR_RANGES = {(1, 12), (0, 23), (1, 24), (1, 31), (0, 59), (1, 52), (1, 53), (1, 365), (1, 366)}


@dataclass(frozen=True)
class ParsedNumbers:
    """Cells rewritten in the plain spelling, under each decimal mark; null where a cell is no such number."""

    readings: dict[str, pl.Series]
    affixes: pl.DataFrame  # the fields of `Affix`

    @property
    def units(self) -> pl.Series:
        return self.affixes["unit"]


def parse_numbers(cells: pl.Series) -> ParsedNumbers:
    plain = cells.cast(pl.Float64, strict=False).is_not_null()
    folded = cells.str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-").str.replace_all("\u2019", "'")
    # A spreadsheet's accounting format pads with spaces, and shows zero as a dash beside the currency.
    folded = folded.str.replace_all("  +", " ").str.replace(_ACCOUNTING_ZERO, "${1}0${2}")
    parts = folded.str.extract_groups(_PARTS).struct.unnest().fill_null("")
    meanings = _affixes(parts.select("prefix", "suffix").unique())
    parts = parts.join(meanings, on=["prefix", "suffix"], how="left", maintain_order="left")
    signs = pl.concat_str("open", "sign", "inner", "close")
    sign = signs.replace_strict({"": "", "+": "", "-": "-", "()": "-"}, default=None, return_dtype=pl.String)
    power, written = pl.col("power"), pl.col("exponent")
    exponent = pl.when(power == 0).then(written).when(written == "").then("e" + power.cast(pl.String))

    def reading(mark: str, group: str) -> pl.Series:
        # Groups of three, or the Indian groups of two before the last.
        grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
        valid = pl.col("digits").str.contains(rf"^(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)$")
        digits = pl.col("digits").str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
        return parts.select(pl.when(valid).then(sign + digits + exponent)).to_series()

    point = cells.zip_with(plain, reading(".", ","))  # the plain spelling includes inf
    affixes = parts.select(Affix._fields).fill_null("").fill_null(0).fill_null(False)
    return ParsedNumbers({".": point, ",": reading(",", ".")}, affixes)


def _affixes(pairs: pl.DataFrame) -> pl.DataFrame:
    """The meaning of each pair of prefix and suffix that has one."""
    rows = [(*pair, *affix) for pair in pairs.iter_rows() if (affix := parse_affix(*pair))]
    return pl.DataFrame(rows, schema={**pairs.schema, **_AFFIX_SCHEMA}, orient="row")


def is_padded_quantity(name: str, cells: pl.Series) -> bool:
    """Whether leading zeros only pad: the column is named for a quantity, or has a range such as 01 to 31."""
    words = {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
    if words & _CODE_WORDS or (cells.str.len_bytes() > 18).any():
        return False
    return bool(words & _QUANTITY_WORDS) or unbroken_range(cells) in _CALENDAR_RANGES


def unbroken_range(cells: pl.Series) -> tuple[int, int] | None:
    """The lowest and highest of up to three digits, if every whole number between them occurs."""
    if (cells.str.len_bytes() > 3).any():
        return None
    numbers = cells.cast(pl.Int64, strict=False).drop_nulls().unique().sort()
    return (numbers[0], numbers[-1]) if len(numbers) and numbers[-1] - numbers[0] < len(numbers) else None


def is_code(cells: pl.Series) -> bool:
    """Whether digits would lose something as numbers: leading zeros, or more digits than 64 bits hold."""
    if cells.str.contains(LEADING_ZERO).any():
        return True
    long = cells.filter(cells.str.len_bytes() > 18)
    if long.is_empty() or not cells.str.contains(r"^-?[0-9]+$").all():
        return False
    return all(cells.cast(dtype, strict=False).count() < cells.count() for dtype in (pl.Int64, pl.UInt64))


def plain_numbers(cells: pl.Series) -> pl.Series:
    """Plainly spelled cells as numbers, the rest as null; integers, with every digit, if all are whole."""
    numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if not (numbers.is_finite() & (numbers == numbers.floor())).all():
        return numbers
    if (numbers.abs() < 2.0**53).all():
        return numbers.cast(pl.Int64)
    digits = blanked(cells, numbers.is_null()).str.replace(r"\.0*$", "")
    for dtype in (pl.Int64, pl.UInt64):
        integers = digits.cast(dtype, strict=False)
        if integers.count() == numbers.count():
            return integers
    return numbers
