"""How far compiling has come: of the functions in all the kernels asked for so far, how many are done."""

from collections.abc import Callable
from typing import Any

from sapwood.runtime import progress

kernel_functions: set[Callable[..., Any]] = set()
"""The Python function of every kernel, inner ones included."""

_asked: set[Any] = set()
_done: set[Any] = set()


def start(reachable: set[Any], is_kept: bool) -> None:
    """A kernel is not in the cache. Without a progress bar, the whole process prints one line."""
    if not _asked and not is_kept:
        progress.announce(
            "Compiling for this processor; set NUMBA_CACHE_DIR to a writable folder to keep it."
        )
    elif not _asked and progress.compiling.get() is None:
        progress.announce(
            "Compiling for this processor; the result is kept. `sapwood compile` does it all ahead."
        )
    _asked.update(reachable & kernel_functions)
    _show()


def finish(functions: set[Any]) -> None:
    if fresh := (functions & _asked) - _done:
        _done.update(fresh)
        _show()


def _show() -> None:
    if (show := progress.compiling.get()) is not None:
        show(len(_done), len(_asked))
