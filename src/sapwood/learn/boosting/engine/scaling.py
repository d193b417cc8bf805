"""Choosing how a tree's gradients are rounded and sampled, from statistics of the whole table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.grow.histogram.grower import Grower, begin
from sapwood.grow.histogram.sums import NARROW_BITS, WIDE_BITS
from sapwood.learn.boosting.params import TreeParams
from sapwood.learn.objectives.base import Objective
from sapwood.runtime.compiler.jit import from_python, kernel
from sapwood.runtime.errors import DataError
from sapwood.runtime.seeds import mix

_MIN_NARROW_ROWS = 2**13
# Narrow sums need a typical gradient, and a typical hessian, to be at least this share of the largest.
_MIN_NARROW_SHARE = 2.0**-9
_FIXED_POINT, _MAX_FIXED = 2.0**22, np.float32(2.0**30)
_INFINITY_BITS = 0x7F800000
# In sampling, the hessians together count this much beside the gradients, so that every row has a chance.
_HESSIAN_SHARE = 0.5
_MIN_HESSIAN = 1e-3
# A rounding error has a variance of at most 1/4, and the best of many cuts gains up to about 30 times that.
_ROUNDING_NOISE = 8.0
# By chance alone, the best set of categories gains about this many times the dispersion for each one.
_CATEGORY_PRICE = 2 / math.pi
_LARGEST, _BITS, _TOTAL, _SQUARES = range(4)

STATS_SHAPE = (4, 2)
"""One output's statistics: (largest bits, sum of bits, sum, sum of squares) x (gradient, hessian)."""

_OF_PARAMS = ("subsample", "learning_rate", "l1", "l2", "min_gain")
_OF_OBJECTIVE = ("gradient_unit", "hessian_unit", "step_unit", "max_step")

TREE_SETTINGS = np.dtype(
    [
        ("n_rows", np.int64),
        ("seed", np.int64),
        *((name, np.float64) for name in (*_OF_PARAMS, *_OF_OBJECTIVE)),
        ("min_child_weight", np.float64),  # NaN where `min_hessian`, in the objective's unit, holds instead
        ("min_hessian", np.float64),
        ("may_be_narrow", np.bool_),
        ("samples_by_gradient", np.bool_),
    ],
    align=True,
)


def tree_settings(params: TreeParams, objectives: Sequence[Objective], n_rows: int, seed: int) -> np.ndarray:
    """A TREE_SETTINGS for each output: what its trees share throughout a run."""
    settings = np.zeros(len(objectives), TREE_SETTINGS)
    settings["n_rows"], settings["seed"], settings["may_be_narrow"] = n_rows, seed, n_rows >= _MIN_NARROW_ROWS
    for name in _OF_PARAMS:
        settings[name] = getattr(params, name)
    for name in _OF_OBJECTIVE:
        settings[name] = [getattr(objective, name) for objective in objectives]
    settings["min_child_weight"] = math.nan if params.min_child_weight is None else params.min_child_weight
    settings["min_hessian"] = 0.0 if objectives[0].has_constant_hessian else _MIN_HESSIAN
    settings["samples_by_gradient"] = params.samples_by_gradient and params.subsample < 1
    return settings.repeat(objectives[0].n_outputs)


def gradient_stats(gradients: np.ndarray, rows: slice) -> np.ndarray:
    """Whole numbers for `merge_stats`: outputs x STATS_SHAPE."""
    stats = np.zeros((len(gradients), *STATS_SHAPE), np.int64)
    _measure(gradients, rows.start, rows.stop, stats)
    return stats


def merge_stats(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    merged = one + other
    merged[:, _LARGEST] = np.maximum(one[:, _LARGEST], other[:, _LARGEST])
    return np.asarray(merged)


def check_finite(stats: np.ndarray) -> None:
    if stats[:, _LARGEST].max() >= _INFINITY_BITS:
        raise diverged()


def diverged(sign: str = "its gradients are no longer finite") -> DataError:
    return DataError(f"The fit diverged, for {sign}; lower learning_rate.")


@kernel(inner=True)
def start_tree(grower: Grower, settings: np.ndarray, stats: np.ndarray, number: int, spec: Any) -> bool:
    """Fill in a TREE_SPEC for the tree of this number, and begin it, unless its gradients are not finite."""
    output = number % len(settings)
    if max(stats[output, _LARGEST, 0], stats[output, _LARGEST, 1]) >= _INFINITY_BITS:
        return False
    own = settings[output]
    spec.output, spec.seed = output, mix(own.seed, number // len(settings))
    spec.subsample, spec.learning_rate = own.subsample, own.learning_rate
    spec.step_unit, spec.max_step = own.step_unit, own.max_step
    _choose_scales(own, stats[output], spec)
    _scale_limits(own, spec, grower.params[0])
    begin(grower, spec)
    return True


@kernel(inner=True)
def _sizes(stats: np.ndarray, side: int, n_rows: int) -> tuple[float, float, float]:
    """Of the absolute gradients or the hessians: the largest, one near their geometric mean, and the mean."""
    return (
        np.float64(np.int32(stats[_LARGEST, side]).view(np.float32)),
        np.float64(np.int32(stats[_BITS, side] // n_rows).view(np.float32)),
        stats[_TOTAL, side] * (1 / (n_rows * _FIXED_POINT)),
    )


@kernel(inner=True)
def _choose_scales(settings: Any, stats: np.ndarray, spec: Any) -> None:
    max_gradient, typical_gradient, mean_gradient = _sizes(stats, 0, settings.n_rows)
    max_hessian, typical_hessian, mean_hessian = _sizes(stats, 1, settings.n_rows)
    mean_square = stats[_SQUARES, 0] * (1 / (settings.n_rows * _FIXED_POINT))
    spec.dispersion = mean_square / mean_hessian if mean_hessian else 0.0
    spec.per_gradient = spec.per_hessian = 0.0
    if settings.samples_by_gradient and mean_gradient > 0 and mean_hessian > 0:
        spec.per_gradient = settings.subsample / (1 + _HESSIAN_SHARE) / mean_gradient
        spec.per_hessian = settings.subsample * _HESSIAN_SHARE / (1 + _HESSIAN_SHARE) / mean_hessian
        # A row that is drawn with a chance under 1 is reweighed to at most the inverse, rounding aside.
        max_gradient, typical_gradient = max(max_gradient, 1.001 / spec.per_gradient), mean_gradient
        max_hessian, typical_hessian = max(max_hessian, 1.001 / spec.per_hessian), mean_hessian
    spec.is_narrow = (
        settings.may_be_narrow
        and typical_gradient >= max_gradient * _MIN_NARROW_SHARE
        and typical_hessian >= max_hessian * _MIN_NARROW_SHARE
    )
    bits = NARROW_BITS if spec.is_narrow else WIDE_BITS
    spec.gradient_scale, spec.hessian_scale = _scale_to(bits, max_gradient), _scale_to(bits, max_hessian)


@kernel(inner=True)
def _scale_to(bits: int, largest: float) -> float:
    """The greatest power of two that keeps `largest` under 2**bits."""
    exponent = (np.float64(largest).view(np.int64) >> 52) - 1022 if largest else 0
    return np.int64((1023 + bits - exponent) << 52).view(np.float64)


@kernel(inner=True)
def _scale_limits(settings: Any, spec: Any, split: Any) -> None:
    """Set the penalties and limits in the units of this tree's whole-number sums."""
    per_gradient = spec.gradient_scale / settings.gradient_unit
    per_hessian = spec.hessian_scale / settings.hessian_unit
    split.l1 = settings.l1 * per_gradient if settings.l1 else 0.0
    split.l2 = settings.l2 * spec.hessian_scale
    split.min_hessian = settings.min_hessian * spec.hessian_scale
    if settings.min_child_weight >= 0:
        split.min_hessian = settings.min_child_weight * per_hessian
    split.min_gain = 0.0
    if settings.min_gain:
        split.min_gain = settings.min_gain * per_gradient * per_gradient / per_hessian
    chance_gain = spec.dispersion * spec.gradient_scale * (spec.gradient_scale / spec.hessian_scale)
    split.category_price = _CATEGORY_PRICE * chance_gain
    split.rounding_noise = _ROUNDING_NOISE if spec.is_narrow else 0.0


@kernel(inner=True)
def measure(gradients: np.ndarray, start: int, stop: int, stats: np.ndarray) -> None:
    """Add a range of rows to each output's statistics."""
    for output in range(len(gradients)):
        pairs, own = gradients[output, start:stop], stats[output]
        max_gradient, max_hessian = np.int32(own[_LARGEST, 0]), np.int32(own[_LARGEST, 1])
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
        own[_LARGEST, 0], own[_LARGEST, 1] = max_gradient, max_hessian
        own[_BITS, 0] += gradient_bits
        own[_BITS, 1] += hessian_bits
        own[_TOTAL, 0] += gradient_total
        own[_TOTAL, 1] += hessian_total
        own[_SQUARES, 0] += squares


@kernel(inner=True)
def add_stats(total: np.ndarray, part: np.ndarray) -> None:
    """`merge_stats`, in place."""
    for output in range(len(total)):
        for side in range(2):
            total[output, _LARGEST, side] = max(total[output, _LARGEST, side], part[output, _LARGEST, side])
            for statistic in range(_BITS, _SQUARES + 1):
                total[output, statistic, side] += part[output, statistic, side]


@kernel(inner=True)
def _fixed(size: np.float32) -> Any:
    scaled = size * np.float32(_FIXED_POINT)
    return np.uint32(np.int32(scaled if scaled < _MAX_FIXED else _MAX_FIXED))


_measure = from_python(measure)
