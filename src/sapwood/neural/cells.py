"""A table's cells as an autoencoder sees them: standardised numbers, and a choice among categories."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from sapwood.model.checks import is_vector, require
from sapwood.neural.tokens import centre_and_spread
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import row_ranges, stop_if_cancelled
from sapwood.table.encoded import Encoded
from sapwood.table.frames import RawTable
from sapwood.table.inference import Hints, column_positions, schema_from, summarise
from sapwood.table.schema import UNSEEN, Schema

Scaling = Literal["columns", "shared"]

MOST_CHOICES = 256
"""A column's commonest categories have a unit each; all others, and unseen ones, share one more."""

_FARTHEST = 1e4  # standard deviations
_BLOCK_CELLS = 2**20
_FEWEST_PIXELS = 16


def schema_for(table: RawTable, categorical_features: Any) -> Schema:
    """One feature a column. Constant columns stay, since they must come back and a change in one is news."""
    for count, noun in ((table.n_columns, "feature"), (table.n_rows, "sample")):
        if not count:
            raise DataError(
                f"The table is empty: 0 {noun}(s) (shape=({table.n_rows}, {table.n_columns})) "
                "while a minimum of 1 is required."
            )
    names = [table.name(position) for position in range(table.n_columns)]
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
class Scales:
    """For each feature, in its own units: the mean, what counts as 1, and the finite ends of its range.

    A category has a `centre` of 0 and a `spread` of 1. `shares` holds how common each choice is.
    """

    centre: np.ndarray
    spread: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    shares: np.ndarray

    def check(self, layout: "Layout") -> None:
        for own in (self.centre, self.spread, self.lowest, self.highest, self.shares):
            length = (
                layout.n_units - len(layout.numbers) if own is self.shares else len(layout.schema.features)
            )
            require(
                is_vector(own, "f8", length) and np.isfinite(own).all(), "its scales do not match its columns"
            )
        require((self.spread > 0).all() and (self.lowest <= self.highest).all(), "a scale is unusable")


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each feature stands among the units: first the numbers, then each category's choices."""

    schema: Schema

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        return np.flatnonzero(~self.schema.is_category)

    @functools.cached_property
    def categories(self) -> np.ndarray:
        return np.flatnonzero(self.schema.is_category)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        return np.asarray(np.minimum(self.schema.category_counts[self.categories], MOST_CHOICES) + 1)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.asarray(len(self.numbers) + np.cumsum(self.sizes) - self.sizes)

    @property
    def n_units(self) -> int:
        return len(self.numbers) + int(self.sizes.sum())

    def cells(self, scales: Scales, rows: Encoded, *, fitting: bool = False) -> np.ndarray:
        """Rows x features, numbers first: standardised values, then choices; NaN where missing."""
        block = rows.block()
        numbers, codes = block[self.numbers].T, block[self.categories].T
        if fitting:  # no infinity can be reconstructed
            numbers = numbers.clip(scales.lowest[self.numbers], scales.highest[self.numbers])
        with np.errstate(over="ignore"):
            numbers = (numbers - scales.centre[self.numbers]) / scales.spread[self.numbers]
        choices = np.where(codes == UNSEEN, self.sizes - 1, np.minimum(codes, self.sizes - 1))
        return np.hstack([numbers.clip(-_FARTHEST, _FARTHEST), choices])

    def units(self, scales: Scales, cells: np.ndarray) -> np.ndarray:
        """Rows x units, all centred, so that a missing cell is zeros."""
        count = len(self.numbers)
        units = np.zeros((len(cells), self.n_units), cells.dtype)
        known = ~np.isnan(cells)
        np.copyto(units[:, :count], cells[:, :count], where=known[:, :count])
        units[:, count:] = -scales.shares * np.repeat(known[:, count:], self.sizes, axis=1)
        rows, which = np.nonzero(known[:, count:])
        units[rows, self.starts[which] + cells[rows, count + which].astype(np.intp)] += 1
        return units


def learn_scales(
    layout: Layout, rows: Encoded, scaling: Scaling | None, linear: bool
) -> tuple[Scales, float | None]:
    """The scales and, for pixels, the size of their whole range once standardised.

    Unless the user chose, one spread serves all columns where they are pixels, or all numbers in a linear
    network, which then finds what PCA would.
    """
    count = len(layout.schema.features)
    centre, spread, lowest, highest = np.zeros(count), np.ones(count), np.zeros(count), np.zeros(count)
    for start, stop in row_ranges(len(layout.numbers), 1 + _BLOCK_CELLS * 8 // rows.n_rows):
        stop_if_cancelled()
        chosen = layout.numbers[start:stop]
        block = rows.block(features=chosen)
        block[np.isinf(block)] = np.nan
        centre[chosen], spread[chosen] = centre_and_spread(block.T)
        lowest[chosen], highest[chosen] = (
            np.nan_to_num(end.reduce(block, axis=1)) for end in (np.fmin, np.fmax)
        )
    shares = [np.empty(0)]
    for feature, size in zip(layout.categories, layout.sizes, strict=True):
        codes = rows.block(features=np.array([feature]))[0]
        counts = np.bincount(np.minimum(codes[codes >= 0], size - 1).astype(np.intp), minlength=size)
        shares.append(counts / counts.sum())

    columns = [layout.schema.columns[index] for index in layout.schema.feature_columns]
    alike = all(own.kind == "number" and own.dtype != "duration" for own in columns)
    half_range = highest.max() / 2 - lowest.min() / 2
    pixels = bool(
        alike
        and count >= _FEWEST_PIXELS
        and np.mean(lowest == lowest.min()) > 0.5
        and np.mean(highest / 2 - lowest / 2 > 0.9 * half_range) > 0.5
        and scaling != "columns"
    )
    varying = np.where(highest > lowest, spread, 0)[layout.numbers]
    if varying.any() and (scaling == "shared" or (scaling is None and (pixels or (alike and linear)))):
        spread[layout.numbers] = np.sqrt(np.mean((varying / varying.max()) ** 2)) * varying.max()
    scales = Scales(centre, spread, lowest, highest, np.concatenate(shares))
    return scales, float(half_range / spread[0] * 2) if pixels else None
