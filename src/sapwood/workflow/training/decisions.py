"""The positive class, calibration and threshold that `train` gives a model of two classes."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapwood.data.labels import Labels
from sapwood.data.split import Holdout, holdout_of
from sapwood.metrics.base import weight_shares
from sapwood.metrics.thresholds import (
    Goal,
    ThresholdCurve,
    choose_threshold,
    read_threshold,
    require_both_classes,
)
from sapwood.model.decision import checked_payoff, with_target
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, SchemaWarning, SettingError, UnseenCategoryWarning, counted
from sapwood.runtime.seeds import mix
from sapwood.table.target import Target, default_positive
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import option
from sapwood.workflow.training.holdout import ScoringSplit
from sapwood.workflow.training.rows import TrainingRows
from sapwood.workflow.training.trainable import Deciding, Trainable


class _Halves(ScoringSplit):
    """Of the held-out rows, half are scored."""

    @property
    def seed(self) -> int:
        return mix(self.user_seed, 2)

    @property
    def holdout(self) -> Holdout:
        return holdout_of(0.5)


@dataclass(frozen=True)
class DecisionOptions:
    """The keywords of `train`, as given."""

    pos_label: Any = None
    threshold: Any = None
    gain: float | None = None
    cost: float | None = None
    calibrate: bool = False
    follows_recipe: bool = field(default=False, compare=False)

    @property
    def _wanted(self) -> float | Goal | None:
        return read_threshold(self.threshold, checked_payoff(self.gain, self.cost))

    @property
    def learns(self) -> bool:
        """Whether it needs held-out rows."""
        return isinstance(self._wanted, Goal) or self.calibrate

    @property
    def purpose(self) -> str:
        steps = ["calibrate"] if self.calibrate else []
        if isinstance(self._wanted, Goal):
            steps.append(f"choose the threshold for {self._wanted}")
        return " and ".join(steps)

    def check(self, no_score: bool) -> None:
        if self.learns and no_score:
            raise SettingError(
                f"Held-out rows are needed to {self.purpose}, so leave out {option('no_score')}."
            )

    def check_target(self, task: str, labels: Examples) -> None:
        if self != DecisionOptions() and (task != "classification" or labels.y.n_unique() != 2):
            held = f"has {labels.y.n_unique():,}" if task == "classification" else "is a number"
            cause = " The earlier model's recipe brings any that it had." if self.follows_recipe else ""
            raise SettingError(
                "A positive class, a threshold and calibration need a target of two classes, "
                f"but {labels.y.name!r} {held}.{cause}"
            )

    def fix(self, estimator: Trainable) -> None:
        """Give a fitted estimator the settings that need no rows."""
        wanted, payoff = self._wanted, checked_payoff(self.gain, self.cost)
        if wanted is not None:
            threshold = None if isinstance(wanted, Goal) else wanted
            _change_target(estimator, threshold=threshold, payoff=payoff)

    def tune(self, trial: Trainable, held_out: Examples, split: ScoringSplit) -> tuple[Examples, str]:
        """Calibrate the trial model and choose its threshold. Returns the rows left to score, described."""
        if not self.learns:
            return held_out, str(split)
        halves = TrainingRows.of(held_out, "classification").split(
            _Halves(split.roles, len(held_out), split.user_seed)
        )
        if halves is None:
            raise DataError(f"Too few rows or groups are held out to {self.purpose}, and to score on others.")
        every_row = np.arange(len(held_out))
        rows, scored = (
            held_out.where(np.isin(every_row, half.positions)) for half in (halves[0].at_hand(), halves[1])
        )
        with warnings.catch_warnings():  # these concern only the trial model
            for category in (SchemaWarning, UnseenCategoryWarning):
                warnings.simplefilter("ignore", category)
            model = trial.model_
            trial.model_ = with_target(
                model, self.learned(model, model.scores(rows.X), rows.labels_for(model))
            )
        return scored, f"half of {split}; the other {counted(len(rows), 'row')} served to {self.purpose}"

    def learned(self, model: FittedModel, scores: np.ndarray, labels: Labels) -> Target:
        """The model's target, calibrated and with its threshold chosen, from raw scores of held-out rows."""
        from sapwood.learn.calibration import recalibrated  # SciPy is slow to import

        target = model.target
        target.require_two_classes(f"To {self.purpose}, the model")
        if self.calibrate:
            undecided = with_target(model, replace(target, threshold=None))
            calibrated = recalibrated(undecided, scores, labels.y, weight_shares(labels))
            target = replace(calibrated, threshold=target.threshold)
        if isinstance(goal := self._wanted, Goal):
            require_both_classes(is_positive := labels.y == target.positive, "choosing the threshold")
            probabilities = with_target(model, target).probabilities_from(scores)[:, target.positive]
            curve = ThresholdCurve.of(is_positive, probabilities, labels.weight)
            target = replace(target, threshold=choose_threshold(curve, goal, target.payoff))
        return target

    def finish(self, final: Trainable, trial: Trainable | None) -> None:
        """The model fitted on all rows takes what was learned on the trial model, if there was one."""
        if not self.learns:
            self.fix(final)
        elif trial is None:
            raise DataError(f"There are too few rows to hold any out, so Sapwood cannot {self.purpose}.")
        else:
            final.model_ = with_target(final.model_, trial.model_.target)


def follow_all_rows(trial: Deciding, shares: list[float]) -> None:
    """The default positive class may be the rarer of all the rows, which a part of them may not show."""
    classes = trial.model_.target.classes
    if trial.pos_label is None and classes is not None and len(shares) == 2:
        _change_target(trial, positive=default_positive(classes, shares))


def _change_target(estimator: Trainable, **changes: Any) -> None:
    estimator.model_ = with_target(estimator.model_, replace(estimator.model_.target, **changes))
