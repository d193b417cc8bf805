"""One exact tree: growing it, and choosing how far to prune it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Split
from sapwood.grow.exact.grower import (
    MAX_LOSS_UNIT,
    CartParams,
    Criterion,
    ExactGrower,
    ExactTree,
    RankedDataset,
    make_ranked_dataset,
)
from sapwood.grow.exact.pruning import collapse_alphas, pruned
from sapwood.grow.exact.ranks import rank_table
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, parents_of, spans
from sapwood.runtime.errors import DataError, SettingError, counted
from sapwood.runtime.threads import row_ranges, stop_if_cancelled, thread_map

_BLOCK_CELLS = 2**20


class PruningCurve(NamedTuple):
    """One entry for each distinct subtree on the pruning path, from the whole tree to its root alone."""

    ccp_alphas: np.ndarray
    n_leaves: np.ndarray
    loss: np.ndarray  # held out: the Brier score for classes, else the criterion's own
    standard_error: np.ndarray


class CrossValidatedTree(NamedTuple):
    """A tree pruned with the alpha that cross-validation chose."""

    grown: ExactTree
    alpha: float
    curve: PruningCurve
    held_out: OutOfFold  # rows x outputs: each row's scores by its fold's tree, pruned alike; NaN if none


def class_counts(dataset: Dataset) -> tuple[int, ...]:
    """Each target's number of classes; empty for numbers."""
    return tuple(len(target.classes) for target in dataset.targets if target.classes is not None)


def row_weights(dataset: Dataset) -> np.ndarray:
    return np.ones(dataset.n_rows) if dataset.weight is None else dataset.weight


def check_summable(y: np.ndarray) -> None:
    """Refuse a target so large that an ensemble's sums and residuals would overflow."""
    if np.abs(y).max() > 1e300:
        raise DataError("The target y holds numbers beyond 1e300; rescale it.")


def _max_target(criterion: Criterion) -> float:
    return math.sqrt(MAX_LOSS_UNIT) if criterion == "squared_error" else MAX_LOSS_UNIT


def _has_loss_range(dataset: Dataset, criterion: Criterion) -> bool:
    size = float(np.abs(dataset.y).max())
    return not size or 1 / _max_target(criterion) <= size <= _max_target(criterion)


def check_loss_range(dataset: Dataset, criterion: Criterion, purpose: str) -> None:
    """Refuse a target whose losses a float cannot hold, for work that reports losses."""
    if not _has_loss_range(dataset, criterion):
        size, limit = np.abs(dataset.y).max(), _max_target(criterion)
        raise DataError(
            f"The target y reaches {size:.3g}, but {purpose} can measure its losses only for sizes "
            f"from {1 / limit:.0e} to {limit:.0e}; rescale it."
        )


def rank_dataset(dataset: Dataset, criterion: Criterion, n_threads: int) -> RankedDataset:
    """Check that exact trees can learn the rows, and rank them once for any number of trees."""
    counts = class_counts(dataset)
    if dataset.monotonic.any() and (len(dataset.targets) > 1 or max(counts, default=0) > 2):
        raise SettingError("monotonic_cst needs one target, which is a number or has two classes.")
    if criterion == "poisson":
        if count := int((dataset.y < 0).any(axis=1).sum()):
            raise DataError(
                f"The Poisson criterion needs y >= 0, but y is negative in {counted(count, 'row')}."
            )
        if not dataset.y.any(axis=0).all():
            raise DataError("The Poisson criterion needs some y above 0, but a target is 0 in every row.")
    return make_ranked_dataset(rank_table(dataset.features, dataset.monotonic, n_threads), dataset.y, counts)


def fit_tree(dataset: Dataset, params: CartParams, seed: int, n_threads: int) -> ExactTree:
    """A tree on all the rows, pruned by `params.ccp_alpha`."""
    ranked = rank_dataset(dataset, params.criterion, n_threads)
    return pruned(_grow_single_tree(ranked, params, row_weights(dataset), seed), params.ccp_alpha)


def _grow_single_tree(ranked: RankedDataset, params: CartParams, weight: np.ndarray, seed: int) -> ExactTree:
    return ExactGrower(ranked, params).grow(weight, seed, break_ties_at_random=False, inner_values=True)


def pruning_path(
    dataset: Dataset, params: CartParams, seed: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """0 and each weakest link's alpha, rising, and the training loss of the tree that each leaves."""
    check_loss_range(dataset, params.criterion, "a pruning path")
    grown = fit_tree(dataset, replace(params, ccp_alpha=0.0), seed, n_threads)
    nodes = grown.tree.nodes
    alphas, heads = collapse_alphas(nodes)
    steps, splits = np.sort(alphas[heads]), np.flatnonzero(nodes.feature != LEAF)
    splits = splits[np.argsort(alphas[splits])]
    lost_gain = np.cumsum(nodes.gain[splits])[np.searchsorted(alphas[splits], steps, "right") - 1]
    losses = _losses(grown.tree, training_leaves(grown), dataset.take(grown.rows), params.criterion)
    loss = np.average(losses, weights=row_weights(dataset)[grown.rows])
    return np.append(0.0, steps), loss + np.append(0.0, lost_gain)


def leaf_losses(grown: ExactTree, dataset: Dataset, criterion: Criterion) -> np.ndarray | None:
    """For each node: a leaf's summed loss over the total weight, or 0. None where no float holds them."""
    if not _has_loss_range(dataset, criterion):
        return None
    leaves, weight = training_leaves(grown), row_weights(dataset)[grown.rows]
    losses = _losses(grown.tree, leaves, dataset.with_labels(y=dataset.y[grown.rows]), criterion)
    return np.bincount(leaves, losses.clip(0) * (weight / weight.sum()), len(grown.starts))


def training_leaves(grown: ExactTree) -> np.ndarray:
    """The leaf of each of `grown.rows`."""
    leaves = np.flatnonzero(grown.tree.nodes.feature == LEAF)
    leaves = leaves[np.argsort(grown.starts[leaves])]
    return np.repeat(leaves, grown.tree.nodes.rows[leaves])


def fit_validated_tree(
    dataset: Dataset,
    params: CartParams,
    split: Split,
    n_folds: int,
    one_standard_error: bool,
    seed: int,
    n_threads: int,
) -> CrossValidatedTree:
    """One tree a fold scores the whole path. With no folds, the losses are NaN and nothing is pruned."""
    check_loss_range(dataset, params.criterion, "pruning by cross-validation")
    ranked, weight = rank_dataset(dataset, params.criterion, n_threads), row_weights(dataset)
    folds = split.folds(n_folds)
    held_rows = [np.flatnonzero(fold.validates(split.fold_ids)) for fold in folds]
    whole, *others = thread_map(
        lambda own: _grow_single_tree(ranked, params, own, seed),
        [weight, *(weight * fold.trains(split.fold_ids) for fold in folds)],
        n_threads,
    )
    split_alphas = np.sort(collapse_alphas(whole.tree.nodes)[0][whole.tree.nodes.feature != LEAF])
    alphas = np.unique(np.append(0.0, split_alphas))
    n_leaves = 1 + len(split_alphas) - np.searchsorted(split_alphas, alphas, "right") * (alphas > 0)
    # Each subtree is the best over a range of alphas, and is scored in the geometric middle of it.
    test_alphas = np.append(np.sqrt(alphas[:-1]) * np.sqrt(alphas[1:]), np.inf)
    criterion = "gini" if ranked.class_counts else params.criterion
    dataset = dataset.with_labels(weight=weight / weight.max())

    def score_fold(index: int) -> np.ndarray:
        held = dataset.take(held_rows[index])
        return _held_out_sums(others[index].tree, held, criterion, test_alphas, ranked.y_unit)

    sums = sum(thread_map(score_fold, range(len(folds)), n_threads), np.zeros((5, len(test_alphas))))
    with np.errstate(invalid="ignore", over="ignore"):
        total, weighted, *moments = sums
        loss = weighted / total
        error = np.sqrt(np.maximum(moments[0] * loss**2 - 2 * moments[1] * loss + moments[2], 0)) / total
        best = int(np.argmin(loss))
        allowed = loss[best] * (1 + 1e-9) + (error[best] if one_standard_error else 0) + 1e-14 * loss.max()
        chosen = np.flatnonzero(loss <= allowed).max(initial=0)
        unit = ranked.y_unit * (ranked.y_unit if criterion == "squared_error" else 1)
        curve = PruningCurve(alphas, n_leaves, loss * unit, error * unit)
    held_out = np.full((dataset.n_rows, len(whole.tree.base)), np.nan)
    for grown, rows in zip(others, held_rows, strict=True):
        held_out[rows] = Engine(pruned(grown, test_alphas[chosen]).tree).scores(
            dataset.features.take(rows), n_threads
        )
    return CrossValidatedTree(
        pruned(whole, alphas[chosen]),
        float(alphas[chosen]),
        curve,
        OutOfFold.of_scored(held_out, tuple(folds)),
    )


def _held_out_sums(
    tree: TreeEnsemble, held: Dataset, criterion: Criterion, test_alphas: np.ndarray, y_unit: float
) -> np.ndarray:
    """For each alpha in `test_alphas`, the sums over rows of w, w * loss, w^2, w^2 * loss and (w * loss)^2.

    A node is a leaf from its own alpha up to its parent's, so it counts for that range of alphas.
    """
    parents, alphas = parents_of(tree.nodes), collapse_alphas(tree.nodes)[0]
    first = np.where(tree.nodes.feature == LEAF, 0, np.searchsorted(test_alphas, np.maximum(alphas, 5e-324)))
    stop = np.where(parents < 0, len(test_alphas), first[parents])
    at, weight = Engine(tree).leaves(held.features)[:, 0], row_weights(held)
    if not class_counts(held):
        tree, held = replace(tree, values=tree.values / y_unit), held.with_labels(y=held.y / y_unit)
    by_node, climbing = np.zeros((5, len(parents))), np.arange(held.n_rows)
    while len(climbing):
        stop_if_cancelled()
        counts = first[at] < stop[at]
        own, nodes = weight[climbing[counts]], at[counts]
        loss = own * _losses(tree, nodes, held.with_labels(y=held.y[climbing[counts]]), criterion)
        for sums, amounts in zip(by_node, (own, loss, own * own, own * loss, loss * loss), strict=True):
            np.add.at(sums, nodes, amounts)
        climbing, at = climbing[at > 0], parents[at[at > 0]]
    size = len(test_alphas) + 1
    changes = [np.bincount(first, sums, size) - np.bincount(stop, sums, size) for sums in by_node]
    return np.cumsum(changes, axis=1)[:, :-1]


def _losses(tree: TreeEnsemble, nodes: np.ndarray, dataset: Dataset, criterion: Criterion) -> np.ndarray:
    """Each row's loss where its node predicts it, averaged over the outputs."""
    width, counts, losses = len(tree.base), np.array(class_counts(dataset), int), np.empty(len(nodes))
    for start, stop in row_ranges(len(nodes), 1 + _BLOCK_CELLS // width):
        starts, y = tree.nodes.value_start[nodes[start:stop]], dataset.y[start:stop]
        values = tree.values[spans(starts, np.full(len(starts), width))].reshape(-1, width)
        if criterion == "gini":
            values[np.arange(len(y))[:, None], y + np.cumsum(counts) - counts] -= 1
            errors = values**2
        elif criterion == "entropy":
            errors = -np.log2(np.take_along_axis(values, y + np.cumsum(counts) - counts, axis=1))
        elif criterion == "poisson":
            errors = y * np.log(np.where(y > 0, y, 1) / np.maximum(values, 1e-100)) + values - y
        else:
            errors = np.abs(values - y) ** (2 if criterion == "squared_error" else 1)
        losses[start:stop] = errors.sum(axis=1) / y.shape[1]
    return losses


def split_gains(dataset: Dataset, params: CartParams, n_threads: int) -> np.ndarray:
    """For each column, the gain of its best split of all the rows; 0 where it has none."""
    check_loss_range(dataset, params.criterion, "split_gains")
    stumps = replace(params, max_depth=1, max_features=None, random_cuts=False, min_impurity_decrease=0.0)
    grower, weight = (
        ExactGrower(rank_dataset(dataset, params.criterion, n_threads), stumps),
        row_weights(dataset),
    )
    gains = np.zeros(len(dataset.schema.columns))
    for feature, column in enumerate(dataset.schema.feature_columns):
        gains[column] = max(gains[column], grower.grow(weight, 0, np.array([feature])).tree.nodes.gain[0])
    return gains
