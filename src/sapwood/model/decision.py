"""Changing how a fitted model of two classes decides."""

import math
import numbers
from dataclasses import replace
from typing import Any

from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SettingError
from sapwood.table.target import Target

_RANKING_METRICS = ("auc", "average_precision", "ks", "lift")


def checked_threshold(threshold: Any) -> float:
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, numbers.Real)
        or not 0 <= float(threshold) <= 1
    ):
        raise SettingError(
            f"The threshold must be a probability from 0 to 1, such as 0.2, not {threshold!r}."
        )
    return float(threshold)


def checked_payoff(gain: Any, cost: Any) -> tuple[float, ...]:
    """`Target.payoff` from the user's arguments."""
    if gain is None and cost is None:
        return ()
    for name, amount in (("gain of a true positive", gain), ("cost of a false positive", cost)):
        if amount is None:
            raise SettingError(f"The gain and the cost go together: give the {name} too.")
        if (
            isinstance(amount, bool)
            or not isinstance(amount, numbers.Real)
            or not 0 < float(amount) < math.inf
        ):
            raise SettingError(f"The {name} must be a number above 0, not {amount!r}.")
    return float(gain), float(cost)


def two_class_target(model: FittedModel, subject: str) -> Target:
    """The model's target, or an error that says what `subject` needs."""
    if len(model.targets) != 1:
        raise SettingError(f"{subject} needs one target, but the model has {len(model.targets)}.")
    target = model.target
    target.require_two_classes(subject)
    return target


def with_target(model: FittedModel, target: Target) -> FittedModel:
    """The model with this target, less the recorded scores that a decision can change."""
    facts = model.facts
    if score := facts.score:
        kept = {
            key: {name: value for name, value in score.get(key, {}).items() if name in _RANKING_METRICS}
            for key in ("metrics", "standard_errors", "baseline")
        }
        facts = replace(facts, score=score | kept)
    return replace(model, targets=(target,), facts=facts)


def with_decision(
    model: FittedModel, pos_label: Any = None, threshold: Any = None, gain: Any = None, cost: Any = None
) -> FittedModel:
    """The model with whichever of these are given in place of its own."""
    payoff = checked_payoff(gain, cost)
    if pos_label is None and threshold is None and not payoff:
        return model
    subject = "A threshold" if threshold is not None else "A gain" if payoff else "A positive class"
    own = two_class_target(model, subject)
    target = (own if threshold is None else replace(own, threshold=None)).with_pos_label(pos_label)
    if threshold is not None:
        target = replace(target, threshold=checked_threshold(threshold))
    return with_target(model, replace(target, payoff=payoff or target.payoff))


def decision_facts(target: Target) -> dict[str, Any]:
    """The keys that `--json` adds for two classes."""
    if target.n_classes != 2:
        return {}
    return {
        "positive": target.pos_label,
        "threshold": 0.5 if target.threshold is None else target.threshold,
        "calibrated": bool(target.calibration),
    } | dict(zip(("gain", "cost"), target.payoff, strict=False))
