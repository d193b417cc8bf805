"""One kernel in which threads run round after round together, from the gradients to the updated scores.

The work comes in phases of one task a thread. A thread starts with its own task and goes on to any that
nobody has begun, and whoever ends a phase opens the next. So no thread is needed, and one that the system
has set aside holds up the others only while it is inside a task.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram import parallel
from sapwood.grow.histogram.balance import relieve, share_range
from sapwood.grow.histogram.grower import Grower
from sapwood.grow.histogram.layout import NODE
from sapwood.grow.histogram.parallel import FINISHED, MERGE, ROWS, ParallelGrower, make_parallel_grower
from sapwood.grow.histogram.routing import set_counts
from sapwood.grow.histogram.task import TreeTask
from sapwood.learn.boosting.engine.scaling import STATS_SHAPE, add_stats, measure, start_tree
from sapwood.learn.boosting.engine.score_log import ScoreLog, log_round
from sapwood.learn.objectives.compiled import CompiledLoss, start_round, write_gradients
from sapwood.runtime.compiler.intrinsics import add_shared, raise_shared, read_shared
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.compiler.vectors import aligned_zeros

GRADIENTS = FINISHED + 1  # a kind of phase, beside a tree's own

_PHASE, _KIND, _TASKS_LEFT = 0, 1, 8  # places in `progress`
# A phase is its number times this, plus its number of tasks, so that one load reads both.
_PHASE_STEP = 2**10
_BLOCK_ROWS = 2**11  # whose gradients are measured while they are in the cache

JOB = np.dtype(
    [
        ("first", np.int64),  # a tree's number, counted through all rounds and outputs
        ("n_trees", np.int64),
        ("computes_gradients", np.int64),
        ("logs_sample", np.int64),
        ("n_grown", np.int64),  # ends under `n_trees` only where gradients are not finite
        ("n_leaves", np.int64),  # of all the grown trees
    ]
)


class Workshop(NamedTuple):
    """All that the kernel works with. It leaves the job's trees end to end in `nodes` and `values`."""

    job: np.ndarray
    progress: np.ndarray
    claims: np.ndarray  # the last phase in which each thread's task was begun
    parallel: ParallelGrower
    grower: Grower
    task: TreeTask
    settings: np.ndarray
    loss: CompiledLoss
    stats: np.ndarray  # of each thread's gradients; between phases, the first has those of all
    log: ScoreLog
    nodes: np.ndarray
    values: np.ndarray
    leaf_counts: np.ndarray


def make_workshop(
    grower: Grower, task: TreeTask, settings: np.ndarray, loss: CompiledLoss, log: ScoreLog, max_trees: int
) -> Workshop:
    n_threads = len(loss.work)
    return Workshop(
        np.zeros(1, JOB),
        aligned_zeros((16,), np.int64),
        aligned_zeros((n_threads,), np.int64),
        make_parallel_grower(grower, task.gradients.shape[1], n_threads),
        grower,
        task,
        settings,
        loss,
        aligned_zeros((n_threads, len(settings), *STATS_SHAPE), np.int64),
        log,
        np.empty(max_trees * len(task.tree), NODE),
        np.empty(max_trees * len(task.values)),
        np.empty(max_trees, np.int64),
    )


@kernel(inner=True)
def _compute_gradients(shop: Workshop, share: int, n_threads: int) -> None:
    gradients, stats = shop.task.gradients, shop.stats[share]
    for output in range(len(stats)):
        for statistic in range(stats.shape[1]):
            stats[output, statistic, 0] = stats[output, statistic, 1] = 0
    start, stop = share_range(shop.parallel.loads, share, n_threads, gradients.shape[1])
    for first in range(start, stop, _BLOCK_ROWS):
        end = min(first + _BLOCK_ROWS, stop)
        write_gradients(shop.loss, shop.task.training.scores, first, end, share, gradients)
        measure(gradients, first, end, stats)


@kernel(inner=True)
def _keep_tree(shop: Workshop, n_threads: int) -> None:
    job, task, n_outputs = shop.job[0], shop.task, len(shop.settings)
    n_leaves = shop.grower.counts[0].chosen + 1
    tree, nodes = task.tree[: 2 * n_leaves - 1], shop.nodes[2 * job.n_leaves - job.n_grown :]
    if task.spec[0].adds_scores and task.spec[0].per_gradient:
        set_counts(tree, shop.parallel.router.leaf_rows[:n_threads])
    for index in range(len(tree)):
        nodes[index] = tree[index]
    for slot in range(n_leaves):
        shop.values[job.n_leaves + slot] = task.values[slot]
    shop.leaf_counts[job.n_grown] = n_leaves
    job.n_grown, job.n_leaves = job.n_grown + 1, job.n_leaves + n_leaves
    if job.n_trees > n_outputs and job.n_grown % n_outputs == 0:
        training = task.training.scores if job.logs_sample else task.training.scores[:0]
        log_round(shop.log, job.n_grown // n_outputs - 1, task.validation.scores, training)


@kernel(inner=True)
def do_task(shop: Workshop, kind: int, index: int, n_threads: int) -> None:
    if kind == GRADIENTS:
        _compute_gradients(shop, index, n_threads)
    else:
        parallel.do_task(shop.parallel, kind, index, n_threads, shop.grower, shop.task)


@kernel(inner=True)
def next_kind(shop: Workshop, kind: int, n_threads: int) -> int:
    """Do what one thread must do after a phase, and say which comes next. A job starts from FINISHED."""
    job = shop.job[0]
    if kind < FINISHED:
        kind = parallel.next_kind(shop.parallel, kind, n_threads, shop.grower, shop.task)
        if kind != FINISHED:
            return kind
        _keep_tree(shop, n_threads)
    if kind == GRADIENTS:
        for thread in range(1, n_threads):
            add_stats(shop.stats[0], shop.stats[thread])
    elif job.n_grown == job.n_trees:
        return FINISHED
    elif job.computes_gradients and job.n_grown % len(shop.settings) == 0:
        start_round(shop.loss, shop.task.training.scores)
        return GRADIENTS
    is_finite = start_tree(
        shop.grower, shop.settings, shop.stats[0], job.first + job.n_grown, shop.task.spec[0]
    )
    return ROWS if is_finite else FINISHED


@kernel(inner=True)
def _open_phase(progress: np.ndarray, kind: int, n_tasks: int) -> None:
    progress[_KIND] = kind
    progress[_TASKS_LEFT] = n_tasks = 0 if kind == FINISHED else n_tasks
    raise_shared(progress, _PHASE, (progress[_PHASE] // _PHASE_STEP + 1) * _PHASE_STEP + n_tasks)


@kernel
def work(shop: Workshop, thread: int, n_starting: int, stays: bool, max_looks: int) -> bool:
    """Do tasks until the thread has no more (True), or has looked for one `max_looks` times (False).

    Unless `n_starting` is 0, it first starts the job for that many threads. If it `stays`, it goes on from a
    finished job to the next.
    """
    progress, seen, looks = shop.progress, 0, 0
    if n_starting:
        _open_phase(progress, next_kind(shop, FINISHED, n_starting), n_starting)
    while looks < max_looks:
        phase = read_shared(progress, _PHASE)
        n_tasks, looks = phase & _PHASE_STEP - 1, looks + 1
        if thread >= n_tasks and (n_tasks or not stays):
            return True
        for step in range(n_tasks if phase > seen else 0):
            index, seen = (thread + step) % n_tasks, phase
            if read_shared(shop.claims, index) >= phase or raise_shared(shop.claims, index, phase) >= phase:
                continue
            kind, looks = progress[_KIND], 0
            do_task(shop, kind, index, n_tasks)
            if add_shared(progress, _TASKS_LEFT, -1) == 1:
                kind = next_kind(shop, kind, n_tasks)
                if kind == MERGE and index == thread:  # rows were cut by the loads, and this thread was last
                    relieve(shop.parallel.loads, thread, n_tasks)
                _open_phase(progress, kind, n_tasks)
    return False
