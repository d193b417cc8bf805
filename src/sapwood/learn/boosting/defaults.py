"""What the user asked of boosting, and the rules that settle the rest from the table's size and kinds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sapwood.learn.boosting.booster import Settings
from sapwood.learn.boosting.losses import LossName
from sapwood.table.bins import OTHER_BIN
from sapwood.table.schema import Schema

Shape = Literal["best_first", "symmetric", "random_cuts"]

SHAPES: tuple[Shape, ...] = ("best_first", "symmetric", "random_cuts")
UNLIMITED = 2**31
PLAIN_ROUNDS = 100
MOST_ROUNDS = 5000
FEWEST_ROWS_TO_STOP_EARLY = 60
PROBE_RATE = 0.25
OVERRUN = 1.5  # a run at a chosen rate stops at this many times the rounds wanted, for it gains little more

# Sets of more categories than this are chosen by their noise; their statistics serve better alone.
_MOST_CATEGORIES_IN_SETS = 32
_LOWEST_RATE, _HIGHEST_RATE = 0.03, 0.2
# From this many rows times outputs, a round is dear, and one holdout is steady enough.
_HEAVY_TABLE = 50_000


@dataclass(frozen=True)
class Wishes:
    """Checked arguments; None leaves the choice to the rules below."""

    loss: LossName
    alpha: float = 0.5
    stops_early: bool = True
    refits: bool = True
    n_rounds: int | None = None
    learning_rate: float | None = None
    shape: Shape | None = None
    most_leaves: int | None = None
    most_depth: int = UNLIMITED
    fewest_rows: int | None = None
    fewest_rows_to_split: int = 2
    row_share: float | None = None
    features_a_node: Callable[[int], int] | None = None  # from the number of features
    l2: float | None = None
    most_bins: int = 255
    target_statistics: bool | None = None
    column_pairs: bool | None = None
    validation_share: float | None = None
    patience: int | None = None
    tolerance: float = 0.0


def settle(wishes: Wishes, shape: Shape, n_rows: int, n_features: int) -> Settings:
    """Plain boosting gets the customary settings; with early stopping, slower and more varied ones pay."""

    def unless(wish: float | None, plain: float, stopping: float) -> float:
        return wish if wish is not None else stopping if wishes.stops_early else plain

    symmetric, few_rows = shape == "symmetric", int(np.clip(n_rows // 20, 1, 20))
    leaves = int(np.clip(math.sqrt(n_rows) / 4, 12, 255))
    if symmetric:
        leaves = 16 if n_rows < 1000 else max(64, 2 ** round(math.log2(2 * leaves)))
    drawn = (
        None if wishes.features_a_node is None else wishes.features_a_node(n_features) / max(n_features, 1)
    )
    return Settings(
        learning_rate=unless(wishes.learning_rate, 0.1, float(np.clip(n_rows**0.25 / 250, 0.03, 0.1))),
        most_leaves=int(unless(wishes.most_leaves, 64 if symmetric else 31, leaves)),
        most_depth=wishes.most_depth,
        fewest_rows=int(unless(wishes.fewest_rows, few_rows, 1 if symmetric else min(few_rows, 5))),
        fewest_rows_to_split=wishes.fewest_rows_to_split,
        row_share=unless(wishes.row_share, 1.0, 0.9 if n_rows < 5000 or shape == "random_cuts" else 1.0),
        feature_share=unless(
            drawn, 1.0, float(np.clip((3 if symmetric else 2) / math.sqrt(n_features or 1), 0.15, 0.8))
        ),
        l2=unless(wishes.l2, 0.0, 3.0 if symmetric and wishes.loss != "log_loss" else 1.0),
        random_cuts=4 * (shape == "random_cuts"),
        is_symmetric=symmetric,
    )


def shapes_to_try(wishes: Wishes, is_sparse: bool, is_monotone: bool) -> tuple[Shape, ...]:
    """A stated limit on leaves speaks of best-first trees, and a warm start must go on as it began."""
    if wishes.shape is not None:
        return (wishes.shape,)
    fixed = wishes.most_leaves is not None or not wishes.refits or not wishes.stops_early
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
    most = 400 if n_rows * n_outputs < _HEAVY_TABLE else 240
    return float(np.clip(8 * math.sqrt(n_rows), 150, most) / n_outputs**0.25)


def folds_wanted(n_rows: int, n_outputs: int) -> int:
    """How many fifths of a table validate in turn: one fifth of a small table is too noisy to go by."""
    return 5 if n_rows < 1500 else 4 if n_rows < 5000 else 2 if n_rows * n_outputs < _HEAVY_TABLE else 1


def columns_for_statistics(wishes: Wishes, schema: Schema) -> list[int]:
    """The category columns that get target statistics: at least those that a byte cannot hold."""
    if wishes.target_statistics is False:
        return []
    most_without = 2 if wishes.target_statistics or wishes.stops_early else OTHER_BIN
    return [index for index in schema.used if len(schema.columns[index].categories) > most_without]


def features_for(wishes: Wishes, shape: Shape, schema: Schema, with_pairs: bool) -> np.ndarray:
    """The features that trees of a shape may test."""
    # A robust loss expects outliers, any one of which can ruin a category's mean.
    keeps_sets = not wishes.stops_early or wishes.loss in ("absolute_error", "quantile", "huber")
    most = UNLIMITED if keeps_sets else 0 if shape == "symmetric" else _MOST_CATEGORIES_IN_SETS
    replaced = np.isin(schema.feature_columns, [f.column for f in schema.features if f.operation == "target"])
    allowed = [with_pairs or feature.other is None for feature in schema.features]
    return np.flatnonzero(np.array(allowed, bool) & ~(replaced & (schema.category_counts > most)))
