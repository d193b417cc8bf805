"""Which pairs of features get a term: a screen on the curves' residuals, and then the held-out loss."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.learn.additive.axes import coarsened
from sapwood.learn.additive.bags import N_BAGS
from sapwood.learn.additive.curves import GAIN
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.problem import Problem, Residuals
from sapwood.learn.additive.sweep import TERM_STATE, lay_out, make_scratch, sweep, vectors
from sapwood.learn.additive.terms import BaggedTerm
from sapwood.metrics.base import Estimate
from sapwood.model.additive.term import Axis
from sapwood.runtime.threads import thread_map

Pair = tuple[int, int]


def candidates(problem: Problem, curves: Sequence[BaggedTerm], params: AdditiveParams) -> list[Pair]:
    """The allowed pairs of features, as many as the screen can afford, from those with the strongest curves.

    A monotone feature joins none, so that its curve is its whole effect.
    """
    free = [
        at
        for at, curve in enumerate(curves)
        if not problem.directions[at] and np.count_nonzero(curve.mass) > 1
    ]
    free.sort(key=lambda at: -curves[at].squares())
    groups: dict[int, set[int]] = {at: set() for at in problem.schema.feature_columns.tolist()}
    for number, group in enumerate(params.interactions):
        for column in group if len(group) > 1 else ():
            groups.setdefault(column, set()).add(number)
    of_feature = [
        groups[at] if params.interactions else {0} for at in problem.schema.feature_columns.tolist()
    ]
    free = [at for at in free if of_feature[at]]
    pairs = (
        (min(first, second), max(first, second))
        for rank, second in enumerate(free)
        for first in free[:rank]
        if of_feature[first] & of_feature[second]
    )
    n_rows = min(len(problem.rows.chunks[0].rows), ADDITIVE.screen_rows) + 8 * ADDITIVE.screen_bands**2
    return list(
        itertools.islice(
            pairs, max(ADDITIVE.screen_cells // (n_rows * problem.n_outputs), params.n_pairs or 1)
        )
    )


def screen(problem: Problem, curves: Sequence[BaggedTerm], pairs: Sequence[Pair]) -> np.ndarray:
    """Pairs x bags: the gain of each one's best cuts into quadrants, as in FAST (Lou and others, 2013)."""
    chunk = problem.rows.chunks[0]
    n_rows = max(ADDITIVE.screen_cells // (len(pairs) * problem.n_outputs), ADDITIVE.screen_rows)
    if n_rows < len(chunk.rows):
        chunk = chunk.take(np.linspace(0, len(chunk.rows) - 1, n_rows).astype(int))
    used = sorted(set(itertools.chain(*pairs)))
    axes = {at: coarsened(curves[at].axes[0], curves[at].mass, ADDITIVE.screen_bands) for at in used}
    layout = lay_out([(axes[first], axes[second]) for first, second in pairs])
    lines, residuals = (
        chunk.lines_on_all(layout.axes),
        Residuals(problem, chunk, problem.scores_of(chunk, curves)),
    )

    def gains_of(output: int) -> np.ndarray:
        scratch, states = make_scratch(len(chunk.rows), layout.terms), vectors(len(pairs), TERM_STATE)
        noise, every = residuals.write(output, scratch.rows).noise(1), np.arange(len(pairs))
        sweep(layout.terms, every, lines, states, vectors(1), residuals.scores[output], 0.0, noise, scratch)
        return states[:, GAIN]

    return np.asarray(sum(thread_map(gains_of, range(problem.n_outputs), problem.n_threads)))


def shortlist(gains: np.ndarray, n_features: int, n_pairs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are among some bag's best, and for each of them the bags of which that is true.

    A bag that boosted a pair chosen by its held-out rows would seem to gain from pure noise. Many are tried
    even for a small `n_pairs`, since boosting ranks them better than the screen does.
    """
    count = max(min(ADDITIVE.pairs_per_feature * n_features, ADDITIVE.max_pairs), n_pairs or 0)
    is_best = np.zeros(gains.shape, bool)
    is_best[np.argsort(-gains, axis=0, kind="stable")[:count], np.arange(N_BAGS)] = True
    chosen = np.flatnonzero(is_best.any(axis=1))
    return chosen, is_best[chosen]


def blank_pairs(problem: Problem, axes: Sequence[Axis], pairs: Sequence[Pair]) -> list[BaggedTerm]:
    """Terms on axes that are as fine as so many pairs can afford."""
    n_bands = int(
        np.clip(math.sqrt(ADDITIVE.pair_cells / len(pairs) / problem.n_outputs), *ADDITIVE.pair_bands)
    )
    used = set(itertools.chain(*pairs))
    coarse = {at: coarsened(axes[at], problem.rows.totals([axes[at]]), n_bands) for at in used}
    return [problem.blank_term(coarse[first], coarse[second]) for first, second in pairs]


def ranks_by_bag(pairs: Sequence[BaggedTerm]) -> np.ndarray:
    """Pairs x bags: each pure pair's place among that bag's own, from 0 for the strongest."""
    squares = np.array([np.tensordot(pair.mass, pair.effects**2, 2).sum(axis=0) for pair in pairs])
    return np.argsort(np.argsort(-squares, axis=0, kind="stable"), axis=0)


def in_bags(pairs: Sequence[BaggedTerm], is_kept: np.ndarray) -> list[BaggedTerm]:
    """Those pairs that some bag keeps, with no effect in the other bags. `is_kept` is pairs x bags."""
    return [
        replace(pair, effects=pair.effects * bags)
        for pair, bags in zip(pairs, is_kept, strict=True)
        if bags.any()
    ]


def count_that_pays(
    problem: Problem, curves: Sequence[BaggedTerm], pairs: Sequence[BaggedTerm], alone: np.ndarray
) -> int:
    """How many of the pure pairs to keep. `alone` has the held-out scores of the curves before any pair.

    Each pair has a price. A count is also charged the standard error of what it loses beside the best count,
    or chance would often drop pairs that matter.
    """
    if len(alone) < 2:
        return 0
    counts = np.unique(np.geomspace(1, len(pairs), ADDITIVE.n_pair_counts).round()).astype(int).tolist()
    scores, constant = problem.held_out_scores(curves), problem.held_out_scores([])
    ranks, estimates = ranks_by_bag(pairs), {0: problem.estimate(alone)}
    for first, stop in itertools.pairwise([0, *counts]):
        scores += problem.held_out_scores(in_bags(pairs, (ranks >= first) & (ranks < stop))) - constant
        estimates[stop] = problem.estimate(scores)
    best = min(estimates.values(), key=lambda estimate: estimate.value)
    if not _is_clear_gain(estimates[0], best):
        return 0
    costs = {
        count: estimate.value + _error_between(estimate, best) + count * ADDITIVE.pair_cost * best.value
        for count, estimate in estimates.items()
    }
    return min(costs, key=costs.__getitem__)


def _is_clear_gain(before: Estimate, after: Estimate) -> bool:
    """A small gain needs more evidence."""
    gain = before.value - after.value
    is_small = gain < ADDITIVE.small_pair_gain * before.value
    n_errors = ADDITIVE.small_pair_evidence if is_small else ADDITIVE.pair_evidence
    return gain > n_errors * _error_between(before, after)


def _error_between(first: Estimate, second: Estimate) -> float:
    assert first.influences is not None and second.influences is not None
    return float(np.linalg.norm(first.influences - second.influences))
