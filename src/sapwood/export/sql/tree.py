"""One tree as an expression, in each of three ways."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from sapwood.export.parts import left_slots
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.duckdb import constant_list
from sapwood.export.sql.features import MAX_SLOTS_AS_BITS
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import LEAF

_MAX_CASE_DEPTH = 7  # SQLite's parser holds 100 symbols, and a level takes six
_MAX_TESTS_IN_A_TABLE = 10


class SqlTree:
    """Nodes are counted from the root. `names` holds the column of each feature that the model tests."""

    def __init__(
        self, model: FittedModel, dialect: Dialect, names: dict[int, str], root: int, n_nodes: int
    ) -> None:
        self._model, self._dialect, self._names, self._root = model, dialect, names, root
        nodes, own = model.ensemble.nodes, slice(root, root + n_nodes)
        self._features: list[int] = nodes.feature[own].tolist()
        self._thresholds: list[float] = nodes.threshold[own].tolist()
        self._lefts: list[int] = nodes.left[own].tolist()
        self._missing_left: list[bool] = nodes.missing_left[own].tolist()
        self.splits = [node for node, feature in enumerate(self._features) if feature != LEAF]

    def as_case(self, result: Callable[[int], str]) -> str:
        """The result for the leaf reached.

        One flat list of WHENs follows the more deeply nested child, so any tree nests only a few levels.
        """
        features, lefts, nesting = self._features, self._lefts, [0] * len(self._features)
        for node in reversed(self.splits):
            left, right = nesting[lefts[node]], nesting[lefts[node] + 1]
            nesting[node] = max(left, right) + (left == right)

        def branches(node: int, depth: int, given: tuple[str, ...]) -> Iterator[str]:
            while features[node] != LEAF:
                left, right = nesting[lefts[node]], nesting[lefts[node] + 1]
                to_left = left < right or (left == right and not self._missing_left[node])
                tests, child = (*given, self._test(node, to_left)), lefts[node] + (not to_left)
                if depth < _MAX_CASE_DEPTH:
                    yield f"WHEN {tests[0]} THEN {case(child, depth + 1)}"
                else:
                    yield from branches(child, depth, tests)
                node = lefts[node] + to_left
            yield f"WHEN {' AND '.join(given)} THEN {result(node)}" if given else f"ELSE {result(node)}"

        def case(node: int, depth: int) -> str:
            if features[node] == LEAF:
                return result(node)
            return f"CASE {' '.join(branches(node, depth, ()))} END"

        return case(0, 1)

    def as_table(self) -> tuple[str, np.ndarray] | None:
        """For an oblivious tree: the outcomes of its few tests as bits, and each number's leaf."""
        bits: dict[str, int] = {}
        bit_of = []
        for node in self.splits:
            bit_of.append(bits.setdefault(self._test(node, not self._missing_left[node]), 2 ** len(bits)))
            if len(bits) > _MAX_TESTS_IN_A_TABLE:
                return None
        if len(self.splits) <= 2 * len(bits):
            return None
        leaves = np.zeros(2 ** len(bits), np.int64)
        numbers = np.arange(len(leaves))
        for node, bit in zip(self.splits, bit_of, strict=True):
            here = leaves == node
            leaves[here] = self._lefts[node] + ((numbers[here] & bit > 0) == self._missing_left[node])
        return " + ".join(f"CASE WHEN {test} THEN {bit} ELSE 0 END" for test, bit in bits.items()), leaves

    def as_traversal(self, row: str) -> tuple[str, np.ndarray]:
        """For DuckDB: a loop over lists of nodes that ends at a number, and each number's leaf.

        `row` lists the columns in `names`. In the loop a split counts from 1, and a leaf from 0 down.
        """
        splits, lines = self.splits, {feature: line for line, feature in enumerate(self._names, 1)}
        leaves = np.flatnonzero(np.array(self._features) == LEAF)
        numbers, depths = np.zeros(len(self._features), np.int64), [0] * len(self._features)
        numbers[splits], numbers[leaves] = np.arange(len(splits)) + 1, -np.arange(len(leaves))
        for node in splits:
            depths[self._lefts[node]] = depths[self._lefts[node] + 1] = depths[node] + 1

        def entry(of_node: Callable[[int], object], kind: str) -> str:
            return f"({constant_list([*map(of_node, splits)], kind)})[node]"

        value = f"{row}[{entry(lambda node: lines[self._features[node]], 'BIGINT')}]"
        threshold = entry(self._thresholds.__getitem__, "DOUBLE")
        left = f"coalesce({value} <= {threshold}, {entry(self._missing_left.__getitem__, 'BOOLEAN')})"
        by_set = [math.isnan(threshold) for threshold in self._thresholds]
        if any(by_set[node] for node in splits):
            members = entry(lambda node: self._members(node) if by_set[node] else [], "DOUBLE[]")
            is_set = entry(by_set.__getitem__, "BOOLEAN")
            left = f"CASE WHEN {is_set} THEN list_contains({members}, {value}) ELSE {left} END"
        children = numbers[np.array(self._lefts)[splits, None] + np.arange(2)].ravel().tolist()
        child = f"({constant_list(children, 'BIGINT')})[2 * node - CAST({left} AS BIGINT)]"
        step = f"CASE WHEN node > 0 THEN {child} ELSE node END"
        return f"-list_reduce(range({max(depths)}), lambda node, level: {step}, CAST(1 AS BIGINT))", leaves

    def _n_slots(self, node: int) -> int:
        return int(self._model.schema.category_counts[self._features[node]]) + 2

    def _members(self, node: int) -> list[int]:
        """What a category's column holds in the rows that go left."""
        slots = left_slots(self._model, self._root + node)
        return [1 << slot for slot in slots] if self._n_slots(node) <= MAX_SLOTS_AS_BITS else slots

    def _test(self, node: int, to_left: bool) -> str:
        """True for just the rows that go to one side."""
        dialect, name, threshold = self._dialect, self._names[self._features[node]], self._thresholds[node]
        if not math.isnan(threshold):
            test = f"{name} {'<=' if to_left else '>'} {dialect.operand(dialect.number(threshold), name)}"
            return f"({test} OR {name} IS NULL)" if self._missing_left[node] == to_left else test
        if self._n_slots(node) <= MAX_SLOTS_AS_BITS:
            mask = dialect.operand(str(sum(self._members(node))), name)
            return f"{dialect.common_bits(name, mask)} {'<>' if to_left else '='} 0"
        test = dialect.is_among(name, self._members(node), self._n_slots(node))
        return test if to_left else f"NOT {test}"
