"""The predicting methods of the estimators whose `fit` takes an offset or an exposure."""

from typing import Any

import numpy as np

from sapwood.estimators.regressor import Regressor
from sapwood.estimators.tree_methods import TreeClassifier
from sapwood.table.offsets import with_offsets


class OffsetRegressor(Regressor):
    """A regressor that may have an offset or an exposure."""

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.
        exposure : array-like, float, str or None, default=None
            Each row's exposure, likewise. 1 gives the rate for a unit of exposure.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions; one column for each target of a multi-output model.
        """
        return super().predict(with_offsets(self.schema_, X, offset=offset, exposure=exposure))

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
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.
        exposure : array-like, float, str or None, default=None
            Each row's exposure, likewise. 1 gives the rate for a unit of exposure.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        return super().predict_interval(
            with_offsets(self.schema_, X, offset=offset, exposure=exposure), coverage
        )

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
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.
        exposure : array-like, float, str or None, default=None
            Each row's exposure, likewise. 1 gives the rate for a unit of exposure.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            The quantiles, which never cross.
        """
        table = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        return self.model_.predict_quantiles(table, quantiles, self.n_jobs)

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
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.
        exposure : array-like, float, str or None, default=None
            Each row's exposure, likewise. 1 gives the rate for a unit of exposure.

        Returns
        -------
        float
            1 for perfect predictions and 0 for the mean of `y`, averaged over the targets.
        """
        return super().score(
            with_offsets(self.schema_, X, offset=offset, exposure=exposure), y, sample_weight
        )


class OffsetClassifier(TreeClassifier):
    """A classifier that may have an offset on the log-odds."""

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            The class labels.
        """
        return super().predict(with_offsets(self.schema_, X, offset=offset))

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`.
        """
        return super().predict_proba(with_offsets(self.schema_, X, offset=offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Compute raw scores, before the sigmoid or softmax.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log-odds of the second; with more, one score for each class.
        """
        return self._decision_scores(with_offsets(self.schema_, X, offset=offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.

        Returns
        -------
        float
            The weighted fraction of rows whose labels are predicted correctly.
        """
        return super().score(with_offsets(self.schema_, X, offset=offset), y, sample_weight)
