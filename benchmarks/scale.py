"""Streaming and Dask at scale: `python -m benchmarks.scale [streaming] [cluster] [costs]`.

The tables are written to a temporary folder, 3.5 GB at the most, and deleted afterwards.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import log_loss

import sapwood
from benchmarks.harness import THREADS, dense_table, race, run_chosen, show
from sapwood.runtime.progress import reporting

TREES, LEAVES = 30, 63
SETTINGS = {"n_estimators": TREES, "max_leaf_nodes": LEAVES, "learning_rate": 0.1, "early_stopping": False}
COLUMNS = [f"x{position}" for position in range(28)]
PART_ROWS = 500_000
ON_THREADS = f"Sapwood on {THREADS} threads"


def frame_of(n_rows: int, seed: int) -> pl.DataFrame:
    X, y = dense_table(n_rows, seed, np.float32)
    return pl.from_numpy(X, COLUMNS).with_columns(y=y.astype(np.int8))


@contextmanager
def parts(n_rows: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sapwood-bench-") as folder:
        for part in range(n_rows // PART_ROWS):
            frame_of(PART_ROWS, part + 1).write_parquet(Path(folder, f"{part:03}.parquet"), compression="lz4")
        yield Path(folder)


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak resident gigabytes of one command, from start to exit."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "sapwood", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sapwood {arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def streaming() -> None:
    settings = [word for name, value in SETTINGS.items() for word in ("--set", f"{name}={value}")]
    with parts(30_000_000) as folder:
        model, out = folder / "_model.sapwood", folder / "_predictions.parquet"

        def train(files: str, *more: str) -> tuple[float, float]:
            return command(
                "train",
                folder / files,
                "--target",
                "y",
                "--model",
                "boosting",
                "--out",
                model,
                *settings,
                *more,
            )

        train("00[01].parquet")  # so that no timing includes compiling
        found = {
            "train 3M rows": train("00[0-5].parquet"),
            "train 30M rows": train("*.parquet"),
            "predict 30M rows": command("predict", model, folder, "--out", out),
        }
    print(f"\nThe commands on Parquet parts of 28 columns; {TREES} trees of {LEAVES} leaves")
    for name, (seconds, peak) in found.items():
        print(
            f"  {name:24}{seconds:10.1f} s{seconds / found['train 3M rows'][0]:8.2f}x{peak:8.2f} GB at most"
        )


def cluster() -> None:
    """Every contender starts from the files, and has had one small fit to load its code."""
    from sapwood.distributed.cluster import local_client

    test = frame_of(200_000, 0)
    with parts(5_000_000) as folder, local_client(THREADS, n_threads=1) as client, client.as_current():
        files = sorted(folder.iterdir())
        race(contenders(client, files[:THREADS], 1), repeats=1)
        found = race(contenders(client, files, TREES), repeats=2)
    losses = {
        name: log_loss(test["y"], predict(test[COLUMNS].to_pandas())) for name, (_, predict) in found.items()
    }
    show(
        f"5M x 28 from Parquet on {THREADS} single-threaded workers; {TREES} trees of {LEAVES} leaves",
        {name: seconds for name, (seconds, _) in found.items()},
        {name: f"log-loss {loss:.4f}" for name, loss in losses.items()},
    )


def costs() -> None:
    """The terms of the cost model in docs/scale.md, and the time that they are to explain."""
    from sapwood.distributed.cluster import local_client

    with parts(5_000_000) as folder, local_client(THREADS, n_threads=1) as client:
        fits = contenders(client, sorted(folder.iterdir()), TREES)
        found = count_traffic(fits["Sapwood"])
        turns = [[seconds_a_tree(fits[name]) for name in (ON_THREADS, "Sapwood")] for _ in range(2)]
    on_threads, on_workers = np.min(turns, axis=0)
    found["seconds on threads"], found["seconds on workers"] = on_threads, on_workers
    found["seconds on workers, by the model"] = (
        on_threads + found["requests"] * found["seconds for an idle request"]
    )
    print(f"\nOne tree of {LEAVES} leaves on 5M x 28; traffic is for each of {THREADS} workers")
    for name, amount in found.items():
        print(f"  {name:40}{amount:10.4g}")


def seconds_a_tree(fit: Callable[[], Any]) -> float:
    ends: list[float] = []
    with reporting(lambda stage, *_: ends.append(time.perf_counter()) if stage == "Boosting" else None):
        fit()
    return float(np.median(np.diff(ends)))


def contenders(client: Any, files: list[Path], n_trees: int) -> dict[str, Callable[[], Any]]:
    """Each fits, and returns its function from rows to the chance of the second class."""
    import dask.dataframe as dd
    import lightgbm
    import xgboost.dask

    from sapwood import distributed

    def model() -> Any:
        return sapwood.GradientBoostingClassifier(
            **SETTINGS | {"n_estimators": n_trees}, random_state=0, n_jobs=THREADS
        )

    def on_workers() -> Any:
        return distributed.fit(model(), files, target="y", client=client).predict_proba

    def on_threads() -> Any:
        table = pl.read_parquet(files)
        return model().fit(table[COLUMNS], table["y"]).predict_proba

    def halves() -> tuple[Any, Any]:
        """The peers train where the partitions lie, so each worker reads an equal share of the files."""
        shares = zip(np.array_split(list(map(str, files)), THREADS), client.nthreads(), strict=True)
        tables = [
            [
                client.submit(pd.read_parquet, own.tolist(), columns=columns, workers=[worker], pure=False)
                for columns in (COLUMNS, ["y"])
            ]
            for own, worker in shares
        ]
        X, y = (dd.from_delayed(list(own), verify_meta=False) for own in zip(*tables, strict=True))
        return X, y["y"]

    def with_xgboost() -> Any:
        from xgboost.collective import Config

        settings = {"objective": "binary:logistic", "eta": 0.1, "max_bin": 255, "max_depth": 0}
        settings |= {"grow_policy": "lossguide", "max_leaves": LEAVES}
        rows = xgboost.dask.DaskQuantileDMatrix(client, *halves(), max_bin=255)
        local = Config(tracker_host_ip="127.0.0.1")
        return xgboost.dask.train(client, settings, rows, n_trees, coll_cfg=local)["booster"].inplace_predict

    def with_lightgbm() -> Any:
        peer = lightgbm.DaskLGBMClassifier(client=client, n_estimators=n_trees, num_leaves=LEAVES, verbose=-1)
        return peer.fit(*halves()).to_local().predict_proba

    return {
        "Sapwood": on_workers,
        ON_THREADS: on_threads,
        "XGBoost on Dask": with_xgboost,
        "LightGBM on Dask": with_lightgbm,
    }


def count_traffic(fit: Callable[[], Any]) -> dict[str, float]:
    """What the driver asks for each tree of one fit, and the time of a request that does no work."""
    from sapwood.distributed.shards import DaskShards
    from sapwood.learn.boosting.engine.shard import Shard

    totals, idle, ask = Counter[str](), [], DaskShards._ask

    def counting(shards: Any, message: Any) -> Any:
        answers, method = ask(shards, message), pickle.loads(message.requests[0])[0].__name__
        if method != "first_row":
            totals["requests"] += 1
            totals["kilobytes sent to it"] += len(message.requests[0]) / 1e3
        if method in ("start_tree", "split"):
            totals["histograms"] += len(answers[0])
            totals["megabytes sent by it"] += answers[0].nbytes / 1e6
        if method == "add_tree":
            start = time.perf_counter()
            shards.call(Shard.first_row)
            idle.append(time.perf_counter() - start)
        return answers

    with mock.patch.object(DaskShards, "_ask", counting):
        fit()
    return {name: total / TREES for name, total in totals.items()} | {
        "seconds for an idle request": np.median(idle)
    }


if __name__ == "__main__":
    run_chosen([streaming, cluster, costs])
