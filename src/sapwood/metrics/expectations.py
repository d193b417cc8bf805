"""What happened to each row, beside what the model expected of it, for every task."""

import math
from typing import NamedTuple

import numpy as np

from sapwood.metrics.base import weight_shares
from sapwood.metrics.scored import ScoredRows
from sapwood.metrics.survival import risk_sets_of


class Expectations(NamedTuple):
    """A number for each row. `subject` completes "Actual and expected are ..."."""

    actual: np.ndarray
    expected: np.ndarray
    subject: str


def expectations(rows: ScoredRows) -> Expectations:
    """A score of order is no amount, so a row is expected to do as the rows with a like score did."""
    labels, target, scores = rows.labels, rows.target, rows.outputs[:, 0]
    shares = weight_shares(labels)
    if labels.event is not None:
        subject = "the share of rows with the event, and what rows of a like risk had in as much time"
        return Expectations(1.0 * labels.event, _hazards(rows), subject)
    if (query := labels.query) is not None:
        typical = means_within(query, labels.y, shares)
        bins = like_values(scores - means_within(query, scores, shares))
        lead = means_within(bins, labels.y - typical, shares)
        subject = "the mean relevance, and what rows with a like score have in such queries"
        return Expectations(labels.y, typical + lead - means_within(query, lead, shares), subject)
    if target.classes is None:
        return Expectations(labels.y, scores, "the means of the target and of the prediction")
    if target.n_classes == 2:
        subject = f"the share of {target.pos_label!r}, and its mean probability"
        return Expectations(1.0 * (labels.y == target.positive), rows.outputs[:, target.positive], subject)
    subject = "how often the predicted class is right, and its mean probability"
    return Expectations(1.0 * (rows.predicted_codes == labels.y), rows.outputs.max(axis=1), subject)


def like_values(values: np.ndarray) -> np.ndarray:
    """Each value's bin. More rows give both fuller and finer bins, and ties stay together."""
    n_bins = math.ceil(math.sqrt(len(values)) / 3)
    return np.searchsorted(np.sort(values)[np.arange(1, n_bins) * len(values) // n_bins], values)


def means_within(codes: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the mean over the rows with its code."""
    return np.asarray(np.bincount(codes, weights * values)[codes] / np.bincount(codes, weights)[codes])


def rows_by_code(codes: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=True))


def _hazards(rows: ScoredRows) -> np.ndarray:
    """Nelson and Aalen's cumulative hazard at each row's own time, among the rows of a like risk."""
    hazards = np.empty(len(rows))
    for members in rows_by_code(like_values(rows.outputs[:, 0])).values():
        labels = rows.labels.take(members)
        sets = risk_sets_of(labels)
        at_risk = sets.totals(np.ones(len(labels)) if labels.weight is None else labels.weight)
        hazards[members] = np.append(0, np.cumsum(sets.events / at_risk))[sets.n_times]
    return hazards
