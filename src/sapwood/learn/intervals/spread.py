"""Learning how large each row's error tends to be."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.labels import Labels
from sapwood.data.source import MemorySource
from sapwood.data.split import Split
from sapwood.learn.boosting.context import Plan, TrainingContext
from sapwood.learn.boosting.engine.checkpoint_log import logging_to
from sapwood.learn.boosting.params import BoostingParams, TreeParams
from sapwood.learn.boosting.rounds import Stopping
from sapwood.learn.encoders.target import ENCODINGS, with_target_encodings
from sapwood.learn.objectives.tweedie import GammaObjective
from sapwood.learn.trees.forest import no_trees
from sapwood.model.intervals import spread_schema
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, concatenate, renumbered
from sapwood.runtime import progress
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Feature, Schema
from sapwood.table.target import Target

_MAX_NUMBERS, _MAX_CATEGORIES = 32, 32  # features of each kind that the trees are offered
_FOLDS, _RATE, _MAX_ROUNDS, _PATIENCE = 3, 0.3, 30, 5
_MIN_LEAF_ROWS = 30
# Errors count as at least this share of their mean, so that no row's spread can fall to nothing.
_MIN_SIZE = 0.02
_POWERS, _FLOORS = (0.5, 1.0), (0.01, 0.1, 1.0)  # the floors are shares of the mean prediction


class _SizeObjective(GammaObjective):
    max_step = 2.0  # a Newton step down to errors of about 0 would overshoot


class Spread(NamedTuple):
    """The fields of `Intervals`, and each row's spread by trees that never saw it."""

    features: np.ndarray
    encodings: tuple[Feature, ...]
    trees: TreeEnsemble
    out_of_fold: np.ndarray


def candidate_features(schema: Schema, gains: np.ndarray | None, barred: set[int]) -> np.ndarray:
    """The features that may tell how hard a row is, from any column but the `barred`.

    Target encodings have seen its target. A category may matter to the noise alone, and so have no gain.
    """
    allowed = [own.operation not in ENCODINGS and barred.isdisjoint(own.columns) for own in schema.features]
    ranked = np.flatnonzero(allowed)
    if gains is not None:
        ranked = ranked[np.argsort(-gains[ranked], kind="stable")]
    is_category = schema.is_category[ranked]
    return np.concatenate([ranked[~is_category][:_MAX_NUMBERS], ranked[is_category][:_MAX_CATEGORIES]])


def usual_sizes(errors: np.ndarray) -> np.ndarray:
    """The errors' sizes, kept within a range in which no few rows decide a fit."""
    sizes = np.abs(errors)
    largest = max(np.quantile(sizes, 0.99), 1e-290)
    return np.asarray(np.clip(sizes, max(_MIN_SIZE * np.minimum(sizes, largest).mean(), 1e-290), largest))


def power_law(sizes: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The floor and the power by which the sizes follow the prediction best, under the gamma deviance.

    Unlike trees, it carries on beyond the held-out predictions, and keeps a bound rising with the prediction.
    """
    level = np.maximum(predictions, 0)

    def deviance(law: tuple[float, float]) -> float:
        scale = (level + law[0]) ** law[1]
        return float(
            np.average(np.log(scale), weights=weights) + np.log(np.average(sizes / scale, weights=weights))
        )

    floors = [float(share * level.mean()) for share in _FLOORS if level.mean() > 1e-100]
    return min([(0.0, 0.0), *itertools.product(floors, _POWERS)], key=deviance)


def learn_spread(
    schema: Schema, features: np.ndarray, block: np.ndarray, sizes: Labels, split: Split
) -> Spread:
    """`block` has a line for each of the schema's `features`, and a last for the prediction."""
    unit = float(np.average(sizes.y, weights=sizes.weight))
    if len(sizes) < 3 * _MIN_LEAF_ROWS or len(folds := split.folds(_FOLDS)) < 2:
        constant = replace(no_trees(1), base=np.log([unit]), link="exp")
        return Spread(np.empty(0, np.int64), (), constant, np.full(len(sizes), unit))

    plain, categories = spread_schema(len(features)), np.flatnonzero(schema.is_category[features]).tolist()
    columns = list(plain.columns)
    for at in categories:
        columns[at] = replace(schema.columns[schema.features[features[at]].column], name=str(at))
    plain = replace(plain, columns=tuple(columns))
    labels = Labels(sizes.y[:, None] / unit, sizes.weight)
    rows = Encoded(plain, len(sizes), dict(enumerate(block)), {})
    source = MemorySource(Dataset(rows, (Target(),), labels, np.zeros(len(block), np.int8)), *split)
    encoded = with_target_encodings(plain, categories, source.targets)
    settings = TreeParams(_RATE, 6, 3, max(_MIN_LEAF_ROWS, len(sizes) // 100), 2, 1.0, 1.0, 5.0)
    plan = Plan("best_first", (), settings, np.flatnonzero(~encoded.is_category))
    with logging_to(None), progress.reporting(None):
        params = BoostingParams(_SizeObjective(), max_bins=32)
        context = TrainingContext(source, encoded, params, source.dataset.monotonic, 0, 1)
        trial = context.trial(plan, folds, Stopping(_MAX_ROUNDS, _PATIENCE), "Learning the intervals")

    trees, inputs = (
        concatenate(context.members(trial)).scaled(1 / len(folds)),
        context.schema_of(folds).features,
    )
    tested = np.unique(trees.nodes.feature[trees.nodes.feature != LEAF])
    numbers, lookups = tested[tested < len(features)], tested[tested > len(features)]
    positions = np.zeros(len(inputs), np.int64)
    positions[[*numbers, *lookups, len(features)]] = np.arange(len(numbers) + len(lookups) + 1)
    encodings = tuple(
        replace(inputs[at], column=schema.features[features[inputs[at].column]].column) for at in lookups
    )
    trees = replace(renumbered(trees, positions), base=trees.base + np.log(unit))
    # All folds get the kept level, or a fold of large errors would widen both the errors and the spread.
    levels = np.zeros(len(sizes))
    for fold, member in zip(folds, trial.ensembles, strict=True):
        levels[fold.validates(split.fold_ids)] = trees.base[0] - member.base[0]
    return Spread(features[numbers], encodings, trees, np.exp(trial.scores[:, 0] + levels))
