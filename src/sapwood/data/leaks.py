"""Signs that a score will flatter: a column or a pair that gives the target away, and rows that repeat."""

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.pair_leaks import leaking_pair
from sapwood.runtime.errors import LeakageWarning, listed, warn
from sapwood.runtime.seeds import uniforms

_MIN_ROWS = 60
_SAMPLE_ROWS, _SAMPLE_CELLS, _HASHED_CELLS = 5000, 2**20, 2**24
_MAX_BINS = 200
_GIVEAWAY = 0.98
_MANY_DUPLICATES = 0.1


def warn_of_leaks(dataset: Dataset, *, by_group: bool = False) -> None:
    """Looks at a bounded part of the table, and not at a sparse or very wide one."""
    features = np.flatnonzero([feature.operation == "value" for feature in dataset.schema.features])
    too_wide = len(features) * _MIN_ROWS > _SAMPLE_CELLS
    if dataset.n_rows < _MIN_ROWS or not len(features) or too_wide or dataset.features.is_sparse:
        return
    if names := _giveaways(dataset, features):
        noun = "Column" if len(names) == 1 else "Each of the columns"
        warn(
            f"{noun} {listed(names)} all but gives away the target; "
            "leave it out if it is not known at the time of predicting.",
            LeakageWarning,
            kind="leaking_column",
            columns=names,
        )
    elif pair := leaking_pair(dataset, features):
        first, operator, second = pair
        warn(
            f"Two columns give away the target, as {first!r} {operator} {second!r}; "
            "leave out any that is not known at the time of predicting.",
            LeakageWarning,
            kind="leaking_pair",
            columns=[first, second],
        )
    if not by_group and (share := _duplicate_share(dataset, features)):
        warn(
            f"{share:.0%} of the rows are duplicates of other rows, which flatters held-out scores; "
            "drop the copies, or name a group that keeps them together.",
            LeakageWarning,
            kind="duplicate_rows",
        )


def _giveaways(dataset: Dataset, features: np.ndarray) -> list[str]:
    """The columns by which one half of a sample predicts nearly all variation in the other half's target."""
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(features))
    draws = uniforms(0, 0, dataset.n_rows) * max(1, dataset.n_rows / size)
    sample = dataset.take(np.flatnonzero(draws < 1))
    learns, y = draws[draws < 1] < 0.5, sample.y[:, 0]
    if dataset.targets[0].classes is None:
        outcomes = [np.searchsorted(np.sort(y), y).astype(float)]  # ranks, so that no outlier decides
    else:
        outcomes = [(y == code).astype(float) for code in np.argsort(-np.bincount(y))[:8]]
    variation = sum(np.var(outcome[~learns]) for outcome in outcomes)
    shares = np.linspace(0, 1, min(_MAX_BINS, len(y) // 8))[1:-1]
    names = []
    for feature, values in zip(features, sample.features.block(features=features), strict=True):
        edges = np.unique(values[learns])
        if len(edges) > len(shares) and not dataset.schema.is_category[feature]:
            edges = np.sort(values[learns])[(shares * learns.sum()).astype(int)]
        bins = np.searchsorted(edges, values)
        counts, error = np.bincount(bins[learns], minlength=len(edges) + 1), 0.0
        for outcome in outcomes:
            sums = np.bincount(bins[learns], outcome[learns], len(counts))
            means = (sums + 1e-9 * outcome.mean()) / (counts + 1e-9)
            error += np.mean((outcome - means[bins])[~learns] ** 2)
        if error < (1 - _GIVEAWAY) * variation:
            names.append(dataset.schema.feature_name(feature))
    return names


def _duplicate_share(dataset: Dataset, features: np.ndarray) -> float:
    """The share of rows that repeat an earlier one, or 0 unless far more do than shuffled columns would."""
    n_rows = min(dataset.n_rows, _HASHED_CELLS // len(features))
    hashes, offsets = np.zeros((2, n_rows), np.uint64), uniforms(1, 0, len(features) + 1) * n_rows
    for index in range(len(features) + 1):
        values = dataset.y[:n_rows, 0].astype(float)
        if index < len(features):
            values = dataset.features.block(0, n_rows, features[index : index + 1])[0]
        bits = values.view(np.uint64)
        hashes[0] += bits
        hashes[1] += np.roll(bits, int(offsets[index]))
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    real, by_chance = (np.mean(np.diff(np.sort(own)) == 0) for own in hashes)
    return float(real) if real > _MANY_DUPLICATES + 2 * by_chance else 0.0
