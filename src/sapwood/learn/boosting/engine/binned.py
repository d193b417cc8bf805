"""The binned table, made once, and the rows of it that one run trains and validates on."""

import functools
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.labels import Labels, concatenate_labels
from sapwood.data.source import Batch, MemorySource
from sapwood.data.split import Holdout
from sapwood.grow.histogram.dense import DenseBins, empty_columns, make_dense_bins
from sapwood.grow.histogram.sparse import SparseBins, make_sparse_bins
from sapwood.learn.boosting.engine.binning import Binning
from sapwood.learn.encoders.target import TargetEncoder
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.bins import Bins, bin_block, bin_runs
from sapwood.table.encoded import Encoded

_MIN_THREAD_ROWS = 2**15


class BinnedDataset:
    """Each feature's bin for every row of a dense table in memory, computed when a run first needs it.

    Only a target encoding depends on the holdout, and is binned again for each.
    """

    def __init__(self, source: MemorySource, n_threads: int) -> None:
        self._source, self._n_threads = source, n_threads
        self._columns: dict[tuple[int, Holdout | None], np.ndarray] = {}
        self._lock = threading.Lock()

    def columns(self, encoder: TargetEncoder, binning: Binning, features: np.ndarray) -> list[np.ndarray]:
        keys = [(index, encoder.holdout if encoder.is_fitted(index) else None) for index in features.tolist()]
        with self._lock:
            if new := [key for key in keys if key not in self._columns]:
                indices = np.array([index for index, _ in new])
                rows = encoder.of(indices).encoded(self._source.batch())
                columns = np.empty((len(new), rows.n_rows), np.uint8)
                _bin_rows(
                    binning.of(indices).bins, rows, np.ones(rows.n_rows, bool), columns, self._n_threads
                )
                self._columns.update(zip(new, columns, strict=True))
            return [self._columns[key] for key in keys]

    def fork(self) -> "BinnedDataset":
        """A copy that shares the columns so far, for a schema that adds other features after them."""
        other = BinnedDataset(self._source, self._n_threads)
        other._columns = dict(self._columns)
        return other


@dataclass(frozen=True, eq=False)
class ShardSpec:
    """All that is needed, beside the rows, to make a shard.

    `earlier` holds trees that are already fitted. `columns` come from a BinnedDataset, if there is one.
    """

    encoder: TargetEncoder
    binning: Binning
    is_sparse: bool
    has_classes: bool
    earlier: TreeEnsemble | None = None
    columns: list[np.ndarray] | None = None

    def for_new_rows(self, is_sparse: bool) -> "ShardSpec":
        """For a validation set, whose rows all have fold id 0."""
        encoder = replace(self.encoder, folded=self.encoder.schema, holdout=Holdout(0, 1))
        return replace(self, encoder=encoder, is_sparse=is_sparse, columns=None)


@dataclass(eq=False)
class BinnedRows:
    """Some rows of a shard. Row `i` is row `first_number + numbers[i]` of the whole table."""

    bins: DenseBins | SparseBins
    labels: Labels
    scores: np.ndarray  # outputs x rows
    earlier_scores: np.ndarray | None
    numbers: np.ndarray  # empty where no row is left out
    first_number: int

    def table_rows(self, rows: slice) -> np.ndarray:
        own = self.numbers[rows].astype(np.int64) if len(self.numbers) else np.arange(rows.start, rows.stop)
        return np.asarray(self.first_number + own)


def read_binned(
    spec: ShardSpec, batches: Iterable[Batch], n_rows: int, n_threads: int
) -> tuple[BinnedRows, BinnedRows]:
    """The training and validation rows among `n_rows` rows."""
    holdout = spec.encoder.holdout
    training = _Collector(spec, n_rows, n_threads)
    validation = _Collector(spec, n_rows if holdout else 0, n_threads)
    for batch in batches:
        features = spec.encoder.encoded(batch)
        training.add(batch, features, holdout.trains(batch.fold_ids))
        validation.add(batch, features, holdout.validates(batch.fold_ids))
    return training.finish(for_histograms=True), validation.finish(for_histograms=False)


def _bin_rows(bins: Bins, rows: Encoded, chosen: np.ndarray, out: np.ndarray, n_threads: int) -> None:
    """Write the chosen rows' bins to the start of each line of `out`."""
    ranges = row_ranges(rows.n_rows, rows.block_rows(len(out)))
    ends = np.cumsum([np.count_nonzero(chosen[start:stop]) for start, stop in ranges])

    def bin_range(index: int) -> None:
        if len(own := np.flatnonzero(chosen[slice(*ranges[index])])):
            block = rows.block(*ranges[index])
            binned = np.empty(block.shape, np.uint8)
            bin_block(bins, block, binned)
            is_whole = len(own) == block.shape[1]
            out[:, ends[index] - len(own) : ends[index]] = binned if is_whole else binned.take(own, axis=1)

    thread_map(bin_range, range(len(ranges)), n_threads)


class _Collector:
    """Fills arrays made for the most rows that could come; pages that stay empty cost no memory."""

    def __init__(self, spec: ShardSpec, capacity: int, n_threads: int) -> None:
        self._spec, self._n_threads = spec, n_threads
        self._n_features = len(spec.encoder.schema.features)
        self._columns = empty_columns(self._n_features, 0 if spec.is_sparse else capacity)
        self._sparse_parts: list[Any] = []
        self._labels: list[Labels] = []
        self._numbers = np.empty(capacity if spec.encoder.holdout else 0, np.uint32)
        self._engine = None if spec.earlier is None else Engine(spec.earlier)
        self._earlier_scores: list[np.ndarray] = []
        self._first_number: int | None = None
        self._n_rows = 0

    def add(self, batch: Batch, features: Encoded, chosen: np.ndarray) -> None:
        spec, rows = self._spec, np.flatnonzero(chosen)
        target = slice(self._n_rows, self._n_rows + len(rows))
        self._n_rows = target.stop
        self._first_number = batch.first_row if self._first_number is None else self._first_number
        labels = batch.labels if len(rows) == len(chosen) else batch.labels.take(rows)
        self._labels.append(replace(labels, y=labels.y.astype(np.uint16)) if spec.has_classes else labels)
        if len(self._numbers):
            self._numbers[target] = rows + (batch.first_row - self._first_number)
        if self._engine is not None:
            self._earlier_scores.append(self._engine.scores(features.take(rows), self._n_threads).T)
        if not len(rows):
            return
        if spec.is_sparse:
            self._sparse_parts.append(features.take(rows).sparse_columns())
        elif spec.columns is None:
            _bin_rows(spec.binning.bins, features, chosen, self._columns[:, target], self._n_threads)
        else:
            copy = functools.partial(self._copy_column, spec.columns, rows + batch.first_row, target)
            thread_map(copy, range(self._n_features), self._n_threads if len(rows) > _MIN_THREAD_ROWS else 1)

    def finish(self, *, for_histograms: bool) -> BinnedRows:
        n_rows, binning = self._n_rows, self._spec.binning
        labels, self._labels = concatenate_labels(self._labels), []
        weight = None if labels.weight is None else labels.weight / binning.typical_weight
        bins: DenseBins | SparseBins
        if self._spec.is_sparse:
            bins = self._sparse_bins()
        else:
            bins = make_dense_bins(
                self._columns, n_rows if for_histograms else 0, binning.offsets, self._n_threads
            )
        return BinnedRows(
            bins,
            replace(labels, y=np.asfortranarray(labels.y), weight=weight),
            np.empty((0, n_rows)),
            np.hstack(self._earlier_scores) if self._earlier_scores else None,
            self._numbers[:n_rows],
            self._first_number or 0,
        )

    def _copy_column(self, columns: list[np.ndarray], rows: np.ndarray, target: slice, line: int) -> None:
        if rows[-1] - rows[0] == len(rows) - 1:
            self._columns[line, target] = columns[line][rows[0] : rows[-1] + 1]
        else:
            columns[line].take(rows, out=self._columns[line, target], mode="clip")

    def _sparse_bins(self) -> SparseBins:
        from scipy import sparse

        binning = self._spec.binning
        matrix = sparse.vstack(self._sparse_parts or [sparse.csc_array((0, self._n_features))], format="csc")
        bins, zero_bins = np.empty(matrix.nnz, np.uint8), np.empty((self._n_features, 1), np.uint8)
        bin_runs(binning.bins, matrix.indptr.astype(np.int64), matrix.data, bins)
        bin_block(binning.bins, np.zeros((self._n_features, 1)), zero_bins)
        return make_sparse_bins(matrix, bins, zero_bins.ravel(), binning.offsets)
