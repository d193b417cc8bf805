"""The rules that choose boosting's settings from the table's size and kinds of column."""

import math

import numpy as np

from sapwood.learn.boosting.params import SHAPES, UNLIMITED, BoostingParams, Shape, TreeParams
from sapwood.table.bins import OTHER_BIN
from sapwood.table.schema import Schema

PLAIN_ROUNDS, PLAIN_RATE = 100, 0.1
MIN_ROWS_TO_STOP_EARLY = 10  # two for each of five folds
MIN_ROWS_TO_PROBE = 60  # on fewer, the best of several probes is the luckiest
PROBE_RATE = 0.25
OVERRUN = 1.5  # a run at a chosen rate stops at this many times the rounds wanted, for it gains little more

# Sets of more categories than this are chosen by their noise; their statistics serve better alone.
_MAX_CATEGORIES_IN_SETS = 32
_LOWEST_RATE, _HIGHEST_RATE = 0.03, 0.2
# From this many rows times outputs, a round is costly, and one holdout is steady enough.
_HEAVY_TABLE = 50_000
# From this many rows, a tree learns about as much from a sample that is drawn by gradient size.
# On fewer it saves little time, and cost up to 1% of the loss.
_MIN_ROWS_TO_SAMPLE = 500_000


def choose_tree_params(params: BoostingParams, shape: Shape, n_rows: int, n_features: int) -> TreeParams:
    """Plain boosting gets the customary settings; with early stopping, slower and more varied ones pay.

    Noisy rows count for less, so they get fewer and larger leaves, and more shrinkage.
    """

    def unless(given: float | None, plain: float, stopping: float) -> float:
        return given if given is not None else stopping if params.stops_early else plain

    symmetric, few_rows = shape == "symmetric", int(np.clip(n_rows // 20, 1, 20))
    leaves = int(np.clip(math.sqrt(n_rows / params.noise) / 4, 12, 255))
    if symmetric:
        leaves = 16 if n_rows / params.noise < 1000 else max(64, 2 ** round(math.log2(2 * leaves)))
    leaf_rows = min((1 if symmetric else min(few_rows, 5)) * params.noise, max(n_rows // 20, 1))
    l2 = 3.0 if symmetric and params.objective.link in ("identity", "exp") else 1.0
    drawn = None if params.max_features is None else params.max_features(n_features) / max(n_features, 1)
    share = 0.9 if n_rows < 5000 or shape == "random_cuts" else 1.0
    by_gradient = params.samples_by_gradient
    if by_gradient is None:
        by_gradient = (
            params.stops_early and params.subsample is None and n_rows / params.noise >= _MIN_ROWS_TO_SAMPLE
        )
    if by_gradient:
        share = float(np.clip(round(_MIN_ROWS_TO_SAMPLE / 2 / n_rows, 2), 0.2, 0.5))
        l2 /= params.subsample or share  # a drawn row stands for several, so small leaves are noisier
    return TreeParams(
        learning_rate=unless(params.learning_rate, PLAIN_RATE, float(np.clip(n_rows**0.25 / 250, 0.03, 0.1))),
        max_leaves=int(unless(params.max_leaves, 64 if symmetric else 31, leaves)),
        max_depth=params.max_depth,
        min_leaf_rows=int(unless(params.min_leaf_rows, few_rows, leaf_rows)),
        min_split_rows=params.min_split_rows,
        subsample=unless(params.subsample, share if by_gradient else 1.0, share),
        feature_fraction=unless(
            drawn, 1.0, float(np.clip((3 if symmetric else 2) / math.sqrt(n_features or 1), 0.15, 0.8))
        ),
        l2=unless(params.l2, 0.0, l2 * params.noise),
        l1=params.l1,
        min_child_weight=params.min_child_weight,
        min_gain=params.min_gain,
        interactions=params.interactions,
        samples_by_gradient=by_gradient,
        random_cuts=4 * (shape == "random_cuts"),
        is_symmetric=symmetric,
    )


def shapes_to_try(params: BoostingParams, is_sparse: bool, is_monotone: bool) -> tuple[Shape, ...]:
    """A stated limit on leaves speaks of best-first trees, and a warm start must go on as it began."""
    if params.shape is not None:
        return (params.shape,)
    fixed = params.max_leaves is not None or not params.refits or not params.stops_early
    return SHAPES[:1] if fixed or is_sparse or is_monotone else SHAPES


def rate_for(probe_rounds: int, rounds_wanted: float) -> float:
    """The learning rate at which boosting would stop after about this many rounds.

    Smaller steps go on gaining until they have come up to twice as far as a probe's.
    """
    return round(
        float(np.clip(2 * PROBE_RATE * probe_rounds / rounds_wanted, _LOWEST_RATE, _HIGHEST_RATE)), 3
    )


def rounds_wanted(n_rows: int, n_outputs: int) -> float:
    """More rounds at a lower rate always help a little, so they are taken where they are cheap."""
    max_rounds = 400 if n_rows * n_outputs < _HEAVY_TABLE else 240
    return float(np.clip(8 * math.sqrt(n_rows), 150, max_rounds) / n_outputs**0.25)


def folds_wanted(n_rows: int, n_outputs: int) -> int:
    """How many fifths of a table validate in turn: one fifth of a small table is too noisy to go by."""
    return 5 if n_rows < 1500 else 4 if n_rows < 5000 else 2 if n_rows * n_outputs < _HEAVY_TABLE else 1


def columns_for_statistics(params: BoostingParams, schema: Schema) -> list[int]:
    """The category columns that get target statistics: at least those that a byte cannot hold."""
    if params.target_statistics is False:
        return []
    max_unencoded = 2 if params.target_statistics or params.stops_early else OTHER_BIN
    unordered = schema.feature_columns[schema.is_category].tolist()
    return [index for index in unordered if len(schema.columns[index].categories) > max_unencoded]


def max_set_categories(params: BoostingParams, shape: Shape) -> int:
    """A column with more categories than this is tested only through its target encoding, if it has one."""
    if params.max_set_categories is not None:
        return params.max_set_categories
    # A robust loss expects outliers, any one of which can ruin a category's mean.
    if not params.stops_early or params.objective.is_robust:
        return UNLIMITED
    return 0 if shape == "symmetric" else _MAX_CATEGORIES_IN_SETS


def features_for(params: BoostingParams, shape: Shape, schema: Schema, with_pairs: bool) -> np.ndarray:
    """The features that trees of a shape may test."""
    limit = max_set_categories(params, shape)
    replaced = np.isin(schema.feature_columns, [f.column for f in schema.features if f.operation == "target"])
    allowed = [with_pairs or feature.other is None for feature in schema.features]
    return np.flatnonzero(np.array(allowed, bool) & ~(replaced & (schema.category_counts > limit)))
