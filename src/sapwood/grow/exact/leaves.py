"""From the grower's node records to the model's nodes and values."""

import numpy as np

from sapwood.grow.exact.ranks import Ranks
from sapwood.grow.exact.state import MISSING_LEFT, NONE_MISSING, Sample
from sapwood.model.trees.ensemble import LEAF, Nodes, spans
from sapwood.runtime.compiler.jit import kernel


@kernel
def fill_nodes(
    grown: np.ndarray,
    ranks: Ranks,
    rows: np.ndarray,
    weight: np.ndarray,
    random_cuts: bool,
    gain_unit: float,
    nodes: Nodes,
    neighbours: np.ndarray,
) -> None:
    """Fill in `nodes` and `neighbours`, which hold zeros, except for category sets and values."""
    for index in range(len(grown) - 1, -1, -1):
        node, left = grown[index], grown[index].left
        nodes.rows[index], nodes.continues[index] = node.stop - node.start, node.continues
        if not left:
            nodes.feature[index], total = LEAF, 0.0
            for at in range(node.start, node.stop):
                total += weight[rows[at]]
            nodes.weight[index] = total
            continue
        nodes.feature[index], nodes.left[index], nodes.gain[index] = node.feature, left, node.gain * gain_unit
        nodes.weight[index] = nodes.weight[left] + nodes.weight[left + 1]
        if node.set_size:
            continue
        info = ranks.infos[node.feature]
        below = neighbours[index, 0] = ranks.levels[info.first_level + node.low]
        above = neighbours[index, 1] = ranks.levels[info.first_level + min(node.high, info.n_levels - 1)]
        middle = below / 2 + above / 2
        threshold = node.drawn if random_cuts else middle if below <= middle < above else below
        nodes.threshold[index] = np.inf if node.high == info.n_levels else threshold
        left_is_heavier = nodes.weight[left] > nodes.weight[left + 1]
        nodes.missing_left[index] = (
            left_is_heavier if node.missing == NONE_MISSING else node.missing == MISSING_LEFT
        )


@kernel
def fill_means(
    sample: Sample,
    weight: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    classify: bool,
    values: np.ndarray,
) -> None:
    """Fill `values`, which holds zeros, with each range of rows' class shares or mean targets."""
    y = sample.y
    for index in range(len(starts)):
        rows, total = sample.rows[starts[index] : stops[index]], 0.0
        for output in range(y.shape[1]):
            first, total, excess = y[rows[0], output], 0.0, 0.0
            for at in range(len(rows)):
                own, target = weight[rows[at]], y[rows[at], output]
                total += own
                if classify:
                    values[index, np.uint32(target)] += own
                else:  # counted from one of the targets, so that equal targets give exactly their value
                    excess += own * (target - first)
            if not classify:
                values[index, output] = first + excess / total
        for label in range(values.shape[1] if classify else 0):
            values[index, label] /= total


def weighted_medians(sample: Sample, weight: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Each range of rows' median targets; halfway between two where they divide the weight evenly."""
    sizes = stops - starts
    rows, owner = sample.rows[spans(starts, sizes)], np.repeat(np.arange(len(sizes)), sizes)
    shares = weight[rows] / np.bincount(owner, weight[rows])[owner]
    firsts, medians = np.cumsum(sizes) - sizes, np.empty((len(sizes), sample.y.shape[1]))
    for output, targets in enumerate(sample.y[rows].T):
        order = np.lexsort((targets, owner))
        steps = shares[order]
        steps[firsts[1:]] -= 1  # the running sum starts afresh in each range, and so stays precise
        reached = np.cumsum(steps)
        reached -= (reached[firsts] - shares[order[firsts]])[owner]
        below, above = (firsts + np.add.reduceat(reached < 0.5 + slack, firsts) for slack in (-1e-11, 1e-11))
        medians[:, output] = (targets[order[below]] + targets[order[above]]) / 2
    return medians
