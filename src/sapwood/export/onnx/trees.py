"""Trees as TreeEnsemble operators, and their leaves as scores."""

from collections.abc import Sequence

import numpy as np

from sapwood.export.onnx.graph import INT64, Graph
from sapwood.export.parts import distinct_leaves, left_slots, node_outputs
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import LEAF
from sapwood.model.trees.medians import median_weights

_AT_MOST, _IS_MEMBER = 0, 6
_CELLS_PER_ROW = 64


class OnnxTrees:
    """Writes a model's trees over `matrix`, which is N x `features`."""

    def __init__(self, model: FittedModel, graph: Graph, matrix: str, features: list[int]) -> None:
        self._model, self._graph, self._matrix, self._features = model, graph, matrix, features
        self._sizes: list[int] = model.ensemble.tree_sizes.tolist()

    def scores(self) -> str:
        """N x scores, with the model's own bits.

        A runtime adds an operator's trees in an order that depends on its threads, which would settle ties
        between classes by chance. So each tree gives its leaf apart, and a running sum adds them in order.
        """
        ensemble, op = self._model.ensemble, self._graph
        if ensemble.combine == "median":
            return op("Add", self._median(), ensemble.base)
        n_rows = op("Shape", self._matrix, end=1)
        scores = op("Expand", ensemble.base, op("Concat", n_rows, [len(ensemble.base)], axis=0))
        for trees in self._groups():
            running = op("Concat", op("Unsqueeze", scores, [1]), self._additions(trees), axis=1)
            scores = op("Gather", op("CumSum", running, 1), -1, axis=1)
        return scores

    def _groups(self) -> list[range]:
        """As many trees at a time as keep their leaves, for every row of a batch, small."""
        n_trees, n_scores = self._model.ensemble.n_trees, len(self._model.ensemble.base)
        widest = int(self._model.ensemble.trees.width.max(initial=1))
        size = max(_CELLS_PER_ROW, n_scores) if widest == 1 else max(_CELLS_PER_ROW // n_scores, 1)
        return [range(first, min(first + size, n_trees)) for first in range(0, n_trees, size)]

    def _additions(self, trees: range) -> str:
        """N x layers x scores. Trees for different scores share a layer, as one round of boosting does."""
        ensemble, op = self._model.ensemble, self._graph
        n_scores = len(ensemble.base)
        if (ensemble.trees.width[trees] == 1).all():
            n_layers, cells = np.zeros(n_scores, np.int64), []
            for output in ensemble.trees.output[trees].tolist():
                cells.append(int(n_layers[output]) * n_scores + output)
                n_layers[output] += 1
            depth = int(n_layers.max())
            return op("Reshape", self._scalars(trees, cells, depth * n_scores), [-1, depth, n_scores])
        tables, positions, n_known = [], [], 0
        for tree in trees:
            table, own = distinct_leaves(ensemble, tree, self._sizes[tree])
            first = ensemble.trees.output[tree]
            tables.append(np.pad(table, ((0, 0), (first, n_scores - first - table.shape[1]))))
            positions.append(own + n_known)
            n_known += len(table)
        reached = self._operator(trees, positions, range(len(trees)), len(trees))
        return op("Gather", np.concatenate(tables), op("Cast", reached, to=INT64))

    def _median(self) -> str:
        op, trees = self._graph, range(self._model.ensemble.n_trees)
        weights = median_weights(self._model.ensemble.trees.weight)
        votes, order = op.several(
            "TopK", 2, self._scalars(trees, trees, len(trees)), [len(trees)], axis=1, largest=0
        )
        reached = op("CumSum", op("Gather", weights, order), 1)
        short = op("Cast", op("Less", reached, weights.sum() / 2), to=INT64)
        return op("GatherElements", votes, op("ReduceSum", short, [1]), axis=1)

    def _scalars(self, trees: range, cells: Sequence[int], n_cells: int) -> str:
        outputs = [node_outputs(self._model.ensemble, tree, self._sizes[tree])[:, 0] for tree in trees]
        return self._operator(trees, outputs, cells, n_cells)

    def _operator(self, trees: range, results: list[np.ndarray], cells: Sequence[int], n_cells: int) -> str:
        """N x `n_cells`, in which each tree fills its own cell with the result for the leaf reached."""
        ensemble, sizes = self._model.ensemble, self._sizes[trees.start : trees.stop]
        nodes, roots = ensemble.nodes, ensemble.trees.root[trees]
        own = np.arange(roots[0], roots[0] + sum(sizes))
        is_leaf, root_of = nodes.feature[own] == LEAF, np.repeat(roots, sizes)
        # Tests and leaves are numbered apart. A tree of one leaf gets a test with a copy on each side.
        is_test = ~is_leaf | (own == root_of)
        tests, lone = own[is_test], is_leaf[is_test]
        test_numbers, leaf_numbers = np.cumsum(is_test) - 1, np.cumsum(is_leaf) + 1
        # Before 1.24, onnxruntime takes a root for a leaf if its two children have the same number, even
        # if one is a test. Two unused leaves in front keep a root's leaf numbered above its test.
        leaves = np.concatenate(
            [np.flatnonzero(is_leaf)[[0, 0]], np.flatnonzero(is_leaf), (tests - roots[0])[lone]]
        )
        numbers = np.where(is_leaf, leaf_numbers, test_numbers)
        left = np.where(lone, tests, root_of[is_test] + nodes.left[tests]) - roots[0]
        right = left + ~lone
        by_set = np.isnan(nodes.threshold[tests]) & ~lone
        # NaN ends a set. One that is empty gets a slot that no row has.
        members = [
            slot for node in tests[by_set] for slot in (*(left_slots(self._model, node) or [-1]), np.nan)
        ]
        return self._graph(
            "TreeEnsemble",
            self._matrix,
            n_targets=n_cells,
            tree_roots=test_numbers[roots - roots[0]].tolist(),
            nodes_featureids=np.searchsorted(self._features, nodes.feature[tests]).tolist(),
            nodes_modes=np.where(by_set, _IS_MEMBER, _AT_MOST).astype(np.uint8),
            nodes_splits=np.where(by_set | lone, 0, nodes.threshold[tests]),
            nodes_missing_value_tracks_true=(nodes.missing_left[tests] & ~by_set).astype(int).tolist(),
            nodes_truenodeids=numbers[left].tolist(),
            nodes_trueleafs=is_leaf[left].astype(int).tolist(),
            nodes_falsenodeids=np.where(lone, leaf_numbers[-1] + np.cumsum(lone), numbers[right]).tolist(),
            nodes_falseleafs=is_leaf[right].astype(int).tolist(),
            leaf_targetids=np.repeat(cells, sizes)[leaves].tolist(),
            leaf_weights=np.concatenate(results, dtype=np.float64)[leaves],
            membership_values=np.array(members, np.float64) if members else None,
        )
