"""Binning by lookup equals a search of the edges, however they are spread."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sapwood.model.predictors.grid_bins import bin_by_grid, make_grid_bins, values_of_block
from sapwood.table.bins import MISSING_BIN, make_bins


@given(
    seed=st.integers(0, 2**32),
    n_edges=st.sampled_from([1, 2, 30, 240]),
    power=st.sampled_from([1, 3, 31]),
    scale=st.sampled_from([1e-310, 1e-9, 1.0, 1e140, 1e200]),
    offset=st.sampled_from([0, 1e15]),
    odd_edges=st.lists(st.floats(allow_nan=False), max_size=8),
)
def test_bins_count_the_edges_below(seed, n_edges, power, scale, offset, odd_edges):
    random = np.random.default_rng(seed)
    edges = np.unique([*offset + scale * random.normal(size=n_edges) ** power, *odd_edges])
    with np.errstate(over="ignore"):
        near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    values = np.concatenate([*near, random.normal(size=50) * scale, [np.nan, np.inf, -np.inf, -0.0, 1e308]])
    grid, found = make_grid_bins(make_bins([edges], np.zeros(1, bool))), np.empty((1, len(values)), np.uint8)
    bin_by_grid(grid, values_of_block(values[None]), found)
    assert (
        found[0].tolist() == np.where(np.isnan(values), MISSING_BIN, np.searchsorted(edges, values)).tolist()
    )
