"""What the user asked of boosting, and the settings of one run's trees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.objectives.base import Objective
from sapwood.model.trees.ensemble import Link
from sapwood.table.schema import Feature

Shape = Literal["best_first", "symmetric", "random_cuts"]

SHAPES: tuple[Shape, ...] = ("best_first", "symmetric", "random_cuts")
UNLIMITED = 2**31


@dataclass(frozen=True)
class BoostingParams:
    """Checked arguments; None leaves the choice to `defaults.py`."""

    objective: Objective
    stops_early: bool = True
    is_warm: bool = False  # more rounds may follow, so the held-out rows must stay unseen
    refit: bool | None = None
    n_rounds: int | None = None
    learning_rate: float | None = None
    shape: Shape | None = None
    max_leaves: int | None = None
    max_depth: int = UNLIMITED
    min_leaf_rows: int | None = None
    min_split_rows: int = 2
    subsample: float | None = None
    max_features: Callable[[int], int] | None = None  # from the number of features
    samples_by_gradient: bool | None = None
    l2: float | None = None
    l1: float = 0.0
    min_child_weight: float | None = None
    min_gain: float = 0.0
    interactions: tuple[tuple[int, ...], ...] = ()
    max_bins: int = 255
    target_statistics: bool | None = None
    max_set_categories: int | None = None
    column_pairs: bool | None = None
    given_features: tuple[Feature, ...] = ()  # the formulas and keys that `column_pairs` lists
    validation_fraction: float | None = None
    patience: int | None = None
    tolerance: float = 0.0
    log_target: bool = False
    noise: float = 1.0  # how many rows tell as much as one usually does; the probes measure it
    shrinkage: float = 1.0  # the factor on the usual l2 that a large table of classes wants; likewise

    @property
    def holds_out(self) -> bool:
        return self.stops_early or self.refit is False

    @property
    def link(self) -> Link:
        """From the model's scores to its predictions."""
        return "exp" if self.log_target else self.objective.link


@dataclass(frozen=True)
class TreeParams:
    """How trees are grown, with nothing left to decide. Weights count in units of the median weight."""

    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf_rows: int
    min_split_rows: int
    subsample: float
    feature_fraction: float
    l2: float
    l1: float = 0.0
    min_child_weight: float | None = None
    min_gain: float = 0.0
    interactions: tuple[tuple[int, ...], ...] = ()  # groups of columns that may share a path
    samples_by_gradient: bool = False
    category_smoothing: float = BOOSTING.category_smoothing
    random_cuts: int = 0
    is_symmetric: bool = False

    @property
    def is_random(self) -> bool:
        return self.subsample < 1 or self.feature_fraction < 1 or self.random_cuts > 0
