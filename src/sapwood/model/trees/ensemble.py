"""The tree ensemble that every tree learner returns: flat arrays of nodes, and how leaves make a score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

LEAF = -1

Link = Literal["identity", "logistic", "softmax", "exp"]
Combine = Literal["sum", "median"]


class Nodes(NamedTuple):
    """One entry a node, tree after tree, each tree's root first and each child after its parent.

    A row goes left where its value is at most `threshold`. Where `threshold` is NaN the test is by
    category: a row goes left where its code is among the `set_size` sorted codes from `set_start`, so an
    unseen category goes right, and learners put the heavier child there. A missing value goes left
    where `missing_left`. A multiway split is a chain of such tests, each later one the right child of
    the one before and marked `continues`.
    """

    feature: np.ndarray  # int32; LEAF at a leaf
    threshold: np.ndarray  # float64
    left: np.ndarray  # int32, counted from the tree's root; the right child is the next node
    missing_left: np.ndarray  # bool
    set_start: np.ndarray  # int64, into `categories`
    set_size: np.ndarray  # int32
    value_start: np.ndarray  # int64, into `values`, which nodes may share; only leaves' values predict
    weight: np.ndarray  # float64: how much of the training set came here
    rows: np.ndarray  # int64: how many training rows came here
    gain: np.ndarray  # float64: the split's decrease in loss
    continues: np.ndarray  # bool


class Trees(NamedTuple):
    """One entry a tree. Its leaves hold `width` values, for the scores from `output` on."""

    root: np.ndarray  # int64
    weight: np.ndarray  # float64
    output: np.ndarray  # int32
    width: np.ndarray  # int32


NODE_DTYPES = ("i4", "f8", "i4", "?", "i8", "i4", "i8", "f8", "i8", "f8", "?")
TREE_DTYPES = ("i8", "f8", "i4", "i4")


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Scores are `base` plus the trees' weighted sum (or weighted median); `link` makes them a prediction.

    Under the identity link a classifier's scores are class shares. The logistic link has one score, for
    the second class.
    """

    nodes: Nodes
    trees: Trees
    categories: np.ndarray  # int32
    values: np.ndarray  # float64
    base: np.ndarray  # float64, one for each score
    link: Link = "identity"
    combine: Combine = "sum"

    @property
    def n_trees(self) -> int:
        return len(self.trees.root)

    @property
    def tree_sizes(self) -> np.ndarray:
        """Each tree's number of nodes."""
        return np.diff(self.trees.root, append=len(self.nodes.feature))

    @property
    def tree_of_node(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_trees), self.tree_sizes)

    def left_categories(self, node: int) -> np.ndarray:
        """The codes that go left at a category test."""
        start = self.nodes.set_start[node]
        return self.categories[start : start + self.nodes.set_size[node]]

    def select(self, first: int, stop: int) -> "TreeEnsemble":
        """The trees from `first` up to `stop`, with only the categories and values that they use."""
        bounds = np.append(self.trees.root, len(self.nodes.feature))
        nodes = Nodes(*(field[bounds[first] : bounds[stop]] for field in self.nodes))
        trees = Trees(*(field[first:stop] for field in self.trees))
        widths = np.repeat(trees.width, np.diff(bounds[first : stop + 1]))
        categories, set_start = _used_span(self.categories, nodes.set_start, nodes.set_size)
        values, value_start = _used_span(self.values, nodes.value_start, widths)
        return replace(
            self,
            nodes=nodes._replace(set_start=set_start, value_start=value_start),
            trees=trees._replace(root=trees.root - bounds[first]),
            categories=categories,
            values=values,
        )

    def scaled(self, factor: float) -> "TreeEnsemble":
        """The ensemble whose scores are `factor` times these."""
        return replace(
            self, trees=self.trees._replace(weight=self.trees.weight * factor), base=self.base * factor
        )

    def gains(self, n_features: int) -> np.ndarray:
        """Each feature's total gain, with trees counted by their weight."""
        amounts = np.abs(self.trees.weight).repeat(self.tree_sizes)
        amounts *= self.nodes.gain
        leaves_first = np.subtract(self.nodes.feature, LEAF, dtype=np.intp)
        return np.bincount(leaves_first, amounts, n_features + 1)[1:].astype(np.float64)


def make_nodes(n_nodes: int, **fields: np.ndarray) -> Nodes:
    """Nodes with each field in its proper type; a field that is not given is all zeros."""
    blank = Nodes(*(np.zeros(n_nodes, dtype) for dtype in NODE_DTYPES))
    return blank._replace(
        **{name: np.array(array, getattr(blank, name).dtype) for name, array in fields.items()}
    )


def make_trees(
    root: np.ndarray, weight: np.ndarray | float, output: np.ndarray | int, width: np.ndarray | int
) -> Trees:
    """Trees with each field in its proper type; a single number holds for every tree."""
    fields = zip((root, weight, output, width), TREE_DTYPES, strict=True)
    return Trees(*(np.full(len(root), field, dtype) for field, dtype in fields))


def concatenate(parts: Sequence[TreeEnsemble]) -> TreeEnsemble:
    """All the parts' trees in order, with their bases added and the first part's link."""
    nodes, trees, shifts = [], [], []
    n_nodes = n_categories = n_values = 0
    for part in parts:
        set_start = part.nodes.set_start
        if len(part.categories):
            set_start = np.where(part.nodes.set_size > 0, set_start + n_categories, 0)
        nodes.append(part.nodes._replace(set_start=set_start))
        shifts.append((slice(n_nodes, n_nodes + len(set_start)), n_values))
        trees.append(part.trees._replace(root=part.trees.root + n_nodes))
        n_nodes += len(part.nodes.feature)
        n_categories += len(part.categories)
        n_values += len(part.values)
    joined = Nodes(*map(np.concatenate, zip(*nodes, strict=True)))
    for span, shift in shifts:
        joined.value_start[span] += shift
    return replace(
        parts[0],
        nodes=joined,
        trees=Trees(*map(np.concatenate, zip(*trees, strict=True))),
        categories=np.concatenate([part.categories for part in parts]),
        values=np.concatenate([part.values for part in parts]),
        base=np.sum([part.base for part in parts], axis=0),
    )


def renumbered(ensemble: TreeEnsemble, numbers: np.ndarray) -> TreeEnsemble:
    """The ensemble with feature `f` known as `numbers[f]`."""
    feature = np.append(numbers, LEAF).astype(np.int32)[ensemble.nodes.feature]
    return replace(ensemble, nodes=ensemble.nodes._replace(feature=feature))


def parents_of(nodes: Nodes) -> np.ndarray:
    """Each node's parent, for the nodes of a single tree; the root's is -1."""
    parents, splits = np.full(len(nodes.feature), -1), np.flatnonzero(nodes.feature != LEAF)
    parents[nodes.left[splits]] = parents[nodes.left[splits] + 1] = splits
    return parents


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions `start, start + 1, ...` of every span, one span after another."""
    return np.asarray(np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum()))


def _used_span(pool: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = sizes > 0
    first = starts[used].min() if used.any() else 0
    return pool[first : (starts + sizes)[used].max(initial=0)], np.where(used, starts - first, 0)
