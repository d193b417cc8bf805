"""The scorer of an additive model. Its tables are what is saved; its trees are derived from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from sapwood.model.additive.term import Term
from sapwood.model.additive.trees import term_tree
from sapwood.model.scorer import RowScorer, Scorer, TreeScorer
from sapwood.model.trees.ensemble import Link, TreeEnsemble, concatenate, make_nodes, make_trees
from sapwood.runtime.errors import SettingError
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class AdditiveScorer(Scorer):
    """Scores are the intercept plus each term's effect, added in the terms' order."""

    intercept: np.ndarray  # float64, one for each output
    terms: tuple[Term, ...]
    link: Link = "identity"

    has_trees: ClassVar[bool] = True

    def __reduce__(self) -> tuple[Any, ...]:
        return AdditiveScorer, (self.intercept, self.terms, self.link)

    @cached_property
    def _trees(self) -> TreeScorer:
        no_trees = TreeEnsemble(
            make_nodes(0),
            make_trees(np.empty(0), 1.0, 0, 1),
            np.empty(0, np.int32),
            np.empty(0),
            self.intercept,
        )
        largest = max((float(np.abs(term.effects).max()) for term in self.terms), default=0.0)
        trees = concatenate([no_trees, *(term_tree(term, largest or 1.0) for term in self.terms)])
        return TreeScorer(replace(trees, link=self.link))

    def as_trees(self) -> TreeScorer:
        """One tree for each term. They give the same bits as `looked_up`, and do the predicting."""
        return self._trees

    def looked_up(self, block: np.ndarray) -> np.ndarray:
        """Rows x outputs, straight from the tables, for all the features x rows."""
        scores = np.tile(self.intercept, (block.shape[1], 1))
        for term in self.terms:
            scores += term.effects_of(block)
        return scores

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        return self._trees.encoded_scores(rows, n_threads)

    def scores(self, schema: Schema, table: Any, n_jobs: int | None) -> np.ndarray:
        return self._trees.scores(schema, table, n_jobs)

    def row_scorer(self, schema: Schema) -> RowScorer:
        return self._trees.row_scorer(schema)


def additive_scorer(scorer: Scorer) -> AdditiveScorer:
    """The scorer itself, for the work that needs terms."""
    if not isinstance(scorer, AdditiveScorer):
        raise SettingError("This needs an additive model, which this is not; fit one with --model additive.")
    return scorer
