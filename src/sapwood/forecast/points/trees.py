"""Boosting on a matrix of numbers, with fixed settings."""

from dataclasses import replace

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.labels import Labels
from sapwood.data.source import MemorySource
from sapwood.forecast.panel import Point
from sapwood.forecast.policy import FORECAST
from sapwood.learn.boosting.context import Plan, TrainingContext
from sapwood.learn.boosting.engine.checkpoint_log import logging_to
from sapwood.learn.boosting.params import UNLIMITED, BoostingParams, TreeParams
from sapwood.learn.objectives.regression import SquaredErrorObjective
from sapwood.learn.objectives.robust import AbsoluteErrorObjective
from sapwood.learn.trees.forest import no_trees
from sapwood.model.intervals import spread_schema
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema
from sapwood.table.target import Target


def schema_of(n_features: int) -> Schema:
    return spread_schema(n_features - 1)


def encoded(rows: np.ndarray) -> Encoded:
    return Encoded(schema_of(rows.shape[1]), len(rows), {}, {}, rows)


def constant(value: float) -> TreeEnsemble:
    return replace(no_trees(1), base=np.array([value], np.float64))


def fit_trees(
    rows: np.ndarray, labels: Labels, point: Point, n_targets: int, reach: float, seed: int, n_threads: int
) -> TreeEnsemble:
    """Trees for rows with `n_targets` distinct targets among them. `reach` is the rounds times the rate."""
    if n_targets < 2 * FORECAST.leaf_targets:
        return constant(0.0)
    features, n_features = encoded(rows), rows.shape[1]
    dataset = Dataset(
        features,
        (Target(),),
        Labels(labels.y[:, None], labels.weight if point == "mean" else None),
        np.zeros(n_features, np.int8),
    )
    objective = AbsoluteErrorObjective() if point == "median" else SquaredErrorObjective()
    params = BoostingParams(objective, stops_early=False, max_bins=FORECAST.max_bins)
    n_rounds = max(round(reach / FORECAST.learning_rate), n_targets // FORECAST.targets_per_round)
    n_rounds = min(n_rounds, FORECAST.max_rounds)
    leaf_rows = FORECAST.leaf_targets * len(rows) // n_targets
    settings = TreeParams(
        learning_rate=max(FORECAST.lowest_rate, reach / n_rounds),
        max_leaves=int(np.clip(n_targets // FORECAST.targets_per_leaf, *FORECAST.leaf_range)),
        max_depth=UNLIMITED,
        min_leaf_rows=leaf_rows,
        min_split_rows=2,
        subsample=1.0,
        feature_fraction=FORECAST.feature_fraction,
        l2=FORECAST.leaf_penalty * leaf_rows,
    )
    source = MemorySource(dataset, np.zeros(len(rows), np.uint8))
    with logging_to(None):
        context = TrainingContext(source, features.schema, params, dataset.monotonic, seed, n_threads)
        return context.fit(Plan("best_first", (), settings, np.arange(n_features)), n_rounds)[0]
