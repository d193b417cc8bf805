"""A Source that reads its parts again for every pass, and keeps none of them."""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from sapwood.data.dataset import DatasetOptions
from sapwood.data.labels import Labels
from sapwood.data.parts import Part, Parts, Task, naming_faults
from sapwood.data.roles import Roles
from sapwood.data.scan import PartitionInfo, Rows, Scan, scan_parts
from sapwood.data.source import Batch, ShardMaker, Shards
from sapwood.data.split import Ordering
from sapwood.data.summaries import merge_summaries
from sapwood.learn.encoders.text import Relabel, TextEncoder, fit_text_encoder
from sapwood.runtime.threads import row_ranges, stop_if_cancelled
from sapwood.table.encoding import encode
from sapwood.table.frames import RawTable
from sapwood.table.inference import (
    Hints,
    Summary,
    may_merge,
    merged_values,
    schema_from,
    summarise,
    warn_of_merged,
)
from sapwood.table.offsets import total_offset
from sapwood.table.schema import Schema
from sapwood.table.target import Target

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class StreamSource:
    scan: Scan
    schema: Schema
    monotonic: np.ndarray
    text: TextEncoder | None = None
    is_sparse = False

    @property
    def target(self) -> Target:
        return self.scan.infos[0].target

    @property
    def targets(self) -> tuple[Target, ...]:
        return (self.target,)

    @property
    def n_rows(self) -> int:
        return self.scan.n_rows

    @property
    def ordering(self) -> Ordering:
        return self.scan.infos[0].roles.ordering

    @property
    def time_column(self) -> int | None:
        time, columns = self.scan.infos[0].roles.time, self.schema.columns
        return next((at for at in self.schema.used if columns[at].name == time), None)

    def reduce(
        self, function: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        parts, infos = self.scan
        return functools.reduce(
            merge,
            parts.map(functools.partial(_apply, function, self.schema, self.text, own) for own in infos),
        )

    def shards(self, make: ShardMaker[Result], n_shards: int, n_threads: int) -> Shards[Result]:
        """Equal shards, however uneven the parts; a part that two shards share is read by both."""
        parts, infos = self.scan
        count, threads_each = parts.executor.plan_shards(self.n_rows, n_shards, n_threads)
        starts, tasks = [info.first_row for info in infos], []
        for start, stop in row_ranges(self.n_rows, -(-self.n_rows // count)):
            own = slice(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop))
            build = functools.partial(
                _make_shard, make, self.schema, self.text, infos[own], start, stop, threads_each
            )
            tasks.append(Task(build, parts.members[own]))
        return parts.executor.shards(tasks)


def open_source(
    parts: Parts, roles: Roles, options: DatasetOptions, seed: int, relabel: Relabel
) -> StreamSource:
    """Check the rows and infer their schema, as `make_dataset` would if they were one table."""
    names = list(roles.features)
    hints = options.hints(names, roles.by_argument)
    parts, infos = scan = scan_parts(
        parts, roles, options.classify, options.class_weight, seed, options.pos_label
    )
    each = parts.map(functools.partial(_summarise, hints, info) for info in infos)
    summaries = merge_summaries(zip(parts.names, each, strict=True), names, hints)
    schema = schema_from(names, summaries, hints)
    monotonic = options.score_directions(schema, infos[0].target)
    if wide := [position for position in schema.used if may_merge(summaries[position])]:
        lost = np.sum(
            list(parts.map(functools.partial(_merged, schema, wide, info) for info in infos)), axis=0
        )
        for position, count in zip(wide, lost.tolist(), strict=True):
            warn_of_merged(schema.columns[position], count)
    source = StreamSource(scan, schema, monotonic)
    if not schema.text_columns:
        return source
    text = fit_text_encoder(source, relabel)
    return replace(source, schema=text.schema, text=text)


def _read(info: PartitionInfo, part: Part) -> tuple[RawTable, Rows]:
    rows, names = info.rows_of(part.read(info.roles.columns)), list(info.roles.features)
    return RawTable((rows.table.n_rows, len(names)), rows.table.column, names), rows


def _summarise(hints: Hints, info: PartitionInfo, part: Part) -> list[Summary]:
    return summarise(_read(info, part)[0], hints)


def _merged(schema: Schema, positions: list[int], info: PartitionInfo, part: Part) -> list[int]:
    table = _read(info, part)[0]
    return [merged_values(schema.columns[position], table.column(position)) for position in positions]


def _batch(schema: Schema, text: TextEncoder | None, info: PartitionInfo, part: Part) -> Batch:
    table, rows = _read(info, part)
    features, fold_ids = encode(schema, table, quiet=True, lazy=True), info.fold_ids_of(rows)
    if text is not None:
        features = text.encoded(features, fold_ids)
    offset = total_offset(features, {}) if schema.offsets else None
    return Batch(
        features, Labels(rows.y, rows.weight, offset, **info.inputs_of(rows)), fold_ids, info.first_row
    )


def _apply(
    function: Callable[[Batch], Result],
    schema: Schema,
    text: TextEncoder | None,
    info: PartitionInfo,
    part: Part,
) -> Result:
    return function(_batch(schema, text, info, part))


def _make_shard(
    make: ShardMaker[Result],
    schema: Schema,
    text: TextEncoder | None,
    infos: Sequence[PartitionInfo],
    start: int,
    stop: int,
    n_threads: int,
    *parts: Part,
) -> Result:
    def batches() -> Iterator[Batch]:
        for info, part in zip(infos, parts, strict=True):
            stop_if_cancelled()
            yield naming_faults(info.name, functools.partial(_batch, schema, text, info), part).between(
                start, stop
            )

    return make(batches(), stop - start, n_threads)
