"""The watched rows' scores after each of several rounds, so that a metric can measure them all at once."""

from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel


class ScoreLog(NamedTuple):
    """Scores are outputs x rounds x rows. `sample_rows` is empty where the sample is all training rows."""

    validation: np.ndarray
    sample: np.ndarray
    sample_rows: np.ndarray


@kernel(inner=True)
def log_round(log: ScoreLog, place: int, validation: np.ndarray, training: np.ndarray) -> None:
    """Keep these scores, which are outputs x rows; `training` may have no outputs."""
    for output in range(len(validation)):
        kept, scores = log.validation[output, place], validation[output]
        for row in range(len(kept)):
            kept[row] = scores[row]
    for output in range(len(training)):
        kept, scores = log.sample[output, place], training[output]
        for row in range(len(kept)):
            kept[row] = scores[log.sample_rows[row] if len(log.sample_rows) else row]
