"""Labelled rows in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from sapwood.data.labels import Labels, encoded_labels, read_row_inputs
from sapwood.data.weights import no_weight_error, part_weights
from sapwood.files.cells.text import CELLS
from sapwood.metrics.evaluation import (
    baseline_of,
)
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import counted, unwarned, warn
from sapwood.table.frames import as_column, as_table
from sapwood.table.target import weights_of
from sapwood.workflow.targets import missing_targets, plain_target, warn_of_missing


@dataclass(frozen=True)
class Examples:
    """`by_role` holds columns under the keys of `ROLES`. `positions` count the table's rows from 0."""

    X: pl.DataFrame
    y: pl.Series
    by_role: dict[str, pl.Series]
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights(self) -> np.ndarray | None:
        return weights_of(self.by_role.get("weight"), len(self))

    @property
    def group_ids(self) -> np.ndarray | None:
        groups = self.by_role.get("group")
        return None if groups is None else groups.alias(CELLS).rank("dense").fill_null(0).to_numpy()

    def labels_for(self, model: FittedModel, *row_inputs: str) -> Labels:
        """As the model's metrics take them, with the named roles as further fields."""
        y = encoded_labels(model.target, as_column(self.y, self.y.name), repr(self.y.name))
        inputs = read_row_inputs({role: self.by_role[role] for role in row_inputs}, as_table(self.X))
        return Labels(y, self.weights, **inputs)

    def baseline_for(self, model: FittedModel) -> list[float]:
        with unwarned():  # scoring warns of unknown classes
            return baseline_of(self.labels_for(model), model.target.n_classes)

    def where(self, mask: np.ndarray) -> "Examples":
        if mask.all():
            return self
        by_role = {role: cells.filter(mask) for role, cells in self.by_role.items()}
        X = self.X.filter(mask) if self.X.width else self.X
        return Examples(X, self.y.filter(mask), by_role, self.positions[mask])


def concatenate_examples(pieces: Sequence[Examples]) -> Examples:
    if len(pieces) == 1:
        return pieces[0]
    return Examples(
        pl.concat([piece.X for piece in pieces]),
        pl.concat([piece.y for piece in pieces]),
        {role: pl.concat([piece.by_role[role] for piece in pieces]) for role in pieces[0].by_role},
        np.concatenate([piece.positions for piece in pieces]),
    )


class Dropped(NamedTuple):
    """Of `n_given` rows, those with a missing target, and the others that have a weight of zero."""

    n_given: int
    n_missing: int
    n_weightless: int

    @property
    def n_left(self) -> int:
        return self.n_given - self.n_missing - self.n_weightless

    def announce(self, y: pl.Series, markers: Collection[str]) -> None:
        """Warn, or stop if no row is left. Only the name and the type of `y` are used."""
        warn_of_missing(y, self.n_missing, self.n_given, markers)
        if not self.n_left:
            raise no_weight_error()
        if self.n_weightless:
            warn(
                f"Dropped {counted(self.n_weightless, 'row')} with a weight of zero.", kind="weightless_rows"
            )


def usable_rows(y: pl.Series, weights: pl.Series | None) -> tuple[np.ndarray, Dropped]:
    """A mask of the rows that have a target and a weight. `y` is a plain target."""
    is_usable = ~missing_targets(y)
    n_labelled = int(is_usable.sum())
    if weights is not None:
        is_usable[is_usable.copy()] = part_weights(weights.filter(is_usable)) > 0
    return is_usable, Dropped(len(y), len(y) - n_labelled, n_labelled - int(is_usable.sum()))


def usable_examples(
    X: pl.DataFrame, y: pl.Series, by_role: dict[str, pl.Series], markers: Collection[str]
) -> Examples:
    """Drop the rows with a missing target or a weight of zero, and say how many."""
    examples = Examples(X, plain_target(y), by_role, np.arange(len(y)))
    is_usable, dropped = usable_rows(examples.y, by_role.get("weight"))
    dropped.announce(y, markers)
    return examples.where(is_usable)
