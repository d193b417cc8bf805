"""The one score that an explanation speaks for, among a model's outputs."""

from typing import NamedTuple

import numpy as np

from sapwood.explain.cells import cell_text
from sapwood.model.trees.ensemble import Link
from sapwood.table.target import Target


class Contrast(NamedTuple):
    """A row's explained score is its outputs times its `weights`, plus `shift`. `subjects` name it."""

    weights: np.ndarray  # rows x outputs
    shift: float
    subjects: list[str]


def contrast_of(target: Target, link: Link, scores: np.ndarray) -> Contrast:
    """The prediction; of two classes, the positive one; of more, each row's most probable class.

    A probability stands alone. A log-odds stands against the other class, or the runner-up.
    """
    n_rows, n_outputs = scores.shape
    if target.classes is None:
        return Contrast(np.ones((n_rows, 1)), 0.0, ["the prediction"] * n_rows)
    labels = [cell_text(label) for label in target.classes.tolist()]
    if target.n_classes == 2:
        ranked = np.tile([target.positive, 1 - target.positive], (n_rows, 1))
    else:
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, :2]
    weights = np.zeros((n_rows, len(labels)))
    weights[np.arange(n_rows), ranked[:, 0]] = 1
    if link == "identity" or len(labels) == 1:
        ending = " before calibration" if target.calibration else ""
        return Contrast(weights, 0.0, [f"the chance of {labels[at]}{ending}" for at in ranked[:, 0].tolist()])
    weights[np.arange(n_rows), ranked[:, 1]] = -1
    slope, intercept = target.calibration or (1.0, 0.0)
    subjects = [f"{labels[first]} rather than {labels[second]}" for first, second in ranked.tolist()]
    return Contrast(slope * weights[:, -n_outputs:], intercept if target.positive else -intercept, subjects)


def unit_of(target: Target, link: Link) -> str:
    """What an effect is measured in."""
    if target.classes is None:
        return "log of the prediction" if link == "exp" else "the target's units"
    return "probability" if link == "identity" else "log-odds"
