"""A whole tree model, from the user's rows to the user's labels, with no need of scikit-learn."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sapwood.model.calibration import calibrated
from sapwood.model.facts import TrainingFacts
from sapwood.model.intervals import Intervals, interval_from, quantiles_from
from sapwood.model.predictors.numpy_predictor import numpy_cost, numpy_scores
from sapwood.model.trees.ensemble import Link, TreeEnsemble
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.offsets import as_score, read_offsets, total_offset, with_offset_columns
from sapwood.table.row import RowEncoder, encode_row, few_rows
from sapwood.table.schema import Schema
from sapwood.table.target import Target

if TYPE_CHECKING:
    from sapwood.model.predictors.engine import Engine

_MAX_EXPONENT = 700  # `exp` overflows a little above this
_NUMPY_BUDGET = 2**23  # in `numpy_cost`; about as long as Numba takes to load


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted tree model. Several targets' scores stand side by side."""

    schema: Schema
    targets: tuple[Target, ...]
    ensemble: TreeEnsemble
    facts: TrainingFacts = field(default_factory=TrainingFacts)
    intervals: Intervals | None = None

    @property
    def target(self) -> Target:
        return self.targets[0]

    @functools.cached_property
    def engine(self) -> "Engine":
        from sapwood.model.predictors.engine import Engine

        return Engine(self.ensemble)

    @functools.cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.schema)

    @functools.cached_property
    def _score_row(self) -> Callable[[Sequence[float]], np.ndarray]:
        return self.engine.row_scorer(len(self.schema.features))

    @functools.cached_property
    def _is_adjusted(self) -> bool:
        return self.target.threshold is not None or bool(self.target.calibration)

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def scores(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        """Rows x outputs, with any offset, before the link."""
        n_threads = thread_count(n_jobs)
        if self.schema.offsets:
            encoded = encode(self.schema, table)
            return np.asarray(self.offset_of(encoded) + self.engine.scores(encoded, n_threads))
        rows: list[Any] = [self._row_encoder.features(row) for row in few_rows(self.schema, table)]
        if rows and None not in rows:
            return np.array([self._score_row(features) for features in rows])
        return self.engine.scores(encode(self.schema, table), n_threads)

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        """Rows x outputs, without any offset."""
        return self.engine.scores(rows, n_threads)

    def offset_of(self, rows: Encoded) -> np.ndarray:
        """Rows x 1: what the offset and the exposure add to the trees' scores."""
        return total_offset(rows, {})[:, None]

    def with_offsets(self, table: Any, given: Mapping[str, Any]) -> "FittedModel":
        """The model for this table's rows alone, with their offset or exposure as the caller gives it."""
        values = read_offsets(given, as_table(table))
        parts = self.__getstate__()
        parts["schema"] = with_offset_columns(self.schema, dict.fromkeys(values))
        model = _ModelWithValues(**parts, values=values)
        vars(model)["engine"] = self.engine
        return model

    def score_one(self, row: Mapping[str, Any]) -> np.ndarray:
        """A dict's scores, as 1 x outputs."""
        return self._dict_scores(row)[None]

    def _dict_scores(self, row: Mapping[str, Any]) -> np.ndarray:
        features = self._row_encoder.features(row)
        scores = self._score_row(encode_row(self.schema, row).tolist() if features is None else features)
        return scores + self._dict_offset(row) if self.schema.offsets else scores

    def _dict_offset(self, row: Mapping[str, Any]) -> Any:
        total = 0.0
        for kind, column in self.schema.offsets:
            name = None if column is None else self.schema.columns[column].name
            if name is None or type(cell := row.get(name)) not in (int, float):
                return self.offset_of(encode(self.schema, [dict(row)], quiet=True))[0]
            total += as_score(kind, np.array([cell]), name).item()
        return total

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """`predict` for a dict. The commonest models skip NumPy, whose calls cost as much as the trees."""
        scores, link, classes = self._dict_scores(row), self.ensemble.link, self.targets[0].classes
        if len(scores) == 1 and link == "identity" and classes is None:
            return scores.item()
        if link == "logistic" and classes is not None and not self._is_adjusted:
            return classes.item(int(scores.item() > 0))
        return self.labels_from(scores[None]).tolist()[0]

    def predict_proba_one(self, row: Mapping[str, Any]) -> Any:
        """`predict_proba` for a dict."""
        scores = self._dict_scores(row)
        is_plain = self.ensemble.link == "logistic" and not self._is_adjusted
        if is_plain and abs(score := scores.item()) < _MAX_EXPONENT:
            first, second = np.exp((score, -score)).tolist()  # math.exp rounds differently
            return np.array((1 / (first + 1), 1 / (second + 1)))
        shares = self.probabilities_from(scores[None])
        return [own[0] for own in shares] if isinstance(shares, list) else shares[0]

    def predict(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.labels_from(self.scores(table, n_jobs))

    def predict_proba(self, table: Any, n_jobs: int | None = None) -> Any:
        return self.probabilities_from(self.scores(table, n_jobs))

    def predict_interval(self, table: Any, coverage: float, n_jobs: int | None = None) -> np.ndarray:
        return interval_from(self, table, coverage, n_jobs)

    def predict_quantiles(self, table: Any, quantiles: Any, n_jobs: int | None = None) -> np.ndarray:
        return quantiles_from(self, table, quantiles, n_jobs)

    def labels_from(self, scores: np.ndarray) -> np.ndarray:
        """A label or a number for each row; rows x targets where there are several."""
        link, classes = self.ensemble.link, self.target.classes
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
            return apply_link("logistic", calibrated(self.target.calibration, self.ensemble.link, scores))
        if self.ensemble.link != "identity":
            return apply_link(self.ensemble.link, scores)
        shares = [own / own.sum(axis=1, keepdims=True) for _, own in self._by_target(scores)]
        return shares[0] if len(shares) == 1 else shares

    def _by_target(self, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        classes = [target.classes for target in self.targets if target.classes is not None]
        if len(classes) == 1:
            return [(classes[0], scores)]
        parts = np.split(scores, np.cumsum([len(own) for own in classes])[:-1], axis=1)
        return list(zip(classes, parts, strict=True))


@dataclass(frozen=True, eq=False)
class _ModelWithValues(FittedModel):
    values: dict[str, np.ndarray] = field(default_factory=dict)

    def offset_of(self, rows: Encoded) -> np.ndarray:
        return total_offset(rows, self.values)[:, None]


class OneShotModel(FittedModel):
    """A model for a process that predicts once and exits, where start-up time counts.

    It uses the NumPy predictor until that has cost as much as loading the compiled ones would.
    """

    _spent = 0.0

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        return cls(**{own.name: getattr(model, own.name) for own in fields(model)})

    def scores(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        rows = encode(self.schema, table)
        scores = self.encoded_scores(rows, thread_count(n_jobs))
        return np.asarray(self.offset_of(rows) + scores) if self.schema.offsets else scores

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        self._spent += numpy_cost(self.ensemble, rows)
        if self._spent <= _NUMPY_BUDGET:
            return numpy_scores(self.ensemble, rows)
        return self.engine.scores(rows, n_threads)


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
