"""The weighted median of trees' outputs, by which AdaBoost predicts numbers."""

import numpy as np


def median_weights(weights: np.ndarray) -> np.ndarray:
    """The weights as whole numbers. Their sums are exact in any order, so every engine sees the same ties."""
    return np.asarray(np.rint(np.ldexp(weights, 50 - np.frexp(weights.sum())[1])))  # scaling by 2^n is exact


def weighted_median(outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, as a column, the least output at which the weights up to it reach half their total."""
    order = np.argsort(outputs, axis=1, kind="stable")
    reached = np.cumsum(median_weights(weights)[order], axis=1)
    middle = (reached >= reached[:, -1:] / 2).argmax(axis=1, keepdims=True)
    return np.take_along_axis(outputs, np.take_along_axis(order, middle, axis=1), axis=1)
