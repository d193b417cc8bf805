"""The classifiers' methods that turn a probability into a decision."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sapwood.estimators.probing import model_of
from sapwood.explain.labels import evaluation_labels
from sapwood.metrics.thresholds import (
    Goal,
    ThresholdCurve,
    choose_threshold,
    read_threshold,
    require_both_classes,
)
from sapwood.model.calibration import log_odds
from sapwood.model.decision import (
    checked_payoff,
    checked_threshold,
    two_class_target,
    with_decision,
    with_target,
)
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SettingError
from sapwood.table.target import Target


class Deciding:
    """For a classifier whose fitted model is a dataclass with `targets`."""

    @property
    def pos_label_(self) -> Any:
        """The positive class; None unless there is one target of two classes."""
        targets = self._decider.targets
        return targets[0].pos_label if len(targets) == 1 else None

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is predicted; None unless there are two classes.

        It is 0.5 after each `fit`, and can then be assigned. Saving, SQL and ONNX keep it.
        """
        if self.pos_label_ is None:
            return None
        threshold: float | None = self._decider.target.threshold
        return 0.5 if threshold is None else threshold

    @threshold.setter
    def threshold(self, threshold: float | None) -> None:
        target = two_class_target(self._decider, "A threshold")
        self._set_target(
            replace(target, threshold=None if threshold is None else checked_threshold(threshold))
        )

    def tune_threshold(
        self,
        X: Any,
        y: Any,
        goal: str | None = None,
        *,
        gain: float | None = None,
        cost: float | None = None,
        sample_weight: Any = None,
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

        Returns
        -------
        Self
            The estimator, with its new threshold.
        """
        target, payoff = two_class_target(self._decider, "A threshold"), checked_payoff(gain, cost)
        wanted = Goal("f1") if goal is None and not payoff else read_threshold(goal, payoff)
        if not isinstance(wanted, Goal):
            raise SettingError(
                f"goal is 'f1', 'recall=0.8' or the like; to fix it, set model.threshold = {wanted}."
            )
        scores, codes, weights = self._scored_rows(X, y, sample_weight)
        require_both_classes(codes == target.positive, "choosing the threshold")
        probabilities = self._decider.probabilities_from(scores)[:, target.positive]
        curve = ThresholdCurve.of(codes == target.positive, probabilities, weights)
        threshold = choose_threshold(curve, wanted, payoff)
        self._set_target(replace(target, threshold=threshold, payoff=payoff or target.payoff))
        return self

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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

        Returns
        -------
        Self
            The estimator, with new probabilities.
        """
        from sapwood.learn.calibration import carried_threshold, fit_calibration  # SciPy is slow to import

        model = self._decider
        target = two_class_target(model, "Calibration")
        scores, codes, weights = self._scored_rows(X, y, sample_weight)
        known, link = codes >= 0, model.ensemble.link if isinstance(model, FittedModel) else "logistic"
        require_both_classes(codes[known] == 1, "the calibration")
        line = fit_calibration(log_odds(link, scores[known])[:, 0], codes[known] == 1, weights[known])
        recalibrated = replace(target, calibration=line)
        before, after = (
            deciding.probabilities_from(scores)[:, target.positive]
            for deciding in (model, with_target(model, recalibrated))
        )
        threshold = carried_threshold(target, link, line, before, after)
        self._set_target(replace(recalibrated, threshold=threshold))
        return self

    def _scored_rows(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The raw scores, class positions and weights of the rows that have a weight."""
        own: Any = self
        scores = own._scores(X) if "_empty_model" in vars(self) else own._model.scores(X, own.n_jobs)
        labels = evaluation_labels(self._decider.targets, y, sample_weight, len(scores))
        kept = labels.weights > 0
        return scores[kept], labels.first.y[kept], labels.weights[kept]

    def _set_target(self, target: Target) -> None:
        vars(self)["model_" if "model_" in vars(self) else "_empty_model"] = with_target(
            self._decider, target
        )

    @property
    def _decider(self) -> Any:
        """The model that turns scores into classes. `_model` raises before a fit."""
        return model_of(self) or self._model  # type: ignore[attr-defined]


def with_own_decision(estimator: Any, *settings: Any) -> Any:
    """A copy of any estimator under the arguments of `with_decision`; itself if none is given."""
    if all(setting is None for setting in settings):
        return estimator
    if not isinstance(estimator, Deciding):
        raise SettingError("A positive class, a threshold and a gain need a classifier of two classes.")
    target, changed = with_decision(estimator._decider, *settings).target, copy.copy(estimator)
    changed._set_target(target)
    return changed
