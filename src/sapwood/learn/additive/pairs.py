"""Which pairs of features get a term: a screen on the curves' residuals, and then the held-out loss."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from sapwood.learn.additive.axes import coarsened
from sapwood.learn.additive.bags import N_BAGS
from sapwood.learn.additive.booster import Problem, Residuals
from sapwood.learn.additive.curves import GAIN
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.sweep import TERM_STATE, lay_out, make_scratch, sweep, vectors
from sapwood.learn.additive.terms import BaggedTerm
from sapwood.runtime.threads import thread_map
from sapwood.table.schema import Schema

Pair = tuple[int, int]


def candidates(
    problem: Problem, curves: Sequence[BaggedTerm], schema: Schema, params: AdditiveParams
) -> list[Pair]:
    """The allowed pairs of features, as many as the screen can afford, from those with the strongest curves.

    A monotone feature joins none, so that its curve is its whole effect.
    """
    free = [
        at
        for at, curve in enumerate(curves)
        if not problem.directions[at] and np.count_nonzero(curve.mass) > 1
    ]
    free.sort(key=lambda at: -curves[at].centred()[0].variance)
    groups: dict[int, set[int]] = {at: set() for at in schema.feature_columns.tolist()}
    for number, group in enumerate(params.interactions):
        for column in group if len(group) > 1 else ():
            groups.setdefault(column, set()).add(number)
    of_feature = [groups[at] if params.interactions else {0} for at in schema.feature_columns.tolist()]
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
            pairs, max(ADDITIVE.screen_cells // (n_rows * len(problem.base)), params.n_pairs or 1)
        )
    )


def screen(problem: Problem, curves: Sequence[BaggedTerm], pairs: Sequence[Pair]) -> np.ndarray:
    """Pairs x bags: the gain of each one's best cuts into quadrants, as in FAST (Lou and others, 2013)."""
    chunk = problem.rows.chunks[0]
    if (
        len(chunk.rows) > ADDITIVE.screen_rows
        and len(pairs) * len(chunk.rows) * len(problem.base) > ADDITIVE.screen_cells
    ):
        n_rows = max(ADDITIVE.screen_cells // (len(pairs) * len(problem.base)), ADDITIVE.screen_rows)
        chunk = chunk.take(np.linspace(0, len(chunk.rows) - 1, n_rows).astype(int))
    used = sorted(set(itertools.chain(*pairs)))
    axes = {at: coarsened(curves[at].axes[0], curves[at].mass, ADDITIVE.screen_bands) for at in used}
    layout = lay_out([(axes[first], axes[second]) for first, second in pairs])
    lines, residuals = (
        problem.lines(chunk, layout),
        Residuals(problem, chunk, problem.scores_of(chunk, curves)),
    )

    def gains_of(output: int) -> np.ndarray:
        scratch, states = make_scratch(len(chunk.rows), layout.terms), vectors(len(pairs), TERM_STATE)
        noise, every = residuals.write(output, scratch.rows)[1], np.arange(len(pairs))
        sweep(layout.terms, every, lines, states, vectors(1), residuals.scores[output], 0.0, noise, scratch)
        return states[:, GAIN]

    return np.asarray(sum(thread_map(gains_of, range(len(problem.base)), problem.n_threads)))


def shortlist(gains: np.ndarray, n_features: int, n_pairs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are among some bag's best, and for each of them the bags of which that is true.

    A bag that boosted a pair chosen by its held-out rows would seem to gain from pure noise.
    """
    count = n_pairs or min(math.ceil(ADDITIVE.pairs_per_feature * n_features), ADDITIVE.max_pairs)
    is_best = np.zeros(gains.shape, bool)
    is_best[np.argsort(-gains, axis=0, kind="stable")[:count], np.arange(N_BAGS)] = True
    chosen = np.flatnonzero(is_best.any(axis=1))
    return chosen, is_best[chosen]


def worth_keeping(
    problem: Problem, curves: Sequence[BaggedTerm], pairs: Sequence[BaggedTerm], alone: float
) -> int:
    """How many of the pure pairs, which stand strongest first, repay their price in held-out loss.

    `alone` is the loss of curves that were fitted without pairs.
    """
    scores, constant, costs = problem.held_out_scores(curves), problem.held_out_scores([]), [alone]
    for count, pair in enumerate(pairs, 1):
        scores += problem.held_out_scores([pair]) - constant
        costs.append(problem.loss(scores) + alone * ADDITIVE.pair_cost * count)
    return int(np.argmin(costs))
