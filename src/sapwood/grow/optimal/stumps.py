"""The best single split of a set of rows.

A leaf's sums are its weight in each class, or its weight and its weighted target. Its score is the
largest class weight, or `S * S / W`. A split's score is that of its two leaves together.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.exact.heap import pop, push
from sapwood.grow.exact.state import ENTRY, LOW_HALF, ZERO
from sapwood.grow.optimal.orderings import SearchTask
from sapwood.runtime.compiler.jit import kernel

MAX_ENUMERATED = 12
"""Where the minimum leaf size rules out the best set of categories, all sets of up to this many are tried."""


class StumpWorkspace(NamedTuple):
    """Memory for one thread's scans."""

    sums: np.ndarray  # of the rows on the left
    by_category: np.ndarray  # categories x sums
    counts: np.ndarray  # int64, for each category
    order: np.ndarray  # int64
    heap: np.ndarray
    goes_left: np.ndarray  # bool for each category: the last best set
    is_inexact: np.ndarray  # one shared flag: some set of categories may not have been the best


def make_stump_workspace(task: SearchTask, n_categories: int, is_inexact: np.ndarray) -> StumpWorkspace:
    width = max(task.n_classes, 2)
    return StumpWorkspace(
        np.empty(width),
        np.empty((n_categories, width)),
        np.empty(n_categories, np.int64),
        np.empty(n_categories, np.int64),
        np.empty(n_categories, ENTRY),
        np.empty(n_categories, bool),
        is_inexact,
    )


@kernel
def stump_costs(
    task: SearchTask,
    keys: np.ndarray,
    n_categories: np.ndarray,
    min_leaf: int,
    workspace: StumpWorkspace,
    totals: np.ndarray,
    costs: np.ndarray,
    cuts: np.ndarray,
) -> float:
    """Return the cost of one leaf. Fill in each ordering's best cost, and the size of that split's prefix."""
    n_rows = keys.shape[1]
    base, leaf = sum_rows(task, keys[0], totals)
    for ordering in range(len(keys)):
        own = keys[ordering]
        if n_categories[ordering]:
            score, cut = best_category_set(task, own, totals, min_leaf, workspace), ZERO
        elif task.n_classes:
            score, cut = scan_classes(task, own, totals, min_leaf, n_rows - min_leaf, workspace.sums)
        else:
            score, cut = scan_numbers(task, own, totals, min_leaf, n_rows - min_leaf)
        costs[ordering], cuts[ordering] = min(leaf, base - score + 2 * task.leaf_price), cut
    return leaf


@kernel(inner=True)
def sum_rows(task: SearchTask, keys: np.ndarray, sums: np.ndarray) -> tuple[float, float]:
    """Fill in the rows' sums; return their base loss, and their cost as one leaf."""
    base = 0.0
    for slot in range(len(sums)):
        sums[slot] = 0.0
    for index in range(len(keys)):
        row = np.uint32(keys[index])
        base += task.base_loss[row]
        sums[task.label[row]] += task.weight[row]
        if not task.n_classes:
            sums[1] += task.amount[row]
    score = sums[1] * sums[1] / sums[0] if not task.n_classes else 0.0
    for label in range(task.n_classes):
        score = max(score, sums[label])
    return base, base - score + task.leaf_price


@kernel(inner=True)
def _split_score(n_classes: int, sums: np.ndarray, totals: np.ndarray) -> float:
    if not n_classes:
        return sums[1] ** 2 / sums[0] + (totals[1] - sums[1]) ** 2 / (totals[0] - sums[0])  # type: ignore[no-any-return]
    left = right = 0.0
    for label in range(n_classes):
        left, right = max(left, sums[label]), max(right, totals[label] - sums[label])
    return left + right


@kernel(inner=True)
def scan_classes(
    task: SearchTask, keys: np.ndarray, totals: np.ndarray, first: int, last: int, sums: np.ndarray
) -> tuple[float, int]:
    """The best score of a prefix of `first` to `last` rows, and its size.

    A row raises the score by at most its weight, so no cut is scored until it could beat the best.
    """
    for label in range(len(sums)):
        sums[label] = 0.0
    best, cut, deficit = -np.inf, 0, 0.0
    for index in range(last):
        row = np.uint32(keys[index])
        sums[task.label[row]] += task.weight[row]
        deficit -= task.weight[row]
        if deficit < 0 and keys[index] ^ keys[index + 1] > LOW_HALF and index + 1 >= first:
            score = _split_score(task.n_classes, sums, totals)
            if score > best:
                best, cut = score, index + 1
            deficit = best - score
    return best, cut


@kernel(inner=True)
def scan_two_classes(task: SearchTask, keys: np.ndarray, totals: np.ndarray, first: int, last: int) -> float:
    """As `scan_classes`, without branches: the score grows with the gap between the sides' signed sums."""
    amount, gap, best = task.amount, (totals[0] - totals[1]) / 2, 0.0
    for index in range(last):
        gap += amount[np.uint32(keys[index])]
        is_cut = (keys[index] ^ keys[index + 1] > LOW_HALF) & (index + 1 >= first)
        best = max(best, abs(gap) * is_cut)
    return (totals[0] + totals[1]) / 2 + best  # type: ignore[no-any-return]


@kernel(inner=True)
def scan_numbers(
    task: SearchTask, keys: np.ndarray, totals: np.ndarray, first: int, last: int
) -> tuple[float, int]:
    """As `scan_classes`, for squared error. Gains are compared without dividing."""
    total, mean = totals[0], totals[1] / totals[0]
    best, cut, weight, amount = 0.0, 0, 0.0, 0.0
    for index in range(last):
        row = np.uint32(keys[index])
        weight, amount = weight + task.weight[row], amount + task.amount[row]
        excess, product = amount - weight * mean, weight * (total - weight)
        is_cut = (keys[index] ^ keys[index + 1] > LOW_HALF) & (index + 1 >= first)
        if is_cut & (excess * excess > best * product):
            best, cut = excess * excess / product, index + 1
    return totals[1] * mean + best * total, cut


@kernel(inner=True)
def best_category_set(
    task: SearchTask, keys: np.ndarray, totals: np.ndarray, min_leaf: int, workspace: StumpWorkspace
) -> float:
    """The best score of any set of categories, which is left in `goes_left`."""
    table, counts, order, sums = workspace.by_category, workspace.counts, workspace.order, workspace.sums
    start = n_runs = ZERO
    for stop in range(1, len(keys) + 1):
        if stop == len(keys) or keys[stop] ^ keys[start] > LOW_HALF:
            sum_rows(task, keys[start:stop], table[n_runs])
            counts[n_runs] = stop - start
            start, n_runs = stop, n_runs + 1
    # The best set is a prefix by mean, or by the margin between the two classes that the leaves predict.
    first, second = _best_pair(table[:n_runs], totals, task.n_classes)
    for run in range(n_runs):
        margin = table[run, first] - table[run, second] if task.n_classes else table[run, 1] / table[run, 0]
        push(workspace.heap, run, margin, run)
    for run in range(n_runs):
        order[run] = pop(workspace.heap, n_runs - run)
    for slot in range(len(sums)):
        sums[slot] = 0.0
    best = unconstrained = -np.inf
    count = size = 0
    for index in range(n_runs - 1):
        count += counts[order[index]]
        for slot in range(len(sums)):
            sums[slot] += table[order[index], slot]
        score = _split_score(task.n_classes, sums, totals)
        unconstrained = max(unconstrained, score)
        if score > best and min_leaf <= count <= len(keys) - min_leaf:
            best, size = score, index + 1
    for index in range(n_runs):
        workspace.goes_left[order[index]] = index < size
    if unconstrained > best + task.tolerance and len(keys) >= 2 * min_leaf:
        if n_runs <= MAX_ENUMERATED:
            return _enumerate_sets(task.n_classes, n_runs, totals, min_leaf, len(keys) - min_leaf, workspace)
        workspace.is_inexact[0] = True
    return best


@kernel(inner=True)
def _best_pair(table: np.ndarray, totals: np.ndarray, n_classes: int) -> tuple[int, int]:
    """The two classes that get the most weight right, where each category takes the heavier of them."""
    best, pair = -1.0, (0, 0)
    for first in range(n_classes):
        for second in range(first):
            if totals[first] + totals[second] > best:
                score = 0.0
                for run in range(len(table)):
                    score += max(table[run, first], table[run, second])
                if score > best:
                    best, pair = score, (first, second)
    return pair


@kernel(inner=True)
def _enumerate_sets(
    n_classes: int, n_runs: int, totals: np.ndarray, first: int, last: int, workspace: StumpWorkspace
) -> float:
    """Try every set of `first` to `last` rows. In Gray code order, each differs by one category."""
    sums, best = workspace.sums, -np.inf
    count = members = best_members = 0
    for slot in range(len(sums)):
        sums[slot] = 0.0
    for step in range(1, 1 << (n_runs - 1)):
        run = 0
        while not step >> run & 1:
            run += 1
        members ^= 1 << run
        sign = 1 if members >> run & 1 else -1
        count += sign * workspace.counts[run]
        for slot in range(len(sums)):
            sums[slot] += sign * workspace.by_category[run, slot]
        score = _split_score(n_classes, sums, totals) if first <= count <= last else -np.inf
        if score > best:
            best, best_members = score, members
    for run in range(n_runs):
        workspace.goes_left[run] = best_members >> run & 1
    return best
