"""What every classifier has: probabilities, accuracy, a threshold and calibration."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from sapwood.estimators.base import Estimator
from sapwood.explain.labels import evaluation_labels
from sapwood.metrics.thresholds import (
    Goal,
    ThresholdCurve,
    choose_threshold,
    read_threshold,
    require_both_classes,
)
from sapwood.model.decision import (
    checked_payoff,
    checked_threshold,
    two_class_target,
    with_target,
)
from sapwood.runtime.errors import DataError, SettingError
from sapwood.table.offsets import with_offsets
from sapwood.table.target import Target, classes_of


class Classifier(ClassifierMixin, Estimator):
    """A classifier, scored by accuracy."""

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of those where there are several targets."""
        classes = [target.classes for target in self.model_.targets]
        return classes[0] if len(classes) == 1 else classes

    @property
    def n_classes_(self) -> Any:
        counts = [target.n_classes for target in self.model_.targets]
        return counts[0] if len(counts) == 1 else np.array(counts)

    @property
    def pos_label_(self) -> Any:
        """The positive class; None unless there is one target of two classes."""
        targets = self.model_.targets
        return targets[0].pos_label if len(targets) == 1 else None

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is predicted; None unless there are two classes.

        It is 0.5 after each `fit`, and can then be assigned. Saving, SQL and ONNX keep it.
        """
        if self.pos_label_ is None:
            return None
        threshold: float | None = self.model_.target.threshold
        return 0.5 if threshold is None else threshold

    @threshold.setter
    def threshold(self, threshold: float | None) -> None:
        target = two_class_target(self.model_, "A threshold")
        self._set_target(
            replace(target, threshold=None if threshold is None else checked_threshold(threshold))
        )

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`. A multi-output model gives a list, with one array for each target.
        """
        return self.model_.predict_proba(with_offsets(self.schema_, X, offset=offset), self.n_jobs)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Predict the logarithms of class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The natural logarithm of `predict_proba`.
        """
        shares = self.predict_proba(with_offsets(self.schema_, X, offset=offset))
        with np.errstate(divide="ignore"):
            return [np.log(own) for own in shares] if isinstance(shares, list) else np.log(shares)

    def predict_proba_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the class probabilities of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        ndarray of shape (n_classes,)
            The probabilities, in the order of `classes_`.
        """
        return self.model_.predict_proba_one(row)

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
            As in `predict`.

        Returns
        -------
        float
            The weighted fraction of rows whose labels are all predicted correctly.
        """
        table = with_offsets(self.schema_, X, offset=offset)
        predictions, columns, weights = self._weighted_rows(table, y, sample_weight)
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

    def tune_threshold(
        self,
        X: Any,
        y: Any,
        goal: str | None = None,
        *,
        gain: float | None = None,
        cost: float | None = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Self:
        """Set `threshold` to meet a goal on held-out rows. Score the result on other rows.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like
            The target of each row.
        goal : str or None, default=None
            "f1" for the best F1, "recall=0.8" for the highest threshold with that recall, or "precision=0.5"
            for the most recall at that precision. None is the most profit or, without `gain`, the best F1.
        gain : float or None, default=None
            What a true positive earns, net of the cost of acting on it.
        cost : float or None, default=None
            What a false positive costs.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        offset : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Self
            The estimator, with its new threshold.
        """
        target, payoff = two_class_target(self.model_, "A threshold"), checked_payoff(gain, cost)
        wanted = Goal("f1") if goal is None and not payoff else read_threshold(goal, payoff)
        if not isinstance(wanted, Goal):
            raise SettingError(
                f"goal is 'f1', 'recall=0.8' or the like; to fix it, set model.threshold = {wanted}."
            )
        scores, codes, weights = self._scored_rows(X, y, sample_weight, offset)
        require_both_classes(codes == target.positive, "choosing the threshold")
        probabilities = self.model_.probabilities_from(scores)[:, target.positive]
        curve = ThresholdCurve.of(codes == target.positive, probabilities, weights)
        threshold = choose_threshold(curve, wanted, payoff)
        self._set_target(replace(target, threshold=threshold, payoff=payoff or target.payoff))
        return self

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Recalibrate the probabilities of two classes on held-out rows, by Platt scaling.

        The ranking of rows does not change. Saving, SQL and ONNX keep the calibration; raw scores
        (`decision_function`) are left as they were. A threshold that has been set or tuned moves with
        the probabilities, so that the same rows are flagged.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        offset : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Self
            The estimator, with new probabilities.
        """
        from sapwood.learn.calibration import recalibrated  # SciPy is slow to import

        two_class_target(self.model_, "Calibration")
        self._set_target(recalibrated(self.model_, *self._scored_rows(X, y, sample_weight, offset)))
        return self

    def _scored_rows(
        self, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The raw scores, class positions and weights of the rows that have a weight."""
        scores = self.model_.scores(with_offsets(self.schema_, X, offset=offset), self.n_jobs)
        labels = evaluation_labels(self.model_.targets, y, sample_weight, len(scores))
        kept = labels.weights > 0
        return scores[kept], labels.first.y[kept], labels.weights[kept]

    def _set_target(self, target: Target) -> None:
        self.model_ = with_target(self.model_, target)


# Not a method of every classifier, since scikit-learn prefers it to probabilities wherever it exists.
def decision_function(self: Classifier, X: Any, *, offset: Any = None) -> np.ndarray:
    """Compute raw scores, before the sigmoid or softmax.

    Parameters
    ----------
    X : table
        Rows with the columns seen in `fit`.
    offset : array-like, float, str or None, default=None
        As in `predict`.

    Returns
    -------
    ndarray of shape (n_rows,) or (n_rows, n_classes)
        With two classes, the log-odds of the second; with more, one score for each class.
    """
    return squeezed(self.model_.scores(with_offsets(self.schema_, X, offset=offset), self.n_jobs))


def squeezed(scores: np.ndarray) -> np.ndarray:
    """Scores in the shape of `decision_function`."""
    return scores[:, 0] if scores.shape[1] == 1 else scores
