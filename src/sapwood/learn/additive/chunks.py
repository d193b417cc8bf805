"""The training rows, as each one's line on every feature's finest axis.

Each bag has its own score for each row, which a long table could not afford. It is therefore dealt
at random into chunks, and a sweep of boosting sees one of them.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.labels import Labels
from sapwood.learn.additive.axes import category_axis, line_map, ordered_axis
from sapwood.learn.additive.bags import Bags
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.model.additive.term import Axis
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.bins import MISSING_BIN, bin_block, make_bins
from sapwood.table.encoded import Encoded

_BLOCK_FEATURES = 8


@dataclass(frozen=True, eq=False)
class Chunk:
    """Rising row numbers, and for each feature those rows' lines on its axis in `axes`."""

    rows: np.ndarray
    axes: Sequence[Axis]
    lines: Sequence[np.ndarray]

    def lines_on(self, axis: Axis) -> np.ndarray:
        """The rows' lines on a feature's finest axis, or on one that joins some of its bands."""
        fine, lines = self.axes[axis.feature], self.lines[axis.feature]
        return lines if axis is fine else line_map(fine, axis).astype(np.uint16).take(lines)

    def lines_on_all(self, axes: Sequence[Axis]) -> np.ndarray:
        """Axes x rows."""
        lines = np.empty((len(axes), len(self.rows)), np.uint16)
        for line, axis in zip(lines, axes, strict=True):
            line[:] = self.lines_on(axis)
        return lines

    def take(self, positions: np.ndarray) -> "Chunk":
        return replace(self, rows=self.rows[positions], lines=[own[positions] for own in self.lines])


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """`labels` and `bags` are of the whole table. `labels.weight` has a median of 1."""

    chunks: list[Chunk]
    labels: Labels
    bags: Bags

    @property
    def axes(self) -> Sequence[Axis]:
        return self.chunks[0].axes

    @functools.cached_property
    def held_out(self) -> Chunk:
        """Those rows of the first chunk that some bag never sees."""
        return self.chunks[0].take(np.flatnonzero(self.bags.validates[self.chunks[0].rows]))

    def totals(self, axes: Sequence[Axis], weight: np.ndarray | None = None) -> np.ndarray:
        """The number of rows in each cell of these axes, or the sum of their weights."""
        shape = tuple(axis.n_lines for axis in axes)
        totals = np.zeros(math.prod(shape))
        for chunk in self.chunks:
            cells = chunk.lines_on(axes[0]).astype(np.intp)
            for axis in axes[1:]:
                cells = cells * axis.n_lines + chunk.lines_on(axis)
            totals += np.bincount(cells, None if weight is None else weight[chunk.rows], len(totals))
        return totals.reshape(shape)


def chunks_of(dataset: Dataset, n_outputs: int, n_threads: int) -> list[Chunk]:
    """The first chunk is also the sample that chooses the edges."""
    n_chunks = -(-dataset.n_rows // _rows_a_chunk(dataset, n_outputs))
    # A fixed stream of bits, which no release of NumPy changes.
    dealt = (
        np.random.PCG64(0).random_raw(-(-dataset.n_rows // 4)).view(np.uint16)[: dataset.n_rows] % n_chunks
    )
    axes: list[Axis] = []
    chunks = []
    for number in range(n_chunks):
        rows = np.flatnonzero(dealt == number).astype(np.min_scalar_type(dataset.n_rows))
        features = dataset.features if n_chunks == 1 else dataset.features.take(rows)
        blocks = [np.arange(*bounds) for bounds in row_ranges(len(features.schema.features), _BLOCK_FEATURES)]
        if not number:
            found = thread_map(functools.partial(_axes, dataset.features, features), blocks, n_threads)
            axes = [axis for block in found for axis in block]
        lines = thread_map(functools.partial(_lines, features, axes), blocks, n_threads)
        chunks.append(Chunk(rows, axes, [own for block in lines for own in block]))
    return chunks


def _rows_a_chunk(dataset: Dataset, n_outputs: int) -> int:
    """More where most rows have one class or value, since the others are what a sweep learns from."""
    y = dataset.y[:, 0]
    n_uncommon = int(np.count_nonzero(y != np.median(y[:: -(-len(y) // ADDITIVE.chunk_rows)])))
    wanted = max(ADDITIVE.chunk_rows, len(y) * ADDITIVE.chunk_uncommon_rows // max(n_uncommon, 1))
    return int(min(wanted, max(ADDITIVE.max_chunk_scores // n_outputs, ADDITIVE.chunk_uncommon_rows)))


def _axes(table: Encoded, sample: Encoded, features: np.ndarray) -> list[Axis]:
    schema = table.schema
    return [
        category_axis(at, table.column(schema.features[at].column), schema.category_counts[at])
        if schema.is_category[at]
        else ordered_axis(schema, at, values)
        for at, values in zip(features.tolist(), sample.block(features=features), strict=True)
    ]


def _lines(table: Encoded, axes: Sequence[Axis], features: np.ndarray) -> list[np.ndarray]:
    own, block = [axes[at] for at in features], table.block(features=features)
    edges = [np.empty(0) if axis.edges is None else axis.edges for axis in own]
    binned = np.empty(block.shape, np.uint8)
    bin_block(make_bins(edges, table.schema.is_category[features]), block, binned)
    return [
        axis.lines_of(values).astype(np.min_scalar_type(axis.n_lines - 1))
        if axis.is_category
        else np.where(bins == MISSING_BIN, np.uint8(axis.missing_line), bins)
        for axis, values, bins in zip(own, block, binned, strict=True)
    ]
