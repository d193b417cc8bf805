"""What every benchmark shares: the tables, the clock and the printed rows."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

THREADS = 2


def data_folder() -> Path:
    if "SAPWOOD_DATA" not in os.environ:
        sys.exit("Set SAPWOOD_DATA to the folder of real tables; docs/benchmarks/README.md lists them.")
    return Path(os.environ["SAPWOOD_DATA"])


def real_table(name: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_parquet(data_folder() / f"{name}.parquet")
    return table.drop(columns=target), table[target]


def dense_table(n_rows: int, seed: int = 0, dtype: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """28 normal columns, and two classes that follow products, waves and a sum of them, with noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 28), dtype)
    signal = (
        X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) - 0.8 + X[:, 4:] @ (1 / np.arange(2, 26))
    )
    return X, (signal + 0.5 * rng.logistic(size=n_rows) > 0).astype(np.int64)


def split(X: Any, y: Any, share: float = 0.25) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    """Shuffled training and test rows, then their targets."""
    order = np.random.default_rng(0).permutation(len(y))
    test, train = order[: int(len(y) * share)], order[int(len(y) * share) :]
    rows = getattr(X, "iloc", X)
    return rows[train], rows[test], np.asarray(y)[train], np.asarray(y)[test]


def race(contenders: dict[str, Callable[[], Any]], repeats: int = 3) -> dict[str, tuple[float, Any]]:
    """Each contender's best time and its result. They take turns, so that noise falls on all alike."""
    best: dict[str, tuple[float, Any]] = {}
    for _ in range(repeats):
        for name, run in contenders.items():
            gc.collect()
            start = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            best[name] = (min(seconds, best.get(name, (seconds,))[0]), result)
    return best


def extra_megabytes(run: Callable[[], Any]) -> float:
    """How far a call raises this process's resident size at its peak (Linux only)."""

    def megabytes(field: str) -> float:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    run()
    return megabytes("VmHWM") - before


def show(title: str, seconds: dict[str, float], notes: dict[str, str] | None = None) -> None:
    """Print each time, and how many times Sapwood's it is."""
    print(f"\n{title}")
    for name, own in seconds.items():
        note = (notes or {}).get(name, "")
        print(f"  {name:24}{own:10.4g} s{own / seconds['Sapwood']:8.2f}x   {note}", flush=True)


def run_chosen(benchmarks: Iterable[Callable[[], None]]) -> None:
    """Run those named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No benchmark is called {unknown.pop()}; choose from {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
