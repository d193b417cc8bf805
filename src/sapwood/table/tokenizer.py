"""The tokenizers for free text. A model names its own, and SQL exports repeat it, so none ever changes.

Letters lose their case. A token is then a run of letters and digits, or one character of a script without
spaces, or one emoji or symbol. Every class is a list of code points, because Python and each database follow
their own version of Unicode.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal
from unicodedata import ucd_3_2_0 as unicode

TokenizerName = Literal["unaccented", "accented"]


def _characters(ranges: str) -> str:
    """Hexadecimal ranges such as "30-39 5F" as the inside of a regular expression's brackets."""
    return "".join("-".join(chr(int(end, 16)) for end in own.split("-")) for own in ranges.split())


def _codes(*ranges: tuple[int, int]) -> Iterator[int]:
    return (code for first, last in ranges for code in range(first, last + 1))


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)  # on first use, since these classes take milliseconds to compile


@dataclass(frozen=True)
class Tokenizer:
    """Text is composed (NFC) if `composes`, translated by `folding`, and split by `token_pattern`.

    Its terms are the tokens, each pair of neighbours joined by a space, and any matches of `run_pattern`.
    No term holds a quote, a comma or a backslash.
    """

    folding: Callable[[], dict[int, str]]
    token_pattern: str
    run_pattern: str | None = None
    composes: bool = False

    def tokens(self, text: str) -> list[str]:
        return _compiled(self.token_pattern).findall(self._folded(text))

    def terms(self, text: str) -> tuple[list[str], int]:
        """A text's terms, with repeats, and its number of tokens."""
        folded = self._folded(text)
        tokens = _compiled(self.token_pattern).findall(folded)
        runs = _compiled(self.run_pattern).findall(folded) if self.run_pattern else []
        return [*tokens, *map(" ".join, pairwise(tokens)), *runs], len(tokens)

    def is_term(self, text: str) -> bool:
        """Whether text could be a term, and so needs no escaping in a query."""
        pair = f"(?:{self.token_pattern})(?: (?:{self.token_pattern}))?"
        return _compiled("|".join(filter(None, [pair, self.run_pattern]))).fullmatch(text) is not None

    def _folded(self, text: str) -> str:
        if text.isascii():
            return text.lower()
        return (unicodedata.normalize("NFC", text) if self.composes else text).translate(self.folding())


def _folding(table: dict[int, str], form: Literal["NFKC", "NFKD"], codes: Iterator[int]) -> dict[int, str]:
    """The table, with each of the codes whose small, plain form is one other character."""
    table = table | {ord("ς"): "\N{GREEK SMALL LETTER SIGMA}"}
    for code in codes:
        plain = unicode.normalize(form, chr(code)).lower().translate(table)
        if len(plain) == 1 and plain != chr(code) and "Cn" not in map(unicode.category, chr(code) + plain):
            table[code] = plain
    return table


_CASED = ((0x41, 0x5A), (0xC0, 0x24F), (0x386, 0x556), (0x1E00, 0x1FFC))


@functools.cache
def _without_case_or_accents() -> dict[int, str]:
    return _folding(dict.fromkeys(range(0x300, 0x370), ""), "NFKD", _codes(*_CASED, (0xFF01, 0xFF5A)))


@functools.cache
def _without_case() -> dict[int, str]:
    # A soft hyphen, and the selectors of an emoji's style, change only how text is drawn.
    table = dict.fromkeys([0xAD, 0xFE0E, 0xFE0F], "") | {ord("İ"): "i"}
    return _folding(table, "NFKC", _codes(*_CASED, (0xB5, 0xB5), (0xFF01, 0xFF9D), (0xFFE0, 0xFFE6)))


# Digits, and the alphabets from Latin to Ethiopic without their commonest punctuation.
_LETTERS = _characters(
    "30-39 61-7A C0-D6 D8-F6 F8-2AF 388-587 5D0-5F2 620-669 66E-6D3 6D5-963 966-DFF 10A0-135F 13A0-167F "
    "1E00-1FFC"
)
# Accents that stay apart from their letter, vowel points, and the other alphabets.
_MORE_LETTERS = _characters(
    "AA BA 300-36F 591-5BD 5BF-5C7 1681-177F 1810-1DFF 2C00-2DFF A4D0-ABFF FB00-FDFB FE70-FEFC 10000-16FFF "
    "1D400-1D7FF 1E000-1EFFF"
)
# Thai, Lao, Tibetan, Burmese, Khmer, kana, Chinese characters and Hangul syllables.
_UNSPACED = _characters(
    "E01-EDF F40-FBC 1000-109F 1780-17D3 3041-30FF 3400-9FFF AC00-D7A3 FF66-FF9F 20000-323AF"
)
# Hangul letters outside a syllable, Bopomofo, Yi, and the signs that stand for a Chinese character.
_MORE_UNSPACED = _characters("F00 1100-11FF 17DC 3005-3007 303C 3105-31FF A000-A4CF F900-FAFF FFA0-FFDC")
_MARKS = "!?$%" + _characters("A3 20AC 2600-27BF 1F300-1FAFF")
# Emoji, arrows, currencies, operators, and all ASCII punctuation but . , ' " ` _ \ [ ] { }
_SYMBOLS = (
    "!#$%&()*+/:;<=>?@^|~"
    + _characters("A1-A9 AC AE-B3 B9 BC-BF D7 F7 61F 66A 2030 203B-203D 2047-2049 2070-2BFF 3030 303D")
    + _characters("17DB 3200-33FF FDFC FE69 1F000-1FBFF")
    + "-"
)

TOKENIZERS: dict[TokenizerName, Tokenizer] = {
    "unaccented": Tokenizer(_without_case_or_accents, f"[{_LETTERS}]+|[{_UNSPACED}{_MARKS}]"),
    # A pair tells one star from two, but only the whole run tells three from five.
    "accented": Tokenizer(
        _without_case,
        f"[{_LETTERS}{_MORE_LETTERS}]+|[{_UNSPACED}{_MORE_UNSPACED}{_SYMBOLS}]",
        f"[{_SYMBOLS}]{{3,}}",
        composes=True,
    ),
}
NEWEST_TOKENIZER: TokenizerName = "accented"


def readable(term: str) -> str:
    """A term as it would be written: a pair of symbols, or from a script without spaces, has no space."""
    joined = f"[{_UNSPACED}{_MORE_UNSPACED}{_SYMBOLS}]"
    return _compiled(f"(?<={joined}) (?={joined})").sub("", term)


def count_words(text: str) -> float:
    """Roughly how many words a reader would see. A code, an address or a number is at most one."""
    spaced = sum(piece[0].isalpha() for piece in text.split())
    return spaced if text.isascii() else max(spaced, len(_compiled(f"[{_UNSPACED}]").findall(text)) / 2)
