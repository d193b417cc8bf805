"""The threads that run `round_kernel.work`, for job after job."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from sapwood.grow.histogram.layout import NODE
from sapwood.learn.boosting.engine.round_kernel import Workshop, work
from sapwood.learn.boosting.engine.trees import GrownTree
from sapwood.runtime.compiler.jit import for_arguments
from sapwood.runtime.threads import start_thread, stop_if_cancelled

_LOOKS_BEFORE_RESTING, _REST_SECONDS = 200_000, 1e-5
_LOOKS_BEFORE_LEAVING = 2_000_000  # about a millisecond

_work_by_layout: dict[object, Callable[..., bool]] = {}


class ThreadedGrower:
    """The caller of `grow` is thread 0, and the others are its helpers.

    Waking a helper takes as long as a tenth of a small tree. So where the caller has no other use for the
    cores between jobs, `helpers_stay` has them wait a little in the kernel for the next one.
    """

    def __init__(self, shop: Workshop, helpers_stay: bool) -> None:
        self.shop, self._helpers_stay = shop, helpers_stay
        if (layout := _layout(shop)) not in _work_by_layout:
            _work_by_layout[layout] = for_arguments(work, shop, 0, 0, False, 0)
        self._work = functools.partial(_work_by_layout[layout], shop)
        self._node_bytes = shop.nodes.view(np.uint8)  # NumPy would copy records one field at a time
        self._n_threads = 0  # that are to work on the present job
        self._helpers: set[int] = set()
        self._failure: BaseException | None = None

    def grow(
        self, trees: range, stats: np.ndarray | None, logs_sample: bool, n_threads: int
    ) -> list[GrownTree]:
        """The trees of these numbers, or those before the first whose gradients are not finite.

        `stats` are those of the shard's gradients; with None, the kernel computes each round's.
        """
        shop = self.shop
        shop.job[0] = (trees.start, len(trees), stats is None, logs_sample, 0, 0)
        if stats is not None:
            shop.stats[0] = stats
        self._run(n_threads)
        n_grown, n_leaves = shop.job.item()[-2:]
        nodes = np.frombuffer(self._node_bytes[: (2 * n_leaves - n_grown) * NODE.itemsize].copy(), NODE)
        values, n_outputs = shop.values[:n_leaves].copy(), len(shop.settings)
        bounds = itertools.pairwise(itertools.accumulate(shop.leaf_counts[:n_grown].tolist(), initial=0))
        return [
            GrownTree(trees[at] % n_outputs, nodes[2 * start - at : 2 * stop - at - 1], values[start:stop])
            for at, (start, stop) in enumerate(bounds)
        ]

    def _run(self, n_threads: int) -> None:
        self._n_threads = n_starting = n_threads
        try:
            for thread in range(1, n_threads):
                if thread not in self._helpers:
                    self._helpers.add(thread)
                    start_thread(functools.partial(self._help, thread))
            while not self._work(0, n_starting, False, _LOOKS_BEFORE_RESTING):
                if self._failure is not None:
                    raise self._failure
                n_starting = 0
                stop_if_cancelled()
                time.sleep(_REST_SECONDS)
        finally:
            self._n_threads = 0

    def _help(self, thread: int) -> None:
        max_looks = _LOOKS_BEFORE_LEAVING if self._helpers_stay else _LOOKS_BEFORE_RESTING
        try:
            while thread < self._n_threads:
                self._work(thread, 0, self._helpers_stay, max_looks)
                time.sleep(_REST_SECONDS)
        except BaseException as failure:
            self._failure = failure
        self._helpers.remove(thread)


def _layout(value: Any) -> object:
    """All that decides an argument's type in a kernel. Numba takes milliseconds to find a workshop's."""
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.ndim,
            value.flags.c_contiguous,
            value.flags.f_contiguous,
            value.flags.writeable,
        )
    return tuple(map(_layout, value)) if isinstance(value, tuple) else type(value)
