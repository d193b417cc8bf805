"""Shallow trees, bit-sliced: one vector instruction applies a split to 512 rows.

A set of rows is a bitset, in which row `64 * bit + byte` has that bit of that byte. So a transpose within
each byte turns 512 bytes, one a row, into a bitset for each of their 8 bits, and turns them back.
"""

import functools
import operator

import numpy as np

from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import Symbol, VectorArray, on_vectors

SLICE_ROWS = 512
LEAVES_PER_GROUP = 8

TEST = np.dtype(
    [
        ("line", np.int32),
        ("category_set", np.int32),  # -1 for a number
        ("missing_left", np.int32),
        ("first_right_bin", np.int32),
    ]
)
SPLIT = np.dtype([("node", np.uint32), ("test", np.uint32)])
"""A tree's split `k` has children `2k + 2` and `2k + 3`. The root is node 1, and node 0 has no rows."""

# A line's bitsets: the rows whose bin's high 4 bits are at least 0, 1, ... 16, the same for the low 4, and
# the rows that may go right if missing values do and if they do not.
_HIGH, _LOW, _MAY_GO_RIGHT, N_SCRATCH = 0, 17, 34, 36


def _transposed(bitsets: list[Symbol]) -> list[Symbol]:
    """In each byte, bit `i` of bitset `j` becomes bit `j` of bitset `i` (Warren, Hacker's Delight, 7-3)."""
    for shift, mask in ((4, 0x0F0F0F0F0F0F0F0F), (2, 0x3333333333333333), (1, 0x5555555555555555)):
        for low in (index for index in range(8) if not index & shift):
            swapped = (bitsets[low] >> shift ^ bitsets[low + shift]) & mask
            bitsets[low], bitsets[low + shift] = (
                bitsets[low] ^ swapped << shift,
                bitsets[low + shift] ^ swapped,
            )
    return bitsets


def _at_least(bits: list[Symbol]) -> list[Symbol]:
    """The rows whose number, given from its lowest bit up, is at least 1, 2, and so on."""
    *rest, top = bits
    lower = _at_least(rest) if rest else []
    return [*(top | own for own in lower), top, *(top & own for own in lower)]


@on_vectors
def _slice_line(bins: VectorArray, scratch: VectorArray) -> None:
    bits = _transposed([bins[index] for index in range(8)])
    high, low = _at_least(bits[4:]), _at_least(bits[:4])
    for first, sets in ((_HIGH, high), (_LOW, low)):
        for index, rows in enumerate([-1, *sets, 0]):
            scratch[first + index] = rows  # type: ignore[assignment]
    scratch[_MAY_GO_RIGHT], scratch[_MAY_GO_RIGHT + 1] = -1, ~(high[-1] & low[-1])


@on_vectors
def _test_number(
    scratch: VectorArray, high: Symbol, low: Symbol, missing_left: Symbol, right: VectorArray, test: Symbol
) -> None:
    above = scratch[high + _HIGH + 1] | scratch[high + _HIGH] & scratch[low + _LOW]
    right[test] = above & scratch[missing_left + _MAY_GO_RIGHT]


@on_vectors
def _test_category(
    bins: VectorArray, sets: VectorArray, at: Symbol, right: VectorArray, test: Symbol
) -> None:
    members, values = sets.halves(at)[0], bins.halves()
    for half in range(2):  # few processors can look up 64 bytes at once
        left = (values[2 * bit + half].bytes_in(members) & 0x0101010101010101 << bit for bit in range(8))
        right.halves(test)[half] = ~functools.reduce(operator.or_, left)


@on_vectors
def _start(reach: VectorArray, bits: VectorArray) -> None:
    reach[0], reach[1] = 0, -1
    for bit in range(8):
        bits[bit] = 0


@on_vectors
def _split(reach: VectorArray, node: Symbol, right: VectorArray, test: Symbol, child: Symbol) -> None:
    rows, goes_right = reach[node], right[test]
    reach[child], reach[child + 1] = rows & ~goes_right, rows & goes_right


@on_vectors
def _number_group(reach: VectorArray, bits: VectorArray, *nodes: Symbol) -> None:
    """Give 8 leaves' rows the low 3 bits of their leaves' numbers, and put all those rows in `bits[8]`."""
    a, b, c, d, e, f, g, h = (reach[node] for node in nodes)
    odd, upper = b | d | f | h, e | f | g | h
    bits[0], bits[1], bits[2] = bits[0] | odd, bits[1] | c | d | g | h, bits[2] | upper
    bits[8] = a | c | odd | upper


@on_vectors
def _set_bit(bits: VectorArray, bit: Symbol) -> None:
    bits[bit] |= bits[8]


@on_vectors
def bits_to_bytes(bits: VectorArray, found: VectorArray) -> None:
    for index, rows in enumerate(_transposed([bits[bit] for bit in range(8)])):
        found[index] = rows


@kernel(inner=True)
def run_tests(
    tests: np.ndarray,
    sets: np.ndarray,
    binned: np.ndarray,
    first: int,
    scratch: np.ndarray,
    right: np.ndarray,
) -> None:
    """For each test, find which of the SLICE_ROWS rows from `first` go right. A line's tests are together."""
    sliced = -1
    for index in range(len(tests)):
        test = tests[index]
        if test.category_set >= 0:
            _test_category(binned[test.line, first:], sets, test.category_set, right, index)
            continue
        if test.line != sliced:
            _slice_line(binned[test.line, first:], scratch)
            sliced = test.line
        _test_number(
            scratch, test.first_right_bin >> 4, test.first_right_bin & 15, test.missing_left, right, index
        )


@kernel(inner=True)
def number_leaves(
    splits: np.ndarray,
    groups: np.ndarray,
    right: np.ndarray,
    reach: np.ndarray,
    scratch: np.ndarray,
    found: np.ndarray,
) -> None:
    """Write a byte for each row: the position of its leaf in `groups`, which lists one tree's leaves."""
    _start(reach, scratch)
    for index in range(len(splits)):
        _split(reach, splits[index].node, right, splits[index].test, 2 * index + 2)
    for index in range(len(groups)):
        own = groups[index]
        _number_group(reach, scratch, own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7])
        for bit in range(5):
            if index >> bit & 1:
                _set_bit(scratch, 3 + bit)
    bits_to_bytes(scratch, found)
