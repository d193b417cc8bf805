"""Splits of a category, given its items in order of rank. Missing values count as one more category.

A split that beats `job.gain` is written to `codes` as `rows << 32 | rank`, and its size is returned;
otherwise the result is 0.
"""

import numpy as np

from sapwood.grow.exact.heap import pop, push
from sapwood.grow.exact.state import LOW_HALF, TIE, ZERO, Record, SplitWorkspace
from sapwood.grow.exact.sweeps import score_along, sweep
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.seeds import uniform

_MAX_ORDERS = 16


@kernel(inner=True)
def _measure_run(items: np.ndarray, keys: np.ndarray, start: int, slot: int) -> tuple[int, int, int, int]:
    """Where the category that begins at `start` stops, and its count, weight and amount in `slot`."""
    stop = start
    count = weight = amount = 0
    while stop < len(keys) and keys[stop] ^ keys[start] <= LOW_HALF:
        item = items[keys[stop] & LOW_HALF]
        count, weight = count + item.count, weight + item.weight
        amount += item.amount * (item.slot == slot)
        stop += 1
    return stop, count, weight, amount


@kernel(inner=True)
def _copy_run(keys: np.ndarray, start: int, ordered: np.ndarray, n_ordered: int) -> int:
    stop = start
    while stop < len(keys) and keys[stop] ^ keys[start] <= LOW_HALF:
        ordered[n_ordered + stop - start] = keys[stop]
        stop += 1
    return n_ordered + stop - start


@kernel(inner=True)
def best_subset(
    job: Record, workspace: SplitWorkspace, keys: np.ndarray, ordered: np.ndarray, codes: np.ndarray
) -> int:
    """Order the categories by their mean in a slot, and sweep; the lighter side is the set.

    One order is exact for two classes and for one mean. Otherwise several slots each get a turn,
    leaving out the rarer classes where there are many.
    """
    one_order = job.random_cuts or (job.classify and job.n_slots == 2)
    set_size = n_orders = 0
    for slot in range(job.n_slots):
        if n_orders == (1 if one_order else _MAX_ORDERS):
            break
        if job.n_slots > _MAX_ORDERS and workspace.totals[slot].weight < job.weight // job.n_slots:
            continue
        n_orders += 1
        start = n_runs = n_ordered = ZERO
        while start < len(keys):
            stop, _, weight, amount = _measure_run(workspace.items, keys, start, slot)
            draw = uniform(job.node_seed + job.n_tried, keys[start] >> 32)
            push(workspace.heap, n_runs, draw if job.random_cuts else amount / weight, start)
            start, n_runs = stop, n_runs + 1
        for size in range(n_runs, 0, -1):
            n_ordered = _copy_run(keys, pop(workspace.heap, size), ordered, n_ordered)
        cut = sweep(job, workspace, ordered[: len(keys)], ZERO) + 1
        if cut:
            weight = set_size = 0
            for index in range(cut):
                weight += workspace.items[ordered[index] & LOW_HALF].weight
            lighter = ordered[:cut] if 2 * weight <= job.weight else ordered[cut : len(keys)]
            for index in range(len(lighter)):
                if index == 0 or lighter[index] ^ lighter[index - 1] > LOW_HALF:
                    codes[set_size] = lighter[index] >> 32
                    set_size += 1
    return set_size


@kernel(inner=True)
def best_multiway(
    job: Record, workspace: SplitWorkspace, keys: np.ndarray, ordered: np.ndarray, codes: np.ndarray
) -> int:
    """Give each category a branch, heaviest first in `codes`.

    The very heaviest is not listed: it is the last branch, and is joined by any category that is too
    small for a leaf or that would pass the limit on leaves.
    """
    items = workspace.items
    start = n_runs = n_rest = n_listed = rest_count = rest_weight = ZERO
    while start < len(keys):
        stop, _, weight, _ = _measure_run(items, keys, start, ZERO)
        push(workspace.heap, n_runs, float(weight), start)
        start, n_runs = stop, n_runs + 1
    gain, listed = -score_along(job, workspace, keys, ZERO), codes[job.max_categories :]
    for size in range(n_runs, 0, -1):
        start = pop(workspace.heap, size)
        stop, count, weight, _ = _measure_run(items, keys, start, ZERO)
        score = -np.inf
        if size < n_runs and count >= job.min_leaf and weight >= job.min_weight:
            score = score_along(job, workspace, keys[start:stop], ZERO)
        if score > -np.inf and job.n_leaves + n_listed < job.max_leaves:
            listed[n_listed] = count // job.n_outputs << 32 | keys[start] >> 32
            gain, n_listed = gain + score, n_listed + 1
        else:
            n_rest = _copy_run(keys, start, ordered, n_rest)
            rest_count, rest_weight = rest_count + count, rest_weight + weight
    gain += score_along(job, workspace, ordered[:n_rest], ZERO)
    allowed = n_listed > 0 and rest_count >= job.min_leaf and rest_weight >= job.min_weight
    if not (allowed and gain > -np.inf and max(gain, 0.0) > job.gain * TIE):
        return 0
    job.gain = max(gain, 0.0)
    for index in range(n_listed):
        codes[index] = listed[index]
    return int(n_listed)
