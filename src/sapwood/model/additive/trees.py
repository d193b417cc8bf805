"""A term as one balanced tree with a leaf for each cell, so that all that serves trees serves it too."""

import numpy as np

from sapwood.model.additive.term import AS_UNSEEN, Axis, Term
from sapwood.model.trees.ensemble import LEAF, Nodes, TreeEnsemble, make_nodes, make_trees, spans


def term_tree(term: Term, unit: float) -> TreeEnsemble:
    """The tree whose leaves hold the term's effects. An inner node holds the mean of its cells.

    A split's gain is the variance of the effects, in `unit`s, that it accounts for.
    """
    starts, stops, tested = _boxes(term.rows.shape)
    splits = np.flatnonzero(tested != LEAF)
    left = np.zeros(len(tested), np.int64)
    left[splits] = 1 + 2 * np.arange(len(splits))
    cells = tuple(starts.T)
    rows, weight, values = term.rows[cells], term.mass[cells], term.effects[cells]
    gain = np.zeros(len(tested))
    for level in _levels_upwards(left):
        first, second = left[level], left[level] + 1
        rows[level], weight[level] = rows[first] + rows[second], weight[first] + weight[second]
        share = weight[second] / np.where(weight[level] > 0, weight[level], 1)
        step = values[second] - values[first]
        values[level] = values[first] + share[:, None] * step
        gain[level] = weight[first] * share * ((step / unit) ** 2).sum(axis=1)
    n_outputs = values.shape[1]
    nodes = make_nodes(
        len(tested),
        feature=np.append(term.features, LEAF)[tested],
        left=left,
        value_start=np.arange(len(tested)) * n_outputs,
        weight=weight,
        rows=rows,
        gain=gain,
    )
    categories = np.empty(0, np.int32)
    for at, axis in enumerate(term.axes):
        testing = np.flatnonzero(tested == at)
        codes = _write_tests(
            nodes, testing, axis, starts[testing, at], stops[left[testing], at], len(categories)
        )
        categories = np.concatenate([categories, codes])
    trees = make_trees(np.zeros(1), 1.0, 0, n_outputs)
    return TreeEnsemble(nodes, trees, categories, values.ravel(), np.zeros(n_outputs))


def _boxes(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Level by level, each node's range of lines on each axis, and the axis that it halves."""
    levels = []
    starts, stops = np.zeros((1, len(shape)), np.int64), np.array([shape], np.int64)
    while len(starts):
        is_wide = stops - starts > 1
        tested = np.where(is_wide.any(axis=1), is_wide.argmax(axis=1), LEAF)
        levels.append((starts, stops, tested))
        splits = np.flatnonzero(tested != LEAF)
        halved, lefts = tested[splits], 2 * np.arange(len(splits))
        middles = (starts[splits, halved] + stops[splits, halved]) // 2
        starts, stops = starts[splits].repeat(2, axis=0), stops[splits].repeat(2, axis=0)
        stops[lefts, halved] = starts[lefts + 1, halved] = middles
    starts, stops, tested = map(np.concatenate, zip(*levels, strict=True))
    return starts, stops, tested


def _levels_upwards(left: np.ndarray) -> list[np.ndarray]:
    """The splits of each level, from the deepest to the root."""
    levels, nodes = [], np.zeros(1, np.int64)
    while len(splits := nodes[left[nodes] > 0]):
        levels.append(splits)
        nodes = np.concatenate([left[splits], left[splits] + 1])
    return levels[::-1]


def _write_tests(
    nodes: Nodes, testing: np.ndarray, axis: Axis, starts: np.ndarray, stops: np.ndarray, first_code: int
) -> np.ndarray:
    """Make each `testing` node send its lines from `starts` up to `stops` left. Returns the sets' codes."""
    if axis.bands is None:
        nodes.threshold[testing] = np.append(np.asarray(axis.edges), np.inf)[stops - 1]
        return np.empty(0, np.int32)
    banded = np.flatnonzero(axis.bands != AS_UNSEEN)
    by_band = banded[np.argsort(axis.bands[banded], kind="stable")]
    firsts, lasts = axis.bands[by_band].searchsorted([starts, stops])
    sizes = lasts - firsts
    codes = by_band[spans(firsts, sizes)]
    nodes.threshold[testing], nodes.missing_left[testing] = np.nan, stops > axis.missing_line
    nodes.set_start[testing], nodes.set_size[testing] = (
        (first_code + np.cumsum(sizes) - sizes) * (sizes > 0),
        sizes,
    )
    return np.asarray(codes[np.lexsort((codes, testing.repeat(sizes)))], np.int32)
