"""Sweeps of boosting over some terms, for as long as the held-out loss falls."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.additive.bags import N_BAGS, as_lanes
from sapwood.learn.additive.chunks import Chunk, TrainingRows
from sapwood.learn.additive.curves import GAIN, GREEDY, PENALTY, SMOOTH, TINY
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.sweep import (
    TERM_STATE,
    Layout,
    Noise,
    Scratch,
    add_tables,
    lay_out,
    make_scratch,
    start_sweep,
    sweep,
    vectors,
)
from sapwood.learn.additive.terms import BaggedTerm, as_tables, with_tables
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.kernels import unpack_gradients
from sapwood.runtime import progress
from sapwood.runtime.threads import stop_if_cancelled, thread_map


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows, the loss, each output's constant score, and each feature's monotone direction."""

    rows: TrainingRows
    objective: Objective
    base: np.ndarray
    directions: np.ndarray
    n_threads: int

    def lines(self, chunk: Chunk, layout: Layout) -> np.ndarray:
        lines = np.empty((len(layout.axes), len(chunk.rows)), np.uint16)
        for line, axis in zip(lines, layout.axes, strict=True):
            line[:] = chunk.lines_on(axis)
        return lines

    def scores(self, chunk: Chunk, layout: Layout, lines: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Outputs x rows x bags, with any offset."""
        scores, offset = vectors(len(self.base), len(chunk.rows)), self.rows.labels.offset
        scores += self.base[:, None, None] + (0.0 if offset is None else offset[chunk.rows, None])
        for own, table in zip(scores, tables, strict=True):
            add_tables(layout.terms, lines, table, self.objective.step_unit, own)
        return scores

    def scores_of(self, chunk: Chunk, terms: Sequence[BaggedTerm]) -> np.ndarray:
        layout = lay_out([term.axes for term in terms])
        return self.scores(chunk, layout, self.lines(chunk, layout), as_tables(terms, len(self.base)))

    def held_out_scores(self, terms: Sequence[BaggedTerm]) -> np.ndarray:
        """Rows x outputs, from the bags that never saw them."""
        return self.unseen_mean(self.scores_of(self.rows.held_out, terms))

    def unseen_mean(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("orb,rb->ro", scores, self._unseen_shares))

    def loss(self, scores: np.ndarray) -> float:
        """Of the held-out rows' scores; 0 if there are none."""
        return (
            self.objective.metric(self.held_out_labels, scores, self.objective.link) if len(scores) else 0.0
        )

    @functools.cached_property
    def held_out_labels(self) -> Labels:
        return self.rows.labels.take(self.rows.held_out.rows)

    @functools.cached_property
    def _unseen_shares(self) -> np.ndarray:
        lanes = as_lanes(self.rows.bags.validates[self.rows.held_out.rows])
        return np.asarray(lanes / lanes.sum(axis=1, keepdims=True))


class Residuals:
    """A chunk's scores in every bag, from which each sweep takes its residuals."""

    def __init__(self, problem: Problem, chunk: Chunk, scores: np.ndarray) -> None:
        self._problem, self.scores = problem, scores
        labels = problem.rows.labels.take(chunk.rows)
        self._labels = Labels(labels.y.repeat(N_BAGS))
        self._weights = as_lanes(problem.rows.bags.trains[chunk.rows]).astype(np.float32)
        if labels.weight is not None:
            self._weights *= labels.weight[:, None]
        self._packed = np.empty((len(scores), len(self._labels)), np.int64)
        self.refresh()

    def refresh(self) -> None:
        scores = self.scores.reshape(self._packed.shape)
        self._problem.objective.write_gradients(self._labels, scores, slice(0, scores.shape[1]), self._packed)

    def write(self, output: int, rows: np.ndarray) -> tuple[float, Noise]:
        """Fill a scratch's rows. Returns the Newton step of a constant, and the noise."""
        limit = math.inf if self._problem.objective.has_constant_hessian else ADDITIVE.max_residual
        totals = vectors(3)
        start_sweep(*unpack_gradients(self._packed[output]), self._weights, limit, rows, totals)
        residual, squares, weight = (totals.sum(axis=1) + TINY).tolist()
        per_row = weight / self._weights.size
        share = 1 / len(self._problem.rows.chunks)
        noise = Noise(ADDITIVE.l2_rows * per_row, ADDITIVE.pair_l2_rows * per_row, squares / weight, share)
        return residual / weight, noise


class Boosted(NamedTuple):
    terms: list[BaggedTerm]
    n_sweeps: int


class Booster:
    """`takes_part` is terms x bags: a bag boosts only the pairs that its own rows chose."""

    def __init__(
        self, problem: Problem, terms: Sequence[BaggedTerm], takes_part: np.ndarray | None = None
    ) -> None:
        self._problem, self._terms, n_outputs = problem, terms, len(problem.base)
        self._layout = lay_out([term.axes for term in terms], problem.directions)
        self._takes_part = np.ones((len(terms), N_BAGS)) if takes_part is None else takes_part
        self._is_pair = self._layout.terms["width"] > 1
        self._tables = as_tables(terms, n_outputs)
        chunks = problem.rows.chunks
        self.averaged = self._tables if len(chunks) == 1 else as_tables(terms, n_outputs)
        self._states = vectors(n_outputs, len(terms), TERM_STATE)
        self._states[:, :, PENALTY] = 1.0
        n_rows = max(len(chunk.rows) for chunk in chunks)
        self._scratches = [
            make_scratch(n_rows, self._layout.terms) for _ in range(min(problem.n_threads, n_outputs))
        ]
        self._n_sweeps = 0
        self._load(chunks[0])

    def run(self, stage: str, n_sweeps: int | None = None) -> Boosted:
        """Sweep so many times, or else keep the sweep with the least held-out loss."""
        best, least, tables, patience = 0, math.inf, self.averaged, 0
        n_chunks = len(self._problem.rows.chunks)
        while self._n_sweeps < (n_sweeps or min(ADDITIVE.max_sweeps, best + patience + 1)):
            self._sweep()
            progress.report(stage, self._n_sweeps, n_sweeps)
            if n_sweeps:
                best = n_sweeps
            elif (loss := self._loss()) < least * (1 - ADDITIVE.tolerance) or not best:
                best, least, tables = self._n_sweeps, loss, self.averaged.copy()
                patience = ADDITIVE.patience + min(n_chunks - 1, ADDITIVE.patience)
        return Boosted(with_tables(self._terms, tables), best)

    def _load(self, chunk: Chunk) -> None:
        self._lines = self._problem.lines(chunk, self._layout)
        scores = self._problem.scores(chunk, self._layout, self._lines, self._tables)
        self._residuals = Residuals(self._problem, chunk, scores)

    @functools.cached_property
    def _held_out_lines(self) -> np.ndarray:
        return self._problem.lines(self._problem.rows.held_out, self._layout)

    def _loss(self) -> float:
        problem, rows = self._problem, self._problem.rows
        if len(rows.chunks) == 1:
            scores = self._residuals.scores.take(rows.held_out.rows, axis=1)
        else:
            scores = problem.scores(rows.held_out, self._layout, self._held_out_lines, self.averaged)
        return problem.loss(problem.unseen_mean(scores))

    def _sweep(self) -> None:
        chunks = self._problem.rows.chunks
        self._share_out()
        thread_map(self._sweep_outputs, range(len(self._scratches)), len(self._scratches))
        self._n_sweeps += 1
        if len(chunks) == 1:
            self._residuals.refresh()
        else:
            self.averaged += (self._tables - self.averaged) / min(len(chunks), 1 + self._n_sweeps / 4)
            del self._residuals, self._lines
            self._load(chunks[self._n_sweeps % len(chunks)])

    def _share_out(self) -> None:
        """Add to what each term is owed. Greedy steps go to those that last had most to gain."""
        most = ADDITIVE.max_pair_budget if self._is_pair.any() else ADDITIVE.max_budget
        budget = min(ADDITIVE.first_budget * ADDITIVE.growth**self._n_sweeps, most)
        gains = self._states[:, :, GAIN] * self._takes_part
        shares = (gains / (gains.max(axis=(0, 1)) + TINY)) ** ADDITIVE.greed
        smoothing = ADDITIVE.pair_smoothing if self._is_pair.any() else ADDITIVE.smoothing
        self._states[:, :, SMOOTH] += budget * smoothing * self._takes_part
        self._states[:, :, GREEDY] += budget * shares

    def _sweep_outputs(self, thread: int) -> None:
        scratch: Scratch = self._scratches[thread]
        for output in range(thread, len(self._tables), len(self._scratches)):
            stop_if_cancelled()
            states = self._states[output]
            owed = (states[:, SMOOTH] + states[:, GREEDY]).max(axis=1)
            chosen = np.flatnonzero(owed >= (ADDITIVE.least_amount if self._n_sweeps else 0))
            # In turn from either end, or the earlier of two like columns would take most of their effect.
            chosen = chosen[::-1].copy() if self._n_sweeps % 2 else chosen
            noise = self._residuals.write(output, scratch.rows)[1]
            scores, unit = self._residuals.scores[output], self._problem.objective.step_unit
            sweep(
                self._layout.terms,
                chosen,
                self._lines,
                states,
                self._tables[output],
                scores,
                unit,
                noise,
                scratch,
            )
