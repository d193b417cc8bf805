"""Recursive elimination of columns, nested in cross-validation.

Each fold ranks the columns without the rows that it is scored on, and keeps as many as the others favour.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.estimators.inspection.probing import columns_in_use, probe_of
from sapwood.metrics.evaluation import Score
from sapwood.metrics.folds import widened
from sapwood.metrics.regression import PinballLoss
from sapwood.runtime.errors import DataError, counted, unwarned
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import frontend
from sapwood.workflow.models import OpenedModel
from sapwood.workflow.results import Scoring
from sapwood.workflow.training.cross_validation import CrossValidation, scoring_among
from sapwood.workflow.training.fitting import Fitter
from sapwood.workflow.training.folds import Fold
from sapwood.workflow.training.rows import GatheredRows
from sapwood.workflow.training.trainable import Trainable

_KEPT_SHARE, _ONE_BY_ONE = 0.7, 12  # a step keeps this share of the columns, until so few are left
_HOPELESS = 4  # standard errors below the best score, from which fewer columns are not tried
_SHUFFLED_ROWS, _MAX_REPEATS = 1000, 5  # few rows are shuffled several times


class Eliminated(NamedTuple):
    """`columns` are the most important first. `path` has the score for each number of columns tried."""

    columns: list[str]
    candidates: list[str]
    score: Score
    score_of_all: Score
    path: dict[int, Score]
    scored_on: str


def eliminate(fitter: Fitter, n_folds: int, allowed: Sequence[str]) -> Eliminated:
    rows, folds = fitter.folds(n_folds)
    search = _Search(fitter, rows, folds, allowed)
    steps = search.steps_in_folds()
    path = {size: _main_score(step.scoring) for size, step in steps.items()}
    with frontend.get().step("Scoring the choice in each fold"):
        choices = []
        for at, others in enumerate(search.rows_of_other_folds()):
            size = smallest_within_error(
                {
                    size: widened(_main_score(scoring_among(step.scoring, others)))
                    for size, step in steps.items()
                }
            )
            choices.append(steps[size].columns[at])
        chosen, of_all = search.score(choices), search.score([search.candidates] * len(folds))
    with frontend.get().step("Choosing the columns on all rows"):
        columns = search.best_columns(smallest_within_error(path))
    return Eliminated(
        columns, search.candidates, _main_score(chosen), _main_score(of_all), path, chosen.description
    )


def smallest_within_error(path: dict[int, Score]) -> int:
    return min(size for size, score in path.items() if _is_within(1, score, path))


def _is_within(n_errors: float, score: Score, path: dict[int, Score]) -> bool:
    sign = 1 if score.higher_is_better else -1
    best = max(path.values(), key=lambda other: sign * other.value)
    return sign * (best.value - score.value) <= n_errors * (best.standard_error or 0) + 1e-12 * abs(
        best.value
    )


def _main_score(scoring: Scoring) -> Score:
    rows = scoring.scored_rows()
    if isinstance(rows.own_loss, PinballLoss):  # R2 would drop a column that tells only the spread
        value, error = rows.estimate(rows.loss_metric)
        return Score(rows.own_loss.name, value, error, rows.losses()[1].value, higher_is_better=False)
    if scoring.main_score is None:
        raise DataError("The held-out rows give no score by which to choose columns.")
    return scoring.main_score


class _Step(NamedTuple):
    columns: list[list[str]]  # of each fold
    scoring: Scoring


class _Search:
    def __init__(self, fitter: Fitter, rows: GatheredRows, folds: list[Fold], allowed: Sequence[str]) -> None:
        self._fitter, self._rows, self._folds = fitter, rows, folds
        with frontend.get().step(f"Fitting on all {counted(len(rows.examples), 'row')}"):
            self._whole = fitter.fit_with_columns(rows.rows, allowed, None)
        schema = self._whole.model_.schema
        self.candidates = [schema.columns[at].name for at in schema.used if at not in schema.offset_columns]
        if not self.candidates:
            raise DataError("Every column was set aside, so there is none to choose.")

    def steps_in_folds(self) -> dict[int, _Step]:
        """By the number of columns. A fold holds out a part of its own training rows to rank them."""
        inner = [self._inner_split(fold) for fold in self._folds]
        steps, kept = dict[int, _Step](), [self.candidates] * len(inner)
        while size := len(kept[0]):
            with frontend.get().step(f"Trying {counted(size, 'column')}"):
                fits = [self._fit(rows, fold, own) for (rows, fold), own in zip(inner, kept, strict=True)]
                steps[size] = _Step(kept, self._scoring(fits))
                path = {count: _main_score(step.scoring) for count, step in steps.items()}
                if size == 1 or not _is_within(_HOPELESS, path[size], path):
                    break
                fewer = size - 1 if size <= _ONE_BY_ONE else max(int(size * _KEPT_SHARE), _ONE_BY_ONE)
                kept = [
                    _ranked(own, _importance(fit, rows.examples.where(fold.is_held_out)))[:fewer]
                    for (rows, fold), own, fit in zip(inner, kept, fits, strict=True)
                ]
        return steps

    def best_columns(self, size: int) -> list[str]:
        """By the importances of all the folds together."""
        kept, examples = self.candidates, self._rows.examples
        while True:
            by_fold = [
                _importance(self._fit(self._rows, fold, kept), examples.where(fold.is_held_out))
                for fold in self._folds
            ]
            total = {name: sum(fold[name] for fold in by_fold) for name in kept}
            kept = _ranked(kept, total)[: max(int(len(kept) * _KEPT_SHARE), size)]
            if len(kept) == size:
                return kept

    def score(self, columns: Sequence[Sequence[str]]) -> Scoring:
        """With each fold fitted on all its training rows, and on its own `columns`."""
        return self._scoring([self._fit(self._rows, *own) for own in zip(self._folds, columns, strict=True)])

    def rows_of_other_folds(self) -> list[np.ndarray]:
        """For each fold, a mask over the scored rows."""
        is_scored = np.logical_or.reduce([fold.is_held_out for fold in self._folds])
        return [~fold.is_held_out[is_scored] for fold in self._folds]

    def _inner_split(self, fold: Fold) -> tuple[GatheredRows, Fold]:
        rows, folds = self._fitter.folds(None, self._rows.where(fold.trains))
        if not folds:
            raise DataError("There are too few rows, groups or times to rank the columns within each fold.")
        return rows, folds[-1]  # by time, the latest

    def _fit(self, rows: GatheredRows, fold: Fold, columns: Sequence[str]) -> Trainable:
        with unwarned():
            return self._fitter.fit_with_columns(
                rows.where(fold.trains), columns, self._whole.model_.target.pos_label
            )

    def _scoring(self, fits: Sequence[Trainable]) -> Scoring:
        found = CrossValidation.of(self._rows.examples, self._folds, fits, self._whole.model_)
        return found.scoring(self._whole, self._fitter.split.in_folds(len(fits)))


def _importance(estimator: Trainable, rows: Examples) -> dict[str, float]:
    """How much the model's own loss worsens as each column is shuffled.

    The usual importance goes by the log-loss, in which one sure miss can outweigh all other rows, or by the
    RMSE, which a quantile does not aim at.
    """
    schema, n_repeats = estimator.model_.schema, min(max(_SHUFFLED_ROWS // len(rows), 1), _MAX_REPEATS)
    with unwarned():
        scored = Scoring(OpenedModel(estimator), rows, rows.baseline_for(estimator.model_), "").scored_rows()
        probe, _ = probe_of(estimator, rows.X)
    metric, random = scored.loss_metric, np.random.default_rng(0)
    orders, rises = [random.permutation(len(rows)) for _ in range(n_repeats)], np.zeros(len(schema.columns))
    before = metric(scored.labels, scored.outputs)
    for at in columns_in_use(estimator):
        after = [metric(scored.labels, probe.predictions_from(at, probe, order)) for order in orders]
        rises[at] = np.mean(after) - before
    harms = np.nan_to_num(-rises if metric.higher_is_better else rises)
    return {column.name: harm for column, harm in zip(schema.columns, harms.tolist(), strict=True)}


def _ranked(columns: Sequence[str], importance: dict[str, float]) -> list[str]:
    return sorted(columns, key=lambda name: -importance[name])
