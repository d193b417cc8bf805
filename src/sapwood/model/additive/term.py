"""One term of an additive model: a table of effects over the bands of one feature, or of two."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

AS_UNSEEN = -1
"""In `Axis.bands`, for a category that has no band of its own."""


@dataclass(frozen=True, eq=False)
class Axis:
    """How a feature's values choose a line of a table: its bands, then missing, then (categories) unseen.

    An ordered feature has `edges`: band `b` holds `edges[b - 1] < value <= edges[b]`, and both ends are open.
    A category has `bands`, which gives each code's band. Every band has at least one code.
    """

    feature: int
    edges: np.ndarray | None = None  # float64, finite and rising
    bands: np.ndarray | None = None  # int32, one for each of the column's categories

    @cached_property
    def n_bands(self) -> int:
        if self.bands is None:
            return len(np.asarray(self.edges)) + 1
        return int(self.bands.max(initial=AS_UNSEEN)) + 1

    @property
    def is_category(self) -> bool:
        return self.bands is not None

    @property
    def missing_line(self) -> int:
        return self.n_bands

    @property
    def n_lines(self) -> int:
        return self.n_bands + (2 if self.is_category else 1)

    def lines_of(self, values: np.ndarray) -> np.ndarray:
        """The line of each of the feature's values."""
        is_missing = np.isnan(values)
        if self.bands is None:
            lines = np.asarray(self.edges).searchsorted(values)
        else:  # the code of an unseen category is -1, which reads the entry that is appended
            lines = np.append(self.bands, AS_UNSEEN)[np.where(is_missing, -1, values).astype(np.intp)]
            lines = np.where(lines == AS_UNSEEN, self.n_lines - 1, lines)
        return np.where(is_missing, self.missing_line, lines)


@dataclass(frozen=True, eq=False)
class Term:
    """What one feature, or a pair, adds to the raw scores. Each array has a dimension for each axis's lines.

    `effects` and `spread` have one more, for the outputs. As everywhere in a model, the one score of two
    classes is for the second. Effects average zero over the training rows, so that they can be compared.
    """

    axes: tuple[Axis, ...]
    effects: np.ndarray  # float64
    spread: np.ndarray  # float64: the effects' standard errors, from the bags
    rows: np.ndarray  # int64: the training rows in each cell
    weight: np.ndarray | None = None  # float64: their total weight, if they had weights

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(axis.feature for axis in self.axes)

    @property
    def mass(self) -> np.ndarray:
        """How much of the training set each cell holds."""
        return self.rows.astype(np.float64) if self.weight is None else self.weight

    @property
    def importance(self) -> float:
        """The mean size of its effect on the training rows, and over the outputs."""
        return float((self.mass / (self.mass.sum() or 1) * np.abs(self.effects).mean(axis=-1)).sum())

    def cells_of(self, block: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's line on each axis, from all the features x rows."""
        return tuple(axis.lines_of(block[axis.feature]) for axis in self.axes)

    def effects_of(self, block: np.ndarray) -> np.ndarray:
        """Rows x outputs, from all the features x rows."""
        return np.asarray(self.effects[self.cells_of(block)])
