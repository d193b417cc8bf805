"""Cells as text: decoding, tidying, and the markers that mean "missing"."""

from collections.abc import Collection, Iterator
from typing import IO

import charset_normalizer
import polars as pl

from sapwood.files.source import option
from sapwood.runtime.errors import DataError

MISSING = (
    *("NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "?", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
# These are real categories in a column of words, so they mean missing only among numbers and dates.
MISSING_AMONG_VALUES = ("none", "nil", "missing", "na", "n/a", "n.a.", "nan", "-nan", "null", "-", "--", ".")

# What a column is called while it is worked on, since polars takes a name such as ^a$ for a pattern.
CELLS = "cells"

_OUTER_SPACE = " \t\r\n\0\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file, with every kind of line end made a newline."""
    if encoding is not None:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError:
            raise DataError(f"{name} is not text in {encoding}: pass another {option('encoding')}.") from None
    else:
        # A table is not prose: judged as prose, one of prices in € and £ is refused or taken for cp1252.
        matches = charset_normalizer.from_bytes(
            data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100
        )
        match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
        text = "" if match is None else str(match)
        if match is None or "\0" in text[:4]:
            raise DataError(
                f"{name} is neither Parquet, xlsx nor text in UTF-8, UTF-16 or Windows-1252: if it is text "
                f"in another encoding, pass {option('encoding')}."
            )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def blocks_of_lines(file: IO[bytes], size: int) -> Iterator[tuple[bytes, bool]]:
    """Whole lines, about `size` bytes at a time, and whether they are the last."""
    block = file.read(size)
    while more := file.read(size):
        end = block.rfind(b"\n") + 1
        if end:
            yield block[:end], False
        block = block[end:] + more
    yield block, True


def trimmed(cells: pl.Expr) -> pl.Expr:
    """Cells without their outer spaces; a cell of nothing else is null."""
    inner = cells.str.strip_chars(_OUTER_SPACE)
    return pl.when(inner != "").then(inner)


def tidied(cells: pl.Series) -> pl.Series:
    """Cells in which text that looks the same is the same: one kind of space, one form of each accent."""
    if cells.str.len_bytes().sum() == cells.str.len_chars().sum():  # all ASCII
        return cells
    return cells.str.replace_all("[\u00a0\u2007\u2009\u202f]", " ").str.normalize("NFC")


def blanked(cells: pl.Series, where: pl.Series) -> pl.Series:
    """The cells with null wherever `where` is true."""
    return cells.set(where.fill_null(False), None) if where.any() else cells


def without_markers(cells: pl.Series, chosen: Collection[str] | None) -> pl.Series:
    """Markers that the user chose, such as -999, hold in any format and however the number is spelled."""
    markers = pl.Series(list(chosen or ()), dtype=pl.String)
    if len(markers) and cells.dtype.is_numeric():
        return blanked(cells, cells.cast(pl.Float64).is_in(markers.cast(pl.Float64, strict=False).implode()))
    if len(markers) and cells.dtype == pl.String:
        return blanked(cells, cells.is_in(markers.implode()))
    return cells
