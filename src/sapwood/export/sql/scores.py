"""From the trees' leaves to the scores."""

import functools

import numpy as np

from sapwood.export.parts import distinct_leaves, node_outputs
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.duckdb import DuckDB
from sapwood.export.sql.snowflake import Snowflake
from sapwood.export.sql.steps import Steps
from sapwood.export.sql.tree import SqlTree
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.medians import median_weights

_TERMS_PER_STEP = 200  # a sum is as deep as it is long, and two of the databases stop at 1,000 levels

# DuckDB takes time and memory to plan each WHEN. Traversal takes neither, but is slower for each row.
_MAX_SPLITS_AS_CASES = 60_000
_SMALL_TREE, _DEEP_TREE = 16, 300  # in splits


class SqlScores:
    """Writes a model's trees over `names`, which holds the column of each feature that they test."""

    def __init__(self, model: FittedModel, dialect: Dialect, steps: Steps, names: dict[int, str]) -> None:
        self._model, self._dialect, self._steps = model, dialect, steps
        self._names = names
        self._sizes: list[int] = model.ensemble.tree_sizes.tolist()
        self.n_splits = (sum(self._sizes) - len(self._sizes)) // 2
        self._leaves: list[str] = []
        self._n_splits_as_cases = 0

    def define(self) -> list[str]:
        """A name for each score. Trees are added in the model's order, so classes tie as they do there."""
        ensemble, dialect = self._model.ensemble, self._dialect
        sums = [[dialect.number(base)] for base in ensemble.base.tolist()]
        if ensemble.combine == "median":
            weights = [int(weight) for weight in median_weights(ensemble.trees.weight)]
            votes = [self._outputs(tree)[0] for tree in range(ensemble.n_trees)]
            if isinstance(dialect, Snowflake):  # whose median reads each vote many times
                votes = [self._steps.define("vote", vote) for vote in votes]
            return [self._total([*sums[0], dialect.median(votes, weights, -(-sum(weights) // 2))])]
        for tree, first in enumerate(ensemble.trees.output.tolist()):
            for output, term in enumerate(self._outputs(tree), first):
                if len(sums[output]) > _TERMS_PER_STEP:
                    sums[output] = [self._total(sums[output])]
                sums[output].append(term)
        return [self._total(terms) for terms in sums]

    def _total(self, terms: list[str]) -> str:
        return self._steps.define("score", self._dialect.total(terms))

    def _outputs(self, index: int) -> list[str]:
        """An expression for each of a tree's outputs."""
        ensemble, dialect, n_nodes = self._model.ensemble, self._dialect, self._sizes[index]
        tree = SqlTree(self._model, dialect, self._names, int(ensemble.trees.root[index]), n_nodes)
        is_scalar = ensemble.trees.width[index] == 1
        if numbered := self._numbered(tree):
            position, table = numbered[0], node_outputs(ensemble, index, n_nodes)[numbered[1]]
        elif is_scalar:
            outputs = node_outputs(ensemble, index, n_nodes)[:, 0].tolist()
            return [tree.as_case(lambda node: dialect.number(outputs[node]))]
        else:
            table, positions = distinct_leaves(ensemble, index, n_nodes)
            position = tree.as_case(lambda node: str(positions[node]))
        if not is_scalar:  # find the leaf once; waiting for an earlier tree's keeps a step narrow
            waits = len(self._leaves) >= _TERMS_PER_STEP
            earlier = [self._leaves[-_TERMS_PER_STEP]] if waits else self._names.values()
            position = self._steps.define("leaf", position, earlier)
            self._leaves.append(position)
        return [dialect.element(numbers, position) for numbers in table.T.tolist()]

    def _numbered(self, tree: SqlTree) -> tuple[str, np.ndarray] | None:
        """A number that tells the leaf, and each number's leaf, where that is cheaper to plan than a CASE."""
        if self._dialect.has_arrays and (table := tree.as_table()):
            return table
        # For a deep tree, traversal is about as fast as its CASE, so it is used once the model is large.
        size = len(tree.splits)
        needed = self.n_splits if size >= _DEEP_TREE else self._n_splits_as_cases + size
        if isinstance(self._dialect, DuckDB) and size >= _SMALL_TREE and needed > _MAX_SPLITS_AS_CASES:
            return tree.as_traversal(self._row)
        self._n_splits_as_cases += size
        return None

    @functools.cached_property
    def _row(self) -> str:
        return self._steps.define("row", f"CAST([{', '.join(self._names.values())}] AS DOUBLE[])")
