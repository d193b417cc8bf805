import time

import numba

from sapwood.runtime import clock
from sapwood.runtime.compiler import jit


def test_compiling_takes_no_time_on_the_clock(monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(clock, "_paused_seconds", [0.0])
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def slow_to_type(value):
        raise NotImplementedError

    @numba.extending.overload(slow_to_type)
    def _(value):
        now[0] += 100
        return lambda value: value

    before = clock.monotonic()
    assert jit.numba.njit(lambda value: slow_to_type(value))(1) == 1
    now[0] += 1
    assert round(clock.monotonic() - before) == 1
