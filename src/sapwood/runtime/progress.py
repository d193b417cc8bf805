"""How long work tells whoever is listening how far it has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

compiling: ContextVar[Callable[[int, int], None] | None] = ContextVar("compiling", default=None)
"""Called with how many functions are compiled, and how many the kernels asked for so far hold."""


@contextmanager
def reporting(listener: Listener | None) -> Iterator[None]:
    """Within the block, call `listener(stage, done, total)` as work goes on; None silences it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, done: int, total: int | None = None) -> None:
    """Say that `done` steps of `stage` are finished; `total` is None where it is not known ahead."""
    listener = _listener.get()
    if listener is not None:
        listener(stage, done, total)


def announce(message: str) -> None:
    """Tell the user of a wait, whether or not anything listens."""
    print(f"sapwood: {message}", file=sys.stderr, flush=True)


def printing(verbose: int) -> AbstractContextManager[None]:
    """Within the block, print progress if `verbose` is positive; otherwise leave the listener as it is."""
    return reporting(print_sparingly if verbose and verbose > 0 else _listener.get())


def print_sparingly(stage: str, done: int, total: int | None, details: str = "") -> None:
    """Print steps 1 to 9, then 10, 20, ..., then 100, 200, ..."""
    if done == total or len(str(done).rstrip("0")) == 1:
        announce(f"{stage}: {done}" + (f" of {total}" if total else "") + details)
