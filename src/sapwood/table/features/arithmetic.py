"""Arithmetic on columns, from left to right. It is missing where any is, or where it would divide by zero.

The operation joins the first two columns, and each of the feature's `signs` joins one of the `further` ones.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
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
    fields = ("other", "further", "signs")

    def _steps(self, feature: Feature) -> Iterator[tuple[Arithmetic, int]]:
        """Each column after the first, with what joins it to the result so far."""
        operations = (self, *(ARITHMETIC[OPERATION_OF_SIGN[sign]] for sign in feature.signs))
        return zip(operations, feature.columns[1:], strict=True)

    def name(self, feature: Feature, schema: Schema) -> str:
        words, is_sum = schema.columns[feature.column].name, False
        for step, at in self._steps(feature):
            words = f"({words})" if is_sum and step.sign in "*/" else words
            words, is_sum = f"{words} {step.sign} {schema.columns[at].name}", step.sign in "+-"
        return words

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        has_signs = len(feature.signs) == len(feature.further) and set(feature.signs) <= set(
            OPERATION_OF_SIGN
        )
        return feature.other is not None and has_signs

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        result = encoded.column(feature.column, rows)
        for step, at in self._steps(feature):
            result = step.combine(result, encoded.column(at, rows))
        return result

    def combine(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.on_arrays(np.asarray(first, np.float64), np.asarray(second, np.float64))

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        result: RowForm = Cell(feature.column)
        for step, at in self._steps(feature):
            result = Computed(step.on_floats, result, Cell(at))
        return result

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        result = exporter.value(feature.column)
        for step, at in self._steps(feature):
            result = step.applied(feature.operation, exporter, result, exporter.value(at))
        return result

    def applied(self, noun: str, exporter: Exporter, first: str, second: str) -> str:
        second = exporter.unless_zero(second) if self.sign == "/" else second
        return exporter.apply(noun, first, second, sql=f"{{}} {self.sign} {{}}", onnx=self.onnx)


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
OPERATION_OF_SIGN = {sign: name for name, sign in PAIR_SIGNS.items()}
