"""The stages of learning: a curve for each feature, and then pairs on what the curves leave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.learn.additive.booster import Booster
from sapwood.learn.additive.pairs import blank_pairs, candidates, pruned, screen, shortlist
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
    curves = terms[: len(axes)]
    pairs, scores = pruned(problem, curves, terms[len(axes) :], params.n_pairs, problem.loss(alone.scores))
    if params.n_pairs is None and not problem.is_clearly_lower(scores, alone.scores):
        return alone
    return Learned([*curves, *pairs], scores, n_sweeps, n_pair_sweeps)


def repeat(problem: Problem, learned: Learned) -> list[BaggedTerm]:
    """The same terms and sweeps, on other bags."""
    terms = [problem.blank_term(*term.axes) for term in learned.terms]
    curves, pairs = terms[: problem.n_features], terms[problem.n_features :]
    if curves:
        curves = Booster(problem, curves).run(learned.n_sweeps).terms
    if not pairs:
        return curves
    return purified(Booster(problem, [*curves, *pairs]).run(learned.n_pair_sweeps).terms, padded=True)
