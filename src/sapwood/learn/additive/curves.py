"""Boosting one feature's table on its histogram alone, for all bags at once.

Arrays hold one vector, of a float for each bag, at each index. A histogram's cell `c` has its sum of weighted
residuals at `2c` and its weight, the hessian, at `2c + 1`. Steps add to `change`, and leave the residuals.

A step is a weighted mean of every stump. Equal weights give what random cuts would give on average, and
weights that rise with a stump's gain give a softened greedy cut. So curves are smooth, and hold no noise
of their own.
"""

from typing import Any

import numpy as np

from sapwood.learn.additive.bags import N_BAGS
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import on_vectors

# The places in `totals`. A step is given the first three, and leaves its GAIN.
SMOOTH, GREEDY, PENALTY, GAIN = range(4)
VOTES, RESIDUAL, WEIGHT, _RUNNING, _OFFSET, _FREEDOM = range(4, 10)
N_TOTALS = 10

TINY = 1e-200

# What `work` holds of each cut.
_EASE, _LEFT_SHARE, _LEFT_RESIDUAL, _VOTE, _SUM_ABOVE = range(5)
CUT_FIELDS = 5


def vote_of(gain: Any) -> Any:
    """A cut's weight in a greedy step, before the weights are made to sum to 1."""
    square = gain * gain
    return square * square


@on_vectors
def add_to_totals(sums: Any, at: Any, totals: Any) -> None:
    totals[RESIDUAL] += sums[at]
    totals[WEIGHT] += sums[at + 1]


@on_vectors
def start_votes(totals: Any, tiny: Any) -> None:
    totals[VOTES], totals[GAIN], totals[_RUNNING] = tiny, 0, 0


@on_vectors
def end_votes(totals: Any) -> None:
    totals[GAIN] /= totals[VOTES]
    totals[VOTES] = totals[GREEDY] / totals[VOTES]
    totals[_RUNNING] = totals[_OFFSET] = 0


@on_vectors
def _start_curve(totals: Any, tiny: Any) -> None:
    totals[RESIDUAL], totals[WEIGHT], totals[_RUNNING], totals[_OFFSET] = 0, tiny, 0, 0


@on_vectors
def _prepare_cut(sums: Any, at: Any, work: Any, cut: Any, totals: Any, l2: Any) -> None:
    """Centre a band's residuals, so that stumps leave the mean, and with it the missing line, alone."""
    sums[at] -= sums[at + 1] * (totals[RESIDUAL] / totals[WEIGHT])
    totals[_RUNNING] = left = totals[_RUNNING] + sums[at + 1]
    work[cut + _LEFT_SHARE] = share = left / totals[WEIGHT]
    work[cut + _EASE], work[cut + _SUM_ABOVE] = 1 / (left * (1 - share) + l2), 0


@on_vectors
def _apply_and_vote(sums: Any, at: Any, change: Any, band: Any, work: Any, cut: Any, totals: Any) -> None:
    step = work[cut + _SUM_ABOVE] - totals[_OFFSET]
    change[band] += step
    sums[at] = residual = sums[at] - sums[at + 1] * step
    totals[_RUNNING] = work[cut + _LEFT_RESIDUAL] = left = totals[_RUNNING] + residual
    gain = left * left * work[cut + _EASE]
    work[cut + _VOTE] = vote = vote_of(gain)
    totals[VOTES] += vote
    totals[GAIN] += vote * gain


@on_vectors
def _add_stump(work: Any, cut: Any, totals: Any, per_cut: Any) -> None:
    rate = totals[SMOOTH] * per_cut + totals[VOTES] * work[cut + _VOTE]
    jump = rate * work[cut + _LEFT_RESIDUAL] * work[cut + _EASE]
    totals[_RUNNING] = work[cut + _SUM_ABOVE] = totals[_RUNNING] + jump
    totals[_OFFSET] += jump * work[cut + _LEFT_SHARE]


@on_vectors
def _step_level(sums: Any, at: Any, change: Any, line: Any, totals: Any, n_steps: Any, l2: Any) -> None:
    """Move the missing line. Leaves the like step of all the bands together."""
    amount = (totals[SMOOTH] + totals[GREEDY]) * n_steps
    share, step = amount / (amount + 1), sums[at] / (sums[at + 1] + l2)
    change[line] = share * step
    totals[GAIN] += step * sums[at]
    totals[_OFFSET] = share * totals[RESIDUAL] / (totals[WEIGHT] + l2)


@on_vectors
def _add_level(change: Any, band: Any, totals: Any) -> None:
    change[band] += totals[_OFFSET]


@kernel(inner=True)
def boost_curve(
    sums: np.ndarray,
    n_bands: int,
    direction: int,
    table: np.ndarray,
    n_steps: int,
    l2: float,
    change: np.ndarray,
    work: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`direction` is 1 or -1 for a `table` that is monotone and must stay so."""
    _start_curve(totals, TINY)
    for band in range(n_bands):
        add_to_totals(sums, 2 * band, totals)
    for band in range(n_bands):
        _prepare_cut(sums, 2 * band, work, CUT_FIELDS * band, totals, l2)
    if direction:
        _close_cuts(sums, n_bands, direction, table, work)
    for step in range(n_steps + 1):
        start_votes(totals, TINY)
        for band in range(n_bands):
            _apply_and_vote(sums, 2 * band, change, band, work, CUT_FIELDS * band, totals)
        end_votes(totals)
        for cut in range(n_bands - 2 if step < n_steps else -1, -1, -1):
            _add_stump(work, CUT_FIELDS * cut, totals, 1 / (n_bands - 1))
    _step_level(sums, 2 * n_bands, change, n_bands, totals, float(n_steps), 4 * l2)
    for band in range(n_bands):
        _add_level(change, band, totals)
    for bag in range(N_BAGS if direction else 0):
        _keep_monotone(sums, n_bands, direction, table, change, bag, work)


@kernel(inner=True)
def _close_cuts(sums: np.ndarray, n_bands: int, direction: int, table: np.ndarray, work: np.ndarray) -> None:
    """Take the vote from each cut whose stump goes the wrong way, unless it would only lessen a jump."""
    for bag in range(N_BAGS):
        left = 0.0
        for cut in range(n_bands - 1):
            left += sums[2 * cut, bag]
            if direction * left > 0 and direction * (table[cut + 1, bag] - table[cut, bag]) < 1e-9:
                work[CUT_FIELDS * cut + _EASE, bag] = 0.0


@kernel(inner=True)
def _keep_monotone(
    sums: np.ndarray,
    n_bands: int,
    direction: int,
    table: np.ndarray,
    change: np.ndarray,
    bag: int,
    pools: np.ndarray,
) -> None:
    """Pool adjacent violators. A line of `pools` holds a pool's mean, its weight and its first band."""
    n_pools = 0
    for band in range(n_bands):
        mean, weight, first = (
            table[band, bag] + change[band, bag],
            sums[2 * band + 1, bag] + 1e-9,
            float(band),
        )
        while n_pools and direction * (mean - pools[n_pools - 1, 0]) < 0:
            n_pools -= 1
            weight += pools[n_pools, 1]
            mean += (pools[n_pools, 0] - mean) * pools[n_pools, 1] / weight
            first = pools[n_pools, 2]
        pools[n_pools, 0], pools[n_pools, 1], pools[n_pools, 2] = mean, weight, first
        n_pools += 1
    for band in range(n_bands - 1, -1, -1):
        n_pools -= band < pools[n_pools - 1, 2]
        change[band, bag] = pools[n_pools - 1, 0] - table[band, bag]


@on_vectors
def _add_category(sums: Any, at: Any, table: Any, line: Any, totals: Any) -> None:
    ease = 1 / (sums[at + 1] + totals[PENALTY])
    totals[RESIDUAL] += (sums[at] + sums[at + 1] * table[line]) * ease
    totals[WEIGHT] += sums[at + 1] * ease


@on_vectors
def _find_centre(totals: Any, n_steps: Any) -> None:
    amount = (totals[SMOOTH] + totals[GREEDY]) * n_steps
    totals[_OFFSET], totals[VOTES] = totals[RESIDUAL] / totals[WEIGHT], amount / (amount + 1)
    totals[_FREEDOM] = totals[WEIGHT]
    totals[GAIN] = totals[WEIGHT] = 0


@on_vectors
def _step_category(sums: Any, at: Any, table: Any, change: Any, line: Any, totals: Any, share: Any) -> None:
    weight, effect = sums[at + 1], table[line] - totals[_OFFSET]
    ease, pull = 1 / (weight + totals[PENALTY]), sums[at] - share * totals[PENALTY] * effect
    change[line] = totals[VOTES] * pull * ease
    totals[GAIN] += pull * pull * ease
    shrunk = (sums[at] + weight * effect) * ease
    totals[_RUNNING] += shrunk * shrunk
    totals[WEIGHT] += weight


@on_vectors
def _learn_penalty(totals: Any, dispersion: Any, tiny: Any) -> None:
    """MacKay's update. One more category, with the error of the overall mean, keeps the penalty finite."""
    squares = totals[_RUNNING] / dispersion + 1 / (totals[WEIGHT] + tiny)
    totals[PENALTY] = (totals[_FREEDOM] + tiny) / squares + tiny


@kernel(inner=True)
def boost_categories(
    sums: np.ndarray,
    n_lines: int,
    table: np.ndarray,
    n_steps: int,
    dispersion: float,
    share: float,
    change: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Move towards random effects: each is shrunk by a penalty that is learned from how far they all differ.

    The histogram holds this `share` of the table's rows.
    """
    _start_curve(totals, TINY)
    for line in range(n_lines):
        _add_category(sums, 2 * line, table, line, totals)
    _find_centre(totals, float(n_steps))
    for line in range(n_lines):
        _step_category(sums, 2 * line, table, change, line, totals, share)
    _learn_penalty(totals, dispersion, 1e-9)
