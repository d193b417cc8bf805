"""How good predictions are: each metric with its standard error, beside a model with no skill."""

import math
from dataclasses import dataclass

import numpy as np

_SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Score:
    """One metric. The standard error is how far it would move on another sample of as many rows,
    or of as many `groups` (a number for each row) where a group's rows are not independent."""

    name: str
    value: float
    standard_error: float | None
    baseline: float
    higher_is_better: bool


def class_shares(codes: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> list[float]:
    """What a classifier with no skill learns: each class's share of the training rows."""
    totals = np.bincount(codes, weights, minlength=n_classes)
    return [float(total) for total in totals / totals.sum()]


def typical_values(y: np.ndarray, weights: np.ndarray | None = None) -> list[float]:
    """What a regressor with no skill learns: the mean and the median, the best constants for RMSE and MAE."""
    median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    return [float(np.average(y, weights=weights)), float(median)]


def classification_scores(
    codes: np.ndarray,
    probabilities: np.ndarray,
    shares: list[float],
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> list[Score]:
    """Accuracy, log-loss and, with two classes, AUC. A code of -1 is a class unknown to the model."""
    weights = _normalised(weights, len(codes))
    prior = np.array(shares)

    def loss(chance_of_truth: np.ndarray) -> np.ndarray:
        return np.asarray(-np.log(np.maximum(chance_of_truth * (codes >= 0), _SMALLEST_PROBABILITY)))

    hits, prior_hits = probabilities.argmax(axis=1) == codes, prior.argmax() == codes
    losses = loss(probabilities[np.arange(len(codes)), codes])
    scores = [
        Score("accuracy", *_mean(hits, weights, groups), float(weights @ prior_hits), True),
        Score("log_loss", *_mean(losses, weights, groups), float(weights @ loss(prior[codes])), False),
    ]
    if len(prior) == 2 and weights[codes == 0].any() and weights[codes == 1].any():
        scores.append(Score("auc", *_auc(codes, probabilities[:, 1], weights, groups), 0.5, True))
    return scores


def regression_scores(
    y: np.ndarray,
    predictions: np.ndarray,
    typical: list[float],
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> list[Score]:
    """RMSE, MAE and, unless the target is constant, R2."""
    weights = _normalised(weights, len(y))
    mean, median = typical
    squares = (y - predictions) ** 2
    mse, mse_error = _mean(squares, weights, groups)
    baseline_mse = float(weights @ (y - mean) ** 2)
    rmse_error = mse_error and mse_error / (2 * math.sqrt(mse))
    scores = [
        Score("rmse", math.sqrt(mse), rmse_error, math.sqrt(baseline_mse), False),
        Score(
            "mae",
            *_mean(np.abs(y - predictions), weights, groups),
            float(weights @ np.abs(y - median)),
            False,
        ),
    ]
    if np.ptp(y[weights > 0]) > 0:
        deviations = (y - weights @ y) ** 2
        variance = float(weights @ deviations)
        # The delta method for a ratio of two means.
        _, r2_error = _mean((squares - deviations * (mse / variance)) / variance, weights, groups)
        scores.append(Score("r2", 1 - mse / variance, r2_error, 1 - baseline_mse / variance, True))
    return scores


def _normalised(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


def _mean(values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> tuple[float, float | None]:
    """The mean under weights that sum to 1, and its standard error."""
    # Measured from the first value, so that equal values give exactly that value and no error.
    mean = float(values[0] + weights @ np.subtract(values, values[0], dtype=np.float64))
    return mean, _error(weights * (values - mean), weights, groups)


def _error(pulls: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> float | None:
    """A standard error from how far each row pulls the metric; one row or one group cannot give it."""
    if groups is not None:
        pulls, weights = np.bincount(groups, pulls), np.bincount(groups, weights)
    count = np.count_nonzero(weights)
    return math.sqrt(np.sum(pulls**2) * count / (count - 1)) if count > 1 else None


def _auc(
    codes: np.ndarray, chances: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> tuple[float, float | None]:
    """The area under the ROC curve with DeLong's standard error; a tie counts as half."""
    levels, ranks = np.unique(chances, return_inverse=True)
    pulls = np.zeros(len(codes))

    def placements(own: int) -> tuple[float, float | None]:
        """Over the rows of one class, the mean share of the other class that is ranked lower."""
        mine, others = codes == own, codes == 1 - own
        at_rank = np.bincount(ranks[others], weights[others], len(levels)) / weights[others].sum()
        below, shares = (np.cumsum(at_rank) - at_rank / 2)[ranks[mine]], weights[mine] / weights[mine].sum()
        mean, error = _mean(below, shares, None)
        pulls[mine] = shares * (below - mean) * (2 * own - 1)
        return mean, error

    (auc, positive_error), (_, negative_error) = placements(1), placements(0)
    if positive_error is None or negative_error is None:
        return auc, None
    if groups is None:
        return auc, math.hypot(positive_error, negative_error)
    return auc, _error(pulls, weights, groups)
