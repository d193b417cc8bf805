"""The knots of each column's piecewise-linear embedding, and each value's position among them."""

from dataclasses import dataclass

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.grow.exact.grower import CartParams, ExactGrower
from sapwood.grow.exact.pruning import collapse_alphas
from sapwood.learn.trees.cart import rank_dataset, row_weights
from sapwood.model.checks import is_vector, require
from sapwood.runtime.threads import stop_if_cancelled
from sapwood.table.schema import UNSEEN, Schema

_N_QUANTILES = 8
_MAX_LEAVES = 48
_MAX_ROWS = 100_000
# A split must remove this many rows' worth of the target's impurity, which few splits of noise do.
_MIN_GAIN = 8.0
_MIN_CATEGORY_COUNT = 2


@dataclass(frozen=True, eq=False)
class Knots:
    """A feature's entries in the embedding table: one for each of the increasing `values`.

    A category's knots are the codes that have an entry. `median_position` is where a missing number stands.
    """

    values: np.ndarray
    median_position: float = 0.0


def choose_knots(dataset: Dataset, random: np.random.Generator) -> tuple[Knots, ...]:
    """Knots at a few quantiles, and on both sides of each split in a pruned tree on that feature alone."""
    if dataset.n_rows > _MAX_ROWS:
        dataset = dataset.take(np.sort(random.choice(dataset.n_rows, _MAX_ROWS, replace=False)))
    y, weight = dataset.y[:, 0], row_weights(dataset)
    if dataset.targets[0].classes is None:
        settings = CartParams("squared_error", max_leaf_nodes=_MAX_LEAVES)
        impurity = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    else:
        settings = CartParams("gini", max_leaf_nodes=_MAX_LEAVES)
        impurity = 1 - np.sum((np.bincount(y, weight) / weight.sum()) ** 2)
    grower, all_knots = ExactGrower(rank_dataset(dataset, settings.criterion, 1), settings), []
    for feature, is_category in enumerate(dataset.schema.is_category):
        stop_if_cancelled()
        values = dataset.features.block(features=np.array([feature]))[0]
        if is_category:
            codes, counts = np.unique(values[values > UNSEEN], return_counts=True)
            all_knots.append(Knots(codes[counts >= _MIN_CATEGORY_COUNT]))
            continue
        grown = grower.grow(weight, 0, np.array([feature]))
        cuts = grown.neighbours[collapse_alphas(grown.tree.nodes)[0] > _MIN_GAIN * impurity / len(y)].ravel()
        present = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
        quantiles = np.quantile(present, np.linspace(0, 1, _N_QUANTILES + 1), method="nearest")
        # Where one value fills most rows, the quantiles of the distinct values are what spans the rest.
        spanning = np.quantile(np.unique(present), np.linspace(0, 1, _N_QUANTILES + 1), method="nearest")
        crowded = spanning if len(np.unique(quantiles)) < len(quantiles) else []
        knots = np.unique(np.concatenate([quantiles, crowded, cuts[~np.isnan(cuts)]]))
        all_knots.append(Knots(knots, float(np.searchsorted(knots, quantiles[_N_QUANTILES // 2]))))
    return tuple(all_knots)


def knot_positions(all_knots: tuple[Knots, ...], schema: Schema, block: np.ndarray) -> np.ndarray:
    """Rows x features of positions among the knots, -1 for none, from a block of features x rows.

    A number between two knots has a fraction, and one beyond the ends has the end's position.
    """
    positions = np.full(block.shape[::-1], -1, np.float32)
    for feature, (feature_knots, values) in enumerate(zip(all_knots, block, strict=True)):
        if not len(knots := feature_knots.values):
            continue
        below = np.maximum(np.searchsorted(knots, values, "right") - 1, 0)
        if schema.is_category[feature]:
            positions[:, feature] = np.where(knots[below] == values, below, -1)
            continue
        low, high = knots[below] / 2, knots[np.minimum(below + 1, len(knots) - 1)] / 2
        with np.errstate(all="ignore"):
            fraction = np.where(np.isneginf(low), values > low, (values / 2 - low) / (high - low))
        fraction = np.where(high > low, np.nan_to_num(fraction).clip(0, 1), 0)
        positions[:, feature] = np.where(np.isnan(values), -1, below + fraction)
    return positions


def check_knots(all_knots: tuple[Knots, ...], schema: Schema) -> None:
    require(len(all_knots) == len(schema.features), "its knots do not match its columns")
    for feature_knots, is_category in zip(all_knots, schema.is_category, strict=True):
        knots = feature_knots.values
        require(is_vector(knots, "f8") and (knots[1:] > knots[:-1]).all(), "its knots do not rise")
        require(0 <= feature_knots.median_position < len(knots) + is_category, "a median is out of range")
