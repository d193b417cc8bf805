"""Choosing how a round's gradients are rounded and sampled, from statistics of the whole table."""

import math
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.gradients import TreeSpec
from sapwood.grow.histogram.sums import NARROW_BITS, WIDE_BITS
from sapwood.learn.boosting.params import TreeParams
from sapwood.learn.objectives.base import Objective
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import DataError

_MIN_NARROW_ROWS = 2**13
# Narrow sums need a typical gradient, and a typical hessian, to be within this many halvings of the largest.
_MAX_NARROW_HALVINGS = 9
_FIXED_POINT, _MAX_FIXED = 2.0**22, np.float32(2.0**30)
_FROM_BITS, _AS_FLOATS = Struct("2i").pack, Struct("2f").unpack
# In sampling, the hessians together count this much beside the gradients, so that every row has a chance.
_HESSIAN_SHARE = 0.5
_LARGEST, _BITS, _TOTAL, _SQUARES = range(4)


class _Sizes(NamedTuple):
    """Of one output's absolute gradients, or of its hessians. `typical` is near their geometric mean."""

    largest: float
    typical: float
    mean: float
    mean_square: float


def gradient_stats(gradients: np.ndarray, rows: slice) -> np.ndarray:
    """Whole numbers for `merge_stats`: (largest bits, sum of bits, sum, sum of squares) x outputs x 2."""
    stats = np.empty((4, len(gradients), 2), np.int64)
    _measure(gradients, rows.start, rows.stop, stats)
    return stats


def merge_stats(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    merged = one + other
    merged[_LARGEST] = np.maximum(one[_LARGEST], other[_LARGEST])
    return np.asarray(merged)


def check_finite(stats: np.ndarray) -> None:
    if stats[_LARGEST].max() >= 0x7F800000:
        raise diverged()


def diverged(sign: str = "its gradients are no longer finite") -> DataError:
    return DataError(f"The fit diverged, for {sign}; lower learning_rate.")


def tree_specs(
    stats: np.ndarray, n_rows: int, seed: int, params: TreeParams, objectives: list[Objective]
) -> list[TreeSpec]:
    """A spec for each output."""
    specs, width, share = [], objectives[0].n_outputs, 1 / (n_rows * _FIXED_POINT)
    for output, by_kind in enumerate(stats.transpose(1, 2, 0).tolist()):
        gradient, hessian = (
            _Sizes._make((*_AS_FLOATS(_FROM_BITS(largest, bits // n_rows)), total * share, squares * share))
            for largest, bits, total, squares in by_kind
        )
        if not math.isfinite(gradient.largest + hessian.largest):
            raise diverged()
        specs.append(_tree_spec(output, seed, gradient, hessian, n_rows, params, objectives[output // width]))
    return specs


def _tree_spec(
    output: int,
    seed: int,
    gradient: _Sizes,
    hessian: _Sizes,
    n_rows: int,
    params: TreeParams,
    objective: Objective,
) -> TreeSpec:
    per_gradient = per_hessian = 0.0
    dispersion = hessian.mean and gradient.mean_square / hessian.mean
    if params.samples_by_gradient and params.subsample < 1 and gradient.mean > 0 and hessian.mean > 0:
        per_gradient = params.subsample / (1 + _HESSIAN_SHARE) / gradient.mean
        per_hessian = params.subsample * _HESSIAN_SHARE / (1 + _HESSIAN_SHARE) / hessian.mean
        gradient, hessian = _after_sampling(gradient, per_gradient), _after_sampling(hessian, per_hessian)
    is_even = all(own.typical * 2**_MAX_NARROW_HALVINGS >= own.largest for own in (gradient, hessian))
    bits = NARROW_BITS if is_even and n_rows >= _MIN_NARROW_ROWS else WIDE_BITS
    return TreeSpec(
        output,
        seed,
        2.0 ** (bits - math.frexp(gradient.largest)[1]),
        2.0 ** (bits - math.frexp(hessian.largest)[1]),
        bits == NARROW_BITS,
        float(params.subsample),
        per_gradient,
        per_hessian,
        dispersion,
        objective.step_unit,
        objective.max_step,
        float(params.learning_rate),
    )


def _after_sampling(sizes: _Sizes, per_unit: float) -> _Sizes:
    """A row that is drawn with a chance under 1 is reweighed to at most `1 / per_unit`, rounding aside."""
    return sizes._replace(largest=max(sizes.largest, 1.001 / per_unit), typical=sizes.mean)


@kernel
def _measure(gradients: np.ndarray, start: int, stop: int, stats: np.ndarray) -> None:
    for output in range(len(gradients)):
        pairs = gradients[output, start:stop]
        max_gradient = max_hessian = np.int32(0)
        gradient_bits = hessian_bits = gradient_total = hessian_total = squares = 0
        for row in range(len(pairs)):
            gradient, hessian = np.int32(pairs[row] >> 32 & 0x7FFFFFFF), np.int32(pairs[row] & 0x7FFFFFFF)
            max_gradient, max_hessian = max(max_gradient, gradient), max(max_hessian, hessian)
            gradient_bits += np.uint32(gradient)  # type: ignore[assignment]
            hessian_bits += np.uint32(hessian)  # type: ignore[assignment]
            size = np.int32(gradient).view(np.float32)
            gradient_total += _fixed(size)
            hessian_total += _fixed(np.int32(hessian).view(np.float32))
            squares += _fixed(size * size)
        stats[_LARGEST, output, 0], stats[_LARGEST, output, 1] = max_gradient, max_hessian
        stats[_BITS, output, 0], stats[_BITS, output, 1] = gradient_bits, hessian_bits
        stats[_TOTAL, output, 0], stats[_TOTAL, output, 1] = gradient_total, hessian_total
        stats[_SQUARES, output, 0], stats[_SQUARES, output, 1] = squares, 0


@kernel(inner=True)
def _fixed(size: np.float32) -> Any:
    scaled = size * np.float32(_FIXED_POINT)
    return np.uint32(np.int32(scaled if scaled < _MAX_FIXED else _MAX_FIXED))
