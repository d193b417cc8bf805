"""Columns as numbers and as hashes, which are the same however a table is stored or cut into chunks."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl

from sapwood.files.cells.text import CELLS

_MISSING = np.uint64(0x7FF8000000000001)


def is_date(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.Date | pl.Datetime)


def is_text(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)


def is_ordered(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype in (pl.Boolean, pl.Null)


def is_whole(cells: pl.Series) -> bool:
    """By the values, since a few missing cells make floats of integers."""
    if not cells.dtype.is_numeric():
        return False
    values = as_numbers(cells)
    return bool(((values == np.floor(values)) | np.isnan(values)).all())


def as_numbers(cells: pl.Series) -> np.ndarray:
    """Of an ordered column; NaN where missing."""
    cells = cells.alias(CELLS)
    if is_date(cells):
        cells = cells.dt.epoch("us")
    return (cells.to_physical() if cells.dtype.is_temporal() else cells).cast(pl.Float64).to_numpy()


def is_missing(cells: pl.Series) -> np.ndarray:
    return np.isnan(as_numbers(cells)) if cells.dtype.is_float() else cells.alias(CELLS).is_null().to_numpy()


def cell_hashes(cells: pl.Series) -> np.ndarray:
    cells = cells.alias(CELLS)
    if is_text(cells):
        texts = cells.cast(pl.String)
        levels = texts.drop_nulls().unique().sort()
        marks = [zlib.crc32(text) << 32 | zlib.adler32(text) for text in map(str.encode, levels)]
        codes = texts.rank("dense").fill_null(0).to_numpy()
        return np.asarray(scrambled(np.array([_MISSING, *marks], np.uint64))[codes])
    values = as_numbers(cells) + 0.0  # -0.0 is 0.0
    bits = scrambled(np.where(np.isnan(values), _MISSING, values.view(np.uint64)))
    if cells.dtype.is_integer() and (is_rounded := np.abs(values) > 2**53).any():
        bits += (cells % 4096).fill_null(0).to_numpy().astype(np.uint64) * is_rounded
    return bits


def scrambled(bits: np.ndarray, salt: int = 0) -> np.ndarray:
    """The SplitMix64 finaliser."""
    bits = bits.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ bits >> np.uint64(31))


def hash_terms(columns: Iterable[pl.Series]) -> Iterable[np.ndarray]:
    """Each column's term in the sum that is a row's hash."""
    return (scrambled(cell_hashes(cells), position) for position, cells in enumerate(columns))


def row_hashes(columns: Iterable[pl.Series]) -> np.ndarray:
    return np.asarray(sum(hash_terms(columns)))


def codes_of(hashes: np.ndarray) -> np.ndarray:
    """A number from 0 for each distinct value."""
    return np.unique(hashes, return_inverse=True)[1]


def n_repeats(hashes: np.ndarray) -> int:
    """How many entries equal an earlier one."""
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def draws_for(numbers: np.ndarray, salt: int) -> np.ndarray:
    """A draw in [0, 1) for each position or hash."""
    return np.asarray((scrambled(numbers, salt) >> np.uint64(11)) * 2.0**-53)


def shuffled(values: np.ndarray, salt: int) -> np.ndarray:
    return np.asarray(values[np.argsort(scrambled(np.arange(len(values)), salt))])
