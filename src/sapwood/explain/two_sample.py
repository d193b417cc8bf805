"""How large the difference between two samples' counts is, and how unlikely by chance.

Evidence is on one scale: chance exceeds x with a probability under about exp(-x).
"""

import math

import numpy as np

from sapwood.model.histograms import MIN_CATEGORY_ROWS

_LEFT_OF_VANISHED = 0.02  # of its rate, so that a few stray rows do not hide it
_VANISHED_FRACTIONS = np.array([0.003, 0.03, 0.1, 0.3, 0.5, 0.8])


def psi_terms(old: np.ndarray, new: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Each bin's part in the population stability index, where a row counts as its bin's weight."""
    old_row, new_row = (weights / (weights * counts).sum() for counts in (old, new))
    # An empty bin counts as half a row, or as the other side's share if that is less.
    p = np.where(old > 0, old * old_row, np.minimum(old_row / 2, new * new_row))
    q = np.where(new > 0, new * new_row, np.minimum(new_row / 2, old * old_row))
    return np.asarray((q - p) * np.log(np.divide(q, p, out=np.ones(len(p)), where=p > 0)))


def bin_evidence(old: np.ndarray, new: np.ndarray, n_ordered: int = 0) -> float:
    """G-tests of each bin, and of all up to each of the first `n_ordered`, with Bonferroni's correction."""
    events, totals = np.array([old, new]), np.array([[old.sum()], [new.sum()]])
    events = np.hstack([events, events[:, :n_ordered].cumsum(axis=1)[:, 1:-1]])
    observed = np.array([events, totals - events]).clip(0)
    expected = observed.sum(axis=1, keepdims=True) * totals / totals.sum()
    ratios = np.divide(observed, expected, out=np.ones(observed.shape), where=observed > 0)
    return float((observed * np.log(ratios)).sum(axis=(0, 1)).max()) - math.log(2 * events.shape[1])


def vanishing_evidence(old: np.ndarray, new: np.ndarray, old_share: float) -> tuple[float, np.ndarray]:
    """The log Bayes factor for "some of these categories vanished", and each one's probability of that.

    It pools categories that are each too rare to miss. By chance, each of a category's rows lies in the old
    sample with probability `old_share`.
    """
    if_vanished = old_share / (old_share + _LEFT_OF_VANISHED * (1 - old_share))
    log_ratios = _log_likelihoods(old, new, if_vanished) - _log_likelihoods(old, new, old_share)
    vanished = np.log(_VANISHED_FRACTIONS)[:, None] + log_ratios
    either = np.logaddexp(vanished, np.log1p(-_VANISHED_FRACTIONS)[:, None])
    best = either.sum(axis=1).argmax()
    return float(either[best].sum()) - math.log(len(either)), np.exp(vanished[best] - either[best])


def _log_likelihoods(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    """Binomial, given that the category had enough old rows to be counted."""
    n_rows = old + new
    term, too_few = (1 - share) ** n_rows, np.zeros(len(old))
    for count in range(MIN_CATEGORY_ROWS):
        too_few += term
        term = term * (n_rows - count) / (count + 1) * share / (1 - share)
    counted = np.maximum(1 - too_few, share**MIN_CATEGORY_ROWS)
    return np.asarray(old * math.log(share) + new * math.log1p(-share) - np.log(counted))
