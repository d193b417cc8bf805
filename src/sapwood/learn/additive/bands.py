"""Joining bands: those that differ to no purpose, or as many as `max_bands` requires."""

import math

import numpy as np

from sapwood.learn.additive.axes import edge_digits, joined
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.terms import BaggedTerm
from sapwood.model.additive.term import Axis
from sapwood.runtime.compiler.jit import kernel
from sapwood.table.schema import Schema

_BISECTIONS = 30


def simplified(term: BaggedTerm, schema: Schema, price: np.ndarray) -> BaggedTerm:
    """The term with only the edges that save more than their `price`, a squared error for each output."""
    for dimension, axis in enumerate(term.axes):
        if not axis.is_category and axis.n_bands > 1:
            digits = edge_digits(schema, axis)
            prices = 1 + ADDITIVE.digit_price * (digits - digits.min())
            effects = np.moveaxis(term.effects.mean(axis=-1) / np.sqrt(price), dimension, 0)
            groups = _groups(effects[:-1], np.moveaxis(term.padded_mass, dimension, 0)[:-1], prices)
            term = term.on(dimension, joined(axis, groups))
    return term


def few_bands(curve: BaggedTerm, schema: Schema, n_bands: int, price: float) -> Axis:
    """The axis of at most so many bands that is nearest to a centred curve, with a liking for round edges.

    Each edge saves at least `price`, a squared error.
    """
    axis = curve.axes[0]
    if axis.n_bands <= (n_bands if axis.is_category else 1):
        return axis
    least = price / (curve.squares() or 1)
    effects, mass = curve.effects.mean(axis=-1)[: axis.n_bands], curve.mass[: axis.n_bands]
    effects = effects / (math.sqrt(np.sum(mass[:, None] * effects**2)) or 1)
    if not axis.is_category:
        digits = edge_digits(schema, axis)
        return joined(
            axis, _at_most(n_bands, effects, mass, least, ADDITIVE.digit_share * (digits - digits.min()))
        )
    # Categories stand in the order of their effects; of several outputs, along the principal component.
    direction = np.linalg.eigh(np.einsum("b,bi,bj->ij", mass, effects, effects))[1][:, -1]
    along = effects @ (direction * np.sign(direction[np.abs(direction).argmax()]))
    ranks = np.argsort(np.argsort(along, kind="stable"))
    steps = ranks * min(len(ranks), max(ADDITIVE.max_bands, n_bands)) // len(ranks)
    stepped = curve.on(0, joined(axis, steps))
    effects = stepped.effects.mean(axis=-1)[:-2] / (math.sqrt(stepped.squares()) or 1)
    return joined(
        axis, _at_most(n_bands, effects, stepped.mass[:-2], least, np.zeros(len(effects) - 1))[steps]
    )


def _at_most(
    n_bands: int, effects: np.ndarray, mass: np.ndarray, least: float, surcharges: np.ndarray
) -> np.ndarray:
    """The groups at about the lowest price from `least` that leaves so few. The effects' squares sum to 1."""
    low, high, groups = -20.0, 1.0, np.zeros(len(mass), np.int64)
    for _ in range(_BISECTIONS):
        found = _groups(effects, mass, max(math.exp(middle := (low + high) / 2), least) + surcharges)
        if found[-1] < n_bands:
            high, groups = middle, found
        else:
            low = middle
    return groups


def _groups(effects: np.ndarray, mass: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Each band's group, for the least sum of weighted squared errors and of the prices of the edges kept."""
    weights = np.broadcast_to(mass[..., None], effects.shape).reshape(len(mass), -1)
    sums, totals = np.zeros((2, len(mass) + 1, weights.shape[1]))
    np.cumsum(weights * effects.reshape(weights.shape), axis=0, out=sums[1:])
    np.cumsum(weights, axis=0, out=totals[1:])
    starts = np.zeros(len(mass) + 1, np.int64)
    _partition(sums, totals, np.append(0.0, prices), np.zeros(len(starts)), starts)
    is_first, stop = np.zeros(len(mass), np.int64), len(mass)
    while stop := starts[stop]:
        is_first[stop] = 1
    return np.cumsum(is_first)


@kernel
def _partition(
    sums: np.ndarray, totals: np.ndarray, prices: np.ndarray, best: np.ndarray, starts: np.ndarray
) -> None:
    """For the bands before each stop, find where the last group of their best partition starts."""
    for stop in range(1, len(best)):
        best[stop] = -np.inf
        for start in range(stop):
            worth = best[start] - prices[start]
            for column in range(sums.shape[1]):
                weight = totals[stop, column] - totals[start, column]
                worth += (sums[stop, column] - sums[start, column]) ** 2 / (weight + 1e-9)
            if worth > best[stop]:
                best[stop], starts[stop] = worth, start
