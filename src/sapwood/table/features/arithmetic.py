"""Arithmetic on a pair of columns. It is missing where either is, or where it would divide by zero."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sapwood.table.features.base import Cell, Computed, Exporter, Operation, RowForm

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Feature, Schema


@dataclass(frozen=True)
class Arithmetic(Operation):
    sign: str
    on_arrays: Callable[[np.ndarray, np.ndarray], np.ndarray]
    on_floats: Callable[[float, float], float]
    onnx: str

    kinds = ("number", "category", "date")
    fields = ("other",)

    def name(self, feature: Feature, schema: Schema) -> str:
        return f" {self.sign} ".join(schema.columns[at].name for at in feature.columns)

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        return feature.other is not None

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        assert feature.other is not None
        return self.combine(encoded.column(feature.column, rows), encoded.column(feature.other, rows))

    def combine(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.on_arrays(np.asarray(first, np.float64), np.asarray(second, np.float64))

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        return Computed(self.on_floats, *map(Cell, feature.columns))

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        first, second = map(exporter.value, feature.columns)
        if self.sign == "/":
            second = exporter.unless_zero(second)
        return exporter.apply(feature.operation, first, second, sql=f"{{}} {self.sign} {{}}", onnx=self.onnx)


def _divide_arrays(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(second == 0, np.nan, first / second)


def _divide_floats(first: float, second: float) -> float:
    return first / second if second else math.nan


ARITHMETIC = {
    "difference": Arithmetic("-", np.subtract, operator.sub, "Sub"),
    "sum": Arithmetic("+", np.add, operator.add, "Add"),
    "product": Arithmetic("*", np.multiply, operator.mul, "Mul"),
    "ratio": Arithmetic("/", _divide_arrays, _divide_floats, "Div"),
}
PAIR_SIGNS = {name: operation.sign for name, operation in ARITHMETIC.items()}
