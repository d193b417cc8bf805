"""Paired differences and the verdict on a challenger, on known processes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from sapwood.metrics.comparison import deciding_metrics, decisions_of, paired_scores, verdict_by
from tests.metrics.known_rows import KINDS, draw


def verdict(champion, challenger):
    scores = paired_scores(champion, challenger)
    return verdict_by(scores, deciding_metrics(list(scores)))[0]


@pytest.mark.parametrize("grouped", [False, True])
def test_equally_good_models_are_told_apart_one_time_in_twenty(grouped):
    random, errs = np.random.default_rng(0), []
    for kind in KINDS * 50:
        signal, noise, scored = draw(kind, random, 600, grouped=grouped, weighted=grouped)
        errs.append(verdict(scored(signal + noise() / 2), scored(signal + noise() / 2)) != "undecided")
    assert 0.025 <= np.mean(errs) <= 0.08


@pytest.mark.parametrize("kind", KINDS)
def test_a_noisier_model_is_worse_and_a_model_ties_with_itself(kind):
    signal, noise, scored = draw(kind, np.random.default_rng(0), 4000)
    good, bad = scored(signal), scored(signal + noise())
    assert [verdict(good, bad), verdict(bad, good), verdict(good, good)] == ["worse", "better", "undecided"]


def test_the_same_order_with_worse_probabilities_is_worse():
    signal, _, scored = draw("two classes", np.random.default_rng(0), 2000)
    assert verdict(scored(signal), scored(3 * signal)) == "worse"


def test_each_error_is_the_spread_of_the_difference_over_new_samples():
    random, found = np.random.default_rng(0), []
    for _ in range(150):
        signal, noise, scored = draw("two classes", random, 1000, weighted=True)
        pair = (scored(signal + size * noise()) for size in (0.3, 0.8))
        scores = paired_scores(*(replace(own, target=replace(own.target, payoff=(3.0, 1.0))) for own in pair))
        found.append([own.difference[:2] for own in scores.values()])
    differences, errors = np.transpose(found, (2, 0, 1))
    assert {"auc", "ks", "lift", "average_precision", "profit"} < scores.keys()
    np.testing.assert_allclose(errors.mean(axis=0), differences.std(axis=0), rtol=0.25)


def test_a_mean_over_rows_agrees_with_the_paired_t_test():
    signal, noise, scored = draw("number", np.random.default_rng(0), 2000)
    old, new = scored(signal + noise() / 2), scored(signal + noise() / 2)
    expected = ttest_rel(*(np.abs(own.outputs[:, 0] - own.labels.y) for own in (new, old)))
    found = paired_scores(old, new)["mae"].difference
    assert found.value / found.standard_error == pytest.approx(expected.statistic)
    assert found.p_value == pytest.approx(expected.pvalue, rel=0.01)


def test_a_ranker_decides_the_place_within_each_query():
    signal, _, scored = draw("ranking", np.random.default_rng(0), 50)
    places = (-signal).reshape(5, 10).argsort(axis=1).argsort(axis=1) + 1
    assert decisions_of(scored(signal)).tolist() == places.ravel().tolist()
