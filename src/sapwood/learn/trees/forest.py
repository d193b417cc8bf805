"""Averaging exact trees that each learn from a bag: random forests, extra trees and bagging."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.grow.exact.grower import CartParams, ExactGrower, one_hot
from sapwood.grow.exact.pruning import pruned
from sapwood.grow.exact.ranks import for_random_cuts
from sapwood.learn.trees.bags import GROWTH, Bag
from sapwood.learn.trees.cart import check_summable, class_counts, rank_dataset, row_weights, training_leaves
from sapwood.model.predictors.quantiles import LeafTargets, leaf_targets_of
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, concatenate, make_nodes, make_trees
from sapwood.model.trees.joining import EnsembleJoiner
from sapwood.runtime import progress
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.threads import thread_map
from sapwood.table.target import class_weights


@dataclass(frozen=True)
class ForestParams:
    tree: CartParams
    hard_voting: bool = False
    balance_each_bag: bool = False
    keep_targets: bool = False
    has_fast_cuts: bool = True  # their kernel is a second compile of the grower, which few trees do not repay


class Forest(NamedTuple):
    """Trees whose weights add up to 1, and their leaves' targets where those were kept."""

    ensemble: TreeEnsemble
    leaf_targets: LeafTargets | None = None


def fit_forest(dataset: Dataset, params: ForestParams, bags: Sequence[Bag], n_threads: int) -> Forest:
    """One tree for each bag. A tree depends on its bag alone, so parts can be grown apart and joined."""
    check_summable(dataset.y)
    ranked, counts = rank_dataset(dataset, params.tree.criterion, n_threads), class_counts(dataset)
    if params.tree.random_cuts and params.has_fast_cuts:
        ranked = ranked._replace(ranks=for_random_cuts(ranked.ranks, dataset.features, n_threads))
    all_weights, alpha = row_weights(dataset), params.tree.ccp_alpha
    growers: dict[int, ExactGrower] = {}
    n_done, joiner = itertools.count(1), EnsembleJoiner(len(bags))

    def fit_member(index: int) -> LeafTargets | None:
        bag = bags[index]
        if (thread := threading.get_ident()) not in growers:
            growers[thread] = ExactGrower(ranked, params.tree)
        weight = all_weights * bag.row_counts()
        if params.balance_each_bag:
            for labels, n_classes in zip(dataset.y.T, counts, strict=True):
                totals = np.bincount(labels, weight, n_classes)
                weight *= class_weights("balanced", np.flatnonzero(totals), totals)[labels]
        features = np.flatnonzero(np.isin(dataset.schema.feature_columns, bag.drawn_columns()))
        grown = growers[thread].grow(weight, bag.seed_for(GROWTH), features, inner_values=alpha > 0)
        grown, targets = pruned(grown, alpha), None
        if params.keep_targets:
            targets = leaf_targets_of(training_leaves(grown), dataset.y[grown.rows, 0], weight[grown.rows])
        progress.report("Growing trees", next(n_done), len(bags))
        joiner.add(index, hard_voting_tree(grown.tree, counts) if params.hard_voting else grown.tree)
        return targets

    leaf_targets = thread_map(fit_member, range(len(bags)), n_threads)
    return _averaged(joiner.joined(), leaf_targets)


def join_forests(parts: Sequence[Forest]) -> Forest:
    """All the parts' trees, weighted alike."""
    return _averaged(concatenate([part.ensemble for part in parts]), [part.leaf_targets for part in parts])


def _averaged(ensemble: TreeEnsemble, leaf_targets: list[LeafTargets | None]) -> Forest:
    ensemble.trees.weight[:] = 1 / ensemble.n_trees
    kept = [own for own in leaf_targets if own is not None]
    if len(kept) < len(leaf_targets):
        return Forest(ensemble)
    return Forest(ensemble, LeafTargets(*map(np.concatenate, zip(*kept, strict=True))))


def no_trees(n_scores: int) -> TreeEnsemble:
    none = np.zeros(0)
    return TreeEnsemble(
        make_nodes(0), make_trees(none, 0, 0, 0), none.astype(np.int32), none, np.zeros(n_scores)
    )


def leaf_labels(tree: TreeEnsemble, first: int, n_classes: int) -> np.ndarray:
    """For each node of one tree, the likeliest of the classes whose values begin at `first`; 0 if no leaf."""
    labels = np.zeros(len(tree.nodes.feature), np.int64)
    _fill_labels(tree.nodes.feature, tree.nodes.value_start, tree.values[first:], n_classes, labels)
    return labels


@kernel
def _fill_labels(
    feature: np.ndarray, starts: np.ndarray, values: np.ndarray, n_classes: int, labels: np.ndarray
) -> None:
    for node in range(len(labels)):
        for label in range(1, n_classes if feature[node] == LEAF else 0):
            if values[starts[node] + label] > values[starts[node] + labels[node]]:
                labels[node] = label


def hard_voting_tree(tree: TreeEnsemble, counts: tuple[int, ...]) -> TreeEnsemble:
    """The tree with each leaf giving all its share to its likeliest class."""
    if len(counts) == 1:
        values, starts = one_hot(leaf_labels(tree, 0, counts[0]), counts[0])
    else:
        values, starts = (
            np.zeros(len(tree.nodes.left) * sum(counts)),
            np.arange(len(tree.nodes.left)) * sum(counts),
        )
        for first, n_classes in zip(np.cumsum(counts) - counts, counts, strict=True):
            values[starts + first + leaf_labels(tree, first, n_classes)] = 1
    return replace(tree, nodes=tree.nodes._replace(value_start=starts), values=values)
