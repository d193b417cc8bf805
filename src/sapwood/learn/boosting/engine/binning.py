"""Choosing the bins, from a sample that depends only on row numbers."""

import functools
import hashlib
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.data.source import Batch, Source
from sapwood.learn.encoders.target import TargetEncoder
from sapwood.runtime.seeds import uniforms
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.bins import MAX_BINS, Bins, choose_edges, make_bins

_SAMPLE_ROWS, _MIN_SAMPLE_ROWS, _SAMPLE_CELLS = 150_000, 20_000, 2**24
_SAMPLE_SEED = 0
# In a table wider than this, a bin holds at least this share of the rows, or histograms outgrow the table.
_WIDE, _MIN_SHARE = 2048, 1 / 2048
# No weight counts as typical if it is further than this below the largest, so that none overflows.
_WEIGHT_RANGE = 2.0**24


@dataclass(frozen=True, eq=False)
class Binning:
    """Each feature's bins, where its cells are in a histogram, and the weight that counts as 1."""

    bins: Bins
    offsets: np.ndarray
    typical_weight: float

    def of(self, features: np.ndarray) -> "Binning":
        """The binning of just these features."""
        offsets = np.append(0, np.cumsum(np.diff(self.offsets)[features]))
        return Binning(Bins(*(field[features] for field in self.bins)), offsets, self.typical_weight)

    def without_cuts(self, features: Sequence[int]) -> "Binning":
        """The binning in which each of these ordered features has one bin, so that no tree can test it."""
        if not features:
            return self
        closed = self.of(np.arange(len(self.offsets) - 1))
        closed.bins.edges[features] = np.inf
        return closed

    def joined(self, other: "Binning") -> "Binning":
        """The binning of these features and then the other's."""
        bins = Bins(*map(np.concatenate, zip(self.bins, other.bins, strict=True)))
        return Binning(
            bins, np.append(self.offsets, self.offsets[-1] + other.offsets[1:]), self.typical_weight
        )


def choose_binning(
    source: Source, encoder: TargetEncoder, max_bins: int, n_threads: int, width: int | None = None
) -> Binning:
    """Bins for the rows that train under the encoder's holdout.

    `width` is the number of features in the whole table, where the encoder has only some.
    """
    schema, n_features = encoder.schema, len(encoder.schema.features)
    size, width = _SAMPLE_ROWS, width or n_features
    if not source.is_sparse:
        size = min(size, max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)))
    draw = functools.partial(_sample, encoder, size / source.n_rows, source.is_sparse, n_threads)
    samples, weights, max_weight = zip(*source.reduce(draw, operator.add), strict=True)
    weight = np.concatenate(weights)
    min_leaf_rows = max(1, int(len(weight) * _MIN_SHARE)) if width > _WIDE else 1

    def edges_of(feature: int) -> np.ndarray:
        if schema.is_category[feature]:
            return np.zeros(min(schema.category_counts[feature], MAX_BINS) - 1)
        values = np.concatenate([_stored_values(sample, feature) for sample in samples])
        return choose_edges(values, len(weight) - len(values), max_bins, min_leaf_rows)

    edges = thread_map(edges_of, range(n_features), 1 if source.is_sparse else n_threads)
    offsets = np.cumsum([0, *(len(own) + 2 for own in edges)])
    typical = max(float(np.median(weight)) if len(weight) else 0.0, max(max_weight) / _WEIGHT_RANGE)
    return Binning(make_bins(edges, schema.is_category), offsets, typical)


def binning_digest(binning: Binning) -> str:
    """Tells one choice of features and bins from another."""
    return hashlib.sha256(binning.bins.edges.data).hexdigest()[:16]


def _sample(
    encoder: TargetEncoder, share: float, as_sparse: bool, n_threads: int, batch: Batch
) -> list[tuple[Any, np.ndarray, float]]:
    features, trains = encoder.encoded(batch), encoder.holdout.trains(batch.fold_ids)
    rows = np.flatnonzero(trains & (uniforms(_SAMPLE_SEED, batch.first_row, features.n_rows) < share))
    if as_sparse:
        sample = features.take(rows).sparse_columns()
    else:
        sample = np.empty((len(features.schema.features), len(rows)))

        def fill(bounds: tuple[int, int]) -> None:
            sample[:, slice(*bounds)] = features.take(rows[slice(*bounds)]).block()

        thread_map(fill, row_ranges(len(rows), features.block_rows(len(sample))), n_threads)
    if batch.labels.weight is None:
        return [(sample, np.ones(len(rows)), 1.0)]
    return [(sample, batch.labels.weight[rows], batch.labels.weight[trains].max(initial=0))]


def _stored_values(sample: Any, feature: int) -> np.ndarray:
    if isinstance(sample, np.ndarray):
        return np.asarray(sample[feature])
    return np.asarray(sample.data[sample.indptr[feature] : sample.indptr[feature + 1]])
