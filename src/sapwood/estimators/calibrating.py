"""The regressors' methods for conformal prediction intervals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sapwood.learn.boosting.intervals import features_for_spread, few_enough, learn_intervals
from sapwood.learn.cart import check_summable
from sapwood.model.intervals import interval_from, spread_features
from sapwood.runtime.errors import DataError, SapwoodError, counted, warn
from sapwood.table.encoded import Encoded
from sapwood.table.target import check_complete, numbers_of, target_columns


class Calibratable:
    """For a regressor whose `model_` is a dataclass with `schema`, `targets`, `predict` and `intervals`."""

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict an interval for each row's target, wider for harder rows.

        Intervals come from the model's errors on held-out rows. If `fit` held none out, call `calibrate`
        first.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        coverage : float, default=0.9
            The fraction of new targets that the intervals should contain.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        bounds = interval_from(self._fitted_model(), X, coverage, getattr(self, "n_jobs", None))
        self._warn_if_monotone("bounds of an interval")
        return bounds

    def calibrate(self, X: Any, y: Any) -> Self:
        """Calibrate prediction intervals on held-out rows.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like
            The target of each row.

        Returns
        -------
        Self
            The estimator, with new intervals.
        """
        model, columns = self._fitted_model(), target_columns(y)
        if len(model.targets) > 1 or len(columns) != 1:
            raise SapwoodError("Intervals are for one target, but there are several.")
        check_complete(columns[0][1])
        labels, predictions = numbers_of(columns[0][1]), model.predict(X, getattr(self, "n_jobs", None))
        if len(labels) != len(predictions):
            raise DataError(f"The table has {counted(len(predictions), 'row')}, but y has {len(labels):,}.")
        check_summable(labels)
        features, rows = features_for_spread(model), few_enough(len(labels))
        block = spread_features(model, X, features, len(labels))
        intervals = learn_intervals(model, features, block[:, rows], predictions[rows], labels[rows])
        if intervals is None:
            raise DataError(
                f"{counted(len(labels), 'row')} cannot calibrate intervals; give a few dozen or more."
            )
        vars(self)["model_"] = replace(model, intervals=intervals)
        return self

    def _keep_errors(self, rows: Encoded | None, predictions: np.ndarray, y: np.ndarray) -> None:
        """Make intervals at the end of a fit. Each prediction comes from a model that never saw its row,
        or is NaN where there was none; `rows` is None where the model has no features."""
        model, known = self._fitted_model(), np.flatnonzero(~np.isnan(predictions))
        known = known[few_enough(len(known))]
        features = np.empty(0, np.int64) if rows is None else features_for_spread(model)
        block = np.empty((0, len(known)))
        if rows is not None:
            block = rows.take(known).with_schema(model.schema).block(features=features)
        intervals = learn_intervals(model, features, block, predictions[known], y[known])
        vars(self)["model_"] = replace(model, intervals=intervals)

    def _warn_if_monotone(self, what: str) -> None:
        given = getattr(getattr(self, "estimator", self), "monotonic_cst", None)
        if np.any(list(given.values()) if isinstance(given, Mapping) else given):
            warn(f"monotonic_cst constrains only predict; the {what} need not be monotone.")

    def _fitted_model(self) -> Any:
        """`_model` raises where there is none, and says why."""
        return vars(self).get("model_") or self._model  # type: ignore[attr-defined]
