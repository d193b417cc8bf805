"""Whether the prediction intervals held as many true values as they promise."""

import numpy as np
from scipy.special import stdtrit

from sapwood.explain.cells import percent
from sapwood.report.findings import Findings

_USUAL = 0.9
_CHANCE = 0.005  # of a false alarm
_TOLERANCE = 0.02  # intervals are learned from a limited number of errors, so none is exact


def interval_cautions(found: Findings) -> list[str]:
    if not found.intervals:
        return []
    asked = min(found.intervals, key=lambda coverage: abs(coverage - _USUAL))
    held, error = found.labels.mean(found.is_covered(asked))
    weights, groups = found.labels.weights, found.labels.groups
    n_units = len(weights) if groups is None else len(np.unique(groups))
    if n_units < 2:
        return []
    # Rows that all miss show no spread, but are no surer than independent rows would be.
    error = max(error, np.sqrt(asked * (1 - asked) * (weights @ weights)) / weights.sum())
    if asked - held <= _TOLERANCE + stdtrit(n_units - 1, 1 - _CHANCE) * error:
        return []
    return [
        f"The {percent(asked)} prediction intervals held only {percent(round(held, 12))} of the true values, "
        "which is more than chance would miss. Do not rely on them for rows like these."
    ]
