"""These run in order on one cluster, which grows to three workers, loses one, and ends with none."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

from sapwood import (
    AdaBoostClassifier,
    BaggingRegressor,
    DataError,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
    SettingError,
    distributed,
    load,
)
from sapwood.distributed import shards
from sapwood.runtime.progress import reporting
from tests.data.streaming.tables import SETTLED, assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

FEATURES = ["x", "late", "city", "shop", "day", "note"]
QUICK = {"n_estimators": 5, "max_leaf_nodes": 9, "subsample": 0.8, "random_state": 1} | SETTLED
CLASSIFIER = GradientBoostingClassifier(early_stopping=True, **QUICK)


def fitted(model, data, client, target="grade", **more):
    ignored = [
        name for name in ("weight", "patient", "amount", "grade") if name not in (target, *more.values())
    ]
    return distributed.fit(clone(model), data, target=target, client=client, ignore=ignored, **more)


def kill_one(client):
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


@pytest.fixture(scope="module")
def plain(table):
    return clone(CLASSIFIER).fit(table[FEATURES], table["grade"])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_any_number_of_workers_gives_the_plain_model(workers, count, folder, table, plain):
    model = fitted(CLASSIFIER, folder / "*.parquet", workers(count))
    assert_same_model(model, plain)
    assert np.array_equal(model.predict_proba(table), plain.predict_proba(table))


def test_a_dask_dataframe_with_weights_groups_and_relayed_requests(workers, table, monkeypatch):
    monkeypatch.setattr(shards, "FAN_OUT", 1)
    model, rows = GradientBoostingRegressor(loss="huber", early_stopping=True, **QUICK), table.to_pandas()
    frame = dd.from_pandas(rows, npartitions=5)
    frame, rows = (own[(own["late"] > -1) | (own["city"] == "Lima")] for own in (frame, rows))  # empties one
    spread = fitted(model, frame, workers(3), "amount", weight="weight", groups="patient")
    assert_same_model(
        spread, model.fit(rows[FEATURES], rows["amount"], rows["weight"], groups=rows["patient"])
    )


@pytest.mark.parametrize("settings", [{"loss": "tweedie"}, {"target_transform": "log"}])
def test_an_exposure_gives_the_plain_model(workers, table, settings):
    rows = table.to_pandas()[FEATURES].assign(years=np.linspace(0.1, 2, len(table)))
    model, cost = (
        GradientBoostingRegressor(early_stopping=True, **QUICK, **settings),
        np.abs(table["amount"].to_numpy()) + 1,
    )
    frame = dd.from_pandas(rows.assign(cost=cost), npartitions=3)
    spread = distributed.fit(clone(model), frame, target="cost", exposure="years", client=workers(2, True))
    assert np.array_equal(spread.predict(rows), model.fit(rows, cost, exposure="years").predict(rows))


def test_predictions_are_lazy_and_keep_their_index(workers, folder, table, plain):
    rows, client = table.to_pandas().set_axis(np.arange(len(table)) * 2), workers(3)
    labels = distributed.predict(plain, dd.from_pandas(rows, npartitions=4))
    assert labels.npartitions == 4
    pd.testing.assert_series_equal(
        client.compute(labels).result(),
        pd.Series(plain.predict(rows), rows.index, name="prediction"),
        check_dtype=False,
    )
    shares = client.compute(distributed.predict_proba(plain, folder)).result()
    assert list(shares) == ["probability_high", "probability_low", "probability_rare"]
    assert shares.index.tolist() == list(range(len(table)))
    assert np.array_equal(shares, plain.predict_proba(table))


def test_the_commands_give_what_they_give_alone(workers, folder, sapwood):
    scheduler = f"--scheduler {workers(3).scheduler.address}"
    train = f"train {folder} --target grade --ignore amount --model boosting --set n_estimators=3 --json"
    alone, spread = sapwood(f"{train} --out a").json(), sapwood(f"{train} --out b {scheduler}").json()
    assert alone | {"model_file": "b"} == spread
    assert_same_model(load("a"), load("b"))
    assert (
        sapwood(f"predict a {folder} --keep note --reasons 2 {scheduler}").out
        == sapwood(f"predict a {folder} --keep note --reasons 2").out
    )


def test_workers_keep_no_shard_and_listen_only_on_loopback(workers):
    client = workers(3)
    assert not any(client.run(lambda dask_worker: len(dask_worker.plugins["sapwood"].shards)).values())
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    sockets = [own for process in processes for own in process.net_connections() if own.status == "LISTEN"]
    assert {own.laddr.ip for own in sockets} == {"127.0.0.1"}


def test_faults_in_the_call(workers, folder, table):
    client = workers(3)
    with pytest.raises(DataError, match="did you mean 'grade'"):
        fitted(CLASSIFIER, folder, client, "grde")
    with pytest.raises(DataError, match=r"In part-00\.parquet: The target y is missing"):
        fitted(GradientBoostingRegressor(), folder, client, "late")
    with pytest.raises(DataError, match="Parquet paths or a Dask DataFrame"):
        fitted(CLASSIFIER, table, client)
    with pytest.raises(SettingError, match="cannot be fitted on a cluster"):
        fitted(AdaBoostClassifier(), folder, client)


def test_a_killed_worker_costs_only_time(workers, folder, plain, monkeypatch, capsys):
    """It dies within a tree, so the new shard must replay finished trees and this one's splits."""
    client, ask, splits = workers(3), shards.DaskShards.partial_sums, iter(range(10**6))

    def ask_with_a_death(self, method, *arguments):
        if method.__name__ == "split" and next(splits) == 25:
            kill_one(client)
        return ask(self, method, *arguments)

    monkeypatch.setattr(shards.DaskShards, "partial_sums", ask_with_a_death)
    assert_same_model(fitted(CLASSIFIER, folder, client), plain)
    assert "a worker was lost" in capsys.readouterr().err


def test_a_forest_is_the_plain_one_though_a_worker_dies(workers, folder, table):
    client, model = (
        workers(2, or_more=True),
        RandomForestRegressor(n_estimators=18, oob_score=True, random_state=0),
    )
    with reporting(lambda stage, done, total: done == 2 and stage == "Growing trees" and kill_one(client)):
        spread = fitted(model, folder, client, "amount")
    assert_same_model(spread, model.fit(table[FEATURES], table["amount"]))
    assert spread.oob_score_ == model.oob_score_


def test_bagging_of_other_estimators_is_refused_and_not_run_on_the_driver(folder):
    with pytest.raises(SettingError, match="only Sapwood's trees"):
        distributed.fit(BaggingRegressor(Ridge()), folder, target="amount")


def test_with_no_workers_left_the_wait_ends(workers, folder):
    client = workers(1, or_more=True)
    with (
        reporting(lambda stage, done, total: stage != "Reading" and workers(0)),
        pytest.raises(distributed.ClusterError, match=r"no running worker for 0\.5 seconds"),
    ):
        fitted(CLASSIFIER, folder, client, timeout=0.5)
