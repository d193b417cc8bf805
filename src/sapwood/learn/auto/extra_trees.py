"""Extra trees (Geurts, Ernst and Wehenkel, 2006) as a member of Auto's blend, with raw scores as leaves.

A blend is one sum of raw scores, so it cannot mix probabilities. Instead a straight line, fitted out of fold,
turns each leaf's class shares into scores. A line passes through the mean, so the member is still a sum.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from sapwood.data.dataset import Dataset
from sapwood.data.split import Holdout, Split, leaves_rows_out
from sapwood.grow.exact.grower import CartParams
from sapwood.learn.auto.baselines import with_few_categories
from sapwood.learn.auto.member import FittedMember, Job
from sapwood.learn.auto.policy import AUTO
from sapwood.learn.objectives.base import Objective
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.trees.bags import BagParams, make_bags
from sapwood.learn.trees.cart import row_weights
from sapwood.learn.trees.forest import ForestParams, fit_forest
from sapwood.model.predictors.binned import MAX_LEAVES
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, renumbered, spans
from sapwood.runtime import clock, progress
from sapwood.runtime.seeds import mix


def fit_extra_trees(job: Job, earlier: Sequence[FittedMember], deadline: float) -> list[FittedMember]:
    """They are quick, so once begun they are finished, whatever the deadline."""
    started, held, context = clock.monotonic(), earlier[0].out_of_fold, job.context
    dataset, features = with_few_categories(job.dataset)
    if not (len(features) and _suits(job.dataset, context.params.objective)):
        return []
    n_trees = round(AUTO.extra_trees * job.effort.folds_factor * job.effort.rounds_factor)
    forests, scores = _fit_folds(
        dataset, job.split, list(held.folds), n_trees, context.seed, context.n_threads
    )
    forests = [renumbered(forest, features) for forest in forests]
    unseen = OutOfFold(held.rows, scores, held.folds)
    return [FittedMember("Extra trees", unseen, clock.monotonic() - started, lambda: forests)]


def _suits(dataset: Dataset, objective: Objective) -> bool:
    """Their leaves hold plain means. On a large table, trees of their size are too shallow to help."""
    predicts_means = objective.link != "exp" and not objective.is_robust
    is_plain = not (dataset.schema.offsets or dataset.monotonic.any() or dataset.features.is_sparse)
    return predicts_means and is_plain and dataset.n_rows < AUTO.small_table


def _fit_folds(
    dataset: Dataset, split: Split, folds: list[Holdout], n_in_all: int, seed: int, n_threads: int
) -> tuple[list[TreeEnsemble], np.ndarray]:
    """Each fold's trees, and the held-out rows' scores in order."""
    n_classes = dataset.targets[0].n_classes
    tree = CartParams(
        "gini" if n_classes else "squared_error",
        max_features=math.ceil(AUTO.extra_feature_share * len(dataset.schema.features)),
        max_leaf_nodes=MAX_LEAVES,  # a larger tree would cost the whole blend its fastest predictor
        random_cuts=True,
    )

    def grow(rows: Dataset, number: int, n_trees: int) -> TreeEnsemble:
        bags = make_bags(rows, BagParams(bootstrap=False), mix(seed, number), range(n_trees))
        with progress.reporting(None):
            return fit_forest(rows, ForestParams(tree, has_fast_cuts=False), bags, n_threads).ensemble

    forests, found = [], np.full((dataset.n_rows, n_classes or 1), np.nan)
    for number, (trains, held) in enumerate(split.sides(folds)):
        progress.report("Extra trees", number, len(folds))
        forests.append(grow(dataset.take(trains), number, n_in_all // len(folds)))
        found[held] = Engine(forests[-1]).scores(dataset.features.take(held), n_threads)
    if leaves_rows_out(folds, split.ordering):
        forests = [grow(dataset, len(folds), n_in_all)]
    rows = np.flatnonzero(~np.isnan(found[:, 0]))
    if not n_classes:
        return forests, found[rows]
    slope, intercepts = _fit_line(found[rows], dataset.y[rows, 0], row_weights(dataset)[rows])
    scores = _as_scores(slope * found[rows] + intercepts)
    return [_with_scores(forest, slope, intercepts) for forest in forests], scores


def _fit_line(shares: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """One slope, and an intercept for each class, that give the least log-loss through the softmax."""
    # The penalties count in typical rows, or beside one heavy row they would outweigh all the others.
    weights, is_class = (
        weights / max(np.median(weights), weights.max() / 2**24),
        y[:, None] == np.arange(shares.shape[1]),
    )
    priors = ((is_class * weights[:, None]).sum(axis=0) + 0.5) / weights.sum()
    centred = shares - priors
    penalties = np.append(AUTO.slope_penalty, np.full(len(priors), AUTO.intercept_penalty))

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        scores = line[0] * centred + line[1:] + np.log(priors)
        logs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        errors = (np.exp(logs) - is_class) * weights[:, None]
        loss = np.sum(penalties * line**2) - np.sum(logs[is_class] * weights)
        return loss, np.append(np.sum(errors * centred), errors.sum(axis=0)) + 2 * penalties * line

    bounds = [(0, None)] + [(None, None)] * len(priors)
    line = minimize(loss_and_gradient, np.zeros(len(penalties)), jac=True, bounds=bounds).x
    line = line.round(3)  # so that another machine's last digits do not reach the model
    return float(line[0]), line[1:] + np.log(priors) - line[0] * priors


def _with_scores(trees: TreeEnsemble, slope: float, intercepts: np.ndarray) -> TreeEnsemble:
    leaves, n_classes = np.flatnonzero(trees.nodes.feature == LEAF), len(intercepts)
    # Pure leaves share their values, and go on sharing them.
    firsts, positions = np.unique(trees.nodes.value_start[leaves], return_inverse=True)
    shares = trees.values[spans(firsts, np.full(len(firsts), n_classes))].reshape(-1, n_classes)
    values, starts = _as_scores(slope * shares), np.zeros_like(trees.nodes.value_start)
    starts[leaves] = positions * values.shape[1]
    return replace(
        trees,
        nodes=trees.nodes._replace(value_start=starts),
        trees=trees.trees._replace(width=np.full_like(trees.trees.width, values.shape[1])),
        values=values.ravel(),
        base=_as_scores(intercepts[None])[0],
    )


def _as_scores(by_class: np.ndarray) -> np.ndarray:
    """Two classes have one score, the log-odds."""
    return by_class[:, 1:] - by_class[:, :1] if by_class.shape[1] == 2 else by_class
