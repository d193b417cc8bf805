"""A challenger against a champion on the same rows: each metric's paired difference, and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from sapwood.metrics.base import weight_shares
from sapwood.metrics.paired import FALSE_ALARM_RATE, Difference, paired_difference
from sapwood.metrics.regression import TweedieDeviance
from sapwood.metrics.scored import ScoredRows

Verdict = Literal["better", "worse", "undecided"]

# The two mostly err together, so equal shares would leave half of the allowed rate unused.
_SHARES_OF_ALARMS = {1: (1.0,), 2: (0.8, 0.2)}


class PairedScore(NamedTuple):
    """The `difference` is the challenger's value less the champion's."""

    champion: float
    challenger: float
    difference: Difference
    higher_is_better: bool

    def verdict(self, false_alarm_rate: float = FALSE_ALARM_RATE) -> Verdict:
        if not self.difference.p_value < false_alarm_rate:
            return "undecided"
        return "better" if (self.difference.value > 0) == self.higher_is_better else "worse"


def paired_scores(champion: ScoredRows, challenger: ScoredRows) -> dict[str, PairedScore]:
    """The metrics that both models have on these rows."""
    loss = champion.own_loss
    if loss is None and isinstance(challenger.own_loss, TweedieDeviance):
        loss = challenger.own_loss
    if isinstance(loss, TweedieDeviance) and min(champion.outputs.min(), challenger.outputs.min()) <= 0:
        loss = None  # it is infinite for a model that was not fitted to it
    champion, challenger = replace(champion, own_loss=loss), replace(challenger, own_loss=loss)
    shares = _shares_of_evidence(champion)
    theirs, scores = {metric.name: metric for metric in challenger.metrics()}, {}
    for metric, old in champion.estimates():
        if metric.name in theirs and not math.isnan(old.value):
            new = challenger.estimate(theirs[metric.name])
            difference = paired_difference(old, new, champion.clusters, shares)
            scores[metric.name] = PairedScore(old.value, new.value, difference, metric.higher_is_better)
    return scores


def _shares_of_evidence(rows: ScoredRows) -> np.ndarray:
    """Of two classes, the rarer holds the more: each counts by the other's share."""
    shares, y = weight_shares(rows.labels), rows.labels.y
    if rows.target.n_classes == 2 and (y == 1).any() and (y != 1).any():
        rate = shares @ (y == 1)
        return np.asarray(shares * np.where(y == 1, (1 - rate) / rate, rate / (1 - rate)))
    return shares


def deciding_metrics(names: Sequence[str]) -> list[str]:
    """The profit if it is known, else the loss. The AUC goes before that, but is blind to calibration."""
    if "profit" in names:
        return ["profit"]
    return [name for name in ("auc", "log_loss") if name in names] or list(names[:1])


def verdict_by(scores: dict[str, PairedScore], deciding: Sequence[str]) -> tuple[Verdict, str]:
    """That of the first metric with a clear difference, and its name. The metrics share the false alarms."""
    for name, share in zip(deciding, _SHARES_OF_ALARMS[len(deciding)], strict=True):
        if (verdict := scores[name].verdict(FALSE_ALARM_RATE * share)) != "undecided":
            return verdict, name
    return "undecided", deciding[0]


def decisions_of(rows: ScoredRows) -> np.ndarray:
    """What a user acts on: the class, the number, the place in the query, or the tenth of the risks."""
    from scipy.stats import rankdata  # slow to import

    if rows.target.classes is not None:
        return np.asarray(rows.target.classes[rows.predicted_codes])
    scores, query = rows.outputs[:, 0], rows.labels.query
    if query is not None:
        keys = query.astype(np.int64) * (len(rows) + 1) + rankdata(-scores, "min")
        return np.asarray(rankdata(keys, "min") - rankdata(query, "min") + 1)
    if rows.labels.event is not None:
        return np.asarray((rankdata(scores, "min") - 1) * 10 // len(rows) + 1)
    return scores
