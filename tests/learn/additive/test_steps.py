"""The kernels' steps on one histogram, against every stump and every set of quadrants written out."""

import itertools

import numpy as np
import pytest

from sapwood.learn.additive.bags import N_BAGS
from sapwood.learn.additive.curves import GAIN, GREEDY, PENALTY, SMOOTH
from sapwood.learn.additive.sweep import TERM_STATE, Noise, lay_out, make_scratch, sweep, vectors
from sapwood.model.additive.term import Axis

N_ROWS, L2, SMOOTH_AMOUNT, GREEDY_AMOUNT = 300, 2.0, 0.2, 0.6
ORDERED, CATEGORIES = Axis(0, np.arange(4.0)), Axis(1, bands=np.arange(3, dtype=np.int32))


def swept(axes, n_sweeps=1, penalty=1.0):
    """Each row's lines, residual and weight in the last bag, and that bag's table and gain after a sweep."""
    random, layout = np.random.default_rng(0), lay_out([axes])
    lines = np.array([random.integers(axis.n_lines, size=N_ROWS) for axis in axes], np.uint16)
    residuals = random.normal(size=(N_ROWS, N_BAGS)) + (lines.prod(axis=0) % 3)[:, None]
    weights, scratch = random.random((N_ROWS, N_BAGS)), make_scratch(N_ROWS, layout.terms)
    scratch.rows[::2], scratch.rows[1::2] = residuals, weights
    shape = [axis.n_lines for axis in axes]
    states, table, scores = vectors(1, TERM_STATE), vectors(np.prod(shape)), vectors(N_ROWS)
    for _ in range(n_sweeps):
        states[0, [SMOOTH, GREEDY, PENALTY]] = [[SMOOTH_AMOUNT], [GREEDY_AMOUNT], [penalty]]
        sweep(layout.terms, np.arange(1), lines, states, table, scores, 3.0, Noise(L2, L2, 1.0, 1.0), scratch)
    np.testing.assert_allclose(scores, 3 * table.reshape(*shape, N_BAGS)[tuple(lines)], atol=1e-12)
    return lines, residuals[:, -1], weights[:, -1], table[:, -1].reshape(shape), states[0, GAIN, -1]


def rates_of(gains):
    return SMOOTH_AMOUNT / len(gains) + GREEDY_AMOUNT * gains**4 / np.sum(gains**4)


def test_a_curves_step_is_a_mean_of_all_stumps():
    (lines,), residuals, weights, table, _ = swept((ORDERED,))
    weights = weights * (lines < ORDERED.missing_line)
    centred = weights * (residuals - np.average(residuals, weights=weights))
    stumps, gains = [], []
    for cut in range(ORDERED.n_bands - 1):
        left, share = centred[lines <= cut].sum(), weights[lines <= cut].sum() / weights.sum()
        jump = left / (weights.sum() * share * (1 - share) + L2)
        stumps.append(jump * (np.arange(ORDERED.n_bands) <= cut))
        gains.append(jump * left)
    np.testing.assert_allclose(np.diff(table[:-1]), np.diff(rates_of(np.array(gains)) @ stumps))


def test_categories_reach_the_random_effects_of_their_penalty():
    (lines,), residuals, weights, table, _ = swept((CATEGORIES,), n_sweeps=80, penalty=20.0)
    design = np.column_stack([np.ones(N_ROWS), np.eye(CATEGORIES.n_lines)[lines]])
    system = design.T @ (weights[:, None] * design) + np.diag([0] + [20.0] * CATEGORIES.n_lines)
    mean, *effects = np.linalg.solve(system, design.T @ (weights * residuals))
    np.testing.assert_allclose(table, mean + np.array(effects))


@pytest.mark.parametrize(
    "axes", [(ORDERED, Axis(1, np.arange(2.0))), (ORDERED, CATEGORIES), (CATEGORIES, ORDERED)]
)
def test_a_pairs_step_is_a_mean_of_all_quadrants(axes):
    lines, residuals, weights, table, gain = swept(axes)
    first_tests, second_tests = (
        np.eye(axis.n_lines) if axis.is_category else np.tri(axis.n_lines) for axis in axes
    )
    steps, gains = [], []
    for first, second in itertools.product(first_tests, second_tests):
        quadrants = np.add.outer(2 * first, second).astype(int)
        sums, totals = (
            np.bincount(quadrants[tuple(lines)], own, 4) for own in (weights * residuals, weights)
        )
        means = sums / (totals + L2)
        steps.append(means[quadrants])
        gains.append((means @ [1, -1, -1, 1]) ** 2 / np.sum(1 / (totals + L2)))
    gains = np.array(gains)
    np.testing.assert_allclose(table, np.tensordot(rates_of(gains), steps, 1))
    assert gain == pytest.approx(np.average(gains, weights=gains**4))
