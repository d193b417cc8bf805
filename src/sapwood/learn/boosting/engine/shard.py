"""A shard owns a range of rows and answers the boosting loop's requests about them.

Every answer is a whole number, an exact fraction or a maximum, so answers combine to the same bits
however the rows are divided.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Literal, TypeVar

import numpy as np

from sapwood.data.labels import Labels
from sapwood.data.source import Batch
from sapwood.grow.histogram.balance import equal_loads
from sapwood.grow.histogram.dense import DenseBins
from sapwood.grow.histogram.gradients import RowNumbers, TreeSpec, prepare_rows
from sapwood.grow.histogram.layout import NODE
from sapwood.grow.histogram.routing import RoutedRows, add_leaf_values, find_slots, make_router
from sapwood.grow.histogram.rows import make_partition
from sapwood.grow.histogram.steps import STEP_ROWS
from sapwood.grow.histogram.task import TREE_SPEC, TreeTask
from sapwood.learn.boosting.engine.binned import BinnedRows, ShardSpec, read_binned
from sapwood.learn.boosting.engine.quantiles import Digit, count_digits, sum_clipped
from sapwood.learn.boosting.engine.scaling import gradient_stats, merge_stats
from sapwood.learn.boosting.engine.score_log import ScoreLog
from sapwood.learn.boosting.engine.trees import GrownTree
from sapwood.learn.objectives.base import LabelStats, Objective, label_stats
from sapwood.learn.objectives.kernels import unpack_gradients, weights_for_kernel
from sapwood.metrics.base import MeanMetric
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.compiler.jit import from_python
from sapwood.runtime.exact import exact_sum, scaled_sum, scaled_sums
from sapwood.runtime.seeds import uniforms_of
from sapwood.runtime.threads import row_ranges, thread_map

Result = TypeVar("Result")

_MIN_THREAD_SCORES = 2**16
_METRIC_BLOCK_ROWS = 2**16  # so that a metric's working arrays do not grow with the table
_LOGGED_BLOCK_SCORES = 2**15  # so that they stay in the cache

_prepare_rows, _add_leaf_values = from_python(prepare_rows), from_python(add_leaf_values)

RowSet = Literal["training", "sample", "validation"]
"""The sample is the part of the training rows on which the training curve is measured."""

Request = tuple[np.ndarray, np.ndarray]
"""The nodes to split, and the indices of the nodes whose histograms are wanted."""


class Shard:
    def __init__(self, spec: ShardSpec, batches: Iterable[Batch], n_rows: int, n_threads: int) -> None:
        self.training, self.validation = read_binned(spec, batches, n_rows, n_threads)
        self._n_cells, self._n_threads = int(spec.binning.offsets[-1]), n_threads

    def label_stats(self, target: int, n_classes: int) -> LabelStats:
        return label_stats(self.training.labels.of_target(target), n_classes)

    def offset_total(self) -> Fraction | None:
        offset = self.training.labels.offset
        return None if offset is None else exact_sum(offset)

    def reserve(self, n_outputs: int, n_nodes: int, sample_share: float) -> None:
        """Allocate what boosting needs, and draw the sample. It holds whole queries."""
        rows, n_rows, query = self.training, len(self.training.labels), self.training.labels.query
        self._gradients = np.empty((n_outputs, n_rows), np.int64)
        for own in (rows, self.validation):
            own.scores = np.empty((n_outputs, len(own.labels)))
        self._histograms = np.empty((0, 3, self._n_cells), np.int64)
        self._partition, self._sums = make_partition(n_rows, n_nodes), rows.bins.make_sums()
        self._router = make_router(n_nodes, self._n_threads)
        self._sample: np.ndarray | slice = slice(None)
        if sample_share < 1 and n_rows:

            def drawn(own: slice) -> np.ndarray:
                numbers = rows.table_rows(own) if query is None else query[own]
                return np.asarray(np.flatnonzero(uniforms_of(0, numbers) < sample_share) + own.start)

            self._sample = np.concatenate([drawn(slice(*own)) for own in row_ranges(n_rows, 2**16)])
        self._sample_labels = rows.labels.take(self._sample)

    def reserve_log(self, n_rounds: int) -> None:
        """Allocate for the scores of this many rounds; pages that stay empty cost no memory."""
        shape = len(self._gradients), n_rounds
        self.log = ScoreLog(
            np.empty((*shape, len(self.validation.labels))),
            np.empty((*shape, len(self._sample_labels))),
            np.empty(0, np.int64) if isinstance(self._sample, slice) else self._sample,
        )
        self._repeated_labels: dict[RowSet, Labels] = {}

    def start_from(self, base: np.ndarray | None) -> None:
        """Set the scores to `base`, or else to the earlier trees' scores, plus the offsets."""
        for rows in (self.training, self.validation):
            rows.scores[:] = rows.earlier_scores if base is None else base[:, None]
            if rows.labels.offset is not None:
                rows.scores += rows.labels.offset

    def compute_gradients(self, objectives: Sequence[Objective]) -> np.ndarray:
        """There is an objective for each target. Returns their `gradient_stats`."""
        rows, width = self.training, objectives[0].n_outputs

        def in_range(own: slice) -> np.ndarray:
            for target, objective in enumerate(objectives):
                outputs = slice(target * width, (target + 1) * width)
                labels = rows.labels.of_target(target)
                objective.write_gradients(labels, rows.scores[outputs], own, self._gradients[outputs])
            return gradient_stats(self._gradients, own)

        parts = _by_ranges(in_range, len(rows.labels), self.n_gradient_threads)
        return np.asarray(functools.reduce(merge_stats, parts))

    def set_gradients(self, by_shard: Mapping[int, np.ndarray]) -> np.ndarray:
        """As `compute_gradients`, from gradients that the driver computed; keys are `first_row`s."""
        self._gradients[:] = by_shard[self.first_row()]
        return gradient_stats(self._gradients, slice(0, len(self.training.labels)))

    def gradient_totals(self) -> np.ndarray:
        """Outputs x the sums of (gradient, hessian), as fractions."""
        halves = zip(*unpack_gradients(self._gradients), strict=True)
        return np.array([[exact_sum(gradient), exact_sum(hessian)] for gradient, hessian in halves])

    def start_tree(self, spec: TreeSpec) -> np.ndarray:
        """The root's histogram."""
        self._spec, partition, rows = spec, self._partition, self.training
        numbers, packs = RowNumbers(rows.numbers, rows.first_number), isinstance(rows.bins, DenseBins)
        partition.bounds[0, 0] = (
            0,
            _prepare_rows(spec, self._gradients[spec.output], numbers, packs, 0, partition.rows),
        )
        return self.split((np.empty(0, NODE), np.zeros(1, np.int64)))

    def split(self, request: Request) -> np.ndarray:
        """The wanted histograms, valid until the next request."""
        n_wanted, spec = len(request[1]), self._spec
        if n_wanted > len(self._histograms):
            self._histograms = np.empty((n_wanted, 3, self._n_cells), np.int64)
        histograms, gradients = self._histograms[:n_wanted], self._gradients[spec.output]
        self.training.bins.serve(self._partition, gradients, spec.is_narrow, self._sums, request, histograms)
        return histograms

    def tree_task(self, tree: np.ndarray, values: np.ndarray) -> TreeTask:
        """All that one kernel needs to grow trees, where this is the only shard and it is dense."""
        rows = self.training
        assert isinstance(rows.bins, DenseBins)
        numbers = RowNumbers(rows.numbers, rows.first_number)
        training, validation = (_routed(own, tree, slice(None)) for own in (rows, self.validation))
        return TreeTask(
            np.zeros(1, TREE_SPEC), rows.bins, self._gradients, numbers, training, validation, tree, values
        )

    @property
    def n_gradient_threads(self) -> int:
        return max(1, min(self._n_threads, self._gradients.size // _MIN_THREAD_SCORES))

    def add_tree(self, tree: GrownTree, counts: bool = False) -> np.ndarray | None:
        """Add to each row's score the value of its leaf; with `counts`, returns each leaf's training rows."""
        n_threads = max(1, min(self._n_threads, len(self.training.labels) // _MIN_THREAD_SCORES))
        sets = [_routed(rows, tree.nodes, tree.output) for rows in (self.validation, self.training)]
        router, loads = self._router, equal_loads(n_threads)

        def add_share(thread: int) -> None:
            for rows in sets:
                _add_leaf_values(tree.nodes, tree.values, rows, router, loads, thread, n_threads, counts)

        thread_map(add_share, range(n_threads), n_threads)
        return router.leaf_rows[:n_threads, : len(tree.values)].sum(axis=0) if counts else None

    def add_rounds(self, trees: Sequence[GrownTree]) -> None:
        """Add whole rounds, and log the validation scores after each if there are several."""
        n_outputs = len(self._gradients)
        for at, tree in enumerate(trees):
            self.add_tree(tree)
            if len(trees) > n_outputs:
                self.log.validation[tree.output, at // n_outputs] = self.validation.scores[tree.output]

    def count_residuals(self, digit: Digit, tree: np.ndarray | None) -> np.ndarray:
        """One counting pass; `tree` is given in the first, and is None in those that follow."""
        rows, labels = self.training, self.training.labels.of_target(digit.output)
        slots = self._partition.spare  # free whenever a tree is finished
        if tree is not None:
            find_slots(tree, _routed(rows, tree, digit.output), self._router, slots)
        return count_digits(digit, labels.y, rows.scores[digit.output], weights_for_kernel(labels), slots)

    def sum_residuals(self, digit: Digit, centres: np.ndarray, limit: float) -> np.ndarray:
        """Follows `count_residuals` on the same tree."""
        labels = self.training.labels.of_target(digit.output)
        residuals = (labels.y - self.training.scores[digit.output]) * digit.per_unit
        slots, weight = self._partition.spare, weights_for_kernel(labels)
        return sum_clipped(residuals, weight, slots, centres, limit, digit.max_weight)

    def first_row(self) -> int:
        return self.training.first_number

    def labels(self, name: RowSet) -> Labels:
        if name == "sample":
            return self._sample_labels
        return (self.training if name == "training" else self.validation).labels

    def scores(self, name: RowSet, rows: slice = slice(None)) -> np.ndarray:
        """Outputs x rows."""
        if name == "sample" and not isinstance(self._sample, slice):
            return self.training.scores.take(self._sample[rows], 1, mode="clip")
        return (self.validation if name == "validation" else self.training).scores[:, rows]

    def validation_rows(self) -> np.ndarray:
        """The validation rows' numbers in the whole table."""
        return self.validation.table_rows(slice(0, len(self.validation.labels)))

    def size(self, name: RowSet) -> tuple[int, int]:
        """The number of rows, and the `scaled_sum` of their weights."""
        labels = self.labels(name)
        return len(labels), scaled_sum(np.array([len(labels)]) if labels.weight is None else labels.weight)

    def metric_total(self, name: RowSet, metric: MeanMetric, link: Link, target: int | None) -> int:
        """The `scaled_sum` of the rows' weighted values; `target` is None where there is only one."""
        labels, outputs = self.labels(name), slice(None)
        if target is not None:
            labels, outputs = labels.of_target(target), slice(target, target + 1)

        def in_range(rows: slice) -> int:
            own = labels if rows.stop - rows.start == len(labels) else labels.take(rows)
            return scaled_sum(_weighted_values(metric, own, self.scores(name, rows)[outputs], link))

        def in_blocks(rows: slice) -> int:
            starts = range(rows.start, rows.stop, _METRIC_BLOCK_ROWS)
            return sum(in_range(slice(start, min(start + _METRIC_BLOCK_ROWS, rows.stop))) for start in starts)

        n_scores = len(labels) * (len(self._gradients) if target is None else 1)
        n_ranges = min(self._n_threads, 4 * n_scores // _MIN_THREAD_SCORES)
        return sum(_by_ranges(in_blocks, len(labels), n_ranges))

    def logged_scores(self, name: RowSet, n_rounds: int) -> np.ndarray:
        """Outputs x rounds x rows."""
        return (self.log.sample if name == "sample" else self.log.validation)[:, :n_rounds]

    def logged_totals(self, name: RowSet, metric: MeanMetric, link: Link, n_rounds: int) -> list[int]:
        """`metric_total` after each logged round. The metric sees several rounds' rows end to end."""
        n_rows, logged = len(self.labels(name)), self.logged_scores(name, n_rounds)
        if not n_rows:
            return [0] * n_rounds
        step = max(1, _LOGGED_BLOCK_SCORES // logged[:, 0].size)
        if name not in self._repeated_labels:
            self._repeated_labels[name] = self.labels(name).take(np.tile(np.arange(n_rows), step))

        def in_block(first: int) -> list[int]:
            scores = logged[:, first : first + step].reshape(len(logged), -1)
            labels = self._repeated_labels[name].take(slice(scores.shape[1]))
            return scaled_sums(_weighted_values(metric, labels, scores, link).reshape(-1, n_rows))

        blocks = thread_map(in_block, range(0, n_rounds, step), self._n_threads)
        return [total for block in blocks for total in block]


def _weighted_values(metric: MeanMetric, labels: Labels, scores: np.ndarray, link: Link) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = metric.row_values(labels, scores.T, link)
        return values if labels.weight is None else np.asarray(values * labels.weight)


def _routed(rows: BinnedRows, tree: np.ndarray, output: int | slice) -> RoutedRows:
    return RoutedRows(*rows.bins.columns_for(tree), rows.scores[output])


def _by_ranges(function: Callable[[slice], Result], n_rows: int, n_ranges: int) -> list[Result]:
    if n_ranges < 2:
        return [function(slice(0, n_rows))]
    size = -(-n_rows // (n_ranges * STEP_ROWS)) * STEP_ROWS
    return thread_map(function, [slice(*bounds) for bounds in row_ranges(n_rows, size)], n_ranges)
