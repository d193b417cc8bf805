"""Forecasts of each table's test period beside its best stored peer, and their cost beside AutoETS or MSTL.

`python -m benchmarks.forecasting [tables|cost|scale]`; docs/benchmarks/forecasting.md lists the tables.
Times are CPU seconds on one thread.
"""

import json
import os
import resource
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import run_chosen
from sapwood import Forecaster


class Task(NamedTuple):
    entry: dict[str, Any]
    train: pd.DataFrame
    test: pd.DataFrame

    def keys(self, table: pd.DataFrame) -> pd.Series:
        """One name for each row's series."""
        names = [table[column].astype(str) for column in self.entry["series"]]
        return sum(("/" + name for name in names), pd.Series("", index=table.index))


def _tasks() -> Iterator[Task]:
    if "SAPWOOD_FORECASTING" not in os.environ:
        sys.exit(
            "Set SAPWOOD_FORECASTING to the folder of tables; docs/benchmarks/forecasting.md lists them."
        )
    folder = Path(os.environ["SAPWOOD_FORECASTING"])
    for entry in json.loads((folder / "manifest.json").read_text()):
        table = pd.read_parquet(folder / entry["file"])
        table[entry["time"]] = pd.to_datetime(table[entry["time"]])
        is_test = table.pop("split") == "test"
        yield Task(entry, table[~is_test], table[is_test])


def _fitted(task: Task, point: str) -> Forecaster:
    roles = {role: task.entry[role] for role in ("target", "time", "series", "known")}
    return Forecaster(task.entry["horizon"], point=point, n_jobs=1).fit(task.train, **roles)


def _predicted(task: Task, model: Forecaster, coverage: float) -> pd.DataFrame:
    return model.predict(task.test.drop(columns=task.entry["target"]), coverage=coverage)


def _mase(task: Task, predictions: np.ndarray) -> float:
    """The mean over the series that ever changed across a season."""
    target, keys = task.entry["target"], task.keys(task.train)
    changes = task.train[target].groupby(keys).diff(task.entry["season"]).abs().groupby(keys).mean()
    errors = (task.test[target] - predictions).abs().groupby(task.keys(task.test)).mean()
    return float((errors / changes)[changes > 0].mean())


def tables() -> None:
    for point in ("median", "mean"):
        lines = {}
        for task in _tasks():
            model, actuals = _fitted(task, point), task.test[task.entry["target"]].to_numpy()
            peers = {name: own["test"] for name, own in task.entry["baselines"].items()}
            found = {level: _predicted(task, model, level) for level in (0.8, 0.9)}
            predictions = found[0.8]["prediction"].to_numpy()
            mase = _mase(task, predictions)
            lines[task.entry["name"]] = {
                "MASE": mase,
                "best peer": min(peers.values()),
                "ratio": mase / min(peers.values()),
                "total": predictions.sum() / actuals.sum(),
            } | {
                f"{level:.0%}": np.mean(
                    (own["lower"].to_numpy() <= actuals) & (actuals <= own["upper"].to_numpy())
                )
                for level, own in found.items()
            }
        table = pd.DataFrame(lines).T
        print(f"\npoint={point!r}\n{table.round(3)}")
        print(f"Geometric mean ratio {np.exp(np.log(table['ratio']).mean()):.3f}")
        print(f"Mean coverage {table['80%'].mean():.3f} and {table['90%'].mean():.3f}", flush=True)


def _run_ours(task: Task) -> None:
    _predicted(task, _fitted(task, "median"), 0.9)


def _run_peer(task: Task) -> None:
    from statsforecast import StatsForecast, models

    entry, train = task.entry, task.train
    peer = models.MSTL([24, 168]) if entry["frequency"] == "h" else models.AutoETS(entry["season"])
    columns = {
        "unique_id": task.keys(train),
        "ds": train[entry["time"]],
        "y": train[entry["target"]].astype(float),
    }
    StatsForecast([peer], entry["frequency"], n_jobs=1).forecast(df=pd.DataFrame(columns), h=entry["horizon"])


def cost() -> None:
    """Sapwood's time includes reading the frame, the backtest and the intervals. The peer's has none."""
    tasks, lines = list(_tasks()), {}
    for run in (_run_ours, _run_peer):  # so that neither is timed on loading its code
        run(tasks[0])
    for task in tasks:
        seconds = []
        for run in (_run_ours, _run_peer):
            started = time.process_time()
            run(task)
            seconds.append(time.process_time() - started)
        lines[task.entry["name"]] = seconds
    table = pd.DataFrame(lines, index=["Sapwood", "peer"]).T
    table.loc["total"] = table.sum()
    print(f"\n{table.assign(ratio=table['Sapwood'] / table['peer']).round(3)}", flush=True)


def scale() -> None:
    """Ten million daily sales with a promotion. It runs first, as the peak memory is the process's."""
    random, n_series, n_days, horizon = np.random.default_rng(0), 30_000, 334, 28
    promotion = random.random((n_series, n_days + horizon)) < 0.1
    weekly = 1 + 0.3 * np.sin(np.arange(n_days + horizon) * 2 * np.pi / 7)
    sales = random.poisson(random.lognormal(1, 1, (n_series, 1)) * weekly * (1 + promotion))
    days = pd.date_range("2024-01-01", periods=n_days + horizon).to_numpy()

    def frame(columns: slice) -> pd.DataFrame:
        items = np.repeat(np.arange(n_series), len(days[columns]))
        values = {"promotion": promotion[:, columns].ravel(), "sales": sales[:, columns].ravel()}
        return pd.DataFrame({"item": items, "day": np.tile(days[columns], n_series), **values}, copy=False)

    history, future = frame(slice(n_days)), frame(slice(n_days, None))
    started = time.process_time()
    model = Forecaster(horizon, n_jobs=1).fit(history, "sales", "day", "item", "promotion")
    total = (
        model.predict(future.drop(columns="sales"), coverage=0.9)["prediction"].sum() / future["sales"].sum()
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"\n{len(history):,} rows: {time.process_time() - started:.1f} s, {peak:.2f} GB, total {total:.3f}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The history runs to")  # the competitions' series end at made-up dates
    run_chosen([scale, tables, cost])
