"""Training rows that are read a chunk at a time (out-of-core training)."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from sapwood.data.parts import Executor, Parts
from sapwood.data.roles import Roles
from sapwood.data.scan import PartitionInfo, scan_parts
from sapwood.data.split import Holdout
from sapwood.estimators.streaming import fit_parts
from sapwood.files.cells.text import CELLS, without_markers
from sapwood.files.formats.parquet import Chunk, chunks_of, column_names
from sapwood.runtime.errors import DataError
from sapwood.runtime.limits import MAX_CLASSES
from sapwood.runtime.seeds import uniforms_of
from sapwood.workflow.examples import Examples, concatenate_examples, warn_of_zero_weights
from sapwood.workflow.tables import as_labels, no_rows_error
from sapwood.workflow.targets import (
    choose_task,
    distinct_values,
    missing_targets,
    plain_target,
    target_as,
    warn_of_missing,
)
from sapwood.workflow.training.holdout import ScoringSplit
from sapwood.workflow.training.spool import Spooled
from sapwood.workflow.training.training_data import Guide, Result, TrainingData, TrainingRows

_LABELS_SAMPLED = 1_000_000


@dataclass(frozen=True)
class UsableChunk:
    """A chunk's rows that have a target and a weight; with `training_only`, none that it holds out.

    `guides` make further columns, by name. `roles` and `by_role` name only the table's own.
    """

    chunk: Chunk
    first_position: int
    roles: Roles
    by_role: dict[str, str]
    labels: Sequence[str]
    markers: Sequence[str] | None
    target_type: pl.DataType | None = None
    training_only: tuple[PartitionInfo, Holdout] | None = None
    guides: dict[str, Guide] = field(default_factory=dict)

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        frame = self.rows(columns)[0]
        return pl.DataFrame([frame[name] for name in columns])

    def rows(self, columns: Sequence[str]) -> tuple[pl.DataFrame, np.ndarray]:
        """These columns and the target and role columns, and each row's position in the whole table."""
        if self.training_only is not None:
            columns = [*columns, *self.training_only[0].roles.without_features().columns]
        guides = {name: guide for name, guide in self.guides.items() if name in columns}
        stored = [own for name in columns for own in (guides[name].columns if name in guides else [name])]
        frame, blank, weightless = self.all_rows(stored)
        rows = np.flatnonzero(~(blank | weightless))
        frame = frame if len(rows) == len(frame) else frame[rows]
        if self.target_type is not None:
            frame = _replaced(frame, target_as(self.target_type, frame[self.roles.target]))
        if guides:
            given = self._as_examples(frame, rows + self.first_position, frame.columns)
            made = [guide(given).alias(name) for name, guide in guides.items()]
            frame = pl.DataFrame([*frame, *made])
        if self.training_only is not None:
            info, holdout = self.training_only
            learns = holdout.trains(info.fold_ids_of(info.rows_of(frame)))
            frame, rows = frame.filter(learns), rows[learns]
        return frame, rows + self.first_position

    def examples(self, features: Sequence[str]) -> Examples:
        return self._as_examples(*self.rows(features), features)

    def _as_examples(self, frame: pl.DataFrame, positions: np.ndarray, features: Sequence[str]) -> Examples:
        return _examples_of(frame, positions, features, self.roles.target, self.by_role)

    def all_rows(self, columns: Sequence[str]) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """Every row; a mask of missing targets; and a mask of the other rows whose weight is zero."""
        roles = self.roles
        stored = self.chunk.read(list(dict.fromkeys([*columns, *roles.without_features().columns])))
        cells = (without_markers(own.alias(CELLS), self.markers).alias(own.name) for own in stored)
        frame = pl.DataFrame([as_labels(own) if own.name in self.labels else own for own in cells])
        frame = _replaced(frame, plain_target(frame[roles.target]))
        blank, weightless = missing_targets(frame[roles.target]), np.zeros(len(frame), bool)
        if roles.weight is not None and frame[roles.weight].dtype != pl.String:
            weights = frame[roles.weight].alias(CELLS).to_physical().cast(pl.Float64, strict=False)
            weightless = weights.eq_missing(0).to_numpy() & ~blank
        return frame, blank, weightless


def stream_training(table: Spooled, executor: Executor) -> TrainingData:
    column_options = table.column_options
    roles = column_options.roles_among(column_names(table.files))
    labels = column_options.read_as_categories
    may_be_text = [*labels, roles.target] if column_options.task == "classification" else labels
    ignored = [name for name in table.ignored if _is_in_every_file(table, name)]
    chunks = chunks_of(table.files, [*roles.columns, *ignored], [*may_be_text, *ignored])
    chunks = [chunk for chunk in chunks if chunk.n_rows]
    if not chunks:
        raise no_rows_error(table.files[0].name)
    starts = itertools.accumulate((chunk.n_rows for chunk in chunks), initial=0)
    members = [
        UsableChunk(chunk, start, roles, column_options.by_role, labels, table.markers)
        for chunk, start in zip(chunks, starts, strict=False)
    ]
    parts = Parts(members, [chunk.name for chunk in chunks], executor)

    found, dtypes, n_missing, n_weightless = zip(*parts.map_all(_scan_target), strict=True)
    levels, n_given = distinct_values(pl.concat(found)), sum(chunk.n_rows for chunk in chunks)
    warn_of_missing(levels, sum(n_missing), n_given, table.target_markers)
    if not (n_rows := n_given - sum(n_missing) - sum(n_weightless)):
        raise DataError("All sample weights are zero, so no row is left to learn from.")
    warn_of_zero_weights(sum(n_weightless))
    task, dtype = choose_task(levels, n_rows, column_options.task, dtypes[0])
    parts = replace(parts, members=[replace(member, target_type=dtype) for member in members])
    rows = StreamedRows(parts, roles, column_options.by_role, task, n_rows)
    return TrainingData(rows, roles, task, column_options, table.columns, table.formats, dtypes[0], ignored)


def _is_in_every_file(table: Spooled, name: str) -> bool:
    try:
        chunks_of(table.files, [name], [name])
    except DataError:
        return False
    return True


@dataclass(frozen=True)
class StreamedRows:
    parts: Parts
    roles: Roles
    by_role: dict[str, str]
    task: str
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def scan(self, columns: Sequence[str], job: Callable[[Examples], Result]) -> list[Result]:
        return list(self.parts.map_all(functools.partial(_on_examples, columns, job)))

    def guided(self, guides: Mapping[str, Guide | None]) -> TrainingRows:
        by_role = {role: name for role, name in self.by_role.items() if role not in guides}
        made = dict(self.parts.members[0].guides)
        for role, guide in guides.items():
            if guide is not None:
                # No table has a name with this character. An earlier guide may still mark held-out rows.
                by_role[role] = f"\0{role} {len(made)}"
                made[by_role[role]] = guide
        members = [replace(member, guides=made) for member in self.parts.members]
        roles = replace(self.roles, groups=by_role.get("group"), time=by_role.get("time"))
        return replace(self, parts=replace(self.parts, members=members), roles=roles, by_role=by_role)

    def split(self, split: ScoringSplit) -> tuple[TrainingRows, Examples] | None:
        parts, infos = scan_parts(self.parts, self.roles, self.task == "classification", None, split.seed)
        held = list(parts.map(functools.partial(_held_out, split, info) for info in infos))
        scoring, n_learning = (
            self._examples([rows for rows, _ in held], self.roles.features),
            sum(count for _, count in held),
        )
        if not (len(scoring) and n_learning):
            return None
        members = [
            replace(own, training_only=(info, split.holdout))
            for own, info in zip(parts.members, infos, strict=True)
        ]
        return replace(self, parts=replace(parts, members=members), n_rows=n_learning), scoring

    def labels(self) -> Examples:
        return concatenate_examples(self.scan((), functools.partial(_sample, _LABELS_SAMPLED / self.n_rows)))

    def fit(self, estimator: Any) -> None:
        is_survival = self.roles.event is not None  # whose own splits do not follow time
        fit_parts(estimator, self.parts, replace(self.roles, time=None) if is_survival else self.roles)

    def _examples(self, found: list[tuple[pl.DataFrame, np.ndarray]], features: Sequence[str]) -> Examples:
        frame = pl.concat([rows for rows, _ in found])
        positions = np.concatenate([positions for _, positions in found])
        return _examples_of(frame, positions, features, self.roles.target, self.by_role)


def _examples_of(
    frame: pl.DataFrame, positions: np.ndarray, features: Sequence[str], target: str, by_role: dict[str, str]
) -> Examples:
    X = pl.DataFrame([frame[name] for name in features])
    return Examples(X, frame[target], {role: frame[name] for role, name in by_role.items()}, positions)


def _on_examples(features: Sequence[str], job: Callable[[Examples], Result], part: Any) -> Result:
    return job(part.examples(features))


def _scan_target(part: Any) -> tuple[pl.Series, pl.DataType, int, int]:
    """The target's distinct values and stored type, and the counts of missing targets and zero weights."""
    frame, missing, weightless = part.all_rows(())
    levels = distinct_values(frame[part.roles.target].filter(~(missing | weightless)))
    dtype = replace(part.chunk, n_rows=0).read([part.roles.target]).dtypes[0]
    return levels.head(MAX_CLASSES + 1), dtype, int(missing.sum()), int(weightless.sum())


def _held_out(
    split: ScoringSplit, info: PartitionInfo, part: Any
) -> tuple[tuple[pl.DataFrame, np.ndarray], int]:
    """The rows to score, and how many there are to learn from."""
    frame, positions = part.rows(info.roles.columns)
    fold_ids = info.fold_ids_of(info.rows_of(frame))
    is_scored = split.is_scored(fold_ids, info.first_row)
    return (frame.filter(is_scored), positions[is_scored]), int(split.holdout.trains(fold_ids).sum())


def _sample(share: float, rows: Examples) -> Examples:
    return rows.where(uniforms_of(0, rows.positions) < share)


def _replaced(frame: pl.DataFrame, cells: pl.Series) -> pl.DataFrame:
    return frame.replace_column(frame.get_column_index(cells.name), cells)
