"""The rows and the loss of one fit, and the scores and residuals that terms give on them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.labels import Labels
from sapwood.data.split import Split
from sapwood.learn.additive.bags import N_BAGS, as_lanes, bags_of_all_rows
from sapwood.learn.additive.chunks import Chunk, TrainingRows, chunks_of
from sapwood.learn.additive.curves import TINY
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.sweep import Layout, Noise, add_tables, lay_out, start_sweep, vectors
from sapwood.learn.additive.terms import BaggedTerm, as_tables
from sapwood.learn.objectives.base import Objective, label_stats
from sapwood.learn.objectives.kernels import unpack_gradients
from sapwood.learn.relabelling import log_labels
from sapwood.metrics.base import Estimate
from sapwood.model.additive.term import Axis
from sapwood.runtime.threads import row_ranges, thread_map
from sapwood.table.schema import Schema

_NEWTON_STEPS = 50
_BLOCK_ROWS = 2**13
_WEIGHT_RANGE = 2.0**24  # no weight counts as typical if it is further below the largest, lest that overflow


@dataclass(frozen=True, eq=False)
class Problem:
    """`base` is each output's constant score, and `directions` each feature's monotone one.

    Under the squared error the labels are less their mean, `centre`, beside which small steps could be lost.
    """

    schema: Schema
    rows: TrainingRows
    objective: Objective
    base: np.ndarray
    directions: np.ndarray
    n_threads: int
    centre: float = 0.0

    @property
    def n_features(self) -> int:
        return len(self.schema.features)

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    def blank_term(self, *axes: Axis) -> BaggedTerm:
        mass = self.rows.totals(axes, self.rows.labels.weight)
        return BaggedTerm(axes, np.zeros((*mass.shape, self.n_outputs, N_BAGS)), mass)

    def scores(self, chunk: Chunk, layout: Layout, lines: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Outputs x rows x bags, with any offset."""
        scores, offset = vectors(self.n_outputs, len(chunk.rows)), self.rows.labels.offset
        scores += self.base[:, None, None] + (0.0 if offset is None else offset[chunk.rows, None])

        def add(rows: tuple[int, int]) -> None:
            for own, table in zip(scores, tables, strict=True):
                add_tables(layout.terms, lines, table, self.objective.step_unit, own, *rows)

        thread_map(add, row_ranges(len(chunk.rows), _BLOCK_ROWS), self.n_threads)
        return scores

    def scores_of(self, chunk: Chunk, terms: Sequence[BaggedTerm]) -> np.ndarray:
        layout = lay_out([term.axes for term in terms])
        return self.scores(chunk, layout, chunk.lines_on_all(layout.axes), as_tables(terms, self.n_outputs))

    def held_out_scores(self, terms: Sequence[BaggedTerm]) -> np.ndarray:
        """Rows x outputs, from the bags that never saw them."""
        return self.unseen_mean(self.scores_of(self.rows.held_out, terms))

    def unseen_mean(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("orb,rb->ro", scores, self._unseen_shares))

    def loss(self, scores: np.ndarray) -> float:
        """Of the held-out rows' scores; 0 if there are none."""
        return self.objective.metric(self._held_out, scores, self.objective.link) if len(scores) else 0.0

    def estimate(self, scores: np.ndarray) -> Estimate:
        """The loss with each held-out row's influence on it."""
        return self.objective.metric.estimate(self._held_out, scores, self.objective.link)

    def variances(self, terms: Sequence[BaggedTerm]) -> np.ndarray:
        """For each output, of a typical row's residual under these terms."""
        return np.asarray(np.array([own.dispersion / own.hessian for own in self.moments(terms)]) + 1e-18)

    def moments(self, terms: Sequence[BaggedTerm]) -> list["Moments"]:
        """For each output, of the residuals that these terms leave in the first chunk."""
        chunk = self.rows.chunks[0]
        residuals, rows = Residuals(self, chunk, self.scores_of(chunk, terms)), vectors(2 * len(chunk.rows))
        return [residuals.write(output, rows) for output in range(self.n_outputs)]

    @functools.cached_property
    def _held_out(self) -> Labels:
        return self.rows.labels.take(self.rows.held_out.rows)

    @functools.cached_property
    def _unseen_shares(self) -> np.ndarray:
        lanes = as_lanes(self.rows.bags.validates[self.rows.held_out.rows])
        return np.asarray(lanes / lanes.sum(axis=1, keepdims=True))


class Moments(NamedTuple):
    """The residuals' mean, a typical row's hessian, and the variance of a residual whose hessian is 1."""

    mean: float
    hessian: float
    dispersion: float

    def noise(self, n_chunks: int) -> Noise:
        l2, pair_l2 = ADDITIVE.l2_rows * self.hessian, ADDITIVE.pair_l2_rows * self.hessian
        return Noise(l2, pair_l2, self.dispersion, 1 / n_chunks)


class Residuals:
    """A chunk's scores in every bag, from which each sweep takes its residuals."""

    def __init__(self, problem: Problem, chunk: Chunk, scores: np.ndarray) -> None:
        self._objective, self.scores = problem.objective, scores
        labels = problem.rows.labels.take(chunk.rows)
        self._labels = Labels(labels.y.repeat(N_BAGS))
        self._weights = as_lanes(problem.rows.bags.trains[chunk.rows]).astype(np.float32)
        if labels.weight is not None:
            self._weights *= labels.weight[:, None]
        self._total_weight = float(self._weights.sum(dtype=np.float64)) or 1.0
        self._packed = np.empty((len(scores), len(self._labels)), np.int64)
        self.refresh()

    def refresh(self) -> None:
        scores = self.scores.reshape(self._packed.shape)
        self._objective.write_gradients(self._labels, scores, slice(0, scores.shape[1]), self._packed)

    def write(self, output: int, rows: np.ndarray) -> Moments:
        """Fill the rows of a `Scratch`."""
        limit, totals = (
            math.inf if self._objective.has_constant_hessian else ADDITIVE.max_residual,
            vectors(3),
        )
        start_sweep(*unpack_gradients(self._packed[output]), self._weights, limit, rows, totals)
        residual, squares, weight = (totals.sum(axis=1) + TINY).tolist()
        return Moments(residual / weight, weight / self._total_weight, squares / weight)


def make_problem(dataset: Dataset, params: AdditiveParams, split: Split, n_threads: int) -> Problem:
    labels, n_classes = dataset.labels.of_target(0), dataset.targets[0].n_classes
    labels = log_labels(labels) if params.log_target else labels
    labels = replace(labels, y=np.ascontiguousarray(labels.y, np.uint16 if n_classes else np.float64))
    if (weight := labels.weight) is not None:
        labels = replace(labels, weight=weight / max(np.median(weight), weight.max() / _WEIGHT_RANGE))
    objective = params.objective.for_labels(stats := label_stats(labels, n_classes))
    base, centre = np.asarray(objective.init_score(stats)), 0.0
    if objective.has_constant_hessian:
        labels, base, centre = replace(labels, y=labels.y - base), base * 0, float(base[0])
    rows = TrainingRows(chunks_of(dataset, objective.n_outputs, n_threads), labels, bags_of_all_rows(split))
    base = base - (0.0 if labels.offset is None else labels.offset.mean())
    directions = dataset.monotonic[dataset.schema.feature_columns]
    problem = Problem(dataset.schema, rows, objective, base, directions, n_threads, centre)
    for _ in range(0 if labels.offset is None else _NEWTON_STEPS):
        step = problem.moments([])[0].mean
        problem = replace(problem, base=problem.base + step * objective.step_unit)
        if abs(step) < 1e-6:
            break
    return problem
