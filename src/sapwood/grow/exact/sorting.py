"""Sorting keys by rank, stably and with no unpredictable branch."""

from typing import Any

import numpy as np

from sapwood.runtime.compiler.intrinsics import count_smaller
from sapwood.runtime.compiler.jit import kernel

_FEW_BITS = 7
_FEW = 2**_FEW_BITS
_MAX_DIGIT_BITS = 11

N_COUNTS = 2**_MAX_DIGIT_BITS


@kernel(inner=True)
def sort_keys(source: np.ndarray, target: np.ndarray, low: int, high: int, counts: np.ndarray) -> None:
    """Sort `source`, whose ranks run from `low` to `high`, into `target`; `source` is overwritten."""
    n_keys = len(source)
    if n_keys <= _FEW and high - low < 2 ** (31 - _FEW_BITS):
        places = counts[_FEW:]
        for index in range(n_keys):
            counts[index] = ((source[index] >> 32) - low) << _FEW_BITS | index
        for first in range(0, n_keys, 16):
            count_smaller(counts, n_keys, first, places)
        for index in range(n_keys):
            target[np.uint32(places[index])] = source[index]
        return
    n_bits, max_bits = 1, 8
    while (high - low) >> n_bits:
        n_bits += 1
    while max_bits < _MAX_DIGIT_BITS and n_keys >> (max_bits - 1):
        max_bits += 1
    n_passes = (n_bits + max_bits - 1) // max_bits
    digit_bits = (n_bits + n_passes - 1) // n_passes
    if n_passes % 2 == 0:
        for index in range(n_keys):
            target[index] = source[index]
        source, target = target[:n_keys], source
    for done in range(n_passes):
        _radix_pass(source, target, low << 32, 32 + done * digit_bits, counts[: 1 << digit_bits])
        source, target = target[:n_keys], source


@kernel(inner=True)
def _radix_pass(source: np.ndarray, target: np.ndarray, offset: int, shift: int, counts: np.ndarray) -> None:
    """Keys are read four at a time, for the reason given in `four_from`."""
    mask, reached, n_whole = (len(counts) - 1) & (N_COUNTS - 1), 0, len(source) // 4 * 4
    for digit in range(len(counts)):
        counts[digit] = 0
    for index in range(0, n_whole, 4):
        a, b, c, d = four_from(source, index)
        counts[(a - offset) >> shift & mask] += 1
        counts[(b - offset) >> shift & mask] += 1
        counts[(c - offset) >> shift & mask] += 1
        counts[(d - offset) >> shift & mask] += 1
    for key in source[n_whole:]:
        counts[(key - offset) >> shift & mask] += 1
    for digit in range(len(counts)):
        counts[digit], reached = reached, reached + counts[digit]
    for index in range(0, n_whole, 4):
        a, b, c, d = four_from(source, index)
        first = _take_place(counts, (a - offset) >> shift & mask)
        second = _take_place(counts, (b - offset) >> shift & mask)
        third = _take_place(counts, (c - offset) >> shift & mask)
        fourth = _take_place(counts, (d - offset) >> shift & mask)
        target[first], target[second], target[third], target[fourth] = a, b, c, d
    for key in source[n_whole:]:
        target[_take_place(counts, (key - offset) >> shift & mask)] = key


@kernel(inner=True)
def _take_place(counts: np.ndarray, digit: int) -> np.uint32:
    place = counts[digit]
    counts[digit] = place + 1
    return np.uint32(place)


@kernel(inner=True)
def four_from(array: np.ndarray, index: int) -> tuple[Any, Any, Any, Any]:
    """Where speculative store bypass is off, a load waits for all earlier stores' addresses."""
    return (
        array[np.uint64(index)],
        array[np.uint64(index + 1)],
        array[np.uint64(index + 2)],
        array[np.uint64(index + 3)],
    )
