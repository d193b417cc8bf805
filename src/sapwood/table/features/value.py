"""A column as it is: a number, a date's seconds or a category's code."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sapwood.table.features.base import Cell, Exporter, Operation, RowForm

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Feature, Schema


class Value(Operation):
    kinds = ("number", "category", "date")

    def name(self, feature: Feature, schema: Schema) -> str:
        return schema.columns[feature.column].name

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        return encoded.column(feature.column, rows)

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        return Cell(feature.column)

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        """Never asked of a category, which each export holds in the form that its sets need."""
        return exporter.value(feature.column)
