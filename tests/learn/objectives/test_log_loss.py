"""The compiled log-loss that stops boosting, against SciPy."""

import numpy as np
import pytest
from scipy import special

from sapwood.data.labels import Labels
from sapwood.learn.objectives.classification import LogLossObjective


@pytest.mark.parametrize("spread", [0.0, 3.0, 1e4])
@pytest.mark.parametrize(("n_rows", "n_outputs"), [(1, 3), (257, 1), (600, 3), (256, 40)])
def test_each_rows_loss_is_right_to_seven_digits(n_rows, n_outputs, spread):
    random, objective = np.random.default_rng(0), LogLossObjective(n_outputs)
    scores = random.normal(0, spread, (n_rows, n_outputs))
    by_class = scores if n_outputs > 1 else np.c_[np.zeros(n_rows), scores]
    y = random.integers(by_class.shape[1], size=n_rows)
    expected = -special.log_softmax(by_class, axis=1)[np.arange(n_rows), y]
    found = objective.metric.row_values(Labels(y), scores, objective.link)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8)
