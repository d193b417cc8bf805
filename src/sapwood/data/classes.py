"""What follows from a target's classes: the positive class, and each class's weight.

Both are functions of `ClassTotals`, which a table in memory counts at once, and a streamed one part by part.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sapwood.runtime.errors import SettingError
from sapwood.runtime.exact import exact_sum
from sapwood.table.columns import RawColumn
from sapwood.table.frames import as_column
from sapwood.table.target import Target, class_weights, classes_of, default_positive


class ClassTotals(NamedTuple):
    """Each class's rows, and their weight: exact, so that the rows' order and grouping cannot matter.

    `weightless` has any labels whose rows were all dropped, which `class_weight` may still name.
    """

    classes: np.ndarray
    rows: np.ndarray
    weights: Sequence[Fraction]
    weightless: Sequence[Any] = ()

    def target(self, name: str | None) -> Target:
        return Target(name, self.classes, default_positive(self.classes, self.weights))

    def factors(self, class_weight: Any) -> np.ndarray:
        """What each class's row weights are multiplied by."""
        totals = np.array(self.weights, np.float64)
        return class_weights(class_weight, self.classes, totals, self.weightless)


def count_classes(
    classes: np.ndarray, codes: np.ndarray, weight: np.ndarray | None, given: RawColumn, class_weight: Any
) -> ClassTotals:
    """Of the rows that have a weight. `given` is the target with the other rows too."""
    rows = np.bincount(codes, minlength=len(classes))
    totals = ClassTotals(classes, rows, list(map(Fraction, rows.tolist())))
    # Summing takes a pass for each class, so it is left out where nothing depends on the sums.
    if weight is None or (class_weight is None and len(classes) > 2):
        return totals
    totals = totals._replace(weights=[exact_sum(weight[codes == code]) for code in range(len(classes))])
    if class_weight is None:
        return totals
    return totals._replace(weightless=classes_of(given.take(~given.missing()), quiet=True)[0].tolist())


def merge_totals(parts: Sequence[ClassTotals]) -> tuple[ClassTotals, np.ndarray]:
    """The whole table's totals, and parts x classes of rows."""
    classes, codes = classes_of(as_column(np.concatenate([part.classes for part in parts]), "y"))
    rows, weights = np.zeros((len(parts), len(classes)), np.int64), [Fraction()] * len(classes)
    unread = iter(codes)
    for part_rows, part in zip(rows, parts, strict=True):
        for n_rows, weight, code in zip(part.rows, part.weights, unread, strict=False):
            part_rows[code] = n_rows
            weights[code] += weight
    weightless = list({label for part in parts for label in part.weightless})
    return ClassTotals(classes, rows.sum(axis=0), weights, weightless), rows


def require_weighted_class(weights: np.ndarray) -> None:
    if not weights.any():
        raise SettingError("class_weight is zero for every class, so no row is left to learn from.")
