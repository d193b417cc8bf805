"""A number for each category, from a table: a target statistic, a frequency, or a place in an order.

The table has an entry for each category, then one for missing and one for unseen.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sapwood.table.features.base import Entry, Exporter, Operation, RowForm

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Feature, Kind, Schema


@dataclass(frozen=True)
class Lookup(Operation):
    suffix: str

    kinds: ClassVar[tuple[Kind, ...]] = ("category",)
    fields: ClassVar[tuple[str, ...]] = ("table",)

    def name(self, feature: Feature, schema: Schema) -> str:
        return schema.columns[feature.column].name + self.suffix

    def n_entries(self, feature: Feature, schema: Schema) -> int:
        return len(schema.columns[feature.column].categories) + 2

    def positions(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        """Where each row's entry stands in the table; if negative, from its end."""
        return lookup_positions(encoded.column(feature.column, rows))

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        table, n_entries = feature.table, self.n_entries(feature, schema)
        return isinstance(table, np.ndarray) and table.dtype == "f8" and table.shape == (n_entries,)

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        """In training, the table has a line for each fold, and each row reads its own."""
        assert feature.table is not None
        lines = ... if encoded.folds is None or feature.table.ndim == 1 else encoded.folds[rows]
        return np.asarray(feature.table[lines, self.positions(feature, encoded, rows)])

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        assert feature.table is not None
        return Entry(feature.column, feature.table)

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        assert feature.table is not None
        return exporter.entry(feature.operation, feature.column, feature.table)


LOOKUPS = {"target": Lookup(" (target statistic)"), "count": Lookup(" (frequency)"), "rank": Lookup("")}


def lookup_positions(codes: np.ndarray) -> np.ndarray:
    """Where category codes stand in a lookup's table."""
    return np.where(np.isnan(codes), -2, codes).astype(np.int64)
