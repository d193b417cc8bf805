"""Sums of floats with no rounding, so that their order and grouping cannot matter."""

from fractions import Fraction

import numpy as np

from sapwood.runtime.compiler.jit import kernel

_HALF = 26  # a mantissa is added in two halves, each of which can be summed 2**35 times in an int64
_EXPONENTS = 2048
_BITS = _EXPONENTS + 96


def exact_sum(values: np.ndarray) -> Fraction:
    """The sum of float64 values; infinities and NaN count as huge numbers."""
    return Fraction(scaled_sum(values), 1 << 1075)


def scaled_sum(values: np.ndarray) -> int:
    """`exact_sum` times 2**1075, which is a whole number."""
    digits = np.zeros(_BITS // 8, np.uint8)
    _add_mantissas(
        np.require(values, np.float64, ["C", "W"]).reshape(-1).view(np.int64),
        np.zeros(_BITS, np.int64),
        digits,
    )
    return int.from_bytes(digits.data, "little", signed=True)


@kernel
def _add_mantissas(bits: np.ndarray, by_exponent: np.ndarray, digits: np.ndarray) -> None:
    for index in range(len(bits)):
        exponent = bits[index] >> 52 & _EXPONENTS - 1
        mantissa = bits[index] & (1 << 52) - 1 | (exponent > 0) << 52
        mantissa, exponent = -mantissa if bits[index] < 0 else mantissa, max(exponent, 1)
        by_exponent[np.uint64(exponent)] += mantissa & (1 << _HALF) - 1
        by_exponent[np.uint64(exponent + _HALF)] += mantissa >> _HALF
    carry = 0
    for byte in range(len(digits)):
        digit = 0
        for bit in range(8):
            carry += by_exponent[8 * byte + bit]
            digit, carry = digit | (carry & 1) << bit, carry >> 1
        digits[byte] = digit
