"""Text in a picture: making it safe, and guessing its width."""

import html
import unicodedata
from collections.abc import Iterable

_LETTER_WIDTH = 6.7  # of the default font, in pixels


def escaped(text: str) -> str:
    """The text as markup, without the characters that XML forbids or that reorder their neighbours."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else "\ufffd" for char in text)
    return html.escape(text)


def widest(texts: Iterable[str], letter_width: float = _LETTER_WIDTH) -> float:
    """The pixels that the longest text takes. An East Asian character is two letters wide."""
    lengths = (sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text) for text in texts)
    return letter_width * max(lengths, default=0)
