"""Sweeps of boosting over some terms, for as long as the held-out loss falls."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.learn.additive.bags import N_BAGS
from sapwood.learn.additive.chunks import Chunk
from sapwood.learn.additive.curves import GAIN, GREEDY, PENALTY, SMOOTH, TINY
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.problem import Problem, Residuals
from sapwood.learn.additive.sweep import TERM_STATE, lay_out, make_scratch, sweep, vectors
from sapwood.learn.additive.terms import BaggedTerm, as_tables, with_tables
from sapwood.runtime import progress
from sapwood.runtime.threads import stop_if_cancelled, thread_map


class Boosted(NamedTuple):
    terms: list[BaggedTerm]
    n_sweeps: int


class Booster:
    """Boosts the pairs among the terms or, if there are none, the curves.

    `takes_part` is pairs x bags: a bag boosts only the pairs that its own rows chose. Over several chunks the
    tables follow the latest, so the result is their moving average.
    """

    def __init__(
        self, problem: Problem, terms: Sequence[BaggedTerm], takes_part: np.ndarray | None = None
    ) -> None:
        self._problem, self._terms, self._chunks = problem, terms, problem.rows.chunks
        self._layout = lay_out([term.axes for term in terms], problem.directions)
        self._has_pairs = len(terms) > problem.n_features
        self._takes_part = np.full((len(terms), N_BAGS), not self._has_pairs)
        self._takes_part[problem.n_features :] = True if takes_part is None else takes_part
        self._tables = as_tables(terms, problem.n_outputs)
        self._averaged = self._tables if len(self._chunks) == 1 else as_tables(terms, problem.n_outputs)
        self._states = vectors(problem.n_outputs, len(terms), TERM_STATE)
        self._states[:, :, PENALTY] = 1.0
        n_rows, n_threads = (
            max(len(chunk.rows) for chunk in self._chunks),
            min(problem.n_threads, problem.n_outputs),
        )
        self._scratches = [make_scratch(n_rows, self._layout.terms) for _ in range(n_threads)]
        self._n_sweeps = 0
        self._load(self._chunks[0])

    def run(self, n_sweeps: int | None = None) -> Boosted:
        """Sweep so many times, or else keep the sweep with the least held-out loss."""
        best, least, tables = n_sweeps or 0, math.inf, self._averaged
        every = min(len(self._chunks), ADDITIVE.judged_every)
        patience = ADDITIVE.patience + 2 * (every - 1)
        while self._n_sweeps < (n_sweeps or min(ADDITIVE.max_sweeps, best + patience + 1)):
            self._share_out()
            self._sweep()
            self._move_on()
            progress.report("Pairs" if self._has_pairs else "Curves", self._n_sweeps, n_sweeps)
            is_judged = not n_sweeps and (self._n_sweeps - 1) % every == 0
            if is_judged and ((loss := self._loss()) < least * (1 - ADDITIVE.tolerance) or not best):
                best, least, tables = self._n_sweeps, loss, self._averaged.copy()
        return Boosted(with_tables(self._terms, tables), best)

    def smooth_further(self) -> list[BaggedTerm]:
        """The curves after one sweep that gives them all many smooth steps."""
        self._states[:, : self._problem.n_features, SMOOTH] = ADDITIVE.bias_amount
        self._sweep()
        return with_tables(self._terms[: self._problem.n_features], self._tables)

    def _load(self, chunk: Chunk) -> None:
        self._lines = chunk.lines_on_all(self._layout.axes)
        scores = self._problem.scores(chunk, self._layout, self._lines, self._tables)
        self._residuals = Residuals(self._problem, chunk, scores)

    def _share_out(self) -> None:
        """Add to what each term is owed. Greedy steps go to those that last had most to gain."""
        most = ADDITIVE.max_pair_amount if self._has_pairs else ADDITIVE.max_amount
        smoothing = ADDITIVE.pair_smoothing if self._has_pairs else ADDITIVE.smoothing
        amount = min(ADDITIVE.first_amount * ADDITIVE.growth**self._n_sweeps, most)
        gains = self._states[:, :, GAIN] * self._takes_part
        self._states[:, :, SMOOTH] += amount * smoothing * self._takes_part
        self._states[:, :, GREEDY] += amount * (gains / (gains.max(axis=(0, 1)) + TINY)) ** ADDITIVE.greed

    def _sweep(self) -> None:
        thread_map(self._sweep_outputs, range(len(self._scratches)), len(self._scratches))
        self._n_sweeps += 1

    def _sweep_outputs(self, thread: int) -> None:
        scratch, unit = self._scratches[thread], self._problem.objective.step_unit
        for output in range(thread, self._problem.n_outputs, len(self._scratches)):
            stop_if_cancelled()
            states, tables, scores = (
                self._states[output],
                self._tables[output],
                self._residuals.scores[output],
            )
            owed = (states[:, SMOOTH] + states[:, GREEDY]).max(axis=1)
            chosen = np.flatnonzero(owed > (ADDITIVE.least_amount if self._n_sweeps else 0))
            # In turn from either end, or the earlier of two like columns would take most of their effect.
            chosen = chosen[::-1].copy() if self._n_sweeps % 2 else chosen
            noise = self._residuals.write(output, scratch.rows).noise(len(self._chunks))
            sweep(self._layout.terms, chosen, self._lines, states, tables, scores, unit, noise, scratch)

    def _move_on(self) -> None:
        if len(self._chunks) == 1:
            self._residuals.refresh()
            return
        self._averaged += (self._tables - self._averaged) / min(len(self._chunks), 1 + self._n_sweeps / 4)
        del self._residuals, self._lines  # so that two chunks are never in memory
        self._load(self._chunks[self._n_sweeps % len(self._chunks)])

    def _loss(self) -> float:
        problem, held_out = self._problem, self._problem.rows.held_out
        if len(self._chunks) == 1:
            scores = self._residuals.scores.take(held_out.rows, axis=1)
        else:
            scores = problem.scores(held_out, self._layout, self._held_out_lines, self._averaged)
        return problem.loss(problem.unseen_mean(scores))

    @functools.cached_property
    def _held_out_lines(self) -> np.ndarray:
        return self._problem.rows.held_out.lines_on_all(self._layout.axes)
