import itertools

import numpy as np
import pytest

from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.learn.additive.axes import ordered_axis
from sapwood.learn.additive.bands import simplified
from sapwood.learn.additive.terms import BaggedTerm
from sapwood.model.additive.term import Axis

SCHEMA = make_dataset({"x": [0.5, 1.5]}, [0, 1], None, DatasetOptions(classify=False)).schema


@pytest.mark.parametrize("seed", range(5))
def test_bands_are_joined_as_well_as_any_partition_could(seed):
    random, edges, price = np.random.default_rng(seed), np.array([1.0, 2, 3, 4, 6, 7, 8]), 2.0
    effects, mass = random.normal(size=9), random.integers(1, 9, 9).astype(float)

    def cost(kept):
        groups = np.searchsorted(kept, np.append(edges, 9))
        means = np.bincount(groups, (mass * effects)[:-1]) / np.bincount(groups, mass[:-1])
        return mass[:-1] @ (effects[:-1] - means[groups]) ** 2 + price * len(kept)

    short = simplified(BaggedTerm((Axis(0, edges),), effects[:, None, None], mass), SCHEMA, np.array([price]))
    every = (kept for count in range(8) for kept in itertools.combinations(edges, count))
    assert cost(short.axes[0].edges) == pytest.approx(min(map(cost, every)))
    assert short.mass @ short.effects.ravel() == pytest.approx(mass @ effects)


@pytest.mark.parametrize("scale", [1e-6, 1, 3e4])
def test_edges_are_short_and_bands_about_equal(scale):
    values = scale * np.random.default_rng(0).lognormal(size=20_000)
    axis = ordered_axis(SCHEMA, 0, values)
    assert all(float(f"{edge:.4g}") == edge for edge in axis.edges)
    assert np.bincount(axis.lines_of(values)).max() <= 2.1 * len(values) / axis.n_bands


@pytest.mark.parametrize("levels", [np.arange(1, 10) / 10, np.arange(18.0, 70)])
def test_few_values_keep_their_bands_as_float32(levels):
    axis = ordered_axis(SCHEMA, 0, levels.repeat(20))
    for values in (levels, levels.astype(np.float32).astype(float)):
        np.testing.assert_array_equal(axis.lines_of(values), np.arange(len(levels)))
