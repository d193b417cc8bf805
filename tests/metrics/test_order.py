"""NDCG against scikit-learn's, and Harrell's C against a count of all pairs."""

import math

import numpy as np
import pytest
from scipy.stats import sem
from sklearn.metrics import ndcg_score

from sapwood.data.labels import Labels
from sapwood.metrics.ranking import Ndcg
from sapwood.metrics.survival import HarrellC


@pytest.mark.parametrize("depth", [1, 3, 10, 1000])
@pytest.mark.parametrize("n_levels", [1, 4, 10**9])
def test_ndcg_with_ties_and_queries_that_have_no_relevant_row(depth, n_levels):
    random = np.random.default_rng(depth)
    query = random.permutation(np.repeat(np.arange(8), [2, 3, 9, 10, 11, 40, 6, 5])).astype(np.uint32)
    y, scores = random.integers(0, 4, len(query)) * (query != 6), random.integers(0, n_levels, len(query))
    counted = [query == code for code in range(8) if y[query == code].any()]
    each = [ndcg_score([2.0 ** y[rows] - 1], [scores[rows]], k=depth) for rows in counted]
    metric, scores = Ndcg(depth=depth), scores[:, None] * 1.0
    assert tuple(metric.estimate(Labels(y * 1.0, query=query), scores)) == pytest.approx(
        (np.mean(each), sem(each))
    )
    weighted = np.average(each, weights=[query[rows][0] + 1 for rows in counted])
    assert metric(Labels(y * 1.0, query + 1.0, query=query), scores) == pytest.approx(weighted)


def concordance(labels, risks):
    times, event = labels.y, labels.event
    outlives = (times > times[:, None]) | ((times == times[:, None]) & ~event)
    pairs = outlives * np.outer(labels.weight * event, labels.weight)
    return np.sum(pairs * (np.sign(risks[:, None] - risks) + 1) / 2) / pairs.sum()


@pytest.mark.parametrize("n_levels", [1, 5, 10**9])
def test_harrell_c_and_its_error_with_ties_and_weights(n_levels):
    random, n_rows = np.random.default_rng(0), 120
    times, event = random.integers(0, 15, n_rows) * 1.0, random.random(n_rows) < 0.6
    labels, risks = (
        Labels(times, random.uniform(0.5, 2, n_rows), event=event),
        random.integers(0, n_levels, n_rows),
    )
    value, error = HarrellC().estimate(labels, risks[:, None] * 1.0)
    assert value == pytest.approx(concordance(labels, risks))
    without_one = [concordance(labels.take(rows), risks[rows]) for rows in ~np.eye(n_rows, dtype=bool)]
    assert error == pytest.approx(np.std(without_one) * math.sqrt(n_rows - 1), rel=0.05, abs=1e-9)


def test_rows_without_an_order_give_nan():
    scores = np.arange(3.0)[:, None]
    assert math.isnan(Ndcg()(Labels(np.zeros(3), query=np.zeros(3, np.uint32)), scores))
    assert math.isnan(HarrellC()(Labels(np.arange(3.0), event=np.arange(3) == 2), scores))
