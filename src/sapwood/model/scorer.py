"""The part of a fitted model that turns rows into raw scores."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sapwood.model.predictors.numpy_predictor import NumpyPredictor
from sapwood.model.trees.ensemble import Link, TreeEnsemble
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.row import RowEncoder, encode_row, few_rows
from sapwood.table.schema import Schema

if TYPE_CHECKING:
    from sapwood.model.predictors.engine import Engine

RowScorer = Callable[[Mapping[str, Any]], np.ndarray]
"""From a dict of one row's cells to a vector of its scores."""

_NUMPY_BUDGET = 2**24  # in `NumpyPredictor.cost`; about as long as Numba takes to load


class Scorer:
    """Trees, networks or another library's estimators. Scores are rows x outputs, before offset and link.

    A subclass gives `link`, and `encoded_scores` or, if it reads the user's rows its own way, `scores`.
    """

    is_savable: ClassVar[bool] = True
    has_trees: ClassVar[bool] = False  # whether `as_trees` succeeds

    @property
    def link(self) -> Link:
        raise NotImplementedError

    @property
    def unit(self) -> float:
        """A size by which scores can be divided so that their squares stay finite."""
        return 1.0

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        raise NotImplementedError

    def scores(self, schema: Schema, table: Any, n_jobs: int | None) -> np.ndarray:
        return self.encoded_scores(encode(schema, table), thread_count(n_jobs))

    def row_scorer(self, schema: Schema) -> RowScorer:
        return lambda row: self.scores(schema, [checked_row(row)], None)[0]

    def as_trees(self) -> "TreeScorer":
        """Trees that give its scores, for the work that only trees allow; or an error that says why not."""
        raise SettingError("This needs a tree model, which this is not.")


def checked_row(row: Any) -> Mapping[str, Any]:
    if not isinstance(row, Mapping):
        raise DataError(f"One row must be a dict of column names and values, not a {type(row).__name__}.")
    return row


@dataclass(eq=False)
class _RowSteps:
    """How a dict becomes features under one schema, and the compiled predictor of those, once loaded."""

    schema: Schema
    encoder: RowEncoder
    compiled: Callable[[Sequence[float]], np.ndarray] | None = None


@dataclass(eq=False)
class TreeScorer(Scorer):
    """An ensemble, and the compiled predictors that are built from it at first use."""

    ensemble: TreeEnsemble

    has_trees: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._numpy_work = math.inf  # done so far; past the budget, the compiled predictors take over
        self._loading = threading.Lock()
        self._for_rows: _RowSteps | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeScorer, (self.ensemble,), {"_numpy_work": 0.0 if self._numpy_work < math.inf else math.inf}

    @property
    def link(self) -> Link:
        return self.ensemble.link

    @cached_property
    def engine(self) -> "Engine":
        from sapwood.model.predictors.engine import Engine  # imported late, because it loads Numba

        return Engine(self.ensemble)

    @cached_property
    def _numpy(self) -> NumpyPredictor:
        return NumpyPredictor(self.ensemble)

    def as_trees(self) -> "TreeScorer":
        return self

    def start_with_numpy(self) -> None:
        """For a process that may predict little: use NumPy until it has cost as much as Numba would."""
        self._numpy_work = 0.0

    def compile(self, schema: Schema) -> None:
        """Load the compiled predictors for one row, a few and many, and use them from now on."""
        self._row_steps(schema).compiled = self.engine.row_scorer(len(schema.features))
        self.engine.warm_up()
        self._numpy_work = math.inf

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        if self._spend_on_numpy(rows.n_rows, len(rows.schema.features)):
            return self._numpy.scores(rows.block())
        return self.engine.scores(rows, n_threads)

    def scores(self, schema: Schema, table: Any, n_jobs: int | None) -> np.ndarray:
        n_threads = thread_count(n_jobs)
        if rows := few_rows(schema, table):
            steps = self._row_steps(schema)
            features: list[Any] = [steps.encoder.features(row) for row in rows]
            if None not in features:
                return self._few_scores(steps, features)
        return self.encoded_scores(encode(schema, table, n_threads=n_threads), n_threads)

    def row_scorer(self, schema: Schema) -> RowScorer:
        steps = self._row_steps(schema)
        features_of = steps.encoder.features

        def score_row(row: Mapping[str, Any]) -> np.ndarray:
            features = features_of(row)
            if features is None:
                features = encode_row(schema, row).tolist()
            return steps.compiled(features) if steps.compiled else self._few_scores(steps, [features])[0]

        return score_row

    def _row_steps(self, schema: Schema) -> _RowSteps:
        steps = self._for_rows
        if steps is None or steps.schema is not schema:
            steps = self._for_rows = _RowSteps(schema, RowEncoder(schema))
        return steps

    def _few_scores(self, steps: _RowSteps, rows: list[Sequence[float]]) -> np.ndarray:
        """While one thread loads the compiled predictor, the others go on with NumPy."""
        n_features = len(steps.schema.features)
        is_due = not (steps.compiled or self._spend_on_numpy(len(rows), n_features))
        if is_due and self._loading.acquire(blocking=False):
            try:
                steps.compiled = self.engine.row_scorer(n_features)
            finally:
                self._loading.release()
        if steps.compiled:
            return np.array([steps.compiled(row) for row in rows])
        return self._numpy.scores(np.array(rows, np.float64).T)

    def _spend_on_numpy(self, n_rows: int, n_features: int) -> bool:
        """Count this work, and say whether it is within the budget. Threads may lose a count, harmlessly."""
        if self._numpy_work <= _NUMPY_BUDGET:
            self._numpy_work += self._numpy.cost(n_rows, n_features)
        return self._numpy_work <= _NUMPY_BUDGET
