"""Scores from a fit in each fold, and each row's prediction by the fit that never saw it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sapwood.estimators.inspection.probing import predictions_among
from sapwood.metrics.folds import widened
from sapwood.model.decision import with_target
from sapwood.model.fitted import FittedModel
from sapwood.report.findings import CrossValidated
from sapwood.runtime.errors import DataError, counted, unwarned
from sapwood.workflow.examples import Examples
from sapwood.workflow.models import OpenedModel
from sapwood.workflow.predictions import class_columns
from sapwood.workflow.results import Scoring
from sapwood.workflow.training.decisions import DecisionOptions
from sapwood.workflow.training.folds import Fold
from sapwood.workflow.training.trainable import Trainable


class FoldFit(NamedTuple):
    """`rows` are the positions among the scored rows of those that the estimator never saw."""

    estimator: Trainable
    rows: np.ndarray
    n_learned: int


@dataclass(frozen=True)
class CrossValidation:
    """`examples` are the rows that some fold held out. `baseline` is the mean of the folds' own."""

    examples: Examples
    fits: list[FoldFit]
    baseline: list[float]

    @classmethod
    def of(
        cls, rows: Examples, folds: Sequence[Fold], estimators: Sequence[Trainable], final: FittedModel
    ) -> "CrossValidation":
        is_scored = np.logical_or.reduce([fold.is_held_out for fold in folds])
        fits = [
            FoldFit(estimator, np.flatnonzero(fold.is_held_out[is_scored]), int(fold.trains.sum()))
            for fold, estimator in zip(folds, estimators, strict=True)
        ]
        labels = replace(rows, X=rows.X.select(rows.X.columns[:1]))  # spares a copy of the table a fold
        baselines = [labels.where(fold.trains).baseline_for(final) for fold in folds]
        baseline = np.average(baselines, axis=0, weights=[len(fit.rows) for fit in fits])
        return cls(rows.where(is_scored), fits, baseline.tolist())

    def raw_scores(self) -> np.ndarray:
        """Rows x outputs, for a number or two classes."""
        with unwarned():
            return self._in_order(
                [fit.estimator.model_.scores(self.examples.X[fit.rows]) for fit in self.fits]
            )

    def settle_decisions(self, final: Trainable, decision: DecisionOptions) -> None:
        """The final model learns its calibration and threshold from every fold, and a fold from the others.

        So no row is scored under a threshold that it helped to choose.
        """
        for estimator in (final, *(fit.estimator for fit in self.fits)):
            decision.fix(estimator)
        if not decision.learns:
            return
        model, scores = final.model_, self.raw_scores()
        labels = self.examples.labels_for(model)
        final.model_ = with_target(model, decision.learned(model, scores, labels))
        for fit in self.fits:
            others, target = np.delete(np.arange(len(labels)), fit.rows), final.model_.target
            with unwarned(), suppress(DataError):  # the goal may be within reach of all the rows only
                target = decision.learned(model, scores[others], labels.take(others))
            fit.estimator.model_ = with_target(fit.estimator.model_, target)

    def scoring(self, final: Trainable, description: str) -> Scoring:
        classes, pieces, decided = final.model_.target.classes, [], []
        with unwarned():
            for fit in self.fits:
                model = fit.estimator.model_
                pieces.append(predictions_among(classes, model, self.examples.X[fit.rows]))
                decided.append(model.target.predicted_codes(pieces[-1]))
            predictions = self._in_order(pieces)
            decisions = None if classes is None else self._in_order(decided)
            folds = [(fit.estimator, fit.rows) for fit in self.fits]
            scoring = Scoring(
                OpenedModel(final),
                self.examples,
                self.baseline,
                f"{counted(len(self.examples), 'held-out row')}, cross-validated in {description}",
                {
                    "held_out": True,
                    "split": description,
                    "is_kept": False,
                    "cross_validated": CrossValidated(predictions, decisions, folds),
                },
                predictions=predictions[:, 0] if classes is None else predictions,
                decisions=decisions,
            )
        scoring.scores = list(map(widened, scoring.scores))
        return scoring

    def fold_facts(self, scoring: Scoring) -> list[dict[str, Any]]:
        """Each fold's rows and metrics, as plain data."""
        facts = []
        for fit in self.fits:
            own = scoring_among(scoring, np.isin(np.arange(len(self.examples)), fit.rows))
            counts = {"learned_rows": fit.n_learned, "held_out_rows": len(fit.rows)}
            facts.append(counts | {"metrics": own.figures()["metrics"]})
        return facts

    def _in_order(self, pieces: Sequence[np.ndarray]) -> np.ndarray:
        return np.asarray(np.concatenate(pieces)[np.argsort(np.concatenate([fit.rows for fit in self.fits]))])


def scoring_among(scoring: Scoring, mask: np.ndarray) -> Scoring:
    """The scores of some of the rows."""
    predictions, decisions = (
        None if own is None else own[mask] for own in (scoring.predictions, scoring.decisions)
    )
    rows = scoring.examples.where(mask)
    with unwarned():
        return Scoring(
            scoring.model, rows, scoring.baseline, "", predictions=predictions, decisions=decisions
        )


def out_of_fold_frame(scoring: Scoring, n_rows: int) -> pl.DataFrame:
    """The columns of `predict` for all `n_rows` of the table; blank where no fold scored the row."""
    classes, predictions = scoring.model.predictor.target.classes, scoring.predictions
    assert predictions is not None
    if classes is None:
        columns = [pl.Series("prediction", predictions)]
    else:
        columns = class_columns(classes, classes[scoring.decisions], predictions)
    sources = pl.repeat(None, n_rows, dtype=pl.Int64, eager=True)
    sources = sources.scatter(scoring.examples.positions, np.arange(len(predictions)))
    return pl.DataFrame([cells.gather(sources) for cells in columns])


def with_index_of(table: Any, frame: pl.DataFrame) -> Any:
    """The frame in pandas, as the user's `table` is. Blank cells would turn whole labels into fractions."""
    has_gaps = frame["prediction"].has_nulls()
    columns = {
        cells.name: np.array(cells.to_list(), object)
        if has_gaps and not cells.dtype.is_float()
        else cells.to_numpy(writable=True)
        for cells in frame
    }
    return table.iloc[:, :0].assign(**columns)
