"""Where boosting tells of each finished round, so that an interrupted fit can be resumed.

A fit is a fixed sequence of runs. Resuming repeats it from the start, taking recorded trees in place
of growing them, and so ends in the same model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from sapwood.learn.boosting.engine.trees import GrownTree


class CheckpointLog(Protocol):
    """Several threads may call it at once, each about a run of its own."""

    def recorded(self, run: str) -> list[GrownTree]:
        """The trees of the run's whole rounds so far, in a list that will not change."""

    def record(self, run: str, trees: list[GrownTree]) -> None:
        """Take the trees of the run's next round."""


_log: ContextVar[CheckpointLog | None] = ContextVar("checkpoint_log", default=None)


@contextmanager
def logging_to(log: CheckpointLog | None) -> Iterator[None]:
    """Within the block, every run of boosting uses this log."""
    token = _log.set(log)
    try:
        yield
    finally:
        _log.reset(token)


def current_log() -> CheckpointLog | None:
    return _log.get()
