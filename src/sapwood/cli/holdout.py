"""Which rows are kept back to score a model."""

import numpy as np

_ONE_IN = 5
FEWEST_ROWS = 10


def held_out_rows(n_rows: int, classes: np.ndarray | None, seed: int) -> np.ndarray:
    """A mask of a random fifth of the rows, even across `classes`; each class keeps a row to learn from."""
    held = np.zeros(n_rows, bool)
    if n_rows < FEWEST_ROWS:
        return held
    order = np.random.default_rng(seed).permutation(n_rows)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    held[order[_ONE_IN // 2 :: _ONE_IN]] = True
    if classes is not None:
        held &= np.bincount(classes)[classes] > 1
    return held
