"""R2 for targets of any size."""

from typing import Any

import numpy as np


def scaled_r2(y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
    """scikit-learn's R2, after rescaling where the squares would leave a float's range."""
    from sklearn.metrics import r2_score  # slow to import

    if (size := np.abs(predicted).max(initial=0)) and not 1e-100 < size < 1e100:
        y = np.asarray(y, np.float64)
        size = max(size, np.abs(y).max(initial=0))
        y, predicted = y / size, predicted / size
    return float(r2_score(y, predicted, sample_weight=sample_weight))
