"""Right-censored times: risk sets, Kaplan-Meier, and metrics. A score is a risk; higher is sooner."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels, once_for_labels
from sapwood.metrics.base import Estimate, MeanMetric, Metric
from sapwood.metrics.order import OrderMetric
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import DataError


class RiskSets(NamedTuple):
    """The distinct `times` of events, rising, and the weight of the `events` at each.

    A row is at risk at the first `n_times[row]` of them: that includes the time at which it is censored.
    """

    times: np.ndarray
    events: np.ndarray
    n_times: np.ndarray
    row_events: np.ndarray  # a row's weight if it had the event, or else 0

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        """At each time, the sum of an amount over the rows at risk."""
        return np.bincount(self.n_times, amounts, len(self.times) + 1)[:0:-1].cumsum()[::-1]


@once_for_labels
def risk_sets_of(labels: Labels) -> RiskSets:
    assert labels.event is not None
    check_times(labels.y)
    levels, positions = np.unique(labels.y, return_inverse=True)
    row_events = labels.event * weights_of(labels)
    events = np.bincount(positions, row_events, len(levels))
    return RiskSets(levels[events > 0], events[events > 0], np.cumsum(events > 0)[positions], row_events)


def check_times(times: np.ndarray) -> None:
    if (times < 0).any():
        raise DataError(
            f"A survival time cannot be negative, but one is {times.min():g}; mark censored rows in event."
        )


@once_for_labels
def log_times(labels: Labels) -> np.ndarray:
    if ((times := labels.y) <= 0).any():
        raise DataError(f"loss='aft' needs times above 0, but one is {times.min():g}; loss='cox' allows 0.")
    return np.asarray(np.log(times))


def kaplan_meier_hazard(labels: Labels) -> np.ndarray:
    """Minus the logarithm of Kaplan and Meier's survival, at each time of an event.

    If no row outlives the last event, half a row is taken to: one row cannot show that none ever would.
    """
    assert labels.event is not None
    sets, weights = risk_sets_of(labels), weights_of(labels)
    last_outlived = np.bincount(sets.n_times - labels.event, weights, len(sets.times) + 1)
    survivors = last_outlived[:0:-1].cumsum()[::-1]
    survivors[-1] = survivors[-1] or weights[sets.n_times == len(sets.times)].mean() / 2
    return np.cumsum(np.log1p(sets.events / survivors))


class CoxLoss(Metric):
    """The negative log partial likelihood for each event, with Breslow's rule for tied times."""

    name = "cox_loss"

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        sets, risks = risk_sets_of(labels), scores[:, 0]
        if not len(sets.times):
            return Estimate(math.nan)
        ratios = np.exp(risks) if labels.weight is None else np.exp(risks) * labels.weight
        total = (sets.events * np.log(sets.totals(ratios))).sum() - (risks * sets.row_events).sum()
        return Estimate(float(total / sets.events.sum()))


@dataclass(frozen=True)
class AftLoss(MeanMetric):
    """The negative log-likelihood of the log time, if that is `scale` times logistic noise, less the risk."""

    scale: float = 1.0
    name = "aft_loss"

    def row_values(self, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
        noise = (log_times(labels) + scores[:, 0]) / self.scale
        log_odds = np.log(1 + np.exp(-np.abs(noise))) + np.maximum(noise, 0)
        return np.asarray(log_odds + labels.event * (log_odds - noise + math.log(self.scale)))


class HarrellC(OrderMetric):
    """Among pairs in which one row is known to have had the event first, the share where its risk is higher.

    Tied risks count half, and a row that is censored at the time of an event has outlived it (Harrell and
    others, 1982). A pair weighs the product of its rows' weights.
    """

    name, title, needs = "harrell_c", "Harrell's C", "an event that another row outlives"

    def influences(self, labels: Labels, scores: np.ndarray) -> tuple[float, np.ndarray]:
        assert labels.event is not None
        order, steps = _in_order_of_time(labels)
        levels, ranks = np.unique(scores[order], return_inverse=True)
        weights = weights_of(labels)[order]
        weights = weights / weights.max(initial=0)
        events = weights * labels.event[order]

        def sweep(direction: int, ranks: np.ndarray, amounts: np.ndarray) -> np.ndarray:
            found, (at_rank, tree) = np.empty((2, len(order))), np.zeros((2, len(levels) + 1))
            own_steps, ranks, amounts = (own[::direction].copy() for own in (steps, ranks, amounts))
            _count_earlier(own_steps, ranks, amounts, at_rank, tree, found)
            return found[:, ::direction]

        as_first = sweep(-1, ranks, weights) * events
        as_second = sweep(1, len(levels) - 1 - ranks, events) * weights
        (concordant, n_pairs), influences = as_first.sum(axis=1), np.zeros(len(order))
        if not n_pairs:
            return math.nan, influences
        own_concordant, own_pairs = as_first + as_second
        influences[order] = (own_concordant - own_pairs * concordant / n_pairs) / n_pairs
        return min(float(concordant / n_pairs), 1.0), influences


def weights_of(labels: Labels) -> np.ndarray:
    return np.ones(len(labels)) if labels.weight is None else labels.weight


@once_for_labels
def _in_order_of_time(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The rows from first to last, and for each a number that it shares with the rows that it ties with."""
    assert labels.event is not None
    steps = 2 * risk_sets_of(labels).n_times - labels.event
    order = np.argsort(steps, kind="stable")
    return order, steps[order]


@kernel
def _count_earlier(
    steps: np.ndarray,
    ranks: np.ndarray,
    amounts: np.ndarray,
    at_rank: np.ndarray,
    tree: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row, the amount in earlier steps: that of a lower rank, with half of any tie; and all of it.

    `tree` is a Fenwick tree over the ranks.
    """
    n_added, total = 0, 0.0
    for row in range(len(steps)):
        while steps[n_added] != steps[row]:
            amount, node = amounts[n_added], ranks[n_added] + 1
            at_rank[node - 1] += amount
            while node < len(tree):
                tree[node] += amount
                node += node & -node
            n_added, total = n_added + 1, total + amount
        node, below = ranks[row], at_rank[ranks[row]] / 2
        while node:
            below += tree[node]
            node &= node - 1
        out[0, row], out[1, row] = below, total
