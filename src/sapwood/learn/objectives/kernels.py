"""What the objectives' kernels share. An empty `weight` means that every row weighs 1."""

import sys

import numpy as np

from sapwood.data.labels import Labels
from sapwood.grow.histogram.sums import joined
from sapwood.runtime.compiler.jit import kernel

_LOG2_E = 1.4426950408889634
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is left in the low bits
_NO_WEIGHT = np.empty(0)
_HIGH_HALF = int(sys.byteorder == "little")


def weights_for_kernel(labels: Labels, rows: slice = slice(None)) -> np.ndarray:
    return _NO_WEIGHT if labels.weight is None else labels.weight[rows]


def pack_gradients(gradient: np.ndarray, hessian: np.ndarray, out: np.ndarray) -> None:
    """Store as `store_gradient` does. A negative hessian counts as 0."""
    with np.errstate(over="ignore"):  # the booster refuses infinite gradients by name
        halves = [np.ascontiguousarray(own, np.float32) for own in (gradient, hessian)]
    for lines in zip(*halves, out, strict=True):
        _pack(*lines)


@kernel
def _pack(gradient: np.ndarray, hessian: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        store_gradient(out, row, gradient[:0], gradient[row], 0.0 if hessian[row] <= 0 else hessian[row])


def unpack_gradients(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    halves = packed.view(np.float32)
    return halves[..., _HIGH_HALF::2], halves[..., 1 - _HIGH_HALF :: 2]


@kernel(inner=True)
def fast_exp(value: float) -> float:
    """The exponential to float32 precision: it vectorises, and gives the same bits on every machine."""
    power = min(max(value, -700.0), 700.0) * _LOG2_E
    shifted = power + _ROUNDER
    rest = (power - (shifted - _ROUNDER)) * (1 / _LOG2_E)
    square = rest * rest  # terms are paired, so that fewer multiplications wait for one another
    high = (1 / 24 + rest * (1 / 120)) + square * (1 / 720 + rest * (1 / 5040))
    series = (1 + rest) + square * (1 / 2 + rest * (1 / 6)) + square * square * high
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@kernel(inner=True)
def store_gradient(out: np.ndarray, row: int, weight: np.ndarray, gradient: float, hessian: float) -> None:
    own = weight[row] if len(weight) else 1.0
    out[row] = joined(np.float32(gradient * own).view(np.int32), np.float32(hessian * own).view(np.int32))


@kernel(inner=True)
def fast_log1p(value: float) -> float:
    """log(1 + value) for a value from 0 to 1, to about 1e-10, by the series of artanh."""
    ratio = value / (2 + value)
    square = ratio * ratio
    fourth = square * square
    even = 1 + fourth * (1 / 5 + fourth * (1 / 9 + fourth * (1 / 13 + fourth * (1 / 17))))
    odd = 1 / 3 + fourth * (1 / 7 + fourth * (1 / 11 + fourth * (1 / 15 + fourth * (1 / 19))))
    return 2 * ratio * (even + square * odd)
