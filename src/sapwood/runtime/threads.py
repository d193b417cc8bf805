"""One pool of threads for the whole process, and how many of them a call may use."""

import contextlib
import contextvars
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

from sapwood.runtime.errors import SettingError
from sapwood.runtime.resources import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 256

# Pools of one thread each. One large pool would start a thread whenever it was given work before the
# last had woken, and so grow without need.
_idle: list[ThreadPoolExecutor] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # a child inherits the pools but not their threads

# One list for each enclosing `thread_map`, which holds its first failure.
_failures: contextvars.ContextVar[tuple[list[BaseException], ...]] = contextvars.ContextVar(
    "failures", default=()
)


def _threads_asked_by(environment: Mapping[str, str]) -> int | None:
    """The smaller of OpenMP's and Numba's settings. OpenMP's may list a count for each level of nesting."""
    counts = [environment.get(name, "").split(",")[0] for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
    return min((int(count) for count in counts if count.strip().isdecimal() and int(count)), default=None)


# Read once, as OpenMP does: starting a Dask cluster writes its workers' setting into this process's own.
_DEFAULT_THREADS = _threads_asked_by(os.environ)


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` argument: -1 means all usable cores, and -2 all but one.

    None means all too, unless OMP_NUM_THREADS or NUMBA_NUM_THREADS asks for fewer.
    """
    if n_jobs is None:
        cores = usable_cores()
        return min(cores, _DEFAULT_THREADS or cores)
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise SettingError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return min(int(n_jobs), _MAX_THREADS) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))


def row_ranges(n_rows: int, size: int) -> list[tuple[int, int]]:
    """Consecutive (start, stop) ranges of at most `size` rows."""
    return [(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], n_threads: int) -> list[Result]:
    """`function` of each item, in order, computed on up to `n_threads` threads.

    The caller works too, and takes whatever the others have not started, so calls may nest and a busy
    machine never stalls them.
    """
    items = list(items)
    if n_threads == 1 or len(items) < 2:
        return [_unless_cancelled(function, item) for item in items]
    return _map_on_threads(function, items, n_threads)


def _map_on_threads(function: Callable[[Item], Result], items: list[Item], n_threads: int) -> list[Result]:
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    failures: list[BaseException] = []

    def drain() -> None:
        _failures.set((*_failures.get(), failures))
        try:
            for index in pending:
                results[index] = _unless_cancelled(function, items[index])
        except BaseException as failure:
            failures.append(failure)

    pools, helpers = [_borrow_pool() for _ in items[1:n_threads]], []
    try:
        with contextlib.suppress(RuntimeError):  # Python is shutting down, or may start no more threads
            for pool in pools:
                helpers.append(pool.submit(contextvars.copy_context().run, drain))
        contextvars.copy_context().run(drain)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as interruption:
        failures.append(interruption)
    _idle.extend(pools)
    if failures:
        raise failures[0]
    return results


def start_thread(function: Callable[[], None]) -> None:
    """Have a thread of the pool call `function`, if one can be had. Nobody waits for it or sees it fail."""
    pool = _borrow_pool()
    with contextlib.suppress(RuntimeError):  # as in `_map_on_threads`
        pool.submit(function).add_done_callback(lambda _: _idle.append(pool))


def stop_if_cancelled() -> None:
    """Raise where a sibling task has failed or Ctrl-C was pressed; long tasks call this often."""
    if any(_failures.get()):
        raise CancelledError


def _unless_cancelled(function: Callable[[Item], Result], item: Item) -> Result:
    stop_if_cancelled()
    return function(item)


def _borrow_pool() -> ThreadPoolExecutor:
    try:
        return _idle.pop()
    except IndexError:
        return ThreadPoolExecutor(1, thread_name_prefix="sapwood")
