"""One pool of threads for the whole process, and how many of them a call may use."""

import contextvars
import functools
import math
import numbers
import os
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from sapwood.runtime.errors import SettingError

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MOST_THREADS = 256

# One list for each enclosing `thread_map`, which holds its first failure.
_failures: contextvars.ContextVar[tuple[list[BaseException], ...]] = contextvars.ContextVar(
    "failures", default=()
)


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota(_CGROUP_ROOT) or cores)


@functools.cache
def _quota(root: Path) -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        paths = [root / name for name in files]
        if all(path.is_file() for path in paths):
            quota, period = " ".join(path.read_text() for path in paths).split()
            return math.ceil(int(quota) / int(period)) if quota.isdigit() else None
    return None


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` argument: None and -1 mean all usable cores, -2 all but one."""
    if n_jobs is None:
        return usable_cores()
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise SettingError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return min(int(n_jobs), _MOST_THREADS) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))


def row_ranges(n_rows: int, size: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) ranges of at most `size` rows."""
    return [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], n_threads: int) -> list[Result]:
    """`function` of each item, in order, computed on up to `n_threads` threads.

    The caller works too, and takes whatever the pool has not started, so calls may nest and a busy
    pool or machine never stalls them.
    """
    items = list(items)
    if n_threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    failures: list[BaseException] = []

    def drain() -> None:
        _failures.set((*_failures.get(), failures))
        try:
            for index in pending:
                stop_if_cancelled()
                results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)

    helpers = [_pool.submit(contextvars.copy_context().run, drain) for _ in items[1:n_threads]]
    try:
        contextvars.copy_context().run(drain)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as interruption:
        failures.append(interruption)
    if failures:
        raise failures[0]
    return results


def stop_if_cancelled() -> None:
    """Raise where a sibling task has failed or Ctrl-C was pressed; long tasks call this often."""
    if any(_failures.get()):
        raise CancelledError


def _remake_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="sapwood")


_pool: ThreadPoolExecutor
_remake_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_remake_pool)  # a child inherits the pool but not its threads
