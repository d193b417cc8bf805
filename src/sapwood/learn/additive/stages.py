"""The stages of learning: a curve for each feature, then many pairs, and then only those that pay."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.learn.additive.booster import Booster
from sapwood.learn.additive.pairs import (
    blank_pairs,
    candidates,
    count_that_pays,
    in_bags,
    ranks_by_bag,
    screen,
    shortlist,
)
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.problem import Problem
from sapwood.learn.additive.terms import BaggedTerm, purified
from sapwood.model.additive.term import Axis


class Learned(NamedTuple):
    """The curves and then the pairs, strongest first; the held-out rows' scores; and each stage's sweeps."""

    terms: list[BaggedTerm]
    scores: np.ndarray
    n_sweeps: int = 0
    n_pair_sweeps: int = 0


def learn(
    problem: Problem, params: AdditiveParams, axes: Sequence[Axis], pair_axes: Sequence[Axis]
) -> Learned:
    """Each feature has an axis for its curve, and one that is no finer for its pairs."""
    if not axes:
        return Learned([], problem.held_out_scores([]))
    curves, n_sweeps = Booster(problem, [problem.blank_term(axis) for axis in axes]).run()
    alone = Learned(curves, problem.held_out_scores(curves), n_sweeps)
    allowed = [] if params.n_pairs == 0 else candidates(problem, curves, params)
    if not allowed:
        return alone
    chosen, takes_part = shortlist(screen(problem, curves, allowed), len(axes), params.n_pairs)
    terms = [*curves, *blank_pairs(problem, pair_axes, [allowed[at] for at in chosen])]
    terms, n_pair_sweeps = Booster(problem, terms, takes_part).run()
    terms = purified(terms, padded=True)
    curves, pairs = terms[: len(axes)], terms[len(axes) :]
    count = params.n_pairs or count_that_pays(problem, curves, pairs, alone.scores)
    return Learned(*_refitted(problem, curves, pairs, count), n_sweeps, n_pair_sweeps) if count else alone


def _refitted(
    problem: Problem, curves: Sequence[BaggedTerm], pairs: Sequence[BaggedTerm], count: int
) -> tuple[list[BaggedTerm], np.ndarray]:
    """The terms with only so many pairs, boosted on to make up for the rest; and the held-out scores.

    Pairs that all rows chose would flatter the held-out ones. So the scores and the number of sweeps come
    from a trial in which each bag keeps its own strongest.
    """
    is_kept = ranks_by_bag(pairs) < count
    trial = Booster(problem, [*curves, *in_bags(pairs, is_kept)], is_kept[is_kept.any(axis=1)]).run()
    strongest = sorted(pairs, key=lambda pair: -pair.squares())[:count]
    terms = Booster(problem, [*curves, *strongest]).run(trial.n_sweeps).terms
    return purified(terms, padded=True), problem.held_out_scores(trial.terms)


def repeat(problem: Problem, learned: Learned) -> list[BaggedTerm]:
    """The same terms and sweeps, on other bags."""
    terms = [problem.blank_term(*term.axes) for term in learned.terms]
    curves, pairs = terms[: problem.n_features], terms[problem.n_features :]
    if curves:
        curves = Booster(problem, curves).run(learned.n_sweeps).terms
    if not pairs:
        return curves
    return purified(Booster(problem, [*curves, *pairs]).run(learned.n_pair_sweeps).terms, padded=True)
