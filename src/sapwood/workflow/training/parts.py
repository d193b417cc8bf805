"""A part of the training table, and the views of it that drop rows or add a column.

A view does its work whenever it is read, so a streamed table is never held. Each must pickle.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from sapwood.data.roles import Roles
from sapwood.data.scan import PartitionInfo
from sapwood.data.split import Holdout
from sapwood.files.cells.text import CELLS, without_markers
from sapwood.files.formats.columnar import Chunk
from sapwood.workflow.events import as_events
from sapwood.workflow.examples import Examples, usable_rows
from sapwood.workflow.tables import as_labels
from sapwood.workflow.targets import plain_target, target_as


class Guide(Protocol):
    """Makes the groups or the times that `train` found, from any rows that have these `columns`."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def __call__(self, rows: Examples) -> pl.Series: ...


class Cells(NamedTuple):
    """Columns by name, and each row's position in the whole table."""

    columns: dict[str, pl.Series]
    positions: np.ndarray

    def where(self, mask: np.ndarray) -> "Cells":
        if mask.all():
            return self
        kept = pl.DataFrame(list(self.columns.values())).filter(mask)
        return Cells({cells.name: cells for cells in kept}, self.positions[mask])

    def having(self, cells: pl.Series) -> "Cells":
        return self._replace(columns=self.columns | {cells.name: cells})

    def frame(self, names: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame([self.columns[name] for name in names])

    def examples(self, features: Sequence[str], roles: Roles) -> Examples:
        by_role = {role: self.columns[name] for role, name in roles.by_role.items()}
        return Examples(self.frame(features), self.columns[roles.target], by_role, self.positions)


class TablePart(ABC):
    @abstractmethod
    def cells(self, names: Sequence[str]) -> Cells:
        """At least these columns."""

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.cells(columns).frame(columns)

    def labelled(self, names: Sequence[str], roles: Roles) -> Cells:
        """At least these columns, the target and the roles' columns."""
        return self.cells(list(dict.fromkeys([*names, *roles.without_features().columns])))


@dataclass(frozen=True, eq=False)
class HeldPart(TablePart):
    held: Cells

    def cells(self, names: Sequence[str]) -> Cells:
        return self.held._replace(columns={name: self.held.columns[name] for name in names})


@dataclass(frozen=True, eq=False)
class FilePart(TablePart):
    """`labels` are read as categories, and `markers` as missing."""

    chunk: Chunk
    first_position: int
    labels: Collection[str]
    markers: Sequence[str] | None

    def cells(self, names: Sequence[str]) -> Cells:
        columns = {}
        for stored in self.chunk.read(names):
            cells = without_markers(stored.alias(CELLS), self.markers).alias(stored.name)
            columns[cells.name] = as_labels(cells) if cells.name in self.labels else cells
        return Cells(columns, self.first_position + np.arange(self.chunk.n_rows))


@dataclass(frozen=True, eq=False)
class UsablePart(TablePart):
    """The rows that have a target and a weight, with the target in the type that its estimator takes."""

    part: TablePart
    roles: Roles
    target_type: pl.DataType
    event_value: str | None

    def cells(self, names: Sequence[str]) -> Cells:
        cells, roles = self.part.labelled(names, self.roles), self.roles
        y = plain_target(cells.columns[roles.target])
        is_usable, _ = usable_rows(y, None if roles.weight is None else cells.columns[roles.weight])
        cells = cells.having(y).where(is_usable)
        if roles.event is not None:
            cells = cells.having(as_events(cells.columns[roles.event], self.event_value))
        return cells.having(target_as(self.target_type, cells.columns[roles.target]))


@dataclass(frozen=True, eq=False)
class GuidedPart(TablePart):
    """With a further column, `name`, which the guide makes from the table's own columns and `roles`."""

    part: TablePart
    name: str
    guide: Guide
    roles: Roles

    def cells(self, names: Sequence[str]) -> Cells:
        if self.name not in names:
            return self.part.cells(names)
        others = [name for name in names if name != self.name]
        cells = self.part.labelled([*others, *self.guide.columns], self.roles)
        return cells.having(self.guide(cells.examples(self.guide.columns, self.roles)).alias(self.name))


@dataclass(frozen=True, eq=False)
class TrainingPart(TablePart):
    """The rows that a holdout leaves to learn from."""

    part: TablePart
    info: PartitionInfo
    holdout: Holdout

    def cells(self, names: Sequence[str]) -> Cells:
        cells = self.part.labelled(names, self.info.roles)
        return cells.where(self.holdout.trains(fold_ids_of(cells, self.info)))


@dataclass(frozen=True, eq=False)
class MaskedPart(TablePart):
    """The rows that a fold learns from."""

    part: TablePart
    mask: np.ndarray

    def cells(self, names: Sequence[str]) -> Cells:
        return self.part.cells(names).where(self.mask)


def fold_ids_of(cells: Cells, info: PartitionInfo) -> np.ndarray:
    return info.fold_ids_of(info.rows_of(cells.frame(info.roles.without_features().columns)))
