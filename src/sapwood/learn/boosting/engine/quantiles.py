"""Weighted quantiles of each leaf's residuals, found a byte at a time by counting, so shards can share it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel

RESIDUAL_KINDS = ("signed", "absolute", "nonzero_absolute")
_SIGNED, _, _NONZERO_ABSOLUTE = range(3)
_WEIGHT_LEVELS = 2.0**20
_SIGN = np.uint32(1 << 31)


class Digit(NamedTuple):
    """A request to count the byte at `shift` among keys whose higher bytes are their leaf's prefix."""

    prefixes: np.ndarray
    shift: int
    kind: int  # a position in RESIDUAL_KINDS
    output: int
    per_unit: float
    max_weight: float


def find_quantiles(count: Callable[[Digit], np.ndarray], digit: Digit, share: float) -> np.ndarray:
    """For each leaf, the least float32 residual at which the weight up to it reaches `share` of the whole."""
    prefixes, leaves = digit.prefixes, np.arange(len(digit.prefixes))
    wanted = None
    for shift in (24, 16, 8, 0):
        counts = count(digit._replace(prefixes=prefixes, shift=shift))
        reached = np.cumsum(counts, axis=1)
        if wanted is None:
            wanted = np.clip(np.ceil(reached[:, -1] * share).astype(np.int64), 1, reached[:, -1])
        digits = (reached >= wanted[:, None]).argmax(axis=1)
        wanted -= (reached - counts)[leaves, digits]
        prefixes = prefixes << 8 | digits
    keys = prefixes.astype(np.uint32)
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float32).astype(np.float64)


def count_digits(
    digit: Digit, y: np.ndarray, scores: np.ndarray, weight: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """Leaves x 256 whole-number weights."""
    counts = np.zeros((len(digit.prefixes), 256), np.int64)
    _count(digit, y, scores, weight, slots, counts)
    return counts


def sum_clipped(
    residuals: np.ndarray,
    weight: np.ndarray,
    slots: np.ndarray,
    centres: np.ndarray,
    limit: float,
    max_weight: float,
) -> np.ndarray:
    """For each leaf, as whole numbers: the weighted sum of distances from its centre, as shares of `limit`
    and clipped there, and the sum of weights."""
    levels = (
        np.ceil(weight / max_weight * _WEIGHT_LEVELS) if len(weight) else np.full(len(slots), _WEIGHT_LEVELS)
    )
    distances = np.clip((residuals - centres[slots]) / limit, -1, 1)
    return np.stack(
        [np.bincount(slots, amounts, len(centres)) for amounts in (np.rint(distances * levels), levels)]
    )


@kernel
def _count(
    digit: Digit,
    y: np.ndarray,
    scores: np.ndarray,
    weight: np.ndarray,
    slots: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(y)):
        residual = (y[row] - scores[row]) * digit.per_unit
        bits = np.int64(np.float32(residual if digit.kind == _SIGNED else abs(residual)).view(np.int32))
        key = ~bits if bits < 0 else bits + (1 << 31)  # rises with the residual
        if key >> digit.shift >> 8 == digit.prefixes[slots[row]] and (
            bits or digit.kind != _NONZERO_ABSOLUTE
        ):
            level = (
                np.ceil(weight[row] / digit.max_weight * _WEIGHT_LEVELS) if len(weight) else _WEIGHT_LEVELS
            )
            counts[slots[row], key >> digit.shift & 255] += np.int64(level)
