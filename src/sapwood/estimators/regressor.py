"""What every regressor has: R2, and conformal prediction intervals."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from sapwood.data.dataset import Dataset
from sapwood.data.source import MemorySource
from sapwood.data.split import Split
from sapwood.estimators.base import Estimator
from sapwood.learn.intervals.fit import with_intervals
from sapwood.learn.intervals.held_out import held_out_errors
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.metrics.r2 import scaled_r2
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError
from sapwood.table.offsets import with_offsets
from sapwood.table.target import numbers_of


class Regressor(RegressorMixin, Estimator):
    """A regressor, scored by R²."""

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> float:
        """Compute the coefficient of determination (R2) of the predictions.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        float
            1 for perfect predictions and 0 for the mean of `y`, averaged over the targets.
        """
        table = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        predictions, columns, weights = self._weighted_rows(table, y, sample_weight)
        numbers = np.stack([numbers_of(column) for column in columns], axis=1)
        return scaled_r2(numbers, predictions, weights)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Predict an interval for each row's target, wider for harder rows.

        Intervals come from the model's errors on held-out rows. If `fit` held none out, call `calibrate`
        first.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        coverage : float, default=0.9
            The fraction of new targets that the intervals should contain.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        table = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        return self.model_.predict_interval(table, coverage, self.n_jobs)

    def predict_quantiles(
        self, X: Any, quantiles: Any = (0.05, 0.5, 0.95), *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Predict quantiles of the target, from the same held-out errors as `predict_interval`.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            The quantile levels, between 0 and 1.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            The quantiles, which never cross.
        """
        table = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        return self.model_.predict_quantiles(table, quantiles, self.n_jobs)

    def calibrate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Calibrate prediction intervals on held-out rows.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row. Intervals then cover their share of the weight.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name, where the intervals are to hold for new groups.
        time : array-like, str or None, default=None
            Each row's time, or a column's name, where the rows are later than those of `fit`.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Self
            The estimator, with new intervals.
        """
        table = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        scores = self.model_.scores(table, self.n_jobs)
        model = with_held_out_intervals(
            self, scores, table, y, sample_weight, groups, time, is_refitted=False
        )
        if model.intervals is None:
            raise DataError("There are too few rows to calibrate intervals; give a few dozen or more.")
        self.model_ = model
        return self

    def _keep_errors(
        self, dataset: Dataset, split: Split, out_of_fold: OutOfFold, *, is_refitted: bool = True
    ) -> None:
        """Make intervals at the end of a fit."""
        source = MemorySource(dataset, *split)
        self.model_ = with_intervals(
            self.model_, source, out_of_fold, dataset.monotonic, is_refitted=is_refitted
        )


def with_held_out_intervals(
    regressor: Any,
    scores: np.ndarray,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    time: Any,
    *,
    is_refitted: bool,
) -> FittedModel:
    """The regressor's model, with intervals from raw `scores` by models that never saw these rows.

    `is_refitted` says that the regressor's own model has seen them.
    """
    model = regressor.model_
    monotonic_cst = getattr(getattr(regressor, "estimator", regressor), "monotonic_cst", None)
    source, errors = held_out_errors(model, X, y, sample_weight, scores, monotonic_cst, groups, time)
    return with_intervals(model, source, errors, source.dataset.monotonic, is_refitted=is_refitted)
