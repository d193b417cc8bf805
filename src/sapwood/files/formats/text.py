"""From the bytes of a text file to its lines."""

import logging
from collections.abc import Iterator
from typing import IO

from bs4.dammit import UnicodeDammit

from sapwood.files.formats.compression import check_held
from sapwood.files.source import option
from sapwood.runtime.errors import DataError

_USUAL_ENCODINGS = ("utf-8", "windows-1252")

# It would print that it replaced characters, for a file that is then refused.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file, with every kind of line end made a newline."""
    text = _in_usual_encoding(data, name) if encoding is None else _in_named_encoding(data, name, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _in_usual_encoding(data: bytes, name: str) -> str:
    decoded = UnicodeDammit(data, user_encodings=_USUAL_ENCODINGS)
    text, marked = decoded.unicode_markup or "", decoded.detector.sniffed_encoding
    # The library never fails: past these encodings it guesses, and that would garble names silently.
    is_guess = decoded.original_encoding not in ([marked] if marked else _USUAL_ENCODINGS)
    if text and (is_guess or decoded.contains_replacement_characters or "\0" in text[:4]):
        raise DataError(
            f"{name} is neither Parquet, xlsx nor text in UTF-8, UTF-16 or Windows-1252: if it is text "
            f"in another encoding, pass {option('encoding')}."
        )
    return text


def _in_named_encoding(data: bytes, name: str, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise DataError(f"{name} is not text in {encoding}: pass another {option('encoding')}.") from None


def blocks_of_lines(file: IO[bytes], size: int, name: str) -> Iterator[tuple[bytes, bool]]:
    """Whole lines, about `size` bytes at a time, and whether they are the last."""
    block = bytearray(file.read(size))
    searched = 0
    while more := file.read(size):
        # A return that ends the block may be half of a line's end.
        end = block.rfind(b"\n", searched) + 1 or block.rfind(b"\r", searched, -1) + 1
        if end:
            yield bytes(memoryview(block)[:end]), False
            del block[:end]
        searched = len(block)
        check_held(searched, f"A line of {name}")
        block += more
    yield bytes(block), True
