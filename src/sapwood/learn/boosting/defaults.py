"""What the user asked of boosting, and the rules that settle the rest from the table's size and kinds."""

from dataclasses import dataclass

import numpy as np

from sapwood.learn.boosting.booster import Settings
from sapwood.learn.boosting.losses import LossName
from sapwood.table.bins import OTHER_BIN
from sapwood.table.schema import Schema

UNLIMITED = 2**31
PLAIN_ROUNDS = 100
MOST_ROUNDS = 5000
FEWEST_ROWS_TO_STOP_EARLY = 60


@dataclass(frozen=True)
class Wishes:
    """Checked arguments; None leaves the choice to the rules below."""

    loss: LossName
    alpha: float = 0.5
    stops_early: bool = True
    refits: bool = True
    n_rounds: int | None = None
    learning_rate: float | None = None
    most_leaves: int | None = None
    most_depth: int = UNLIMITED
    fewest_rows: int | None = None
    fewest_rows_to_split: int = 2
    row_share: float | None = None
    feature_share: float | None = None
    l2: float | None = None
    most_bins: int = 255
    target_statistics: bool | None = None
    validation_share: float | None = None
    patience: int | None = None
    tolerance: float = 0.0


def settle(wishes: Wishes, n_rows: int, n_outputs: int) -> Settings:
    """Plain boosting gets the customary settings; with early stopping, slower and more varied ones pay."""

    def unless(wish: float | None, plain: float, stopping: float) -> float:
        return wish if wish is not None else stopping if wishes.stops_early else plain

    few_rows = int(np.clip(n_rows // 20, 1, 20))
    return Settings(
        learning_rate=unless(wishes.learning_rate, 0.1, 0.04),
        most_leaves=int(unless(wishes.most_leaves, 31, 40)),
        most_depth=wishes.most_depth,
        fewest_rows=int(unless(wishes.fewest_rows, few_rows, few_rows)),
        fewest_rows_to_split=wishes.fewest_rows_to_split,
        row_share=unless(wishes.row_share, 1.0, 0.8),
        feature_share=unless(wishes.feature_share, 1.0, 0.4),
        l2=unless(wishes.l2, 0.0, 1.0),
    )


def columns_for_statistics(wishes: Wishes, schema: Schema) -> list[int]:
    """The category columns that get target statistics: at least those that a byte cannot hold."""
    if wishes.target_statistics is False:
        return []
    most_without = 2 if wishes.target_statistics else OTHER_BIN
    return [index for index in schema.used if len(schema.columns[index].categories) > most_without]
