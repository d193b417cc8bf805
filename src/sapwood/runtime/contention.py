"""Using fewer threads where more would be slower, for work that grows when it is divided."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

_WINDOW_SECONDS = 0.06  # several of the system's time slices, and of the ticks that count idle time
_LONGEST_PAUSE_SECONDS = 2.0
_MIN_CORE_SHARE = 0.6
_SHORT_TASK_SECONDS = 0.003
_TIMED_TASKS, _FIRST_WAIT, _LONGEST_WAIT = 4, 48, 512


class CoreGauge:
    """Compares processor time with elapsed time. If threads share cores and none is idle, some pause.

    Each pause in a row is longer than the last, so a passing hitch costs little and so does asking again.
    """

    def __init__(self, n_threads: int) -> None:
        self._max_threads = self._reduced_threads = n_threads
        self._elapsed = self._processor = self._pause_ends = 0.0
        self._next_pause = _WINDOW_SECONDS
        self._window_start = self._idle_at_start = 0.0

    @contextlib.contextmanager
    def threads(self) -> Iterator[int]:
        """How many threads the enclosed work should use."""
        start = time.perf_counter()
        if self._max_threads == 1 or start < self._pause_ends:
            yield self._reduced_threads
            return
        if not self._elapsed:
            self._window_start, self._idle_at_start = start, _idle_seconds()
        processor = time.process_time()
        yield self._max_threads
        self._processor += time.process_time() - processor
        self._elapsed += time.perf_counter() - start
        if self._elapsed >= _WINDOW_SECONDS:
            self._adjust(self._processor / self._elapsed)
            self._elapsed = self._processor = 0.0

    def _adjust(self, cores: float) -> None:
        # The system may leave woken threads on one core for a while, and pausing would keep them there.
        idle = (_idle_seconds() - self._idle_at_start) / (time.perf_counter() - self._window_start)
        if cores + idle >= _MIN_CORE_SHARE * self._max_threads:
            self._next_pause = _WINDOW_SECONDS
            return
        self._reduced_threads = max(1, round(cores))
        self._pause_ends = time.perf_counter() + self._next_pause
        self._next_pause = min(3 * self._next_pause, _LONGEST_PAUSE_SECONDS)


class ThreadTuner:
    """Now and then times a few short tasks on half or twice as many threads, and keeps the quicker count.

    Between cores that share no cache, passing data can cost more than a short task gains from them.
    """

    def __init__(self, n_threads: int) -> None:
        self._counts = [n_threads >> halvings for halvings in range(n_threads.bit_length())]
        self._current, self._rival = 0, 1  # places in `_counts`
        self._seconds: list[float] = []
        self._wait, self._next_wait = 0, _FIRST_WAIT

    @contextlib.contextmanager
    def threads(self, limit: int, n_tasks: int = 1) -> Iterator[int]:
        """How many threads the enclosed tasks should use. Under a limit, nothing is learned."""
        if self._wait > 0 or limit < self._counts[0] or limit == 1:
            self._wait -= n_tasks
            yield min(limit, self._counts[self._current])
            return
        start = time.perf_counter()
        yield self._counts[self._current if len(self._seconds) < _TIMED_TASKS else self._rival]
        self._seconds.append((time.perf_counter() - start) / n_tasks)
        own, rival = self._seconds[:_TIMED_TASKS], self._seconds[_TIMED_TASKS:]
        if len(own) == _TIMED_TASKS and not rival and min(own) > _SHORT_TASK_SECONDS and not self._current:
            self._seconds, self._wait = [], _LONGEST_WAIT
        elif len(rival) >= _TIMED_TASKS:
            self._compare(min(own), min(rival))

    def _compare(self, own: float, rival: float) -> None:
        step = self._rival - self._current
        if rival < own:
            self._current, self._next_wait = self._rival, _FIRST_WAIT
        goes_on = rival < own and 0 <= self._current + step < len(self._counts)
        turns = not goes_on and 0 <= self._current - step < len(self._counts)
        self._rival = self._current + (-step if turns else step)
        self._seconds, self._wait = [], 0 if goes_on else self._next_wait
        self._next_wait = min(2 * self._next_wait, _LONGEST_WAIT)


def _idle_seconds() -> float:
    """How long the cores that this process may use have been idle; 0 where Linux's /proc is absent."""
    try:
        lines = Path("/proc/stat").read_text().splitlines()
        allowed = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        ticks = sum(int(line.split()[4]) for line in lines if line.partition(" ")[0] in allowed)
        return ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError):
        return 0.0
