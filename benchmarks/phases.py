"""Where a fit's time goes, and a projection to more cores than the machine has.

Every task of every phase runs in turn on one thread, and is timed. With a core for each task a phase would
take as long as its longest one. Memory bandwidth and the cost of waking threads are not modelled.
"""

import time
import warnings
from typing import Any
from unittest import mock

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

import sapwood
from benchmarks.harness import dense_table
from sapwood.grow.histogram.parallel import FINISHED
from sapwood.learn.boosting.engine.round_kernel import do_task, next_kind
from sapwood.runtime.compiler.jit import kernel

PHASES = (
    "draw and partition",
    "histograms by rows",
    "merge",
    "search",
    "histograms by features",
    "symmetric levels",
    "scores",
    "planning (serial)",
    "gradients",
)


@intrinsic
def _cycles(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.readcyclecounter"), [])

    return types.int64(), generate


@kernel
def _grow_in_turn(shop: Any, n_threads: int, spent: np.ndarray) -> None:
    """`spent` is phases x (all tasks, the longest tasks), in cycles."""
    kind = next_kind(shop, FINISHED, n_threads)
    while kind != FINISHED:
        longest = 0
        for index in range(n_threads):
            start = _cycles()
            do_task(shop, kind, index, n_threads)
            taken = _cycles() - start
            spent[kind, 0] += taken
            longest = max(longest, taken)
        spent[kind, 1] += longest
        start = _cycles()
        kind = next_kind(shop, kind, n_threads)
        spent[FINISHED, 0] = spent[FINISHED, 1] = spent[FINISHED, 0] + _cycles() - start


def profile(model: Any, X: Any, y: Any, n_threads: int) -> dict[str, np.ndarray]:
    """Seconds by phase, as (all tasks, the longest tasks)."""
    cycles, mapped, growing, depth = np.zeros((len(PHASES), 2), np.int64), np.zeros(2), [0.0], [0]

    def grow(threaded: Any, _: int) -> None:
        start = time.perf_counter()
        _grow_in_turn(threaded.shop, len(threaded.shop.claims), cycles)
        growing[0] += time.perf_counter() - start

    def map_in_turn(function: Any, items: Any, threads: int) -> list[Any]:
        items, results, loads = list(items), [], np.zeros(threads)
        if depth[0]:
            return [function(item) for item in items]
        depth[0] += 1
        for item in items:
            start = time.perf_counter()
            results.append(function(item))
            loads[loads.argmin()] += time.perf_counter() - start
        depth[0] -= 1
        mapped[:] += loads.sum(), loads.max()
        return results

    with (
        mock.patch("sapwood.learn.boosting.engine.threaded.ThreadedGrower._run", grow),
        mock.patch("sapwood.runtime.threads._map_on_threads", map_in_turn),
    ):
        start = time.perf_counter()
        model.set_params(n_jobs=n_threads).fit(X, y)
        rest = time.perf_counter() - start - growing[0] - mapped[0]
    found = dict(zip(PHASES, cycles * growing[0] / cycles[:, 0].sum(), strict=True))
    return found | {"binning and metrics": mapped, "the rest (serial)": np.full(2, rest)}


def main() -> None:
    X, y = dense_table(1_000_000)
    model = sapwood.GradientBoostingClassifier(n_estimators=2, max_leaf_nodes=63, l2_regularization=1.0)
    profile(model, X[:50_000], y[:50_000], 2)
    model.set_params(n_estimators=100)
    one_thread = None
    for n_threads in (1, 2, 16, 64):
        found = profile(model, X, y, n_threads)
        total, path = np.sum(list(found.values()), axis=0)
        one_thread = one_thread or total
        print(f"\n{n_threads} threads: work {total / one_thread:.2f} of one thread's {one_thread:.1f} s")
        for name, (work, longest) in found.items():
            print(f"  {name:24}{work / one_thread:8.1%} of it, longest path {longest / one_thread:6.1%}")
        print(f"  projected speed-up {one_thread / path:.1f}x", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
