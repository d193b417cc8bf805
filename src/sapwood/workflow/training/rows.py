"""The rows that `train` learns from: parts that are read again for each pass, or one part in memory."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from sapwood.data.parts import Parts, ThreadExecutor
from sapwood.data.roles import ROLES, Roles
from sapwood.data.scan import PartitionInfo, scan_parts
from sapwood.estimators.families import fit_takes
from sapwood.estimators.streaming import Streaming, fit_parts
from sapwood.files.cells.text import CELLS
from sapwood.runtime.errors import SettingError, unwarned
from sapwood.runtime.seeds import uniforms_of
from sapwood.workflow.examples import Examples, concatenate_examples
from sapwood.workflow.frontend import option
from sapwood.workflow.memory import check_trees_fit
from sapwood.workflow.training.holdout import ScoringSplit
from sapwood.workflow.training.parts import (
    Cells,
    Guide,
    GuidedPart,
    HeldPart,
    MaskedPart,
    TablePart,
    TrainingPart,
    fold_ids_of,
)
from sapwood.workflow.training.trainable import Trainable

if TYPE_CHECKING:
    from sapwood.distributed.cluster import Cluster

Result = TypeVar("Result")

_LABELS_SAMPLED = 1_000_000


@dataclass(frozen=True)
class TrainingRows:
    """`table_roles` name the table's own columns; `roles` may also name those that guides made.

    `columns` are all that the parts offer. A `cluster` grows the trees of rows that are held.
    A fit sees the `flattened` features as constants.
    """

    parts: Parts
    columns: tuple[str, ...]
    roles: Roles
    table_roles: Roles
    task: str
    n_rows: int
    cluster: "Cluster | None" = None
    flattened: tuple[str, ...] = ()

    @classmethod
    def of(cls, examples: Examples, task: str) -> "TrainingRows":
        """The examples' targets and roles, without features. Their positions count from 0 again."""
        by_role = {role: cells.alias(role) for role, cells in examples.by_role.items()}
        roles = Roles((), "target").naming({role: role for role in by_role})
        parts = held_parts([examples.y.alias("target"), *by_role.values()])
        return cls(parts, tuple(roles.columns), roles, roles, task, len(examples))

    def __len__(self) -> int:
        return self.n_rows

    @property
    def is_held(self) -> bool:
        return isinstance(self.parts.members[0], HeldPart)

    def through(self, views: Iterable[TablePart]) -> "TrainingRows":
        """With a view of each part in its place. In memory it is read at once, and so only once."""
        members = [HeldPart(view.cells(self.columns)) if self.is_held else view for view in views]
        return replace(self, parts=replace(self.parts, members=members))

    def scan(self, columns: Sequence[str], job: Callable[[Examples], Result]) -> list[Result]:
        """The job's result for each part, with these columns as the features. The job must pickle."""
        return list(self.parts.map_all(functools.partial(_on_examples, columns, self.roles, job)))

    def at_hand(self) -> Examples:
        """All the rows if they are held, and else a large sample of them without features."""
        if self.is_held:
            return self.scan(self.roles.features, functools.partial(_sample, 1.0))[0]
        draw = functools.partial(_sample, _LABELS_SAMPLED / self.n_rows)
        return concatenate_examples(replace(self, roles=self.table_roles).scan((), draw))

    def guided(self, guides: Mapping[str, Guide | None]) -> "TrainingRows":
        """The same rows with another "group" or "time" for their splits to follow; None takes one away."""
        rows = replace(self, roles=self.roles.naming(dict.fromkeys(guides)))
        for role, guide in guides.items():
            if guide is not None:
                # No table has a name with this character. An earlier guide may still mark held-out rows.
                name = f"\0{role} {len(rows.columns)}"
                rows = replace(rows, columns=(*rows.columns, name), roles=rows.roles.naming({role: name}))
                rows = rows.through(
                    GuidedPart(part, name, guide, self.table_roles) for part in rows.parts.members
                )
        return rows

    def split(self, split: ScoringSplit) -> "tuple[TrainingRows, Examples] | None":
        """The rows to train on and those to score on, or None if either would be empty."""
        with unwarned():  # the fit on all rows says what is odd about the classes
            parts, infos = scan_parts(self.parts, self.roles, self.task == "classification", None, split.seed)
        sides = list(parts.map(functools.partial(_sides, split, info) for info in infos))
        scored = concatenate_examples([side.scored for side in sides])
        n_training = sum(side.n_training for side in sides)
        if not (len(scored) and n_training):
            return None
        # With one group or one time left, inner splits can only go by rows.
        left = {role: pl.concat([side.values[role] for side in sides]) for role in sides[0].values}
        roles = self.roles.naming({role: None for role, values in left.items() if values.n_unique() < 2})
        views = (
            TrainingPart(part, info, split.holdout) for part, info in zip(parts.members, infos, strict=True)
        )
        return replace(self, parts=parts, roles=roles, n_rows=n_training).through(views), scored

    def gathered(self, seed: int) -> "GatheredRows":
        with unwarned():
            parts, infos = scan_parts(self.parts, self.roles, self.task == "classification", None, seed)
        pieces, fold_ids = zip(
            *parts.map(functools.partial(_with_fold_ids, info) for info in infos), strict=True
        )
        rows, ends = replace(self, parts=parts), np.cumsum([info.n_rows for info in infos])
        return GatheredRows(rows, concatenate_examples(pieces), np.concatenate(fold_ids), ends)

    def using(self, columns: Collection[str]) -> "TrainingRows":
        """Held rows whose other features are constant, so that any setting that names them still holds."""
        needed = {*columns, self.roles.offset, self.roles.exposure}
        return replace(self, flattened=tuple(name for name in self.roles.features if name not in needed))

    def fit(self, estimator: Trainable) -> None:
        # A survival model's `time` is its target, and its own splits follow no other.
        roles = self.roles if self.roles.event is None else replace(self.roles, time=None)
        if not self.is_held:
            fit_parts(cast(Streaming, estimator), self.parts, roles)
            return
        examples = replace(self, roles=roles).at_hand()
        if self.flattened:
            constants = [examples.X[name].new_from_index(0, len(examples)) for name in self.flattened]
            examples = replace(examples, X=examples.X.with_columns(constants))
        check_trees_fit(estimator, self.task, examples.X)
        arguments = _arguments_for(estimator, examples, roles)
        if self.cluster is None:
            estimator.fit(examples.X, examples.y, sample_weight=examples.weights, **arguments)
        else:
            from sapwood.distributed.fitting import fit_trees

            fit_trees(self.cluster, estimator, examples.X, examples.y, examples.weights, **arguments)


class GatheredRows(NamedTuple):
    """All the `rows` in memory, as `examples`, with their fold ids and where each part ends."""

    rows: TrainingRows
    examples: Examples
    fold_ids: np.ndarray
    ends: np.ndarray

    def where(self, mask: np.ndarray) -> TrainingRows:
        """Some rows to fit on, which are streamed if the table is."""
        rows, by_role = self.rows, self.examples.by_role
        # With one group or one time left, inner splits can only go by rows.
        spent = [
            role
            for role in by_role
            if ROLES[role].guides_splits and by_role[role].filter(mask).n_unique() < 2
        ]
        views = map(MaskedPart, cast(list[TablePart], rows.parts.members), np.split(mask, self.ends[:-1]))
        return replace(rows, roles=rows.roles.naming(dict.fromkeys(spent)), n_rows=int(mask.sum())).through(
            views
        )


def held_parts(columns: Sequence[pl.Series]) -> Parts:
    cells = Cells({cells.name: cells for cells in columns}, np.arange(len(columns[0])))
    return Parts([HeldPart(cells)], [""], ThreadExecutor(1))


def _arguments_for(estimator: Trainable, examples: Examples, roles: Roles) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for role, cells in examples.by_role.items():
        if fit_takes(estimator, ROLES[role].argument):
            arguments[ROLES[role].argument] = cells.name if ROLES[role].is_in_model else cells
        elif role != "weight" and not ROLES[role].guides_splits:
            raise SettingError(f"{type(estimator).__name__} cannot use {option(role)}.")
    if roles.gap is not None and "time" in arguments:
        arguments["gap"] = roles.gap
    return arguments


class _Sides(NamedTuple):
    """Of one part. `values` has up to two of the groups, and of the times, that are left to train on."""

    scored: Examples
    n_training: int
    values: dict[str, pl.Series]


def _sides(split: ScoringSplit, info: PartitionInfo, part: Any) -> _Sides:
    roles, cells = info.roles, part.cells(info.roles.columns)
    fold_ids = fold_ids_of(cells, info)
    trains, examples = split.holdout.trains(fold_ids), cells.examples(roles.features, roles)
    values = {
        role: column.alias(CELLS).filter(trains).unique().head(2)
        for role, column in examples.by_role.items()
        if ROLES[role].guides_splits
    }
    return _Sides(examples.where(split.is_scored(fold_ids, info.first_row)), int(trains.sum()), values)


def _with_fold_ids(info: PartitionInfo, part: Any) -> tuple[Examples, np.ndarray]:
    cells = part.cells(info.roles.columns)
    return cells.examples(info.roles.features, info.roles), fold_ids_of(cells, info)


def _on_examples(
    features: Sequence[str], roles: Roles, job: Callable[[Examples], Result], part: Any
) -> Result:
    return job(part.labelled(features, roles).examples(features, roles))


def _sample(share: float, rows: Examples) -> Examples:
    return rows if share >= 1 else rows.where(uniforms_of(0, rows.positions) < share)
