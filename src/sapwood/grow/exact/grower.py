"""The exact grower: it allocates the kernels' memory, runs them, and returns a tree model."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from sapwood.grow.exact import state
from sapwood.grow.exact.growth import PartialTree, resume_growth
from sapwood.grow.exact.leaves import fill_means, fill_nodes, weighted_medians
from sapwood.grow.exact.random_cuts import make_cut_workspace
from sapwood.grow.exact.ranks import SPARSE, Ranks
from sapwood.grow.exact.sorting import N_COUNTS
from sapwood.grow.exact.state import ENTRY, ITEM, JOB, NODE, Sample, SortWorkspace, SplitWorkspace
from sapwood.model.trees.ensemble import TreeEnsemble, make_nodes, make_trees, spans
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import stop_if_cancelled

Criterion = Literal["gini", "entropy", "squared_error", "absolute_error", "poisson"]

_SCORES = {
    "gini": state.QUADRATIC,
    "squared_error": state.QUADRATIC,
    "entropy": state.LOGARITHMIC,
    "poisson": state.LOGARITHMIC,
    "absolute_error": state.ABSOLUTE,
}
_MAX_ITEMS = 10**9  # node numbers and the low halves of keys must hold twice this
_BUDGET_PER_CALL = 2**21
_NO_LIMIT = 2**31

MAX_LOSS_UNIT = 2.0**960
"""Losses up to this size, and down to its inverse, can be summed without overflow or underflow."""


@dataclass(frozen=True)
class CartParams:
    """How a tree grows. The names are scikit-learn's, with shares already turned into counts."""

    criterion: Criterion
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    ccp_alpha: float = 0.0
    random_cuts: bool = False
    multiway: bool = False


class RankedDataset(NamedTuple):
    """A ranked table and its targets, which any number of growers may share."""

    ranks: Ranks
    y: np.ndarray  # as in Sample
    y_unit: float  # a power of two, by which numeric targets were divided
    class_counts: tuple[int, ...]  # for each output; empty where they are numbers


class ExactTree(NamedTuple):
    """A grown tree, with the training details that the model does not store."""

    tree: TreeEnsemble
    neighbours: np.ndarray  # nodes x 2: the training values on either side of a threshold
    rows: np.ndarray  # the rows that had a weight, grouped by node
    starts: np.ndarray  # where each node's rows begin in `rows`


def make_ranked_dataset(ranks: Ranks, y: np.ndarray, class_counts: tuple[int, ...]) -> RankedDataset:
    if y.size > _MAX_ITEMS:
        raise DataError(f"The target has {y.size:,} values; the limit for exact trees is {_MAX_ITEMS:,}.")
    if class_counts:
        offsets = np.cumsum(class_counts) - class_counts
        return RankedDataset(ranks, np.ascontiguousarray(y + offsets, np.float64), 1.0, class_counts)
    unit = _power_of_two(np.abs(y).max())
    return RankedDataset(ranks, np.ascontiguousarray(y / unit), unit, class_counts)


class ExactGrower:
    """Grows trees one after another in the same memory, so it serves one thread at a time."""

    def __init__(self, ranked: RankedDataset, params: CartParams) -> None:
        self._ranked, self._params = ranked, params
        n_rows, n_outputs = ranked.y.shape
        infos = ranked.ranks.infos
        self._width = width = sum(ranked.class_counts) or n_outputs
        self._max_categories = int((infos["n_levels"] * infos["is_category"]).max(initial=0)) + 1
        # Allocating for the worst case is cheap, since untouched pages take no memory.
        n_keys = n_rows * n_outputs + width + 1
        self._workspace = SplitWorkspace(
            items=np.empty(2 * n_keys, ITEM),
            totals=np.empty(width + 1, ITEM),
            sums=np.empty((width, 2), np.int64),
            terms=np.empty(width),
            scores=np.empty((2, n_keys, 2)),
            medians=np.empty((n_keys if params.criterion == "absolute_error" else 0, 4), np.int64),
            heap=np.empty(n_rows, ENTRY),
        )
        self._sorting = SortWorkspace(
            np.empty(n_keys, np.int64), np.empty(n_keys, np.int64), np.empty(N_COUNTS, "i4")
        )
        self._units, self._place = np.empty(n_rows, np.int64), np.zeros(n_rows, np.uint32)
        self._partial = PartialTree(
            nodes=np.empty(2 * n_rows, NODE),
            frontier=np.empty(n_rows, ENTRY),
            features=np.arange(len(infos)),
            codes=np.empty(4 * self._max_categories, np.int64),
            branches=np.zeros(self._max_categories, np.int64),
        )
        self._cuts = make_cut_workspace(n_rows) if infos["is_complete"].any() else None
        self._job = self._make_job()

    def grow(
        self,
        weight: np.ndarray,
        seed: int,
        features: np.ndarray | None = None,
        *,
        break_ties_at_random: bool = True,
        inner_values: bool = False,
    ) -> ExactTree:
        """An unpruned tree on the rows that have a weight, using all features or only `features`.

        Only leaves get values, unless `inner_values` asks for those that pruning needs.
        """
        ranks, y = self._ranked.ranks, self._ranked.y
        total = float(weight.sum())
        rows, jobs = np.empty(len(y), np.uint32), self._job.copy()
        scale = state.FULL_SCALE / 4 / _power_of_two(y.shape[1])
        n_rows, n_units = _make_units(weight, _power_of_two(total), scale, rows, self._units)
        sample = Sample(rows[:n_rows], self._units, y, self._place)
        allowed = np.arange(len(ranks.infos)) if features is None else np.array(features, np.int64)
        partial = self._partial._replace(features=allowed)

        job = jobs[0]
        job["seed"], job["tree_weight"], job["n_features"] = seed, n_units, len(allowed)
        job["shuffled"] = break_ties_at_random or job["max_features"] < len(allowed)
        job["min_weight"] = self._params.min_weight_fraction_leaf * n_units * y.shape[1] / state.TIE
        partial.nodes[:1] = 0
        root = partial.nodes[0]
        root["stop"], root["lower"], root["upper"] = n_rows, -np.inf, np.inf
        while True:
            stop_if_cancelled()
            job["budget"] = _BUDGET_PER_CALL
            if resume_growth(jobs, ranks, sample, partial, self._workspace, self._sorting, self._cuts):
                break
            if len(partial.codes) < job["n_codes"] + 2 * self._max_categories:
                self._partial = partial = partial._replace(codes=np.tile(partial.codes, 2))
        return self._finish(partial.nodes[: job["n_nodes"]], partial.codes, sample, weight, inner_values)

    def _make_job(self) -> np.ndarray:
        params, infos, n_outputs = self._params, self._ranked.ranks.infos, self._ranked.y.shape[1]
        fields = {
            "score": _SCORES[params.criterion],
            "classify": bool(self._ranked.class_counts),
            "n_outputs": n_outputs,
            "width": self._width,
            "max_depth": min(params.max_depth or _NO_LIMIT, _NO_LIMIT),
            "min_split": params.min_samples_split,
            "min_leaf": params.min_samples_leaf * n_outputs,
            "min_gain": self._in_own_units(params.min_impurity_decrease) / state.TIE,
            "max_leaves": min(params.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT),
            "max_features": params.max_features or len(infos),
            "best_first": params.max_leaf_nodes is not None,
            "random_cuts": params.random_cuts,
            "multiway": params.multiway,
            "monotone": infos["direction"].any(),
            "has_sparse": (infos["form"] == SPARSE).any(),
            "max_categories": self._max_categories,
            "n_nodes": 1,
            "n_leaves": 1,
        }
        jobs = np.zeros(1, JOB)
        for name, value in fields.items():
            jobs[name] = value
        return jobs

    @property
    def _loss_units(self) -> tuple[float, float]:
        """Two factors that convert a loss to the target's units; their product could overflow."""
        unit = self._ranked.y_unit
        return unit, unit if self._params.criterion == "squared_error" else 1.0

    def _in_own_units(self, loss: float) -> float:
        return loss / self._loss_units[0] / self._loss_units[1]

    def _finish(
        self, grown: np.ndarray, codes: np.ndarray, sample: Sample, weight: np.ndarray, inner_values: bool
    ) -> ExactTree:
        ranks, nodes, neighbours = self._ranked.ranks, make_nodes(len(grown)), np.zeros((len(grown), 2))
        # Where a float cannot hold the gains, they are all rescaled alike and keep their proportions.
        unit = min(max(math.prod(self._loss_units), 1 / MAX_LOSS_UNIT), MAX_LOSS_UNIT)
        fill_nodes(grown, ranks, sample.rows, weight, self._params.random_cuts, unit, nodes, neighbours)
        is_split, starts, categories = nodes.left > 0, grown["start"].astype(np.int64), np.empty(0, np.int32)
        if self._max_categories > 1 and len(at := np.flatnonzero(is_split & (grown["set_size"] > 0))):
            owner = np.repeat(at, grown["set_size"][at])
            rank = codes[spans(grown["set_start"][at], grown["set_size"][at])] & state.LOW_HALF
            infos = ranks.infos[nodes.feature[owner]]
            present = rank < infos["n_levels"]
            nodes.threshold[at], nodes.missing_left[owner[~present]] = np.nan, True
            code = ranks.levels[(infos["first_level"] + rank)[present]].astype(np.int32)
            owner, code = owner[present][code >= 0], code[code >= 0]  # an unseen category always goes right
            categories, nodes.set_size[:] = (
                code[np.lexsort((code, owner))],
                np.bincount(owner, None, len(grown)),
            )
            nodes.set_start[:] = np.where(nodes.set_size, np.cumsum(nodes.set_size) - nodes.set_size, 0)

        wanted = np.flatnonzero(~nodes.continues if inner_values else ~is_split)
        values, nodes.value_start[wanted] = self._values(grown, wanted, starts[wanted], sample, weight)
        trees = make_trees(np.zeros(1), 1.0, 0, self._width)
        tree = TreeEnsemble(nodes, trees, categories, values, np.zeros(self._width))
        return ExactTree(tree, neighbours, sample.rows, starts)

    def _values(
        self, grown: np.ndarray, wanted: np.ndarray, firsts: np.ndarray, sample: Sample, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The wanted nodes' values in one array, and the start of each node's. `firsts` index their rows."""
        width, classify = self._width, bool(self._ranked.class_counts)
        monotone = bool(self._job["monotone"][0])
        pool, starts = np.empty(0), np.zeros(len(wanted), np.int64)
        own = np.ones(len(wanted), bool)
        if len(self._ranked.class_counts) == 1 and not monotone:
            own = ~grown["is_pure"].take(wanted)
            labels = sample.y[:, 0].take(sample.rows.take(firsts)).astype(np.int64)
            pool, starts = one_hot(labels, width)
        at = wanted[own]
        values = np.zeros((len(at), width))
        firsts, stops = firsts[own], grown["stop"][at].astype(np.int64)
        reached = (stops - firsts).cumsum()
        breaks = reached.searchsorted(
            np.arange(_BUDGET_PER_CALL, reached[-1:].sum(), _BUDGET_PER_CALL)
        ).tolist()
        for batch in map(slice, [0, *breaks], [*breaks, None]):
            stop_if_cancelled()
            if self._params.criterion == "absolute_error" and len(firsts[batch]):
                values[batch] = weighted_medians(sample, weight, firsts[batch], stops[batch])
            else:
                fill_means(sample, weight, firsts[batch], stops[batch], classify, values[batch])
        if monotone:
            values[:, -1] = values[:, -1].clip(grown["lower"][at], grown["upper"][at])
            values[:, :-1] = 1 - values[:, -1:]
        starts[own] = len(pool) + width * np.arange(len(at))
        return np.append(pool, values * self._ranked.y_unit), starts


def one_hot(labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """One array in which all classes' one-hot rows overlap, and the start of each label's row."""
    pool = np.zeros(2 * n_classes - 1)
    pool[n_classes - 1] = 1
    return pool, n_classes - 1 - labels


def _power_of_two(number: float) -> float:
    """The largest power of two that is at most `number`; dividing by it is exact."""
    return math.ldexp(0.5, math.frexp(number)[1])


@kernel
def _make_units(
    weight: np.ndarray, unit: float, scale: float, rows: np.ndarray, units: np.ndarray
) -> tuple[int, int]:
    """List the rows that have a weight, give each at least one whole unit, and count both."""
    n_rows = n_units = 0
    for row in range(len(weight)):
        units[row] = math.ceil(weight[row] / unit * scale)
    for row in range(len(weight)):
        rows[np.uint64(n_rows)] = row
        n_rows += units[row] > 0
        n_units += units[row]
    return n_rows, n_units
