"""A model of `max_bands` bands a feature: fitted again on the bands that best follow a finer model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.learn.additive.axes import coarsened
from sapwood.learn.additive.bags import N_BAGS, as_lanes
from sapwood.learn.additive.bands import few_bands
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.problem import Problem
from sapwood.learn.additive.stages import Learned, learn
from sapwood.learn.additive.terms import BaggedTerm, grouped
from sapwood.model.additive.term import Axis


class Banded(NamedTuple):
    """The fit, whose curves still have every category, and each feature's few bands."""

    learned: Learned
    axes: list[Axis]


def learn_banded(problem: Problem, params: AdditiveParams, terms: Sequence[BaggedTerm]) -> Banded:
    """Categories are grouped only afterwards. Groups that were chosen by their effects, if fitted again,
    would lose the shrinkage that keeps rare categories from learning their noise."""
    assert params.max_bands is not None
    curves = terms[: problem.n_features]
    # A flat curve may still need bands for its pairs.
    paired = {axis.feature for pair in terms[problem.n_features :] for axis in pair.axes}
    price = ADDITIVE.banded_edge_price * float(problem.variances(terms).min())
    few = [
        few_bands(curve.centred()[0], problem.schema, params.max_bands, 0.0 if at in paired else price)
        for at, curve in enumerate(curves)
    ]
    axes = [fine if fine.is_category else own for fine, own in zip(problem.rows.axes, few, strict=True)]
    pair_axes = [
        coarsened(axis, curve.mass, params.max_bands)
        if axis.is_category and axis.n_bands > ADDITIVE.pair_categories
        else own
        for axis, own, curve in zip(axes, few, curves, strict=True)
    ]
    learned = learn(problem, params, axes, pair_axes)
    curves = learned.terms[: problem.n_features]
    change = problem.held_out_scores(grouped(curves, few)) - problem.held_out_scores(curves)
    return Banded(learned._replace(scores=learned.scores + change), few)


def scores_by_own_bands(problem: Problem, params: AdditiveParams, terms: Sequence[BaggedTerm]) -> np.ndarray:
    """Held-out scores, or NaN, for which each bag chooses and fits bands of its own.

    Bands that all rows chose would flatter the held-out ones, by as much as max_bands costs.
    """
    held_by = as_lanes(problem.rows.bags.validates[problem.rows.held_out.rows]).T > 0
    scores, n_scored = np.full((held_by.shape[1], problem.n_outputs), np.nan), 0
    for bag, is_held in enumerate(held_by[: problem.rows.bags.n_folds]):
        if n_scored < ADDITIVE.enough_held_out and is_held.any():
            own = [replace(term, effects=term.effects[..., [bag] * N_BAGS]) for term in terms]
            scores[is_held] = learn_banded(problem, params, own).learned.scores[is_held]
            n_scored += is_held.sum()
    return scores
