"""The part of a fitted model that turns rows into raw scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sapwood.model.predictors.numpy_predictor import numpy_cost, numpy_scores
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

_NUMPY_BUDGET = 2**23  # in `numpy_cost`; about as long as Numba takes to load


class Scorer:
    """Trees, networks or another library's estimators. Scores are rows x outputs, before offset and link.

    A subclass gives `link`, and `encoded_scores` or, if it reads the user's rows its own way, `scores`.
    """

    is_savable: ClassVar[bool] = True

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
        """Itself, for the work that only trees allow; any other scorer says why it cannot."""
        raise SettingError("This needs a tree model, which this is not.")


def checked_row(row: Any) -> Mapping[str, Any]:
    if not isinstance(row, Mapping):
        raise DataError(f"One row must be a dict of column names and values, not a {type(row).__name__}.")
    return row


@dataclass(eq=False)
class TreeScorer(Scorer):
    """An ensemble, and the compiled predictors that are built from it at first use."""

    ensemble: TreeEnsemble

    def __post_init__(self) -> None:
        self._numpy_work: float | None = None  # counted only after `start_with_numpy`
        self._for_rows: tuple[Schema, RowEncoder, Callable[[Sequence[float]], np.ndarray]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"ensemble": self.ensemble, "_numpy_work": self._numpy_work and 0.0, "_for_rows": None}

    @property
    def link(self) -> Link:
        return self.ensemble.link

    @cached_property
    def engine(self) -> "Engine":
        from sapwood.model.predictors.engine import Engine  # imported late, because it loads Numba

        return Engine(self.ensemble)

    def as_trees(self) -> "TreeScorer":
        return self

    def start_with_numpy(self) -> None:
        """For a process that predicts once and exits: use NumPy until it has cost as much as Numba would."""
        self._numpy_work = 0.0

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        if self._numpy_work is not None:
            self._numpy_work += numpy_cost(self.ensemble, rows)
            if self._numpy_work <= _NUMPY_BUDGET:
                return numpy_scores(self.ensemble, rows)
        return self.engine.scores(rows, n_threads)

    def scores(self, schema: Schema, table: Any, n_jobs: int | None) -> np.ndarray:
        n_threads = thread_count(n_jobs)
        if self._numpy_work is None and (rows := few_rows(schema, table)):
            encoder, score = self._row_steps(schema)
            features: list[Any] = [encoder.features(row) for row in rows]
            if None not in features:
                return np.array([score(row) for row in features])
        return self.encoded_scores(encode(schema, table), n_threads)

    def row_scorer(self, schema: Schema) -> RowScorer:
        encoder, score = self._row_steps(schema)

        def score_row(row: Mapping[str, Any]) -> np.ndarray:
            features = encoder.features(row)
            return score(encode_row(schema, row).tolist() if features is None else features)

        return score_row

    def _row_steps(self, schema: Schema) -> tuple[RowEncoder, Callable[[Sequence[float]], np.ndarray]]:
        steps = self._for_rows
        if steps is None or steps[0] is not schema:
            steps = self._for_rows = schema, RowEncoder(schema), self.engine.row_scorer(len(schema.features))
        return steps[1:]
