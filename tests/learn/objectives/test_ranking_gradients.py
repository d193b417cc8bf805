"""LambdaMART's gradients against finite differences of its loss, with the pairs' weights held fixed."""

import numpy as np
import pytest

from sapwood.data.labels import Labels
from sapwood.learn.objectives.ranking import TOP, LambdaRankObjective

STEP = 1e-3


def gradients(labels, scores, n_threads=1):
    return np.vstack(LambdaRankObjective().gradient_function(labels, n_threads)(scores[None]))


def by_finite_differences(y, scores):
    gains, places = 2**y - 1, np.argsort(np.argsort(-scores))
    discounts = 1 / np.log2(places + 2)
    ideal = np.sum((np.sort(gains)[::-1] / np.log2(np.arange(len(y)) + 2))[:TOP])
    better, worse = np.nonzero((y[:, None] > y) & (np.minimum.outer(places, places) < TOP))
    if not len(better):
        return np.zeros((2, len(y)))
    leads = scores[better] - scores[worse]
    weights = (gains[better] - gains[worse]) * abs(discounts[better] - discounts[worse]) / ideal
    weights /= 0.01 + abs(leads)
    total = 2 * np.sum(weights / (1 + np.exp(leads)))
    weights *= np.log2(1 + total) / total

    def loss_by_row(step):
        """The loss of each row's pairs, when that row alone moves."""
        return sum(
            np.bincount(rows, weights * np.logaddexp(0, -leads - sign * step), len(y))
            for rows, sign in ((better, 1), (worse, -1))
        )

    below, at, above = map(loss_by_row, (-STEP, 0, STEP))
    return np.array([(above - below) / (2 * STEP), (above - 2 * at + below) / STEP**2])


def test_gradients_of_queries_of_every_size_in_any_order():
    random, sizes = np.random.default_rng(0), [1, 2, 5, 16, 17, 31, 32, 33, 64, 100, 1024, 1100]
    query = random.permutation(np.repeat(np.arange(len(sizes)), sizes)).astype(np.uint32)
    y, weight = random.integers(0, 5, len(query)) * (query != 2) / 2, random.uniform(0.5, 2, len(query))
    scores = random.normal(size=len(query)).astype(np.float32).astype(float)
    found = gradients(Labels(y, weight, query=query), scores)
    for code in range(len(sizes)):
        rows = query == code
        expected = by_finite_differences(y[rows], scores[rows]) * weight[rows]
        np.testing.assert_allclose(found[:, rows], expected, rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("spread", [0, 1, 500])
def test_ties_threads_and_the_order_of_rows_change_no_bit(spread):
    random, n_rows = np.random.default_rng(1), 20_000
    query = random.integers(-20, 300, n_rows).clip(0).astype(np.uint32)
    labels, scores = Labels(random.integers(0, 3, n_rows) * 1.0, query=query), random.integers(-3, 3, n_rows)
    order, found = random.permutation(n_rows), gradients(labels, scores * float(spread))
    assert np.isfinite(found).all()
    assert (found[0, labels.y == 2] <= 0).all()
    assert found[0].any()
    shuffled = gradients(labels.take(order), scores[order] * float(spread), n_threads=3)
    np.testing.assert_array_equal(shuffled, found[:, order])
