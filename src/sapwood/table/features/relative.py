"""A number less, or over, its mean in the row's category, which is the feature's `other` column.

The `table` of means is laid out as a lookup's. A category without a mean has NaN, and the feature is missing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sapwood.table.features.arithmetic import ARITHMETIC, Arithmetic
from sapwood.table.features.base import Cell, Computed, Exporter, Operation, RowForm
from sapwood.table.features.lookups import Lookup

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Feature, Schema

_MEANS = Lookup("")


@dataclass(frozen=True)
class Relative(Operation):
    step: Arithmetic

    kinds = ("number", "category")
    fields = ("other", "table")

    @property
    def sign(self) -> str:
        return f"{self.step.sign} mean by"

    def name(self, feature: Feature, schema: Schema) -> str:
        number, category = (schema.columns[at].name for at in feature.columns)
        return f"{number} {self.step.sign} its mean by {category}"

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        kinds = tuple(schema.columns[at].kind for at in feature.columns)
        return kinds == self.kinds and _MEANS.is_complete(_means(feature), schema)

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        means = _MEANS.batch(_means(feature), encoded, rows)
        return self.step.combine(encoded.column(feature.column, rows), means)

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        return Computed(self.step.on_floats, Cell(feature.column), _MEANS.one_row(_means(feature), schema))

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        means = _MEANS.exported(_means(feature), exporter)
        return self.step.applied(feature.operation, exporter, exporter.value(feature.column), means)


def _means(feature: Feature) -> Feature:
    """The lookup of the means, as a feature of the category."""
    return replace(feature, column=feature.columns[1], other=None)


RELATIVES = {"lessmean": Relative(ARITHMETIC["difference"]), "overmean": Relative(ARITHMETIC["ratio"])}
RELATIVE_OF_SIGN = {operation.sign: name for name, operation in RELATIVES.items()}
