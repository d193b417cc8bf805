"""A fitted model of any kind, from the user's rows to the user's labels, with no need of scikit-learn."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sapwood.model.calibration import calibrated
from sapwood.model.facts import TrainingFacts
from sapwood.model.intervals import Intervals, interval_from, quantiles_from, spread_schema
from sapwood.model.scorer import RowScorer, Scorer, TreeScorer
from sapwood.model.trees.ensemble import Link, TreeEnsemble
from sapwood.runtime.threads import row_ranges, thread_count, thread_map
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.offsets import (
    encode_with_offset,
    row_offset,
    with_value_columns,
)
from sapwood.table.schema import Schema
from sapwood.table.target import Target

if TYPE_CHECKING:
    from sapwood.model.predictors.engine import Engine

_MAX_EXPONENT = 700  # `exp` overflows a little above this
_LINKED_ROWS = 2**15  # at a time, on threads: the link is a tenth of a large prediction


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Adds offsets to a scorer's raw scores, and makes them labels, probabilities and intervals.

    Several targets' scores stand side by side.
    """

    schema: Schema
    targets: tuple[Target, ...]
    scorer: Scorer
    facts: TrainingFacts = field(default_factory=TrainingFacts)
    intervals: Intervals | None = None

    @property
    def target(self) -> Target:
        return self.targets[0]

    @functools.cached_property
    def link(self) -> Link:
        return self.scorer.link

    @property
    def is_trees(self) -> bool:
        return self.scorer.has_trees

    @property
    def ensemble(self) -> TreeEnsemble:
        """The trees; a model of another kind raises an error that says what it holds."""
        return self.scorer.as_trees().ensemble

    @property
    def engine(self) -> "Engine":
        return self.scorer.as_trees().engine

    @functools.cached_property
    def _score_row(self) -> RowScorer:
        schema, score = self.schema, self.scorer.row_scorer(self.schema)
        return (lambda row: score(row) + row_offset(schema, row)) if schema.offsets else score

    @functools.cached_property
    def _is_adjusted(self) -> bool:
        return self.target.threshold is not None or bool(self.target.calibration)

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def with_ensemble(self, ensemble: TreeEnsemble) -> Self:
        return replace(self, scorer=TreeScorer(ensemble))

    def start_with_numpy(self) -> None:
        """For a tree model in a process that may predict too little to repay loading Numba."""
        self.scorer.as_trees().start_with_numpy()
        if self.intervals:
            self.intervals.spread_scorer.start_with_numpy()

    def compile(self) -> None:
        """Load a tree model's compiled predictors, and use them from now on."""
        self.scorer.as_trees().compile(self.schema)
        if self.intervals:
            self.intervals.spread_scorer.compile(spread_schema(self.intervals.n_inputs))

    def with_value_columns(self) -> Self:
        """For an export: the model that reads from a column any offset that was given as values."""
        return replace(self, schema=with_value_columns(self.schema))

    def scores(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        """Rows x outputs, with any offset, before the link."""
        if not self.schema.offsets:
            return self.scorer.scores(self.schema, table, n_jobs)
        rows, offset = encode_with_offset(self.schema, table)
        return np.asarray(offset + self.scorer.encoded_scores(rows, thread_count(n_jobs)))

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        """Rows x outputs, without any offset."""
        return self.scorer.encoded_scores(rows, n_threads)

    def staged_scores(self, table: Any, trees_a_stage: int) -> Iterator[np.ndarray]:
        """The `scores` after each group of trees."""
        engine, (rows, offset) = self.engine, encode_with_offset(self.schema, table)
        stages = engine.staged_scores(rows, trees_a_stage)
        return map(offset.__add__, stages) if self.schema.offsets else stages

    def leaves(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        """Rows x trees."""
        return self.engine.leaves(encode(self.schema, table), thread_count(n_jobs))

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """`predict` for a dict. The commonest models skip NumPy, whose calls cost as much as the trees."""
        scores, link, classes = self._score_row(row), self.link, self.targets[0].classes
        if len(scores) == 1 and link == "identity" and classes is None:
            return scores.item()
        if link == "logistic" and classes is not None and not self._is_adjusted:
            return classes.item(int(scores.item() > 0))
        return self.labels_from(scores[None]).tolist()[0]

    def predict_proba_one(self, row: Mapping[str, Any]) -> Any:
        """`predict_proba` for a dict."""
        scores = self._score_row(row)
        is_plain = self.link == "logistic" and not self._is_adjusted
        if is_plain and abs(score := scores.item()) < _MAX_EXPONENT:
            first, second = np.exp((score, -score)).tolist()  # math.exp rounds differently
            return np.array((1 / (first + 1), 1 / (second + 1)))
        shares = self.probabilities_from(scores[None])
        return [own[0] for own in shares] if isinstance(shares, list) else shares[0]

    def predict(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.labels_from(self.scores(table, n_jobs))

    def predict_proba(self, table: Any, n_jobs: int | None = None) -> Any:
        scores = self.scores(table, n_jobs)
        if len(scores) <= _LINKED_ROWS or len(self.targets) > 1:
            return self.probabilities_from(scores)
        parts = [scores[start:stop] for start, stop in row_ranges(len(scores), _LINKED_ROWS)]
        return np.concatenate(thread_map(self.probabilities_from, parts, thread_count(n_jobs)))

    def predict_interval(self, table: Any, coverage: float, n_jobs: int | None = None) -> np.ndarray:
        return interval_from(self, table, coverage, n_jobs)

    def predict_quantiles(self, table: Any, quantiles: Any, n_jobs: int | None = None) -> np.ndarray:
        return quantiles_from(self, table, quantiles, n_jobs)

    def labels_from(self, scores: np.ndarray) -> np.ndarray:
        """A label or a number for each row; rows x targets where there are several."""
        link, classes = self.link, self.target.classes
        if classes is None:
            numbers = apply_link(link, scores)
            return numbers[:, 0] if len(self.targets) == 1 else numbers
        if self._is_adjusted:
            return np.asarray(classes[self.target.predicted_codes(self.probabilities_from(scores))])
        if len(self.targets) == 1:
            return classes[
                (scores[:, 0] > 0).astype(np.intp) if link == "logistic" else scores.argmax(axis=1)
            ]
        labels = [classes[own.argmax(axis=1)] for classes, own in self._by_target(scores)]
        alike = len({column.dtype for column in labels}) == 1
        return np.stack(labels, axis=1, dtype=None if alike else object)

    def probabilities_from(self, scores: np.ndarray) -> Any:
        """Rows x classes; a list of those where there are several targets."""
        if self.target.calibration:
            return apply_link("logistic", calibrated(self.target.calibration, self.link, scores))
        if self.link != "identity":
            return apply_link(self.link, scores)
        shares = [own / own.sum(axis=1, keepdims=True) for _, own in self._by_target(scores)]
        return shares[0] if len(shares) == 1 else shares

    def _by_target(self, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        classes = [target.classes for target in self.targets if target.classes is not None]
        if len(classes) == 1:
            return [(classes[0], scores)]
        parts = np.split(scores, np.cumsum([len(own) for own in classes])[:-1], axis=1)
        return list(zip(classes, parts, strict=True))


def apply_link(link: Link, scores: np.ndarray) -> np.ndarray:
    """Rows x outputs as predictions; the logistic link gives both classes' probabilities."""
    if link == "identity":
        return scores
    with np.errstate(over="ignore"):
        if link == "exp":
            return np.asarray(np.exp(scores))
        if link == "logistic":
            odds = np.empty((len(scores), 2))
            odds[:, 0], odds[:, 1] = scores[:, 0], -scores[:, 0]
            np.exp(odds, out=odds)
            odds += 1
            return np.asarray(np.reciprocal(odds, out=odds))
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
