"""Sums of floats with no rounding, so that their order and grouping cannot matter."""

from fractions import Fraction

import numpy as np

from sapwood.runtime.jit import kernel

_HALF = 26  # a mantissa is added in two halves, each of which can be summed 2**36 times in an int64
_EXPONENTS = 2048


def exact_sum(values: np.ndarray) -> Fraction:
    """The sum of float64 values; infinities and NaN count as huge numbers."""
    by_exponent = np.zeros(_EXPONENTS + _HALF, np.int64)
    _add_mantissas(np.array(values, np.float64).reshape(-1).view(np.int64), by_exponent)
    used = np.flatnonzero(by_exponent)
    total = sum(part << shift for part, shift in zip(by_exponent[used].tolist(), used.tolist(), strict=True))
    return Fraction(total, 1 << 1075)


@kernel
def _add_mantissas(bits: np.ndarray, by_exponent: np.ndarray) -> None:
    for index in range(len(bits)):
        exponent = bits[index] >> 52 & _EXPONENTS - 1
        mantissa = bits[index] & (1 << 52) - 1 | (exponent > 0) << 52
        mantissa, exponent = -mantissa if bits[index] < 0 else mantissa, max(exponent, 1)
        by_exponent[exponent] += mantissa & (1 << _HALF) - 1
        by_exponent[exponent + _HALF] += mantissa >> _HALF
