"""Exact sums and hashed draws: what makes a model independent of how its rows are divided."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sapwood.runtime.exact import exact_sum
from sapwood.runtime.seeds import seed_from, uniforms


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_a_sum_is_exact(values):
    assert exact_sum(np.array(values)) == sum(map(Fraction, values))


def test_a_draw_depends_only_on_its_seed_and_number():
    assert uniforms(7, 0, 100)[60:].tolist() == uniforms(7, 60, 40).tolist()


def test_draws_are_uniform_and_unrelated():
    draws = np.array(
        [uniforms(seed, first, 20_000) for seed, first in ((0, 0), (1, 0), (0, 1), (2**63 - 1, 0))]
    )
    assert stats.kstest(draws[0], "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.03


def test_a_generator_gives_a_new_seed_each_time_and_the_same_ones_again():
    for kind in (np.random.RandomState, np.random.default_rng):
        generator = kind(0)
        assert seed_from(kind(0)) == seed_from(generator) != seed_from(generator)
