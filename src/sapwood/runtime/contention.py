"""Using fewer threads where more would be slower, for work that grows when it is divided."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

_WINDOW_SECONDS = 0.06  # several of the system's time slices, and of the ticks that count idle time
_LONGEST_PAUSE_SECONDS = 2.0
_MIN_CORE_SHARE = 0.6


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


def _idle_seconds() -> float:
    """How long the cores that this process may use have been idle; 0 where Linux's /proc is absent."""
    try:
        lines = Path("/proc/stat").read_text().splitlines()
        allowed = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        ticks = sum(int(line.split()[4]) for line in lines if line.partition(" ")[0] in allowed)
        return ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError):
        return 0.0
