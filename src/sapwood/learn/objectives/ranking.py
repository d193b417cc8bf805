"""LambdaMART (Burges, 2010): a logistic loss on each pair of a query's rows, weighted by the change in NDCG
that swapping them would make.

As in LightGBM, a pair's weight is divided by the distance between its scores, and a query's gradients are
scaled so that their total grows only as a logarithm.
"""

import itertools
import math

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import GradientFunction, LabelStats, Objective
from sapwood.learn.objectives.kernels import fast_exp
from sapwood.metrics.base import Metric
from sapwood.metrics.ranking import Ndcg, queries_of
from sapwood.runtime.compiler.intrinsics import count_smaller
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import thread_map

TOP = 32
"""A pair counts if one of its rows is ranked among this many, so the work is linear in a query's rows."""

# A block holds these fields for TOP rows in ranked order, so that loops over it vectorise.
_SCORE, _ODDS, _GAIN, _DISCOUNT, _GRADIENT, _HESSIAN, _TOTAL, _BLOCK = range(0, 8 * TOP, TOP)
_MAX_COUNTED = 1024  # longer queries are sorted; shorter ones are ranked faster by counting
_MIN_DISTANCE = np.float32(0.01)
_MAX_EXPONENT = 60.0
_MAX_STEP = 10.0
_TASK_ROWS = 2**13


class LambdaRankObjective(Objective):
    is_pointwise = predicts_target = False

    @property
    def metric(self) -> Metric:
        return Ndcg()

    @property
    def max_step(self) -> float:
        return _MAX_STEP

    def init_score(self, stats: LabelStats) -> np.ndarray:
        return np.zeros(1)

    def gradient_function(self, labels: Labels, n_threads: int) -> GradientFunction:
        return _LambdaGradients(labels, n_threads)


class _LambdaGradients:
    def __init__(self, labels: Labels, n_threads: int) -> None:
        queries, self._weight, self._n_threads = queries_of(labels), labels.weight, n_threads
        self._rows, self._starts, sizes = queries.rows, queries.starts, queries.sizes
        self._gains = (queries.gains / np.repeat(queries.ideal(TOP), sizes).clip(1e-300)).astype(np.float32)
        if (self._gains[self._starts[:-1]] == self._gains[self._starts[1:] - 1]).all():
            raise DataError(
                "No query among the training rows has two rows of different relevance, so there is no order "
                "to learn. Rows that are ranked against each other must have the same query."
            )
        self._discounts = queries.discounts.astype(np.float32)
        n_tasks = max(1, min(len(labels) // _TASK_ROWS, 4 * n_threads))
        bounds = np.unique(np.searchsorted(self._starts, np.linspace(0, len(labels), n_tasks + 1)))
        self._tasks = [self._starts[first : last + 1] for first, last in itertools.pairwise(bounds)]
        self._n_blocks = int(sizes.max()) // TOP + 1
        self._places = np.empty(len(labels), np.int32)
        self._out = np.zeros((2, 1, len(labels)), np.float32)

    def __call__(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        thread_map(lambda starts: self._compute(starts, scores[0]), self._tasks, self._n_threads)
        gradient, hessian = self._out if self._weight is None else self._out * self._weight
        return gradient, hessian

    def _compute(self, starts: np.ndarray, scores: np.ndarray) -> None:
        n_blocks = self._n_blocks
        for query in np.flatnonzero(np.diff(starts) > _MAX_COUNTED) if n_blocks * TOP > _MAX_COUNTED else ():
            own = slice(starts[query], starts[query + 1])
            order = np.argsort(-scores[self._rows[own]].astype(np.float32), kind="stable")
            self._places[own][order] = np.arange(len(order))
        keys, places, n_placed, ranked_rows = np.zeros((4, n_blocks * TOP), np.int32)
        scratch = keys, places, n_placed, ranked_rows, np.zeros((n_blocks, _BLOCK), np.float32)
        ranking = self._rows, self._gains, self._discounts, self._places
        _lambda_gradients(starts, *ranking, scores, *scratch, self._out[0, 0], self._out[1, 0])


@kernel
def _lambda_gradients(
    starts: np.ndarray,
    rows: np.ndarray,
    gains: np.ndarray,
    discounts: np.ndarray,
    sorted_places: np.ndarray,
    scores: np.ndarray,
    keys: np.ndarray,
    places: np.ndarray,
    n_placed: np.ndarray,
    ranked_rows: np.ndarray,
    blocks: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Of rows with tied scores the more relevant rank first, and rows that tie in both share their
    gradients, so the order of the table does not matter."""
    for query in range(len(starts) - 1):
        start, n_rows = starts[query], starts[query + 1] - starts[query]
        if gains[start] == gains[start + n_rows - 1]:
            continue
        for at in range(n_rows):
            bits = np.float32(0.0 - scores[rows[start + at]]).view(np.int32)
            keys[at], n_placed[at] = bits ^ (bits >> 31 & 0x7FFFFFFF), 0
        if n_rows > _MAX_COUNTED:
            for at in range(n_rows):
                places[at] = sorted_places[start + at]
        else:
            for at in range(0, n_rows, 16):
                count_smaller(keys, n_rows, at, places)
        for at in range(n_rows):
            place, row = places[at] + n_placed[places[at]], rows[start + at]
            n_placed[places[at]] += 1
            block, lane = place // TOP, place % TOP
            ranked_rows[place] = row
            blocks[block, _SCORE + lane], blocks[block, _GAIN + lane] = scores[row], gains[start + at]
            blocks[block, _DISCOUNT + lane] = discounts[place]
        _add_all_pairs(blocks, n_rows)
        _store(blocks, n_rows, ranked_rows, gradient, hessian)


@kernel(inner=True)
def _add_all_pairs(blocks: np.ndarray, n_rows: int) -> None:
    last, n_blocks = n_rows - 1, (n_rows - 1) // TOP + 1
    highest, lowest = blocks[0, _SCORE], blocks[last // TOP, _SCORE + last % TOP]
    floor = _MIN_DISTANCE if highest > lowest else np.float32(1)
    for block in range(n_blocks):
        for lane in range(TOP):
            exponent = np.float64(blocks[block, _SCORE + lane]) - highest + _MAX_EXPONENT
            blocks[block, _ODDS + lane] = fast_exp(min(max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT))
            blocks[block, _GRADIENT + lane] = blocks[block, _HESSIAN + lane] = 0
            blocks[block, _TOTAL + lane] = 0
    # Each pair is computed from both of its rows: that is faster than summing across a vector's lanes.
    for other in range(n_rows):
        source, at = other // TOP, other % TOP
        score, odds = blocks[source, _SCORE + at], blocks[source, _ODDS + at]
        gain, discount = blocks[source, _GAIN + at], blocks[source, _DISCOUNT + at]
        for block in range(1 if source else n_blocks):
            for lane in range(TOP):
                own_odds, lead = blocks[block, _ODDS + lane], blocks[block, _GAIN + lane] - gain
                change = lead * abs(blocks[block, _DISCOUNT + lane] - discount)
                weight = change / (floor + abs(blocks[block, _SCORE + lane] - score))
                per_odds = np.float32(1) / (own_odds + odds)
                wins, loses = own_odds * per_odds, odds * per_odds
                pull = weight * (loses if lead > 0 else wins)
                blocks[block, _GRADIENT + lane] -= pull
                blocks[block, _HESSIAN + lane] += abs(weight) * wins * loses
                blocks[block, _TOTAL + lane] += abs(pull)


@kernel(inner=True)
def _store(
    blocks: np.ndarray, n_rows: int, ranked_rows: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> None:
    total = 0.0
    for place in range(n_rows):
        total += blocks[place // TOP, _TOTAL + place % TOP]
    factor = math.log1p(total) / (total * math.log(2.0)) if total > 0 else 1.0
    first, first_sum, second_sum = 0, 0.0, 0.0
    for place in range(n_rows):
        block, lane, next_block, next_lane = place // TOP, place % TOP, (place + 1) // TOP, (place + 1) % TOP
        first_sum += blocks[block, _GRADIENT + lane]
        second_sum += blocks[block, _HESSIAN + lane]
        if (
            blocks[block, _SCORE + lane] != blocks[next_block, _SCORE + next_lane]
            or blocks[block, _GAIN + lane] != blocks[next_block, _GAIN + next_lane]
            or place == n_rows - 1
        ):
            share = factor if place == first else factor / (place + 1 - first)
            for tied in range(first, place + 1):
                gradient[ranked_rows[tied]], hessian[ranked_rows[tied]] = (
                    first_sum * share,
                    second_sum * share,
                )
            first, first_sum, second_sum = place + 1, 0.0, 0.0
