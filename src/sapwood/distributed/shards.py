"""Shards on workers, any of which can be made again from its parts and the requests so far."""

import pickle
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sapwood
from sapwood.data.parts import Task
from sapwood.distributed.cluster import Cluster, ClusterError, repeated_deaths
from sapwood.distributed.plugin import Message, Reply, keep, send
from sapwood.runtime.progress import announce

FAN_OUT = 8

_MAX_LOSSES = 4
_PAUSE = 0.05


class _Home(NamedTuple):
    worker: str
    future: Any


class DaskShards:
    """Shards for `learn.source.Shards`; arguments are given by position."""

    only, is_remote = None, True

    def __init__(
        self, cluster: Cluster, tasks: Sequence[Task], resolve: Callable[[Sequence[Task]], list[Task]]
    ) -> None:
        self._cluster, self._tasks, self._resolve = cluster, tasks, resolve
        self._homes: dict[int, _Home] = {}
        self._behind: set[int] = set()
        self._lasting: list[bytes] = []
        self._of_round: list[tuple[bool, bytes]] = []
        self._number = 0

    def call(self, method: Callable[..., Any], *arguments: Any, **_: Any) -> list[Any]:
        return self._ask(self._logged(method, arguments))

    def partial_sums(self, method: Callable[..., Any], *arguments: Any, **_: Any) -> list[Any]:
        return self._ask(self._logged(method, arguments)._replace(is_summed=True))

    def update(self, method: Callable[..., Any], *arguments: Any, **_: Any) -> list[Any]:
        return self._ask(self._logged(method, arguments, is_lasting=True))

    def start_round(self) -> None:
        self._lasting += [request for is_lasting, request in self._of_round if is_lasting]
        self._of_round = []

    def _ask(self, message: Message) -> list[Any]:
        losses: Counter[int] = Counter()
        deadline = None
        while True:
            lost = self._make_absent()
            try:
                lost = lost or self._catch_up(message)
                if not lost:
                    reply = self._send(range(len(self._tasks)), message)
                    if not (lost := self._indices(reply.lost)):
                        return self._answers(reply)
            except OSError as error:
                if not (lost := self._departed()):  # the scheduler hears of a death a moment after a caller
                    deadline = deadline or time.monotonic() + self._cluster.timeout
                    if time.monotonic() > deadline:
                        raise self._failure(error) from error
                    time.sleep(_PAUSE)
                    continue
            deadline = None
            losses.update(lost)
            if max(losses.values()) > _MAX_LOSSES:
                raise repeated_deaths()
            announce(f"a worker was lost; making {len(lost)} of {len(self._tasks)} shards again")
            for index in lost:
                self._homes.pop(index).future.release()

    def close(self) -> None:
        while self._homes:
            self._homes.popitem()[1].future.release()

    def _logged(
        self, method: Callable[..., Any], arguments: tuple[Any, ...], is_lasting: bool = False
    ) -> Message:
        request = pickle.dumps((method, arguments))
        self._of_round.append((is_lasting, request))
        self._number += 1
        return Message([request], self._number - 1, self._number, False, FAN_OUT)

    def _make_absent(self) -> list[int]:
        """Make the shards that have no home, and wait for all that are new; returns any lost meanwhile."""
        if absent := [index for index in range(len(self._tasks)) if index not in self._homes]:
            self._make(absent)
        if futures := [self._homes[index].future for index in self._behind]:
            try:
                self._cluster.gather(futures, self._check_builders)
            except _StalledError as stalled:
                return stalled.indices
        return []

    def _catch_up(self, message: Message) -> list[int]:
        """Replay the log to the new shards; returns any lost meanwhile."""
        if not self._behind:
            return []
        log = [*self._lasting, *(request for _, request in self._of_round)]
        lost = self._indices(self._send(sorted(self._behind), message._replace(requests=log, since=0)).lost)
        self._behind = set(lost)
        return lost

    def _make(self, indices: list[int]) -> None:
        threads = self._cluster.workers()
        load = Counter(home.worker for home in self._homes.values())
        for index, task in zip(
            indices, self._resolve([self._tasks[index] for index in indices]), strict=True
        ):
            worker = min(threads, key=lambda address: (load[address] + 1) / threads[address])
            load[worker] += 1
            key = f"sapwood-shard-{uuid.uuid4().hex}"
            arguments = (key, sapwood.__version__, task.function, *task.parts)
            future = self._cluster.client.submit(keep, *arguments, key=key, workers=[worker], priority=1)
            self._homes[index] = _Home(worker, future)
            self._behind.add(index)

    def _check_builders(self) -> None:
        """A task that is tied to a worker would wait for good if that one left, or paused for memory."""
        running, homes = self._cluster.workers(), self._homes
        waiting = [index for index in self._behind if homes[index].future.status != "finished"]
        if stalled := [index for index in waiting if homes[index].worker not in running]:
            raise _StalledError(stalled)

    def _send(self, indices: Sequence[int], message: Message) -> Reply:
        keys = defaultdict(list)
        for index in indices:
            keys[self._homes[index].worker].append(self._homes[index].future.key)

        def check() -> None:
            if self._departed():
                raise ConnectionError("a worker left")

        return self._cluster.wait(lambda: send(self._cluster.client.rpc, list(keys.items()), message), check)

    def _departed(self) -> list[int]:
        members = self._cluster.members()
        return [index for index, home in self._homes.items() if home.worker not in members]

    def _indices(self, keys: list[str]) -> list[int]:
        return [index for index, home in self._homes.items() if home.future.key in keys] if keys else []

    def _answers(self, reply: Reply) -> list[Any]:
        if reply.total is not None:
            return [reply.total]
        return [
            pickle.loads(reply.answers[self._homes[index].future.key]) for index in range(len(self._tasks))
        ]

    def _failure(self, error: OSError) -> ClusterError:
        return ClusterError(
            f"The workers have been out of reach for {self._cluster.timeout:g} seconds ({error}); "
            "run the driver where it can connect to each of them, as well as to the scheduler."
        )


class _StalledError(Exception):
    def __init__(self, indices: list[int]) -> None:
        self.indices = indices
