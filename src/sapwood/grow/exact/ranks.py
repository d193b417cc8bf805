"""A table as ranks: each value's position among its feature's distinct values."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.threads import row_ranges, stop_if_cancelled, thread_map
from sapwood.table.encoded import Encoded

NARROW, MEDIUM, WIDE, SPARSE = range(4)

FEATURE_INFO = np.dtype(
    [
        ("form", np.int64),  # which pool holds the feature's ranks
        ("start", np.int64),
        ("size", np.int64),
        ("row_major_start", np.int64),  # where it starts in the pool's second copy, which is laid out by row
        ("stride", np.int64),
        ("max_rows_row_major", np.int64),  # the most rows in a node that reads that copy
        ("is_complete", np.int64),  # in a forest of random cuts: a dense number, finite in every row
        ("value_column", np.int64),  # where it starts in `singles` or `doubles`
        ("max_rows_by_value", np.int64),  # the most rows in a node that reads those
        ("value_stride", np.int64),
        ("first_level", np.int64),
        ("n_levels", np.int64),  # also the rank of a missing value
        ("zero_rank", np.int64),  # of the cells that a sparse feature leaves out
        ("is_category", np.int64),
        ("direction", np.int64),  # of its monotone constraint
    ]
)

_POOL_TYPES = (np.uint8, np.uint16, np.uint32)
_MAX_SPARSE_SHARE = 1 / 8
_GROUP_CELLS = 2**21
_MAX_CACHED_LEVELS = 2**12
_WHOLE_SPAN = 2**16
_CACHE_BYTES, _CACHE_LINE = 2**20, 64


class Ranks(NamedTuple):
    """Each feature's ranks, in the narrowest pool that holds them, and its distinct values in `levels`."""

    infos: np.ndarray
    narrow: np.ndarray
    medium: np.ndarray
    wide: np.ndarray
    sparse: np.ndarray  # rank << 32 | row, by row
    levels: np.ndarray
    # The complete features that have many levels, row-major: in float32 where that is exact, else in float64.
    singles: np.ndarray
    doubles: np.ndarray


def rank_table(table: Encoded, directions: np.ndarray, n_threads: int) -> Ranks:
    """Rank every feature; `directions` gives each column's monotone constraint."""
    schema = table.schema
    infos = np.zeros(len(schema.features), FEATURE_INFO)
    infos["is_category"], infos["direction"] = schema.is_category, directions[schema.feature_columns]
    by_column = table.matrix.tocsc() if table.is_sparse else None
    sparse, sparse_levels = np.empty(0, np.int64), np.empty(0)
    if by_column is not None:
        by_column.sum_duplicates()
        stored = np.diff(by_column.indptr)[schema.feature_columns]
        thin = np.flatnonzero(table.in_matrix & (stored <= _MAX_SPARSE_SHARE * table.n_rows))
        sparse, sparse_levels = _rank_sparse(by_column[:, schema.feature_columns[thin]], infos, thin)

    def rank_group(features: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        stop_if_cancelled()
        if by_column is not None and table.in_matrix[features].all():
            block = np.ascontiguousarray(by_column[:, schema.feature_columns[features]].T.toarray(), float)
        else:
            block = table.block(features=features)
        return [_rank_values(values) for values in block]

    dense = np.flatnonzero(infos["form"] != SPARSE)
    size = max(1, min(_GROUP_CELLS // table.n_rows, -(-len(dense) // n_threads)))
    groups = [dense[start:stop] for start, stop in row_ranges(len(dense), size)]
    ranked = [pair for group in thread_map(rank_group, groups, n_threads) for pair in group]

    pools = []
    for form, dtype in enumerate(_POOL_TYPES):
        own = [index for index, (ranks, _) in enumerate(ranked) if ranks.dtype == dtype]
        infos["form"][dense[own]] = form
        pools.append(_pool([ranked[index][0] for index in own], dtype, infos, dense[own], n_threads))
    n_levels = np.array([len(levels) for _, levels in ranked], np.int64)
    infos["size"][dense], infos["n_levels"][dense] = table.n_rows, n_levels
    infos["first_level"][dense] = len(sparse_levels) + np.cumsum(n_levels) - n_levels
    levels = np.concatenate([sparse_levels, *(levels for _, levels in ranked)])
    levels += 0.0  # no threshold is -0
    return Ranks(
        infos, pools[NARROW], pools[MEDIUM], pools[WIDE], sparse, levels, np.empty(0, np.float32), np.empty(0)
    )


def for_random_cuts(ranks: Ranks, table: Encoded, n_threads: int) -> Ranks:
    """Mark the features that `random_cuts` can take. Its trees do not know their thresholds' neighbours.

    A small node would miss the cache for each level that it looks up, so such features are copied by row.
    """
    infos = ranks.infos.copy()
    dense = np.flatnonzero((infos["form"] != SPARSE) & (infos["is_category"] == 0) & (infos["n_levels"] > 0))
    pools = ranks.narrow, ranks.medium, ranks.wide
    for info in (infos[feature] for feature in dense):
        ends = ranks.levels[[info["first_level"], info["first_level"] + info["n_levels"] - 1]]
        highest = pools[info["form"]][info["start"] :][: table.n_rows].max()
        info["is_complete"] = highest < info["n_levels"] and np.isfinite(ends).all()
    copied = np.flatnonzero(infos["is_complete"] * infos["stride"] * (infos["n_levels"] > _MAX_CACHED_LEVELS))
    if not len(copied):
        return ranks._replace(infos=infos)
    with np.errstate(over="ignore"):
        levels = (ranks.levels[own["first_level"] :][: own["n_levels"]] for own in infos[copied])
        is_single = all((own.astype(np.float32) == own).all() for own in levels)
    values = np.empty((table.n_rows, len(copied)), np.float32 if is_single else np.float64)
    infos["value_column"][copied], infos["value_stride"] = np.arange(len(copied)), len(copied)
    infos["max_rows_by_value"][copied] = infos["max_rows_row_major"][copied]

    def fill(span: tuple[int, int]) -> None:
        values[slice(*span)] = table.take(slice(*span)).block(features=copied).T + 0.0

    thread_map(fill, row_ranges(table.n_rows, _CACHE_LINE + _CACHE_BYTES // 8 // len(copied)), n_threads)
    return ranks._replace(infos=infos, **{"singles" if is_single else "doubles": values.ravel()})


def _pool(
    ranks: list[np.ndarray], dtype: Any, infos: np.ndarray, features: np.ndarray, n_threads: int
) -> np.ndarray:
    """Some features' ranks in feature-major order, then a row-major copy unless they fit in the cache.

    A small node's rows are far apart, so each feature-major read is a cache miss. In the row-major copy
    a row's features share a few cache lines, which the node's descendants read again.
    """
    if not ranks:
        return np.empty(0, dtype)
    width, n_rows, size = len(ranks), len(ranks[0]), np.dtype(dtype).itemsize
    infos["start"][features] = np.arange(width) * n_rows
    if width * n_rows * size <= _CACHE_BYTES or width == 1:
        return np.concatenate(ranks)
    infos["row_major_start"][features], infos["stride"][features] = width * n_rows + np.arange(width), width
    infos["max_rows_row_major"][features] = max(_CACHE_BYTES // (width * size), n_rows * size // _CACHE_LINE)
    pool = np.empty((2, width * n_rows), dtype)
    by_feature, by_row = np.concatenate(ranks, out=pool[0]).reshape(width, -1), pool[1].reshape(-1, width)

    def transpose(span: tuple[int, int]) -> None:
        by_row[slice(*span)] = by_feature[:, slice(*span)].T

    thread_map(transpose, row_ranges(n_rows, _CACHE_LINE + _CACHE_BYTES // 4 // (width * size)), n_threads)
    return pool.ravel()


def _rank_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ranks, levels = np.empty(len(values), np.uint32), np.empty(len(values))
    lowest, highest = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    n_levels = -1
    if highest - lowest < min(_WHOLE_SPAN, 4 * len(values)):
        n_levels = _rank_whole(values, lowest, np.zeros(int(highest - lowest) + 2, np.uint32), ranks, levels)
    if n_levels < 0 and not (missing := np.isnan(values)).any():
        n_levels = _rank_in_order(values, np.argsort(values), ranks, levels)
    elif n_levels < 0:  # NumPy sorts far more slowly where there is a NaN
        present = np.flatnonzero(~missing)
        n_levels = _rank_in_order(values, present[np.argsort(values[present])], ranks, levels)
        ranks[missing] = n_levels
    return ranks.astype(np.min_scalar_type(ranks.max()), copy=False), levels if n_levels == len(
        levels
    ) else levels[:n_levels].copy()


@kernel
def _rank_whole(
    values: np.ndarray, lowest: float, table: np.ndarray, ranks: np.ndarray, levels: np.ndarray
) -> int:
    """Rank without sorting, and count the levels; -1 unless each value is `lowest` plus a whole number."""
    missing = len(table) - 1
    for row in range(len(values)):
        value, step = values[row], missing
        if value == value:
            step = int(value - lowest)
            if lowest + step != value:
                return -1
        ranks[row] = step
        table[ranks[row]] = 1
    n_levels = 0
    for step in range(missing):
        if table[step]:
            table[step], levels[n_levels] = n_levels, lowest + step
            n_levels += 1
    table[missing] = n_levels
    for row in range(len(values)):
        ranks[row] = table[ranks[row]]
    return n_levels


@kernel
def _rank_in_order(values: np.ndarray, order: np.ndarray, ranks: np.ndarray, levels: np.ndarray) -> int:
    n_levels, previous = 0, np.nan
    for index in range(len(order)):
        value = values[order[index]]
        n_levels += value != previous
        ranks[order[index]], levels[n_levels - 1], previous = n_levels - 1, value, value
    return n_levels


def _rank_sparse(matrix: Any, infos: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the feature info of a CSC matrix's columns, and return their cells and levels."""
    n_columns, sizes = len(features), np.diff(matrix.indptr)
    column = np.append(np.repeat(np.arange(n_columns), sizes), np.arange(n_columns))
    values = np.append(matrix.data, np.zeros(n_columns)).astype(np.float64)  # each column gets one zero
    order = np.lexsort((values, column))
    column, values = column[order], values[order]
    missing = np.isnan(values)
    is_new = ~missing
    is_new[1:] &= (column[1:] != column[:-1]) | (values[1:] != values[:-1])
    n_levels = np.bincount(column[is_new], minlength=n_columns)
    first_level = np.cumsum(n_levels) - n_levels
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.cumsum(is_new) - 1 + missing - first_level[column]
    infos["form"][features], infos["zero_rank"][features] = SPARSE, ranks[matrix.nnz :]
    infos["start"][features], infos["size"][features] = matrix.indptr[:-1], sizes
    infos["first_level"][features], infos["n_levels"][features] = first_level, n_levels
    return ranks[: matrix.nnz] << 32 | matrix.indices, values[is_new]
