"""Recalibrated probabilities of two classes: a line through the model's log-odds (Platt scaling)."""

import numpy as np

from sapwood.model.trees.ensemble import Link

SMOOTHING = 1e-3  # keeps the log-odds of a pure leaf or a unanimous vote finite


def log_odds(link: Link, scores: np.ndarray) -> np.ndarray:
    """The second class's log-odds before recalibration, as rows x 1."""
    if link == "logistic":
        return scores
    if link == "softmax":
        return np.asarray(scores[:, 1:] - scores[:, :1])
    smoothed = scores / scores.sum(axis=1, keepdims=True) + SMOOTHING
    return np.asarray(np.log(smoothed[:, 1:] / smoothed[:, :1]))


def calibrated(calibration: tuple[float, ...], link: Link, scores: np.ndarray) -> np.ndarray:
    """The recalibrated log-odds, which are scores for the logistic link."""
    slope, intercept = calibration
    return np.asarray(slope * log_odds(link, scores) + intercept)
