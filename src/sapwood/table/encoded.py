"""An encoded table, which hands out features a block of rows at a time and never copies itself whole."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapwood.table.features import OPERATIONS
from sapwood.table.frames import is_sparse
from sapwood.table.schema import Schema
from sapwood.table.text import Documents

_BLOCK_CELLS = 2**17
_MIN_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Encoded:
    """Columns' values, by position in the schema.

    A column that is not in `values` is read as it stands from `matrix`, a NumPy array or a CSR matrix.
    `clocks` holds each date column's local time in whole seconds. In training, a lookup's table has a
    line for each fold, and `folds` says which line each row reads. `texts` holds each text column,
    whose entry in `values` only tells the missing cells. While a block is made, its features keep what they
    share in `found_in_block`.
    """

    schema: Schema
    n_rows: int
    values: dict[int, np.ndarray]
    clocks: dict[int, np.ndarray]
    matrix: Any = None
    folds: np.ndarray | None = None
    texts: dict[int, Documents] = field(default_factory=dict)
    found_in_block: dict[object, np.ndarray] | None = None

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.matrix)

    @functools.cached_property
    def in_matrix(self) -> np.ndarray:
        """Which features are columns of `matrix`."""
        features = self.schema.features
        return np.array(
            [own.operation == "value" and own.column not in self.values for own in features], bool
        )

    def with_schema(self, schema: Schema) -> "Encoded":
        """The same rows under a schema with the same columns and other features."""
        return replace(self, schema=schema)

    def as_new_rows(self, schema: Schema) -> "Encoded":
        """Training rows as a fitted model with this schema reads them, with no fold's own text scores."""
        texts = {at: Documents(own.cells, schema.columns[at].text) for at, own in self.texts.items()}
        for documents in texts.values():
            documents.compute()
        return replace(self, schema=schema, folds=None, texts=texts)

    def take(self, rows: np.ndarray | slice) -> "Encoded":
        """The rows in a slice (not copied) or at the given positions."""
        return Encoded(
            self.schema,
            len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows),
            {index: values[rows] for index, values in self.values.items()},
            {index: clock[rows] for index, clock in self.clocks.items()},
            None if self.matrix is None else self.matrix[rows],
            None if self.folds is None else self.folds[rows],
            {index: documents.take(rows) for index, documents in self.texts.items()},
        )

    def block_rows(self, n_features: int) -> int:
        """How many rows make a block that stays in cache, yet is worth the Python calls that fill it."""
        calls = 1 if self.matrix is not None else 16
        return max(_MIN_BLOCK_ROWS * calls, _BLOCK_CELLS // max(n_features, 1) // 1024 * 1024)

    def block(
        self, start: int = 0, stop: int | None = None, features: np.ndarray | None = None
    ) -> np.ndarray:
        """A new float64 array of features x rows; by default, all of both."""
        rows = slice(start, self.n_rows if stop is None else stop)
        chosen = np.arange(len(self.schema.features)) if features is None else features
        block = np.empty((len(chosen), rows.stop - start))
        direct = self.in_matrix[chosen]
        if direct.any():
            cells, columns = self.matrix[rows], self.schema.feature_columns[chosen[direct]]
            if not np.array_equal(columns, np.arange(cells.shape[1])):
                cells = cells[:, columns]
            block[slice(None) if direct.all() else direct] = (cells.toarray() if self.is_sparse else cells).T
        table = replace(self, found_in_block={}) if self.schema.keys else self
        for line in np.flatnonzero(~direct).tolist():
            feature = self.schema.features[chosen[line]]
            block[line] = OPERATIONS[feature.operation].batch(feature, table, rows)
        return block

    def sparse_columns(self) -> Any:
        """All features as a CSC matrix of rows x features."""
        from scipy import sparse

        direct = self.in_matrix
        parts = [sparse.csc_array(self.block(features=np.flatnonzero(~direct)).T)]
        if direct.any():
            parts.append(
                sparse.csc_array(self.matrix, dtype=np.float64)[:, self.schema.feature_columns[direct]]
            )
        joined = sparse.hstack(parts, format="csc")
        return joined[:, np.argsort(np.argsort(direct, kind="stable"))] if not direct.all() else joined

    def column(self, index: int, rows: slice = slice(None)) -> np.ndarray:
        """A column's values, in any type that converts to them as float64."""
        if index in self.values:
            return self.values[index][rows]
        cells = self.matrix[rows, index : index + 1]
        return np.asarray(cells.toarray() if self.is_sparse else cells)[:, 0]
