"""Turning a node's rows into items."""

import math

import numpy as np

from sapwood.grow.exact.medians import place_by_target
from sapwood.grow.exact.state import (
    ABSOLUTE,
    FULL_SCALE,
    LOGARITHMIC,
    PREFETCH_DISTANCE,
    QUADRATIC,
    TIE,
    Record,
    Sample,
    SplitWorkspace,
)
from sapwood.runtime.compiler.intrinsics import prefetch
from sapwood.runtime.compiler.jit import kernel

_MAX_WEIGHT_RATIO = 64  # bounds the steps that a median moves when one item leaves
_ROUNDING = 1e-8  # as a share of a node's impurity; the best of many untied cuts gains about 1 / rows


@kernel(inner=True)
def is_pure(y: np.ndarray, rows: np.ndarray) -> bool:
    for index in range(1, len(rows)):
        for output in range(y.shape[1]):
            if y[rows[index], output] != y[rows[0], output]:
                return False
    return True


@kernel(inner=True)
def make_items(job: Record, sample: Sample, rows: np.ndarray, workspace: SplitWorkspace) -> None:
    """Fill in the items, output after output, their totals, and the job's facts about the node."""
    job.n_items = len(rows) * job.n_outputs
    job.max_gain = 0.0 if len(rows) == 2 else np.inf
    if job.classify and job.width == 2 and job.n_outputs == 1 and _shares_one_slot(job):
        _two_class_items(job, sample.units, sample.y, rows, workspace.items, workspace.totals)
    elif job.classify:
        _class_items(job, sample.units, sample.y, rows, workspace.items, workspace.totals, workspace.sums)
    else:
        _number_items(job, sample.units, sample.y, rows, workspace.items, workspace.totals, workspace.terms)
    if job.score == ABSOLUTE:
        place_by_target(workspace.items, len(rows), job.n_outputs, workspace.medians, workspace.heap)
        lightest = heaviest = workspace.items[0].weight
        for index in range(len(rows)):
            lightest, heaviest = (
                min(lightest, workspace.items[index].weight),
                max(heaviest, workspace.items[index].weight),
            )
        job.even_weights = (
            heaviest // _MAX_WEIGHT_RATIO <= lightest and job.n_outputs == 1 and not job.multiway
        )
    if job.has_sparse:
        for index in range(len(rows)):
            sample.place[rows[index]] = index


@kernel(inner=True)
def _prefetch_row(units: np.ndarray, y: np.ndarray, rows: np.ndarray, index: int) -> None:
    if index + PREFETCH_DISTANCE < len(rows):
        row = rows[np.uint64(index + PREFETCH_DISTANCE)]
        prefetch(units, row)
        prefetch(y, row * y.shape[1])


@kernel(inner=True)
def _shares_one_slot(job: Record) -> bool:
    """Whether the sweeps can take two classes as one slot, whose amount is the second class's weight."""
    return bool(job.score == QUADRATIC or not (job.monotone or job.multiway))


@kernel(inner=True)
def _two_class_items(
    job: Record, units: np.ndarray, y: np.ndarray, rows: np.ndarray, items: np.ndarray, totals: np.ndarray
) -> None:
    """`_class_items` in one pass, for a target of two classes."""
    weight = amount = 0
    for index in range(len(rows)):
        _prefetch_row(units, y, rows, index)
        item, own = items[index], units[rows[index]]
        item.weight, item.amount, item.slot, item.count = own, own * np.int64(y[rows[index], 0]), 0, 1
        weight, amount = weight + own, amount + item.amount
    job.weight = weight
    _describe_classes(job, max(amount, weight - amount))
    _describe_one_slot(job, totals[0], amount)


@kernel(inner=True)
def _describe_classes(job: Record, heaviest: int) -> None:
    job.zero_gain = _ROUNDING * (job.weight - heaviest)
    job.centre, job.to_value = 0.0, 1.0
    job.to_loss = (1 if job.score == QUADRATIC else 1 / (math.log(2) * job.n_outputs)) / job.tree_weight


@kernel(inner=True)
def _describe_one_slot(job: Record, total: Record, amount: int) -> None:
    total.weight, total.amount, total.count, job.n_slots = job.weight, amount, job.n_items, 1
    if job.score == QUADRATIC:  # Gini is twice the variance of "is the second class"
        job.to_loss *= 2
        job.max_gain = min(job.max_gain, amount / job.weight * (job.weight - amount) / TIE)


@kernel(inner=True)
def _class_items(
    job: Record,
    units: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    totals: np.ndarray,
    slots: np.ndarray,
) -> None:
    """Only the classes that are present get a slot, and two classes share one where the sweeps allow it."""
    for label in range(job.width):
        totals[label].weight = totals[label].count = 0
    for output in range(job.n_outputs):
        own = items[output * len(rows) :]
        for index in range(len(rows)):
            _prefetch_row(units, y, rows, index)
            item, weight, slot = own[index], units[rows[index]], np.uint32(y[rows[index], output])
            item.weight, item.slot, item.count = weight, slot, 1
            totals[slot].weight += weight
            totals[slot].count += 1
    n_slots = heaviest = job.weight = 0
    for label in range(job.width):
        if totals[label].count:
            slots[label, 0], totals[n_slots] = n_slots, totals[label]
            totals[n_slots].amount = totals[label].weight
            job.weight += totals[label].weight
            n_slots, heaviest = n_slots + 1, max(heaviest, totals[label].weight)
    _describe_classes(job, heaviest)
    if n_slots == 2 and job.n_outputs == 1 and _shares_one_slot(job):
        for index in range(job.n_items):
            item = items[index]
            item.amount, item.slot = item.weight * slots[item.slot, 0], 0
        _describe_one_slot(job, totals[0], totals[1].amount)
    else:
        for index in range(job.n_items):
            item = items[index]
            item.amount, item.slot = item.weight, slots[item.slot, 0]
        job.n_slots = n_slots


@kernel(inner=True)
def _number_items(
    job: Record,
    units: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    totals: np.ndarray,
    centres: np.ndarray,
) -> None:
    """Targets are centred and scaled anew in each node, so neither shift nor outliers cost precision."""
    is_poisson, spread, weight = job.score == LOGARITHMIC, 1e-280, 0
    for output in range(job.n_outputs):
        lowest = highest = first = y[rows[0], output]
        weight, excess = 0, 0.0
        for index in range(len(rows)):
            _prefetch_row(units, y, rows, index)
            target = y[rows[index], output]
            lowest, highest = min(lowest, target), max(highest, target)
            weight += units[rows[index]]
            excess += units[rows[index]] * (target - first)
        centres[output] = 0.0 if is_poisson else first + excess / weight
        spread = max(spread, max(highest - centres[output], centres[output] - lowest))
    job.weight, job.n_slots = weight * job.n_outputs, job.n_outputs
    scale, deviation = FULL_SCALE / job.weight / spread, 0
    for output in range(job.n_outputs):
        own, centre, amount = items[output * len(rows) :], centres[output], 0
        for index in range(len(rows)):
            item = own[index]
            item.weight, item.slot, item.count = units[rows[index]], output, 1
            item.amount = math.ceil((y[rows[index], output] - centre) * scale * item.weight)
            amount, deviation = amount + item.amount, deviation + abs(item.amount)
        totals[output].weight, totals[output].amount, totals[output].count = weight, amount, len(rows)
    job.zero_gain = _ROUNDING * deviation * (deviation / job.weight if job.score == QUADRATIC else 1.0)
    job.centre, job.to_value = centres[0], 1 / scale
    job.to_loss = 1 / scale / (scale if job.score == QUADRATIC else job.n_outputs) / job.tree_weight
