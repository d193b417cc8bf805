"""The text around a number: its currency or unit, and a magnitude such as the M of €1.5M."""

import functools
import re
from typing import NamedTuple

_COMMON_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK"
CURRENCY = rf"{_COMMON_CURRENCY}|[₫₱₦₴฿₸₡₲]|Rs\.?|Rp\.?|RM|AED|BRL|CZK|HKD|HUF|IDR|KRW|MXN|NZD|PLN|SGD|ZAR"
POINT_CURRENCIES = ("$", "£", "₹", "¥", "₩")  # amounts in these have no decimal comma

# A single letter counts only after a space: 5m may be five million, and 2L a code.
_LISTED_SUFFIX = re.compile(
    rf" ?(?:{_COMMON_CURRENCY}|%|°[CF]?|kg|mg|lbs?|oz|km|cm|mm|ft|m2|ms|min|ml|k?Hz|kWh|kW|[kKMGT]B|kr|zł)"
    r"| [gmshlLVW]|"
)
_POWERS = {"k": 3, "K": 3, "M": 6, "B": 9}
_POWERS_OF_MONEY = {"k": 3, "m": 6, "mm": 6, "b": 9, "t": 12, "l": 5}
_POWERS_OF_WORDS = {
    "thousand": 3,
    "lakh": 5,
    "lac": 5,
    "million": 6,
    "mn": 6,
    "mio": 6,
    "crore": 7,
    "cr": 7,
    "billion": 9,
    "bn": 9,
    "trillion": 12,
    "tn": 12,
}
_SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "Rs": "₹", "JPY": "¥"}
_SAME_UNIT |= {"percent": "%", "pct": "%"}
_NOT_A_UNIT = re.compile(
    r"(?i)st|nd|rd|th|[ap]\.?m|(or|and|to) .*|plus|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?"
    r"|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)


class Affix(NamedTuple):
    unit: str  # "" for none
    power: int  # of ten
    is_money: bool
    is_listed: bool  # the unit is a common one, or there is none
    is_letter: bool  # one letter right after the digits, as codes have too: 32B


@functools.lru_cache(maxsize=1024)
def parse_affix(prefix: str, suffix: str) -> Affix | None:
    """The meaning of the currency before a number and the text after it; None if that text is no unit."""
    is_listed, unit = bool(_LISTED_SUFFIX.fullmatch(suffix)), prefix + suffix.strip()
    if is_listed and not (prefix and suffix.strip().lower() in _POWERS_OF_MONEY):
        return Affix(standard_unit(unit), 0, _is_currency(unit), True, False)
    first, _, rest = suffix.strip().partition(" ")
    if not rest and first[0] in "kKM" and _is_currency(first[1:]):  # 30k€
        first, rest = first[0], first[1:]
    is_attached, is_money = not suffix.startswith(" "), bool(prefix) or _is_currency(rest)
    power = _POWERS_OF_WORDS.get(first.lower().removesuffix(".").removesuffix("s"), 0)
    if is_money:
        power = power or _POWERS_OF_MONEY.get(first.lower(), 0)
    elif is_attached:
        power = power or _POWERS.get(first, 0)
    tail = rest if power else suffix.strip()
    if _NOT_A_UNIT.fullmatch(tail.removesuffix(".")):
        return None
    unit = prefix + tail
    is_listed = _is_currency(unit) or bool(_LISTED_SUFFIX.fullmatch(" " + unit if unit else ""))
    is_letter = is_attached and len(first) == 1 and not is_money
    is_listed &= bool(power) or not is_letter
    return Affix(standard_unit(unit), power, _is_currency(unit), is_listed, is_letter)


def standard_unit(unit: str) -> str:
    """One spelling for `lb`, `Lbs` and `lbs.`. Case is kept where it tells mW from MW, or Gb from GB."""
    unit = unit.removesuffix(".")
    if not (_is_currency(unit) or re.match(r"[mM][A-Z][a-z]*$|[kKMGT][bB]$", unit)):
        unit = re.sub(r"(?<=[a-z]{2})s$", "", unit.lower())
    return _SAME_UNIT.get(unit, unit)


def _is_currency(text: str) -> bool:
    return re.fullmatch(CURRENCY, text) is not None
