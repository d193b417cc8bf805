"""Values as bytes: choosing the edges between bins, and finding each value's bin."""

from typing import NamedTuple

import numpy as np

from sapwood.runtime.compiler.intrinsics import count_below
from sapwood.runtime.compiler.jit import kernel

MISSING_BIN = 255
MAX_BINS = 255
OTHER_BIN = 254
"""The bin shared by unseen categories and all past the commonest 254."""

_GROUP = 16


class Bins(NamedTuple):
    """For each line of a block, 256 rising edges padded with infinity, then every 16th of them again.

    A value's bin is the number of edges below it, so `value <= edges[b]` exactly when `bin <= b`.
    A category's bin is its code.
    """

    edges: np.ndarray
    is_category: np.ndarray


def make_bins(edges: list[np.ndarray], is_category: np.ndarray) -> Bins:
    """Bins from at most 254 edges for each line."""
    padded = np.full((len(edges), 256 + _GROUP), np.inf)
    for line, found in enumerate(edges):
        padded[line, : len(found)] = found
    padded[:, 256:] = padded[:, _GROUP - 1 : 256 : _GROUP]
    return Bins(padded, np.ascontiguousarray(is_category))


def midpoints(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Thresholds with `lower <= threshold < upper`, halfway wherever a float64 can be."""
    with np.errstate(invalid="ignore"):
        middle = lower / 2 + upper / 2
    return np.where((lower <= middle) & (middle < upper), middle, lower)


def choose_edges(values: np.ndarray, n_zeros: int, max_bins: int, min_rows: int) -> np.ndarray:
    """Edges for a sample of a feature, given as `values` and a further `n_zeros` zeros.

    Where bins are enough and `min_rows` is 1, every distinct value gets one. Otherwise common values
    get their own, and the rest share bins of about equal size.
    """
    ordered = np.sort(np.append(values, 0.0) if n_zeros else values)
    cuts = np.empty((max_bins - 1, 2))
    count = _cut_sorted(ordered, max(n_zeros - 1, 0), min_rows, np.empty(len(ordered), np.int64), cuts)
    return np.asarray(midpoints(cuts[:count, 0], cuts[:count, 1]) + 0.0)


@kernel
def _cut_sorted(
    values: np.ndarray, more_zeros: int, min_rows: int, counts: np.ndarray, cuts: np.ndarray
) -> int:
    """Write the values on each side of each cut into `cuts`, and count the cuts. Overwrites `values`."""
    n_distinct, n_rows = 0, 0
    for index in range(len(values)):
        value = values[index]
        if value != value:
            break
        if n_distinct == 0 or value != values[n_distinct - 1]:
            values[n_distinct] = value
            counts[n_distinct] = more_zeros if value == 0 else 0
            n_distinct += 1
        counts[n_distinct - 1] += 1
        n_rows += 1
    n_rows += more_zeros

    bins_left, common = len(cuts) + 1, max(n_rows / (len(cuts) + 1), min_rows)
    rare_rows, common_left = n_rows, 0
    for index in range(n_distinct):
        if counts[index] >= common:
            rare_rows -= counts[index]
            common_left += 1

    n_cuts, filled = 0, 0
    for index in range(n_distinct - 1):
        filled += counts[index]
        if counts[index] >= common:
            common_left -= 1
        size = max(rare_rows / max(bins_left - common_left, 1), min_rows)
        enough_for_all = min_rows == 1 and n_distinct - index <= bins_left
        beside_common = counts[index] >= common or (
            counts[index + 1] >= common and (2 * filled >= size or n_cuts == 0)
        )
        if bins_left > 1 and (enough_for_all or beside_common or filled >= size):
            cuts[n_cuts, 0], cuts[n_cuts, 1] = values[index], values[index + 1]
            n_cuts += 1
            bins_left -= 1
            rare_rows -= filled - (counts[index] if counts[index] >= common else 0)
            filled = 0
    return n_cuts


@kernel(inner=True)
def bin_line(bins: Bins, line: int, values: np.ndarray, found: np.ndarray) -> None:
    if bins.is_category[line]:
        for row in range(len(values)):
            code = values[row] if 0 <= values[row] < OTHER_BIN else OTHER_BIN
            found[row] = np.int32(code) if values[row] == values[row] else MISSING_BIN
        return
    edges = bins.edges[line]
    for row in range(len(values)):
        value = values[row]
        group = _GROUP * count_below(edges, 256, value)
        found[row] = group + count_below(edges, group, value) if value == value else MISSING_BIN


@kernel
def bin_block(bins: Bins, block: np.ndarray, binned: np.ndarray) -> None:
    """Bin a block of lines x rows into the start of the same lines of `binned`."""
    for line in range(len(block)):
        bin_line(bins, line, block[line], binned[line])


@kernel
def bin_runs(bins: Bins, starts: np.ndarray, values: np.ndarray, binned: np.ndarray) -> None:
    """Bin values of which each line has a run, as in a CSC matrix."""
    for line in range(len(starts) - 1):
        bin_line(bins, line, values[starts[line] : starts[line + 1]], binned[starts[line] :])
