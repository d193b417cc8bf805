"""A table in parts, and the executor that works on them: threads here, or a cluster's workers."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from sapwood.data.source import Shards, ThreadShards
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import stop_if_cancelled, thread_map

Result = TypeVar("Result")


class Part(Protocol):
    def read(self, columns: Sequence[str]) -> Any:
        """These columns, in this order, as a frame."""


class Task(NamedTuple):
    """`function(*parts)`, to be called wherever the parts can be read. Both must pickle."""

    function: Callable[..., Any]
    parts: Sequence[Any] = ()

    def __call__(self) -> Any:
        stop_if_cancelled()
        return self.function(*self.parts)


class Executor(Protocol):
    def map(self, tasks: Iterable[Task]) -> Iterator[Any]:
        """The results in order, with few of them waiting here at a time."""

    def plan_shards(self, n_rows: int, n_shards: int, n_threads: int) -> tuple[int, int]:
        """How many shards suit this executor and the threads of each, given what would suit one machine."""

    def shards(self, tasks: Sequence[Task]) -> Shards[Any]:
        """The tasks' results, kept where they were made."""


@dataclass(frozen=True)
class ThreadExecutor:
    n_threads: int

    def map(self, tasks: Iterable[Task]) -> Iterator[Any]:
        pending = iter(tasks)
        while some := list(itertools.islice(pending, self.n_threads)):
            yield from thread_map(Task.__call__, some, self.n_threads)

    def plan_shards(self, n_rows: int, n_shards: int, n_threads: int) -> tuple[int, int]:
        return n_shards, max(1, n_threads // n_shards)

    def shards(self, tasks: Sequence[Task]) -> Shards[Any]:
        return ThreadShards(thread_map(Task.__call__, tasks, self.n_threads))


@dataclass(frozen=True)
class Parts:
    """Each member is a Part, or something that its executor turns into one.

    `names` are for messages. A table in memory is one part, whose name is empty.
    """

    members: Sequence[Any]
    names: Sequence[str]
    executor: Executor

    def map(self, jobs: Iterable[Callable[[Part], Result]]) -> Iterator[Result]:
        """Each job's result on the part in its position."""
        each = zip(jobs, self.members, self.names, strict=True)
        tasks = [Task(functools.partial(naming_faults, name, job), [part]) for job, part, name in each]
        for done, result in enumerate(self.executor.map(tasks), 1):
            if self.names[done - 1]:
                progress.report("Reading", done, len(tasks))
            yield result

    def map_all(self, job: Callable[[Part], Result]) -> Iterator[Result]:
        return self.map([job] * len(self.members))

    def take(self, positions: Sequence[int]) -> "Parts":
        return Parts(
            [self.members[at] for at in positions], [self.names[at] for at in positions], self.executor
        )


def naming_faults(name: str, job: Callable[[Part], Result], part: Part) -> Result:
    try:
        return job(part)
    except DataError as error:
        if not name:
            raise
        raise DataError(f"In {name}: {error}") from None
