"""Rows grouped by query, and normalised discounted cumulative gain (Järvelin and Kekäläinen, 2002)."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels, once_for_labels
from sapwood.metrics.base import standard_error
from sapwood.metrics.order import OrderMetric
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import DataError

MAX_RELEVANCE = 30


class Queries(NamedTuple):
    """Query `q` has `rows[starts[q]:starts[q + 1]]`, most relevant first. `gains` follow `rows`."""

    rows: np.ndarray
    starts: np.ndarray
    gains: np.ndarray
    weights: np.ndarray  # the mean of each query's rows
    discounts: np.ndarray  # of each place in the longest query

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def ideal(self, depth: int) -> np.ndarray:
        """Each query's discounted gain in its first places, with its rows in the best order."""
        return self.discounted_gains(self.gains, depth)

    def discounted_gains(self, scores: np.ndarray, depth: int) -> np.ndarray:
        """`scores` follow `rows`."""
        discounts, found = self.discounts[:depth], np.empty(len(self.weights))
        top = np.empty(len(discounts)), np.empty(len(discounts))
        _discounted_gains(self.starts, self.gains, scores, discounts, *top, found)
        return found


@once_for_labels
def queries_of(labels: Labels) -> Queries:
    assert labels.query is not None
    if len(wrong := labels.y[(labels.y < 0) | (labels.y > MAX_RELEVANCE)]):
        raise DataError(
            f"The relevance must be a grade from 0 to {MAX_RELEVANCE}, higher for a better row, "
            f"but the target holds {wrong[0]:g}. Each grade counts twice the one below, so bin any amounts."
        )
    rows = np.lexsort((-labels.y, labels.query))
    starts = np.flatnonzero(np.diff(labels.query[rows].astype(np.int64), prepend=-1, append=-2))
    weights = np.ones(len(starts) - 1)
    if labels.weight is not None and len(rows):
        weights = np.add.reduceat(labels.weight[rows], starts[:-1]) / np.diff(starts)
    discounts = 1 / np.log2(np.arange(np.diff(starts).max(initial=0)) + 2)
    return Queries(rows, starts, np.exp2(labels.y[rows]) - 1, weights, discounts)


@dataclass(frozen=True)
class Ndcg(OrderMetric):
    """The mean over the queries that have a relevant row. Gains are 2^y - 1; tied rows share their places."""

    depth: int = 10
    title, needs = "NDCG@10", "a row with a relevance above 0"

    @property
    def name(self) -> str:
        return f"ndcg_at_{self.depth}"

    def __call__(self, labels: Labels, scores: np.ndarray, link: Link = "identity") -> float:
        parts, shares = self._by_query(labels, scores[:, 0])
        return min(float(parts.sum()), 1.0) if shares.any() else math.nan

    def influences(self, labels: Labels, scores: np.ndarray) -> tuple[float, np.ndarray]:
        (parts, shares), queries = self._by_query(labels, scores), queries_of(labels)
        influences = np.zeros(len(labels))
        influences[queries.rows[queries.starts[:-1]]] = parts - shares * parts.sum()
        return min(float(parts.sum()), 1.0) if shares.any() else math.nan, influences

    def error_from(self, influences: np.ndarray, labels: Labels, groups: np.ndarray | None) -> float | None:
        return standard_error(influences, labels.y, labels.query if groups is None else groups)

    def _by_query(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's part of the mean, and its share of the weight."""
        queries, (factors, shares) = queries_of(labels), _factors_of(labels)(self.depth)
        ordered = np.asarray(scores, np.float64).take(queries.rows)
        return queries.discounted_gains(ordered, self.depth) * factors, shares


@once_for_labels
def _factors_of(labels: Labels) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
    """For a depth: what each query's discounted gain counts for, and its share of the weight."""
    queries = queries_of(labels)

    @functools.cache
    def at_depth(depth: int) -> tuple[np.ndarray, np.ndarray]:
        ideal = queries.ideal(depth)
        weights = queries.weights * (ideal > 0)
        shares = weights / (weights.sum() or 1)
        return shares / np.where(ideal > 0, ideal, 1), shares

    return at_depth


@kernel
def _discounted_gains(
    starts: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
    discounts: np.ndarray,
    top_scores: np.ndarray,
    top_gains: np.ndarray,
    out: np.ndarray,
) -> None:
    for query in range(len(out)):
        start, stop, n_top = starts[query], starts[query + 1], 0
        for row in range(start, stop):  # an insertion sort of the first places
            if n_top < len(discounts):
                n_top += 1
            elif scores[row] <= top_scores[n_top - 1]:
                continue
            place = n_top - 1
            while place and top_scores[place - 1] < scores[row]:
                top_scores[place], top_gains[place] = top_scores[place - 1], top_gains[place - 1]
                place -= 1
            top_scores[place], top_gains[place] = scores[row], gains[row]
        total, gain, discount, n_tied = 0.0, 0.0, 0.0, 0
        for place in range(n_top):
            gain, discount, n_tied = gain + top_gains[place], discount + discounts[place], n_tied + 1
            if place == n_top - 1:  # the last tie may reach past the first places
                gain, n_tied = 0.0, 0
                for row in range(start, stop):
                    is_tied = scores[row] == top_scores[place]
                    gain, n_tied = gain + gains[row] * is_tied, n_tied + is_tied
            elif top_scores[place + 1] == top_scores[place]:
                continue
            total, gain, discount, n_tied = total + gain / n_tied * discount, 0.0, 0.0, 0
        out[query] = total
