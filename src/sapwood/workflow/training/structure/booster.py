"""A small booster with fixed settings, in NumPy: a probe must not wait for kernels to compile."""

import numpy as np

N_BINS = 32

_N_ROUNDS, _DEPTH, _LEARNING_RATE = 30, 3, 0.3
_PENALTY = 8.0  # in rows, on each leaf's value


def boosted_means(bins: np.ndarray, y: np.ndarray, weights: np.ndarray, learns: np.ndarray) -> np.ndarray:
    """Every row's prediction under the squared error, from the rows that `learns` marks.

    `bins` is features x rows, and `y` is outputs x rows, as is the result. The weights average 1.
    """
    n_features, every_row = len(bins), np.arange(y.shape[1])
    weights, cells = weights[learns], bins[:, learns] + N_BINS * np.arange(n_features)[:, None]
    predictions = np.repeat((y[:, learns] * weights).sum(axis=1)[:, None] / weights.sum(), y.shape[1], 1)
    cell_weights = np.tile(weights, n_features)
    for _ in range(_N_ROUNDS if n_features else 0):
        gradients, nodes = (y - predictions)[:, learns] * weights, np.zeros(y.shape[1], np.intp)
        amounts = [cell_weights, *np.tile(gradients, n_features)]
        for depth in range(_DEPTH):
            places, size = (cells + nodes[learns] * n_features * N_BINS).ravel(), n_features * N_BINS << depth
            histograms = np.array([np.bincount(places, amount, size) for amount in amounts])
            left = histograms.reshape(len(amounts), -1, n_features, N_BINS).cumsum(axis=3)
            gains = _leaf_scores(left) + _leaf_scores(left[..., -1:] - left)
            features, cuts = np.divmod(gains.reshape(len(gains), -1).argmax(axis=1), N_BINS)
            nodes = 2 * nodes + (bins[features[nodes], every_row] > cuts[nodes])
        totals = np.array([np.bincount(nodes[learns], own, 2**_DEPTH) for own in (weights, *gradients)])
        predictions += _LEARNING_RATE * (totals[1:] / (totals[0] + _PENALTY))[:, nodes]
    return predictions


def _leaf_scores(sums: np.ndarray) -> np.ndarray:
    """The first entry of `sums` holds weights, and the others gradients."""
    return np.asarray((sums[1:] ** 2).sum(axis=0) / (sums[0] + _PENALTY))
