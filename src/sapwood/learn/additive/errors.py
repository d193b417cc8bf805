"""Squared standard errors of effects, such that a true curve is within 1.96 errors at about 95% of rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sapwood.learn.additive.axes import line_map
from sapwood.learn.additive.booster import Booster
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.problem import Problem
from sapwood.learn.additive.terms import BaggedTerm


def jackknife_variance(problem: Problem, term: BaggedTerm) -> np.ndarray:
    """Bags share most of their rows, so they differ far less than fits on new rows would."""
    n_folds = problem.rows.bags.n_folds
    return np.asarray(term.effects[..., :n_folds].var(axis=-1) * ((n_folds - 1) * ADDITIVE.error_factor**2))


def curve_errors(problem: Problem, terms: Sequence[BaggedTerm]) -> list[np.ndarray]:
    """For the curves, which stand first among the terms: their variance and their squared bias.

    Early stopping flattens every curve, and most of all a weak one, on which the bags then agree. The bias is
    taken from what some more smooth steps would add.
    """
    errors = []
    for curve, further in zip(terms, Booster(problem, terms).smooth_further() if terms else (), strict=False):
        curve, further = curve.centred()[0], further.centred()[0]
        added = replace(curve, effects=further.effects - curve.effects)
        bias = added.effects.mean(axis=-1) ** 2 + jackknife_variance(problem, added)
        squares = jackknife_variance(problem, curve) + bias / len(
            problem.rows.chunks
        )  # one chunk's is noisier
        if not curve.axes[0].is_category:
            squares[:-1] = _steadied(squares[:-1], curve.mass[:-1])
        errors.append(squares)
    return errors


def _steadied(squares: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """No band's error is less than the mean over the rows near it."""
    totals = np.append(0, np.cumsum(mass))
    sums = np.vstack([np.zeros(squares.shape[1]), np.cumsum(mass[:, None] * squares, axis=0)])
    middles, reach = totals[1:] - mass / 2, ADDITIVE.variance_span * totals[-1]
    first, stop = middles.searchsorted(middles - reach), middles.searchsorted(middles + reach, "right")
    weight = np.maximum(totals[stop] - totals[first], 1e-9)
    return np.asarray(np.maximum(squares, (sums[stop] - sums[first]) / weight[:, None]))


def joined_errors(curve: BaggedTerm, squares: np.ndarray, short: BaggedTerm) -> np.ndarray:
    """For a curve whose bands were joined: their mean error, and what one effect for them all leaves out."""
    axis = short.axes[0]
    lost = curve.effects.mean(axis=-1) - short.effects.mean(axis=-1)[line_map(curve.axes[0], axis)]
    return replace(curve, effects=(squares + lost**2)[..., None]).on(0, axis).effects[..., 0]
