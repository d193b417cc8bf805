"""A number's mean in each category, for the features that set the number against it.

They read no target, but are learned out of fold too: a new group or a later row has no part in its own mean.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from sapwood.data.source import Batch, Source
from sapwood.learn.encoders.folds import EncodingFolds
from sapwood.table.features.lookups import lookup_positions
from sapwood.table.schema import Feature, Schema

MIN_MEAN_ROWS = 5
"""A category with fewer numbers has no mean, since files and exports hold means as they are."""

_MIN_GROUPS = 2


def mean_tables(
    source: Source, schema: Schema, features: Sequence[Feature], folds: EncodingFolds
) -> list[np.ndarray]:
    """For each feature, (folds + 1) x positions."""
    if not features:
        return []
    largest = np.max(source.reduce(functools.partial(_largest, features, folds), operator.add), axis=0)
    # In such units all sums are whole numbers that a float64 holds exactly, so their order cannot matter.
    powers = 52 - source.n_rows.bit_length() - np.frexp(largest)[1]
    tally = functools.partial(_tally, schema, features, powers, folds)
    tallies = source.reduce(tally, lambda one, other: list(map(np.add, one, other)))
    tables = []
    for (sums, n_rows), power in zip(tallies, powers, strict=True):
        seen = folds.outside_each(n_rows)
        has_mean = (seen >= MIN_MEAN_ROWS) & (folds.support(n_rows) >= _MIN_GROUPS)
        tables.append(np.ldexp(folds.outside_each(sums) / np.where(has_mean, seen, np.nan), -power))
    return tables


def _numbers(feature: Feature, folds: EncodingFolds, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number, or 0, and whether it counts."""
    values = np.asarray(batch.features.column(feature.column), np.float64)
    counts = np.isfinite(values) & folds.holdout.trains(batch.fold_ids)
    return np.where(counts, values, 0), counts


def _largest(features: Sequence[Feature], folds: EncodingFolds, batch: Batch) -> list[list[float]]:
    return [[np.abs(_numbers(feature, folds, batch)[0]).max(initial=0) for feature in features]]


def _tally(
    schema: Schema, features: Sequence[Feature], powers: np.ndarray, folds: EncodingFolds, batch: Batch
) -> list[np.ndarray]:
    tallies, lines = [], folds.of(batch).astype(np.int64)
    for feature, power in zip(features, powers, strict=True):
        category, (values, counts) = feature.columns[1], _numbers(feature, folds, batch)
        size = len(schema.columns[category].categories) + 2
        cells = lines * size + lookup_positions(batch.features.column(category)) % size
        tallies.append(folds.tally(cells, size, [np.rint(np.ldexp(values, power)), counts]))
    return tallies
