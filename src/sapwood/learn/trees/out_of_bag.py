"""Out-of-bag predictions and permutation importances, from the rows that each tree never saw."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Split
from sapwood.learn.out_of_fold import OutOfFold, few_enough
from sapwood.learn.trees.bags import SHUFFLE, Bag, leaves_rows_out
from sapwood.learn.trees.cart import check_loss_range, class_counts
from sapwood.learn.trees.forest import ForestParams, fit_forest
from sapwood.metrics.r2 import scaled_r2
from sapwood.model.fitted import FittedModel
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime import progress
from sapwood.runtime.errors import counted, warn
from sapwood.runtime.seeds import mix, uniforms
from sapwood.runtime.threads import row_ranges, stop_if_cancelled, thread_map

_TREES_AT_ONCE = 16
_FOLDS, _MIN_FOLD_TREES = 5, 20
_BLOCK_CELLS = 2**23


def out_of_bag(
    ensemble: TreeEnsemble, dataset: Dataset, bags: Sequence[Bag], n_threads: int, only: np.ndarray
) -> OutOfFold:
    """For each of `only` these rising rows, the mean over the trees that left it out, if any did."""
    offsets, table = np.arange(len(ensemble.base)), dataset.features.take(only)
    sums, n_votes = np.zeros((table.n_rows, len(offsets))), np.zeros(table.n_rows)
    for first, stop in row_ranges(len(bags), _TREES_AT_ONCE):
        part = ensemble.select(first, stop)
        leaves = Engine(part).leaves(table, n_threads) + part.trees.root
        for bag, own in zip(bags[first:stop], leaves.T, strict=True):
            rows = np.flatnonzero(bag.row_counts()[only] == 0)
            sums[rows] += part.values[part.nodes.value_start[own[rows], None] + offsets]
            n_votes[rows] += 1
    return OutOfFold(only[n_votes > 0], sums[n_votes > 0] / n_votes[n_votes > 0, None])


def cross_fitted(
    dataset: Dataset, split: Split, params: ForestParams, bags: Sequence[Bag], n_threads: int
) -> OutOfFold:
    """Scores by a smaller forest for each fold, where out-of-bag rows would flatter or there are none."""
    folds, scores = (
        split.folds(_FOLDS),
        np.full((dataset.n_rows, sum(class_counts(dataset)) or len(dataset.targets)), np.nan),
    )
    for trains, held in split.sides(folds):
        own = [bag.on_rows(len(trains)) for bag in bags[: max(_MIN_FOLD_TREES, len(bags) // _FOLDS)]]
        with progress.reporting(None):
            forest = fit_forest(dataset.take(trains), replace(params, keep_targets=False), own, n_threads)
        scores[held] = Engine(forest.ensemble).scores(dataset.features.take(held), n_threads)
    return OutOfFold.of_scored(scores, tuple(folds))


def out_of_bag_importances(
    ensemble: TreeEnsemble, dataset: Dataset, bags: Sequence[Bag], n_threads: int
) -> np.ndarray:
    """For each column, how much a tree's error on its unseen rows rises, on average, if it is shuffled.

    The error is the share of wrong labels, or the mean squared error.
    """
    check_loss_range(dataset, "squared_error", "oob_importance")

    def rises(index: int) -> np.ndarray:
        engine, seed = Engine(ensemble.select(index, index + 1)), bags[index].seed_for(SHUFFLE)
        unseen = np.flatnonzero(bags[index].row_counts() == 0)
        unseen = unseen[np.argsort(uniforms(seed, 0, len(unseen)))]
        sources, rise = dataset.schema.feature_columns[engine.features], np.zeros(len(dataset.schema.columns))
        for start, stop in row_ranges(len(unseen), 256 + _BLOCK_CELLS // max(len(sources), 1)):
            rows = dataset.take(unseen[start:stop])
            block = rows.features.block(features=engine.features)
            intact = _total_error(engine, block, rows)
            for column in np.unique(sources).tolist():  # what is derived from a column moves with it
                stop_if_cancelled()
                original = block[sources == column]
                block[sources == column] = original[
                    :, np.argsort(uniforms(mix(seed, column), start, stop - start))
                ]
                rise[column] += _total_error(engine, block, rows) - intact
                block[sources == column] = original
        with np.errstate(invalid="ignore"):
            return rise / len(unseen)

    by_tree = np.array(thread_map(rises, range(len(bags)), n_threads))
    scored = ~np.isnan(by_tree[:, 0])
    return np.asarray(by_tree[scored].sum(axis=0) / (scored.sum() or np.nan))


def _total_error(engine: Engine, block: np.ndarray, rows: Dataset) -> float:
    tree, counts = engine.ensemble, class_counts(rows)
    values = tree.values[tree.nodes.value_start[engine.block_leaves(block)] + np.arange(len(tree.base))]
    if not counts:
        return float(((values - rows.y) ** 2).mean(axis=1).sum())
    labels = np.transpose([own.argmax(axis=1) for own in np.split(values, np.cumsum(counts)[:-1], axis=1)])
    return float((labels != rows.y).mean(axis=1).sum())


def unseen_scores(
    ensemble: TreeEnsemble,
    dataset: Dataset,
    split: Split,
    params: ForestParams,
    bags: list[Bag],
    n_threads: int,
    *,
    of_all_rows: bool,
) -> OutOfFold:
    """Training rows' scores by trees that never saw them; of a sample, unless `of_all_rows`."""
    if split.ordering == "time" or not leaves_rows_out(bags):
        return cross_fitted(dataset, split, params, bags, n_threads)
    rows = np.arange(dataset.n_rows) if of_all_rows else few_enough(dataset.n_rows)
    return out_of_bag(ensemble, dataset, bags, n_threads, rows)


def out_of_bag_results(
    model: FittedModel, dataset: Dataset, n_given: int, unseen: OutOfFold, metric: Callable[..., Any] | None
) -> tuple[float, Any]:
    """The `metric`, or else accuracy or R2; and each given row's prediction or probabilities, or NaN."""
    if (skipped := dataset.n_rows - len(unseen.rows)) and not unseen.folds:
        warn(
            f"No member left out {counted(skipped, 'row')}, which oob_score_ skips; add members.",
            kind="rows_never_left_out",
        )
    score = _score(model, dataset.y[unseen.rows], unseen.scores, metric) if len(unseen.rows) else np.nan
    scores = np.full((n_given, unseen.scores.shape[1]), np.nan)
    scores[unseen.rows if dataset.kept is None else dataset.kept[unseen.rows]] = unseen.scores
    return score, model.probabilities_from(scores) if model.target.n_classes else model.labels_from(scores)


def _score(model: FittedModel, y: np.ndarray, scores: np.ndarray, metric: Callable[..., Any] | None) -> float:
    predicted = model.labels_from(scores)
    if model.target.n_classes:
        labels = [np.asarray(target.classes)[codes] for target, codes in zip(model.targets, y.T, strict=True)]
        y = np.stack(labels, axis=1, dtype=predicted.dtype)
    if metric is not None:
        return float(metric(y.reshape(predicted.shape), predicted))
    if model.target.n_classes:
        return float((predicted.reshape(y.shape) == y).all(axis=1).mean())
    return scaled_r2(y, predicted)
