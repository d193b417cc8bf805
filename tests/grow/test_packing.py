"""Features that share bytes give the trees of a sparse table, whose histograms know nothing of packing."""

import numpy as np
import pytest
from scipy import sparse

from sapwood import GradientBoostingRegressor
from sapwood.grow.histogram import dense
from sapwood.grow.histogram.packing import choose_packing

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def test_flags_and_grades_fill_their_bytes_in_any_order():
    n_bins = np.random.default_rng(0).permutation([255] * 8 + [2] * 40 + [5] * 12)
    packing = choose_packing(np.zeros((60, 10_000), np.uint8), np.cumsum([0, *n_bins + 1]))
    assert len(packing.n_cells) <= 18
    assert packing.n_cells.max() == 256


@pytest.mark.parametrize("n_rows", [700, 20_000])  # wide sums, and narrow ones in several blocks
@pytest.mark.parametrize("shape", ["best_first", "symmetric"])
def test_packing_keeps_the_model(sharing, monkeypatch, n_rows, shape):
    random = np.random.default_rng(n_rows)
    X = random.integers(random.choice([1, 2, 2, 3, 5, 16, 127, 1000], 100), size=(n_rows, 100)).astype(float)
    y = (X % 2) @ random.normal(size=100) + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.1 * (np.arange(100) % 3 == 0)] = np.nan
    packings = []
    monkeypatch.setattr(
        dense, "choose_packing", lambda *own: packings.append(choose_packing(*own)) or packings[-1]
    )
    model = GradientBoostingRegressor(n_estimators=4, tree_shape=shape, min_samples_leaf=2, random_state=0)
    expected = model.set_params(n_jobs=1).fit(sparse.csr_array(X), y).model_.ensemble
    for n_jobs in (1, 3):
        found = model.set_params(n_jobs=n_jobs).fit(X, y).model_.ensemble
        np.testing.assert_equal((*found.nodes, found.values), (*expected.nodes, expected.values))
    assert 32 < len(packings[0].n_cells) < 80
