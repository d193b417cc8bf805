"""Finding the best cut of items that are already in order.

A cut lies between two keys of different rank. Each sweep returns the position of the last key on the left
of a cut that beats `job.gain`, which it then raises, or else -1.
"""

import math

import numpy as np

from sapwood.grow.exact.medians import add_item, median_and_error, medians_by_removal
from sapwood.grow.exact.state import (
    ABSOLUTE,
    LOGARITHMIC,
    LOW_HALF,
    PREFETCH_DISTANCE,
    QUADRATIC,
    TIE,
    ZERO,
    Record,
    SplitWorkspace,
)
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel

_MIN_KEYS_TO_PREFETCH = 4096
_MIN_LEVELS_TO_HALVE = 64


@kernel(inner=True)
def sweep(job: Record, workspace: SplitWorkspace, keys: np.ndarray, direction: int) -> int:
    """The best cut that leaves enough on each side, and that keeps to any monotone constraints."""
    items = workspace.items
    first, last = -1, len(keys)
    count = weight = 0
    while first < last - 1 and (count < job.min_leaf or weight < job.min_weight):
        first += 1
        count += items[keys[first] & LOW_HALF].count
        weight += items[keys[first] & LOW_HALF].weight
    count = weight = 0
    while first < last and (count < job.min_leaf or weight < job.min_weight):
        last -= 1
        count += items[keys[last] & LOW_HALF].count
        weight += items[keys[last] & LOW_HALF].weight
    cut = _sweep_range(job, workspace, keys, first, last, direction)
    if cut >= 0 and job.gain <= job.zero_gain and _count_levels(keys) >= _MIN_LEVELS_TO_HALVE:
        # All cuts tie at no gain. The first would peel off one level a node, which takes quadratic time.
        gain, job.gain = job.gain, -1.0
        first, last = max(first, len(keys) // 3), min(last, 2 * len(keys) // 3)
        middle = _sweep_range(job, workspace, keys, first, last, direction)
        cut, job.gain = middle if middle >= 0 else cut, gain
    return cut


@kernel(inner=True)
def _count_levels(keys: np.ndarray) -> int:
    n_levels = 1
    for index in range(1, len(keys)):
        n_levels += keys[index] ^ keys[index - 1] > LOW_HALF
    return n_levels


@kernel(inner=True)
def _sweep_range(
    job: Record, workspace: SplitWorkspace, keys: np.ndarray, first: int, last: int, direction: int
) -> int:
    """The best cut from position `first` up to `last`, by the fastest sweep that fits the job."""
    items = workspace.items
    if first >= last:
        return -1
    if job.score == QUADRATIC and job.n_outputs == 1 and not job.monotone:
        if job.n_slots == 1:
            return _sweep_one_slot(job, items, workspace.totals[0].amount, keys, first, last)
        return _sweep_classes(job, items, workspace.totals, workspace.sums, keys, first, last)
    if job.score == LOGARITHMIC and job.n_slots == 1 and not job.monotone:
        return _sweep_logarithms(job, items, workspace.totals[0].amount, keys, first, last)
    return _sweep_any(job, workspace, keys, first, last, direction)


@kernel(inner=True)
def _item_at(items: np.ndarray, keys: np.ndarray, index: int) -> int:
    """The position of a key's item. In a large node, a later key's item is prefetched."""
    if index + _MIN_KEYS_TO_PREFETCH < len(keys):
        prefetch(items, keys[np.uint64(index + PREFETCH_DISTANCE)] & LOW_HALF)
    return keys[np.uint64(index)] & LOW_HALF  # type: ignore[no-any-return]


@kernel(inner=True)
def _sweep_one_slot(
    job: Record, items: np.ndarray, total_amount: int, keys: np.ndarray, first: int, last: int
) -> int:
    """Squared error, and Gini for two classes. Gains are compared without dividing."""
    total = job.weight
    mean, bar, best = total_amount / total, job.gain * TIE / total, -1
    weight = amount = 0
    for index in range(last):
        item = items[np.uint32(_item_at(items, keys, index))]
        weight += item.weight
        amount += item.amount
        excess, product = amount - weight * mean, float(weight) * float(total - weight)
        if (excess * excess > bar * product) & (keys[index] ^ keys[index + 1] > LOW_HALF) & (index >= first):
            share = excess * excess / product
            job.gain, bar, best = share * total, share * TIE, index
    return best


@kernel(inner=True)
def _sweep_logarithms(
    job: Record, items: np.ndarray, total_amount: int, keys: np.ndarray, first: int, last: int
) -> int:
    """Poisson deviance, and entropy for two classes.

    Neither gains more than the cut's chi-squared statistic, which rules out most cuts with no logarithm.
    """
    total = job.weight
    mean, other_mean = total_amount / total, (total - total_amount) / total
    to_bar = mean * (other_mean if job.classify else 1.0) / total
    bar, best = job.gain * to_bar, -1
    weight = amount = 0
    for index in range(last):
        item = items[np.uint32(_item_at(items, keys, index))]
        weight += item.weight
        amount += item.amount
        excess, product = amount - weight * mean, float(weight) * float(total - weight)
        if (excess * excess > bar * product) & (keys[index] ^ keys[index + 1] > LOW_HALF) & (index >= first):
            rest, rest_amount = total - weight, total_amount - amount
            gain = _log_ratio_term(amount, weight * mean) + _log_ratio_term(rest_amount, rest * mean)
            if job.classify:
                gain += _log_ratio_term(weight - amount, weight * other_mean)
                gain += _log_ratio_term(rest - rest_amount, rest * other_mean)
            predicts_zero = not job.classify and min(amount, rest_amount) == 0
            if max(gain, 0.0) > job.gain * TIE and not predicts_zero:
                job.gain, best = max(gain, 0.0), index
                bar = job.gain * to_bar
    return best


@kernel(inner=True)
def _log_ratio_term(amount: int, expected: float) -> float:
    return amount * math.log(amount / expected) if amount else 0.0


@kernel(inner=True)
def _sweep_classes(
    job: Record,
    items: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    keys: np.ndarray,
    first: int,
    last: int,
) -> int:
    """Gini for many classes: each side's sum of squares changes in one class at a step."""
    total, left_squares, right_squares = job.weight, 0.0, 0.0
    for slot in range(job.n_slots):
        sums[slot, 0], sums[slot, 1] = 0, 2 * totals[slot].weight
        right_squares += float(totals[slot].weight) * totals[slot].weight
    unsplit = right_squares / total
    bar, best, weight = unsplit + job.gain * TIE if job.gain >= 0 else -1.0, -1, 0
    for index in range(last):
        item = items[np.uint32(_item_at(items, keys, index))]
        step = sums[item.slot, 0] + item.weight  # the class's sum before this item, plus its sum after
        left_squares += float(item.weight) * step
        right_squares -= float(item.weight) * (sums[item.slot, 1] - step)
        sums[item.slot, 0] = step + item.weight
        weight += item.weight
        left, right = float(weight), float(total - weight)
        score = left_squares * right + right_squares * left
        if (score > bar * left * right) & (keys[index] ^ keys[index + 1] > LOW_HALF) & (index >= first):
            # Under very uneven weights, rounding can outweigh a light right side's own squares.
            score = left_squares / left + min(right_squares / right, right)
            if score > bar:
                job.gain, best = max(score - unsplit, 0.0), index
                bar = unsplit + job.gain * TIE
    return best


@kernel(inner=True)
def _sweep_any(
    job: Record, workspace: SplitWorkspace, keys: np.ndarray, first: int, last: int, direction: int
) -> int:
    """Any criterion, any number of outputs: score every prefix, then every suffix."""
    unsplit, best = score_along(job, workspace, keys, ZERO), -1
    score_along(job, workspace, keys, ZERO + 1)
    scores = workspace.scores
    for index in range(first, last):
        if keys[index] ^ keys[index + 1] > LOW_HALF:
            gain = scores[0, index, 0] + scores[1, index + 1, 0] - unsplit
            if gain > -np.inf and max(gain, 0.0) > job.gain * TIE:
                left = job.centre + job.to_value * scores[0, index, 1]
                right = job.centre + job.to_value * scores[1, index + 1, 1]
                inside = job.lower <= min(left, right) and max(left, right) <= job.upper
                if inside and (right - left) * direction >= 0:
                    job.gain, job.divide, best = max(gain, 0.0), (left + right) / 2, index
    return best


@kernel(inner=True)
def score_along(job: Record, workspace: SplitWorkspace, keys: np.ndarray, backwards: int) -> float:
    """Score the items from one end up to each cut, into `workspace.scores`, and return the score of all."""
    items, sums, terms, scores = workspace.items, workspace.sums, workspace.terms, workspace.scores
    n_rows, step = job.n_items // job.n_outputs, 1 - 2 * backwards
    for slot in range(job.n_slots):
        sums[slot, 0] = sums[slot, 1] = terms[slot] = 0
    unit = 1 / job.weight  # keeps logarithms small, so that less is lost when they cancel
    amount_unit = unit if job.classify else 1 / max(workspace.totals[0].amount, 1)
    amount = weight = n_positive = 0
    all_terms = score = median = 0.0
    if job.even_weights:
        medians_by_removal(items, workspace.totals[0], keys, backwards, workspace.medians, scores[backwards])
    for done in range(len(keys)):
        index = len(keys) - 1 - done if backwards else done
        item = items[keys[index] & LOW_HALF]
        slot = item.slot
        n_positive += (sums[slot, 0] == 0) & (item.amount > 0)
        sums[slot, 0] += item.amount
        amount, weight, own = amount + item.amount, weight + item.weight, float(sums[slot, 0])
        if job.even_weights:
            term, median = -scores[backwards, index, 0], scores[backwards, index, 1]
        elif job.score == ABSOLUTE:
            sums[slot, 1] += item.weight
            add_item(items, keys[index] & LOW_HALF, 1, n_rows, workspace.medians)
            median, error = median_and_error(
                items, slot * n_rows, n_rows, sums[slot, 0], sums[slot, 1], workspace.medians
            )
            term = -error
        elif job.score == LOGARITHMIC:
            term = own * math.log(own * amount_unit) if own else 0.0
        else:
            term = own * own
        all_terms += term - terms[slot]
        terms[slot] = term
        if done + 1 == len(keys) or keys[index] ^ keys[index + step] > LOW_HALF:
            if job.score != LOGARITHMIC:
                score = all_terms / weight if job.score == QUADRATIC else all_terms
            elif job.classify or n_positive == job.n_slots:
                score = all_terms - amount * math.log(weight * unit)
            else:  # a Poisson leaf may not predict 0
                score = -np.inf
            scores[backwards, index, 0] = score
            scores[backwards, index, 1] = (
                median if job.score == ABSOLUTE else sums[job.n_slots - 1, 0] / weight
            )
    for index in range(len(keys) if job.score == ABSOLUTE and not job.even_weights else 0):
        add_item(items, keys[index] & LOW_HALF, -1, n_rows, workspace.medians)
    return score
