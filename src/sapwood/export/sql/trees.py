"""Trees as CASE expressions, and their leaves as scores."""

import math
from collections.abc import Callable, Iterator

from sapwood.export.parts import distinct_leaves, left_slots, node_outputs, tested_features
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.features import MOST_SLOTS_AS_BITS, Features
from sapwood.export.sql.steps import Steps
from sapwood.model.engine import median_weights
from sapwood.model.ensemble import LEAF
from sapwood.model.predictor import Model

_TERMS_A_STEP = 200  # a sum is as deep as it is long, and two of the databases stop at 1,000 levels
_DEEPEST_CASE = 7  # SQLite's parser holds 100 symbols, and a level takes six


class Forest:
    """Writes a model's trees over its features."""

    def __init__(self, model: Model, dialect: Dialect, steps: Steps, features: Features) -> None:
        self._model, self._dialect, self._steps = model, dialect, steps
        self._names = {feature: features.define(feature) for feature in tested_features(model)}
        self._sizes: list[int] = model.ensemble.tree_sizes.tolist()

    def scores(self) -> list[str]:
        """A name for each score. Trees are added in the model's own order, so classes tie just as they do there."""
        ensemble, dialect, define = self._model.ensemble, self._dialect, self._steps.define
        sums = [[dialect.number(base)] for base in ensemble.base.tolist()]
        if ensemble.combine == "median":
            weights = [int(weight) for weight in median_weights(ensemble.trees.weight)]
            values = [self._scalar_tree(tree) for tree in range(ensemble.n_trees)]
            return [
                define("score", f"{sums[0][0]} + {dialect.median(values, weights, -(-sum(weights) // 2))}")
            ]
        leaves: list[str] = []
        for tree, (first, width) in enumerate(zip(ensemble.trees.output, ensemble.trees.width, strict=True)):
            if width == 1:
                terms = [self._scalar_tree(tree)]
            else:  # walk the tree once, and look up each of its outputs
                table, positions = distinct_leaves(ensemble, tree, self._sizes[tree])
                # Waiting for an earlier tree keeps a step's columns within the databases' limits.
                earlier = [leaves[-_TERMS_A_STEP]] if len(leaves) >= _TERMS_A_STEP else self._names.values()
                leaves.append(define("leaf", self._tree(tree, positions.astype(str).__getitem__), earlier))
                terms = [dialect.element(numbers, leaves[-1]) for numbers in table.T.tolist()]
            for output, term in enumerate(terms, first):
                if len(sums[output]) > _TERMS_A_STEP:
                    sums[output] = [self._total(sums[output])]
                sums[output].append(term)
        return [self._total(terms) for terms in sums]

    def _total(self, terms: list[str]) -> str:
        return self._steps.define("score", "\n    + ".join(terms))

    def _scalar_tree(self, tree: int) -> str:
        outputs = node_outputs(self._model.ensemble, tree, self._sizes[tree])[:, 0].tolist()
        return self._tree(tree, lambda node: self._dialect.number(outputs[node]))

    def _tree(self, tree: int, result: Callable[[int], str]) -> str:
        """One flat list of WHENs follows the bushier child, so a tree of any depth nests only a few levels."""
        nodes, root = self._model.ensemble.nodes, int(self._model.ensemble.trees.root[tree])
        own = slice(root, root + self._sizes[tree])
        features, lefts, missing_left = (
            field[own].tolist() for field in (nodes.feature, nodes.left, nodes.missing_left)
        )
        nesting = [0] * len(features)
        for node in reversed(range(len(features))):
            if features[node] != LEAF:
                left, right = nesting[lefts[node]], nesting[lefts[node] + 1]
                nesting[node] = max(left, right) + (left == right)

        def branches(node: int, depth: int, given: tuple[str, ...]) -> Iterator[str]:
            while features[node] != LEAF:
                left, right = nesting[lefts[node]], nesting[lefts[node] + 1]
                to_left = left < right or (left == right and not missing_left[node])
                tests, child = (*given, self._test(root + node, to_left)), lefts[node] + (not to_left)
                if depth < _DEEPEST_CASE:
                    yield f"WHEN {tests[0]} THEN {case(child, depth + 1)}"
                else:
                    yield from branches(child, depth, tests)
                node = lefts[node] + to_left
            yield f"WHEN {' AND '.join(given)} THEN {result(node)}" if given else f"ELSE {result(node)}"

        def case(node: int, depth: int) -> str:
            return (
                result(node) if features[node] == LEAF else f"CASE {' '.join(branches(node, depth, ()))} END"
            )

        return case(0, 1)

    def _test(self, node: int, to_left: bool) -> str:
        """True for just the rows that go to one side."""
        nodes, dialect = self._model.ensemble.nodes, self._dialect
        feature, threshold = int(nodes.feature[node]), float(nodes.threshold[node])
        name = self._names[feature]
        if not math.isnan(threshold):
            test = f"{name} {'<=' if to_left else '>'} {dialect.operand(dialect.number(threshold), name)}"
            return f"({test} OR {name} IS NULL)" if nodes.missing_left[node] == to_left else test
        slots, n_slots = left_slots(self._model, node), int(self._model.schema.category_counts[feature]) + 2
        if n_slots <= MOST_SLOTS_AS_BITS:
            mask = dialect.operand(str(sum(1 << slot for slot in slots)), name)
            return f"{name} & {mask} {'<>' if to_left else '='} 0"
        test = dialect.is_among(name, slots, n_slots)
        return test if to_left else f"NOT {test}"
