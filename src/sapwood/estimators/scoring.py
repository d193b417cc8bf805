"""`score` for any target that `fit` takes; scikit-learn's own takes fewer."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from sapwood.data.labels import label_columns
from sapwood.estimators.deciding import Deciding
from sapwood.estimators.probing import targets_of
from sapwood.runtime.errors import DataError
from sapwood.table.columns import RawColumn
from sapwood.table.target import check_complete, classes_of, numbers_of, weights_of


class Classifier(Deciding, ClassifierMixin):
    """A classifier, scored by accuracy."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of the predictions.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        float
            The weighted fraction of rows whose labels are all predicted correctly.
        """
        predictions, columns, weights = _weighted_rows(self, X, y, sample_weight)
        right = np.ones(len(predictions), bool)
        for predicted, column in zip(predictions.astype(object).T, columns, strict=True):
            classes, codes = classes_of(column, quiet=True)
            labels = classes.astype(object)
            if isinstance(labels[0], str) != isinstance(predicted[0], str):
                raise DataError(
                    f"The target y holds labels such as {labels[0]!r}, but the model's are such as "
                    f"{predicted[0]!r}; text and numbers never match."
                )
            right &= labels[codes] == predicted
        return float(np.average(right, weights=weights))


class Regressor(RegressorMixin):
    """A regressor, scored by R²."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination (R2) of the predictions.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        float
            1 for perfect predictions and 0 for the mean of `y`, averaged over the targets.
        """
        predictions, columns, weights = _weighted_rows(self, X, y, sample_weight)
        numbers = np.stack([numbers_of(column) for column in columns], axis=1)
        return scaled_r2(numbers, predictions, weights)


def scaled_r2(y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
    """scikit-learn's R2, after rescaling where the squares would leave a float's range."""
    from sklearn.metrics import r2_score  # slow to import

    if (size := np.abs(predicted).max(initial=0)) and not 1e-100 < size < 1e100:
        y = np.asarray(y, np.float64)
        size = max(size, np.abs(y).max(initial=0))
        y, predicted = y / size, predicted / size
    return float(r2_score(y, predicted, sample_weight=sample_weight))


def _weighted_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[np.ndarray, list[RawColumn], np.ndarray | None]:
    """Predictions as rows x targets, the columns of `y`, and the weights, without the rows of weight 0."""
    predictions = estimator.predict(X)
    if not (n_rows := len(predictions)):
        raise DataError("The table has no rows to score.")
    predictions = predictions.reshape(n_rows, -1)
    columns = label_columns(y, targets_of(estimator), n_rows)
    if (weights := weights_of(sample_weight, n_rows)) is not None:
        kept = np.flatnonzero(weights)
        predictions, columns, weights = predictions[kept], [own.take(kept) for own in columns], weights[kept]
    for column in columns:
        check_complete(column)
    return predictions, columns, weights
