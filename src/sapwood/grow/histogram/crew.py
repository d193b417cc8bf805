"""Threads that grow one tree together, with no return to Python between its requests.

A request has two phases, each of one task a seat: part and sum a stripe of the rows, then merge and search
some of the new nodes. A thread starts with its own task and goes on to any that nobody has begun, and
whoever ends a phase opens the next. So no thread is needed, and one that the system has set aside holds up
the others only while it is inside a task.
"""

import time
from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.dense import SUMS_LENGTH, DenseBins, build_histogram
from sapwood.grow.histogram.grower import Grower, add_histogram, begin, new_nodes, plan_request, search
from sapwood.grow.histogram.layout import aligned_zeros
from sapwood.grow.histogram.rows import Partition, part_rows
from sapwood.grow.histogram.splitter import Splitter, make_splitter
from sapwood.runtime.intrinsics import add_shared, raise_shared, read_shared
from sapwood.runtime.jit import kernel
from sapwood.runtime.threads import stop_if_cancelled, thread_map

_PHASE, _TASKS_DONE, _FINISHED = 0, 8, -1
_LOOKS_BEFORE_RESTING, _REST_SECONDS = 200_000, 1e-5


class Crew(NamedTuple):
    """Room to work in, with a line for each seat, and how far the work has come."""

    progress: np.ndarray
    claims: np.ndarray  # the last phase in which each seat's task was begun
    bounds: np.ndarray
    goes_left: np.ndarray
    sums: np.ndarray
    splitters: Splitter
    parts: np.ndarray  # the wanted histograms, for all seats but the first, which writes to the pool


def make_crew(grower: Grower, n_seats: int) -> Crew:
    return Crew(
        aligned_zeros((16,), np.int64),
        aligned_zeros((n_seats,), np.int64),
        np.zeros((n_seats, len(grower.nodes), 2), np.int64),
        aligned_zeros((n_seats, 256), np.uint8),
        aligned_zeros((n_seats, SUMS_LENGTH), np.int64),
        make_splitter(*grower.splitter[:3], n_seats),
        np.empty((n_seats - 1, len(grower.wanted), *grower.pool.shape[1:]), np.int64),
    )


def with_seats(crew: Crew, n_seats: int) -> Crew:
    """The same crew in only its first seats."""
    if n_seats == len(crew.claims):
        return crew
    return crew._replace(claims=crew.claims[:n_seats], parts=crew.parts[: n_seats - 1])


def grow_with(
    crew: Crew, grower: Grower, key: int, bins: DenseBins, partition: Partition, gradients: np.ndarray
) -> None:
    """Grow a whole tree on the rows that `partition` gives the root."""

    def take_seat(seat: int) -> None:
        while not _work(crew, seat, grower, bins, partition, gradients):
            stop_if_cancelled()
            time.sleep(_REST_SECONDS)

    begin(grower, key)
    _muster(crew, partition)
    thread_map(take_seat, range(len(crew.claims)), len(crew.claims))


@kernel(brief=True)
def _muster(crew: Crew, partition: Partition) -> None:
    n_seats, n_rows = len(crew.claims), partition.bounds[0, 1]
    crew.progress[_PHASE], crew.progress[_TASKS_DONE] = 1, 0
    for seat in range(n_seats):
        crew.claims[seat] = 0
        crew.bounds[seat, 0, 0] = n_rows * seat // n_seats
        crew.bounds[seat, 0, 1] = n_rows * (seat + 1) // n_seats


@kernel(inner=True)
def _sum_stripe(
    crew: Crew, seat: int, grower: Grower, bins: DenseBins, whole: Partition, gradients: np.ndarray
) -> None:
    bounds = crew.bounds[seat]
    stripe = Partition(whole.rows, whole.spare[bounds[0, 0] :], bounds, crew.goes_left[seat])
    for at in range(grower.tally[0].splits):
        node = grower.nodes[grower.splits[at]]
        part_rows(stripe, grower.splits[at], node, bins.columns[node.feature])
    for at in range(grower.tally[0].wanted):
        index = grower.wanted[at]
        histogram = crew.parts[seat - 1, at] if seat else grower.pool[grower.nodes[index].histogram]
        build_histogram(
            bins, whole.rows[bounds[index, 0] : bounds[index, 1]], gradients, crew.sums[seat], histogram
        )


@kernel(inner=True)
def _search_share(crew: Crew, seat: int, grower: Grower) -> None:
    room = crew.splitters
    scratch = room.candidates[seat], room.scores[seat], room.bins[seat], room.gains[seat]
    splitter = Splitter(room.offsets, room.is_category, room.monotonic, *scratch)
    for index in range(seat, max(grower.tally[0].splits, 1), len(crew.claims)):
        first, stop = new_nodes(grower, index)
        for at in range(grower.tally[0].wanted):
            if first <= grower.wanted[at] < stop:
                total = grower.pool[grower.nodes[grower.wanted[at]].histogram]
                for other in range(len(crew.parts)):
                    add_histogram(total, crew.parts[other, at], np.int64(1))  # type: ignore[arg-type]
        search(grower, splitter, index)


@kernel
def _work(
    crew: Crew, own_seat: int, grower: Grower, bins: DenseBins, partition: Partition, gradients: np.ndarray
) -> bool:
    """Do tasks until the tree is finished (True), or until none has come up for a while (False)."""
    n_seats, searched, looks = len(crew.claims), 0, 0
    while looks < _LOOKS_BEFORE_RESTING:
        phase = read_shared(crew.progress, _PHASE)
        if phase == _FINISHED:
            return True
        looks += 1
        for step in range(n_seats if phase > searched else 0):
            seat, searched = (own_seat + step) % n_seats, phase
            if raise_shared(crew.claims, seat, phase) >= phase:
                continue
            if phase % 2:
                _sum_stripe(crew, seat, grower, bins, partition, gradients)
            else:
                _search_share(crew, seat, grower)
            looks = 0
            if add_shared(crew.progress, _TASKS_DONE, 1) == phase * n_seats - 1:
                goes_on = phase % 2 or plan_request(grower)
                add_shared(crew.progress, _PHASE, 1 if goes_on else _FINISHED - phase)
    return False
