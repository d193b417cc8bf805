"""Ranking and survival on a cluster, where queries and risk sets span the workers."""

import numpy as np
import pytest
from sklearn.base import clone

from sapwood import GradientBoostingRanker, GradientBoostingRegressor, GradientBoostingSurvival, SettingError
from sapwood.distributed import fit
from tests.data.streaming.tables import assert_same_model, write_parts
from tests.workflow.test_order_tasks import QUICK, table_for


@pytest.mark.parametrize(
    ("model", "target", "role", "column"),
    [
        (GradientBoostingRanker(), "grade", "query", "search"),
        (GradientBoostingSurvival(), "days", "event", "died"),
        (GradientBoostingSurvival(loss="aft"), "days", "event", "died"),
    ],
)
def test_a_cluster_gives_the_same_bits(workers, tmp_path, model, target, role, column):
    table, model = table_for(target, column), model.set_params(**QUICK | {"n_estimators": 3}, random_state=0)
    write_parts(table, tmp_path, [7, 400])
    client = workers(2, or_more=True)
    spread = fit(clone(model), tmp_path, target=target, client=client, **{role: column})
    model.fit(table.drop(target, column), table[target], table[column])
    assert_same_model(spread, model)
    assert spread.score(table, table[target]) == model.score(table, table[target], table[column])
    if role == "event":
        np.testing.assert_array_equal(spread.predict_survival(table, 9), model.predict_survival(table, 9))
    with pytest.raises(SettingError, match=f"needs each row's {role}"):
        fit(model, tmp_path, target=target, client=client)
    with pytest.raises(SettingError, match="is for GradientBoostingRanker"):
        fit(GradientBoostingRegressor(), tmp_path, target=target, client=client, **{role: column})
