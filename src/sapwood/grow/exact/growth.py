"""The loop that grows a tree. It can stop after any feature and go on later, so that Ctrl-C works.

Each new node is examined at once: its best split is found and its rows are partitioned. It then waits
in the frontier until its turn to get children, which is by gain where leaves are limited.
"""

from typing import NamedTuple

import numpy as np

from sapwood.grow.exact.gathering import gather
from sapwood.grow.exact.heap import pop, push
from sapwood.grow.exact.items import is_pure, make_items
from sapwood.grow.exact.random_cuts import CutWorkspace, fill_addends, partition_by_column
from sapwood.grow.exact.ranks import Ranks
from sapwood.grow.exact.splitter import partition, try_features
from sapwood.grow.exact.state import Record, Sample, SortWorkspace, SplitWorkspace
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.seeds import mix


class PartialTree(NamedTuple):
    """A tree as it grows."""

    nodes: np.ndarray
    frontier: np.ndarray
    features: np.ndarray  # int64: those that it may use, shuffled in place
    codes: np.ndarray  # int64: the ranks in its category sets
    branches: np.ndarray  # int64, for each rank of a category


@kernel
def resume_growth(
    jobs: np.ndarray,
    ranks: Ranks,
    sample: Sample,
    tree: PartialTree,
    workspace: SplitWorkspace,
    sorting: SortWorkspace,
    cuts: CutWorkspace | None,
) -> bool:
    """Grow until the tree is done (True), or the job's budget or the space in `codes` runs out."""
    job = jobs[0]
    while job.n_examined < job.n_nodes or job.n_frontier:
        if job.n_examined == job.n_nodes:
            node = tree.nodes[pop(tree.frontier, job.n_frontier)]
            job.n_frontier -= 1
            _add_children(job, node, ranks.infos[node.feature].direction, tree.nodes, tree.codes)
            continue
        node, codes = tree.nodes[job.n_examined], tree.codes[job.n_codes :]
        rows = sample.rows[node.start : node.stop]
        if job.n_tried == 0:
            if job.budget < 0 or len(codes) < 2 * job.max_categories:
                return False
            node.is_pure = not node.continues and is_pure(sample.y, rows)
            too_small = len(rows) < job.min_split or len(rows) * job.n_outputs < 2 * job.min_leaf
            at_limit = node.depth >= job.max_depth or job.n_leaves >= job.max_leaves
            if node.continues or node.is_pure or too_small or at_limit:
                job.n_examined += 1
                continue
            make_items(job, sample, rows, workspace)
            if cuts is not None:
                fill_addends(workspace.items[: len(rows)], cuts.addends)
            job.gain, job.cut, job.lower, job.upper = -1.0, np.nan, node.lower, node.upper
            job.node_seed, job.n_varied = mix(job.seed, job.n_examined) >> 1, 0
        if not try_features(
            job, node, ranks, tree.features, rows, sample.place, workspace, sorting, cuts, codes
        ):
            return False
        node.gain, node.divide = job.gain * job.to_loss, job.divide
        if job.gain >= 0 and node.gain >= job.min_gain:
            if np.isnan(job.cut):
                info = ranks.infos[node.feature]
                gather(ranks, info, rows, sample.place, job.gain >= 0, sorting.keys)
                partition(job, node, info, rows, sorting.keys, codes[: node.set_size], tree.branches)
            elif cuts is not None:
                column = cuts.columns[job.best_column]
                node.middle = node.start + partition_by_column(rows, column, job.cut, sorting.keys)
            node.set_start = job.n_codes
            job.n_codes += node.set_size
            priority = node.gain if job.best_first else float(job.n_examined)
            push(tree.frontier, job.n_frontier, priority, job.n_examined)
            job.n_frontier += 1
        job.n_examined, job.n_tried = job.n_examined + 1, 0
    return True


@kernel(inner=True)
def _add_children(job: Record, node: Record, direction: int, nodes: np.ndarray, codes: np.ndarray) -> None:
    """Give a node its two children or, for a multiway split, a chain of pairs."""
    is_multiway = job.multiway and node.set_size > 0
    n_tests, depth = node.set_size if is_multiway else 1, node.depth + 1
    if job.n_leaves + n_tests > job.max_leaves:
        return
    job.n_leaves += n_tests
    for test in range(n_tests):
        if is_multiway:
            node.middle, node.set_size = node.start + (codes[node.set_start] >> 32), 1
        node.left = job.n_nodes
        job.n_nodes += 2
        nodes[node.left] = nodes[node.left + 1] = node
        left, right = nodes[node.left], nodes[node.left + 1]
        left.stop = right.start = node.middle
        left.left = right.left = 0
        left.depth = right.depth = depth
        left.continues, right.continues = False, test + 1 < n_tests
        right.gain, right.set_start = 0.0, node.set_start + 1
        if direction > 0:
            left.upper = right.lower = node.divide
        elif direction < 0:
            left.lower = right.upper = node.divide
        node = right
