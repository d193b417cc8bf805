"""What the nodes of a grown tree weigh and predict."""

import numpy as np

from sapwood.grow.exact.state import Sample
from sapwood.model.ensemble import spans
from sapwood.runtime.jit import kernel


@kernel
def weigh_nodes(nodes: np.ndarray, rows: np.ndarray, weight: np.ndarray, totals: np.ndarray) -> None:
    """Sum the rows' weights in each leaf, and the children's in each other node."""
    for index in range(len(nodes) - 1, -1, -1):
        node, total = nodes[index], 0.0
        if node.left:
            total = totals[node.left] + totals[node.left + 1]
        else:
            own = rows[node.start : node.stop]
            for at in range(len(own)):
                total += weight[own[at]]
        totals[index] = total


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
