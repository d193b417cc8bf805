"""The weighted median of a growing set of items, and their absolute error, in logarithmic time.

Each output has a Fenwick tree of amounts and weights, indexed by the items' order of target.
"""

import numpy as np

from sapwood.grow.exact.heap import pop, push
from sapwood.runtime.jit import kernel

_AMOUNT, _WEIGHT, _PLACE, _ITEM = range(4)


@kernel(inner=True)
def place_by_target(
    items: np.ndarray, n_rows: int, n_outputs: int, medians: np.ndarray, heap: np.ndarray
) -> None:
    """Order each output's items by target, and empty its tree."""
    for first in range(0, n_rows * n_outputs, n_rows):
        for size in range(n_rows):
            push(heap, size, -items[first + size].amount / items[first + size].weight, first + size)
        for place in range(n_rows):
            item = pop(heap, n_rows - place)
            medians[item, _PLACE], medians[first + place, _ITEM] = place, item
            medians[item, _AMOUNT] = medians[item, _WEIGHT] = 0


@kernel(inner=True)
def add_item(items: np.ndarray, item: int, sign: int, n_rows: int, medians: np.ndarray) -> None:
    """Put an item into its output's tree or, with a sign of -1, take it out."""
    first, place = items[item].slot * n_rows, medians[item, _PLACE]
    while place < n_rows:
        medians[first + place, _AMOUNT] += sign * items[item].amount
        medians[first + place, _WEIGHT] += sign * items[item].weight
        place |= place + 1


@kernel(inner=True)
def median_and_error(
    items: np.ndarray, first: int, n_rows: int, amount: int, weight: int, medians: np.ndarray
) -> tuple[float, float]:
    """For the tree from `first`, whose items sum to `amount` and `weight`."""
    stride = 1
    while 2 * stride <= n_rows:
        stride *= 2
    place = amount_below = weight_below = 0
    while stride:
        at = first + place + stride - 1
        if place + stride < n_rows and 2 * (weight_below + medians[at, _WEIGHT]) < weight:
            place += stride
            amount_below += medians[at, _AMOUNT]
            weight_below += medians[at, _WEIGHT]
        stride >>= 1
    middle = items[medians[first + place, _ITEM]]
    median = middle.amount / middle.weight
    return median, (amount - 2 * amount_below) - median * (weight - 2 * weight_below)
