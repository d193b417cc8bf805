"""The survival losses' gradients and metrics against their formulas, written out plainly."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from sapwood.data.labels import Labels
from sapwood.learn.objectives.survival import AftObjective, CoxObjective
from tests.learn.objectives.test_gradients import stored

STEP = 1e-3


def cox_loss(labels, risks):
    at_risk = [logsumexp(risks, b=labels.weight * (labels.y >= time)) for time in labels.y]
    return np.sum(labels.weight * labels.event * (at_risk - risks))


def aft_loss(labels, risks):
    logs, noise = np.log(labels.y), {"loc": -risks, "scale": 0.7}
    return -labels.weight @ np.where(
        labels.event, stats.logistic.logpdf(logs, **noise), stats.logistic.logsf(logs, **noise)
    )


@pytest.mark.parametrize(
    ("objective", "loss"), [(CoxObjective(), cox_loss), (AftObjective(scale=0.7), aft_loss)]
)
def test_gradients_and_metric_with_tied_times_and_weights(objective, loss):
    random, n_rows = np.random.default_rng(0), 20
    times = random.choice([0.001, 0.3, 0.71, 1, 1.4, 2, 9, 500], n_rows)
    labels = Labels(times, random.uniform(0.5, 2, n_rows), event=random.random(n_rows) < 0.6)
    risks = random.normal(size=n_rows)
    below, above = (
        np.array([loss(labels, risks + own) for own in step * np.eye(n_rows)]) for step in (-STEP, STEP)
    )
    at = loss(labels, risks)
    if objective.is_pointwise:
        (gradient, hessian), total = stored(objective, labels, risks[None]), labels.weight.sum()
    else:
        gradient, hessian = objective.gradient_function(labels, 1)(risks[None])
        total = labels.weight @ labels.event
    np.testing.assert_allclose(gradient[0], (above - below) / (2 * STEP), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(hessian[0], (above - 2 * at + below) / STEP**2, rtol=1e-4, atol=1e-6)
    assert objective.metric(labels, risks[:, None]) == pytest.approx(at / total)


@pytest.mark.parametrize("scale", [0.05, 0.5, 2])
def test_the_scale_is_found_despite_censoring(scale):
    logs, ends = np.random.default_rng(0).logistic(5, scale, (2, 20_000))
    labels = Labels(np.exp(np.minimum(logs, ends)), event=logs < ends)
    assert AftObjective().for_times(labels).scale == pytest.approx(scale, rel=0.05)
