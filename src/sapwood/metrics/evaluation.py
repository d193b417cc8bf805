"""How good predictions are: each metric with its standard error, beside a constant baseline."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import Metric, weight_shares
from sapwood.metrics.classification import Accuracy, LogLoss, RocAuc
from sapwood.metrics.regression import MeanAbsoluteError, RootMeanSquaredError, RSquared, TweedieDeviance
from sapwood.metrics.tasks import OrderTask
from sapwood.model.fitted import FittedModel
from sapwood.table.offsets import encode_with_offset


@dataclass(frozen=True)
class Score:
    """One metric. The standard error is how far it would move on another sample of as many rows,
    or of as many `groups` (a number for each row) where a group's rows are not independent."""

    name: str
    value: float
    standard_error: float | None
    baseline: float
    higher_is_better: bool


def baseline_of(labels: Labels, n_classes: int) -> list[float]:
    """What a model without features predicts: each known class's share, or the mean and the median."""
    if n_classes:
        known = labels.take(labels.y >= 0)
        totals = np.bincount(known.y, known.weight, n_classes)
        return [float(total) for total in totals / totals.sum()]
    median = np.quantile(labels.y, 0.5, weights=labels.weight, method="inverted_cdf")
    return [float(weight_shares(labels) @ labels.y), float(median)]


def classification_scores(
    labels: Labels, probabilities: np.ndarray, shares: list[float], groups: np.ndarray | None = None
) -> list[Score]:
    """Accuracy, log-loss and, with two classes, AUC. A label of -1 is a class unknown to the model."""
    wanted = [Accuracy(), LogLoss(), *[RocAuc()] * (len(shares) == 2)]
    return scores_by([(metric, shares) for metric in wanted], labels, probabilities, groups)


def regression_scores(
    labels: Labels, predictions: np.ndarray, typical: list[float], groups: np.ndarray | None = None
) -> list[Score]:
    """RMSE, MAE and, unless the target is constant, R2."""
    mean, median = typical
    wanted = (
        (RootMeanSquaredError(), mean),
        (MeanAbsoluteError(), median),
        (RSquared(), mean),
    )
    scaled = [(metric.in_units_of(labels.y), [constant]) for metric, constant in wanted]
    return scores_by(scaled, labels, predictions[:, None], groups)


def deviance_score(
    model: FittedModel,
    table: Any,
    labels: Labels,
    predictions: np.ndarray,
    mean: float,
    groups: np.ndarray | None,
) -> tuple[Score, np.ndarray] | None:
    """For a model that was fitted to a deviance: that score, and how much each row gains on the baseline.

    The baseline is the training rows' `mean`; with an offset or an exposure, it is these rows' overall rate.
    """
    if (power := model.facts.deviance_power) is None or not 1 <= power <= 2:
        return None
    metric, baseline = TweedieDeviance(power=power), np.full((len(labels), 1), mean)
    if not metric.allows(labels.y):
        return None
    if model.schema.offsets:
        exposure = np.exp(encode_with_offset(model.schema, table, quiet=True)[1])
        shares = weight_shares(labels)
        baseline = exposure * (shares @ labels.y) / (shares @ exposure)
    own, theirs = (metric.row_values(labels, one, "identity") for one in (predictions[:, None], baseline))
    value, error = metric.estimate(labels, predictions[:, None], groups=groups)
    return Score(metric.name, value, error, metric(labels, baseline), False), theirs - own


def order_scores(
    task: OrderTask, labels: Labels, predictions: np.ndarray, groups: np.ndarray | None = None
) -> list[Score]:
    """NDCG@10 or Harrell's C. Equal scores, the baseline, give what a random order does on average."""
    return scores_by([(task.metric, [0.0])], labels, predictions[:, None], groups)


def scores_by(
    wanted: list[tuple[Metric, list[float]]],
    labels: Labels,
    predictions: np.ndarray,
    groups: np.ndarray | None = None,
) -> list[Score]:
    """Each metric beside that of its constant prediction; one that these rows cannot give is left out."""
    scores = []
    for metric, constant in wanted:
        value, error = metric.estimate(labels, predictions, groups=groups)
        if not math.isnan(value):
            baseline = metric(labels, np.broadcast_to(constant, predictions.shape))
            scores.append(Score(metric.name, value, error, baseline, metric.higher_is_better))
    return scores
