"""Counting every part's rows and classes, so that each can number its rows as one table would."""

import functools
import zlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.classes import ClassTotals, count_classes, merge_totals, require_weighted_class
from sapwood.data.labels import ROW_INPUTS, read_row_inputs, value_ranks
from sapwood.data.parts import Part, Parts
from sapwood.data.roles import Roles
from sapwood.data.split import fold_ids_by_row, split_by
from sapwood.data.weights import no_weight_error, part_weights, weighted_rows
from sapwood.runtime.errors import DataError
from sapwood.table.columns import Categorical, Numbers, RawColumn, check_present
from sapwood.table.frames import RawTable, as_column, as_table
from sapwood.table.target import (
    Target,
    check_complete,
    classes_of,
    codes_among,
    numbers_of,
)


class Rows(NamedTuple):
    """A part's rows that have a weight. The table's first columns are the features."""

    table: RawTable
    y: np.ndarray
    weight: np.ndarray | None


@dataclass(frozen=True, eq=False)
class PartitionInfo:
    """What one part must know of the whole table.

    `earlier` counts the rows (of each class) in the parts before it. `fold_ids` has one for each of the
    part's distinct groups or times, and `digest` tells whether its targets are still those first read.
    """

    name: str
    roles: Roles
    target: Target
    class_weights: np.ndarray | None
    seed: int
    first_row: int
    n_rows: int
    earlier: np.ndarray
    digest: int
    fold_ids: np.ndarray | None = None
    query_codes: np.ndarray | None = None  # for each of the part's distinct queries

    def rows_of(self, frame: Any) -> Rows:
        table, weight = _weighted(self.roles, frame)
        column = _column(table, self.roles.target)
        if _digest(column) != self.digest:
            raise DataError(
                "The rows changed between two readings. Files must stay as they are "
                "during training, and a DataFrame that is shuffled or sampled must be persisted first."
            )
        classes = self.target.classes
        y = numbers_of(column) if classes is None else codes_among(classes, column)
        if self.class_weights is None:
            return Rows(table, y, weight)
        factors = self.class_weights[y]
        kept, weight = weighted_rows(factors if weight is None else weight * factors)
        return Rows(table, y, weight) if kept is None else Rows(table.take(kept), y[kept], weight)

    def inputs_of(self, rows: Rows) -> dict[str, np.ndarray]:
        """The rows' `ROW_INPUTS`, as arguments for `Labels`."""
        named = self.roles.by_argument
        inputs = read_row_inputs(
            {name: named.get(name) for name in ROW_INPUTS if name != "query"}, rows.table
        )
        if self.query_codes is not None:  # a query's code depends on the other parts' queries
            inputs["query"] = self.query_codes[self.queries_in(rows)[1]]
        return inputs

    def queries_in(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        assert self.roles.query is not None
        return _distinct(_column(rows.table, self.roles.query), "query")

    def fold_ids_of(self, rows: Rows) -> np.ndarray:
        if self.fold_ids is not None:
            return np.asarray(self.fold_ids[self.distinct_in(rows)[1]])
        classes = None if self.target.classes is None else rows.y
        return fold_ids_by_row(self.n_rows, self.seed, classes, self.earlier)

    def distinct_in(self, rows: Rows) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The distinct groups, times or pairs of the two, by noun, and each row's position among them."""
        names = {"group": self.roles.kept_whole, "time": self.roles.time}
        found = {
            noun: _distinct(_column(rows.table, name), noun)
            for noun, name in names.items()
            if name is not None
        }
        if len(found) == 1:
            [(noun, (values, positions))] = found.items()
            return {noun: values}, positions
        (groups, group_of), (times, time_of) = found.values()
        pairs, positions = np.unique(group_of * len(times) + time_of, return_inverse=True)
        return {"group": groups[pairs // len(times)], "time": times[pairs % len(times)]}, positions


def _distinct(column: RawColumn, noun: str) -> tuple[np.ndarray, np.ndarray]:
    check_present(column, noun)
    if isinstance(column, Categorical):
        used, positions = np.unique(column.codes, return_inverse=True)
        return np.array(column.levels, object)[used], positions
    return np.unique(column.values if isinstance(column, Numbers) else column.to_numpy(), return_inverse=True)


class Scan(NamedTuple):
    """The parts that have rows to learn from, and what each must know of the others."""

    parts: Parts
    infos: list[PartitionInfo]

    @property
    def n_rows(self) -> int:
        return self.infos[-1].first_row + self.infos[-1].n_rows


class _Count(NamedTuple):
    n_given: int
    n_rows: int
    digest: int = 0
    totals: ClassTotals | None = None


def scan_parts(
    parts: Parts, roles: Roles, classify: bool, class_weight: Any, seed: int, pos_label: Any = None
) -> Scan:
    """Read the target and the weights, and then the groups or times if there are any."""
    counts = list(parts.map_all(functools.partial(_count, roles, classify, class_weight)))
    if not (filled := [at for at, count in enumerate(counts) if count.n_rows]):
        if any(count.n_given for count in counts):
            raise no_weight_error()
        raise DataError("The table has no rows to learn from.")
    parts, counts = parts.take(filled), [counts[at] for at in filled]
    target, factors, rows = Target(roles.target), None, np.array([[count.n_rows] for count in counts])
    if classify:
        totals, rows = merge_totals([count.totals for count in counts if count.totals is not None])
        target = totals.target(roles.target)
        if class_weight is not None:
            require_weighted_class(factors := totals.factors(class_weight))
            rows = rows * (factors > 0)
    sizes, earlier = rows.sum(axis=1), np.cumsum(rows, axis=0) - rows
    filled, starts = np.flatnonzero(sizes).tolist(), np.cumsum(sizes) - sizes
    target = target.with_pos_label(pos_label)
    infos = [
        PartitionInfo(
            parts.names[at],
            roles,
            target,
            factors,
            seed,
            int(starts[at]),
            int(sizes[at]),
            earlier[at],
            counts[at].digest,
        )
        for at in filled
    ]
    parts = parts.take(filled)
    infos = infos if roles.query is None else _with_query_codes(parts, infos)
    return Scan(parts, infos if roles.ordering == "rows" else _with_fold_ids(parts, infos))


def _count(roles: Roles, classify: bool, class_weight: Any, part: Part) -> _Count:
    frame = part.read(roles.without_features().columns)
    table, weight = _weighted(roles, frame)
    if not table.n_rows:
        return _Count(len(frame), 0)
    column = _column(table, roles.target)
    check_complete(column)
    count = _Count(len(frame), table.n_rows, _digest(column))
    if not classify:
        return count
    given = column if table.n_rows == len(frame) else _column(as_table(frame), roles.target)
    return count._replace(totals=count_classes(*classes_of(column), weight, given, class_weight))


def _with_fold_ids(parts: Parts, infos: list[PartitionInfo]) -> list[PartitionInfo]:
    found = list(parts.map(functools.partial(_distinct_counts, info) for info in infos))
    columns = {noun: _joined([values[noun] for values, _ in found]) for noun in found[0][0]}
    repeats, info = np.concatenate([own for _, own in found]), infos[0]
    split = split_by(columns.get("group"), columns.get("time"), info.roles.gap, info.seed, repeats)
    each = np.split(split.fold_ids, np.cumsum([len(own) for _, own in found])[:-1])
    return [replace(info, fold_ids=own) for info, own in zip(infos, each, strict=True)]


def _with_query_codes(parts: Parts, infos: list[PartitionInfo]) -> list[PartitionInfo]:
    found = list(parts.map(functools.partial(_distinct_queries, info) for info in infos))
    each = np.split(value_ranks(_joined(found)), np.cumsum(list(map(len, found)))[:-1])
    return [replace(info, query_codes=own) for info, own in zip(infos, each, strict=True)]


def _distinct_queries(info: PartitionInfo, part: Part) -> np.ndarray:
    return info.queries_in(info.rows_of(part.read(info.roles.without_features().columns)))[0]


def _distinct_counts(info: PartitionInfo, part: Part) -> tuple[dict[str, np.ndarray], np.ndarray]:
    values, positions = info.distinct_in(info.rows_of(part.read(info.roles.without_features().columns)))
    return values, np.bincount(positions)


def _weighted(roles: Roles, frame: Any) -> tuple[RawTable, np.ndarray | None]:
    table = as_table(frame)
    kept, weight = weighted_rows(None if roles.weight is None else part_weights(frame[roles.weight]))
    return table if kept is None else table.take(kept), weight


def _column(table: RawTable, name: str) -> RawColumn:
    return table.column((table.names or []).index(name))


def _joined(values: list[np.ndarray]) -> RawColumn:
    return as_column(np.concatenate(values), "y")


def _digest(column: RawColumn) -> int:
    if isinstance(column, Categorical):
        marks = np.array([*(zlib.crc32(repr(level).encode()) for level in column.levels), 0], np.uint32)
        return zlib.crc32(marks[column.codes].tobytes())
    return zlib.crc32((column.values if isinstance(column, Numbers) else column.ticks).tobytes())
