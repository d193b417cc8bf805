"""Packing features of few bins into shared bytes, so that one store updates their joint histogram.

A byte is a number in mixed radix, with a digit for each of its features: the bin, or one past the last bin
for a missing value. Each feature's own sums are added up from the joint ones, exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel
from sapwood.table.bins import MISSING_BIN

# Every joint cell is read again for each node, which only so many of the table's rows repay.
_ROWS_PER_CELL = 32
# A feature joins only one of the latest bytes, so that a range of features lies in a short range of bytes.
_OPEN_BYTES = 8


class Packing(NamedTuple):
    """Byte `b` of a row holds the features `members[starts[b] : starts[b + 1]]`, highest digit first.

    A feature that is alone in its byte keeps its bins as they are.
    """

    members: np.ndarray
    starts: np.ndarray
    n_cells: np.ndarray  # for each byte, the product of its radices
    byte_of: np.ndarray  # for each feature
    radices: np.ndarray


def choose_packing(columns: np.ndarray, offsets: np.ndarray) -> Packing:
    """Put each feature of `columns` (features x rows) in the first open byte that has room."""
    radices, max_cells = np.diff(offsets), min(256, columns.shape[1] // _ROWS_PER_CELL)
    for feature in np.flatnonzero(radices - 1 <= max_cells // 2).tolist():
        radices[feature] -= columns[feature].max() != MISSING_BIN
    n_cells: list[int] = []
    byte_of = np.empty(len(radices), np.int64)
    for feature, radix in enumerate(radices.tolist()):
        open_bytes = range(max(len(n_cells) - _OPEN_BYTES, 0), len(n_cells) if radix < max_cells else 0)
        byte = byte_of[feature] = next(
            (at for at in open_bytes if n_cells[at] * radix <= max_cells), len(n_cells)
        )
        if byte == len(n_cells):
            n_cells.append(1)
        n_cells[byte] *= radix
    members = np.lexsort((radices, byte_of))  # the lowest digit needs no unpacking, so it is the largest
    starts = np.searchsorted(byte_of[members], np.arange(len(n_cells) + 1))
    return Packing(members, starts, np.array(n_cells, np.int64), byte_of, radices)


@kernel(inner=True)
def pack_rows(packing: Packing, byte: int, columns: np.ndarray, first: int, packed: np.ndarray) -> None:
    """Fill `packed` with one byte of each row from `first` on."""
    members = packing.members[packing.starts[byte] : packing.starts[byte + 1]]
    for row in range(len(packed)):
        packed[row] = 0
    for feature in members:
        bins, radix = columns[feature, first:], np.uint8(packing.radices[feature])
        highest = np.uint8(packing.radices[feature] - 1 if len(members) > 1 else MISSING_BIN)
        for row in range(len(packed)):
            packed[row] = np.uint8(packed[row] * radix) + min(bins[row], highest)


@kernel(inner=True)
def take_digit(joint: np.ndarray, n_lower: Any, radix: int, is_narrow: bool, own: np.ndarray) -> None:
    """Write the highest digit's sums to `own`, and fold `joint` to the other digits' `n_lower` cells."""
    n_words = n_lower if is_narrow else 2 * n_lower
    for digit in range(radix):
        block, first, second = joint[digit * n_words : (digit + 1) * n_words], 0, 0
        if is_narrow:
            for cell in range(n_lower):
                first += block[cell]
            own[digit] = first
        else:
            for cell in range(n_lower):
                first, second = first + block[2 * cell], second + block[2 * cell + 1]
            own[2 * digit], own[2 * digit + 1] = first, second
        for word in range(n_words if digit else 0):
            joint[word] += block[word]
            block[word] = 0
