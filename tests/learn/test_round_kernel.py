"""Many rounds in one kernel call give the model and the curves of rounds that Python drives one by one."""

import numpy as np
import pytest

from sapwood import GradientBoostingClassifier, GradientBoostingRegressor, GradientBoostingSurvival
from sapwood.learn.boosting.engine.threaded import ThreadedGrower

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

random = np.random.default_rng(0)
X, weight = random.normal(size=(700, 4)), random.uniform(0.5, 2, 700)
amount = np.exp(X[:, 0] * X[:, 1] / 2 + random.normal(0, 0.3, len(X)))
SMALL = {
    "n_estimators": 9,
    "max_leaf_nodes": 6,
    "learning_rate": 0.3,
    "column_pairs": False,
    "random_state": 0,
}
BY_GRADIENT = {"subsample": 0.5, "subsample_method": "gradient"}


@pytest.mark.parametrize(
    ("model", "y", "inputs"),
    [
        (GradientBoostingRegressor(**BY_GRADIENT), amount, {}),
        (GradientBoostingRegressor(), amount[:500], {"X_val": X[500:], "y_val": amount[500:]}),
        (GradientBoostingRegressor(loss="poisson"), amount.round(), {"exposure": weight}),
        (GradientBoostingRegressor(loss="gamma"), amount, {}),
        (GradientBoostingRegressor(loss="tweedie", power=1.3), amount, {"sample_weight": weight}),
        (GradientBoostingClassifier(scoring="roc_auc"), amount > 1, {"sample_weight": weight}),
        (GradientBoostingClassifier(), np.digitize(amount, [0.8, 1.2]), {"sample_weight": weight}),
        (GradientBoostingSurvival(loss="aft"), amount, {"event": X[:, 2] > -1}),
        (GradientBoostingSurvival(), amount.round(1), {"event": X[:, 2] > -1, "sample_weight": weight}),
    ],
)
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_rounds_in_one_call_are_those_that_python_drives(monkeypatch, model, y, inputs, n_jobs):
    sizes, grow = [], ThreadedGrower.grow
    monkeypatch.setattr(ThreadedGrower, "grow", lambda *job: sizes.append(len(job[1])) or grow(*job))
    monkeypatch.setattr("sapwood.learn.boosting.engine.builders._MIN_THREAD_ROWS", 64)
    monkeypatch.setattr("sapwood.learn.boosting.engine.booster.SAMPLE_ROWS", 300)
    monkeypatch.setattr("sapwood.learn.boosting.engine.shard._LOGGED_BLOCK_SCORES", 1000)
    monkeypatch.setattr("sapwood.learn.boosting.rounds._SECONDS_PER_STEP", 1e6)

    def fitted():
        model.set_params(**SMALL, early_stopping=True, n_jobs=n_jobs).fit(X[: len(y)], y, **inputs)
        return tuple(model.model_.ensemble.nodes), model.model_.ensemble.values, model.history_

    together = fitted()
    assert max(sizes) > 3
    monkeypatch.setattr("sapwood.learn.objectives.compiled._KINDS", {})
    np.testing.assert_equal(together, fitted())
