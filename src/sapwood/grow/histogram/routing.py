"""Sending binned rows down a finished tree, whose leaves are numbered by their slots."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.grow.histogram.balance import share_range
from sapwood.grow.histogram.layout import bin_goes_left
from sapwood.grow.histogram.steps import MAX_LEAVES, STEP, STEP_ROWS, run_steps
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros


class Router(NamedTuple):
    """Memory to work in, with a line for each thread."""

    steps: np.ndarray
    block: np.ndarray
    slots: np.ndarray
    leaf_rows: np.ndarray


class RoutedRows(NamedTuple):
    """Feature `f` is line `lines[f]` of `columns`."""

    columns: np.ndarray
    lines: np.ndarray
    scores: np.ndarray


def make_router(max_leaves: int, n_threads: int = 1) -> Router:
    kinds = (MAX_LEAVES, STEP), (STEP_ROWS, np.uint8), (STEP_ROWS, np.uint32), (max_leaves + 8, np.int64)
    return Router(*(aligned_zeros((n_threads, size), dtype) for size, dtype in kinds))


@kernel(inner=True)
def _list_steps(tree: np.ndarray, lines: np.ndarray, steps: np.ndarray) -> None:
    for index in range(len(tree) if len(tree) < 2 * MAX_LEAVES else 0):
        node = tree[index]
        if node.left:
            step = steps[node.left // 2]
            step.line, step.source, step.is_category = lines[node.feature], node.slot, node.is_category
            step.missing_left, step.last_left_bin = node.missing_left, node.last_left_bin
            for byte in range(32):
                step.left_bins[byte] = node.left_bins[byte]


@kernel(inner=True)
def _route_block(
    tree: np.ndarray, rows: RoutedRows, router: Router, thread: int, first: int, slots: np.ndarray
) -> None:
    if len(tree) < 2 * MAX_LEAVES:
        block = router.block[thread]
        run_steps(router.steps[thread, : len(tree) // 2], rows.columns, first, len(slots), block)
        for row in range(len(slots)):
            slots[row] = block[row]
        return
    for row in range(len(slots)):
        node = tree[0]
        while node.left:
            found: Any = np.int64(rows.columns[rows.lines[node.feature], first + row])
            node = tree[node.left + (not bin_goes_left(node, found))]
        slots[row] = node.slot


@kernel
def find_slots(tree: np.ndarray, rows: RoutedRows, router: Router, slots: np.ndarray) -> None:
    """Fill `slots` with the leaf of each row."""
    _list_steps(tree, rows.lines, router.steps[0])
    for first in range(0, len(slots), STEP_ROWS):
        _route_block(tree, rows, router, 0, first, slots[first : first + STEP_ROWS])


@kernel(inner=True)
def add_leaf_values(
    tree: np.ndarray,
    values: np.ndarray,
    rows: RoutedRows,
    router: Router,
    loads: np.ndarray,
    thread: int,
    n_threads: int,
    counts: bool,
) -> None:
    """Add to the scores of one thread's share of the rows. `counts` has it count them in `leaf_rows`."""
    n_blocks, leaf_rows = -(-len(rows.scores) // STEP_ROWS), router.leaf_rows[thread]
    for slot in range(len(values) if counts else 0):
        leaf_rows[slot] = 0
    _list_steps(tree, rows.lines, router.steps[thread])
    for block in range(*share_range(loads, thread, n_threads, n_blocks)):
        scores = rows.scores[block * STEP_ROWS : (block + 1) * STEP_ROWS]
        slots = router.slots[thread, : len(scores)]
        _route_block(tree, rows, router, thread, block * STEP_ROWS, slots)
        for row in range(len(scores)):
            scores[row] += values[slots[row]]
        for row in range(len(scores) if counts else 0):
            leaf_rows[slots[row]] += 1


@kernel(inner=True)
def set_counts(tree: np.ndarray, leaf_rows: np.ndarray) -> None:
    """Replace the counts of a tree's drawn rows by those of all rows, which SHAP needs.

    `leaf_rows` has a line of counts for each part of the rows.
    """
    for index in range(len(tree) - 1, -1, -1):
        node = tree[index]
        node.count = tree[node.left].count + tree[node.left + 1].count if node.left else 0
        for part in range(0 if node.left else len(leaf_rows)):
            node.count += leaf_rows[part, node.slot]
