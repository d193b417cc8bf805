"""Training rows wherever they are. A learner that sees them only through a Source cannot depend on
how they are divided, provided that what it reduces ignores order."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.labels import Labels
from sapwood.data.split import Ordering
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema
from sapwood.table.target import Target

Result = TypeVar("Result")
Member = TypeVar("Member")
Member_co = TypeVar("Member_co", covariant=True)
Arguments = ParamSpec("Arguments")


class Batch(NamedTuple):
    """Consecutive rows, from row `first_row` of the whole table. With one target, `labels.y` is a vector."""

    features: Encoded
    labels: Labels
    fold_ids: np.ndarray
    first_row: int

    def positions_of(self, rows: np.ndarray) -> np.ndarray:
        """Where those of these rows of the whole table that are in the batch stand in it."""
        own = rows - self.first_row
        return np.asarray(own[(own >= 0) & (own < len(self.labels))])

    def between(self, start: int, stop: int) -> "Batch":
        """The rows that lie in a range of the whole table."""
        own = slice(max(start - self.first_row, 0), min(stop - self.first_row, len(self.labels)))
        if own.stop - own.start == len(self.labels):
            return self
        return Batch(
            self.features.take(own), self.labels.take(own), self.fold_ids[own], self.first_row + own.start
        )


ShardMaker = Callable[[Iterable[Batch], int, int], Member]
"""Makes a shard from consecutive batches, their total number of rows, and the threads that it may use."""


class Shards(Protocol[Member_co]):
    """Objects that between them hold all rows. A request is one of their class's methods, with arguments.

    A lost shard is rebuilt by repeating every `update`, and the other requests since `start_round`.
    """

    @property
    def is_remote(self) -> bool: ...

    @property
    def only(self) -> Member_co | None:
        """The shard itself, where there is just one and it is in this process."""

    def call(
        self,
        method: Callable[Concatenate[Member_co, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Result]:
        """Each shard's answer, in the order of their rows."""

    def partial_sums(
        self,
        method: Callable[Concatenate[Member_co, Arguments], np.ndarray],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[np.ndarray]:
        """Arrays that add up to the sum of the answers; a cluster adds them on the way."""

    def update(
        self,
        method: Callable[Concatenate[Member_co, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Result]:
        """A request whose effect outlasts the round."""

    def start_round(self) -> None: ...

    def close(self) -> None: ...


class Source(Protocol):
    @property
    def schema(self) -> Schema: ...
    @property
    def targets(self) -> tuple[Target, ...]: ...
    @property
    def target(self) -> Target:
        """The first target."""

    @property
    def n_rows(self) -> int: ...
    @property
    def ordering(self) -> Ordering: ...
    @property
    def time_column(self) -> int | None: ...
    @property
    def is_sparse(self) -> bool: ...

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`function` of every batch, merged in order."""

    def shards(self, make: ShardMaker[Member], n_shards: int, n_threads: int) -> Shards[Member]:
        """Shards of all rows; `n_shards` is what would suit one machine."""


def rows_by_class(source: Source) -> np.ndarray:
    return source.reduce(functools.partial(_rows_by_class, source.target.n_classes), operator.add)


def _rows_by_class(n_classes: int, batch: Batch) -> np.ndarray:
    return np.bincount(batch.labels.y, minlength=n_classes)


@dataclass(frozen=True)
class ThreadShards(Generic[Member]):
    members: list[Member]
    is_remote = False

    @property
    def only(self) -> Member | None:
        return self.members[0] if len(self.members) == 1 else None

    def call(
        self,
        method: Callable[Concatenate[Member, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Result]:
        if len(self.members) == 1:
            return [method(self.members[0], *args, **kwargs)]
        return thread_map(lambda shard: method(shard, *args, **kwargs), self.members, len(self.members))

    partial_sums = update = call

    def start_round(self) -> None:
        """Threads are never lost, so no requests are kept."""

    def close(self) -> None:
        self.members.clear()


@dataclass(frozen=True, eq=False)
class MemorySource:
    """A dataset, and the fields of its `Split`."""

    dataset: Dataset
    fold_ids: np.ndarray
    ordering: Ordering = "rows"
    time_column: int | None = None

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.dataset.targets

    @property
    def target(self) -> Target:
        return self.targets[0]

    @property
    def n_rows(self) -> int:
        return len(self.fold_ids)

    @property
    def is_sparse(self) -> bool:
        return self.dataset.features.is_sparse

    def batch(self) -> Batch:
        labels = self.dataset.labels
        return Batch(
            self.dataset.features, labels.of_target(0) if len(self.targets) == 1 else labels, self.fold_ids, 0
        )

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return function(self.batch())

    def shards(self, make: ShardMaker[Member], n_shards: int, n_threads: int) -> Shards[Member]:
        ranges = row_ranges(self.n_rows, -(-self.n_rows // n_shards))

        def make_one(bounds: tuple[int, int]) -> Member:
            return make(
                [self.batch().between(*bounds)], bounds[1] - bounds[0], max(1, n_threads // len(ranges))
            )

        return ThreadShards(thread_map(make_one, ranges, n_threads))
