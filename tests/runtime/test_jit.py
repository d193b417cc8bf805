from typing import NamedTuple

import numpy as np
import pytest

from sapwood.runtime import progress
from sapwood.runtime.compiler.intrinsics import leading_zeros, trailing_zeros
from sapwood.runtime.compiler.jit import kernel


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


class Nested(NamedTuple):
    is_on: bool
    pair: Pair
    scale: float
    out: np.ndarray


@kernel(inner=True)
def product(pair, row):
    return pair.first[row] * pair.second[row]


@kernel
def fill(nested):
    held = Pair(nested.pair.first, nested.pair.second)
    for row in range(len(nested.out) if nested.is_on else 0):
        moved = Pair(nested.pair.first[row:], nested.pair.second[row:])
        nested.out[row] = nested.scale * product(nested.pair, row) + product(moved, 0) + product(held, 0)
        held = moved


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_given_and_made_tuples_read_as_in_python(dtype):
    first, second = np.random.default_rng(0).integers(1, 99, (2, 20)).astype(dtype)
    nested = Nested(False, Pair(first, second), 0.5, np.zeros(20))
    fill(nested)
    assert not nested.out.any()
    fill(nested._replace(is_on=True))
    products = first * second
    assert nested.out.tolist() == (1.5 * products + np.append(products[0], products[:-1])).tolist()


def test_the_bar_counts_up_to_every_function_of_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    inner, shown = kernel(inner=True)(lambda value: value + 1), []
    token = progress.compiling.set(lambda *counts: shown.append(counts))
    try:
        assert kernel(lambda value: inner(value) * 2)(1) == 4
    finally:
        progress.compiling.reset(token)
    done, total = shown[0]
    assert shown == [(done, total), (done + 1, total), (done + 2, total)]
    assert total == done + 2


@kernel
def zeros_at_both_ends(word):
    return leading_zeros(word), trailing_zeros(word)


@pytest.mark.parametrize("word", [0, 1, 40, 2**32, 2**63, 2**64 - 1])
def test_zero_bits_are_counted_as_in_the_written_number(word):
    bits = f"{word:064b}"
    assert zeros_at_both_ends(np.uint64(word)) == (64 - len(bits.lstrip("0")), 64 - len(bits.rstrip("0")))
