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
    return scaled_sums(values.reshape(1, -1))[0]


def scaled_sums(lines: np.ndarray) -> list[int]:
    """The `scaled_sum` of each line."""
    digits = np.empty((len(lines), _BITS // 8), np.uint8)
    _add_lines(np.require(lines, np.float64, ["C", "W"]).view(np.int64), np.zeros(_BITS, np.int64), digits)
    return [int.from_bytes(own.data, "little", signed=True) for own in digits]


@kernel
def _add_lines(bits: np.ndarray, by_exponent: np.ndarray, digits: np.ndarray) -> None:
    for line in range(len(bits)):
        _add_mantissas(bits[line], by_exponent, digits[line])


@kernel(inner=True)
def _add_mantissas(bits: np.ndarray, by_exponent: np.ndarray, digits: np.ndarray) -> None:
    """`by_exponent` holds zeros before and after."""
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
            carry, by_exponent[8 * byte + bit] = carry + by_exponent[8 * byte + bit], 0
            digit, carry = digit | (carry & 1) << bit, carry >> 1
        digits[byte] = digit
