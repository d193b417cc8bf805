"""Out-of-fold scores of the simple models that a blend has to beat, on the same scale as its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Holdout, Split
from sapwood.grow.exact.grower import CartParams
from sapwood.learn.auto.policy import AUTO
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.robust import AbsoluteErrorObjective
from sapwood.learn.relabelling import net_labels
from sapwood.learn.trees.cart import fit_tree, fit_validated_tree, row_weights
from sapwood.model.predictors.engine import Engine
from sapwood.runtime.seeds import uniforms


def scores_under(objective: Objective, dataset: Dataset, fit: Callable[[Dataset], np.ndarray]) -> np.ndarray:
    """What `fit`, which predicts means, gives as this objective's raw scores, with any offset added."""
    offset = 0.0 if dataset.labels.offset is None else dataset.labels.offset[:, None]
    if dataset.targets[0].classes is not None:
        return np.asarray(fit(dataset) + (offset - np.mean(offset)))
    net = replace(dataset, labels=net_labels(objective.link, dataset.labels))
    found = fit(net)
    if objective.link == "exp":  # as with classes, one miss must not be infinite
        found = np.log(np.maximum(found, max(net.y.mean() / dataset.n_rows, 1e-300)))
    elif isinstance(objective, AbsoluteErrorObjective):
        found = found + np.nanquantile(net.y - found, objective.quantile)
    return np.asarray(found + offset)


def baseline_scores(dataset: Dataset, split: Split, folds: list[Holdout]) -> np.ndarray:
    """Rows x outputs, from the other folds' mean or class shares."""
    classes, y, weight = dataset.targets[0].classes, dataset.y[:, 0], row_weights(dataset)
    found = np.full((dataset.n_rows, 1 if classes is None else len(classes)), np.nan)
    for trains, held in split.sides(folds):
        shares = weight[trains] / weight[trains].sum()
        found[held] = shares @ y[trains] if classes is None else np.bincount(y[trains], shares, len(classes))
    return _as_scores(dataset, found)


def small_tree_scores(
    dataset: Dataset, split: Split, folds: list[Holdout], seed: int, n_threads: int
) -> np.ndarray:
    """Rows x outputs, from a tree of a few leaves, pruned by cross-validation. It learns from a sample."""
    classes, (dataset, features) = dataset.targets[0].classes, with_few_categories(dataset)
    if not len(features):
        return baseline_scores(dataset, split, folds)
    dataset = replace(dataset, monotonic=np.zeros_like(dataset.monotonic))
    unit = 1.0
    if classes is None:  # a power of two rescales exactly, and keeps squared errors within a float's range
        unit = float(np.ldexp(0.5, np.frexp(np.abs(dataset.y).max())[1]))
        dataset = dataset.with_labels(y=dataset.y / unit)
    size = max(AUTO.sample_cells // len(dataset.schema.features), AUTO.min_sample_rows)
    drawn = uniforms(seed, 0, dataset.n_rows) < size / dataset.n_rows
    settings = CartParams(
        "squared_error" if classes is None else "entropy", max_leaf_nodes=AUTO.small_tree_leaves
    )
    sample, sample_split = dataset.take(np.flatnonzero(drawn)), split.take(drawn)
    alpha = fit_validated_tree(
        sample, settings, sample_split, AUTO.pruning_folds, False, seed, n_threads
    ).alpha
    found = np.full((dataset.n_rows, 1 if classes is None else len(classes)), np.nan)
    for trains, held in split.sides(folds):
        learning = dataset.take(trains[drawn[trains]] if drawn[trains].any() else trains)
        tree = fit_tree(learning, replace(settings, ccp_alpha=alpha), seed, n_threads).tree
        found[held] = Engine(tree).scores(dataset.features.take(held), n_threads)
    return _as_scores(dataset, found * unit)


def with_few_categories(dataset: Dataset) -> tuple[Dataset, np.ndarray]:
    """The dataset without its features of many categories, and the numbers of those that are left."""
    schema, kept = dataset.schema, np.flatnonzero(dataset.schema.category_counts <= AUTO.max_categories)
    narrowed = schema.with_features(schema.features[index] for index in kept)
    return replace(dataset, features=dataset.features.with_schema(narrowed)), kept


def _as_scores(dataset: Dataset, found: np.ndarray) -> np.ndarray:
    """Class shares as raw scores. No share counts as less than one row's, or one miss would be infinite."""
    if dataset.targets[0].classes is None:
        return found
    logs = np.log(np.maximum(found, 1 / dataset.n_rows))
    return np.asarray(logs[:, 1:] - logs[:, :1] if logs.shape[1] == 2 else logs)
