"""Randomness as a hash of (seed, number), so that no draw depends on who made the ones before it."""

import numbers
import secrets

import numpy as np

from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import SettingError

RandomState = int | np.random.RandomState | np.random.Generator | None


def seed_from(random_state: RandomState) -> int:
    """A non-negative 63-bit seed for a `random_state` argument."""
    if random_state is None:
        return secrets.randbits(63)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little") >> 1
    if isinstance(random_state, numbers.Integral) and random_state >= 0:
        return int(random_state) % 2**63
    raise SettingError(
        f"random_state must be None, a whole number from 0 up or a NumPy generator, not {random_state!r}."
    )


@kernel
def mix(seed: int, number: int) -> int:
    """A non-negative 63-bit hash of both arguments (the SplitMix64 finaliser); use it as a new seed."""
    bits = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64(number + 1) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel(inner=True)
def uniform(seed: int, number: int) -> float:
    """The draw in [0, 1) that belongs to `number` under `seed`."""
    return (mix(seed, number) >> 10) * 2.0**-53


def uniforms(seed: int, first: int, count: int) -> np.ndarray:
    """The draws that belong to `count` consecutive numbers from `first`."""
    draws = np.empty(count)
    _fill_uniforms(seed, first, np.empty(0, np.int64), draws)
    return draws


def uniforms_of(seed: int, numbers: np.ndarray) -> np.ndarray:
    """The draws that belong to these numbers."""
    draws = np.empty(len(numbers))
    _fill_uniforms(seed, 0, np.array(numbers, np.int64), draws)
    return draws


@kernel
def _fill_uniforms(seed: int, first: int, numbers: np.ndarray, draws: np.ndarray) -> None:
    for index in range(len(draws)):
        draws[index] = uniform(seed, numbers[index] if len(numbers) else first + index)
