"""Asking any model what it would predict if one column were different."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sapwood.explain.cells import by_kind
from sapwood.runtime.errors import unwarned
from sapwood.table.columns import Numbers, RawColumn
from sapwood.table.encoding import encode
from sapwood.table.frames import RawTable, as_table, is_sparse
from sapwood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Probe:
    """A model and some rows. `predict` gives rows x outputs: numbers, or each class's probability.

    Columns go by their position in the schema, and `positions` finds the used ones in the table.
    """

    schema: Schema
    predict: Callable[[RawTable], np.ndarray]
    table: RawTable
    positions: dict[int, int]

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def cells(self, column: int) -> RawColumn:
        described = self.schema.columns[column]
        return by_kind(described, described.markers.blanked(self.table.column(self.positions[column])))

    def take(self, rows: np.ndarray) -> "Probe":
        return replace(self, table=self.table.take(rows))

    def predictions(self) -> np.ndarray:
        with unwarned():
            return self.predict(self.table)

    def with_cells(self, column: int, cells: RawColumn) -> "Probe":
        """The rows with `cells` in a column's place."""
        return replace(self, table=_swapped(self.table, self.positions[column], cells))

    def check_cells(self, column: int, cells: RawColumn) -> None:
        """Warn of cells that training never saw in a column, as predicting would."""
        described = self.schema.columns[column]
        if described.kind != "text":
            encode(
                Schema((described,), (), named=False), RawTable((len(cells.missing()), 1), lambda _: cells)
            )

    def predictions_from(self, column: int, donors: "Probe", rows: np.ndarray) -> np.ndarray:
        """The predictions when each row takes its cell in a column from one of the donors' rows."""
        return self.with_cells(column, donors.table.column(self.positions[column]).take(rows)).predictions()


def sample_of(n_rows: int, max_rows: int) -> np.ndarray:
    """Up to `max_rows` rows in their order, the same in every call."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(max_rows, n_rows), replace=False))


def _swapped(table: RawTable, position: int, cells: RawColumn) -> RawTable:
    matrix: Any = table.matrix
    if matrix is None or not isinstance(cells, Numbers) or cells.mask is not None:
        shape = (table.n_rows, table.n_columns)
        return RawTable(
            shape,
            lambda at: cells if at == position else table.column(at),
            table.names,
            numbered=table.numbered,
        )
    parts = [matrix[:, :position], cells.values[:, None], matrix[:, position + 1 :]]
    return as_table(
        sparse.hstack(list(map(sparse.csr_array, parts))) if is_sparse(matrix) else np.hstack(parts)
    )
