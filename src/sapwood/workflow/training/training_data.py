"""What `train` learns from. A table in memory and streamed files differ only in how they become parts."""

import functools
import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from sapwood.data.parts import Executor, Parts
from sapwood.data.roles import ROLES, Roles
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.formats.columnar import chunks_of, column_names
from sapwood.files.source import ReadOptions
from sapwood.model.facts import TrainingFacts
from sapwood.runtime.errors import DataError
from sapwood.runtime.limits import MAX_CLASSES
from sapwood.workflow.events import check_statuses
from sapwood.workflow.examples import Dropped, Examples, concatenate_examples, usable_rows
from sapwood.workflow.sentinels import extremes_of, refuse_sentinel
from sapwood.workflow.tables import InputFile, no_rows_error, record_file
from sapwood.workflow.targets import choose_task, distinct_values, is_duration, markers_in, plain_target
from sapwood.workflow.training.columns import ColumnOptions
from sapwood.workflow.training.ignored import possible_entities, read_ignored
from sapwood.workflow.training.parts import FilePart, UsablePart
from sapwood.workflow.training.rows import TrainingRows, held_parts
from sapwood.workflow.training.sequences import sequence_columns
from sapwood.workflow.training.spool import Spooled

if TYPE_CHECKING:
    from sapwood.distributed.cluster import Cluster


@dataclass(frozen=True)
class TrainingData:
    """`columns` are all of the table's, and `target_read_as` is the target's type as it was read.

    The rows can also be scanned for the `ignored` columns, which no model may see. `n_given` counts
    the table's rows, usable or not.
    """

    rows: TrainingRows
    options: ColumnOptions
    columns: list[str]
    formats: ColumnFormats
    target_read_as: pl.DataType
    ignored: list[str]
    n_given: int

    @property
    def roles(self) -> Roles:
        return self.rows.table_roles

    @property
    def task(self) -> str:
        return self.rows.task

    def segment_columns(self, scored: Examples) -> list[pl.Series]:
        """The cells of these rows in the columns of `by`."""
        found = concatenate_examples(
            self.rows.scan(self.options.by, functools.partial(_cells_at, scored.positions))
        )
        return found.X[np.searchsorted(found.positions, scored.positions)].get_columns()

    def record_in(self, facts: TrainingFacts) -> None:
        """What a model keeps of its table, to read others like it."""
        record_file(facts, self.formats, self.columns)
        for role, spec in ROLES.items():
            if not spec.is_feature:
                facts.set_role_column(role, self.options.by_role.get(role))
        facts.event_value = self.options.event_value
        facts.target_dtype = "duration" if is_duration(self.target_read_as) else None


def load_training(
    table: InputFile,
    options: ColumnOptions,
    reading: ReadOptions,
    is_sequence: bool,
    cluster: "Cluster | None",
) -> TrainingData:
    options, columns = options.as_named_in(table), table.source.frame.columns
    table.require_rows()
    roles = options.roles_among(columns)
    typed = {name: options.read(table, name) for name in columns if options.needs(name)}
    if is_sequence:
        features = pl.DataFrame([typed[name] for name in roles.features])
        roles = replace(roles, features=sequence_columns(features, roles.time))
    ignored = read_ignored(table, possible_entities(table.source, options, reading))
    parts = held_parts([*ignored, *(typed[name] for name in (*roles.columns, *options.by))])
    names, markers = [cells.name for cells in ignored], markers_in(table, typed[roles.target])
    rows, read_as = _usable_rows(parts, roles, names, options, table.reader.formats, markers)
    return TrainingData(
        replace(rows, cluster=cluster),
        options,
        columns,
        table.reader.formats,
        read_as,
        names,
        table.source.frame.height,
    )


def stream_training(table: Spooled, executor: Executor) -> TrainingData:
    options = table.column_options
    roles = options.roles_among(column_names(table.files))
    ignored = [name for name in table.ignored if _is_in_every_file(table, name)]
    labels = [*options.read_as_categories, *ignored]
    labels += [roles.target] if options.task == "classification" else []
    chunks = [
        chunk for chunk in chunks_of(table.files, _offered(roles, ignored, options), labels) if chunk.n_rows
    ]
    if not chunks:
        raise no_rows_error(table.files[0].name)
    starts = itertools.accumulate((chunk.n_rows for chunk in chunks), initial=0)
    members = [
        FilePart(chunk, start, labels, table.markers) for chunk, start in zip(chunks, starts, strict=False)
    ]
    parts = Parts(members, [chunk.name for chunk in chunks], executor)
    rows, read_as = _usable_rows(parts, roles, ignored, options, table.formats, table.target_markers)
    return TrainingData(
        rows, options, table.columns, table.formats, read_as, ignored, sum(chunk.n_rows for chunk in chunks)
    )


def _offered(roles: Roles, ignored: list[str], options: ColumnOptions) -> list[str]:
    return list(dict.fromkeys([*roles.columns, *ignored, *options.by]))


def _cells_at(positions: np.ndarray, rows: Examples) -> Examples:
    return rows.where(np.isin(rows.positions, positions))


def _is_in_every_file(table: Spooled, name: str) -> bool:
    try:
        chunks_of(table.files, [name], [name])
    except DataError:
        return False
    return True


def _usable_rows(
    parts: Parts,
    roles: Roles,
    ignored: list[str],
    options: ColumnOptions,
    formats: ColumnFormats,
    markers: Collection[str],
) -> tuple[TrainingRows, pl.DataType]:
    """The rows that have a target and a weight, with their task; and the target's type as it was read."""
    max_levels = None if len(parts.members) == 1 else MAX_CLASSES + 1  # or they could fill the memory
    surveys = list(parts.map_all(functools.partial(_survey, roles, max_levels)))
    levels, read_as = distinct_values(pl.concat([survey.levels for survey in surveys])), surveys[0].read_as
    dropped = Dropped(*map(sum, zip(*(survey.dropped for survey in surveys), strict=True)))
    dropped.announce(levels, markers)
    chosen = options.task
    if roles.offset is not None and levels.dtype.is_numeric() and len(levels) > 2:
        chosen = chosen or "regression"  # three classes have no single score to offset
    task, dtype = choose_task(levels, dropped.n_left, chosen, read_as)
    extremes = [survey.extremes for survey in surveys]
    refuse_sentinel(roles.target, extremes, dropped.n_left, task, formats.missing)
    if roles.event is not None:
        check_statuses(pl.concat([own for survey in surveys for own in survey.statuses]), options.event_value)
    rows = TrainingRows(parts, tuple(_offered(roles, ignored, options)), roles, roles, task, dropped.n_left)
    return rows.through(
        UsablePart(part, roles, dtype, options.event_value) for part in parts.members
    ), read_as


class _Survey(NamedTuple):
    """Of one part's target."""

    levels: pl.Series
    read_as: pl.DataType
    dropped: Dropped
    extremes: pl.DataFrame
    statuses: list[pl.Series]  # the distinct values of the event, if there is one


def _survey(roles: Roles, max_levels: int | None, part: Any) -> _Survey:
    columns = part.labelled((), roles).columns
    y = plain_target(columns[roles.target])
    is_usable, dropped = usable_rows(y, None if roles.weight is None else columns[roles.weight])
    y, events = y.filter(is_usable), [] if roles.event is None else [columns[roles.event].filter(is_usable)]
    levels, *statuses = (distinct_values(cells)[:max_levels] for cells in (y, *events))
    return _Survey(levels, columns[roles.target].dtype, dropped, extremes_of(y), statuses)
