"""Learning from held-out errors how wide each row's interval must be."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.learn.boosting.binned import ShardSpec
from sapwood.learn.boosting.binning import choose_binning
from sapwood.learn.boosting.booster import Booster
from sapwood.learn.boosting.checkpoint_log import logging_to
from sapwood.learn.boosting.params import TreeParams
from sapwood.learn.dataset import Dataset
from sapwood.learn.labels import Labels
from sapwood.learn.objectives.regression import PoissonObjective
from sapwood.learn.source import Batch, MemorySource, Source
from sapwood.learn.split import Holdout
from sapwood.learn.target_encoding import fit_target_encoder
from sapwood.model.ensemble import concatenate
from sapwood.model.intervals import Intervals, has_log_link, spread_inputs
from sapwood.model.predictor import Model
from sapwood.runtime.seeds import uniforms
from sapwood.table.schema import LOOKUPS, Schema
from sapwood.table.target import Target

MAX_ERRORS = 10_000

_MIN_ERRORS = 9
_MAX_FEATURES = 16
_FOLDS, _ROUNDS = 3, 30
# Errors count as at least this share of their mean, so that no row's spread can fall to nothing.
_MIN_ERROR = 0.02


def features_for_spread(model: Any) -> np.ndarray:
    """The features that may tell how hard a row is. Target encodings have seen its target."""
    features = model.schema.features
    chosen = np.flatnonzero([feature.operation not in LOOKUPS for feature in features])
    if hasattr(model, "ensemble"):
        chosen = chosen[np.argsort(-model.ensemble.gains(len(features))[chosen], kind="stable")]
    return chosen[:_MAX_FEATURES].astype(np.int64)


def few_enough(n_rows: int) -> np.ndarray:
    """The positions of at most MAX_ERRORS rows, evenly spaced."""
    return np.linspace(0, n_rows - 1, min(n_rows, MAX_ERRORS)).round().astype(np.int64)


def with_intervals(model: Model, source: Source, rows: np.ndarray, predictions: np.ndarray) -> Model:
    """The model with intervals from predictions for these rising row numbers, made without seeing them."""
    chosen, features = few_enough(len(rows)), features_for_spread(model)
    gather = functools.partial(_features_and_targets, model.schema, features, rows[chosen])
    found = np.hstack(source.reduce(gather, operator.add))
    return replace(
        model, intervals=learn_intervals(model, features, found[:-1], predictions[chosen], found[-1])
    )


def _features_and_targets(
    schema: Schema, features: np.ndarray, rows: np.ndarray, batch: Batch
) -> list[np.ndarray]:
    own = rows[(rows >= batch.first_row) & (rows < batch.first_row + len(batch.labels.y))] - batch.first_row
    return [
        np.vstack(
            [batch.features.take(own).with_schema(schema).block(features=features), batch.labels.y[own]]
        )
    ]


def learn_intervals(
    model: Any, features: np.ndarray, block: np.ndarray, predictions: np.ndarray, y: np.ndarray
) -> Intervals | None:
    """From a block of `features` x rows that the model never saw; None where the rows are too few.

    Each error is divided by a spread that was learned from the other folds, so none is flattered.
    Under a log link, a target without zeros has relative errors, which keep its bounds above 0.
    """
    if len(y) < _MIN_ERRORS:
        return None
    is_log = has_log_link(model) and bool(min(y.min(), predictions.min()) > 0)
    inputs, errors = spread_inputs(block, predictions), np.log(y / predictions) if is_log else y - predictions
    sizes = np.abs(errors)
    largest = max(np.quantile(sizes, 0.99), 1e-290)
    sizes = np.clip(sizes, max(_MIN_ERROR * np.minimum(sizes, largest).mean(), 1e-290), largest)
    dataset = Dataset(inputs, (Target(),), Labels(sizes[:, None]), np.zeros(len(block) + 1, np.int8))
    source = MemorySource(dataset, np.argsort(uniforms(0, 0, len(y))).astype(np.uint8) % _FOLDS)
    settings = TreeParams(0.1, 6, 3, max(30, len(y) // 100), 2, 0.8, 0.6, 5.0)
    members, relative = [], np.empty(len(y))
    for fold in range(_FOLDS):
        encoder = fit_target_encoder(source, inputs.schema, Holdout(fold, fold + 1), 0)
        shard_spec = ShardSpec(
            encoder, choose_binning(source, encoder, 32, 1), is_sparse=False, has_classes=False
        )
        with (
            logging_to(None),
            Booster(source, shard_spec, PoissonObjective(), settings, dataset.monotonic, fold, 1) as run,
        ):
            for _ in range(_ROUNDS):
                run.add_round()
            rows = run.validation[0].validation_rows()
            relative[rows] = errors[rows] / np.exp(run.validation[0].scores()[0])
            members.append(run.ensemble().scaled(1 / _FOLDS))
    return Intervals(features, replace(concatenate(members), link="exp"), np.sort(relative), is_log)
