"""The interface of a loss.

Scores and gradients are outputs x rows. A stored gradient shares one int64 with its hessian, as the bits
of two float32 values; so that these are near 1, an objective divides them by a `unit` of the target.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.kernels import pack_gradients
from sapwood.metrics.base import Metric
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.exact import exact_sum

GradientFunction = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
ResidualKind = Literal["signed", "absolute", "nonzero_absolute"]

# Under a log link a rare class has almost no hessian, and its Newton steps would be huge.
_MAX_LOG_STEP = 10.0

DIVERGED_SHARE = 1.0  # a sample of rows that misses one huge amount can add less than this to the loss
"""A training loss that rises by this share of its initial value is past the noise of sampled rows."""


class LabelStats(NamedTuple):
    """Of one target's training rows. `totals` has each class's weight, or the weight and the weighted sum."""

    n_rows: int
    totals: list[Fraction]
    lowest: float
    highest: float
    max_weight: float
    max_offset: float = 0.0  # in absolute value

    @property
    def mean(self) -> float:
        return float(self.totals[1] / self.totals[0])


def label_stats(labels: Labels, n_classes: int) -> LabelStats:
    """Of labels with one target."""
    y, weight = labels.y, labels.weight
    if weight is None:
        counts = np.bincount(y.astype(np.intp), minlength=n_classes).tolist() if n_classes else [len(y)]
        totals = [*map(Fraction, counts)] + ([] if n_classes else [exact_sum(y)])
    elif n_classes:
        totals = [exact_sum(weight[y == code]) for code in range(n_classes)]
    else:
        totals = [exact_sum(weight), exact_sum(weight * y)]
    lowest, highest = (float(y.min()), float(y.max())) if len(y) else (np.inf, -np.inf)
    max_weight = 1.0 if weight is None else float(weight.max(initial=1.0))
    offset = labels.offset
    max_offset = 0.0 if offset is None else float(np.abs(offset).max(initial=0))
    return LabelStats(len(y), totals, lowest, highest, max_weight, max_offset)


class Residuals(Protocol):
    """The training rows' residuals for one output, in the objective's unit, on whichever shards they are."""

    @property
    def base(self) -> np.ndarray:
        """The initial score of each of the target's outputs."""

    def quantiles(self, share: float, kind: ResidualKind = "signed") -> np.ndarray:
        """A weighted quantile for each leaf of the current tree; between trees, one for all rows."""

    def clipped_means(self, centres: np.ndarray, limit: float) -> np.ndarray:
        """After `quantiles`: each leaf's mean distance from its centre, with distances clipped at `limit`."""

    def shift(self, step: float) -> None:
        """Add to the initial score."""


@dataclass(frozen=True)
class Objective:
    """A loss. A subclass gives at least `metric`, `init_score` and `gradients`.

    A field that is named like an argument of the estimator, such as `alpha`, takes that argument's value.
    """

    n_outputs: int = 1
    unit: float = 1.0

    is_pointwise: ClassVar[bool] = True
    """Whether a row's gradient depends on that row alone. If not, the driver computes all gradients."""
    is_robust: ClassVar[bool] = False
    """Whether leaves take quantiles of the residuals instead of Newton steps."""
    has_constant_hessian: ClassVar[bool] = False
    is_censored: ClassVar[bool] = False
    """Whether the target is a time that `Labels.event` may mark as a lower bound."""
    predicts_target: ClassVar[bool] = True
    """Whether predictions are on the target's scale, so that their errors can give intervals."""

    @property
    def link(self) -> Link:
        return "identity"

    @property
    def metric(self) -> Metric:
        """What early stopping minimises, unless the user names another metric."""
        raise NotImplementedError

    @property
    def gradient_unit(self) -> float:
        """The number that `gradients` has divided the gradient by."""
        return 1.0

    @property
    def hessian_unit(self) -> float:
        return 1.0

    @property
    def step_unit(self) -> float:
        """What a Newton step from the stored gradients is multiplied by."""
        return self.gradient_unit / self.hessian_unit

    @property
    def variance_power(self) -> float | None:
        """For a deviance under the log link: the power of the mean to which the variance is proportional."""
        return None

    @property
    def max_step(self) -> float:
        """The limit on a leaf's Newton step."""
        return math.inf if self.link == "identity" else _MAX_LOG_STEP

    @property
    def first_guess(self) -> float:
        """Where the search for the initial score begins, if `init_score` gives none."""
        return 0.0

    def diverged_above(self, loss: float) -> float:
        """The training value of `metric` past which a fit that started at `loss` has diverged."""
        # Huber's metric is the absolute error, which a mean can have twice as much of as a median.
        return loss + abs(loss) * (DIVERGED_SHARE + self.is_robust)

    def for_labels(self, stats: LabelStats) -> Self:
        """The objective with a unit that suits the training rows. Raises DataError if it cannot fit them."""
        return self

    def for_rows(self, labels: Labels) -> Self:
        """Follows `for_labels` for a loss that is not pointwise, with all the training rows."""
        return self

    def init_score(self, stats: LabelStats) -> np.ndarray | None:
        """The best constant score for each output; None has boosting search for it."""
        return None

    def gradients(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second derivatives of each row's unweighted loss, shaped like `scores`."""
        raise NotImplementedError

    def write_gradients(self, labels: Labels, scores: np.ndarray, rows: slice, out: np.ndarray) -> None:
        """Store the weighted `gradients` of a range of rows. A subclass can replace this with a kernel."""
        own = labels.take(rows)
        pack_gradients(*self.gradient_function(own, 1)(scores[:, rows]), out[:, rows])

    def gradient_function(self, labels: Labels, n_threads: int) -> GradientFunction:
        """From scores to the weighted gradients of these rows. A loss that is not pointwise replaces this."""
        return functools.partial(self._weighted_gradients, labels)

    def refine_start(self, residuals: Residuals) -> Self:
        """Called once, with every row at the initial score."""
        return self

    def for_round(self, residuals: Residuals) -> Self:
        """Called before each round's gradients."""
        return self

    def leaf_values(self, residuals: Residuals) -> np.ndarray:
        """For a robust loss: what each leaf adds to the score, before the learning rate."""
        raise NotImplementedError

    def _weighted_gradients(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = self.gradients(labels, scores)
        if labels.weight is None:
            return gradient, hessian
        return gradient * labels.weight, hessian * labels.weight
