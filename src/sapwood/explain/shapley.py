"""Exact Shapley values of a tree ensemble, by the user's columns."""

import functools
import math
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from sapwood.explain.interactions import add_interactions, make_pair_workspace
from sapwood.explain.row_shap import (
    NodePaths,
    TreeOrder,
    add_row_contributions,
    make_node_paths,
    make_row_workspace,
    make_tree_order,
)
from sapwood.explain.tree_shap import (
    PlayerTrees,
    TreePath,
    add_contributions,
    make_path,
    make_workspace,
    measure_trees,
)
from sapwood.model.trees.ensemble import TreeEnsemble, Trees
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.threads import row_ranges, stop_if_cancelled, thread_map
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema

_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 5, 512  # fewer rows are quicker one at a time
_PAIR_BLOCK_ROWS = 64
_MAX_WORKSPACE_CELLS = 2**22
_STEPS_PER_CALL = 2**20  # nodes x points, for a full block; Ctrl-C is handled between calls


class _TreeBatch(NamedTuple):
    """Trees that need the same number of points."""

    trees: Trees
    rule: np.ndarray
    n_levels: int
    width: int
    n_nodes: int

    @property
    def max_rows(self) -> int:
        """The largest block that fits the workspace and keeps the call short."""
        n_points: int = self.rule.shape[1]
        by_memory = _MAX_WORKSPACE_CELLS // (self.n_levels * n_points * (1 + self.width))
        return min(by_memory, 2 * _STEPS_PER_CALL * _MAX_BLOCK_ROWS // (self.n_nodes * n_points))


class _ShapPlan:
    """All that does not depend on the rows. It must not refer to the ensemble, its key in `_plans`."""

    def __init__(self, ensemble: TreeEnsemble, schema: Schema) -> None:
        self.schema, self._trees = schema, ensemble.trees
        self.features = features = np.flatnonzero(np.bincount(ensemble.nodes.feature + 1)[1:])
        tested = [schema.features[index] for index in features]
        is_plain = all(own.operation == "value" for own in tested)
        self._plain_columns = schema.feature_columns[features] if is_plain else None
        sources = [tuple(sorted(set(own.columns))) for own in tested]
        players = {columns: number for number, columns in enumerate(sorted(set(sources)))}
        player_of_line = np.array([players[columns] for columns in sources], np.int64)
        # A line for each player: how many columns it has, and then those columns.
        self.players = np.zeros((len(players), 1 + max(map(len, players), default=1)), np.int64)
        for number, columns in enumerate(players):
            self.players[number, : 1 + len(columns)] = len(columns), *columns
        self.singles, self.joint = (
            np.flatnonzero(own) for own in (self.players[:, 0] == 1, self.players[:, 0] > 1)
        )
        self.single_columns = self.players[self.singles, 1]
        line, player = np.zeros((2, len(schema.features)), np.int64)
        line[features], player[features] = np.arange(len(features)), player_of_line
        self._model = PlayerTrees(ensemble.nodes, ensemble.categories, ensemble.values, line, player)

        self.means, shapes = ensemble.base.copy(), np.zeros((ensemble.n_trees, 2), np.int64)
        self._largest_tree = int(ensemble.tree_sizes.max(initial=0))
        measure_trees(
            self._model, self._trees, self._path(), np.empty(self._largest_tree), shapes, self.means
        )
        self.batches = list(_batches(ensemble, *shapes.T))
        self.max_rows = min([_MAX_BLOCK_ROWS, *(batch.max_rows for batch in self.batches)])
        self._idle_workspaces: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._n_codes = int(ensemble.categories.max(initial=0)) + 1

    def _path(self, n_levels: int | None = None) -> TreePath:
        return make_path(n_levels or self._largest_tree // 2 + 1, len(self.players))

    @functools.cached_property
    def _for_one_row(self) -> tuple[NodePaths, TreeOrder] | None:
        n_points = max((own.rule.shape[1] for own in self.batches), default=0)
        if not n_points or 4 * self._largest_tree * max(n_points, 8) > _MAX_WORKSPACE_CELLS:
            return None
        order = make_tree_order([(own.trees, own.rule) for own in self.batches])
        return make_node_paths(self._model, self._trees, self._path()), order

    def block(self, rows: Encoded, start: int, stop: int) -> np.ndarray:
        """`rows.block` of `features`. For a lone row of an array, that would take as long as the trees."""
        is_array = isinstance(rows.matrix, np.ndarray) and not rows.values
        if stop - start == 1 and is_array and self._plain_columns is not None:
            return np.asarray(rows.matrix[start][self._plain_columns], np.float64)[:, None]
        return rows.block(start, stop, self.features)

    def contributions(self, block: np.ndarray) -> np.ndarray:
        """Players x outputs x rows, for a block of `features` x rows."""
        n_rows = block.shape[1]
        found = np.zeros((len(self.players), len(self.means), n_rows))
        if n_rows == 1 and self._for_one_row:
            paths, order = self._for_one_row
            try:
                work = self._idle_workspaces.pop()
            except IndexError:
                work = make_row_workspace(order, self._largest_tree)
            add_row_contributions(self._model, paths, order, block[:, 0], *work, found[:, :, 0])
            self._idle_workspaces.append(work)
            return found
        for trees, rule, n_levels, width, _ in self.batches:
            stop_if_cancelled()
            workspace = make_workspace(n_levels, width, rule.shape[1], n_rows, self._n_codes)
            add_contributions(self._model, trees, rule, block, self._path(n_levels), workspace, found)
        return found

    def interactions(self, block: np.ndarray) -> np.ndarray:
        """Columns x columns x outputs x rows, for a block of `features` x rows; the diagonal is undefined."""
        n_rows, n_columns = block.shape[1], len(self.schema.columns)
        pairs = np.zeros((n_columns, n_columns, len(self.means), n_rows))
        for trees, rule, n_levels, *_ in self.batches:
            stop_if_cancelled()
            work = make_pair_workspace(n_levels, rule.shape[1], n_rows, self._n_codes)
            add_interactions(self._model, trees, rule, block, self._path(n_levels), work, self.players, pairs)
        return np.asarray(pairs + pairs.swapaxes(0, 1))


_plans: weakref.WeakKeyDictionary[TreeEnsemble, _ShapPlan] = weakref.WeakKeyDictionary()


def shapley_values(ensemble: TreeEnsemble, rows: Encoded, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows x columns x outputs, and each output's mean in training. Together they make the trees' sum.

    A column and all that is derived from it alone are one player. The features of a set of columns are
    another player, whose value they share equally.
    """
    plan = _plan_for(ensemble, rows.schema)
    values = np.zeros((rows.n_rows, len(rows.schema.columns), len(plan.means)))

    def fill(bounds: tuple[int, int]) -> None:
        contributions = plan.contributions(plan.block(rows, *bounds))
        own = values[slice(*bounds)].transpose(1, 2, 0)
        own[plan.single_columns] = contributions[plan.singles] if len(plan.joint) else contributions
        if len(plan.joint):
            _share_out(plan.players, plan.joint, contributions, values[slice(*bounds)])

    size = min(-(-rows.n_rows // n_threads), plan.max_rows)
    thread_map(fill, row_ranges(rows.n_rows, size if size >= _MIN_BLOCK_ROWS else 1), n_threads)
    return values, plan.means.copy()


@kernel
def _share_out(players: np.ndarray, joint: np.ndarray, contributions: np.ndarray, values: np.ndarray) -> None:
    """Add an equal share of each of the `joint` players' contributions to each of its columns."""
    for row in range(len(values)):
        for player in joint:
            for output in range(values.shape[2]):
                share = contributions[player, output, row] / players[player, 0]
                for place in range(1, players[player, 0] + 1):
                    values[row, players[player, place], output] += share


def interaction_values(
    ensemble: TreeEnsemble, rows: Encoded, values: np.ndarray, n_threads: int
) -> np.ndarray:
    """Rows x columns x columns x outputs. The diagonal makes each line add up to its entry in `values`."""
    plan, (n_rows, n_columns, n_outputs) = _plan_for(ensemble, rows.schema), values.shape
    pairs, diagonal = np.empty((n_rows, n_columns, n_columns, n_outputs)), np.arange(n_columns)

    def fill(bounds: tuple[int, int]) -> None:
        pairs[slice(*bounds)] = plan.interactions(rows.block(*bounds, plan.features)).transpose(3, 0, 1, 2)

    size = min(_PAIR_BLOCK_ROWS, -(-n_rows // n_threads), _MAX_WORKSPACE_CELLS // (n_columns**2 * n_outputs))
    thread_map(fill, row_ranges(n_rows, max(size, 1)), n_threads)
    pairs[:, diagonal, diagonal] = 0
    pairs[:, diagonal, diagonal] = values - pairs.sum(axis=2)
    return pairs


def _plan_for(ensemble: TreeEnsemble, schema: Schema) -> _ShapPlan:
    plan = _plans.get(ensemble)
    if plan is None or plan.schema is not schema:
        plan = _plans[ensemble] = _ShapPlan(ensemble, schema)
    return plan


def _batches(ensemble: TreeEnsemble, depths: np.ndarray, n_players: np.ndarray) -> Iterator[_TreeBatch]:
    # Half as many points as players are exact. Past 80 players fewer will do: with n points and d
    # factors the error is of the order of exp(-2 n^2 / d), and exp(-40) is below rounding.
    n_points, sizes = np.ceil(np.minimum(n_players / 2, np.sqrt(20 * n_players))), ensemble.tree_sizes
    for count in np.unique(n_points[n_points > 0]).astype(int).tolist():
        alike = np.flatnonzero(n_points == count)
        call = np.cumsum(sizes[alike]) // math.ceil(_STEPS_PER_CALL / count)
        for chosen in np.split(alike, np.flatnonzero(np.diff(call)) + 1):
            trees = Trees(*(field[chosen] for field in ensemble.trees))
            n_levels, width = int(depths[chosen].max()) + 1, int(trees.width.max())
            yield _TreeBatch(trees, _rule(count), n_levels, width, int(sizes[chosen].sum()))


@functools.cache
def _rule(n_points: int) -> np.ndarray:
    """Gauss-Legendre points t in (0, 1), their weights, and -1 / (1 - t), which every node needs."""
    points, weights = roots_legendre(n_points)
    t = (points + 1) / 2
    return np.array([t, weights / 2, -1 / (1 - t)])
