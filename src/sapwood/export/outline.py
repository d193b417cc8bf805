"""What a tree's picture and its indented text say about each node."""

from typing import NamedTuple

import numpy as np

from sapwood.export.parts import class_spans
from sapwood.export.rules import TreeReader, Visit
from sapwood.model.trees.ensemble import LEAF
from sapwood.runtime.errors import counted


class Impurity(NamedTuple):
    """A tree's criterion. A regressor's `leaf_losses` are each leaf's summed loss over the total weight."""

    criterion: str
    leaf_losses: np.ndarray | None = None


class NodeLabel(NamedTuple):
    visit: Visit
    heading: str
    details: list[str]
    is_end: bool  # a leaf, or a node at the deepest level shown


def node_labels(reader: TreeReader, max_depth: int | None, impurity: Impurity | None) -> list[NodeLabel]:
    """Each node's condition and rows, then a leaf's outcome or, given `impurity`, a split's figures."""
    nodes = reader.model.ensemble.nodes
    n_leaves = _subtree_sums(reader, (nodes.feature == LEAF).astype(int))
    figures = None if impurity is None or reader.holds_votes else _SplitFigures(reader, impurity)
    labels = []
    for visit in reader.visits(max_depth):
        heading = "all rows" if visit.parent < 0 else reader.condition(visit, visit.feature)
        heading = heading[1:-1] if heading.startswith("(") and heading.endswith(" or missing)") else heading
        details, is_leaf = [counted(nodes.rows[visit.node], "row")], bool(nodes.feature[visit.node] == LEAF)
        if is_leaf:
            details[0] += f": {reader.outcome(visit.node)[1]}"
        elif visit.depth == max_depth:
            details[0] += f" in {n_leaves[visit.node]:,} leaves …"
        elif figures:
            details += figures.lines(visit.node)
        labels.append(NodeLabel(visit, heading, details, is_leaf or visit.depth == max_depth))
    return labels


def tree_text(labels: list[NodeLabel]) -> str:
    """One line a node, indented by its depth."""
    return "".join(f"{'    ' * own.visit.depth}{own.heading} [{'; '.join(own.details)}]\n" for own in labels)


def _subtree_sums(reader: TreeReader, amounts: np.ndarray) -> np.ndarray:
    """For each node, its own entry in `amounts` plus those of all nodes below it."""
    nodes, sums = reader.model.ensemble.nodes, amounts.copy()
    for node in np.flatnonzero(nodes.feature != LEAF)[::-1].tolist():
        sums[node] += sums[nodes.left[node]] + sums[nodes.left[node] + 1]
    return sums


class _SplitFigures:
    """An inner node's values are the weighted mean of its leaves', since only those are always stored."""

    def __init__(self, reader: TreeReader, impurity: Impurity) -> None:
        self._reader, self._criterion, ensemble = reader, impurity.criterion, reader.model.ensemble
        nodes = ensemble.nodes
        self._share = nodes.weight / nodes.weight[0]
        values = ensemble.values[nodes.value_start[:, None] + np.arange(len(ensemble.base))]
        self._sums = _subtree_sums(reader, values * (self._share * (nodes.feature == LEAF))[:, None])
        self._losses = None
        if impurity.leaf_losses is not None:
            self._losses = _subtree_sums(reader, impurity.leaf_losses + nodes.gain)

    def lines(self, node: int) -> list[str]:
        model, share = self._reader.model, self._share[node]
        values, lines = self._sums[node] / share, []
        if len(model.targets) == 1 and self._criterion != "absolute_error":
            lines.append(self._reader.values_text(values))
        if spans := class_spans(model):
            terms = 1 - values if self._criterion == "gini" else -np.log2(np.where(values > 0, values, 1))
            impurity = values @ terms / len(spans)
        elif self._losses is not None:
            impurity = self._losses[node] / share
        else:
            return lines
        gain = model.ensemble.nodes.gain[node] / share
        gain *= gain > 1e-12 * impurity  # less is rounding error
        return [*lines, f"{self._criterion.replace('_', ' ')} {impurity:.3g}, gain {gain:.3g}"]
