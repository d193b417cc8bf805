"""A model's threshold, as a comparison that needs no rounding function."""

import numpy as np

from sapwood.model.fitted import apply_link

_BEYOND = 800.0  # log-odds whose probability is exactly 0 or 1


def least_log_odds(threshold: float) -> float:
    """The lowest log-odds whose probability, as `predict_proba` rounds it, is at least the threshold."""
    low, high = -_BEYOND, _BEYOND
    while low < (middle := (low + high) / 2) < high:
        reaches = apply_link("logistic", np.array([[middle]]))[0, 1] >= threshold
        low, high = (low, middle) if reaches else (middle, high)
    return high if threshold else -1e300
