"""The weighted median of a growing set of items, and their absolute error, in logarithmic time.

Each output has a Fenwick tree of amounts and weights, indexed by the items' order of target. Where weights
are even, a linked list in that order gives the same figures in constant time an item.
"""

import numpy as np

from sapwood.grow.exact.heap import pop, push
from sapwood.grow.exact.state import LOW_HALF, Record
from sapwood.runtime.compiler.jit import kernel

_AMOUNT, _WEIGHT, _PLACE, _ITEM = range(4)
_BELOW, _ABOVE = _AMOUNT, _WEIGHT  # the list's links take the tree's place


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


@kernel(inner=True)
def medians_by_removal(
    items: np.ndarray, total: Record, keys: np.ndarray, backwards: int, medians: np.ndarray, found: np.ndarray
) -> None:
    """Write the error and median of each prefix of all the keys (or suffix, if `backwards`) to `found`.

    It starts from all items and unlinks one at a time, so the median only moves a few links.
    """
    n_keys, weight, amount = len(keys), total.weight, total.amount
    for place in range(n_keys):
        medians[place, _BELOW], medians[place, _ABOVE] = place - 1, place + 1
    at = weight_below = amount_below = 0
    middle = items[medians[at, _ITEM]]
    for done in range(n_keys):
        while 2 * (weight_below + middle.weight) < weight:
            weight_below, amount_below = weight_below + middle.weight, amount_below + middle.amount
            at = medians[at, _ABOVE]
            middle = items[medians[at, _ITEM]]
        while 2 * weight_below >= weight:
            at = medians[at, _BELOW]
            middle = items[medians[at, _ITEM]]
            weight_below, amount_below = weight_below - middle.weight, amount_below - middle.amount
        index, median = done if backwards else n_keys - 1 - done, middle.amount / middle.weight
        found[index, 0] = (amount - 2 * amount_below) - median * (weight - 2 * weight_below)
        found[index, 1] = median
        item, place = items[keys[index] & LOW_HALF], medians[keys[index] & LOW_HALF, _PLACE]
        weight, amount = weight - item.weight, amount - item.amount
        weight_below -= item.weight * (place < at)
        amount_below -= item.amount * (place < at)
        below, above = medians[place, _BELOW], medians[place, _ABOVE]
        medians[below, _ABOVE], medians[above, _BELOW] = above, below  # past either end is a spare line
        if place == at and weight:
            at = above if above < n_keys else below
            middle = items[medians[at, _ITEM]]
            if above == n_keys:
                weight_below, amount_below = weight_below - middle.weight, amount_below - middle.amount
