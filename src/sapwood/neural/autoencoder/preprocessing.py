"""An autoencoder's preprocessing: standardised numbers, and a level for each category."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from sapwood.model.checks import is_vector, require
from sapwood.neural.sequence.tokens import mean_and_std
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import row_ranges, stop_if_cancelled
from sapwood.table.encoded import Encoded
from sapwood.table.frames import RawTable
from sapwood.table.inference import Hints, column_positions, schema_from, summarise
from sapwood.table.schema import UNSEEN, Schema

Scaling = Literal["columns", "shared"]

MAX_LEVELS = 256
"""A column's commonest categories have a unit each; all others, and unseen ones, share one more."""

_MAX_Z_SCORE = 1e4  # standard deviations
_BLOCK_CELLS = 2**20
_MIN_PIXELS = 16


def schema_for(table: RawTable, categorical_features: Any) -> Schema:
    """One feature a column. Constant columns stay: they are reconstructed, and may reveal anomalies."""
    for count, noun in ((table.n_columns, "feature"), (table.n_rows, "sample")):
        if not count:
            raise DataError(
                f"The table is empty: 0 {noun}(s) (shape=({table.n_rows}, {table.n_columns})) "
                "while a minimum of 1 is required."
            )
    names = table.column_names
    hints = Hints(
        set(column_positions(categorical_features, names, "categorical_features")), range(len(names))
    )
    summaries = summarise(table, hints)
    schema = schema_from(table.names, [replace(own, n_missing=1) for own in summaries], hints)
    if not schema.features:
        raise DataError("Every column is empty or an identifier, so there is nothing to encode.")
    columns = (
        replace(column, has_missing=own.n_missing > 0)
        for column, own in zip(schema.columns, summaries, strict=True)
    )
    return replace(schema, columns=tuple(columns))


@dataclass(frozen=True, eq=False)
class FeatureScales:
    """For each feature, in its own units: its mean, its scale, and its finite minimum and maximum.

    A category has a `mean` of 0 and a `std` of 1. `frequencies` holds each level's share of the rows.
    """

    mean: np.ndarray
    std: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    frequencies: np.ndarray

    def check(self, layout: "InputLayout") -> None:
        for own in (self.mean, self.std, self.minimum, self.maximum, self.frequencies):
            length = (
                layout.n_units - len(layout.numbers)
                if own is self.frequencies
                else len(layout.schema.features)
            )
            require(
                is_vector(own, "f8", length) and np.isfinite(own).all(), "its scales do not match its columns"
            )
        require((self.std > 0).all() and (self.minimum <= self.maximum).all(), "a scale is unusable")


@dataclass(frozen=True, eq=False)
class InputLayout:
    """Each feature's place among the units: first the numbers, then each category's levels."""

    schema: Schema

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return np.flatnonzero(~self.schema.is_category)

    @functools.cached_property
    def categories(self) -> np.ndarray:
        return np.flatnonzero(self.schema.is_category)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.asarray(np.minimum(self.schema.category_counts[self.categories], MAX_LEVELS) + 1)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.asarray(len(self.numbers) + np.cumsum(self.sizes) - self.sizes)

    @property
    def n_units(self) -> int:
        return len(self.numbers) + int(self.sizes.sum())

    def cells(self, scales: FeatureScales, rows: Encoded, *, fitting: bool = False) -> np.ndarray:
        """Rows x features, numbers first: standardised values, then levels; NaN where missing."""
        block = rows.block()
        numbers, codes = block[self.numbers].T, block[self.categories].T
        if fitting:  # no infinity can be reconstructed
            numbers = numbers.clip(scales.minimum[self.numbers], scales.maximum[self.numbers])
        with np.errstate(over="ignore"):
            numbers = (numbers - scales.mean[self.numbers]) / scales.std[self.numbers]
        levels = np.where(codes == UNSEEN, self.sizes - 1, np.minimum(codes, self.sizes - 1))
        return np.hstack([numbers.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), levels])


def learn_scales(
    layout: InputLayout, rows: Encoded, scaling: Scaling | None, linear: bool
) -> tuple[FeatureScales, float | None]:
    """The scales and, for pixels, the size of their whole range once standardised.

    Unless the user chose, one std serves all columns where they are pixels, or all numbers in a linear
    network, which then finds what PCA would.
    """
    count = len(layout.schema.features)
    mean, std, minimum, maximum = np.zeros(count), np.ones(count), np.zeros(count), np.zeros(count)
    for start, stop in row_ranges(len(layout.numbers), 1 + _BLOCK_CELLS * 8 // rows.n_rows):
        stop_if_cancelled()
        chosen = layout.numbers[start:stop]
        block = rows.block(features=chosen)
        block[np.isinf(block)] = np.nan
        mean[chosen], std[chosen] = mean_and_std(block.T)
        minimum[chosen], maximum[chosen] = (
            np.nan_to_num(end.reduce(block, axis=1)) for end in (np.fmin, np.fmax)
        )
    shares = [np.empty(0)]
    for feature, size in zip(layout.categories, layout.sizes, strict=True):
        codes = rows.block(features=np.array([feature]))[0]
        counts = np.bincount(np.minimum(codes[codes >= 0], size - 1).astype(np.intp), minlength=size)
        shares.append(counts / counts.sum())

    columns = [layout.schema.columns[index] for index in layout.schema.feature_columns]
    alike = all(own.kind == "number" and own.dtype != "duration" for own in columns)
    half_range = maximum.max() / 2 - minimum.min() / 2
    pixels = bool(
        alike
        and count >= _MIN_PIXELS
        and np.mean(minimum == minimum.min()) > 0.5
        and np.mean(maximum / 2 - minimum / 2 > 0.9 * half_range) > 0.5
        and scaling != "columns"
    )
    varying = np.where(maximum > minimum, std, 0)[layout.numbers]
    if varying.any() and (scaling == "shared" or (scaling is None and (pixels or (alike and linear)))):
        std[layout.numbers] = np.sqrt(np.mean((varying / varying.max()) ** 2)) * varying.max()
    scales = FeatureScales(mean, std, minimum, maximum, np.concatenate(shares))
    return scales, float(half_range / std[0] * 2) if pixels else None
