"""A cluster's workers as the executor for a table in parts."""

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dask.delayed import Delayed

from sapwood.data.parts import Task
from sapwood.data.source import Shards
from sapwood.distributed.cluster import Cluster
from sapwood.distributed.plugin import ShardPlugin
from sapwood.distributed.shards import DaskShards
from sapwood.runtime.progress import announce

# Several shards a thread bound the partitions that one task holds, and let a dead worker's rows spread.
_MAX_ROWS_A_SHARD = 2**22
_MIN_ROWS_THAT_PAY = 200_000
_TASKS_AHEAD = 4


class DaskExecutor:
    """A part may also be a Delayed that gives one."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self._has_advised = cluster, False

    @property
    def n_threads(self) -> int:
        return sum(self.cluster.workers().values())

    def map(self, tasks: Iterable[Task]) -> Iterator[Any]:
        max_pending = _TASKS_AHEAD * self.n_threads
        if isinstance(tasks, Sequence):  # all at once, so that work which partitions share is done once
            max_pending = len(tasks)
            tasks = _drained(self._resolve(tasks))
        pending: deque[Any] = deque()
        for task in tasks:
            arguments = (task.function, *task.parts)
            pending.append(self.cluster.client.submit(_call, *arguments, pure=False, priority=1))
            if len(pending) > max_pending:
                yield self.cluster.result(pending.popleft())
        while pending:
            yield self.cluster.result(pending.popleft())

    def shared(self, value: object) -> Any:
        """A part that many tasks need: each worker gets it once, and Dask can send it again."""
        return self.cluster.client.submit(functools.partial(_same, value), pure=False)

    def plan_shards(self, n_rows: int, n_shards: int, n_threads: int) -> tuple[int, int]:
        if n_rows < _MIN_ROWS_THAT_PAY and not self._has_advised:
            self._has_advised = True
            announce(f"{n_rows:,} rows are few for a cluster; one process fits the same model much sooner")
        in_cluster = self.n_threads
        return in_cluster * -(-n_rows // (in_cluster * _MAX_ROWS_A_SHARD)), 1

    def shards(self, tasks: Sequence[Task]) -> Shards[Any]:
        self.cluster.client.register_plugin(ShardPlugin())
        return DaskShards(self.cluster, tasks, self._resolve)

    def _resolve(self, tasks: Sequence[Task]) -> list[Task]:
        """The tasks with a future in place of each Delayed."""
        lazy = {part.key: part for task in tasks for part in task.parts if isinstance(part, Delayed)}
        futures = (
            dict(zip(lazy, self.cluster.client.compute(list(lazy.values())), strict=True)) if lazy else {}
        )
        return [
            task._replace(
                parts=[futures[part.key] if isinstance(part, Delayed) else part for part in task.parts]
            )
            for task in tasks
        ]


def _drained(tasks: list[Task]) -> Iterator[Task]:
    """Let go of each task as it is taken, for Dask keeps a partition while its future is held."""
    tasks.reverse()
    while tasks:
        yield tasks.pop()


def _same(value: object) -> object:
    return value


def _call(function: Any, *parts: Any) -> Any:
    return function(*parts)
