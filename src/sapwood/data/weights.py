"""How much each row counts. A row of zero weight is dropped before anything is learned of the table."""

from typing import Any

import numpy as np

from sapwood.runtime.errors import DataError
from sapwood.table.columns import Numbers
from sapwood.table.frames import as_column
from sapwood.table.target import weights_of


def part_weights(cells: Any) -> np.ndarray:
    """A part's checked weights, which unlike the whole table's may all be zero."""
    if not len(cells):
        return np.zeros(0)
    column = as_column(cells, "sample_weight")
    if isinstance(column, Numbers) and not column.missing().any() and not column.values.any():
        return np.zeros(len(cells))
    return np.asarray(weights_of(cells, len(cells)))


def weighted_rows(weight: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The positions of the rows that count, or None if all do; and their weights."""
    if weight is None or weight.all():
        return None, weight
    kept = np.flatnonzero(weight)
    return kept, weight[kept]


def no_weight_error() -> DataError:
    return DataError("All sample weights are zero, so no row is left to learn from.")
