"""From float gradients to the whole numbers that histograms sum, and the draw of a tree's rows.

Every draw is a hash of a seed and a row's number in the whole table, so none depends on how rows are divided.
"""

from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.sums import NARROW_GRADIENT_SHIFT, NARROW_HESSIAN_SHIFT, joined
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.seeds import mix

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is left in the low bits


class TreeSpec(NamedTuple):
    """What starts and ends one tree.

    The scales turn gradients and hessians into whole numbers, which `is_narrow` rounds at random, without
    bias (Shi and others, 2022). A row is drawn with probability `subsample`, or, where `per_gradient` is
    not 0, with `per_gradient * |gradient| + per_hessian * hessian`, and then weighs the inverse of that
    (minimal variance sampling; Ibragimov and Gusev, 2019). `dispersion` is the gradients' mean square over
    the hessians' mean: what one split gains by chance. A leaf's Newton step is multiplied by `step_unit`,
    held within `max_step`, and multiplied by `learning_rate`.
    """

    output: int
    seed: int
    gradient_scale: float
    hessian_scale: float
    is_narrow: bool
    subsample: float
    per_gradient: float
    per_hessian: float
    dispersion: float
    step_unit: float
    max_step: float
    learning_rate: float


class RowNumbers(NamedTuple):
    """Row `i` is row `first + numbers[i]` of the whole table, or `first + i` where `numbers` is empty."""

    numbers: np.ndarray
    first: int


@kernel(inner=True)
def _hash(seed: Any, number: Any) -> Any:
    """32 bits (the MurmurHash3 finaliser). Unlike `mix`, it vectorises."""
    bits = np.uint32(np.uint32(number) * np.uint32(0x9E3779B1) + seed)
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(16)) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ bits >> np.uint32(13)) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ bits >> np.uint32(16))


@kernel(inner=True)
def _unpacked(pair: Any) -> tuple[Any, Any]:
    return np.int32(pair >> 32).view(np.float32), np.int32(pair).view(np.float32)


@kernel(inner=True)
def _quantise(spec: TreeSpec, gradients: np.ndarray, draws: np.ndarray, packs: bool) -> None:
    """Replace each row's two float32 values by whole numbers; a hessian is at least 1."""
    noise = 2.0**-8 if spec.is_narrow else 0.0
    gradient_shift, hessian_shift = (NARROW_GRADIENT_SHIFT, NARROW_HESSIAN_SHIFT) if packs else (32, 0)
    for row in range(len(gradients)):
        gradient, hessian = _unpacked(gradients[row])
        gradient = gradient * spec.gradient_scale + (np.int32(draws[row] & 255) - 127.5) * noise
        hessian = max(hessian * spec.hessian_scale + (np.int32(draws[row] >> 8 & 255) - 127.5) * noise, 1.0)
        whole_gradient = np.float64(gradient + _ROUNDER).view(np.int64)
        whole_hessian = np.float64(hessian + _ROUNDER).view(np.int64) & 0xFFFFFFFF
        gradients[row] = whole_gradient << gradient_shift | whole_hessian << hessian_shift | np.int64(packs)


@kernel(inner=True)
def _draw_by_gradient(spec: TreeSpec, gradients: np.ndarray, draws: np.ndarray) -> None:
    """Reweigh the rows, and leave in the top half of each draw whether its row is drawn."""
    per_gradient, per_hessian = np.float32(spec.per_gradient), np.float32(spec.per_hessian)
    for row in range(len(gradients)):
        gradient, hessian = _unpacked(gradients[row])
        chance = min(
            max(abs(gradient) * per_gradient + hessian * per_hessian, np.float32(2.0**-16)), np.float32(1)
        )
        is_drawn = np.float32(np.int32(draws[row] >> 16)) < chance * np.float32(2.0**16)
        draws[row], weight = draws[row] & 0xFFFF | is_drawn << 16, np.float32(1) / chance
        gradients[row] = joined(
            np.float32(gradient * weight).view(np.int32), np.float32(hessian * weight).view(np.int32)
        )


@kernel(inner=True)
def prepare_rows(
    spec: TreeSpec, gradients: np.ndarray, numbers: RowNumbers, packs: bool, start: int, rows: np.ndarray
) -> int:
    """Quantise the gradients of `len(rows)` rows from `start`, list those that are drawn, and count them.

    `packs` says whether a narrow row is stored as it is summed, or else `joined`, for wide sums.
    """
    own, listed = gradients[start : start + len(rows)], numbers.numbers[start:]
    seed, draws = np.uint32(mix(spec.seed, -1000 - spec.output)), rows
    for row in range(len(rows) if spec.is_narrow or spec.per_gradient else 0):
        draws[row] = _hash(seed, numbers.first + (listed[row] if len(listed) else start + row))
    if spec.per_gradient:
        _draw_by_gradient(spec, own, draws)
    _quantise(spec, own, draws, packs and spec.is_narrow)
    if not spec.per_gradient:
        if spec.subsample == 1:
            for row in range(len(rows)):
                rows[row] = start + row
            return len(rows)
        limit = np.int64(spec.subsample * 2.0**62)
        for row in range(len(rows)):
            number = numbers.first + (listed[row] if len(listed) else start + row)
            draws[row] = (mix(spec.seed, number) >> 1 < limit) << 16
    count = np.uint64(0)
    for row in range(len(rows)):
        is_drawn = np.uint64(draws[row] >> 16)
        rows[count] = start + row
        count += is_drawn
    return np.int64(count)  # type: ignore[return-value]
