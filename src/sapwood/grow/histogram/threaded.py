"""The threads that run `parallel.work`, for tree after tree."""

import functools
import time

from sapwood.grow.histogram.gradients import TreeSpec
from sapwood.grow.histogram.grower import Grower
from sapwood.grow.histogram.parallel import make_parallel_grower, work
from sapwood.grow.histogram.task import TreeTask
from sapwood.runtime.compiler.jit import for_arguments
from sapwood.runtime.threads import start_thread, stop_if_cancelled

_LOOKS_BEFORE_RESTING, _REST_SECONDS = 200_000, 1e-5
_LOOKS_BEFORE_LEAVING = 2_000_000  # about a millisecond


class ThreadedGrower:
    """The caller of `grow` is thread 0, and the others are its helpers.

    Waking a helper takes as long as a tenth of a small tree. So where the caller has no other use for the
    cores between trees, `helpers_stay` has them wait a little in the kernel for the next one.
    """

    def __init__(self, grower: Grower, task: TreeTask, max_threads: int, helpers_stay: bool) -> None:
        self.grower, self.task, self._helpers_stay = grower, task, helpers_stay
        self.parallel = make_parallel_grower(grower, task.gradients.shape[1], max_threads)
        memory = self.parallel, grower, task
        self._work = functools.partial(for_arguments(work, *memory, 0, 0, False, 0), *memory)
        self._n_threads = 0  # that are to work on the present tree
        self._helpers: set[int] = set()
        self._failure: BaseException | None = None

    def grow(self, spec: TreeSpec, adds_scores: bool, n_threads: int) -> None:
        """Grow a whole tree into the task's arrays, on at most `max_threads`."""
        self.task.spec[0] = (*spec, adds_scores)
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
