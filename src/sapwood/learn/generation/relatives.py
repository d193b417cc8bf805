"""The means by category that the screen sets numbers against."""

from collections.abc import Iterable

import numpy as np

from sapwood.learn.encoders.means import MIN_MEAN_ROWS
from sapwood.learn.generation.policy import ScreenPolicy
from sapwood.learn.generation.sample import Sample


def telling_means(
    sample: Sample, pairs: Iterable[tuple[int, int]], policy: ScreenPolicy
) -> dict[tuple[int, int], np.ndarray]:
    """Each row's mean, for the pairs of a number and a category in which that says most of the number.

    Where it says little, the number less its mean is only the number again.
    """
    starts = sample.early.starts
    parts = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    codes: dict[int, np.ndarray] = {}
    found = []
    for number, category in pairs:
        if category not in codes:
            codes[category] = np.unique(sample.values[category], return_inverse=True)[1]
        with np.errstate(all="ignore"):
            means = _means_outside_part(sample.values[number], codes[category], parts)
            share = _explained_share(sample.values[number], means)
        if share > policy.min_explained_share:
            found.append((share, (number, category), means))
            found = sorted(found, key=lambda entry: -entry[0])[: policy.max_means]
    return {pair: means for _, pair, means in found}


def _means_outside_part(values: np.ndarray, codes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """As in a fit, so a category that lies within one group has none."""
    is_known, cells = np.isfinite(values), parts * (codes.max() + 1) + codes
    sums, counts = (
        np.bincount(codes, amounts)[codes] - np.bincount(cells, amounts)[cells]
        for amounts in (np.where(is_known, values, 0), is_known)
    )
    return np.where(counts >= MIN_MEAN_ROWS, sums / counts, np.nan)


def _explained_share(values: np.ndarray, means: np.ndarray) -> float:
    """Of the number's variance. Rows without a mean explain none."""
    is_known = np.isfinite(values)
    values, means = values[is_known], means[is_known]
    spread = np.square(values - values.sum() / len(values))
    return float(1 - np.where(np.isnan(means), spread, np.square(values - means)).sum() / spread.sum())
