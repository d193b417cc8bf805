"""Fitting the line of `model/calibration.py` (Platt, 1999), and moving a threshold along with it."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from sapwood.metrics.thresholds import require_both_classes
from sapwood.model.calibration import log_odds
from sapwood.model.decision import with_target
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import Link
from sapwood.table.target import Target

_MIN_SLOPE = 1e-3  # a rising line keeps the ranking
_ROUNDING = 1e-13  # of a log-odds; a row exactly at the threshold must stay flagged


def fit_calibration(scores: np.ndarray, is_second: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and intercept with the least log-loss. `scores` are the second class's log-odds."""
    # Platt's softened labels keep the slope finite where the classes do not overlap.
    n_second, n_first = int(is_second.sum()), int((~is_second).sum())
    wanted = np.where(is_second, (n_second + 1) / (n_second + 2), 1 / (n_first + 2))
    shares = weights / weights.sum()
    mean = float(shares @ scores)
    spread = float(np.sqrt(shares @ (scores - mean) ** 2)) if np.ptp(scores) else 1.0
    standard = (scores - mean) / spread

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = line[0] * standard + line[1]
        errors = shares * (expit(fitted) - wanted)
        return shares @ (np.logaddexp(0, fitted) - wanted * fitted), np.array(
            [errors @ standard, errors.sum()]
        )

    bounds, tolerances = [(_MIN_SLOPE, None), (None, None)], {"ftol": 1e-14, "gtol": 1e-10}
    slope, intercept = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds, options=tolerances).x
    return float(slope / spread), float(intercept - slope * mean / spread)


def carried_threshold(
    target: Target, link: Link, line: tuple[float, float], before: np.ndarray, after: np.ndarray
) -> float | None:
    """The threshold that flags the same rows under `line` as the target's does under its own calibration.

    `before` and `after` are some rows' probabilities of the positive class. They settle on which side a
    probability falls that only rounding sets apart from the threshold, as a forest's votes often are.
    """
    if not target.threshold:  # 0 flags every row under any line
        return target.threshold
    side, threshold = target.sign, min(target.threshold, np.nextafter(1, 0))
    boundary = side * logit(threshold)
    if target.calibration:
        boundary = (boundary - target.calibration[1]) / target.calibration[0]
    elif link == "identity":
        boundary = side * log_odds(link, np.array([[1 - threshold, threshold]])).item()
    carried = expit(side * (line[0] * boundary + line[1]) - _ROUNDING * (1 + line[0]))
    is_flagged = before >= target.threshold
    above_the_rest = np.nextafter(after[~is_flagged].max(initial=0), 1)
    return float(min(max(carried, above_the_rest), after[is_flagged].min(initial=1)))


def recalibrated(model: FittedModel, scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Target:
    """The model's target, calibrated on these rows. A code of -1 is a class that the model lacks."""
    known = codes >= 0
    require_both_classes(codes[known] == 1, "the calibration")
    line = fit_calibration(log_odds(model.link, scores[known])[:, 0], codes[known] == 1, weights[known])
    target = replace(model.target, calibration=line)
    before, after = (
        deciding.probabilities_from(scores)[:, target.positive]
        for deciding in (model, with_target(model, target))
    )
    return replace(target, threshold=carried_threshold(model.target, model.link, line, before, after))
