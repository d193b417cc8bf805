"""The rules that choose boosting's settings from the table's size and kinds of column.

Their numbers are in `policy.py`.
"""

import math

import numpy as np

from sapwood.learn.boosting.params import SHAPES, UNLIMITED, BoostingParams, Shape, TreeParams
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.table.bins import OTHER_BIN
from sapwood.table.schema import Schema


def choose_tree_params(params: BoostingParams, shape: Shape, n_rows: int, n_features: int) -> TreeParams:
    """Plain boosting gets the customary settings; with early stopping, slower and more varied ones pay.

    Noisy rows count for less, so they get fewer and larger leaves, and more shrinkage.
    """

    def unless(given: float | None, plain: float, stopping: float) -> float:
        return given if given is not None else stopping if params.stops_early else plain

    policy, symmetric = BOOSTING, shape == "symmetric"
    max_leaf_rows = max(n_rows // policy.min_leaves_possible, 1)
    plain_leaf_rows = min(max_leaf_rows, policy.plain_leaf_rows)
    leaf_rows = policy.symmetric_leaf_rows if symmetric else min(plain_leaf_rows, policy.leaf_rows)
    plain_leaves = policy.plain_symmetric_leaves if symmetric else policy.plain_leaves
    l2 = policy.symmetric_l2 if symmetric and params.objective.link in ("identity", "exp") else policy.l2
    drawn = None if params.max_features is None else params.max_features(n_features) / max(n_features, 1)
    per_root = policy.symmetric_features_per_root if symmetric else policy.features_per_root
    feature_share = float(np.clip(per_root / math.sqrt(n_features or 1), *policy.feature_shares))
    share = policy.subsample if n_rows < policy.max_rows_to_subsample or shape == "random_cuts" else 1.0
    by_gradient = params.samples_by_gradient
    if by_gradient is None:
        is_large = n_rows / params.noise >= policy.min_rows_to_sample
        by_gradient = params.stops_early and params.subsample is None and is_large
    if by_gradient:
        share = float(np.clip(round(policy.sampled_rows / n_rows, 2), *policy.sampled_shares))
        l2 /= params.subsample or share  # a drawn row stands for several, so small leaves are noisier
    rate = np.clip(n_rows**policy.unprobed_rate_power / policy.unprobed_rate_divisor, *policy.unprobed_rates)
    return TreeParams(
        learning_rate=unless(params.learning_rate, policy.plain_rate, float(rate)),
        max_leaves=int(
            unless(params.max_leaves, plain_leaves, _leaves_for(n_rows / params.noise, symmetric))
        ),
        max_depth=params.max_depth,
        min_leaf_rows=int(
            unless(params.min_leaf_rows, plain_leaf_rows, min(leaf_rows * params.noise, max_leaf_rows))
        ),
        min_split_rows=params.min_split_rows,
        subsample=unless(params.subsample, share if by_gradient else 1.0, share),
        feature_fraction=unless(drawn, 1.0, feature_share),
        l2=unless(params.l2, 0.0, l2 * params.noise * params.shrinkage),
        l1=params.l1,
        min_child_weight=params.min_child_weight,
        min_gain=params.min_gain,
        interactions=params.interactions,
        samples_by_gradient=by_gradient,
        random_cuts=policy.random_cuts if shape == "random_cuts" else 0,
        is_symmetric=symmetric,
    )


def _leaves_for(n_rows: float, symmetric: bool) -> int:
    leaves = int(np.clip(math.sqrt(n_rows) / BOOSTING.root_rows_per_leaf, *BOOSTING.leaves))
    if not symmetric:
        return leaves
    if n_rows < BOOSTING.symmetric_small_table:
        return BOOSTING.symmetric_small_leaves
    return max(BOOSTING.min_symmetric_leaves, 1 << round(math.log2(BOOSTING.symmetric_leaf_factor * leaves)))


def shapes_to_try(params: BoostingParams, is_sparse: bool, is_monotone: bool) -> tuple[Shape, ...]:
    """A stated limit on leaves speaks of best-first trees, and a warm start must go on as it began."""
    if params.shape is not None:
        return (params.shape,)
    fixed = params.max_leaves is not None or params.is_warm or not params.stops_early
    return SHAPES[:1] if fixed or is_sparse or is_monotone else SHAPES


def rate_for(probe_rounds: int, rounds_wanted: float) -> float:
    """The learning rate at which boosting would stop after about this many rounds."""
    rate = BOOSTING.reach_beyond_probe * BOOSTING.probe_rate * probe_rounds / rounds_wanted
    return round(float(np.clip(rate, *BOOSTING.rates)), 3)


def rounds_wanted(n_rows: int, n_outputs: int) -> float:
    most = BOOSTING.max_rounds if n_rows * n_outputs < BOOSTING.heavy_table else BOOSTING.max_heavy_rounds
    rounds = np.clip(BOOSTING.rounds_per_root_row * math.sqrt(n_rows), BOOSTING.min_rounds, most)
    return float(rounds / n_outputs**BOOSTING.outputs_power)


def columns_for_statistics(params: BoostingParams, schema: Schema) -> list[int]:
    """The category columns that get target statistics: at least those that a byte cannot hold."""
    if params.target_statistics is False:
        return []
    is_wanted = params.target_statistics or params.stops_early
    max_unencoded = BOOSTING.max_unencoded_categories if is_wanted else OTHER_BIN
    unordered = schema.feature_columns[schema.is_category].tolist()
    return [index for index in unordered if len(schema.columns[index].categories) > max_unencoded]


def max_set_categories(params: BoostingParams, shape: Shape) -> int:
    """A column with more categories than this is tested only through its target encoding, if it has one."""
    if params.max_set_categories is not None:
        return params.max_set_categories
    # A robust loss expects outliers, any one of which can ruin a category's mean.
    if not params.stops_early or params.objective.is_robust:
        return UNLIMITED
    return 0 if shape == "symmetric" else BOOSTING.max_categories_in_sets


def features_for(params: BoostingParams, shape: Shape, schema: Schema) -> np.ndarray:
    """The features that trees of a shape may test, beside any generated ones."""
    limit = max_set_categories(params, shape)
    replaced = np.isin(schema.feature_columns, [f.column for f in schema.features if f.operation == "target"])
    allowed = [not feature.generated for feature in schema.features]
    return np.flatnonzero(np.array(allowed, bool) & ~(replaced & (schema.category_counts > limit)))
