"""The rows as the search sees them: sorted by each feature, so that a threshold split is a prefix.

A key is `rank << 32 | row`. A set of rows is a matrix of keys, with one line for each ordering.
"""

import math
from typing import NamedTuple

import numpy as np

from sapwood.grow.exact.state import LOW_HALF
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.threads import thread_map


class SearchTask(NamedTuple):
    """What all subproblems of one search share."""

    label: np.ndarray  # uint32 for each row: its class, or 0
    weight: np.ndarray  # multiples of one power of two, so that their sums are exact
    amount: np.ndarray  # weight * y; for classes the weight, negated for the first class
    base_loss: np.ndarray  # weight * y * y, or the weight; a leaf's loss is their sum minus its score
    max_loss: np.ndarray  # the most that a row can add to a tree's loss
    n_classes: int  # 0 for a number
    leaf_price: float
    tolerance: float  # costs closer than this are equal


class Orderings(NamedTuple):
    """A numeric feature with missing values has two orderings: with them last, and with them first."""

    keys: np.ndarray  # int64, orderings x rows
    feature: np.ndarray
    n_categories: np.ndarray  # int64; 0 where every split is a prefix


def make_task(y: np.ndarray, weight: np.ndarray, n_classes: int, ccp_alpha: float) -> SearchTask:
    """`ccp_alpha` is the price of a leaf in mean loss: error rate, or mean squared error."""
    weight = weight / weight.max()
    step = math.ldexp(1, math.frexp(weight.sum())[1] - 52)
    weight = np.maximum(np.round(weight / step), 1) * step
    if n_classes:
        label, amount, base_loss, max_loss = y, np.where(y > 0, weight, -weight), weight, weight
    else:
        unit = float(np.abs(y).max()) or 1.0
        y, ccp_alpha = y / unit - np.average(y / unit, weights=weight), ccp_alpha / unit / unit
        label, amount, base_loss = np.zeros(len(y)), weight * y, weight * y * y
        max_loss = weight * np.maximum(y - y.min(), y.max() - y) ** 2
    total = float(base_loss.sum())
    price = min(ccp_alpha * float(weight.sum()), total)  # no split is worth more
    return SearchTask(
        label.astype(np.uint32), weight, amount, base_loss, max_loss, n_classes, price, 1e-12 * total
    )


def make_orderings(task: SearchTask, block: np.ndarray, is_category: np.ndarray, n_threads: int) -> Orderings:
    """From a block of features x rows. Categories are sorted by mean target, a good guess at a split."""
    commonest = np.bincount(task.label, task.weight).argmax()
    amount = task.weight * (task.label == commonest) if task.n_classes else task.amount

    def sort(feature: int) -> list[tuple[np.ndarray, int, int]]:
        levels, ranks = np.unique(block[feature], return_inverse=True)
        if is_category[feature]:
            means = np.bincount(ranks, amount) / np.bincount(ranks, task.weight)
            ranks = np.argsort(np.argsort(means, kind="stable"))[ranks]
        n_categories = len(levels) if is_category[feature] and len(levels) > 2 else 0
        variants = [ranks]
        if np.isnan(levels[-1]) and len(levels) > 2 and not n_categories:
            variants.append((ranks + 1) % len(levels))
        return [(_sorted_keys(own), feature, n_categories) for own in variants]

    found = [each for own in thread_map(sort, range(len(block)), n_threads) for each in own]
    return Orderings(*(np.array(field, np.int64) for field in zip(*found, strict=True)))


def _sorted_keys(ranks: np.ndarray) -> np.ndarray:
    """The longer of the two end runs comes last, since a scan need not read the last run."""
    if np.count_nonzero(ranks == 0) > np.count_nonzero(ranks == ranks.max()):
        ranks = ranks.max() - ranks
    return np.sort(ranks.astype(np.int64) << 32 | np.arange(len(ranks)))


def rows_of(keys: np.ndarray) -> np.ndarray:
    return np.asarray(keys & LOW_HALF)


def run_numbers(keys: np.ndarray) -> np.ndarray:
    """For each key of one ordering, how many distinct ranks come before its own."""
    return np.cumsum(np.diff(keys >> 32, prepend=keys[0] >> 32) != 0)


def subset(task: SearchTask, keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The keys of some of the rows."""
    is_kept, kept = np.zeros(len(task.weight), np.uint8), np.empty(len(keys) * len(rows) + 1, np.int64)
    is_kept[rows] = 1
    _filter(keys.ravel(), is_kept, kept)
    return kept[:-1].reshape(len(keys), len(rows))


@kernel
def _filter(keys: np.ndarray, is_kept: np.ndarray, kept: np.ndarray) -> None:
    n_kept = 0
    for index in range(len(keys)):
        kept[np.uint64(n_kept)] = keys[index]
        n_kept += is_kept[np.uint32(keys[index])]
