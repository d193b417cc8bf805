"""Finding a node's best split among its features, and moving its rows to their sides."""

import numpy as np

from sapwood.grow.exact.categories import best_multiway, best_subset
from sapwood.grow.exact.gathering import complete, draw_cut, gather, mark_sides
from sapwood.grow.exact.merging import can_merge_rows, merge_keys, merge_rows, merge_sides
from sapwood.grow.exact.random_cuts import CutWorkspace, draw_from_ranks, draw_from_values, improves
from sapwood.grow.exact.ranks import Ranks
from sapwood.grow.exact.sorting import sort_keys
from sapwood.grow.exact.state import (
    ABSOLUTE,
    LOW_HALF,
    MISSING_LEFT,
    MISSING_RIGHT,
    NONE_MISSING,
    QUADRATIC,
    ZERO,
    Record,
    SortWorkspace,
    SplitWorkspace,
)
from sapwood.grow.exact.sweeps import sweep
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.seeds import uniform

_COST_PER_FEATURE = 16


@kernel(inner=True)
def try_features(
    job: Record,
    node: Record,
    ranks: Ranks,
    features: np.ndarray,
    rows: np.ndarray,
    place: np.ndarray,
    workspace: SplitWorkspace,
    sorting: SortWorkspace,
    cuts: CutWorkspace | None,
    codes: np.ndarray,
) -> bool:
    """Try `max_features` features, and more until one varies, keeping the best split in `node`.

    Returns False where the job's budget ran out first; the next call goes on from there.
    """
    keys, spare, items = sorting.keys, sorting.spare, workspace.items
    is_plain = job.score == QUADRATIC and job.n_outputs == 1 and not job.monotone
    while job.n_tried < job.n_features and (job.n_tried < job.max_features or job.n_varied == 0):
        if job.gain >= job.max_gain:
            break
        if job.budget < 0:
            return False
        at = job.n_tried
        if job.shuffled:
            other = at + int(uniform(job.node_seed, at) * (job.n_features - at))
            features[at], features[other] = features[other], features[at]
        job.n_tried += 1
        info = ranks.infos[features[at]]
        job.budget -= _COST_PER_FEATURE
        if cuts is not None and info.is_complete and is_plain:
            column = cuts.columns[1 - job.best_column]
            draw, first, stride = uniform(job.node_seed, -2 - at), info.value_column, info.value_stride
            if len(rows) > info.max_rows_by_value:
                cut, drawn = draw_from_ranks(ranks, info, rows, draw, column)
            elif len(ranks.singles):
                cut = drawn = draw_from_values(ranks.singles[first:], stride, rows, draw, column)
            else:
                cut = drawn = draw_from_values(ranks.doubles[first:], stride, rows, draw, column)
            job.budget -= len(rows)
            if not np.isnan(cut):
                job.n_varied += 1
                if job.n_slots == 1:
                    is_best = improves(job, workspace.totals[0].amount, cuts.addends, column, cut)
                else:
                    is_best = _try_cut(job, workspace, sorting, column, cut)
                if is_best:
                    node.feature, node.drawn, node.missing = features[at], drawn, NONE_MISSING
                    node.low = node.high = node.set_size = 0
                    job.cut, job.best_column = cut, 1 - job.best_column
            continue
        missing, under, over, drawn = info.n_levels, -1, -1, np.nan
        if job.score != ABSOLUTE and can_merge_rows(job, info):
            n_keys = merge_rows(job, items, ranks, info, rows, keys)
            job.budget -= len(rows)
            if keys[0] ^ keys[n_keys - 1] <= LOW_HALF:
                continue
        else:
            n_keys, low, high = gather(ranks, info, rows, place, job.score == ABSOLUTE, spare)
            job.budget -= n_keys * job.n_outputs
            if low == high:
                continue
            if n_keys < job.n_items:
                n_keys = complete(job, info.zero_rank, items, workspace.totals, spare, n_keys)
            if job.random_cuts and not info.is_category:
                levels = ranks.levels[info.first_level : info.first_level + missing]
                rank, drawn = draw_cut(levels, uniform(job.node_seed, -2 - at), low, high, spare[:n_keys])
                under, over = mark_sides(rank, missing, spare[:n_keys])
                low, high, missing = 0, 1 + (high == missing), 2
            if job.score == ABSOLUTE or (high - low + 1) * job.n_slots > n_keys:
                sort_keys(spare[:n_keys], keys, low, high, sorting.counts)
            elif under >= 0 and high == 1 and job.n_slots == 1:
                n_keys = merge_sides(job, items, workspace.totals[0], spare[:n_keys], keys)
            else:
                n_keys = merge_keys(job, items, spare[:n_keys], keys, low, high)

        job.n_varied += 1
        if info.is_category:
            if job.multiway:
                set_size = best_multiway(job, workspace, keys[:n_keys], spare, codes)
            else:
                set_size = best_subset(job, workspace, keys[:n_keys], spare, codes)
            if set_size:
                node.feature, node.set_size, job.cut = features[at], set_size, np.nan
        elif _try_thresholds(job, node, workspace, keys[:n_keys], spare[:n_keys], missing, info.direction):
            node.feature, node.set_size, node.drawn, job.cut = features[at], 0, drawn, np.nan
            if node.high == missing:  # the split is between missing values and all others
                node.low, node.high = info.n_levels - 1, info.n_levels
            elif under >= 0:
                node.low, node.high = under, over
    return True


@kernel(inner=True)
def _try_cut(
    job: Record, workspace: SplitWorkspace, sorting: SortWorkspace, column: np.ndarray, cut: float
) -> bool:
    """As `improves`, for more than two classes."""
    keys, spare, n_keys = sorting.keys, sorting.spare[: job.n_items], job.n_items
    for index in range(n_keys):
        spare[index] = np.int64(column[index] > cut) << 32 | index
    if 2 * job.n_slots > n_keys:
        sort_keys(spare, keys, ZERO, ZERO + 1, sorting.counts)
    else:
        n_keys = merge_keys(job, workspace.items, spare, keys, ZERO, ZERO + 1)
    return sweep(job, workspace, keys[:n_keys], ZERO) >= 0


@kernel(inner=True)
def _try_thresholds(
    job: Record,
    node: Record,
    workspace: SplitWorkspace,
    keys: np.ndarray,
    spare: np.ndarray,
    missing: int,
    direction: int,
) -> bool:
    """Sweep with the missing values last and, if there are any, again with them first."""
    n_missing, improved = 0, False
    while keys[len(keys) - 1 - n_missing] >> 32 == missing:
        n_missing += 1
    for side in range(2 if n_missing else 1):
        if side:
            n_present = len(keys) - n_missing
            for index in range(n_missing):  # under the first rank, so that no cut falls just after them
                spare[index] = keys[0] & ~LOW_HALF | keys[n_present + index] & LOW_HALF
            for index in range(n_present):
                spare[n_missing + index] = keys[index]
            keys = spare
        cut = sweep(job, workspace, keys, direction)
        if cut >= 0:
            node.low, node.high, improved = keys[cut] >> 32, keys[cut + 1] >> 32, True
            node.missing = MISSING_LEFT if side else MISSING_RIGHT if n_missing else NONE_MISSING
    return improved


@kernel(inner=True)
def partition(
    job: Record,
    node: Record,
    info: Record,
    rows: np.ndarray,
    keys: np.ndarray,
    codes: np.ndarray,
    branches: np.ndarray,
) -> None:
    """Move the rows, whose ranks are in `keys`, into their branches, keeping their order in each.

    `branches` has a zero for each rank, before and after.
    """
    n_left = n_right = 0
    if info.is_category and job.multiway:
        for index in range(len(codes)):
            branches[codes[index] & LOW_HALF] = n_left + 1
            n_left += codes[index] >> 32
        for index in range(len(rows)):
            rank, row = keys[index] >> 32, rows[index]
            if branches[rank]:
                keys[index] = (branches[rank] - 1) << 32 | row
                branches[rank] += 1
            else:
                keys[index] = (n_left + n_right) << 32 | row
                n_right += 1
        for index in range(len(rows)):
            rows[keys[index] >> 32] = keys[index] & LOW_HALF
    else:
        for index in range(len(codes)):
            branches[codes[index]] = 1
        is_category, low = info.is_category, node.low
        left_missing = info.n_levels if node.missing == MISSING_LEFT else -1
        for index in range(len(rows)):
            rank, row = keys[index] >> 32, rows[index]
            goes_left = branches[rank] if is_category else (rank <= low) | (rank == left_missing)
            rows[np.uint64(n_left)] = keys[np.uint64(index - n_left)] = row
            n_left += goes_left
        for index in range(len(rows) - n_left):
            rows[n_left + index] = keys[index]
    for index in range(len(codes)):
        branches[codes[index] & LOW_HALF] = 0
    node.middle = node.start + n_left
