"""The bounded part of a table that is searched, which is the same in memory and streamed."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sapwood.runtime.errors import DataError
from sapwood.workflow.examples import Examples, concatenate_examples
from sapwood.workflow.training.structure.cells import (
    cell_hashes,
    draws_for,
    is_ordered,
    is_text,
    is_whole,
    n_repeats,
    row_hashes,
)
from sapwood.workflow.training.training_data import TrainingData

_MAX_ROWS, _MAX_CELLS, _MAX_COLUMNS = 20_000, 2**20, 500


@dataclass(frozen=True)
class TableSample:
    """Random `rows` of the table, in its order: each had the chance `share`."""

    data: TrainingData
    rows: Examples
    share: float

    @classmethod
    def of(cls, data: TrainingData) -> "TableSample":
        return cls(data, *sample_rows(data, data.roles.features[:_MAX_COLUMNS]))

    def with_ignored(self) -> "TableSample":
        """The same rows, with the ignored columns that may name entities too."""
        if not (columns := self._ignored_cells(self.data.ignored)):
            return self
        return replace(self, rows=replace(self.rows, X=pl.DataFrame([*self.rows.X, *columns])))

    def _ignored_cells(self, names: Sequence[str]) -> list[pl.Series]:
        if not names:
            return []
        with suppress(DataError):
            pieces = self.data.rows.scan(names, functools.partial(_drawn, (), self.share))
            return concatenate_examples(pieces).X.get_columns()
        # One that cannot be read must not hide the others.
        return [cells for name in names for cells in self._ignored_cells([name])] if len(names) > 1 else []

    def by_values_of(self, key: Sequence[str], share: float) -> Examples:
        """Another sample, which has all the rows or none for each value of the `key` columns."""
        if self.share == 1:
            return _drawn(key, share, self.rows)
        draw = functools.partial(_drawn, key, share)
        return concatenate_examples(self.data.rows.scan(self.rows.X.columns, draw))

    @functools.cached_property
    def hashes(self) -> dict[str, np.ndarray]:
        """Of each column that a model could read."""
        return {
            cells.name: cell_hashes(cells) for cells in self.rows.X if is_text(cells) or is_ordered(cells)
        }

    @functools.cached_property
    def n_distinct(self) -> dict[str, int]:
        return {name: len(hashes) - n_repeats(hashes) for name, hashes in self.hashes.items()}

    @functools.cached_property
    def discrete(self) -> list[str]:
        """The columns whose values might name something."""
        X, roles = self.rows.X, self.data.roles
        return [
            name
            for name, count in self.n_distinct.items()
            if 1 < count < len(X)
            and name not in (roles.time, roles.offset, roles.exposure)
            and (is_text(X[name]) or is_whole(X[name]) or name in self.data.options.categorical)
        ]

    def splits_queries(self, name: str) -> bool:
        """Whether holding rows out by this column would cut a ranking's queries apart."""
        if "query" not in self.rows.by_role:
            return False
        queries = cell_hashes(self.rows.by_role["query"])
        return n_repeats(queries + self.hashes[name]) < n_repeats(queries)


def sample_rows(data: TrainingData, columns: Sequence[str]) -> tuple[Examples, float]:
    """Random rows, and the chance that each had."""
    share = min(min(_MAX_ROWS, _MAX_CELLS // len(columns)) / len(data.rows), 1.0)
    return concatenate_examples(data.rows.scan(columns, functools.partial(_drawn, (), share))), share


def _drawn(key: Sequence[str], share: float, rows: Examples) -> Examples:
    if share >= 1:
        return rows
    return rows.where(
        draws_for(row_hashes(rows.X[name] for name in key) if key else rows.positions, 0) < share
    )
