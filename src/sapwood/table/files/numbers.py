"""Numbers as people write them: 1.234,5 and (1,234.50) and 12 kg."""

from dataclasses import dataclass

import polars as pl

from sapwood.table.files.text import blanked

AMBIGUOUS_POINT = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"  # 1.234: a fraction, or over a thousand

_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK"
_ACCOUNTING_ZERO = rf"^({_CURRENCY}) ?-$|^- ?({_CURRENCY})$"
_SHORT_UNIT = r"[gmshlLVW]"  # only after a space: 5m may be five million, and 2L a code
_UNIT = r"%|°[CF]?|kg|mg|lbs?|oz|km|cm|mm|ft|m2|ms|min|ml|k?Hz|kWh|kW|[kKMGT]B|kr|zł"
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>[+-])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[(-])?"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.])?)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf"(?P<after> ?(?:{_CURRENCY}|{_UNIT})| {_SHORT_UNIT})?(?P<close>[)-])?$"
)


@dataclass(frozen=True)
class Numbers:
    """Cells rewritten in the plain spelling, under each decimal mark; null where a cell is no such number."""

    readings: dict[str, pl.Series]
    units: pl.Series  # "" where a number has none


def parse_numbers(cells: pl.Series) -> Numbers:
    plain = cells.cast(pl.Float64, strict=False).is_not_null()
    folded = cells.str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-").str.replace_all("\u2019", "'")
    # A spreadsheet's accounting format pads with spaces, and shows zero as a dash beside the currency.
    folded = folded.str.replace_all("  +", " ").str.replace(_ACCOUNTING_ZERO, "${1}0${2}")
    parts = folded.str.extract_groups(_PARTS).struct.unnest().fill_null("")
    signs = pl.concat_str("open", "sign", "inner", "close")
    sign = signs.replace_strict({"": "", "+": "", "-": "-", "()": "-"}, default=None, return_dtype=pl.String)

    def reading(mark: str, group: str) -> pl.Series:
        # Groups of three, or the Indian groups of two before the last.
        grouped = rf"[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
        valid = pl.col("digits").str.contains(rf"^(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)$")
        digits = pl.col("digits").str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
        return parts.select(pl.when(valid).then(sign + digits + pl.col("exponent"))).to_series()

    point = cells.zip_with(plain, reading(".", ","))  # the plain spelling includes inf
    units = (parts["before"] + parts["after"]).str.strip_chars()
    return Numbers({".": point, ",": reading(",", ".")}, units)


def is_code(cells: pl.Series) -> bool:
    """Whether digits would lose something as numbers: leading zeros, or more digits than 64 bits hold."""
    if cells.str.contains(r"^0[0-9]+$").any():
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
