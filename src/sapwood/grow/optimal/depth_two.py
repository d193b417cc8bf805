"""The best tree of depth 2 whose root splits off a prefix of an ordering.

The root's cuts are bisected. Each evaluated cut keeps the best cost of each side by each feature, so
the search drops whole ranges of cuts, and within a range the features that cannot win there.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.exact.state import LOW_HALF
from sapwood.grow.optimal.orderings import SearchTask
from sapwood.grow.optimal.stumps import (
    StumpWorkspace,
    best_category_set,
    scan_classes,
    scan_numbers,
    scan_two_classes,
    sum_rows,
)
from sapwood.runtime.compiler.jit import kernel

_PROGRESS = np.dtype(
    [
        ("n_started", np.int64),  # of the root orderings
        ("top", np.int64),  # of the stack of cuts
        ("ordering", np.int64),  # of the best tree so far; -1 for none
        ("size", np.int64),  # of its prefix
        ("cost", np.float64),
    ]
)
_CELLS_PER_CALL = 2**23
_LEFT, _RIGHT = 0, 1


class DepthTwoState(NamedTuple):
    """A search that can be resumed. The open range lies between the cuts at stack levels 0 and `top`."""

    progress: np.ndarray
    sizes: np.ndarray  # int64: the prefix at each cut of the current root ordering
    reach: np.ndarray  # the sum of `max_loss` over that prefix
    stack: np.ndarray  # int64: cuts
    costs: np.ndarray  # stack levels x sides x (each ordering, then their minimum); inf where dropped
    n_scanned: np.ndarray  # int64 for each ordering: where its last run begins
    is_right: np.ndarray  # uint8 for each row
    sides: np.ndarray  # int64, sides x keys
    totals: np.ndarray  # sides x sums


def make_state(task: SearchTask, keys: np.ndarray, upper: float) -> DepthTwoState:
    n_orderings, n_rows = keys.shape
    n_levels = n_rows.bit_length() + 4
    return DepthTwoState(
        np.array([(0, 0, -1, 0, upper)], _PROGRESS),
        np.empty(n_rows + 1, np.int64),
        np.empty(n_rows + 1),
        np.empty(n_levels, np.int64),
        np.empty((n_levels, 2, n_orderings + 1)),
        np.full(n_orderings, -1),
        np.empty(len(task.weight), np.uint8),
        np.empty((2, n_rows + 1), np.int64),
        np.empty((2, max(task.n_classes, 2))),
    )


@kernel
def resume_depth_two(
    task: SearchTask,
    keys: np.ndarray,
    n_categories: np.ndarray,
    roots: np.ndarray,
    stumps: np.ndarray,
    min_leaf: int,
    lower: float,
    state: DepthTwoState,
    workspace: StumpWorkspace,
) -> bool:
    """Search the `roots` for a while; True once that is done. `stumps` are the orderings' `stump_costs`."""
    progress, sizes, stack, costs = state.progress[0], state.sizes, state.stack, state.costs
    budget = _CELLS_PER_CALL
    while progress.cost > lower + task.tolerance and (progress.top or progress.n_started < len(roots)):
        if budget < 0:
            return False
        if not progress.top:
            _start_root(task, keys[roots[progress.n_started]], stumps, min_leaf, state)
            progress.n_started, progress.top = progress.n_started + 1, 1
        top, root, upper = progress.top, roots[progress.n_started - 1], progress.cost - task.tolerance
        start, stop = stack[0], stack[top]
        ends = costs[0, _LEFT, -1], costs[0, _RIGHT, -1], costs[top, _LEFT, -1], costs[top, _RIGHT, -1]
        low, high = promising_cuts(state.reach, start, stop, ends, upper)
        if low > high:
            stack[0], progress.top = stop, top - 1
            for index in range(costs.shape[2]):
                costs[0, _LEFT, index] = costs[top, _LEFT, index]
                costs[0, _RIGHT, index] = costs[top, _RIGHT, index]
            continue
        cut = (low + high) // 2
        stack[top + 1], progress.top = cut, top + 1
        leaf_size = max(min_leaf - max(sizes[cut] - sizes[low], sizes[high] - sizes[cut]), 1)
        for level in range(top + 1, top + 3):  # first for bounds; then, if it differs, for the true cost
            _drop_features(state, top, low, high, upper, costs[level])
            budget -= keys.size
            cost = _evaluate(
                task, keys, n_categories, root, sizes[cut], leaf_size, costs[level], state, workspace
            )
            if cost < upper and leaf_size == min_leaf:
                progress.ordering, progress.size, progress.cost = root, sizes[cut], cost
            if cost >= upper or leaf_size == min_leaf:
                break
            leaf_size = min_leaf
    return True


@kernel(brief=True)
def promising_cuts(
    reach: np.ndarray, start: int, stop: int, ends: tuple[float, float, float, float], upper: float
) -> tuple[int, int]:
    """The first and last cut between `start` and `stop` that could cost less than `upper`.

    `ends` bounds the left and right costs at `start`, then at `stop`.
    """
    start_left, start_right, stop_left, stop_right = ends
    if max(start_left + stop_right, stop_left + start_right - (reach[stop] - reach[start])) >= upper:
        return stop, start
    low = _first_above(reach, start + 1, stop, reach[start] + (start_left + start_right - upper))
    return low, _first_above(reach, low, stop, reach[stop] - (stop_left + stop_right - upper)) - 1


@kernel(inner=True)
def _first_above(values: np.ndarray, start: int, stop: int, bar: float) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (start, middle) if values[middle] > bar else (middle + 1, stop)
    return start


@kernel(inner=True)
def _start_root(
    task: SearchTask, keys: np.ndarray, stumps: np.ndarray, min_leaf: int, state: DepthTwoState
) -> None:
    """List an ordering's cuts, and stack its two ends, where one side has all the rows."""
    sizes, reach, costs = state.sizes, state.reach, state.costs
    n_cuts, total = 1, 0.0
    sizes[0], reach[0] = 0, 0.0
    for size in range(1, len(keys) + 1):
        total += task.max_loss[np.uint32(keys[size - 1])]
        sizes[n_cuts], reach[n_cuts] = size, total
        if min_leaf <= size <= len(keys) - min_leaf:
            n_cuts += keys[size - 1] ^ keys[size] > LOW_HALF
    state.stack[0], state.stack[1], best = 0, n_cuts, np.inf
    for index in range(len(stumps) + 1):
        cost = stumps[index] if index < len(stumps) else best
        costs[0, _LEFT, index] = costs[1, _RIGHT, index] = task.leaf_price
        costs[0, _RIGHT, index] = costs[1, _LEFT, index] = cost
        best = min(best, cost)


@kernel(inner=True)
def _drop_features(
    state: DepthTwoState, top: int, low: int, high: int, upper: float, costs: np.ndarray
) -> None:
    """Set `costs` to inf for each side and ordering that cannot win at the cuts `low` to `high`, else 0."""
    reach, stack = state.reach, state.stack
    for side in range(2):
        # This side is smallest at the `near` end of the range, and largest at the `far` end.
        near, far = (0, top) if side == _LEFT else (top, 0)
        smallest, largest = (reach[low], reach[high]) if side == _LEFT else (reach[high], reach[low])
        other_near, other_far = state.costs[near, 1 - side, -1], state.costs[far, 1 - side, -1]
        near_bar = upper - max(other_far, other_near - abs(largest - reach[stack[near]]))
        far_bar = upper - max(other_far, other_near - abs(smallest - reach[stack[near]]))
        far_bar += abs(reach[stack[far]] - smallest)
        for index in range(costs.shape[1] - 1):
            can_win = state.costs[near, side, index] < near_bar and state.costs[far, side, index] < far_bar
            costs[side, index] = 0.0 if can_win else np.inf


@kernel(inner=True)
def _evaluate(
    task: SearchTask,
    keys: np.ndarray,
    n_categories: np.ndarray,
    root: int,
    size: int,
    min_leaf: int,
    costs: np.ndarray,
    state: DepthTwoState,
    workspace: StumpWorkspace,
) -> float:
    """Fill in the `costs` that are not inf, for the root's prefix of `size` rows; return the best total."""
    n_rows, totals = keys.shape[1], state.totals
    for index in range(n_rows):
        state.is_right[np.uint32(keys[root, index])] = index >= size
    left_base, left_leaf = sum_rows(task, keys[root][:size], totals[_LEFT])
    right_base, right_leaf = sum_rows(task, keys[root][size:], totals[_RIGHT])
    costs[_LEFT, -1], costs[_RIGHT, -1] = left_leaf, right_leaf
    for ordering in range(len(keys)):
        if costs[_LEFT, ordering] and costs[_RIGHT, ordering]:
            continue
        if state.n_scanned[ordering] < 0:
            state.n_scanned[ordering] = n_rows if n_categories[ordering] else _last_run(keys[ordering])
        n_listed = _partition(keys[ordering][: state.n_scanned[ordering]], state.is_right, state.sides)
        for side in range(2):
            if costs[side, ordering]:
                continue
            base, leaf, count = (
                (right_base, right_leaf, n_rows - size) if side else (left_base, left_leaf, size)
            )
            own, last = state.sides[side], min(n_listed[side], count - min_leaf)
            if n_categories[ordering]:
                score = best_category_set(task, own[:count], totals[side], min_leaf, workspace)
            elif task.n_classes == 2:
                score = scan_two_classes(task, own, totals[side], min_leaf, last)
            elif task.n_classes:
                score, _ = scan_classes(task, own, totals[side], min_leaf, last, workspace.sums)
            else:
                score, _ = scan_numbers(task, own, totals[side], min_leaf, last)
            costs[side, ordering] = min(leaf, base - score + 2 * task.leaf_price)
            costs[side, -1] = min(costs[side, -1], costs[side, ordering])
    return costs[_LEFT, -1] + costs[_RIGHT, -1]  # type: ignore[no-any-return]


@kernel(inner=True)
def _last_run(keys: np.ndarray) -> int:
    start = len(keys) - 1
    while start and keys[start - 1] ^ keys[start] <= LOW_HALF:
        start -= 1
    return start


@kernel(inner=True)
def _partition(keys: np.ndarray, is_right: np.ndarray, sides: np.ndarray) -> tuple[int, int]:
    """Deal the keys to their sides and count them. Each side ends with a key of no row's rank."""
    left, right, n_right = sides[_LEFT], sides[_RIGHT], 0
    for index in range(len(keys)):
        key = keys[index]
        left[np.uint64(index - n_right)] = right[np.uint64(n_right)] = key
        n_right += is_right[np.uint32(key)]
    left[len(keys) - n_right] = right[n_right] = 1 << 62
    return len(keys) - n_right, n_right
